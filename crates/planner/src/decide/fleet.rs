//! `apply`: which pools act now, and each one's way from start to finish.

use std::time::Duration;

use rustc_hash::FxHashSet;

use super::aftermath::{await_replacements, restore_lone_replicas};
use super::canary::{self, Trial};
use super::evict::Evictor;
use super::release::may_lift;
use super::tend::tend;
use super::wait::enforce_deadlines;
use super::{
    Decision, End, Memory, Observed, Task, Wait, delegate, failed, grow, in_place, interim, notes, outgrown,
    registration, release, retire, wording,
};
use crate::explain::{Losses, standing_blockers};
use crate::intent::Intent;
use crate::pool::{Aim, Member, Survey, Turn, survey};
use remuda_model::api::{Actor, Stage};
use remuda_model::cloud::CloudStep;
use remuda_model::event::Event;
use remuda_model::finding::Blocker;
use remuda_model::fleet::DrainPolicy;
use remuda_model::record::{PoolRecord, Progress, Record, Settled};
use remuda_model::state::NodeId;
use remuda_model::step::ClusterStep;

/// How long a run waits for `resume`.
const LONGEST_PAUSE: Duration = Duration::from_secs(3600);

/// One pool's share of a decision.
pub(super) struct PoolTick<'a, 'd> {
    pub observed: Observed<'a>,
    pub actor: &'a Actor,
    pub record: &'a Record,
    pub pool: &'d Survey<'a>,
    pub evictor: &'d mut Evictor<'a>,
    /// Made when first asked for, and shared by all pools.
    pub losses: &'d mut Option<Losses<'a>>,
    pub out: &'d mut Decision,
}

impl PoolTick<'_, '_> {
    /// What would be lost with a member's machine, and is not accepted.
    pub fn losses_of(&mut self, member: &Member<'_>) -> Vec<Blocker> {
        let Some((id, _)) = member.node.filter(|_| member.is_alive()) else { return Vec::new() };
        let losses = self.losses.get_or_insert_with(|| Losses::new(self.observed.state));
        losses.of(id, self.pool.successor_of(member), &self.pool.goal.pool.rollout.drain.accept)
    }

    /// Waits for the user if a member's machine would take something with it. Returns whether it would.
    pub fn awaits_acceptance(&mut self, member: &Member<'_>) -> bool {
        let losses = self.losses_of(member);
        self.awaits(losses)
    }

    /// Waits for the user to accept these losses. Returns whether there are any.
    pub fn awaits(&mut self, losses: Vec<Blocker>) -> bool {
        let is_blocked = !losses.is_empty();
        self.out.waits.extend(losses.into_iter().map(|it| Wait::Unaccepted(Box::new(it))));
        is_blocked
    }

    pub fn name(&self) -> String {
        self.pool.goal.pool.name.clone()
    }

    /// Changes the pool's entry in the record that this decision stores first.
    pub fn write(&mut self, event: Option<Event>, change: impl FnOnce(&mut PoolRecord)) {
        let name = self.name();
        change(self.next_record(event).pools.entry(name).or_default());
    }

    /// The record that this decision stores first, which all pools share.
    fn next_record(&mut self, event: Option<Event>) -> &mut Record {
        let (record, events) = self.out.record.get_or_insert_with(|| (self.record.clone(), Vec::new()));
        events.extend(event);
        record
    }

    /// Whether this decision changes the pool's entry.
    fn has_written(&self) -> bool {
        let name = &self.pool.goal.pool.name;
        self.out.record.as_ref().is_some_and(|(next, _)| next.pools.get(name) != self.record.pools.get(name))
    }

    /// Changes the record of the rollout under way.
    pub fn write_progress(&mut self, change: impl FnOnce(&mut Progress)) {
        self.write(None, |entry| change(entry.rollout.get_or_insert_default()));
    }
}

