//! Why there is no plan.

use remuda_engine::Fault;

#[derive(Debug)]
pub enum PlanError {
    /// The user's flags or file are at fault.
    Invalid(String),
    Fault(Fault),
}

impl PlanError {
    pub(crate) fn invalid(cause: impl ToString) -> PlanError {
        PlanError::Invalid(cause.to_string())
    }

    pub(crate) fn fatal(cause: String) -> PlanError {
        PlanError::Fault(Fault::Fatal(cause))
    }
}

impl From<Fault> for PlanError {
    fn from(fault: Fault) -> PlanError {
        PlanError::Fault(fault)
    }
}
