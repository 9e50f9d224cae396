//! Rules for a pool's role and for a launch template of the user's own.

use crate::pool::{AwsPool, HELD_BY_A_TEMPLATE};
use remuda_document::problem::{Diagnostic, Problems};
use remuda_document::rule::blame;
use remuda_document::shape::{Item, Value};

/// Checks `createRole`, `launchTemplate`, `adopts` and `rollout.strategy` against the rest of the pool.
pub(super) fn check(pool: &AwsPool, problems: &mut Problems) {
    created_role(pool, problems);
    launch_template(pool, problems);
    adoption(pool, problems);
    let strategy = pool
        .fields
        .get("rollout.strategy")
        .filter(|item| item.as_text() == Some("eksUpdate"));
    only_on_eks(pool, strategy, "`strategy: eksUpdate`", problems);
}

fn only_on_eks(pool: &AwsPool, item: Option<&Item>, what: &str, problems: &mut Problems) {
    if let (Some(item), Some(backend)) = (item, pool.backend.filter(|backend| *backend != "eks")) {
        let message = format!("{what} is for managed node groups, and the backend is `{backend}`");
        problems.error(
            blame(item, pool.fields.get("backend")),
            Diagnostic::new(message, "remove it, or use `backend: eks`"),
        );
    }
}

fn created_role(pool: &AwsPool, problems: &mut Problems) {
    let Some(create) = pool
        .switched_on("createRole")
        .filter(|item| item.is_valid())
    else {
        return;
    };
    if let Some(profile) = pool
        .fields
        .get("instanceProfile")
        .filter(|item| item.is_valid())
    {
        let message =
            "`createRole` and `instanceProfile` exclude each other: a profile has its role already";
        problems.error(
            blame(profile, [create]),
            Diagnostic::new(message, "remove one of them"),
        );
    }
    if let Some(role) = pool
        .fields
        .get("nodeRole")
        .filter(|role| role.as_text().is_some_and(|role| role.contains(':')))
    {
        let fix =
            "write the name that the new role should have, or `createRole: false` to use this one";
        problems.error(
            blame(role, [create]),
            Diagnostic::new("with `createRole`, `nodeRole` cannot be an ARN", fix),
        );
    }
}

fn launch_template(pool: &AwsPool, problems: &mut Problems) {
    let Some(template) = pool
        .fields
        .get("launchTemplate")
        .filter(|item| item.is_valid())
    else {
        return;
    };
    only_on_eks(pool, Some(template), "`launchTemplate`", problems);
    if template.as_text().is_none()
        && template.get("name").is_some() == template.get("id").is_some()
    {
        let fix =
            "write it like `{name: nodes, version: 3}` or `{id: lt-0123456789abcdef0, version: 3}`";
        problems.error(
            &template.key_place(),
            Diagnostic::new("a launch template needs one of `name` and `id`", fix),
        );
    }
    if pool.backend != Some("eks") {
        return;
    }
    let says_something = |item: &&Item| match &item.value {
        Value::Invalid | Value::Flag(false) => false,
        Value::List(items) => !items.is_empty(),
        Value::Map(entries) => !entries.is_empty(),
        _ => true,
    };
    for name in HELD_BY_A_TEMPLATE {
        if let Some(item) = pool.fields.get(name).filter(says_something) {
            let fix = "set it in the template, or remove `launchTemplate` and remuda makes one";
            let message = format!("`{name}` and `launchTemplate` exclude each other");
            problems.error(&item.key_place(), Diagnostic::new(message, fix));
        }
    }
}

fn adoption(pool: &AwsPool, problems: &mut Problems) {
    let Some(adopts) = pool
        .fields
        .get("adopts")
        .filter(|item| item.as_text().is_some())
    else {
        return;
    };
    if pool.backend == Some("ec2") {
        let fix =
            "use `backend: asg` or `eks`; or remove `adopts`, and `replaces` takes the nodes over";
        problems.error(
            &adopts.key_place(),
            Diagnostic::new("the `ec2` backend has no groups, so it adopts none", fix),
        );
    }
}
