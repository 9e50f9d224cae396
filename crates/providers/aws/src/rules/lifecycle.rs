//! What Auto Scaling demands of lifecycle hooks, and EKS of node repair.

use remuda_model::amount::Amount;
use remuda_model::time::parse_duration;

use super::text::arn_resource;
use crate::pool::AwsPool;
use remuda_document::problem::require;
use remuda_document::problem::{Diagnostic, Problems, quoted};
use remuda_document::rule::expect;
use remuda_document::rule::repeats;
use remuda_document::rule::{blame, made_of};

pub(crate) const TARGET_EXAMPLE: &str = "arn:aws:sqs:eu-west-1:111122223333:nodes";
pub(crate) const ROLE_EXAMPLE: &str = "arn:aws:iam::111122223333:role/hooks";
const MOST_HOOKS: usize = 50;

pub(crate) fn hook_name(text: &str) -> Result<(), Diagnostic> {
    expect(
        made_of(text, "-_/") && text.len() <= 255,
        text,
        "a hook's name",
        "use up to 255 letters, digits and `-_/`",
    )
}

pub(crate) fn hook_timeout(text: &str) -> Result<(), Diagnostic> {
    let holds = parse_duration(text).is_some_and(|duration| {
        (30..=7200).contains(&duration.as_secs()) && duration.subsec_nanos() == 0
    });
    expect(
        holds,
        text,
        "a timeout that a hook takes",
        "write whole seconds from `30s` to `2h`",
    )
}

pub(crate) fn notification_target(text: &str) -> Result<(), Diagnostic> {
    let holds = arn_resource(text, "sqs")
        .or(arn_resource(text, "sns"))
        .is_some()
        && !text.ends_with(".fifo");
    expect(
        holds,
        text,
        "the ARN of a standard queue or topic",
        &format!("write it like `{TARGET_EXAMPLE}`"),
    )
}

pub(crate) fn hook_role(text: &str) -> Result<(), Diagnostic> {
    let holds = arn_resource(text, "iam").is_some_and(|resource| resource.starts_with("role/"));
    expect(
        holds,
        text,
        "the ARN of a role",
        &format!("write it like `{ROLE_EXAMPLE}`"),
    )
}

/// The text is not repeated, since it may be a secret.
pub(crate) fn hook_metadata(text: &str) -> Result<(), Diagnostic> {
    let holds = text.len() <= 4000
        && text
            .chars()
            .all(|c| c.is_ascii_graphic() || " \t\r\n".contains(c));
    require(holds, || {
        Diagnostic::new(
            "a hook cannot hold this text",
            "write up to 4,000 printable ASCII characters",
        )
    })
}

pub(crate) fn repair_limit(text: &str) -> Result<(), Diagnostic> {
    let holds = matches!(
        Amount::parse(text),
        Some(Amount::Count(1..=100_000) | Amount::Percent(1..=100))
    );
    expect(
        holds,
        text,
        "a limit that EKS takes",
        "write a count from 1, or a percentage from `1%` to `100%`",
    )
}

pub(crate) fn repair_wait(text: &str) -> Result<(), Diagnostic> {
    let holds = parse_duration(text)
        .is_some_and(|duration| !duration.is_zero() && duration.as_millis().is_multiple_of(60_000));
    expect(
        holds,
        text,
        "a whole number of minutes",
        "write it like `10m`",
    )
}

pub(crate) fn condition_word(text: &str) -> Result<(), Diagnostic> {
    expect(
        made_of(text, "-_."),
        text,
        "a node's condition or its reason",
        "write it as `kubectl describe node` does",
    )
}

/// Checks `lifecycleHooks` and `nodeRepair` against the pool's backend.
pub(crate) fn check(pool: &AwsPool, problems: &mut Problems) {
    if !pool.has_backend() {
        return;
    }
    let fields = pool.fields;
    let backend = pool.backend.unwrap_or_default();
    if let Some(repair) = pool
        .switched_on("nodeRepair")
        .filter(|item| item.is_valid() && backend != "eks")
    {
        let message =
            format!("`nodeRepair` is for managed node groups, and the backend is `{backend}`");
        let fix = "use `upkeep.repair`, which works on every backend, or `backend: eks`";
        problems.error(
            blame(repair, fields.get("backend")),
            Diagnostic::new(message, fix),
        );
    }
    let hooks = fields.list("lifecycleHooks");
    let Some(list) = fields.get("lifecycleHooks").filter(|_| !hooks.is_empty()) else {
        return;
    };
    if backend == "ec2" {
        let message =
            "lifecycle hooks belong to an Auto Scaling group, and the `ec2` backend has none";
        let diagnostic = Diagnostic::new(message, "remove them, or use `backend: asg` or `eks`");
        return problems.error(blame(list, fields.get("backend")), diagnostic);
    }
    if hooks.len() > MOST_HOOKS {
        problems.error(
            &list.key_place(),
            Diagnostic::new(format!("a group takes {MOST_HOOKS} hooks"), "remove some"),
        );
    }
    let names = || {
        hooks
            .iter()
            .filter_map(|hook| Some((hook.text("name")?, hook.get("name")?)))
    };
    for (name, item) in repeats(names()) {
        problems.error(
            &item.place,
            Diagnostic::new(
                format!("duplicate hook {}", quoted(name)),
                "give each its own name",
            ),
        );
    }
    for (name, item) in
        names().filter(|(name, _)| backend == "eks" && crate::catalog::EKS_HOOKS.contains(name))
    {
        problems.error(
            &item.place,
            Diagnostic::new(
                format!("{} is EKS's own hook", quoted(name)),
                "use another name",
            ),
        );
    }
    for hook in hooks {
        if let (Some(item), None) | (None, Some(item)) =
            (hook.get("notificationTarget"), hook.get("role"))
        {
            let diagnostic = Diagnostic::new(
                "`notificationTarget` and `role` need each other",
                "write both, or neither",
            );
            problems.error(&item.key_place(), diagnostic);
        }
    }
}
