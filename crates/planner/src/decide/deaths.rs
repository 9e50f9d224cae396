//! Machines that end before they join. Each successor has a deadline of its own, so only a count ends the relaunching.

use rustc_hash::FxHashMap;

use super::Wait;
use super::fleet::PoolTick;
use crate::pool::Member;
use remuda_model::time::Time;

/// More than a run of bad luck with spot machines.
const MOST_IN_A_ROW: u32 = 4;

/// One generation's launches since one of them last joined.
#[derive(Debug, Clone, Default)]
pub(super) struct Deaths {
    generation: String,
    /// The machines that were booting at the last look, each with its launch and its zone.
    booting: Vec<(String, Time, String)>,
    /// Machines that ended together count as one.
    in_a_row: u32,
    last: Option<(Time, String)>,
    /// What the cloud has said of it.
    error: Option<String>,
}

/// Notes what has become of the machines that were booting.
pub(super) fn count(tick: &mut PoolTick<'_, '_>) {
    let (pool, memory, now) = (tick.pool, tick.observed.memory, tick.observed.now);
    // A server that fails is set aside, so the supply ends the relaunching.
    let Some(launch) = pool.launch().filter(|it| !it.traits.takes_servers()) else { return };
    let known = memory.deaths.get(&launch.pool).filter(|it| it.generation == launch.generation.name).cloned();
    let mut deaths =
        known.unwrap_or_else(|| Deaths { generation: launch.generation.name.clone(), ..Deaths::default() });
    if !deaths.booting.is_empty() {
        let own = pool.members.iter().filter(|it| it.is_new && it.is_alive());
        let alive: FxHashMap<&str, bool> = own.filter_map(|it| Some((it.machine_id()?, it.is_ready()))).collect();
        for (id, launched, zone) in &deaths.booting {
            let is_next =
                deaths.last.as_ref().is_none_or(|(seen, _)| launched.0 / 1000 >= seen.0 / 1000 && *seen < now);
            let is_ordered_out = || pool.discharged.iter().any(|it| it.machine_id() == Some(id));
            match alive.get(id.as_str()) {
                Some(true) => deaths.in_a_row = 0,
                None if is_next && !memory.unjoined.contains(id) && !is_ordered_out() => {
                    (deaths.in_a_row, deaths.last) = (deaths.in_a_row + 1, Some((now, zone.clone())));
                }
                _ => {}
            }
        }
    }
    let said = pool.zones.iter().find_map(|zone| zone.group?.group.launch_error.clone());
    deaths.error = said.or(deaths.error.take()).filter(|_| deaths.in_a_row > 0);
    let booting =
        pool.staying().filter(|it| it.is_new && it.joining && !it.is_ready()).filter_map(|it: &Member<'_>| it.machine);
    deaths.booting = booting.map(|it| (it.id.clone(), it.launched, it.zone.clone())).collect();
    tick.out.deaths.push((tick.name(), deaths));
}

/// The launch that is given up, once too many machines have ended in a row.
pub(super) fn verdict(tick: &PoolTick<'_, '_>) -> Option<Wait> {
    let launch = tick.pool.launch()?;
    let deaths = tick.observed.memory.deaths.get(&launch.pool)?;
    let is_hopeless = deaths.generation == launch.generation.name && deaths.in_a_row >= MOST_IN_A_ROW;
    let (deadline, zone) = deaths.last.clone().filter(|_| is_hopeless)?;
    let cause = deaths.error.as_deref().unwrap_or("The cloud gave no reason.");
    let error = Some(format!("{} in a row ended before they joined. {cause}", deaths.in_a_row));
    Some(Wait::Launch { pool: tick.name(), zone, error, deadline })
}
