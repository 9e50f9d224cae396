//! What a pool may tell its kubelets.

use remuda_document::problem::require;
use remuda_document::problem::{Diagnostic, Problems, quoted};
use remuda_document::rule::made_of;
use remuda_document::shape::Item;

/// A flag, its KubeletConfiguration field, and the pool field that remuda sets both from.
const SET_FROM_THE_POOL: &[(&str, &str, &str)] = &[
    ("--max-pods", "maxPods", "maxPods"),
    ("--node-labels", "nodeLabels", "labels"),
    ("--register-with-taints", "registerWithTaints", "taints"),
];

fn set_from(field: &str, what: &str) -> Diagnostic {
    Diagnostic::new(
        format!("remuda sets `{what}` itself"),
        format!("use the pool's `{field}` instead"),
    )
}

/// One flag. It passes through systemd and service command lines, which share no way to quote.
pub fn flag(text: &str) -> Result<(), Diagnostic> {
    let (name, value) = text.split_once('=').unwrap_or((text, ""));
    require(
        name.strip_prefix("--")
            .is_some_and(|name| made_of(name, "-_")),
        || {
            Diagnostic::new(
                format!("{} is not a kubelet flag", quoted(text)),
                "write one for each item, like `--v=2`",
            )
        },
    )?;
    require(
        value
            .chars()
            .all(|c| c.is_ascii_graphic() && !"'\"`$".contains(c)),
        || {
            let message =
                format!("the value of `{name}` holds a character that would not reach the kubelet");
            Diagnostic::new(
                message,
                "write it in ASCII without spaces, quotes, `$` or backticks, or use `kubelet.config`",
            )
        },
    )?;
    match SET_FROM_THE_POOL
        .iter()
        .find(|(flag, ..)| *flag == name.replace('_', "-"))
    {
        Some((flag, _, field)) => Err(set_from(field, flag)),
        None => Ok(()),
    }
}

/// Checks the names in `kubelet.config`. Which others exist depends on the kubelet's version.
pub fn check_config(fields: &Item, problems: &mut Problems) {
    for (key, item) in fields.entries("kubelet.config") {
        let diagnostic = match SET_FROM_THE_POOL.iter().find(|(_, name, _)| *name == key) {
            Some((_, name, field)) => set_from(field, name),
            None if ["apiVersion", "kind"].contains(&key) => Diagnostic::new(
                format!("`{key}` is the image's to set"),
                "remove it, and keep only the settings",
            ),
            None if !made_of(key, "") => Diagnostic::new(
                format!("{} is not a field of a KubeletConfiguration", quoted(key)),
                "write it in camel case, like `imageGCHighThresholdPercent`, or use `kubelet.flags`",
            ),
            None => continue,
        };
        problems.error(&item.key_place(), diagnostic);
    }
}
