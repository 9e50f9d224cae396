//! What another tool's plan would do to a group of nodes. It holds nothing of the plan that could be a secret.

use crate::amount::Amount;
use crate::api::{Labels, Taint};
use crate::finding::Location;

#[derive(Debug, Clone, PartialEq)]
pub struct GroupChange {
    /// As the plan calls it.
    pub address: String,
    pub location: Location,
    /// The group's own name.
    pub name: String,
    /// Labels that its nodes have. Empty if the plan does not say.
    pub node_labels: Labels,
    /// The names of the fields that lead to this.
    pub causes: Vec<String>,
    pub method: RollMethod,
    pub successor: Reshaping,
}

/// How the nodes go.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum RollMethod {
    /// They stay. Only machines that launch from now on are new.
    NotRolled,
    /// The group keeps so many, and picks the others itself.
    Shrink { to: usize },
    /// A managed group's own update.
    ManagedUpdate {
        at_once: Amount,
        surges: bool,
        forces: bool,
    },
    /// A group replaces its machines in batches, and knows nothing of pods.
    Refresh { at_once: Amount, surges: bool },
    /// The group is deleted, with all its nodes at once.
    Deletion { is_drained: bool, successor: Order },
}

/// When the group that takes a deleted one's place is made.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Order {
    Before,
    After,
    Never,
}

/// How a new node differs from an old one.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Reshaping {
    /// `None` removes a label.
    pub labels: Vec<(String, Option<String>)>,
    pub taints: Option<Vec<Taint>>,
    /// The new machine's CPU and memory, each over the old one's.
    pub scale: Option<[f64; 2]>,
    /// How many nodes a new group has.
    pub count: Option<usize>,
}
