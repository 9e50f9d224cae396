//! A Fleet resource's status. Its field names, condition types and reasons are an interface: rename none.

use jiff::Timestamp;
use remuda_model::report::PoolStatus;
use serde_json::{Value, json};

use crate::reconciler::{FleetPhase, Report, clipped};

pub(super) fn to_the_second(time: Timestamp) -> String {
    time.strftime("%Y-%m-%dT%H:%M:%SZ").to_string()
}

/// The status that a resource should have. It equals the one that it has if nothing has changed.
pub(super) fn status(resource: &Value, report: &Report, now: Timestamp) -> Value {
    let phase = &report.phase;
    let generation = &resource["metadata"]["generation"];
    let condition = |kind: &str, holds: bool| {
        let status = if holds { "True" } else { "False" };
        let mut earlier = resource["status"]["conditions"]
            .as_array()
            .into_iter()
            .flatten();
        let since =
            earlier.find(|condition| condition["type"] == kind && condition["status"] == status);
        json!({
            "type": kind,
            "status": status,
            "reason": phase.reason(),
            "message": clipped(&phase.message()),
            "observedGeneration": generation,
            "lastTransitionTime": since.map_or_else(|| to_the_second(now).into(), |condition| condition["lastTransitionTime"].clone()),
        })
    };
    let sum = |count: fn(&PoolStatus) -> u32| report.pools.iter().map(count).sum::<u32>();
    let pools = report.pools.iter().map(|pool| {
        json!({
            "name": pool.name,
            "state": pool.state,
            "generation": pool.generation.as_deref().unwrap_or_default(),
            "ready": pool.ready,
            "current": pool.current,
            "old": pool.old,
            "health": pool.health,
        })
    });
    json!({
        "observedGeneration": generation,
        "phase": phase.reason(),
        "readyNodes": sum(|pool| pool.ready),
        "oldNodes": sum(|pool| pool.old),
        "pools": pools.collect::<Vec<_>>(),
        "conditions": [
            condition("Ready", *phase == FleetPhase::Settled),
            condition("Progressing", matches!(phase, FleetPhase::Changing(_))),
            condition("Degraded", phase.is_trouble()),
        ],
    })
}

/// The status's schema, for the CustomResourceDefinition.
pub fn schema() -> Value {
    let [text, number] = ["string", "integer"]
        .map(|kind| move |about: &str| json!({"type": kind, "description": about}));
    let list = |about: &str, properties: Value| json!({"type": "array", "description": about, "items": {"type": "object", "properties": properties}});
    let generation = number("The metadata.generation that this speaks of.");
    json!({"type": "object", "properties": {
        "observedGeneration": generation,
        "phase": text("What the Fleet is doing, or why it is not."),
        "readyNodes": number("Ready nodes in all pools."),
        "oldNodes": number("Nodes still to be replaced."),
        "pools": list("Where each pool stands.", json!({
            "name": text("The pool's name."),
            "state": text("As `remuda status` shows it."),
            "generation": text("The generation that the pool is to run."),
            "ready": number("Ready nodes, of any generation."),
            "current": number("Nodes of that generation."),
            "old": number("Nodes still to be replaced."),
            "health": {"type": "array", "items": text("What the cloud says is wrong with one of its groups.")},
        })),
        "conditions": list("Ready, Progressing and Degraded.", json!({
            "type": text("Which of the three it is."),
            "status": text("True or False."),
            "reason": text("The phase."),
            "message": text("What that means, and what to do about it."),
            "observedGeneration": generation,
            "lastTransitionTime": {"type": "string", "format": "date-time"},
        })),
    }})
}
