//! What another controller has yet to do.

use std::fmt;

use remuda_model::ids::PoolName;
use remuda_model::phrase::counted;

/// It reads as a phrase after "waiting for". Of two that one wait can meet, the lesser is nearer the end.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Pending {
    /// An owner has too many Machines, too few, or some of another version.
    Settling {
        owner: String,
    },
    Joining {
        owner: String,
        machines: usize,
    },
    Replacing {
        owner: String,
        machines: usize,
    },
    /// EKS Anywhere has yet to act on an edit.
    GroupUpdate {
        owner: String,
    },
    GroupCreation {
        owner: String,
    },
    GroupDeletion {
        owner: String,
    },

    ControllerRestart {
        controller: String,
    },
    OperatorUpgrade {
        version: String,
    },
    PoolNodes {
        pool: PoolName,
        nodes: usize,
    },
    PoolCreation {
        pool: PoolName,
    },
    PoolRemoval {
        pool: PoolName,
    },
    SourceRemoval {
        source: String,
        machines: usize,
    },
    Uncordon,
}

impl fmt::Display for Pending {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        use Pending::*;
        match self {
            Settling { owner } => write!(f, "{owner} to settle"),
            Joining { owner, machines } => {
                write!(f, "{} of {owner} to join", counted(*machines, "machine"))
            }
            Replacing { owner, machines } => {
                write!(f, "{owner} to replace {}", counted(*machines, "machine"))
            }
            GroupUpdate { owner } => write!(f, "EKS Anywhere to update {owner}"),
            GroupCreation { owner } => write!(f, "EKS Anywhere to create {owner}"),
            GroupDeletion { owner } => write!(f, "EKS Anywhere to delete {owner}"),
            ControllerRestart { controller } => write!(f, "{controller} to come back"),
            OperatorUpgrade { version } => {
                write!(f, "cluster operator {version} to find the cluster ready")
            }
            PoolNodes { pool, nodes } => write!(
                f,
                "{} of pool {pool} to be Ready",
                counted(*nodes, "more node")
            ),
            PoolCreation { pool } => write!(f, "MachinePool {pool} to be created"),
            PoolRemoval { pool } => write!(f, "pool {pool} to be gone"),
            SourceRemoval { source, machines } => {
                write!(
                    f,
                    "{source} and {} to be gone",
                    counted(*machines, "machine")
                )
            }
            Uncordon => f.write_str("the nodes to be uncordoned"),
        }
    }
}
