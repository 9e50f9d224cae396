//! ResourceQuotas and LimitRanges.

use remuda_model::api::{
    Kind, Limit, LimitRange, Owner, Quantities, Quota, Requirement, format_quantity,
};
use serde_json::{Value, json};

use super::{item, list, object, owner_references, unless_empty};

pub(crate) fn quota(quota: &Quota) -> Value {
    let scope = |scope: &Requirement| object! { "scopeName": &*scope.key, "operator": json!(scope.operator), "values": &*scope.values };
    let selector = unless_empty(object! { "matchExpressions": list(&quota.scopes, scope) });
    let fields = object! {
        "metadata": metadata(&quota.namespace, &quota.name, &quota.owner),
        "spec": object! { "hard": amounts(&quota.hard), "scopeSelector": selector },
        "status": object! { "used": amounts(&quota.used) },
    };
    item(Kind::Quota, fields)
}

pub(crate) fn limit_range(range: &LimitRange) -> Value {
    let limit = |limit: &Limit| {
        let ratios = limit
            .max_ratio
            .iter()
            .map(|(name, thousandths)| (name, format!("{thousandths}m")));
        object! {
            "type": if limit.is_for_pod { "Pod" } else { "Container" },
            "min": amounts(&limit.min),
            "max": amounts(&limit.max),
            "default": amounts(&limit.default_limits),
            "defaultRequest": amounts(&limit.default_requests),
            "maxLimitRequestRatio": unless_empty(ratios.collect()),
        }
    };
    let spec = object! { "limits": list(&range.limits, limit) };
    item(
        Kind::LimitRange,
        object! { "metadata": metadata(&range.namespace, &range.name, &range.owner), "spec": spec },
    )
}

fn metadata(namespace: &str, name: &str, owner: &Option<Owner>) -> Value {
    object! { "name": name, "namespace": namespace, "ownerReferences": owner_references(owner) }
}

fn amounts(amounts: &Quantities) -> Value {
    unless_empty(
        amounts
            .iter()
            .map(|(name, amount)| (name, format_quantity(name, *amount)))
            .collect(),
    )
}
