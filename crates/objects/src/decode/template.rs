//! What a pod shares with its siblings.

use super::pre_stop;
use remuda_model::api::{
    Bound, Container, ContainerKind, EphemeralVolume, HostPort, InlineDisk, PodTemplate, Resources,
};

use super::meta::{Meta, Named, Reference, controller, namespace_or_default};
use super::placement::{self, Affinity, SpreadFields, TolerationFields};
use super::storage::{Csi, HostPath, InTree, in_tree_disk};
use crate::kinds::MIRROR_ANNOTATION;
use crate::limit_ranger;
use crate::wire::{List, Pairs, Parsed, Raw, Scalar, shapes};

/// The annotations that ask tools not to evict a pod.
const KEPT_ANNOTATIONS: [&str; 3] = [
    "cluster-autoscaler.kubernetes.io/safe-to-evict",
    "karpenter.sh/do-not-disrupt",
    "karpenter.sh/do-not-evict",
];
/// What follows `/dev/` in the path of a disk.
const DISKS: [&str; 7] = ["nvme", "sd", "xvd", "vd", "md", "disk/", "mapper/"];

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
        priority_class_name: Scalar<'a>,
        active_deadline_seconds: Scalar<'a>,
        restart_policy: Scalar<'a>,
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
        lifecycle: Lifecycle<'a>,
        volume_mounts: Raw<'a>,
    }

    struct Lifecycle<'a> {
        pre_stop: Option<Raw<'a>>,
    }

    struct Mount<'a> {
        name: Scalar<'a>,
        read_only: Scalar<'a>,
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

    struct VolumeFields<'a> {
        name: Scalar<'a>,
        empty_dir: Option<Raw<'a>>,
        host_path: Option<HostPath<'a>>,
        csi: Option<Csi<'a>>,
        ephemeral: Option<Ephemeral<'a>>,
        persistent_volume_claim: Option<ClaimFields<'a>>,
        aws_elastic_block_store: Option<Box<InTree<'a>>>,
        gce_persistent_disk: Option<Box<InTree<'a>>>,
        azure_disk: Option<Box<InTree<'a>>>,
        cinder: Option<Box<InTree<'a>>>,
        vsphere_volume: Option<Box<InTree<'a>>>,
        iscsi: Option<Box<InTree<'a>>>,
        rbd: Option<Box<InTree<'a>>>,
    }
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
        Some(InlineDisk {
            name: self.name.string(),
            ..disk
        })
    }
}

/// Whether a `hostPath` is a directory, a file or a disk, and not a socket or another device.
fn holds_data(path: &str, r#type: &str) -> bool {
    match r#type {
        "BlockDevice" => true,
        "Socket" | "CharDevice" => false,
        _ => {
            path != "/dev"
                && path
                    .strip_prefix("/dev/")
                    .is_none_or(|device| DISKS.iter().any(|disk| device.starts_with(disk)))
        }
    }
}

