//! Between two surveys of a large Fleet, only pods move.
//!
//! A survey reads every machine and node, and in a large cluster some pod changes many times a second. So a survey
//! leaves a mandate for a few seconds: go on emptying these nodes. Each eviction is still judged on the cluster as it
//! is then. Whatever launches, cordons or removes a machine, or ends the run, is decided only in a survey.

use std::time::Duration;

use super::evict::{Evictor, Rules, Scope};
use super::{Decision, Observed};
use crate::intent::Intent;
use remuda_model::api::Stage;
use remuda_model::event::Progress;
use remuda_model::record::Record;
use remuda_model::state::NodeId;
use remuda_model::time::Time;

/// A mandate lasts a second for each this many machines, so that surveys take the same share of time at any size.
const MACHINES_A_SECOND: usize = 1000;
/// How soon steps are followed up if nothing else happens.
const FOLLOW_UP: Duration = Duration::from_secs(1);

/// The nodes that may be emptied without another survey.
#[derive(Debug, Clone)]
pub(super) struct Mandate {
    pub until: Time,
    /// It holds only while this is the stored record, so a pause or a rollback ends it at once.
    pub record: Record,
    /// By pool, in the order in which they get disruptions.
    pools: Vec<(String, Vec<NodeId>)>,
    progress: Progress,
}

/// Leaves a mandate for the nodes that this survey of a large Fleet is emptying.
pub(super) fn grant(out: &mut Decision, record: &Record, machines: usize, now: Time) {
    let mut pools = std::mem::take(&mut out.emptying);
    pools.retain(|(_, nodes)| !nodes.is_empty());
    if !pools.is_empty() && out.record.is_none() && out.end.is_none() {
        let until = now + Duration::from_secs((machines / MACHINES_A_SECOND).max(1) as u64);
        out.mandate = Some(Mandate { until, record: record.clone(), pools, progress: out.progress.clone() });
        rest(out, until, now);
    }
}

/// Evicts what can go now from the mandate's nodes.
pub(super) fn decide(intent: &Intent, mandate: &Mandate, observed: Observed<'_>) -> Decision {
    let (state, actor) = (observed.state, intent.actor());
    let mut out = Decision { progress: mandate.progress.clone(), is_interim: true, ..Decision::default() };
    let in_flight = mandate.pools.iter().flat_map(|(_, nodes)| nodes).copied().collect();
    let mut evictor = Evictor::new(observed, &actor, in_flight).sparing(true);
    for (name, nodes) in &mandate.pools {
        let Some(goal) = intent.goals.iter().find(|goal| goal.pool.name == *name) else { continue };
        for (id, node) in nodes.iter().filter_map(|id| Some((*id, state.node(*id)?))) {
            if node.unschedulable && node.stage_for(&actor) == Some(Stage::Draining) {
                evictor.empty(id, node, Scope::All, Rules::of(&goal.pool), &mut out);
            }
        }
    }
    rest(&mut out, mandate.until, observed.now);
    out
}

fn rest(out: &mut Decision, until: Time, now: Time) {
    out.rests = true;
    out.wake_at(if out.has_steps() { until.min(now + FOLLOW_UP) } else { until });
}