pub(super) fn decide(intent: &Intent, observed: Observed<'_>) -> Decision {
    let Observed { state, inventory, memory, now } = observed;
    let Some(record) = state.records.get(&intent.fleet) else {
        return Decision { end: Some(End::Blocked(vec![wording::record_lost(&intent.fleet)])), ..Decision::default() };
    };
    if record.paused && !intent.goals.iter().all(|goal| goal.held) {
        return while_paused(intent, record, observed);
    }

    let (actor, mut out) = (intent.actor(), Decision::default());
    let (mut pools, strays) = survey(intent, record, (state, inventory), (memory.started, now));
    pools.retain(|pool| !pool.goal.is_left_out());
    strays.into_iter().for_each(|node| out.release(node, false));
    let machines: usize = pools.iter().map(|pool| pool.members.len()).sum();
    let is_large = machines >= intent.large_from;
    let mut evictor = Evictor::new(observed, &actor, in_flight(&pools)).sparing(is_large);

    // A canary that fails in this run stops every pool but its own way back.
    let failures = Vec::from_iter(pools.iter().map(|pool| failure(pool, memory)));
    let has_just_failed = failures.iter().flatten().any(|it| it.is_of_this_run);
    let is_halted = |index: usize| has_just_failed && failures[index].is_none();
    let failure_blockers = || failures.iter().flatten().map(|it| it.blocker.clone());
    let turns = Vec::from_iter(pools.iter().enumerate().map(|(index, pool)| pool.turn().filter(|_| !is_halted(index))));
    let active = whose_turn(&pools, &turns, intent.max_parallel_pools);
    let quarantined = failed::quarantined(state);

    let mut order = Vec::from_iter(0..pools.len());
    order.sort_by_key(|index| is_halted(*index));
    let (mut unfinished, mut losses) = (false, None);
    for index in order {
        let (pool, evictor, losses) = (&pools[index], &mut evictor, &mut losses);
        let mut tick = PoolTick { observed, actor: &actor, record, pool, evictor, losses, out: &mut out };
        if is_halted(index) {
            // It gives up its cordons, as the stuck pods may need its nodes.
            release_members(&mut tick, &quarantined);
        } else {
            unfinished |= !tick_pool(&mut tick, turns[index].is_some(), active.contains(&index), &quarantined);
        }
    }
    if out.end.is_some() {
        return Decision { end: out.end, ..Decision::default() };
    }
    unfinished |= restore_lone_replicas(state, &actor, |_| true, &mut out);
    retire::hold_for_returning_pods(state, &mut out);
    retire::delete_late_nodes(observed, &mut out);
    notes::pass_to_record(observed, record, &mut out);
    registration::reconcile(observed, record, &mut out);
    out.cloud.extend(inventory.has_untended_servers().then_some((CloudStep::Tend, None)));

    if !unfinished && !out.has_steps() {
        let blockers = Vec::from_iter(failure_blockers());
        if !blockers.is_empty() {
            return Decision { end: Some(End::Blocked(blockers)), ..Decision::default() };
        }
        // A run that only keeps counts up does not answer for what an earlier one moved.
        if !intent.goals.iter().all(|goal| goal.held) {
            await_replacements(observed, &mut out);
        }
        if out.waits.is_empty() {
            let moved = notes::remaining(state, &record.moved, &memory.moves.patience);
            let is_current = record.accepted.is_none() && moved == record.moved;
            out.record = (!is_current).then(|| (Record { accepted: None, moved, ..record.clone() }, Vec::new()));
            notes::tidy(observed, &mut out);
            out.end = is_current.then_some(End::Done);
            return out;
        }
    } else {
        out.waits.extend(memory.moves.overdue().iter().map(|id| Wait::Overdue { workload: *id }));
    }
    let busy = pools.iter().enumerate().filter(|(index, _)| active.is_empty() || active.contains(index));
    let stall_timeout = busy.map(|(_, pool)| pool.goal.pool.rollout.drain.stall_timeout).max();
    enforce_deadlines(&mut out, observed, stall_timeout.unwrap_or(DrainPolicy::default().stall_timeout), || {
        let ahead = pools.iter().flat_map(|pool| {
            let nodes: Vec<_> = pool.leaving().filter_map(|member| Some(member.node?.0)).collect();
            standing_blockers(state, &nodes, &pool.goal.pool.rollout.drain)
        });
        failure_blockers().chain(ahead).collect()
    });
    if is_large {
        interim::grant(&mut out, record, machines, now);
    }
    out
}

