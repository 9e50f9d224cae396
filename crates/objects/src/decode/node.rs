//! Nodes.

use remuda_model::api::{Node, Readiness, Stage, Taint};
use remuda_model::time::Time;
use remuda_model::{format, names};
use serde::de::{Deserialize, DeserializeOwned};
use serde_json::Value;

use super::meta::{Condition, Meta, Named, condition, derived_uid};
use super::{Batch, placement};
use crate::error::DumpProblem;
use crate::wire::{Envelope, List, Pairs, Parsed, Scalar, shapes};

shapes! {
    struct Spec<'a> {
        #[serde(rename = "providerID")]
        provider_id: Scalar<'a>,
        unschedulable: Scalar<'a>,
        taints: List<TaintFields<'a>>,
    }

    struct TaintFields<'a> {
        key: Scalar<'a>,
        value: Scalar<'a>,
        effect: Scalar<'a>,
    }

    struct Status<'a> {
        allocatable: Pairs<'a>,
        capacity: Pairs<'a>,
        conditions: List<Condition<'a>>,
        node_info: Info<'a>,
        volumes_attached: List<Named<'a>>,
    }

    struct Info<'a> {
        kubelet_version: Scalar<'a>,
        os_image: Scalar<'a>,
#[serde(rename = "bootID")]
boot_id: Scalar<'a>,
    }
}

impl Batch<'_, '_> {
    pub(super) fn node(
        &mut self,
        meta: &Meta,
        created: Option<Time>,
        envelope: &Envelope,
    ) -> Parsed<Node> {
        let spec: Spec = envelope.spec.parse()?;
        let status: Status = envelope.status.parse()?;
        self.note_times(&status.conditions)?;
        let ready = condition(&status.conditions, "Ready");
        // The API server defaults the one to the other.
        let allocatable = if status.allocatable.is_empty() {
            &status.capacity
        } else {
            &status.allocatable
        };
        let taint = |taint: &TaintFields| {
            let effect = placement::effect(taint.effect)?;
            let effect = effect.ok_or_else(|| {
                envelope.fault(DumpProblem::Expected("an effect on each of the taints"))
            })?;
            Ok(Taint {
                key: taint.key.string(),
                value: taint.value.string(),
                effect,
            })
        };
        Ok(Node {
            name: meta.name.string(),
            uid: meta
                .uid
                .optional()
                .unwrap_or_else(|| derived_uid("Node", "", meta.name)),
            labels: meta.labels.labels(),
            taints: spec.taints.each(taint)?,
            unschedulable: spec.unschedulable.flag()?,
            provider_id: spec.provider_id.optional(),
            allocatable: allocatable.resources()?,
            readiness: match ready {
                Some(ready) if ready.status.is_true() => Readiness::Ready,
                Some(ready) if ready.status.is("Unknown") => Readiness::Unreachable,
                _ => Readiness::NotReady,
            },
            readiness_since: ready.map_or(Ok(None), |ready| ready.last_transition_time.time())?,
            created,
            kubelet_version: status.node_info.kubelet_version.optional(),
            os_image: status.node_info.os_image.optional(),
            boot_id: status.node_info.boot_id.optional(),
            is_held: meta.annotations.get(names::HELD).is_some(),
            volumes_attached: status
                .volumes_attached
                .iter()
                .map(|volume| volume.name.string())
                .collect(),
            scale_down_disabled: meta
                .annotations
                .get(names::SCALE_DOWN_DISABLED)
                .is_some_and(|value| value.is("true")),
            do_not_disrupt: meta
                .annotations
                .get(names::DO_NOT_DISRUPT)
                .is_some_and(|value| value.is("true")),
            machine_owner: meta
                .annotations
                .get(names::MACHINE_OWNER)
                .and_then(Scalar::optional),
            marks: own_annotation(meta, names::MARKS),
            managed: own_annotation(meta, names::MANAGED),
            moved: own_annotation(meta, names::MOVED).unwrap_or_default(),
            has_newer_notes: has_newer_notes(meta),
        })
    }
}

/// Anyone can edit a node, and one mangled annotation must not stop work on the whole cluster.
fn own_annotation<T: DeserializeOwned>(meta: &Meta, key: &str) -> Option<T> {
    serde_json::from_str(&meta.annotations.get(key)?.text()).ok()
}

/// Whether the node states a newer format, or is in a stage that this release has never heard of.
fn has_newer_notes(meta: &Meta) -> bool {
    let stage = own_annotation::<Value>(meta, names::MARKS)
        .filter(|state| state["actor"].is_string())
        .map(|mut state| state["stage"].take());
    let stated = meta.annotations.get(names::FORMAT).map(Scalar::text);
    format::check("", stated.as_deref()).is_err()
        || stage.is_some_and(|stage| stage.is_string() && Stage::deserialize(stage).is_err())
}
