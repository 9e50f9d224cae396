//! The fields of a pool that shape a machine.
//!
//! These types are stored in clusters and their defaults are part of every generation's hash.
//! A new field needs a default that means "as before". Never change a name or a default.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{CapacityReservation, Confidential, HardwareAffinity, Install, Placement, is_default};

/// Among a pool's security groups, stands for those that it would get by default.
pub const CLUSTER_GROUPS: &str = "cluster";

/// Everything that takes a new machine to change.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct MachineSpec {
    /// The name that the backend is registered under.
    pub backend: String,
    /// Such as `1.34`. It picks the image of an `ami_type`; with `image` it shapes nothing.
    pub kubernetes_version: Option<String>,
    pub instance_types: Vec<String>,
    pub ami_type: Option<String>,
    pub image: Option<String>,
    /// As written beside `image`, or as `ami_type` implies.
    pub os: Os,
    pub node_role: Option<String>,
    pub instance_profile: Option<String>,
    pub disk: Disk,
    pub volumes: Vec<ExtraVolume>,
    pub spot: Option<Spot>,
    pub subnets: Vec<String>,
    pub security_groups: Vec<String>,
    pub key_pair: Option<String>,
    pub instance_metadata: InstanceMetadata,
    pub max_pods: Option<u32>,
    /// Whether remuda creates the role, under the name in `node_role` if there is one.
    pub create_role: bool,
    pub launch_template: Option<LaunchTemplate>,
    pub kubelet: Kubelet,
    pub bootstrap: Bootstrap,
    /// The labels of the servers that a bare metal pool may take.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub hardware_selector: BTreeMap<String, String>,
    #[serde(skip_serializing_if = "HardwareAffinity::is_empty")]
    pub hardware_affinity: HardwareAffinity,
    #[serde(skip_serializing_if = "Install::is_empty")]
    pub install: Install,
    /// The release of `ami_type` to run. `None` is the newest at the time of the look-up.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub release_version: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub placement: Placement,
    /// Whether a machine gets every Elastic Fabric Adapter that its type takes.
    #[serde(skip_serializing_if = "is_default")]
    pub efa: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub capacity_reservation: CapacityReservation,
}

/// A launch template that the user keeps.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct LaunchTemplate {
    /// Its name, or its id.
    pub name: String,
    /// `None` is its default version at the time of the look-up.
    pub version: Option<u32>,
}

/// The kubelet's settings.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Kubelet {
    /// Fields of a KubeletConfiguration.
    pub config: BTreeMap<String, serde_json::Value>,
    /// Such as `--v=2`.
    pub flags: Vec<String>,
}

/// The user's additions to a machine's user data.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Bootstrap {
    /// Commands to run before the kubelet starts: shell, or PowerShell on Windows.
    pub before: Option<Confidential>,
    /// Commands to run after the image's bootstrap script, where there is one.
    pub after: Option<Confidential>,
    /// Merged over remuda's own: TOML on Bottlerocket, a NodeConfig on AL2023.
    pub settings: Option<Confidential>,
}

impl Bootstrap {
    /// Whether the text of every addition is at hand. That of an earlier generation is not.
    pub fn is_legible(&self) -> bool {
        [&self.before, &self.after, &self.settings].into_iter().flatten().all(|it| it.text().is_some())
    }
}

/// The family of an image, which sets its bootstrap format.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Os {
    #[default]
    Al2023,
    Bottlerocket,
    Windows,
    Al2,
}

/// A block device.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Disk {
    /// `None` on the root disk means [`MachineSpec::root_gib`]'s default.
    #[serde(rename = "sizeGiB")]
    pub size_gib: Option<u32>,
    #[serde(rename = "type")]
    pub kind: DiskKind,
    pub iops: Option<u32>,
    /// In MiB/s.
    pub throughput: Option<u32>,
    pub encrypted: bool,
    pub kms_key: Option<String>,
    /// The id of the snapshot that it starts as.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub snapshot: Option<String>,
}

impl Default for Disk {
    fn default() -> Disk {
        let (size_gib, iops, throughput, kms_key, snapshot) = Default::default();
        Disk { size_gib, kind: DiskKind::Gp3, iops, throughput, encrypted: true, kms_key, snapshot }
    }
}

/// An EBS volume type.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum DiskKind {
    Gp2,
    Gp3,
    Io1,
    Io2,
    St1,
    Sc1,
    Standard,
}

/// A disk beside the root disk.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct ExtraVolume {
    pub device: String,
    #[serde(flatten)]
    pub disk: Disk,
}

/// A mix of spot and on-demand machines. The default is all spot.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Spot {
    /// Machines in each zone that are always on demand.
    pub on_demand_base: u32,
    /// The share of the rest that is on demand.
    pub on_demand_percent: u32,
    pub allocation_strategy: SpotStrategy,
    /// US dollars an hour.
    pub max_price: Option<String>,
}

/// How spot capacity is chosen.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum SpotStrategy {
    #[default]
    PriceCapacityOptimized,
    CapacityOptimized,
    CapacityOptimizedPrioritized,
    LowestPrice,
}

/// Access to the instance metadata service.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct InstanceMetadata {
    /// Whether IMDSv2 is required.
    pub require_tokens: bool,
    pub hop_limit: u32,
}

impl Default for InstanceMetadata {
    fn default() -> InstanceMetadata {
        InstanceMetadata { require_tokens: true, hop_limit: 2 }
    }
}

impl MachineSpec {
    /// The root disk's size: as written, or 50 GiB on Windows and 20 elsewhere.
    pub fn root_gib(&self) -> u32 {
        self.disk.size_gib.unwrap_or(if self.os == Os::Windows { 50 } else { 20 })
    }

    /// The root disk, and then the others.
    pub fn disks(&self) -> impl Iterator<Item = &Disk> {
        std::iter::once(&self.disk).chain(self.volumes.iter().map(|volume| &volume.disk))
    }
}
