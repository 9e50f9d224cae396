//! Karpenter's nodes, for `roll`.
//!
//! Karpenter launches any NodeClaim of a NodePool, whoever made it. So a roll makes one like the old node's first,
//! drains, and deletes the old one. The NodePool is never edited.

mod claim;
mod find;
mod owner;

pub use owner::Karpenter;

use remuda_provider::ObjectKind;

const NODE_CLAIM: ObjectKind<'static> = ObjectKind::new("karpenter.sh", "NodeClaim");
const NODE_POOL: ObjectKind<'static> = ObjectKind::new("karpenter.sh", "NodePool");
const POOL_LABEL: &str = "karpenter.sh/nodepool";
const CAPACITY_TYPE: &str = "karpenter.sh/capacity-type";
const WAY: &str = "karpenter";
