//! Selectors, affinity, spread and tolerations. The model's enums are spelled as in the API.

use remuda_model::api::{
    AffinityTerm, NodeTerm, Operator, PodTemplate, Requirement, Selector, Spread, Toleration,
};
use serde_json::{Value, json};

use super::{labels, list, object, unless_empty};

pub(super) fn selector(selector: &Option<Selector>) -> Option<Value> {
    let selector = selector.as_ref()?;
    Some(object! {
        "matchLabels": labels(&selector.labels),
        "matchExpressions": list(&selector.expressions, requirement),
    })
}

fn requirement(requirement: &Requirement) -> Value {
    object! { "key": &*requirement.key, "operator": json!(requirement.operator), "values": &*requirement.values }
}

pub(super) fn node_selector(terms: &[NodeTerm]) -> Value {
    json!({ "nodeSelectorTerms": list(terms, node_term) })
}

fn node_term(term: &NodeTerm) -> Value {
    object! { "matchExpressions": list(&term.expressions, requirement), "matchFields": list(&term.fields, requirement) }
}

/// A pod's affinity, pinned to the node that a DaemonSet made it for.
pub(super) fn affinity(template: &PodTemplate, made_for: Option<&str>) -> Value {
    let mut required = template.node_affinity.clone();
    if let Some(node) = made_for {
        let pin = Requirement {
            key: "metadata.name".to_owned(),
            operator: Operator::In,
            values: vec![node.to_owned()],
        };
        for term in required.get_or_insert_with(|| vec![NodeTerm::default()]) {
            term.fields.push(pin.clone());
        }
    }
    let preferred_nodes = list(
        &template.preferred_nodes,
        |(weight, term)| object! { "weight": *weight, "preference": node_term(term) },
    );
    let preferred_pods = |exclude: bool| {
        let terms = template
            .preferred_pods
            .iter()
            .filter(|(weight, _)| (*weight < 0) == exclude);
        terms
            .map(|(weight, term)| object! { "weight": weight.unsigned_abs(), "podAffinityTerm": pod_term(term) })
            .collect()
    };
    unless_empty(object! {
        "nodeAffinity": rules(required.as_deref().map(node_selector).into(), preferred_nodes),
        "podAffinity": rules(list(&template.affinity, pod_term), preferred_pods(false)),
        "podAntiAffinity": rules(list(&template.anti_affinity, pod_term), preferred_pods(true)),
    })
}

fn rules(required: Value, preferred: Value) -> Value {
    unless_empty(object! {
        "requiredDuringSchedulingIgnoredDuringExecution": required,
        "preferredDuringSchedulingIgnoredDuringExecution": preferred,
    })
}

fn pod_term(term: &AffinityTerm) -> Value {
    object! {
        "labelSelector": selector(&term.selector),
        "topologyKey": &*term.topology_key,
        "namespaces": &*term.namespaces,
        "namespaceSelector": selector(&term.namespace_selector),
    }
}

pub(super) fn spread(spread: &Spread) -> Value {
    object! {
        "maxSkew": spread.max_skew,
        "topologyKey": &*spread.topology_key,
        "whenUnsatisfiable": if spread.required { "DoNotSchedule" } else { "ScheduleAnyway" },
        "labelSelector": selector(&spread.selector),
        "matchLabelKeys": &*spread.match_label_keys,
        "minDomains": spread.min_domains,
        "nodeAffinityPolicy": spread.ignores_node_affinity.then_some("Ignore"),
        "nodeTaintsPolicy": spread.honours_taints.then_some("Honor"),
    }
}

pub(super) fn toleration(toleration: &Toleration) -> Value {
    object! {
        "key": &*toleration.key,
        "operator": json!(toleration.operator),
        "value": &*toleration.value,
        "effect": toleration.effect.map(|effect| json!(effect)),
        "tolerationSeconds": toleration.seconds,
    }
}
