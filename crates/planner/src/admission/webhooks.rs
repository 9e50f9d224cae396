//! Fail-closed webhooks that would have no pod to answer for them.

use super::Denial;
use remuda_model::api::{Kind, Labels, PodTemplate, Webhook, Webhooks};
use remuda_model::phrase::{quote, subject};
use remuda_model::state::{ClusterState, NAMESPACE_NAME, PodEntry};

/// Which of a webhook's pods can be counted on.
#[derive(Clone, Copy)]
pub(super) enum Outlook<'a> {
    /// The ready ones, but for those that are being evicted.
    Now(&'a dyn Fn(&PodEntry) -> bool),
    /// Also those that are starting, or are being replaced.
    Settled,
}

impl Outlook<'_> {
    fn counts_on(self, entry: &PodEntry) -> bool {
        let has_crashed = entry
            .pod
            .unready_container
            .as_ref()
            .is_some_and(|container| container.last_exit.is_some());
        match self {
            Outlook::Now(evicted_now) => entry.pod.is_healthy() && !evicted_now(entry),
            Outlook::Settled => {
                entry.pod.is_healthy() || (!entry.pod.is_finished() && !has_crashed)
            }
        }
    }
}

/// Whether a webhook is called for a pod.
enum Coverage {
    No,
    Yes,
    /// It depends on this.
    Perhaps(&'static str),
}

/// `leaving` is the pod that is gone by the time that its replacement is made.
pub(super) fn denial(
    state: &ClusterState,
    replacement: &PodTemplate,
    leaving: Option<&PodEntry>,
    outlook: Outlook,
) -> Option<Denial> {
    let hooks = state
        .webhooks
        .values()
        .flat_map(|all| all.hooks.iter().map(move |hook| (all, hook)));
    let denials = hooks
        .filter(|(_, hook)| hook.fails_closed && hook.admits_pods)
        .filter_map(|(all, hook)| {
            let uncertainty =
                match coverage(state, hook, &replacement.namespace, &replacement.labels) {
                    Coverage::No => return None,
                    Coverage::Yes => None,
                    Coverage::Perhaps(unknown) => {
                        Some(format!(". Whether it is called depends on {unknown}"))
                    }
                };
            let (outage, remedy) = outage(state, hook, leaving, outlook)?;
            Some(Denial {
                cause: all.title(),
                is_certain: uncertainty.is_none(),
                why: format!(
                    "webhook {} fails closed, and {outage}{}",
                    hook.name,
                    uncertainty.unwrap_or_default()
                ),
                look: format!(
                    "kubectl -n {} get pods,services -o wide",
                    quote(&hook.service_namespace)
                ),
                remedy,
            })
        });
    denials.min_by_key(|denial| !denial.is_certain)
}

/// The webhooks that may be called when such a pod is evicted.
pub(crate) fn eviction_hooks<'a>(
    state: &'a ClusterState,
    pod: &'a PodTemplate,
) -> impl Iterator<Item = (&'a Webhooks, &'a Webhook)> {
    let hooks = state
        .webhooks
        .values()
        .flat_map(|all| all.hooks.iter().map(move |hook| (all, hook)));
    // An objectSelector is matched against the Eviction, which has no labels.
    hooks.filter(|(_, hook)| {
        hook.sees_evictions()
            && !matches!(
                coverage(state, hook, &pod.namespace, &Labels::new()),
                Coverage::No
            )
    })
}

/// Whether nothing will answer for a webhook. One at a URL is assumed to answer.
pub(crate) fn is_down(state: &ClusterState, hook: &Webhook) -> bool {
    !hook.service_name.is_empty() && outage(state, hook, None, Outlook::Settled).is_some()
}

fn coverage(
    state: &ClusterState,
    hook: &Webhook,
    namespace: &str,
    object_labels: &Labels,
) -> Coverage {
    let is_by_name = |key: &String| key == NAMESPACE_NAME;
    let known = state.namespaces.get(namespace);
    let mut selector = hook.namespace_selector.clone();
    if known.is_none() {
        selector.labels.retain(|key, _| is_by_name(key));
        selector
            .expressions
            .retain(|requirement| is_by_name(&requirement.key));
    }
    let mut labels = known.map_or_else(Labels::new, |namespace| namespace.labels.clone());
    labels.insert(NAMESPACE_NAME.to_owned(), namespace.to_owned());
    if !selector.matches(&labels) || !hook.object_selector.matches(object_labels) {
        Coverage::No
    } else if hook.has_conditions {
        Coverage::Perhaps("its matchConditions")
    } else if selector != hook.namespace_selector {
        Coverage::Perhaps("the labels of a Namespace that was not listed")
    } else {
        Coverage::Yes
    }
}

/// Why nothing would answer for the webhook, and what would help.
fn outage(
    state: &ClusterState,
    hook: &Webhook,
    leaving: Option<&PodEntry>,
    outlook: Outlook,
) -> Option<(String, String)> {
    let name = || {
        format!(
            "its Service {}/{}",
            hook.service_namespace, hook.service_name
        )
    };
    let Some(service) = state
        .services
        .get(&hook.service_namespace)
        .and_then(|services| services.get(&hook.service_name))
    else {
        let remedy = "restore the Service of that webhook".to_owned();
        return state
            .listed
            .contains(&Kind::Service)
            .then(|| (format!("{} does not exist", name()), remedy));
    };
    // Something else keeps the endpoints of a Service with no selector.
    if service.selector.is_empty() {
        return None;
    }
    let selector = service.pod_selector();
    let pods = || {
        state
            .classes_matching(&service.namespace, &selector)
            .flat_map(|class| state.pods_of(class))
    };
    let is_leaving = |entry: &PodEntry| leaving.is_some_and(|pod| pod.id == entry.id);
    if pods().any(|entry| !is_leaving(entry) && outlook.counts_on(entry)) {
        return None;
    }
    Some(
        match pods().find(|entry| is_leaving(entry) && entry.pod.ready) {
            Some(pod) => (
                format!(
                    "this is the last ready pod of {}, so nothing could admit its successor",
                    name()
                ),
                format!(
                    "give {} a second ready pod first, or exempt its own pods from the webhook",
                    subject(state, pod)
                ),
            ),
            None => (
                format!("{} has no ready pod", name()),
                "get a pod of that webhook ready first".to_owned(),
            ),
        },
    )
}
