//! Why a call to a cluster or a backend did not work.

use std::time::Duration;

use remuda_model::ids::MachineId;
use remuda_model::time::spell;

/// Why a call did not work. The text is one short sentence for the user, and holds no secret.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Fault {
    /// Things are no longer as the step expected. Look again and decide again.
    #[error("{0}")]
    Conflict(String),
    /// A budget or an admission webhook said no to an eviction. It may say yes later.
    #[error("{0}")]
    Refused(String),
    /// It may pass by itself, and a write may or may not have taken effect.
    #[error("{0}")]
    Transient(String),
    /// Trying again cannot help.
    #[error("{0}")]
    Fatal(String),
    /// Another writer may hold the Lease now. Nothing more may be written, not even to clean up.
    #[error("{0}")]
    LeaseLost(String),

    // The rest are what a run itself concludes. No cluster or backend returns them.
    /// A look at the source has overturned a decision about this node.
    #[error("node {0} has just changed")]
    NodeChanged(String),
    /// This machine was about to be removed for having no node.
    #[error("machine {0} has just joined")]
    MachineJoined(MachineId),
    /// A step succeeded, and was then decided again.
    #[error("a change was accepted, but does not show")]
    NoEffect,
    #[error("nodes keep being edited to no end; is something undoing the edits?")]
    EditLoop,
    /// The Fleet's record is damaged, or a newer release's.
    #[error("{0}")]
    UnreadableRecord(String),
    /// The Fleet's record has been replaced with an older one.
    #[error("{0}")]
    RecordWentBack(String),
    /// Faults that may pass have not.
    #[error("gave up after {}: {last}", spell(*after))]
    GaveUp { after: Duration, last: Box<Fault> },
    /// A run stopped short and could not clean up. It holds why it failed, or else why the clean-up did.
    #[error("{0}; some nodes may still be cordoned until the next run")]
    NotCleanedUp(Box<Fault>),
}

impl Fault {
    /// Whether a new look may be all that is needed.
    pub fn is_conflict(&self) -> bool {
        matches!(
            self,
            Fault::Conflict(_) | Fault::NodeChanged(_) | Fault::MachineJoined(_) | Fault::NoEffect
        )
    }

    /// Whether trying again cannot help.
    pub fn is_final(&self) -> bool {
        !self.is_conflict() && !matches!(self, Fault::Refused(_) | Fault::Transient(_))
    }

    /// The fault that this one comes down to.
    pub fn root_cause(&self) -> &Fault {
        match self {
            Fault::GaveUp { last: cause, .. } | Fault::NotCleanedUp(cause) => cause.root_cause(),
            _ => self,
        }
    }
}
