//! The words and shell commands that findings are written with. A command is safe to paste, whatever names a dump holds.

use std::borrow::Cow;

use crate::api::Pod;
use crate::finding::{BlockReason, Blocker, Context};
use crate::state::{ClassId, ClusterState, PodEntry};

/// Makes text one word for a POSIX shell. Control characters, which no Kubernetes name has, become `?`.
pub fn quote(text: &str) -> Cow<'_, str> {
    let plain = |c: char| c.is_ascii_alphanumeric() || "-_./:=,@%+".contains(c);
    if !text.is_empty() && !text.starts_with('=') && text.chars().all(plain) {
        return Cow::Borrowed(text);
    }
    Cow::Owned(format!(
        "'{}'",
        text.replace(char::is_control, "?").replace('\'', r"'\''")
    ))
}

/// A trailing comment. It has no character that a shell would act on if it did not know `#`, as zsh may not.
pub fn comment(text: &str) -> String {
    let harmless = |c: char| c.is_alphanumeric() || " -_./:=,@%+".contains(c);
    format!(
        "  # {}",
        text.replace(';', ",")
            .replace('!', "no ")
            .replace('>', " above ")
            .replace('<', " below ")
            .replace(|c| !harmless(c), "")
    )
}

/// Such as `kubectl -n shop describe pod web-1`.
pub fn kubectl(namespace: &str, verb: &str, resource: &str, name: &str) -> String {
    // A name that starts with a dash would be read as a flag.
    let joint = if name.starts_with('-') { '/' } else { ' ' };
    format!(
        "kubectl -n {} {verb} {resource}{joint}{}",
        quote(namespace),
        quote(name)
    )
}

pub fn blocker(
    reason: BlockReason,
    pod: &Pod,
    cause: String,
    message: String,
    fix: String,
) -> Blocker {
    Blocker {
        reason,
        pod: Some(pod.full_name()),
        node: pod.node.clone(),
        cause,
        message,
        fix,
        context: Context::default(),
    }
}

/// The pod's controller, such as `Deployment shop/web`, or else the pod.
pub fn subject(state: &ClusterState, pod: &PodEntry) -> String {
    state.workload_of(pod.class).map_or_else(
        || format!("Pod {}", pod.pod.full_name()),
        |workload| workload.key.to_string(),
    )
}

/// The controller of a class, or else one of its pods.
pub fn owner_name(state: &ClusterState, class: ClassId) -> String {
    state
        .pods_of(class)
        .next()
        .map_or_else(|| "another pod".to_owned(), |pod| subject(state, pod))
}

/// Such as `1 pod` or `2 pods`.
pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
