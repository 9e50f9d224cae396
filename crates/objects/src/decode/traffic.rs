//! Services and admission webhooks.

use remuda_model::api::{Service, ServiceKind, Webhook, Webhooks};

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
    let hook = |hook: &Hook, service: &Named| {
        Ok(Webhook {
            name: hook.name.string(),
            service_namespace: namespace_or_default(service.namespace),
            service_name: service.name.string(),
            // The default changed from Ignore to Fail in v1.
            fails_closed: hook
                .failure_policy
                .optional()
                .map_or(!is_beta, |policy| policy == "Fail"),
            admits_pods: hook.rules.iter().any(covers_pod_creation),
            namespace_selector: selector(&hook.namespace_selector)?.unwrap_or_default(),
            object_selector: selector(&hook.object_selector)?.unwrap_or_default(),
            has_conditions: !hook.match_conditions.is_empty(),
        })
    };
    let hooks = envelope.field("webhooks").parse::<List<Hook>>()?;
    let hooks = hooks
        .iter()
        .filter_map(|fields| Some(hook(fields, fields.client_config.service.as_ref()?)))
        .collect::<Parsed<_>>()?;
    Ok(Webhooks {
        name: meta.name.string(),
        mutating,
        hooks,
    })
}

fn covers_pod_creation(rule: &Rule) -> bool {
    let has =
        |list: &[Scalar], wanted: &[&str]| list.iter().any(|each| wanted.contains(&&*each.text()));
    has(&rule.api_groups, &["", "*"])
        && has(&rule.operations, &["CREATE", "*"])
        && has(&rule.resources, &["pods", "pods/*", "*", "*/*"])
        && !rule.scope.is("Cluster")
}
