//! What a pod shares with its siblings.

use remuda_core::model::{Container, ContainerKind, EphemeralVolume, HostPort, InlineDisk, PodTemplate, Resources};
use serde::de::IgnoredAny;

use super::meta::{Meta, Named, Reference, controller, namespace_or_default};
use super::placement::{self, Affinity, SpreadFields, TolerationFields};
use super::storage::{InTree, in_tree_disk};
use crate::kinds::MIRROR_ANNOTATION;
use crate::wire::{List, Pairs, Parsed, Scalar, shapes};

/// The annotations that ask tools not to evict a pod.
const KEPT_ANNOTATIONS: [&str; 3] =
    ["cluster-autoscaler.kubernetes.io/safe-to-evict", "karpenter.sh/do-not-disrupt", "karpenter.sh/do-not-evict"];

shapes! {
    pub(super) struct PodSpec<'a> {
        pub node_name: Scalar<'a>,
        pub host_network: Scalar<'a>,
        pub affinity: Affinity<'a>,
        containers: List<ContainerFields<'a>>,
        init_containers: List<ContainerFields<'a>>,
        overhead: Pairs<'a>,
        resources: Requirements<'a>,
        node_selector: Pairs<'a>,
        topology_spread_constraints: List<SpreadFields<'a>>,
        tolerations: List<TolerationFields<'a>>,
        priority: Scalar<'a>,
        preemption_policy: Scalar<'a>,
        os: Named<'a>,
        scheduler_name: Scalar<'a>,
        scheduling_gates: List<Named<'a>>,
        resource_claims: List<Named<'a>>,
        volumes: List<VolumeFields<'a>>,
        termination_grace_period_seconds: Scalar<'a>,
    }

    struct ContainerFields<'a> {
        name: Scalar<'a>,
        restart_policy: Scalar<'a>,
        resources: Requirements<'a>,
        ports: List<Port<'a>>,
    }

    struct Requirements<'a> {
        requests: Pairs<'a>,
        limits: Pairs<'a>,
    }

    struct Port<'a> {
        container_port: Scalar<'a>,
        host_port: Scalar<'a>,
        #[serde(rename = "hostIP")]
        host_ip: Scalar<'a>,
        protocol: Scalar<'a>,
    }

    struct Ephemeral<'a> {
        volume_claim_template: ClaimTemplate<'a>,
    }

    struct ClaimTemplate<'a> {
        spec: ClaimFields<'a>,
    }

    struct ClaimFields<'a> {
        claim_name: Scalar<'a>,
        storage_class_name: Scalar<'a>,
    }
}

#[derive(Default, PartialEq, serde::Deserialize)]
#[serde(default, rename_all = "camelCase", expecting = "an object")]
struct VolumeFields<'a> {
    #[serde(borrow)]
    name: Scalar<'a>,
    empty_dir: Option<IgnoredAny>,
    #[serde(borrow)]
    ephemeral: Option<Ephemeral<'a>>,
    #[serde(borrow)]
    persistent_volume_claim: Option<ClaimFields<'a>>,
    #[serde(borrow)]
    aws_elastic_block_store: Option<Box<InTree<'a>>>,
    #[serde(borrow)]
    gce_persistent_disk: Option<Box<InTree<'a>>>,
    #[serde(borrow)]
    azure_disk: Option<Box<InTree<'a>>>,
    #[serde(borrow)]
    cinder: Option<Box<InTree<'a>>>,
    #[serde(borrow)]
    vsphere_volume: Option<Box<InTree<'a>>>,
    #[serde(borrow)]
    iscsi: Option<Box<InTree<'a>>>,
    #[serde(borrow)]
    rbd: Option<Box<InTree<'a>>>,
}

impl VolumeFields<'_> {
    fn disk(&self) -> Option<InlineDisk> {
        let disk = in_tree_disk([
            &self.aws_elastic_block_store,
            &self.gce_persistent_disk,
            &self.azure_disk,
            &self.cinder,
            &self.vsphere_volume,
            &self.iscsi,
            &self.rbd,
        ])?;
        Some(InlineDisk { name: self.name.string(), ..disk })
    }
}

impl PodSpec<'_> {
    /// The PersistentVolumeClaims that it names.
    pub fn claims(&self) -> Vec<String> {
        self.volumes
            .iter()
            .filter_map(|volume| volume.persistent_volume_claim.as_ref()?.claim_name.optional())
            .collect()
    }
}

/// All that a template is built from, and nothing that differs between siblings.
#[derive(PartialEq)]
pub(super) struct TemplateFields<'a> {
    namespace: Scalar<'a>,
    labels: Pairs<'a>,
    annotations: Pairs<'a>,
    owners: List<Reference<'a>>,
    mirror: bool,
    spec: PodSpec<'a>,
}

