//! Which of a Fleet's pools may change now, and which are held.

use std::time::Duration;

use remuda_engine::Prepared;
use remuda_model::cloud::Inventory;
use remuda_model::fleet::Fleet;
use remuda_model::orders::Orders;
use remuda_model::record::{Record, Served};
use remuda_model::report::{Action, PoolPlan};
use remuda_model::state::ClusterState;
use remuda_model::time::Time;
use remuda_planner::decide::{Memory, Observed, Task, decide};
use remuda_planner::pool::{Aim, Survey, survey};

use super::report::{clipped, obstacle};
use super::windows::{is_open, next_opening};
use super::{Hold, Phase, Wish};

/// How often the look-ups and checks that a plan needs are repeated, though nothing seems to have changed.
const REVIEW_EVERY: Duration = Duration::from_secs(10 * 60);

/// A prepared Fleet, with its holds worked into the intent and the record.
#[derive(Clone)]
pub(super) struct Course {
    pub revision: u64,
    pub fleet: Fleet,
    pub prepared: Prepared,
    /// The record that it was plotted from.
    pub stored: Option<Record>,
    /// See [`steering`].
    pub steering: Option<Record>,
    pub is_leading: bool,
    /// When it is to be plotted again.
    pub until: Time,
    /// Some change is held back, and any other is in place.
    pub is_blocked: bool,
    holds: Vec<Hold>,
    open_windows: Vec<bool>,
}

/// The part of a record that a course rests on. Orders and a rollout's progress change under any course.
pub(super) fn steering(record: Option<&Record>) -> Option<Record> {
    let mut record = record?.clone();
    for entry in record.pools.values_mut() {
        entry.orders = Orders::default();
        entry.rollout = entry.rollout.as_ref().map(|_| Default::default());
    }
    Some(record)
}

fn open_windows(fleet: &Fleet, now: Time) -> Vec<bool> {
    fleet.pools.iter().map(|pool| is_open(&pool.upkeep.windows, now)).collect()
}

/// Why one pool may not change, and whether that is worth telling.
fn hold_of(pool: &Survey<'_>, plan: &PoolPlan, now: Time) -> Option<Option<Hold>> {
    let (name, windows) = (plan.name.clone(), &pool.goal.pool.upkeep.windows);
    if matches!(pool.aim, Aim::Failed(_)) {
        return Some(Some(Hold::Refused { pool: name }));
    }
    if is_open(windows, now) {
        return None;
    }
    let disrupts = pool.leaving().any(|member| member.is_alive())
        || pool.is_handed_over()
        || plan.action != Action::Create && plan.changes.iter().any(|change| change.field.starts_with("taints"));
    if disrupts {
        return Some(Some(Hold::Window { pool: name, opens: next_opening(windows, now).unwrap_or_default() }));
    }
    // A pool with nothing to do is held too, so that nothing starts in it during another's run.
    (plan.action == Action::None).then_some(None)
}

impl Course {
    pub fn plot(wish: &Wish, prepared: Prepared, is_leading: bool, state: &ClusterState, now: Time) -> Course {
        let stored = state.records.get(&wish.fleet.name);
        let served = Served { destination: prepared.destination.clone(), overridden: false };
        let is_overridden = stored
            .and_then(|it| it.served.as_ref())
            .is_some_and(|it| it.overridden && it.destination == served.destination);
        let of_all = match &wish.problem {
            _ if !is_leading => Some(Hold::Standby),
            Some(problem) => Some(Hold::Invalid(problem.clone())),
            None if prepared.record.paused => Some(Hold::Paused),
            None => is_overridden.then_some(Hold::Overridden),
        };

        let (mut held, mut holds) = (Vec::new(), Vec::from_iter(of_all.clone()));
        let (pools, _) = survey(&prepared.intent, &prepared.record, (state, &prepared.inventory), (now, now));
        for (pool, plan) in pools.iter().zip(&prepared.pools) {
            let hold = hold_of(pool, plan, now);
            held.push(of_all.is_some() || hold.is_some());
            holds.extend(hold.flatten());
            holds.extend(pool.goal.is_refused.then(|| Hold::Refused { pool: plan.name.clone() }));
        }
        let mut course = Course {
            revision: wish.revision,
            fleet: wish.fleet.clone(),
            prepared,
            stored: stored.cloned(),
            steering: steering(stored),
            is_leading,
            until: now + REVIEW_EVERY,
            is_blocked: false,
            holds,
            open_windows: open_windows(&wish.fleet, now),
        };
        if of_all.is_none() {
            course.prepared.record.served = Some(served);
        }
        // No rehearsal would meet what blocks a pool that has nothing to change.
        let is_idle =
            |name: &String| course.prepared.pools.iter().any(|it| it.name == *name && it.action == Action::None);
        let standing = course
            .prepared
            .prerequisites
            .iter()
            .filter(|_| of_all.is_none())
            .filter_map(|it| Some((it.pool.clone().filter(is_idle)?, obstacle(&[it.blocker()?])?)));
        for (pool, why) in Vec::from_iter(standing) {
            course.holds.push(Hold::Blocked(why.clone()));
            course.prepared.record.blocked.entry(pool).or_insert(why);
        }
        if let Some(Hold::Invalid(problem)) = &of_all {
            course.note_blocked(problem);
        }
        (0..held.len()).filter(|index| held[*index]).for_each(|index| course.hold(index, is_overridden));
        course
    }

