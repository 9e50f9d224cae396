//! What is known offline: the backends, EC2 instance types and AMI types, and what a node made from them offers to pods.

mod abilities;
mod ami;
mod instance;
mod shape;

pub use abilities::{abilities, abilities_through_cluster_api, is_managed};
pub use ami::{AMI_TYPES, AmiType, LAST_WITH_AL2, Published, ami_type, windows_build_in};
pub use instance::{Arch, InstanceType, instance_type, instance_types, likely_arch};
pub use shape::{
    CAPACITY_TYPE, EFA, capacity_type, known_types, max_pods, reserved_memory_mib, shape,
};

/// AWS's policy for the EBS CSI driver, which `createRole.ebsCsi` attaches.
pub const EBS_CSI_POLICY: &str = "service-role/AmazonEBSCSIDriverPolicy";
/// The lifecycle hooks that EKS puts on the group under every managed node group.
pub const EKS_HOOKS: &[&str] = &["Launch-LC-Hook", "Terminate-LC-Hook"];
