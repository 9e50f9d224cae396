//! What a controller has yet to do.

use std::fmt;

/// It reads as a phrase after "waiting for".
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Pending {
    /// It changes only with progress.
    pub what: String,
    /// The controller's own error, which may differ at each attempt.
    pub complaint: Option<String>,
}

impl From<String> for Pending {
    fn from(what: String) -> Pending {
        Pending { what, complaint: None }
    }
}

impl fmt::Display for Pending {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.what)?;
        self.complaint.as_ref().map_or(Ok(()), |it| write!(f, " (it says: {it})"))
    }
}
