//! Keeps one Fleet true: looks, rehearses what is due, and runs the engine.
//!
//! The Fleet's Lease is held only during a run, so a person's `apply` can have it at any other time.

mod course;
mod report;
mod watcher;
mod windows;
mod wish;

use std::sync::Arc;
use std::time::Duration;

use remuda_engine::{Backend, Cluster, Fault, Outcome, catch_up_within, prepare, run};
use remuda_model::cloud::Inventory;
use remuda_model::finding::Blocker;
use remuda_model::fleet::Fleet;
use remuda_model::prerequisite::Prerequisite;
use remuda_model::record::Record;
use remuda_model::report::PoolState;
use remuda_model::time::Time;
use remuda_planner::decide::Task;
use remuda_planner::intent::{Intent, Options, foreign_machines};
use remuda_sim::{Simulation, plan};

use crate::Hub;
use course::{Course, steering};
pub(crate) use report::clipped;
pub use report::{Hold, Phase, Report};
use watcher::{Watcher, show};
pub use wish::{Inbox, Wish, fleet_or_problem};

const LOOK_EVERY: Duration = Duration::from_secs(5);
/// How long a listing of an idle Fleet's machines stays good.
const LIST_EVERY: Duration = Duration::from_secs(30);
/// The pause after a call has failed, and before a run that would only repeat the last one.
const RETRY_AFTER: Duration = Duration::from_secs(15);
/// The pause after a change was blocked or failed. Each attempt cordons nodes, so it doubles, five times at most.
const FIRST_BACK_OFF: Duration = Duration::from_secs(60);

/// A Fleet's cluster and backend, real or simulated.
pub trait Site {
    /// The cluster.
    fn cluster(&mut self) -> &mut dyn Cluster;

    /// Connects to the Fleet's backend, in place of any earlier one. Returns the control plane's minor version.
    fn open(&mut self, fleet: &Fleet) -> Result<Option<String>, Fault>;

    /// The cluster, and the backend that was last opened.
    fn parts(&mut self) -> Result<(&mut dyn Cluster, &mut dyn Backend), Fault>;

    /// A copy to rehearse on.
    fn simulation(&mut self, fleet: &Fleet, inventory: &Inventory) -> Simulation;

    /// Who else holds the Fleet's Lease.
    fn writer(&mut self, fleet: &str) -> Option<String>;

    /// Takes the Fleet's Lease.
    fn take_control(&mut self, intent: &Intent) -> Result<(), Fault>;

    /// Releases it.
    fn give_up_control(&mut self);
}

/// Follows the inbox until it is closed or the server stops.
pub fn keep(name: &str, site: &mut dyn Site, inbox: &Inbox, hub: &Hub) {
    let (opened, course, last_good, listing, setback, last_run) = Default::default();
    let mut keeper = Keeper { name, site, inbox, hub, opened, course, last_good, listing, setback, last_run };
    while let Some(wish) = inbox.wish().filter(|_| !hub.is_stopping()) {
        let pause = keeper.turn(&wish).unwrap_or_else(|fault| {
            (keeper.opened, keeper.course) = (None, None);
            let mut pools = hub.report(name).map(|report| report.pools).unwrap_or_default();
            if let Fault::Fatal(why) = &fault {
                keeper.note_failure(why);
                pools
                    .iter_mut()
                    .filter(|it| it.state == PoolState::Settled)
                    .for_each(|it| it.state = PoolState::Blocked);
            }
            hub.publish(name, Report { revision: wish.revision, phase: Phase::Failing(fault.to_string()), pools });
            RETRY_AFTER
        });
        keeper.rest(pause, &wish);
    }
}

