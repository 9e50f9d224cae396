//! Machines that end before they join. Each successor has a deadline of its own, so only a count ends the relaunching.

use rustc_hash::FxHashMap;

use super::context::PoolContext;
use super::{Observed, Wait};
use crate::pool::{Member, ObservedPool};
use remuda_model::ids::{GenerationName, MachineId, PoolName};
use remuda_model::time::Time;

/// More than a run of bad luck with spot machines.
const MOST_IN_A_ROW: u32 = 4;

/// One generation's launches since one of them last joined.
#[derive(Debug, Clone, Default)]
pub(super) struct LaunchFailures {
    generation: GenerationName,
    /// The machines that were booting at the last look, each with its launch and its zone.
    booting: Vec<(MachineId, Time, String)>,
    /// Machines that ended together count as one.
    in_a_row: u32,
    last: Option<(Time, String)>,
    /// What the cloud has said of it.
    error: Option<String>,
}

/// The pool's name, and its count after what has become of the machines that were booting.
pub(super) fn count(
    pool: &ObservedPool<'_>,
    observed: Observed<'_>,
) -> Option<(PoolName, LaunchFailures)> {
    let Observed { memory, now, .. } = observed;
    // A server that fails is set aside, so the supply ends the relaunching.
    let launch = pool
        .launch()
        .filter(|launch| !launch.traits.takes_servers())?;
    let known = memory
        .launch_failures
        .get(&launch.pool)
        .filter(|known| known.generation == launch.generation.name)
        .cloned();
    let mut failures = known.unwrap_or_else(|| LaunchFailures {
        generation: launch.generation.name.clone(),
        ..LaunchFailures::default()
    });
    if !failures.booting.is_empty() {
        let own = pool
            .members
            .iter()
            .filter(|member| member.is_new && member.is_alive());
        let alive: FxHashMap<&str, bool> = own
            .filter_map(|member| Some((member.machine_id()?, member.is_ready())))
            .collect();
        for (id, launched, zone) in &failures.booting {
            let is_next = failures
                .last
                .as_ref()
                .is_none_or(|(seen, _)| launched.0 / 1000 >= seen.0 / 1000 && *seen < now);
            let is_ordered_out = || {
                pool.marked_for_scale_down
                    .iter()
                    .any(|member| member.machine_id() == Some(id))
            };
            match alive.get(id.as_str()) {
                Some(true) => failures.in_a_row = 0,
                None if is_next && !memory.unjoined.contains(id) && !is_ordered_out() => {
                    failures.in_a_row += 1;
                    failures.last = Some((now, zone.clone()));
                }
                _ => {}
            }
        }
    }
    let said = pool
        .zones
        .iter()
        .find_map(|zone| zone.group?.group.launch_error.clone());
    failures.error = said
        .or(failures.error.take())
        .filter(|_| failures.in_a_row > 0);
    let booting = pool
        .staying()
        .filter(|member| member.is_new && member.joining && !member.is_ready())
        .filter_map(|member: &Member<'_>| member.machine);
    failures.booting = booting
        .map(|machine| (machine.id.clone(), machine.launched, machine.zone.clone()))
        .collect();
    Some((launch.pool.clone(), failures))
}

/// The launch that is given up, once too many machines have ended in a row.
pub(super) fn verdict(ctx: &PoolContext<'_, '_>) -> Option<Wait> {
    let launch = ctx.pool.launch()?;
    let failures = ctx.observed.memory.launch_failures.get(&launch.pool)?;
    let is_hopeless =
        failures.generation == launch.generation.name && failures.in_a_row >= MOST_IN_A_ROW;
    let (deadline, zone) = failures.last.clone().filter(|_| is_hopeless)?;
    let cause = failures
        .error
        .as_deref()
        .unwrap_or("The cloud gave no reason.");
    let error = Some(format!(
        "{} in a row ended before they joined. {cause}",
        failures.in_a_row
    ));
    Some(Wait::Launch {
        pool: ctx.name(),
        zone: zone.into(),
        error,
        deadline,
    })
}