    /// Leaves a pool's target as it is stored.
    fn hold(&mut self, index: usize, keeps_size: bool) {
        let Prepared { intent, record, pools, prerequisites, .. } = &mut self.prepared;
        let goal = &mut intent.goals[index];
        (goal.held, pools[index].action) = (true, Action::None);
        prerequisites.retain(|it| it.pool.as_ref() != Some(&goal.pool.name));
        let entry = self.stored.as_ref().and_then(|it| it.pools.get(&goal.pool.name));
        if let Some(settled) = entry.and_then(|it| it.settled.as_ref()).filter(|_| keeps_size) {
            goal.pool.settings.size = settled.settings.size;
        }
        match entry {
            Some(entry) => record.pools.insert(goal.pool.name.clone(), entry.clone()),
            None => record.pools.remove(&goal.pool.name),
        };
        let revisions = record.pools.values().map(|entry| entry.revision);
        record.revision = revisions.chain(self.stored.as_ref().map(|it| it.revision)).max().unwrap_or(0);
    }

    /// The pools whose change takes no node away.
    pub fn in_place(&self) -> Vec<usize> {
        let pools = self.prepared.pools.iter().enumerate();
        pools.filter(|(_, pool)| pool.action == Action::Update && pool.removes.is_empty()).map(|it| it.0).collect()
    }

    /// How many pools are to change.
    pub fn changes(&self) -> usize {
        self.prepared.pools.iter().filter(|pool| pool.action != Action::None).count()
    }

    /// Holds every pool that was to change, but for the `spared` ones.
    pub fn block(&mut self, why: &str, until: Time, spared: &[usize]) {
        self.is_blocked = true;
        for index in (0..self.prepared.pools.len()).filter(|index| !spared.contains(index)) {
            if self.prepared.pools[index].action != Action::None {
                self.prepared.record.blocked.insert(self.prepared.pools[index].name.clone(), clipped(why).to_owned());
                self.hold(index, false);
            }
        }
        self.holds.push(Hold::Blocked(why.to_owned()));
        self.until = until;
    }

    /// Has the record say, for `status`, that no pool can be kept as the Fleet describes it.
    pub fn note_blocked(&mut self, why: &str) {
        let Prepared { pools, record, .. } = &mut self.prepared;
        record.blocked.extend(pools.iter().map(|pool| (pool.name.clone(), clipped(why).to_owned())));
    }

    /// Whether a run would do more than carry out orders and keep up the pools' counts.
    pub fn is_change(&self) -> bool {
        self.changes() > 0
    }

    /// Whether all that it rests on still holds.
    pub fn stands(&self, wish: &Wish, is_leading: bool, record: Option<&Record>, now: Time) -> bool {
        (self.revision, self.is_leading) == (wish.revision, is_leading)
            && now < self.until
            && !self.has_a_window_moved(now)
            && self.steering == steering(record)
    }

    pub fn has_a_window_moved(&self, now: Time) -> bool {
        self.open_windows != open_windows(&self.fleet, now)
    }

    /// The record to store before a run, with what has been ordered and done since the course was plotted.
    pub fn record_after(&self, stored: Option<&Record>) -> Record {
        let mut record = self.prepared.record.clone();
        record.deregistered = stored.map(|it| it.deregistered.clone()).unwrap_or_default();
        for (name, entry) in &mut record.pools {
            let [then, now] = [self.stored.as_ref(), stored].map(|it| it.and_then(|record| record.pools.get(name)));
            let Some((then, now)) = then.zip(now) else { continue };
            entry.orders.clone_from(&now.orders);
            if entry.rollout == then.rollout {
                entry.rollout.clone_from(&now.rollout);
            }
        }
        record
    }

    /// Whether a run would write anything.
    pub fn has_work(&self, state: &ClusterState, inventory: &Inventory, now: Time) -> bool {
        let stored = state.records.get(&self.fleet.name);
        if self.is_change() || stored != Some(&self.record_after(stored)) {
            return true;
        }
        let observed = Observed { state, inventory, memory: &Memory::new(now), now };
        decide(&Task::Apply(self.prepared.intent.clone()), observed).has_steps()
    }

    pub fn phase(&self) -> Phase {
        let changing = self.prepared.pools.iter().filter(|pool| pool.action != Action::None);
        match self.holds.iter().min() {
            _ if self.is_change() => Phase::Changing(changing.map(|pool| pool.name.clone()).collect()),
            Some(hold) => Phase::Held(hold.clone()),
            None => Phase::Settled,
        }
    }
}
