//! A managed group's taints. If EKS returns one without its empty value, the provider panics at each reconcile, before
//! it has looked at sizes.

use remuda_model::api::Taint;
use remuda_model::prerequisite::{Prerequisite, obstacle};
use serde_json::Value;

use crate::json::items;

/// Says so if a group would gain a taint with no value. `stored` is its AWSManagedMachinePool, or null.
pub(crate) fn check(pool: &str, taints: &[Taint], stored: &Value) -> Option<Prerequisite> {
    let has = |key: &str| {
        items(&stored["spec"]["taints"])
            .iter()
            .any(|taint| taint["key"] == key && taint["value"] == "")
    };
    let taint = taints
        .iter()
        .find(|taint| taint.value.is_empty() && !has(&taint.key))?;
    let message = format!(
        "Taint {} has no value. That can crash the provider's reconcile of a managed group, which it then never resizes.",
        taint.key
    );
    let fix = format!(
        "# give it one, as in {}=true:{}, which tolerations with `operator: Exists` still match; or use `backend: asg`",
        taint.key, taint.effect
    );
    Some(obstacle(format!("taints of pool {pool}"), message, fix))
}
