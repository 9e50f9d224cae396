//! Why user data cannot be made.

use std::fmt;

/// What a refusal is about.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Part {
    Before,
    After,
    Settings,
    /// A field of `kubelet.config`.
    Config(String),
    Flags,
    MaxPods,
    /// A label or a taint.
    Registration,
    /// All of it together.
    Size,
}

/// A cause and its fix. Neither repeats any of the user's bootstrap text.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct BootstrapError {
    pub part: Part,
    pub message: String,
    pub fix: String,
}

impl BootstrapError {
    pub(crate) fn new(
        part: Part,
        message: impl Into<String>,
        fix: impl Into<String>,
    ) -> BootstrapError {
        BootstrapError {
            part,
            message: message.into(),
            fix: fix.into(),
        }
    }

    /// Settings that do not parse. The parser's own message would quote them.
    pub(crate) fn unreadable(format: &str, line: Option<usize>, fix: &str) -> BootstrapError {
        let at = line
            .map(|line| format!(", at its line {line}"))
            .unwrap_or_default();
        BootstrapError::new(
            Part::Settings,
            format!("`bootstrap.settings` is not valid {format}{at}"),
            fix,
        )
    }

    /// `after`, where EKS calls the bootstrap script.
    pub(crate) fn after_eks() -> BootstrapError {
        let message = "EKS runs its own bootstrap last, so nothing can come `after` it";
        BootstrapError::new(
            Part::After,
            message,
            "use `before`, or name an `image`, or use `backend: asg`",
        )
    }
}

impl fmt::Display for BootstrapError {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}; {}", self.message, self.fix)
    }
}
