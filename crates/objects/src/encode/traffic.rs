//! Services and admission webhooks.

use remuda_model::api::{EvictionWatch, Kind, Selector, Service, ServiceKind, Webhook, Webhooks};
use serde_json::{Value, json};

use super::{item, labels, list, object, placement};

pub(crate) fn service(service: &Service) -> Value {
    let kind = match service.kind {
        ServiceKind::Internal => "ClusterIP",
        ServiceKind::NodePort => "NodePort",
        ServiceKind::LoadBalancer => "LoadBalancer",
    };
    let spec = object! { "type": kind, "selector": labels(&service.selector), "externalTrafficPolicy": service.local.then_some("Local") };
    let metadata = object! { "name": &*service.name, "namespace": &*service.namespace };
    item(
        Kind::Service,
        object! { "metadata": metadata, "spec": spec },
    )
}

pub(crate) fn webhooks(webhooks: &Webhooks) -> Value {
    let kind = if webhooks.mutating {
        Kind::MutatingWebhooks
    } else {
        Kind::ValidatingWebhooks
    };
    item(
        kind,
        object! { "metadata": object! { "name": &*webhooks.name }, "webhooks": list(&webhooks.hooks, hook) },
    )
}

fn hook(hook: &Webhook) -> Value {
    let rule = |resources: &[&str]| json!({ "apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": resources });
    let evictions = match hook.evictions {
        EvictionWatch::No => None,
        EvictionWatch::Incidental => Some(rule(&["*/eviction"])),
        EvictionWatch::Dedicated => Some(rule(&["pods/eviction"])),
    };
    let rules = hook
        .admits_pods
        .then(|| rule(&["pods"]))
        .into_iter()
        .chain(evictions);
    let selector = |selector: &Selector| {
        placement::selector(&Some(selector.clone()).filter(|selector| !selector.is_empty()))
    };
    let service = object! { "namespace": &*hook.service_namespace, "name": &*hook.service_name };
    object! {
        "name": &*hook.name,
        "clientConfig": object! { "service": Some(service).filter(|_| !hook.service_name.is_empty()) },
        "failurePolicy": if hook.fails_closed { "Fail" } else { "Ignore" },
        "rules": Value::from_iter(rules),
        "namespaceSelector": selector(&hook.namespace_selector),
        "objectSelector": selector(&hook.object_selector),
        "matchConditions": hook.has_conditions.then(|| json!([{ "name": "omitted" }])),
    }
}