impl<'a> PodSpec<'a> {
    /// The paths of the `hostPath` volumes that it can write data to. It drops the mounts, which differ between siblings.
    fn take_writable_host_paths(&mut self) -> Parsed<Vec<Scalar<'a>>> {
        let has_host_paths = self.volumes.iter().any(|volume| volume.host_path.is_some());
        let mut written = Vec::new();
        for container in self
            .containers
            .iter_mut()
            .chain(self.init_containers.iter_mut())
        {
            let mounts = std::mem::take(&mut container.volume_mounts);
            if has_host_paths {
                let mounts: List<Mount> = mounts.parse_part()?;
                written.extend(
                    mounts
                        .iter()
                        .filter(|mount| !mount.read_only.is_true())
                        .map(|mount| mount.name),
                );
            }
        }
        let volumes = self
            .volumes
            .iter()
            .filter(|volume| written.contains(&volume.name));
        let sources = volumes.filter_map(|volume| volume.host_path.as_ref());
        Ok(sources
            .filter(|source| holds_data(&source.path.text(), &source.r#type.text()))
            .map(|source| source.path)
            .collect())
    }

    /// The PersistentVolumeClaims that it names.
    pub(super) fn claims(&self) -> Vec<String> {
        self.volumes
            .iter()
            .filter_map(|volume| {
                volume
                    .persistent_volume_claim
                    .as_ref()?
                    .claim_name
                    .optional()
            })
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
    limit_ranger_note: Scalar<'a>,
    writable_host_paths: Vec<Scalar<'a>>,
    spec: PodSpec<'a>,
}

impl<'a> TemplateFields<'a> {
    pub(super) fn new(meta: Meta<'a>, mut spec: PodSpec<'a>) -> Parsed<Self> {
        let Meta {
            namespace,
            labels,
            mut annotations,
            owner_references: owners,
            ..
        } = meta;
        let mirror = annotations.get(MIRROR_ANNOTATION).is_some();
        let limit_ranger_note = annotations
            .get(limit_ranger::ANNOTATION)
            .unwrap_or_default();
        let writable_host_paths = spec.take_writable_host_paths()?;
        annotations.keep_only(&KEPT_ANNOTATIONS);
        spec.node_name = Scalar::default();
        spec.volumes.retain(|volume| {
            volume.empty_dir.is_some()
                || volume.ephemeral.is_some()
                || volume.csi.is_some()
                || volume.disk().is_some()
        });
        Ok(TemplateFields {
            namespace,
            labels,
            annotations,
            owners,
            mirror,
            limit_ranger_note,
            writable_host_paths,
            spec,
        })
    }

    pub(super) fn build(&self) -> Parsed<PodTemplate> {
        let spec = &self.spec;
        let namespace = namespace_or_default(self.namespace);
        let Affinity {
            node_affinity,
            pod_affinity,
            pod_anti_affinity,
        } = &spec.affinity;
        let names = |list: &[Named]| list.iter().map(|each| each.name.string()).collect();
        let ephemeral = |volume: &VolumeFields| {
            let storage_class = volume
                .ephemeral
                .as_ref()?
                .volume_claim_template
                .spec
                .storage_class_name
                .optional();
            Some(EphemeralVolume {
                name: volume.name.string(),
                storage_class,
            })
        };
        let grace = spec.termination_grace_period_seconds.number::<i64>()?;
        Ok(PodTemplate {
            labels: self.labels.labels(),
            owner: controller(&self.owners, &namespace),
            namespace,
            mirror: self.mirror,
            annotations: self.annotations.labels(),
            containers: containers(spec, &self.limit_ranger_note.text())?,
            overhead: spec.overhead.resources()?,
            pod_requests: spec.resources.requests.resources()?,
            pod_limits: spec.resources.limits.resources()?,
            node_selector: spec.node_selector.labels(),
            node_affinity: node_affinity.required()?,
            preferred_nodes: node_affinity.preferred()?,
            affinity: pod_affinity.required()?,
            anti_affinity: pod_anti_affinity.required()?,
            preferred_pods: pod_affinity
                .preferred(1)?
                .into_iter()
                .chain(pod_anti_affinity.preferred(-1)?)
                .collect(),
            spread: spec.topology_spread_constraints.each(placement::spread)?,
            tolerations: spec.tolerations.each(placement::toleration)?,
            priority: spec.priority.number()?.unwrap_or(0),
            priority_class: spec.priority_class_name.optional(),
            has_deadline: !spec.active_deadline_seconds.is_empty(),
            never_preempts: spec.preemption_policy.is("Never"),
            os: spec.os.name.optional(),
            scheduler: spec
                .scheduler_name
                .optional()
                .filter(|name| name != "default-scheduler"),
            scheduling_gates: names(&spec.scheduling_gates),
            resource_claims: names(&spec.resource_claims),
            empty_dirs: spec
                .volumes
                .iter()
                .filter(|volume| volume.empty_dir.is_some())
                .map(|volume| volume.name.string())
                .collect(),
            ephemeral_volumes: spec.volumes.iter().filter_map(ephemeral).collect(),
            inline_disks: spec.volumes.iter().filter_map(VolumeFields::disk).collect(),
            csi_drivers: spec
                .volumes
                .iter()
                .filter_map(|volume| volume.csi.as_ref()?.driver.optional())
                .collect(),
            writable_host_paths: self
                .writable_host_paths
                .iter()
                .map(|path| path.string())
                .collect(),
            restart_policy: spec
                .restart_policy
                .variant("the restartPolicy Always, OnFailure or Never")?
                .unwrap_or_default(),
            has_pre_stop: spec
                .containers
                .iter()
                .chain(&*spec.init_containers)
                .any(|container| container.lifecycle.pre_stop.is_some()),
            pre_stop_seconds: spec
                .containers
                .iter()
                .chain(&*spec.init_containers)
                .filter_map(|container| container.lifecycle.pre_stop)
                .map(pre_stop::seconds)
                .max()
                .unwrap_or(0),
            // Kubernetes reads a negative grace period as one second.
            grace_seconds: grace.map(|seconds| {
                if seconds < 0 {
                    1
                } else {
                    seconds.try_into().unwrap_or(u32::MAX)
                }
            }),
        })
    }
}

fn containers(spec: &PodSpec, note: &str) -> Parsed<Vec<Container>> {
    let host_network = spec.host_network.flag()?;
    let init_kind = |fields: &ContainerFields| {
        if fields.restart_policy.is("Always") {
            ContainerKind::Sidecar
        } else {
            ContainerKind::Init
        }
    };
    let init = spec
        .init_containers
        .iter()
        .map(|each| container(each, init_kind(each), host_network, note));
    init.chain(
        spec.containers
            .iter()
            .map(|each| container(each, ContainerKind::App, host_network, note)),
    )
    .collect()
}

fn container(
    fields: &ContainerFields,
    kind: ContainerKind,
    host_network: bool,
    note: &str,
) -> Parsed<Container> {
    let limits = fields.resources.limits.resources()?;
    let requests = fields.resources.requests.resources_over(limits.clone())?;
    // The scheduler reserves no port for a container that ends before the pod runs.
    let ports = fields.ports.iter().filter(|_| kind != ContainerKind::Init);
    let host_ports = ports
        .filter_map(|port| host_port(port, host_network).transpose())
        .collect::<Parsed<_>>()?;
    let name = fields.name.string();
    let zeroes = zeroes(&fields.resources, &requests, &limits);
    Ok(Container {
        defaulted: limit_ranger::defaulted(note, &name),
        name,
        kind,
        requests,
        limits,
        zeroes,
        host_ports,
    })
}

fn zeroes(stated: &Requirements, requests: &Resources, limits: &Resources) -> Vec<(Bound, String)> {
    let mut zeroes = Vec::new();
    for (bound, stated, amounts) in [
        (Bound::Request, &stated.requests, requests),
        (Bound::Limit, &stated.limits, limits),
    ] {
        for (name, amount) in [("cpu", amounts.cpu), ("memory", amounts.memory)] {
            if amount == 0
                && stated
                    .get(name)
                    .is_some_and(|quantity| !quantity.is_absent())
            {
                zeroes.push((bound, name.to_owned()));
            }
        }
    }
    zeroes
}

fn host_port(fields: &Port, host_network: bool) -> Parsed<Option<HostPort>> {
    let port = match fields.host_port.number()? {
        None | Some(0) if host_network => fields.container_port.number()?,
        stated => stated,
    };
    Ok(port.filter(|port| *port != 0).map(|port| HostPort {
        port,
        protocol: fields
            .protocol
            .optional()
            .unwrap_or_else(|| "TCP".to_owned()),
        address: fields
            .host_ip
            .optional()
            .filter(|address| address != "0.0.0.0"),
    }))
}
