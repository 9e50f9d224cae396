//! AWS's fields of a Fleet, as types.
//!
//! These types are stored in clusters and their defaults are part of every generation's hash.
//! A new field needs a default that means "as before". Never change a name or a default.

mod lifecycle;
mod siting;

use std::sync::LazyLock;

use remuda_model::fleet::{Edit, Fleet, MachineSpec, ProviderConfig, Sections, Settings};
use remuda_provider::node::{Bootstrap, Kubelet};
use serde::{Deserialize, Serialize};

pub use lifecycle::*;
pub use siting::*;

/// AWS's backends.
pub const BACKENDS: &[&str] = &["eks", "asg", "ec2"];

/// Among a pool's security groups, stands for those that it would get by default.
pub const CLUSTER_GROUPS: &str = "cluster";

/// Everything that takes a new machine to change.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct AwsMachine {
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

/// The fields that change without replacing a machine.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct AwsSettings {
    /// More policies for a role that remuda creates: ARNs, or the names of AWS's own.
    pub role_policies: Vec<String>,
    /// The permissions boundary of such a role, named like a policy.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub role_boundary: Option<String>,
    /// Sorted by name.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub lifecycle_hooks: Vec<LifecycleHook>,
    /// `None` leaves a group with what others have set, or it has inherited.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub node_repair: Option<NodeRepair>,
}

/// Where a Fleet's AWS machines live.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct AwsCluster {
    pub region: String,
    pub eks_cluster: String,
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
    /// `None` on the root disk means [`AwsMachine::root_gib`]'s default.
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
        Disk {
            size_gib: None,
            kind: DiskKind::Gp3,
            iops: None,
            throughput: None,
            encrypted: true,
            kms_key: None,
            snapshot: None,
        }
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
        InstanceMetadata {
            require_tokens: true,
            hop_limit: 2,
        }
    }
}

impl AwsMachine {
    /// As the spec of a pool on this backend.
    pub fn on(self, backend: &str, kubernetes_version: Option<&str>) -> MachineSpec {
        MachineSpec {
            backend: backend.to_owned(),
            kubernetes_version: kubernetes_version.map(str::to_owned),
            config: ProviderConfig::new(self),
        }
    }

    /// The root disk's size: as written, or 50 GiB on Windows and 20 elsewhere.
    pub fn root_gib(&self) -> u32 {
        self.disk
            .size_gib
            .unwrap_or(if self.os == Os::Windows { 50 } else { 20 })
    }

    /// The root disk, and then the others.
    pub fn disks(&self) -> impl Iterator<Item = &Disk> {
        std::iter::once(&self.disk).chain(self.volumes.iter().map(|volume| &volume.disk))
    }
}

impl AwsCluster {
    const SECTION: &str = "aws";

    /// A Fleet's `spec.aws`.
    pub fn of(fleet: &Fleet) -> Option<&AwsCluster> {
        fleet.sections.get(AwsCluster::SECTION)?.get()
    }

    /// As the only section of a Fleet.
    pub fn into_sections(self) -> Sections {
        [(AwsCluster::SECTION.to_owned(), ProviderConfig::new(self))].into()
    }
}

/// Whether a spec's backend is one of AWS's.
pub fn is_on_aws(spec: &MachineSpec) -> bool {
    BACKENDS.contains(&spec.backend.as_str())
}

/// AWS's fields within a spec or settings. Those of another provider's pool are all at their defaults.
pub trait OnAws: Sized {
    type Fields: remuda_model::fleet::TypedConfig;

    fn aws(&self) -> &Self::Fields;
    fn aws_mut(&mut self) -> Edit<'_, Self::Fields>;

    /// The same, with a change to those fields.
    fn with_aws(mut self, change: impl FnOnce(&mut Self::Fields)) -> Self {
        change(&mut self.aws_mut());
        self
    }
}

impl OnAws for MachineSpec {
    type Fields = AwsMachine;

    fn aws(&self) -> &AwsMachine {
        static UNSTATED: LazyLock<AwsMachine> = LazyLock::new(AwsMachine::default);
        is_on_aws(self)
            .then(|| self.config.get())
            .flatten()
            .unwrap_or(&UNSTATED)
    }

    fn aws_mut(&mut self) -> Edit<'_, AwsMachine> {
        self.config.edit()
    }
}

impl OnAws for Settings {
    type Fields = AwsSettings;

    fn aws(&self) -> &AwsSettings {
        static UNSTATED: LazyLock<AwsSettings> = LazyLock::new(AwsSettings::default);
        self.config.get().unwrap_or(&UNSTATED)
    }

    fn aws_mut(&mut self) -> Edit<'_, AwsSettings> {
        self.config.edit()
    }
}
