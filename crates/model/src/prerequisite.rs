//! What must hold outside a pool before its machines can launch and join.

use std::sync::Arc;

use crate::cloud::Launch;
use crate::finding::{BlockReason, Blocker, WarnReason, Warning};
use crate::ids::PoolName;

/// What a plan will ask of a backend for one pool.
#[derive(Debug, Clone, PartialEq)]
pub struct Demand {
    pub launch: Arc<Launch>,
    /// How many groups will be created. The old ones go only afterwards.
    pub new_groups: u32,
    /// How many machines will be launched.
    pub launches: u32,
    /// The most machines that the pool will have beyond those that it has now.
    pub peak_extra: u32,
    /// How many of those stay once the pool is finished. The rest are given back before the next pool rolls.
    pub lasting_extra: u32,
}

/// What is to be done about a prerequisite that does not hold.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Remedy {
    /// The user must see to it. The plan is blocked.
    Blocks,
    /// `apply` fixes it before it launches anything.
    Fixes,
    /// It could not be checked, or it may do no harm.
    Warns,
    /// A group's settings would be lost. Nothing but `--accept` lets a run start.
    Loses,
    /// That loss, once the user has accepted it.
    Accepted,
    /// No run could make the file true, so none starts.
    Refuses,
    /// Nothing is to be done. The plan mentions it.
    Informs,
}

/// Something that does not hold, or could not be checked.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Prerequisite {
    pub remedy: Remedy,
    pub pool: Option<PoolName>,
    /// What it is about, such as `access entry of role shop-nodes`.
    pub subject: String,
    /// Whole sentences: what is wrong and, with [`Remedy::Fixes`], what `apply` will do.
    pub message: String,
    /// A command that can be pasted into a shell, perhaps with a trailing `#` comment.
    pub fix: Option<String>,
}

/// Something that stops the work until the user has seen to it.
pub fn obstacle(subject: String, message: String, fix: String) -> Prerequisite {
    Prerequisite {
        remedy: Remedy::Blocks,
        pool: None,
        subject,
        message,
        fix: Some(fix),
    }
}

impl Prerequisite {
    /// It as a blocker, if it blocks.
    pub fn blocker(&self) -> Option<Blocker> {
        let reason = match self.remedy {
            Remedy::Blocks | Remedy::Refuses => BlockReason::Prerequisite,
            Remedy::Loses => BlockReason::SettingsLost,
            Remedy::Fixes | Remedy::Warns | Remedy::Accepted | Remedy::Informs => return None,
        };
        Some(Blocker {
            reason,
            pod: None,
            node: None,
            cause: self.subject.clone(),
            message: self.message.clone(),
            fix: self
                .fix
                .clone()
                .unwrap_or_else(|| "# see to this, then plan again".to_owned()),
            context: Default::default(),
        })
    }

    /// It as a blocker, if `--allow-blocked` does not pass it.
    pub fn firm_blocker(&self) -> Option<Blocker> {
        self.blocker().filter(|_| self.remedy != Remedy::Blocks)
    }

    /// It as a warning, if it warns.
    pub fn warning(&self) -> Option<Warning> {
        let reason = match self.remedy {
            Remedy::Warns => WarnReason::Prerequisite,
            Remedy::Accepted => WarnReason::Accepted,
            Remedy::Blocks | Remedy::Fixes | Remedy::Loses | Remedy::Refuses | Remedy::Informs => {
                return None;
            }
        };
        Some(Warning {
            reason,
            pod: None,
            node: None,
            cause: self.subject.clone(),
            message: self.message.clone(),
            fix: self.fix.clone(),
            location: None,
        })
    }
}
