//! Services and admission webhooks.

use remuda_model::api::{Kind, Selector, Service, ServiceKind, Webhook, Webhooks};
use serde_json::{Value, json};

use super::{item, labels, list, object, placement};

pub(crate) fn service(it: &Service) -> Value {
    let kind = match it.kind {
        ServiceKind::Internal => "ClusterIP",
        ServiceKind::NodePort => "NodePort",
        ServiceKind::LoadBalancer => "LoadBalancer",
    };
    let spec = object! { "type": kind, "selector": labels(&it.selector), "externalTrafficPolicy": it.local.then_some("Local") };
    let metadata = object! { "name": &*it.name, "namespace": &*it.namespace };
    item(Kind::Service, object! { "metadata": metadata, "spec": spec })
}

pub(crate) fn webhooks(it: &Webhooks) -> Value {
    let kind = if it.mutating { Kind::MutatingWebhooks } else { Kind::ValidatingWebhooks };
    item(kind, object! { "metadata": object! { "name": &*it.name }, "webhooks": list(&it.hooks, hook) })
}

fn hook(it: &Webhook) -> Value {
    let pods =
        || json!([{ "apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods"] }]);
    let selector = |it: &Selector| placement::selector(&Some(it.clone()).filter(|it| !it.is_empty()));
    let service = object! { "namespace": &*it.service_namespace, "name": &*it.service_name };
    object! {
        "name": &*it.name,
        "clientConfig": object! { "service": service },
        "failurePolicy": if it.fails_closed { "Fail" } else { "Ignore" },
        "rules": it.admits_pods.then(pods),
        "namespaceSelector": selector(&it.namespace_selector),
        "objectSelector": selector(&it.object_selector),
        "matchConditions": it.has_conditions.then(|| json!([{ "name": "omitted" }])),
    }
}