/// A generation that has failed its canary, and stops its pool.
struct Failure {
    is_of_this_run: bool,
    blocker: Blocker,
}

fn failure(pool: &Survey<'_>, memory: &Memory) -> Option<Failure> {
    let (name, entry) = (&pool.goal.pool.name, pool.entry?);
    let mut failed = entry.failed.iter().filter(|it| it.cause.is_some());
    let of_this_run = failed.clone().next_back().filter(|_| memory.failed.contains(name));
    let stops = of_this_run.or_else(|| failed.find(|it| matches!(pool.aim, Aim::Failed(own) if own == *it)))?;
    Some(Failure { is_of_this_run: of_this_run.is_some(), blocker: wording::canary_failed(name, entry, stops) })
}

/// Lifts the run's marks and waits. An autoscaler knows no pause, so its orders are still carried out.
fn while_paused(intent: &Intent, record: &Record, observed: Observed<'_>) -> Decision {
    let Observed { state, inventory, memory, now } = observed;
    let (held, actor) = (intent.held(), intent.actor());
    let (mut pools, _) = survey(&held, record, (state, inventory), (memory.started, now));
    pools.retain(|pool| !pool.goal.is_left_out() && pool.orders().is_some_and(|orders| orders.are_open()));
    let mut out = release(&Task::Apply(intent.clone()), state, Some(inventory));
    let is_ordered_out = |node: &str| pools.iter().flat_map(|pool| &pool.discharged).any(|it| it.name() == node);
    out.cluster.retain(|(step, _)| !matches!(step, ClusterStep::EditNode { name, .. } if is_ordered_out(name)));
    let mut evictor = Evictor::new(observed, &actor, in_flight(&pools));
    let mut losses = None;
    for pool in &pools {
        let (evictor, losses) = (&mut evictor, &mut losses);
        tend(&mut PoolTick { observed, actor: &actor, record, pool, evictor, losses, out: &mut out }, false);
    }
    registration::reconcile(observed, record, &mut out);
    out.waits.push(Wait::Paused { deadline: memory.paused_since.unwrap_or(now) + LONGEST_PAUSE });
    enforce_deadlines(&mut out, observed, LONGEST_PAUSE, Vec::new);
    out
}

