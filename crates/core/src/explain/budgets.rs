//! Why a disruption budget refuses an eviction.

use serde_json::json;

use super::commands::{comment, kubectl, merge_patch, scale};
use super::{blocker, can_surge, counted};
use crate::eviction::Verdict;
use crate::finding::{BlockReason, Blocker};
use crate::model::{Budget, BudgetLimit, OwnerKind};
use crate::state::{BudgetId, ClusterState, PodEntry};

/// Explains a verdict, unless it allows the eviction.
pub fn refusal(state: &ClusterState, pod: &PodEntry, verdict: Verdict) -> Option<Blocker> {
    match verdict {
        Verdict::Free | Verdict::Spends(_) => None,
        Verdict::Wait(id) => Some(exhausted(state, pod, id)),
        Verdict::Overlap => overlap(state, pod),
        Verdict::Broken(id) => Some(broken(state, pod, id)),
    }
}

fn title(budget: &Budget) -> String {
    format!("PodDisruptionBudget {}", budget.full_name())
}

fn patch(budget: &Budget, spec: serde_json::Value) -> String {
    merge_patch(&budget.namespace, "pdb", &budget.name, spec)
}

fn limit(budget: &Budget) -> String {
    match budget.limit {
        Some(BudgetLimit::MinAvailable(amount)) => format!("minAvailable: {amount}"),
        Some(BudgetLimit::MaxUnavailable(amount)) => format!("maxUnavailable: {amount}"),
        None => "no limit".to_owned(),
    }
}

fn exhausted(state: &ClusterState, pod: &PodEntry, id: BudgetId) -> Blocker {
    let (budget, allowance) = (&state.budget(id).budget, state.allowance(id));
    let (name, title, limit) = (pod.pod.full_name(), title(budget), limit(budget));
    let (needs, has) = (counted(allowance.desired_healthy as usize, "healthy pod"), allowance.healthy);
    let describe = |why| kubectl(&budget.namespace, "describe", "pdb", &budget.name) + &comment(why);
    let (message, fix) = if state.live && budget.status.as_ref().is_none_or(|status| status.stale) {
        let message = format!("{name} cannot be evicted until the disruption controller has caught up with {title}.");
        (message, describe("is kube-controller-manager running"))
    } else if !pod.pod.ready {
        let message = format!(
            "{name} is not ready, and {title} ({limit}) protects such pods while it needs {needs} and has {has}."
        );
        (message, patch(budget, json!({"unhealthyPodEvictionPolicy": "AlwaysAllow"})))
    } else if allowance.disruptions > 0 {
        let message = format!(
            "{name} cannot be evicted: {title} ({limit}) needs {needs}, and those evicted before it are not replaced by ready ones."
        );
        (message, describe("get its other pods running first"))
    } else {
        let message = format!("{name} cannot be evicted: {title} ({limit}) needs {needs} and has {has}.");
        (message, make_room(state, pod, id))
    };
    blocker(BlockReason::BudgetExhausted, &pod.pod, title, message, fix)
}

/// The least drastic change that gives a budget one disruption.
fn make_room(state: &ClusterState, pod: &PodEntry, id: BudgetId) -> String {
    let (budget, allowance) = (&state.budget(id).budget, state.allowance(id));
    let down = allowance.expected.saturating_sub(allowance.healthy);
    let countable = state.budget(id).workloads().all(|it| has_scale(&state.workload(it).key.kind));
    let loosen = if countable && state.workload_of(pod.class).is_some() {
        patch(budget, json!({"minAvailable": null, "maxUnavailable": down.saturating_add(1)}))
    } else {
        patch(budget, json!({"maxUnavailable": null, "minAvailable": allowance.healthy.saturating_sub(1)}))
    };
    if down > 0 && state.allowance_with(id, down.into(), 0).disruptions > 0 {
        return loosen + &comment(&format!("or first repair the {} not ready", counted(down as usize, "pod")));
    }
    let more = (1..=2).find(|extra| state.allowance_with(id, 0, *extra).disruptions > 0);
    let replicas = more.zip(state.workload_of(pod.class)).map(|(more, it)| it.scale().saturating_add(more));
    let shares_volume = !pod.pod.claims.is_empty() && !pod.pod.template.is_owned_by(&OwnerKind::StatefulSet);
    match replicas.and_then(|replicas| scale(state, pod.class, replicas)) {
        Some(command) if !shares_volume || can_surge(state, pod) => command,
        _ => loosen,
    }
}

fn has_scale(kind: &OwnerKind) -> bool {
    !matches!(kind, OwnerKind::DaemonSet | OwnerKind::Job | OwnerKind::Other { .. })
}

fn overlap(state: &ClusterState, pod: &PodEntry) -> Option<Blocker> {
    let mut entries: Vec<_> = state.class(pod.class).budgets.iter().map(|id| state.budget(*id)).collect();
    entries.sort_by_key(|it| &it.budget.name);
    let names = entries.iter().map(|it| it.budget.full_name()).collect::<Vec<_>>().join(" and ");
    let message = format!(
        "{} is selected by PodDisruptionBudgets {names}, and the API server evicts no pod that has more than one.",
        pod.pod.full_name()
    );
    // Dropping the narrowest leaves the most pods protected.
    let pods = |classes: &[_]| classes.iter().map(|class| state.class(*class).pods.len()).sum::<usize>();
    let narrowest = &entries.iter().min_by_key(|it| pods(&it.classes))?.budget;
    let fix = kubectl(&narrowest.namespace, "delete", "pdb", &narrowest.name)
        + &comment("or change the selectors so that each pod has one budget");
    Some(blocker(BlockReason::BudgetOverlap, &pod.pod, format!("PodDisruptionBudgets {names}"), message, fix))
}

fn broken(state: &ClusterState, pod: &PodEntry, id: BudgetId) -> Blocker {
    let entry = state.budget(id);
    let budget = &entry.budget;
    let unscaled = entry.workloads().map(|it| &state.workload(it).key).find(|key| !has_scale(&key.kind));
    let why = match (budget.status.as_ref().and_then(|it| it.sync_failure.as_ref()), unscaled) {
        (Some(failure), _) => format!("the disruption controller reports \"{failure}\""),
        (None, Some(key)) => format!("it selects pods of {key}, which has no replica count"),
        (None, None) => "it selects pods whose controller has no replica count".to_owned(),
    };
    let message = format!(
        "{} cannot be evicted: {} ({}) allows nothing, because {why}.",
        pod.pod.full_name(),
        title(budget),
        limit(budget)
    );
    let least = state.allowance(id).healthy.saturating_sub(1);
    let fix = patch(budget, json!({"maxUnavailable": null, "minAvailable": least}))
        + &comment("a whole-number minAvailable needs no replica count");
    blocker(BlockReason::BudgetBroken, &pod.pod, title(budget), message, fix)
}
