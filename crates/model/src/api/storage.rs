//! Volumes, as far as they tie a pod to a node.

use std::collections::BTreeMap;

use super::{Labels, NodeTerm};

/// A PersistentVolume.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Volume {
    pub name: String,
    /// Only its zone and region labels.
    pub labels: Labels,
    /// Any one term must match the node.
    pub node_affinity: Option<Vec<NodeTerm>>,
    /// The CSI driver, or the one that an in-tree source has migrated to.
    pub driver: Option<String>,
    /// The volume's id with its driver.
    pub handle: Option<String>,
    /// Whether its source is `local` or `hostPath`.
    pub is_on_host: bool,
    /// The namespace and name of the claim that it is bound to. `None` if it is Available or Released.
    pub claim: Option<(String, String)>,
}

/// A PersistentVolumeClaim.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Claim {
    pub namespace: String,
    pub name: String,
    /// The volume that it is bound to.
    pub volume: Option<String>,
    pub storage_class: Option<String>,
    pub access_modes: Vec<String>,
    pub deleting: bool,
    /// Whether a pod controls it, as with a generic ephemeral volume, so that it goes with that pod.
    pub is_ephemeral: bool,
}

/// A StorageClass.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct StorageClass {
    pub name: String,
    pub provisioner: String,
    /// `volumeBindingMode: WaitForFirstConsumer`.
    pub waits_for_pod: bool,
    /// Any one term must match the node. Empty allows all.
    pub allowed_topologies: Vec<NodeTerm>,
}

/// A CSINode: the drivers on a node, and how many volumes each can attach.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct AttachLimits {
    pub node: String,
    pub drivers: BTreeMap<String, Option<u32>>,
}

/// A VolumeAttachment.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Attachment {
    pub name: String,
    pub node: String,
    pub driver: String,
    pub volume: Option<String>,
}
