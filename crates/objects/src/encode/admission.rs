//! ResourceQuotas and LimitRanges.

use remuda_model::api::{Kind, Limit, LimitRange, Owner, Quantities, Quota, Requirement, format_quantity};
use serde_json::Value;

use super::{item, list, object, owner_references, unless_empty};

pub(crate) fn quota(it: &Quota) -> Value {
    let scope = |it: &Requirement| object! { "scopeName": &*it.key, "operator": format!("{:?}", it.operator), "values": &*it.values };
    let selector = unless_empty(object! { "matchExpressions": list(&it.scopes, scope) });
    let fields = object! {
        "metadata": metadata(&it.namespace, &it.name, &it.owner),
        "spec": object! { "hard": amounts(&it.hard), "scopeSelector": selector },
        "status": object! { "used": amounts(&it.used) },
    };
    item(Kind::Quota, fields)
}

pub(crate) fn limit_range(it: &LimitRange) -> Value {
    let limit = |it: &Limit| {
        let ratios = it.max_ratio.iter().map(|(name, thousandths)| (name, format!("{thousandths}m")));
        object! {
            "type": if it.is_for_pod { "Pod" } else { "Container" },
            "min": amounts(&it.min),
            "max": amounts(&it.max),
            "default": amounts(&it.default_limits),
            "defaultRequest": amounts(&it.default_requests),
            "maxLimitRequestRatio": unless_empty(ratios.collect()),
        }
    };
    let spec = object! { "limits": list(&it.limits, limit) };
    item(Kind::LimitRange, object! { "metadata": metadata(&it.namespace, &it.name, &it.owner), "spec": spec })
}

fn metadata(namespace: &str, name: &str, owner: &Option<Owner>) -> Value {
    object! { "name": name, "namespace": namespace, "ownerReferences": owner_references(owner) }
}

fn amounts(amounts: &Quantities) -> Value {
    unless_empty(amounts.iter().map(|(name, amount)| (name, format_quantity(name, *amount))).collect())
}
