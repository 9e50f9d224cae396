//! How the command ends.

use remuda_capi::PlanError;
use remuda_engine::{Fault, Outcome};

/// The exit codes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Code {
    Done = 0,
    Failed = 1,
    /// Bad usage, or invalid input.
    Invalid = 2,
    Blocked = 3,
    ChangesPending = 4,
}

/// An error to print, and the code to end with.
#[derive(Debug)]
pub struct CommandError {
    pub code: Code,
    pub message: String,
    /// Whether the same call may work later.
    pub is_passing: bool,
}

pub(crate) type Result<T> = std::result::Result<T, CommandError>;

impl CommandError {
    pub fn invalid(message: impl ToString) -> CommandError {
        CommandError {
            code: Code::Invalid,
            message: message.to_string(),
            is_passing: false,
        }
    }

    pub fn blocked(message: impl ToString) -> CommandError {
        CommandError {
            code: Code::Blocked,
            ..CommandError::failed(message)
        }
    }

    pub fn failed(message: impl ToString) -> CommandError {
        CommandError {
            code: Code::Failed,
            message: message.to_string(),
            is_passing: false,
        }
    }
}

impl From<Fault> for CommandError {
    fn from(fault: Fault) -> CommandError {
        CommandError {
            is_passing: !fault.is_final(),
            ..CommandError::failed(fault)
        }
    }
}

impl From<PlanError> for CommandError {
    fn from(error: PlanError) -> CommandError {
        match error {
            PlanError::Invalid(message) => CommandError::invalid(message),
            PlanError::Fault(fault) => fault.into(),
        }
    }
}

impl From<CommandError> for Fault {
    fn from(failure: CommandError) -> Fault {
        if failure.is_passing {
            Fault::Transient(failure.message)
        } else {
            Fault::Fatal(failure.message)
        }
    }
}

impl From<&Outcome> for Code {
    fn from(outcome: &Outcome) -> Code {
        match outcome {
            Outcome::Done => Code::Done,
            Outcome::Blocked(_) => Code::Blocked,
            Outcome::Interrupted | Outcome::Failed(_) => Code::Failed,
        }
    }
}