struct Keeper<'a> {
    name: &'a str,
    site: &'a mut dyn Site,
    inbox: &'a Inbox,
    hub: &'a Hub,
    /// The Fleet that the backend was opened for, and the control plane's version then.
    opened: Option<(Fleet, Option<String>)>,
    course: Option<Course>,
    /// The last Fleet that could be prepared.
    last_good: Option<Fleet>,
    listing: Option<Listing>,
    setback: Option<Setback>,
    /// The Fleet's revision in the last run, the record as that left it, and when.
    last_run: Option<(u64, Option<Record>, Time)>,
}

struct Listing {
    inventory: Arc<Inventory>,
    /// The record from before the listing.
    record: Option<Record>,
    good_until: Time,
}

/// Why the last run did not finish, or the last rehearsal.
#[derive(Clone)]
struct Setback {
    revision: u64,
    why: String,
    /// No change starts until then. `None` if it was not a change that failed.
    until: Option<Time>,
    attempts: u32,
    /// It was a run of nothing but changes in place that failed, so those wait too.
    holds_all: bool,
}

impl Keeper<'_> {
    /// Looks once, and runs if there is work. Returns how long to rest.
    fn turn(&mut self, wish: &Wish) -> Result<Duration, Fault> {
        let cluster = self.site.cluster();
        catch_up_within(cluster, LOOK_EVERY)?;
        let (now, record) = (cluster.now(), cluster.state().records.get(self.name));
        self.setback.take_if(|it| it.revision != wish.revision);
        self.last_run.take_if(|(revision, ..)| *revision != wish.revision);
        let is_repeat =
            (self.last_run.as_ref()).is_some_and(|(_, left, at)| left.as_ref() == record && now < *at + RETRY_AFTER);
        let earlier = self.course.take();
        if earlier.as_ref().is_some_and(|it| it.until <= now) {
            self.opened = None;
        }
        let kept = earlier.filter(|it| it.stands(wish, self.hub.is_leading(), record, now));
        let is_fresh = kept.is_none();
        let course = kept.map_or_else(|| self.review(wish), Ok)?;

        let inventory = self.inventory(&course.prepared.intent)?;
        let state = self.site.cluster().state();
        let has_work = self.hub.is_leading() && course.has_work(state, &inventory, now);
        if !has_work && self.setback.take_if(|it| it.until.is_none_or(|until| until <= now)).is_some() {
            // The course has that setback worked in.
            return Ok(Duration::ZERO);
        }
        let writer = has_work.then(|| self.site.writer(self.name)).flatten();
        let starts = has_work && writer.is_none() && !is_repeat;
        if starts && !is_fresh {
            // Whatever has drifted is rehearsed before it is acted on.
            return Ok(Duration::ZERO);
        }
        let phase = match (writer, &self.setback) {
            (Some(holder), _) => Phase::Waiting(holder),
            (None, Some(Setback { why, until: None, .. })) => Phase::Held(Hold::Blocked(why.clone())),
            _ => course.phase(),
        };
        show(self.hub, &course, &phase, (self.site.cluster().state(), &inventory), now);
        if !starts {
            self.course = Some(course);
            return Ok(LOOK_EVERY);
        }
        self.site.take_control(&course.prepared.intent)?;
        let outcome = self.act(&course, phase);
        self.site.give_up_control();
        outcome?.into_iter().for_each(|outcome| self.learn_from(&outcome, &course));
        Ok(Duration::ZERO)
    }

    /// Compares the Fleet with its cluster, and rehearses any change.
    fn review(&mut self, wish: &Wish) -> Result<Course, Fault> {
        let mut course = match self.plot(wish) {
            // An edit that cannot be carried out must not take the pools away from their autoscaler.
            Err(Fault::Fatal(problem)) if self.last_good.as_ref().is_some_and(|it| *it != wish.fleet) => {
                let fleet = self.last_good.clone().unwrap_or_default();
                self.plot(&Wish { fleet, problem: Some(problem), revision: wish.revision })?
            }
            course => course?,
        };
        self.last_good = Some(course.fleet.clone());
        let now = self.site.cluster().now();
        if !course.is_change() {
            if let Some(Setback { why, until: None, .. }) = &self.setback {
                course.note_blocked(why);
            }
            // Nothing is to be done, and yet the file may not be true.
            let untrue = Vec::from_iter(course.prepared.prerequisites.iter().filter_map(Prerequisite::firm_blocker));
            if let Some(why) = report::obstacle(&untrue) {
                course.note_blocked(&why);
            }
            return Ok(course);
        }
        if self.setback.as_ref().is_none_or(|it| it.until <= Some(now)) {
            let Some(why) = report::obstacle(&self.rehearse(&course)) else { return Ok(course) };
            let until = Some(self.site.cluster().now() + FIRST_BACK_OFF);
            let attempts = self.setback.as_ref().map_or(0, |it| it.attempts);
            self.setback = Some(Setback { revision: wish.revision, why, until, attempts, holds_all: false });
        }
        if let Some(Setback { why, until: Some(until), holds_all, .. }) = self.setback.clone() {
            let spared = if holds_all { Vec::new() } else { self.unaffected(&course, until) };
            course.block(&why, until, &spared);
        }
        Ok(course)
    }

    /// What would block a course.
    fn rehearse(&mut self, course: &Course) -> Vec<Blocker> {
        let mut simulation = self.site.simulation(&course.fleet, &course.prepared.inventory);
        let mut blockers = plan(&mut simulation, &course.prepared).rehearsal.blockers;
        // As in `apply`, the run starts and waits for a pod that may end by itself.
        blockers.retain(|it| !it.is_waited_for());
        blockers
    }

    /// The changes in place of a blocked course that can be made while its other changes are held.
    fn unaffected(&mut self, course: &Course, until: Time) -> Vec<usize> {
        let (in_place, mut spared) = (course.in_place(), Vec::new());
        let blocks_all = |it: &Prerequisite| it.pool.is_none() && it.blocker().is_some();
        if in_place.is_empty() || course.changes() == 1 || course.prepared.prerequisites.iter().any(blocks_all) {
            return spared;
        }
        let mut rehearse_only = |spared: &[usize]| {
            let mut part = course.clone();
            part.block("", until, spared);
            self.rehearse(&part)
        };
        // A pool that is held in mid-rollout has blockers whatever the others do.
        let standing = rehearse_only(&[]);
        for pool in in_place {
            let more = [spared.as_slice(), &[pool]].concat();
            if rehearse_only(&more).iter().all(|blocker| standing.contains(blocker)) {
                spared = more;
            }
        }
        spared
    }

    fn plot(&mut self, wish: &Wish) -> Result<Course, Fault> {
        let fleet = &wish.fleet;
        let version = match self.opened.take().filter(|(opened, _)| opened == fleet) {
            Some((_, version)) => version,
            None => self.site.open(fleet)?,
        };
        self.opened = Some((fleet.clone(), version.clone()));
        let (cluster, backend) = self.site.parts()?;
        let options = Options { prune: fleet.operator.prune, ..Options::default() };
        let (state, now) = (cluster.state(), cluster.now());
        let prepared = prepare(self.hub.providers, fleet, options, (state, version.as_deref()), backend, now)?;
        self.listing = None;
        Ok(Course::plot(wish, prepared, self.hub.is_leading(), state, now))
    }

    /// The machines, listed again if the listing is old or the record has changed since.
    fn inventory(&mut self, intent: &Intent) -> Result<Arc<Inventory>, Fault> {
        let (cluster, backend) = self.site.parts()?;
        let (state, now) = (cluster.state(), cluster.now());
        let record = state.records.get(self.name);
        if let Some(listing) = self.listing.as_ref().filter(|it| now < it.good_until && it.record.as_ref() == record) {
            return Ok(Arc::clone(&listing.inventory));
        }
        let pools = intent.goals.iter().map(|goal| &goal.pool);
        let inventory = backend.list(&foreign_machines(pools, state))?;
        let is_busy = record.is_some_and(|it| it.pools.values().any(|it| it.rollout.is_some() || it.orders.are_open()));
        let life = backend.poll_interval().map_or(Duration::ZERO, |poll| if is_busy { poll } else { LIST_EVERY });
        self.listing =
            Some(Listing { inventory: Arc::clone(&inventory), record: record.cloned(), good_until: now + life });
        Ok(inventory)
    }

    /// Runs the engine, with the Lease held. `None` if someone has changed the Fleet's record since the review.
    fn act(&mut self, course: &Course, phase: Phase) -> Result<Option<Outcome>, Fault> {
        let (cluster, backend) = self.site.parts()?;
        catch_up_within(cluster, LOOK_EVERY)?;
        let stored = cluster.state().records.get(self.name);
        if steering(stored) != course.steering {
            return Ok(None);
        }
        let record = course.record_after(stored);
        if stored != Some(&record) {
            match cluster.save(&record) {
                Err(Fault::Conflict(_)) => {
                    cluster.wait(cluster.now() + LOOK_EVERY);
                    return Ok(None);
                }
                saved => saved?,
            }
        }
        let mut watcher = Watcher::new(self.hub, self.inbox, course, phase, &record);
        Ok(Some(run(&Task::Apply(course.prepared.intent.clone()), cluster, Some(backend), &mut watcher).0))
    }

    fn learn_from(&mut self, outcome: &Outcome, course: &Course) {
        let cluster = self.site.cluster();
        let (now, record) = (cluster.now(), cluster.state().records.get(self.name).cloned());
        let why = match outcome {
            Outcome::Interrupted => return,
            Outcome::Done => None,
            Outcome::Blocked(blockers) => report::obstacle(blockers),
            Outcome::Failed(error) => Some(error.to_string()),
        };
        // A run that left the record as it found it has either had no effect, or one that may be slow to show.
        self.last_run = (record == course.stored).then_some((course.revision, record, now));
        let earlier = self.setback.take();
        let attempts = earlier.as_ref().map_or(0, |it| it.attempts);
        self.setback = match (why, earlier.filter(|it| it.until.is_some())) {
            (Some(why), _) if course.is_change() => {
                let until = Some(now + FIRST_BACK_OFF * (1 << attempts.min(5)));
                let holds_all = course.in_place().len() == course.changes();
                Some(Setback { revision: course.revision, why, until, attempts: attempts + 1, holds_all })
            }
            (_, Some(of_a_change)) if !course.is_change() || course.is_blocked => Some(of_a_change),
            (why, _) => {
                why.map(|why| Setback { revision: course.revision, why, until: None, attempts, holds_all: false })
            }
        };
    }

    /// Has the record say, for `status`, that the Fleet is not being kept. Like `pause`, this needs no Lease.
    fn note_failure(&mut self, why: &str) {
        let cluster = self.site.cluster();
        let Some(stored) = cluster.state().records.get(self.name).filter(|_| self.hub.is_leading()) else { return };
        let mut record = stored.clone();
        for pool in stored.pools.keys() {
            // An error's text may differ at each attempt, which is no reason for a write.
            record.blocked.entry(pool.clone()).or_insert_with(|| clipped(why).to_owned());
        }
        if record != *stored {
            // The phase reports the failure even so.
            _ = cluster.save(&record);
        }
    }

    /// Ends early when there is a new wish or the record changes, as it does with an autoscaler's order.
    fn rest(&mut self, span: Duration, wish: &Wish) {
        let (cluster, was_leading) = (self.site.cluster(), self.hub.is_leading());
        let (until, record) = (cluster.now() + span, cluster.state().records.get(self.name).cloned());
        while cluster.now() < until
            && cluster.state().records.get(self.name) == record.as_ref()
            && self.inbox.revision() == Some(wish.revision)
            && self.hub.is_leading() == was_leading
            && !self.hub.is_stopping()
        {
            cluster.wait(until);
            // The next turn reports a broken watch.
            _ = cluster.refresh();
        }
    }
}
