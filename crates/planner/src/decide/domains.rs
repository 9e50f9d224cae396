//! An operator's pods move one failure domain at a time, and its data recovers in between.

use std::time::Duration;

use remuda_model::api::Stage;
use remuda_model::protocol::OperatorAction;
use remuda_model::state::{ClassId, PodEntry};
use remuda_model::time::Time;

use super::{Decision, Observed, Wait};
use crate::operators::{self, closeness, has_domains, installation, members, share_domain};

/// How long an operator has to close its PDBs, after a pod is ready and before its data has recovered.
const REACTION: Duration = Duration::from_secs(10);
/// How long the rest of a domain keeps its claim to go next. It may be stuck, and must not hold up the others for good.
const PRECEDENCE: Duration = Duration::from_secs(5 * 60);

/// Waits until it is the turn of the pod's domain. `chosen` has the classes that lose a pod in this decision.
pub(super) fn check(
    observed: Observed<'_>,
    chosen: &[ClassId],
    entry: &PodEntry,
    out: &mut Decision,
) -> Result<(), Wait> {
    let Observed {
        state, memory, now, ..
    } = observed;
    let Some(protocol) = operators::in_force(state, entry)
        .filter(|protocol| has_domains(protocol) && entry.pod.ready)
    else {
        return Ok(());
    };
    let wait = Wait::Operator { pod: entry.id };
    let is_apart = |class: ClassId| !share_domain(state, entry.class, class);
    let is_moving = |class: ClassId| {
        chosen.contains(&class)
            || state
                .class(class)
                .workload
                .is_some_and(|id| memory.moves.is_short(id) || state.workload(id).terminating > 0)
    };
    if installation(state, entry.class).any(|class| is_apart(class) && is_moving(class))
        || operators::obstacle(state, entry, &|_| true).is_some()
    {
        return Err(wait);
    }
    let healthy = || members(state, entry).filter(|other| other.pod.is_healthy());
    let ready_since = |other: &PodEntry| memory.history.ready_since(other);
    let mut until: Option<Time> = None;
    if protocol.action == OperatorAction::Recover {
        // With no PDB, nothing shows when the data has recovered.
        let pause = if state.class(entry.class).budgets.is_empty() {
            protocol.duration()
        } else {
            REACTION
        };
        let others = healthy().filter(|other| other.id != entry.id && is_apart(other.class));
        until = others
            .filter_map(ready_since)
            .max()
            .map(|since| since + pause);
    }
    if let Some(last) = healthy().max_by_key(|other| ready_since(other)) {
        let is_draining = |other: &PodEntry| {
            other
                .node
                .and_then(|id| state.node(id)?.marks.as_ref())
                .is_some_and(|marks| marks.stage == Stage::Draining)
        };
        let own = closeness(state, entry.class, last.class);
        if healthy()
            .any(|other| is_draining(other) && closeness(state, other.class, last.class) > own)
        {
            until = until.max(ready_since(last).map(|since| since + PRECEDENCE));
        }
    }
    match until.filter(|until| *until > now) {
        Some(until) => {
            out.wake_at(until);
            Err(wait)
        }
        None => Ok(()),
    }
}
