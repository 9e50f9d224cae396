//! The kinds of text in a bare metal pool.

use remuda_document::problem::require;
use remuda_document::problem::{Diagnostic, quoted};
use remuda_document::rule::made_of;

/// A pool's `image`.
pub(crate) fn image(text: &str) -> Result<(), Diagnostic> {
    require(!text.starts_with("ami-"), || {
        Diagnostic::new(
            "a server cannot boot an AMI",
            "write the URL of a gzipped disk image",
        )
    })?;
    image_url(text)
}

/// The URL of a disk image. It is never repeated, as it may hold a password.
pub(crate) fn image_url(text: &str) -> Result<(), Diagnostic> {
    let rest = text
        .strip_prefix("https://")
        .or(text.strip_prefix("http://"))
        .unwrap_or_default();
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "-._~:/%+[]".contains(c);
    require(!rest.is_empty() && rest.chars().all(is_plain), || {
        let fix = "write it like `https://images.example.com/ubuntu.raw.gz`, with no user, password or query";
        Diagnostic::new("this is not a plain http or https URL", fix)
    })
}

/// The name of an account.
pub(crate) fn user_name(text: &str) -> Result<(), Diagnostic> {
    require(made_of(text, "-_.") && !text.starts_with('-'), || {
        Diagnostic::new(
            format!("{} is not a user name", quoted(text)),
            "use letters, digits, `-`, `_` and `.`",
        )
    })
}
