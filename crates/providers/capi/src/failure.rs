//! What the controllers say has gone wrong.

use remuda_engine::Objects;
use serde_json::Value;

use crate::json::{follow, items, label, name, namespace, replicas, text};
use crate::keys::DEPLOYMENT_NAME;
use crate::kinds::{MACHINE_SET, RefRole};

const MOST_WORDS: usize = 60;

/// A summary such as `1 of 2 completed`, which `Ready` has and an owner's conditions mirror.
fn is_step_counter(message: &str) -> bool {
    matches!(
        Vec::from_iter(message.split(' '))[..],
        [_, "of", _, "completed"]
    )
}

/// An object's failure, or else the message of a condition of these severities, on one line.
fn said_by(object: &Value, severities: &[&str]) -> Option<String> {
    let status = &object["status"];
    let statuses = [status, &status["deprecated"]["v1beta1"], &status["v1beta2"]];
    let tells = |object: &&Value| {
        let message = text(&object["message"]);
        let has_failed =
            object["status"] == "False" && severities.contains(&text(&object["severity"]));
        let is_held = object["type"] == "ScalingUp" && message.contains("is blocked because");
        (has_failed || is_held) && !message.is_empty() && !is_step_counter(message)
    };
    let conditions = statuses
        .iter()
        .flat_map(|status| items(&status["conditions"]))
        .filter(tells);
    let in_condition =
        || conditions.min_by_key(|condition| condition["type"] == "Ready")?["message"].as_str();
    let message = statuses
        .iter()
        .find_map(|status| status["failureMessage"].as_str())
        .or_else(in_condition)?;
    Some(Vec::from_iter(message.split_whitespace().take(MOST_WORDS)).join(" "))
}

/// An object's error.
pub(crate) fn of(object: &Value) -> Option<String> {
    said_by(object, &["Error"])
}

/// Why a MachineDeployment lacks a machine. What cannot be read gives no reason, and fails nothing.
pub(crate) fn of_launch(
    objects: &dyn Objects,
    deployment: &Value,
    machines: &[&Value],
) -> Option<String> {
    let unlaunched = Vec::from_iter(
        machines
            .iter()
            .filter(|machine| !machine["spec"]["providerID"].is_string()),
    );
    let of_parts = unlaunched.first().and_then(|machine| {
        let mut parts = RefRole::ALL
            .into_iter()
            .filter_map(|role| follow(objects, machine, role.of(machine)).ok()?);
        parts.find_map(|part| said_by(&part, &["Error", "Warning"]))
    });
    let is_short = machines.len() < replicas(deployment) as usize;
    let of_sets = || {
        let sets = is_short
            .then(|| objects.list(MACHINE_SET, namespace(deployment)))?
            .ok()?;
        sets.iter()
            .filter(|set| label(set, DEPLOYMENT_NAME) == Some(name(deployment)))
            .find_map(of)
    };
    let own = || of(deployment).filter(|_| is_short);
    of_parts
        .or_else(|| unlaunched.iter().find_map(|object| of(object)))
        .or_else(of_sets)
        .or_else(own)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_cause_is_told_and_not_the_summary_before_it() {
        let failed = |kind, message| json!({"type": kind, "status": "False", "severity": "Error", "message": message});
        let counter = failed("Ready", "1 of 2 completed");
        let cause = failed("EKSNodegroupReady", "no\n  capacity");
        let conditions = [counter.clone(), failed("LaunchTemplateReady", ""), cause];
        assert_eq!(
            of(&json!({"status": {"conditions": conditions}})).unwrap(),
            "no capacity"
        );
        let mirrored = [counter, failed("InfrastructureReady", "0 of 2 completed")];
        assert_eq!(
            of(&json!({"status": {"deprecated": {"v1beta1": {"conditions": mirrored}}}})),
            None
        );
    }
}
