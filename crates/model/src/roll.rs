//! What `roll` remembers of nodes that no Fleet owns. This is a stored format: add fields with defaults, and rename none.

use std::collections::BTreeSet;

use crate::ids::GroupId;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::api::{Labels, Taint};
use crate::ids::{MachineId, PoolName, ZoneSet};
use crate::prerequisite::Prerequisite;
use crate::time::Time;

/// A roll goes by this name where a Fleet goes by its own. No Fleet has it, as theirs are in lower case.
pub const ROLL: &str = "Roll";

/// The way of a roll that runs a command.
pub const EXEC: &str = "exec";

/// How the failure of a command ends that was stopped, and did not end by itself.
pub const MAY_STILL_RUN: &str = "and what it had started may still be running";

/// The latest roll.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct RollRecord {
    /// The arguments that chose its nodes, such as `-l pool=web --all`.
    pub choice: String,
    pub is_finished: bool,
    /// A digest of its command, if it runs one.
    pub command: Option<String>,
    /// The nodes that get the command, in order.
    pub nodes: Vec<InPlaceNode>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct InPlaceNode {
    pub name: String,
    #[serde(flatten)]
    pub state: CommandState,
    #[serde(default)]
    pub done_by: DoneBy,
}

/// Whose work it is that a node is done. Only this command's in this roll counts as its canary.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum DoneBy {
    #[default]
    ThisRoll,
    EarlierRoll,
    /// The one that was put right after it had failed on a later node.
    OtherCommand,
}

/// How far one node's command has come. `Running` is stored before it starts.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "state", rename_all = "camelCase")]
pub enum CommandState {
    Due,
    /// Its command has begun once, so the node stays out of service until it has succeeded.
    DueAgain,
    Running {
        before: BeforeCommand,
    },
    Failed {
        why: String,
        before: BeforeCommand,
    },
    /// The command has succeeded, and the node has yet to return to service.
    Ran {
        before: BeforeCommand,
        at: Time,
    },
    Done {
        at: Time,
    },
}

impl CommandState {
    /// Whether its command has begun, and it is not back in service.
    pub fn is_under_way(&self) -> bool {
        !matches!(self, CommandState::Due | CommandState::Done { .. })
    }

    /// Whether nobody knows what has become of its command.
    pub fn is_cut_short(&self) -> bool {
        match self {
            CommandState::Running { .. } => true,
            CommandState::Failed { why, .. } => why.ends_with(MAY_STILL_RUN),
            _ => false,
        }
    }
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct BeforeCommand {
    pub boot_id: Option<String>,
    /// How many nodes the cluster had. A command may have the node replaced by one of another name.
    pub nodes: u32,
}

/// A group that another tool owns, for the length of a roll. Old and new machines share it, and an autoscaler may
/// move its size, so this tells which are the roll's. Each write to the group is noted here first.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct BorrowedGroup {
    /// Its owner's kind, such as `karpenter`.
    pub way: String,
    /// Such as `NodePool default`.
    pub title: String,
    pub span: ZoneSet,
    /// What its owner needs to find it, and to leave it as it was.
    pub details: Value,
    /// The machines to replace.
    pub chosen: BTreeSet<MachineId>,
    /// Its other machines when the roll began.
    pub others: BTreeSet<MachineId>,
    /// How many successors have been asked for.
    pub asked: u32,
    /// The machines that the roll has removed, or is about to: chosen ones, and successors that it gave up.
    pub removed: BTreeSet<MachineId>,
}

impl BorrowedGroup {
    /// The id under which the successors of a pool's machines in a span are listed.
    pub fn id_in(pool: &PoolName, span: &ZoneSet) -> GroupId {
        format!("{pool}/{span}").into()
    }

    pub fn own_id(&self, pool: &PoolName) -> GroupId {
        BorrowedGroup::id_in(pool, &self.span)
    }

    /// Whether it had this machine when the roll began.
    pub fn had(&self, machine: &str) -> bool {
        self.chosen.contains(machine) || self.others.contains(machine)
    }

    /// How many successors the roll has removed again.
    pub fn given_up(&self, is_alive: impl Fn(&str) -> bool) -> u32 {
        self.removed
            .iter()
            .filter(|id| !self.had(id) && !is_alive(id))
            .count() as u32
    }
}

/// A group as its owner describes it.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct ForeignGroup {
    /// Groups of like machines in different zones share one. It need not be a valid label.
    pub pool: PoolName,
    /// With every machine among `others`.
    pub group: BorrowedGroup,
    pub outdated: BTreeSet<MachineId>,
    /// What a new machine is made from, as a phrase.
    pub target: String,
    /// The labels and taints that a new node gets, where the owner says.
    pub labels: Labels,
    pub taints: Option<Vec<Taint>>,
    /// Its owner would replace outdated nodes by itself, unless they ask not to be disrupted.
    pub needs_holding: bool,
    /// Why it cannot be rolled now.
    pub refusals: Vec<Prerequisite>,
    pub notes: Vec<String>,
}
