//! What a check finds, and the writes that would fix it.

use std::collections::BTreeSet;

use remuda_model::ids::PoolName;
use remuda_model::prerequisite::{Prerequisite, Remedy};
use remuda_provider::Fault;

/// A fact, or why it is unknown.
pub(crate) type Known<T> = Result<T, Fault>;

/// One write. They are made in this order.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Fix {
    /// An entry outlives its role, and admits no new role of the same name.
    DeleteStaleEntry {
        arn: String,
    },
    CreateRole {
        role: String,
        boundary: Option<String>,
    },
    Detach {
        role: String,
        policy: String,
    },
    Unbound {
        role: String,
    },
    /// Between these, so that a policy or a boundary has its mark for as long as the role has it.
    Mark {
        role: String,
        marks: BTreeSet<String>,
    },
    Bound {
        role: String,
        boundary: String,
    },
    Attach {
        role: String,
        policy: String,
    },
    CreateEntry {
        arn: String,
        is_windows: bool,
        replaces: bool,
    },
    Map {
        arn: String,
        is_windows: bool,
    },
    EnableWindowsIpam,
}

/// A prerequisite that does not hold.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Finding {
    pub prerequisite: Prerequisite,
    pub fixes: Vec<Fix>,
    /// It could not be read, and another try may work.
    pub is_transient: bool,
}

impl Finding {
    /// With a command that does it by hand.
    pub(crate) fn with_command(mut self, command: String) -> Finding {
        self.prerequisite.fix = Some(command);
        self
    }
}

/// What findings are about.
pub(crate) struct About {
    pub pool: Option<PoolName>,
    pub subject: String,
    /// Whether the plan depends on it. What stops only a launch must not stop a pool that launches nothing.
    pub matters_now: bool,
}

impl About {
    pub(crate) fn pool(pool: &str, subject: impl Into<String>) -> About {
        About {
            pool: Some(pool.into()),
            subject: subject.into(),
            matters_now: true,
        }
    }

    pub(crate) fn blocks(&self, message: String) -> Finding {
        self.finding(
            if self.matters_now {
                Remedy::Blocks
            } else {
                Remedy::Warns
            },
            message,
        )
    }

    pub(crate) fn warns(&self, message: String) -> Finding {
        self.finding(Remedy::Warns, message)
    }

    pub(crate) fn informs(&self, message: String) -> Finding {
        self.finding(Remedy::Informs, message)
    }

    pub(crate) fn fixable(&self, message: String, fixes: impl IntoIterator<Item = Fix>) -> Finding {
        Finding {
            fixes: fixes.into_iter().collect(),
            ..self.finding(Remedy::Fixes, message)
        }
    }

    /// `question` follows "remuda cannot tell".
    pub(crate) fn unverified(&self, question: &str, fault: &Fault) -> Finding {
        let why = fault.to_string();
        let finding = self.warns(format!(
            "remuda cannot tell {question}: {}.",
            why.trim_end_matches('.')
        ));
        Finding {
            is_transient: matches!(fault, Fault::Transient(_)),
            ..finding
        }
    }

    fn finding(&self, remedy: Remedy, message: String) -> Finding {
        let pool = self.pool.clone();
        let subject = self.subject.clone();
        let prerequisite = Prerequisite {
            remedy,
            pool,
            subject,
            message,
            fix: None,
        };
        Finding {
            prerequisite,
            fixes: Vec::new(),
            is_transient: false,
        }
    }
}
