//! Volumes, claims, storage classes and attachments.

use remuda_model::api::{
    AttachLimits, Attachment, Claim, InlineDisk, NodeTerm, Operator, Requirement, StorageClass,
    Volume,
};
use remuda_model::names;

use super::meta::{Meta, Named, controlling, namespace_or_default};
use super::placement::{NodeSelector, RequirementFields, node_terms};
use crate::disks::{EBS, PLUGINS, Sharing};
use crate::wire::{Envelope, List, Parsed, Scalar, shapes};

const TOPOLOGY_LABELS: [&str; 4] = [
    names::ZONE,
    names::LEGACY_ZONE,
    names::REGION,
    "failure-domain.beta.kubernetes.io/region",
];

shapes! {
    struct VolumeSpec<'a> {
        node_affinity: VolumeAffinity<'a>,
        claim_ref: Named<'a>,
        csi: Option<Csi<'a>>,
        local: Option<HostPath<'a>>,
        host_path: Option<HostPath<'a>>,
        aws_elastic_block_store: Option<Box<InTree<'a>>>,
        gce_persistent_disk: Option<Box<InTree<'a>>>,
        azure_disk: Option<Box<InTree<'a>>>,
        cinder: Option<Box<InTree<'a>>>,
        vsphere_volume: Option<Box<InTree<'a>>>,
    }

    struct VolumeStatus<'a> {
        phase: Scalar<'a>,
    }

    pub(super) struct HostPath<'a> {
        pub path: Scalar<'a>,
        pub r#type: Scalar<'a>,
    }

    struct VolumeAffinity<'a> {
        required: Option<NodeSelector<'a>>,
    }

    pub(super) struct Csi<'a> {
        pub driver: Scalar<'a>,
        volume_handle: Scalar<'a>,
    }

    pub(super) struct InTree<'a> {
        #[serde(rename = "volumeID", alias = "pdName", alias = "diskURI", alias = "volumePath")]
        #[serde(alias = "iqn", alias = "image")]
        id: Scalar<'a>,
        read_only: Scalar<'a>,
    }

    struct ClaimSpec<'a> {
        volume_name: Scalar<'a>,
        storage_class_name: Scalar<'a>,
        access_modes: List<Scalar<'a>>,
    }

    struct Topology<'a> {
        match_label_expressions: List<RequirementFields<'a>>,
    }

    struct CsiNodeSpec<'a> {
        drivers: List<Driver<'a>>,
    }

    struct Driver<'a> {
        name: Scalar<'a>,
        allocatable: Allocatable<'a>,
    }

    struct Allocatable<'a> {
        count: Scalar<'a>,
    }

    struct AttachmentSpec<'a> {
        attacher: Scalar<'a>,
        node_name: Scalar<'a>,
        source: AttachmentSource<'a>,
    }

    struct AttachmentSource<'a> {
        persistent_volume_name: Scalar<'a>,
    }
}

pub(super) fn volume(mut meta: Meta, envelope: &Envelope) -> Parsed<Volume> {
    let spec: VolumeSpec = envelope.spec.parse()?;
    let (driver, handle) = match &spec.csi {
        Some(csi) => (csi.driver.optional(), csi.volume_handle.optional()),
        None => in_tree_disk([
            &spec.aws_elastic_block_store,
            &spec.gce_persistent_disk,
            &spec.azure_disk,
            &spec.cinder,
            &spec.vsphere_volume,
        ])
        .map_or((None, None), |disk| {
            (disk.driver, Some(disk.id).filter(|id| !id.is_empty()))
        }),
    };
    meta.labels.keep_only(&TOPOLOGY_LABELS);
    let node_affinity = node_terms(&spec.node_affinity.required)?;
    // A volume keeps its `claimRef` once it is released, and may have one before it is bound.
    let is_bound = matches!(
        &*envelope.status.parse::<VolumeStatus>()?.phase.text(),
        "Bound" | ""
    );
    let claim = spec.claim_ref.name.optional().filter(|_| is_bound);
    Ok(Volume {
        name: meta.name.string(),
        labels: meta.labels.labels(),
        node_affinity,
        driver,
        handle,
        is_on_host: spec.local.is_some() || spec.host_path.is_some(),
        claim: claim.map(|name| (namespace_or_default(spec.claim_ref.namespace), name)),
    })
}