impl<'a> TemplateFields<'a> {
    pub fn new(meta: Meta<'a>, mut spec: PodSpec<'a>) -> Self {
        let Meta { namespace, labels, mut annotations, owner_references: owners, .. } = meta;
        let mirror = annotations.get(MIRROR_ANNOTATION).is_some();
        annotations.keep_only(&KEPT_ANNOTATIONS);
        spec.node_name = Scalar::default();
        spec.volumes.retain(|it| it.empty_dir.is_some() || it.ephemeral.is_some() || it.disk().is_some());
        TemplateFields { namespace, labels, annotations, owners, mirror, spec }
    }

    pub fn build(&self) -> Parsed<PodTemplate> {
        let (spec, namespace) = (&self.spec, namespace_or_default(self.namespace));
        let Affinity { node_affinity, pod_affinity, pod_anti_affinity } = &spec.affinity;
        let names = |list: &[Named]| list.iter().map(|each| each.name.string()).collect();
        let ephemeral = |volume: &VolumeFields| {
            let storage_class = volume.ephemeral.as_ref()?.volume_claim_template.spec.storage_class_name.optional();
            Some(EphemeralVolume { name: volume.name.string(), storage_class })
        };
        let grace = spec.termination_grace_period_seconds.number::<i64>()?;
        Ok(PodTemplate {
            csi_drivers: Vec::new(),
            writable_host_paths: Vec::new(),
            restart_policy: Default::default(),
            has_pre_stop: false,
            labels: self.labels.labels(),
            owner: controller(&self.owners, &namespace),
            namespace,
            mirror: self.mirror,
            annotations: self.annotations.labels(),
            containers: containers(spec)?,
            overhead: spec.overhead.resources()?,
            pod_requests: spec.resources.requests.resources()?,
            node_selector: spec.node_selector.labels(),
            node_affinity: node_affinity.required()?,
            preferred_nodes: node_affinity.preferred()?,
            affinity: pod_affinity.required()?,
            anti_affinity: pod_anti_affinity.required()?,
            preferred_pods: pod_affinity.preferred(1)?.into_iter().chain(pod_anti_affinity.preferred(-1)?).collect(),
            spread: spec.topology_spread_constraints.each(placement::spread)?,
            tolerations: spec.tolerations.each(placement::toleration)?,
            priority: spec.priority.number()?.unwrap_or(0),
            never_preempts: spec.preemption_policy.is("Never"),
            os: spec.os.name.optional(),
            scheduler: spec.scheduler_name.optional().filter(|name| name != "default-scheduler"),
            scheduling_gates: names(&spec.scheduling_gates),
            resource_claims: names(&spec.resource_claims),
            empty_dirs: spec.volumes.iter().filter(|it| it.empty_dir.is_some()).map(|it| it.name.string()).collect(),
            ephemeral_volumes: spec.volumes.iter().filter_map(ephemeral).collect(),
            inline_disks: spec.volumes.iter().filter_map(VolumeFields::disk).collect(),
            // Kubernetes reads a negative grace period as one second.
            grace_seconds: grace.map(|seconds| if seconds < 0 { 1 } else { seconds.try_into().unwrap_or(u32::MAX) }),
        })
    }
}

fn containers(spec: &PodSpec) -> Parsed<Vec<Container>> {
    let host_network = spec.host_network.flag()?;
    let init_kind = |it: &ContainerFields| {
        if it.restart_policy.is("Always") { ContainerKind::Sidecar } else { ContainerKind::Init }
    };
    let init = spec.init_containers.iter().map(|each| container(each, init_kind(each), host_network));
    init.chain(spec.containers.iter().map(|each| container(each, ContainerKind::App, host_network))).collect()
}

fn container(fields: &ContainerFields, kind: ContainerKind, host_network: bool) -> Parsed<Container> {
    let requests: Resources = fields.resources.requests.resources_over(fields.resources.limits.resources()?)?;
    // The scheduler reserves no port for a container that ends before the pod runs.
    let ports = fields.ports.iter().filter(|_| kind != ContainerKind::Init);
    let host_ports = ports.filter_map(|port| host_port(port, host_network).transpose()).collect::<Parsed<_>>()?;
    Ok(Container { name: fields.name.string(), kind, requests, host_ports })
}

fn host_port(fields: &Port, host_network: bool) -> Parsed<Option<HostPort>> {
    let port = match fields.host_port.number()? {
        None | Some(0) if host_network => fields.container_port.number()?,
        stated => stated,
    };
    Ok(port.filter(|port| *port != 0).map(|port| HostPort {
        port,
        protocol: fields.protocol.optional().unwrap_or_else(|| "TCP".to_owned()),
        address: fields.host_ip.optional().filter(|address| address != "0.0.0.0"),
    }))
}
