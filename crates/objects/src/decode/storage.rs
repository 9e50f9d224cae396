//! Volumes, claims, storage classes and attachments.

use remuda_core::model::{AttachLimits, Attachment, Claim, NodeTerm, Operator, Requirement, StorageClass, Volume};
use remuda_core::names;

use super::meta::Meta;
use super::placement::{NodeSelector, RequirementFields, node_terms};
use crate::wire::{Envelope, List, Parsed, Scalar, shapes};

const EBS: &str = "ebs.csi.aws.com";
const GCE_DISK: &str = "pd.csi.storage.gke.io";
const AZURE_DISK: &str = "disk.csi.azure.com";
const CINDER: &str = "cinder.csi.openstack.org";
const VSPHERE: &str = "csi.vsphere.vmware.com";
const TOPOLOGY_LABELS: [&str; 4] =
    [names::ZONE, names::LEGACY_ZONE, names::REGION, "failure-domain.beta.kubernetes.io/region"];

shapes! {
    struct VolumeSpec<'a> {
        node_affinity: VolumeAffinity<'a>,
        csi: Option<Csi<'a>>,
        aws_elastic_block_store: Option<InTree<'a>>,
        gce_persistent_disk: Option<InTree<'a>>,
        azure_disk: Option<InTree<'a>>,
        cinder: Option<InTree<'a>>,
        vsphere_volume: Option<InTree<'a>>,
    }

    struct VolumeAffinity<'a> {
        required: Option<NodeSelector<'a>>,
    }

    struct Csi<'a> {
        driver: Scalar<'a>,
        volume_handle: Scalar<'a>,
    }

    struct InTree<'a> {
        #[serde(rename = "volumeID", alias = "pdName", alias = "diskURI", alias = "volumePath")]
        id: Scalar<'a>,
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
        None => in_tree_source(&spec).map_or((None, None), |(driver, id)| (Some(driver.to_owned()), id)),
    };
    meta.labels.keep_only(&TOPOLOGY_LABELS);
    let node_affinity = node_terms(&spec.node_affinity.required)?;
    Ok(Volume { name: meta.name.string(), labels: meta.labels.labels(), node_affinity, driver, handle })
}

/// The CSI driver that an in-tree volume has migrated to, and the volume's id.
fn in_tree_source(spec: &VolumeSpec) -> Option<(&'static str, Option<String>)> {
    if let Some(ebs) = &spec.aws_elastic_block_store {
        // In-tree ids may read `aws://eu-west-1a/vol-0123`.
        return Some((EBS, ebs.id.optional().and_then(|id| id.rsplit('/').next().map(str::to_owned))));
    }
    let sources = [
        (GCE_DISK, &spec.gce_persistent_disk),
        (AZURE_DISK, &spec.azure_disk),
        (CINDER, &spec.cinder),
        (VSPHERE, &spec.vsphere_volume),
    ];
    sources.into_iter().find_map(|(driver, source)| Some((driver, source.as_ref()?.id.optional())))
}

/// The CSI driver that serves a provisioner's volumes.
fn migrated(provisioner: &str) -> &str {
    match provisioner {
        "kubernetes.io/aws-ebs" => EBS,
        "kubernetes.io/gce-pd" => GCE_DISK,
        "kubernetes.io/azure-disk" => AZURE_DISK,
        "kubernetes.io/cinder" => CINDER,
        "kubernetes.io/vsphere-volume" => VSPHERE,
        other => other,
    }
}

pub(super) fn claim(meta: &Meta, envelope: &Envelope) -> Parsed<Claim> {
    let spec: ClaimSpec = envelope.spec.parse()?;
    let class = meta.annotations.get("volume.beta.kubernetes.io/storage-class").unwrap_or(spec.storage_class_name);
    Ok(Claim {
        namespace: meta.namespace(),
        name: meta.name.string(),
        volume: spec.volume_name.optional(),
        storage_class: class.optional(),
        access_modes: spec.access_modes.strings(),
        deleting: meta.deletion_timestamp.time()?.is_some(),
    })
}

pub(super) fn class(meta: &Meta, envelope: &Envelope) -> Parsed<StorageClass> {
    let requirement = |it: &RequirementFields| Requirement {
        key: it.key.string(),
        operator: Operator::In,
        values: it.values.strings(),
    };
    let term = |topology: &Topology| NodeTerm {
        expressions: topology.match_label_expressions.iter().map(requirement).collect(),
        fields: Vec::new(),
    };
    Ok(StorageClass {
        name: meta.name.string(),
        provisioner: migrated(&envelope.field("provisioner").text()).to_owned(),
        waits_for_pod: envelope.field("volumeBindingMode").text() == "WaitForFirstConsumer",
        allowed_topologies: envelope.field("allowedTopologies").parse::<List<Topology>>()?.iter().map(term).collect(),
    })
}

pub(super) fn attach_limits(meta: &Meta, envelope: &Envelope) -> Parsed<AttachLimits> {
    let spec: CsiNodeSpec = envelope.spec.parse()?;
    let drivers = spec.drivers.each(|driver| Ok((driver.name.string(), driver.allocatable.count.number()?)))?;
    Ok(AttachLimits { node: meta.name.string(), drivers: drivers.into_iter().collect() })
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
