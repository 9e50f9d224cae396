//! Service accounts and their roles.

use std::collections::{BTreeMap, BTreeSet};

use remuda_capi::json::compact;
use remuda_objects::rights::Right;
use serde_json::{Value, json};

use crate::NAMESPACE;

const RBAC: &str = "rbac.authorization.k8s.io";
pub(crate) const READ: [&str; 3] = ["get", "list", "watch"];

/// With a role, pods of this account get its AWS credentials.
pub(crate) fn account(name: &str, iam_role: Option<&str>) -> Value {
    let annotations = iam_role.map(|arn| json!({"eks.amazonaws.com/role-arn": arn}));
    let metadata = json!({"name": name, "namespace": NAMESPACE, "annotations": annotations});
    compact(json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata}))
}

/// A role in one namespace or in all, and its binding to a service account.
pub(crate) fn grant(
    name: &str,
    account: &str,
    namespace: Option<&str>,
    rules: Vec<Value>,
) -> [Value; 2] {
    let kind = if namespace.is_some() {
        "Role"
    } else {
        "ClusterRole"
    };
    let version = format!("{RBAC}/v1");
    let metadata = compact(json!({"name": name, "namespace": namespace}));
    let binding = json!({
        "apiVersion": version, "kind": format!("{kind}Binding"), "metadata": metadata,
        "roleRef": {"apiGroup": RBAC, "kind": kind, "name": name},
        "subjects": [{"kind": "ServiceAccount", "name": account, "namespace": NAMESPACE}],
    });
    [
        json!({"apiVersion": version, "kind": kind, "metadata": metadata, "rules": rules}),
        binding,
    ]
}

/// `resources` has spaces between them.
pub(crate) fn rule(group: &str, resources: &str, verbs: &[&str]) -> Value {
    json!({"apiGroups": [group], "resources": Vec::from_iter(resources.split(' ')), "verbs": verbs})
}

/// A rule for only these objects.
pub(crate) fn named(mut rule: Value, names: &[impl AsRef<str>]) -> Value {
    rule["resourceNames"] = names.iter().map(AsRef::as_ref).collect();
    rule
}

/// The fewest rules that allow exactly these needs, whatever their namespaces.
pub(crate) fn rules<'a>(needs: impl Iterator<Item = &'a Right>) -> Vec<Value> {
    let mut verbs = BTreeMap::<_, BTreeSet<&str>>::new();
    needs.for_each(|need| {
        _ = verbs
            .entry((need.group, need.name.as_deref(), need.resource))
            .or_default()
            .insert(need.verb)
    });
    let mut resources = BTreeMap::<_, Vec<&str>>::new();
    for ((group, name, resource), own) in &verbs {
        let of_all = name.and_then(|_| verbs.get(&(*group, None, *resource)));
        let left = Vec::from_iter(
            own.iter()
                .copied()
                .filter(|verb| of_all.is_none_or(|granted| !granted.contains(verb))),
        );
        resources
            .entry((*group, *name, left))
            .or_default()
            .push(resource);
    }
    let needed = resources
        .into_iter()
        .filter(|((_, _, verbs), _)| !verbs.is_empty());
    let rules = needed.map(|((group, name, verbs), resources)| {
        let rule = rule(group, &resources.join(" "), &verbs);
        name.map_or(rule.clone(), |name| named(rule, &[name]))
    });
    rules.collect()
}