/// The nodes that pods are leaving.
fn in_flight(pools: &[Survey<'_>]) -> Vec<NodeId> {
    let members = pools.iter().flat_map(|pool| pool.members.iter().chain(&pool.discharged));
    let emptying = members.filter(|it| matches!(it.stage, Some(Stage::Draining | Stage::Clearing)));
    emptying.filter_map(|it| Some(it.node?.0)).collect()
}

/// All pools that only grow; after them the others, a few at a time, with any under way first.
fn whose_turn(pools: &[Survey<'_>], turns: &[Option<Turn>], at_once: u32) -> Vec<usize> {
    let first = turns.iter().flatten().min().copied();
    let mut due: Vec<usize> = (0..pools.len()).filter(|index| first.is_some() && turns[*index] == first).collect();
    if first != Some(Turn::Grow) {
        due.sort_by_key(|index| pools[*index].progress().is_none());
        due.truncate(at_once as usize);
    }
    due
}

/// Takes one pool a step further. Returns whether it is finished.
fn tick_pool(
    tick: &mut PoolTick<'_, '_>,
    has_node_work: bool,
    is_its_turn: bool,
    quarantined: &FxHashSet<NodeId>,
) -> bool {
    let pool = tick.pool;
    let (steps, waits) = (tick.out.cluster.len() + tick.out.cloud.len(), tick.out.waits.len());
    let is_idle = |out: &Decision| (out.cluster.len() + out.cloud.len(), out.waits.len()) == (steps, waits);
    tick.out.progress.nodes_left += pool.deficit() + pool.leaving().count() as u32;
    tend(tick, is_its_turn);
    if pool.goal.held || matches!(pool.aim, Aim::Hold | Aim::Failed(_)) {
        let is_untouched = matches!(pool.aim, Aim::Hold) && !pool.goal.held;
        let cordoned = if is_untouched { quarantined } else { &failed::contain(tick, quarantined) };
        release_members(tick, cordoned);
        return is_idle(tick.out);
    }
    if in_place::adopt(tick) || delegate::await_update(tick) {
        return false;
    }
    if pool.is_handed_over() {
        if is_its_turn {
            delegate::hand_over(tick);
        }
        return false;
    }
    if is_its_turn && pool.progress().is_none() {
        begin(tick);
        return false;
    }
    in_place::groups(tick);
    in_place::nodes(tick);
    if is_its_turn && grow::follow_autoscaler(tick) {
        let trial = canary::judge(tick);
        if trial == Trial::Changed {
            return false;
        }
        let more_room_coming = grow::grow(tick, trial != Trial::Passed);
        retire::retire(tick, &trial, more_room_coming);
    }
    let nodes_done = !has_node_work || is_its_turn && pool.deficit() == 0 && pool.leaving().next().is_none();
    is_idle(tick.out) && nodes_done && !tick.has_written() && finish(tick)
}

fn begin(tick: &mut PoolTick<'_, '_>) {
    let pool = tick.pool;
    let progress = Progress { pods: outgrown::demand(tick.observed.state, pool), ..pool.opening(tick.observed.now) };
    let event =
        Event::PoolStarted { pool: tick.name(), generation: pool.launch().map(|it| it.generation.name.clone()) };
    tick.write(Some(event), |entry| entry.rollout = Some(progress));
}

/// Tidies up, records the pool as settled, and lifts its marks, one decision after the other.
fn finish(tick: &mut PoolTick<'_, '_>) -> bool {
    let (pool, name) = (tick.pool, tick.name());
    // While the rollout is on record, a new node with no marks would be marked again.
    if pool.progress().is_none() && !release_members(tick, &FxHashSet::default()) || !in_place::settle_groups(tick) {
        return false;
    }
    let mut entry = pool.entry.cloned().unwrap_or_default();
    entry.rollout = None;
    if let Some(launch) = pool.launch() {
        let generation = launch.generation.name.clone();
        if pool.staying().any(|member| member.serving) && !entry.is_proven() {
            entry.proven.push(generation.clone());
        }
        entry.settled = Some(Settled { generation, settings: launch.settings.clone() });
    }
    let entry = (!matches!(pool.aim, Aim::Delete)).then_some(entry);
    if entry.as_ref() == pool.entry && (entry.is_some() || tick.observed.memory.tidied.contains(&name)) {
        return true;
    }
    if !tick.observed.memory.tidied.contains(&name) {
        let recorded = entry.iter().flat_map(|it| [&it.current, &it.previous]).flatten();
        let spare = recorded.map(|generation| generation.name.clone()).collect();
        tick.out.cloud.push((CloudStep::Tidy { pool: name, spare }, None));
        return false;
    }
    let record = tick.next_record(Some(Event::PoolFinished { pool: name.clone() }));
    match entry {
        Some(entry) => record.pools.insert(name, entry),
        None => record.pools.remove(&name),
    };
    false
}

/// Lifts the marks of all members but those that stay `cordoned`. Returns whether none had any left.
fn release_members(tick: &mut PoolTick<'_, '_>, cordoned: &FxHashSet<NodeId>) -> bool {
    let marked = tick.pool.members.iter().filter(|it| may_lift(it.stage, it.is_alive()));
    let nodes: Vec<_> = marked.filter_map(|member| member.node).filter(|(id, _)| !cordoned.contains(id)).collect();
    nodes.iter().for_each(|(_, node)| tick.out.release(node, false));
    nodes.is_empty()
}
