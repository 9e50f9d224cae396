//! Controllers, autoscalers and budgets.

use remuda_model::amount::Amount;
use remuda_model::api::{Budget, BudgetLimit, BudgetStatus, Kind, OwnerKind, PodAutoscaler, Workload};
use remuda_model::names;
use serde_json::{Value, json};

use super::{item, listed_kind, object, owner_api_version, owner_references, placement, pod, unless_empty};

/// `None` for a kind of controller that remuda does not list.
pub(crate) fn workload(it: &Workload) -> Option<Value> {
    let metadata = object! {
        "name": &*it.key.name,
        "namespace": &*it.key.namespace,
        "uid": &*it.uid,
        "labels": it.surged_by.as_ref().map(|actor| Value::from_iter([(names::SURGED_BY, actor.label())])),
        "ownerReferences": owner_references(&it.owner),
    };
    let template = it.template.as_ref().or(it.update.as_ref().map(|update| &update.template));
    let mut template = template.map_or(Value::Null, |template| pod::template(template));
    if let Some(node) = &it.pinned_to {
        template["spec"]["nodeName"] = node.as_str().into();
    }
    let failure = |message: &String| [object! { "type": "ReplicaFailure", "status": "True", "message": &**message }];
    let status = unless_empty(object! {
        "updateRevision": it.update.as_ref().map(|update| &*update.revision),
        "conditions": it.replica_failure.as_ref().map(failure),
    });
    let ignores_evictions =
        || json!({ "rules": [{ "action": "Ignore", "onPodConditions": [{ "type": "DisruptionTarget" }] }] });
    let spec = object! {
        "replicas": it.replicas,
        "strategy": it.recreates.then(|| object! { "type": "Recreate" }),
        "podManagementPolicy": it.parallel.then_some("Parallel"),
        "minReadySeconds": Some(it.min_ready_seconds).filter(|seconds| *seconds > 0),
        "backoffLimit": it.retries_left,
        "podFailurePolicy": (it.key.kind == OwnerKind::Job && it.retries_left.is_none()).then(ignores_evictions),
        "template": template,
    };
    Some(item(listed_kind(&it.key.kind)?, object! { "metadata": metadata, "spec": spec, "status": status }))
}

pub(crate) fn autoscaler(it: &PodAutoscaler) -> Value {
    let metadata = object! { "name": &*it.name, "namespace": &*it.target.namespace, "ownerReferences": owner_references(&it.owner) };
    let target = object! {
        "apiVersion": owner_api_version(&it.target.kind),
        "kind": it.target.kind.to_string(),
        "name": &*it.target.name,
    };
    let spec = object! { "scaleTargetRef": target, "minReplicas": it.min_replicas, "maxReplicas": it.max_replicas };
    item(Kind::Autoscaler, object! { "metadata": metadata, "spec": spec })
}

/// A budget, with `status` in place of its own.
pub(crate) fn budget(it: &Budget, status: Option<&BudgetStatus>) -> Value {
    let (least, most) = match it.limit {
        Some(BudgetLimit::MinAvailable(least)) => (Some(least), None),
        Some(BudgetLimit::MaxUnavailable(most)) => (None, Some(most)),
        None => (None, None),
    };
    let generation = if status.is_some_and(|status| status.stale) { 2 } else { 1 };
    let metadata = object! { "name": &*it.name, "namespace": &*it.namespace, "generation": generation, "ownerReferences": owner_references(&it.owner) };
    let spec = object! {
        "selector": placement::selector(&it.selector),
        "minAvailable": least.map(amount),
        "maxUnavailable": most.map(amount),
        "unhealthyPodEvictionPolicy": it.always_allows_unhealthy.then_some("AlwaysAllow"),
    };
    item(Kind::Budget, object! { "metadata": metadata, "spec": spec, "status": status.map(budget_status) })
}

fn amount(amount: Amount) -> Value {
    match amount {
        Amount::Count(count) => count.into(),
        Amount::Percent(_) => amount.to_string().into(),
    }
}

fn budget_status(it: &BudgetStatus) -> Value {
    let (allowed, reason) = match (&it.sync_failure, it.disruptions_allowed) {
        (Some(_), _) => ("False", "SyncFailed"),
        (None, 0) => ("False", "InsufficientPods"),
        (None, _) => ("True", "SufficientPods"),
    };
    let message = it.sync_failure.as_deref();
    object! {
        "observedGeneration": 1,
        "disruptionsAllowed": it.disruptions_allowed,
        "currentHealthy": it.current_healthy,
        "desiredHealthy": it.desired_healthy,
        "expectedPods": it.expected_pods,
        "conditions": [object! { "type": "DisruptionAllowed", "status": allowed, "reason": reason, "message": message }],
    }
}
