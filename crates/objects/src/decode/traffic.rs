//! Services and admission webhooks.

use remuda_model::api::{EvictionWatch, Service, ServiceKind, Webhook, Webhooks};

use super::meta::{Meta, Named, namespace_or_default};
use super::placement::{SelectorFields, selector};
use crate::wire::{Envelope, List, Pairs, Parsed, Scalar, shapes};

shapes! {
    struct ServiceSpec<'a> {
        r#type: Scalar<'a>,
        selector: Pairs<'a>,
        external_traffic_policy: Scalar<'a>,
    }

    struct Hook<'a> {
        name: Scalar<'a>,
        client_config: ClientConfig<'a>,
        failure_policy: Scalar<'a>,
        rules: List<Rule<'a>>,
        namespace_selector: Option<SelectorFields<'a>>,
        object_selector: Option<SelectorFields<'a>>,
        match_conditions: List<Named<'a>>,
    }

    struct ClientConfig<'a> {
        service: Option<Named<'a>>,
    }

    struct Rule<'a> {
        api_groups: List<Scalar<'a>>,
        operations: List<Scalar<'a>>,
        resources: List<Scalar<'a>>,
        scope: Scalar<'a>,
    }
}

pub(super) fn service(meta: &Meta, envelope: &Envelope) -> Parsed<Service> {
    let spec: ServiceSpec = envelope.spec.parse()?;
    Ok(Service {
        namespace: meta.namespace(),
        name: meta.name.string(),
        selector: spec.selector.labels(),
        kind: match &*spec.r#type.text() {
            "LoadBalancer" => ServiceKind::LoadBalancer,
            "NodePort" => ServiceKind::NodePort,
            _ => ServiceKind::Internal,
        },
        local: spec.external_traffic_policy.is("Local"),
    })
}

pub(super) fn webhooks(
    meta: &Meta,
    mutating: bool,
    is_beta: bool,
    envelope: &Envelope,
) -> Parsed<Webhooks> {
    let hook = |hook: &Hook| {
        let service = hook.client_config.service.as_ref();
        Ok(Webhook {
            name: hook.name.string(),
            service_namespace: service
                .map(|service| namespace_or_default(service.namespace))
                .unwrap_or_default(),
            service_name: service
                .map(|service| service.name.string())
                .unwrap_or_default(),
            // The default changed from Ignore to Fail in v1.
            fails_closed: hook
                .failure_policy
                .optional()
                .map_or(!is_beta, |policy| policy == "Fail"),
            admits_pods: service.is_some()
                && hook
                    .rules
                    .iter()
                    .any(|rule| creates(rule, &["pods", "pods/*", "*", "*/*"])),
            evictions: eviction_watch(hook),
            namespace_selector: selector(&hook.namespace_selector)?.unwrap_or_default(),
            object_selector: selector(&hook.object_selector)?.unwrap_or_default(),
            has_conditions: !hook.match_conditions.is_empty(),
        })
    };
    let hooks = envelope.field("webhooks").parse::<List<Hook>>()?;
    let hooks = hooks
        .iter()
        .filter(|fields| {
            fields.client_config.service.is_some() || eviction_watch(fields) != EvictionWatch::No
        })
        .map(hook)
        .collect::<Parsed<_>>()?;
    Ok(Webhooks {
        name: meta.name.string(),
        mutating,
        hooks,
    })
}

fn eviction_watch(hook: &Hook) -> EvictionWatch {
    let of_rule = |rule: &Rule| {
        let is_of_pods = |resource: &Scalar| resource.is("pods") || resource.is("pods/eviction");
        if creates(rule, &["pods/eviction"]) && rule.resources.iter().all(is_of_pods) {
            EvictionWatch::Dedicated
        } else if creates(rule, &["pods/eviction", "pods/*", "*/eviction", "*/*"]) {
            EvictionWatch::Incidental
        } else {
            EvictionWatch::No
        }
    };
    hook.rules.iter().map(of_rule).max().unwrap_or_default()
}

/// Whether a rule covers the creation of one of these resources of the core group.
fn creates(rule: &Rule, resources: &[&str]) -> bool {
    let has =
        |list: &[Scalar], wanted: &[&str]| list.iter().any(|each| wanted.contains(&&*each.text()));
    has(&rule.api_groups, &["", "*"])
        && has(&rule.operations, &["CREATE", "*"])
        && has(&rule.resources, resources)
        && !rule.scope.is("Cluster")
}
