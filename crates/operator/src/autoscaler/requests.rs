//! What an autoscaler's three kinds of change do to a pool's orders.

use std::time::Duration;

use remuda_engine::Fault;
use remuda_model::ids::ZoneSet;
use remuda_model::orders::Orders;
use remuda_model::time::Time;

use super::cache::clipped;
use super::group::GroupView;
use super::view::ScaleTargets;

/// How long a span is passed over after a launch has failed there. An autoscaler backs off for 5 minutes at first.
const STARVED_FOR: Duration = Duration::from_secs(15 * 60);

#[derive(Debug, Clone, PartialEq)]
pub(crate) enum ScaleRequest {
    Increase(i32),
    /// Gives up launches that have not happened. The number is negative.
    Decrease(i32),
    /// By providerID.
    Delete(Vec<String>),
}

/// Why a call changed nothing.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    #[error("there is no node group {0:?}")]
    UnknownGroup(String),
    /// No state of the group would make the call right.
    #[error("{0}")]
    Invalid(String),
    #[error("{0}")]
    OutOfBounds(String),
    /// The order could not be stored, or it is not known whether it was.
    #[error("{0}")]
    Unavailable(String),
}

impl From<Fault> for Refusal {
    fn from(fault: Fault) -> Refusal {
        Refusal::Unavailable(fault.to_string())
    }
}

pub(super) fn is_starved(orders: &Orders, span: &ZoneSet, now: Time) -> bool {
    orders
        .starved
        .get(span)
        .is_some_and(|since| now < *since + STARVED_FOR)
}

/// The pool's ledger once the request has been granted. It is the same ledger if there is nothing to do.
pub(super) fn grant(
    group: GroupView<'_>,
    request: &ScaleRequest,
    now: Time,
) -> Result<ScaleTargets, Refusal> {
    let mut ledger = group.ledger.clone();
    match request {
        ScaleRequest::Increase(delta) => increase(group, *delta, &mut ledger, now)?,
        ScaleRequest::Decrease(delta) => decrease(group, *delta, &mut ledger)?,
        ScaleRequest::Delete(nodes) => delete(group, nodes, &mut ledger, now)?,
    }
    if ledger != *group.ledger {
        let spans = group.pool.spans.iter().map(|span| span.name.clone());
        ledger.orders.targets = spans.zip(ledger.counts.iter().copied()).collect();
        ledger
            .orders
            .starved
            .retain(|_, since| now < *since + STARVED_FOR);
        ledger.orders.serial += 1;
    }
    Ok(ledger)
}

fn increase(
    group: GroupView<'_>,
    delta: i32,
    ledger: &mut ScaleTargets,
    now: Time,
) -> Result<(), Refusal> {
    if delta < 1 {
        return Err(Refusal::Invalid(format!(
            "an increase needs a delta of 1 or more, not {delta}"
        )));
    }
    let (target, (_, max)) = (group.target(), group.bounds());
    if target.saturating_add(delta.unsigned_abs()) > max {
        let id = group.id();
        return Err(Refusal::OutOfBounds(format!(
            "{id} has {target}, and {delta} more would exceed its maximum, {max}"
        )));
    }
    for _ in 0..delta {
        let span = group.next_span(&ledger.counts, now);
        ledger.counts[span] += 1;
    }
    Ok(())
}

fn decrease(group: GroupView<'_>, delta: i32, ledger: &mut ScaleTargets) -> Result<(), Refusal> {
    if delta > -1 {
        return Err(Refusal::Invalid(format!(
            "a decrease needs a delta of -1 or less, not {delta}"
        )));
    }
    let mut owed = group.placeholders();
    let count = delta.unsigned_abs() as usize;
    if count > owed.len() {
        let id = group.id();
        let owed = owed.len();
        return Err(Refusal::OutOfBounds(format!(
            "{id} has {owed} launches to give up, not {count}; a machine that exists is deleted by its name"
        )));
    }
    owed.sort_by_key(|(span, _)| group.pool.spans[*span].launch_error.is_none());
    owed[..count]
        .iter()
        .for_each(|(span, _)| ledger.counts[*span] -= 1);
    keep_minimum(group, ledger)
}

fn delete(
    group: GroupView<'_>,
    nodes: &[String],
    ledger: &mut ScaleTargets,
    now: Time,
) -> Result<(), Refusal> {
    let pool = group.pool;
    let mut owed = group.placeholders();
    let mut joined = vec![0; pool.spans.len()];
    group
        .staying()
        .filter(|machine| machine.has_node)
        .for_each(|machine| joined[machine.span] += 1);
    let mut removing = group.removing();
    let mut only_failures = true;
    for node in nodes {
        let Some(span) = pool
            .span_of(node)
            .filter(|span| group.spans().contains(span))
        else {
            let was_removed = ledger
                .orders
                .removed
                .iter()
                .any(|id| node.rsplit('/').next() == Some(id));
            if was_removed {
                continue;
            }
            return Err(Refusal::Invalid(format!(
                "{:?} is not in node group {}",
                clipped(node),
                group.id()
            )));
        };
        if let Some(index) = owed.iter().position(|(_, id)| id == node) {
            owed.swap_remove(index);
            ledger.counts[span] -= 1;
            ledger.orders.note_removed(&node.as_str().into());
            ledger
                .orders
                .starved
                .insert(pool.spans[span].name.clone(), now);
        } else if let Some(machine) = pool.machines.get(node).filter(|machine| machine.is_alive)
            && removing.insert(&machine.id)
        {
            ledger.orders.removing.push(machine.id.clone());
            // A rollout's surge is not in the target, so a surge machine that never joined takes nothing from it.
            if machine.has_node || joined[span] < ledger.counts[span] {
                lower(group, span, ledger);
            }
            only_failures &= !machine.has_node;
        }
    }
    if !only_failures {
        return keep_minimum(group, ledger);
    }
    // What never worked may always go. The minimum is then made up where launches do work.
    let whole = GroupView::whole(pool, ledger);
    let mut counts = ledger.counts.clone();
    for _ in counts.iter().sum()..pool.min {
        let span = whole.next_span(&counts, now);
        counts[span] += 1;
    }
    ledger.counts = counts;
    Ok(())
}

/// Takes one from a span's target, or from another's if the machine was on its way out of this one.
fn lower(group: GroupView<'_>, span: usize, ledger: &mut ScaleTargets) {
    if let Some(span) = [span]
        .into_iter()
        .chain(group.spans())
        .find(|span| ledger.counts[*span] > 0)
    {
        ledger.counts[span] -= 1;
    }
}

fn keep_minimum(group: GroupView<'_>, ledger: &ScaleTargets) -> Result<(), Refusal> {
    let left = ledger.counts.iter().sum::<u32>();
    let min = group.pool.min;
    if left < min {
        let pool = &group.pool.name;
        return Err(Refusal::OutOfBounds(format!(
            "that would leave pool {pool} with {left}, below its minimum, {min}"
        )));
    }
    Ok(())
}