/// The disk that one of these fields describes. They stand in the order of [`PLUGINS`].
pub(super) fn in_tree_disk<const N: usize>(
    sources: [&Option<Box<InTree>>; N],
) -> Option<InlineDisk> {
    let (plugin, source) = PLUGINS
        .iter()
        .zip(sources)
        .find_map(|(plugin, source)| Some((plugin, source.as_ref()?)))?;
    let id = source.id.string();
    Some(InlineDisk {
        name: String::new(),
        plugin: plugin.field.to_owned(),
        // An id may read `aws://eu-west-1a/vol-0123`.
        id: id
            .rsplit_once('/')
            .filter(|_| plugin.field == EBS.field)
            .map_or(&*id, |(_, last)| last)
            .to_owned(),
        driver: plugin.driver(),
        exclusive: match plugin.sharing {
            Sharing::Always => false,
            Sharing::IfReadOnly => !source.read_only.is_true(),
            Sharing::Never => true,
        },
    })
}

/// The CSI driver that serves a provisioner's volumes.
fn migrated(provisioner: &str) -> &str {
    let mut migrations = PLUGINS.iter().filter_map(|plugin| plugin.migration);
    migrations
        .find(|(old, _)| *old == provisioner)
        .map_or(provisioner, |(_, driver)| driver)
}

pub(super) fn claim(meta: &Meta, envelope: &Envelope) -> Parsed<Claim> {
    let spec: ClaimSpec = envelope.spec.parse()?;
    let class = meta
        .annotations
        .get("volume.beta.kubernetes.io/storage-class")
        .unwrap_or(spec.storage_class_name);
    Ok(Claim {
        is_ephemeral: controlling(&meta.owner_references).is_some_and(|owner| owner.kind.is("Pod")),
        namespace: meta.namespace(),
        name: meta.name.string(),
        volume: spec.volume_name.optional(),
        storage_class: class.optional(),
        access_modes: spec.access_modes.strings(),
        deleting: meta.deletion_timestamp.time()?.is_some(),
    })
}

pub(super) fn class(meta: &Meta, envelope: &Envelope) -> Parsed<StorageClass> {
    let requirement = |expression: &RequirementFields| Requirement {
        key: expression.key.string(),
        operator: Operator::In,
        values: expression.values.strings(),
    };
    let term = |topology: &Topology| NodeTerm {
        expressions: topology
            .match_label_expressions
            .iter()
            .map(requirement)
            .collect(),
        fields: Vec::new(),
    };
    Ok(StorageClass {
        name: meta.name.string(),
        provisioner: migrated(&envelope.field("provisioner").text()).to_owned(),
        waits_for_pod: envelope.field("volumeBindingMode").text() == "WaitForFirstConsumer",
        allowed_topologies: envelope
            .field("allowedTopologies")
            .parse::<List<Topology>>()?
            .iter()
            .map(term)
            .collect(),
    })
}

pub(super) fn attach_limits(meta: &Meta, envelope: &Envelope) -> Parsed<AttachLimits> {
    let spec: CsiNodeSpec = envelope.spec.parse()?;
    let drivers = spec
        .drivers
        .each(|driver| Ok((driver.name.string(), driver.allocatable.count.number()?)))?;
    Ok(AttachLimits {
        node: meta.name.string(),
        drivers: drivers.into_iter().collect(),
    })
}

pub(super) fn attachment(meta: &Meta, envelope: &Envelope) -> Parsed<Attachment> {
    let spec: AttachmentSpec = envelope.spec.parse()?;
    Ok(Attachment {
        name: meta.name.string(),
        node: spec.node_name.string(),
        driver: spec.attacher.string(),
        volume: spec.source.persistent_volume_name.optional(),
    })
}
