//! Reconciles one Fleet: looks, rehearses what is due, and runs the engine.
//!
//! The Fleet's Lease is held only during a run, so a person's `apply` can have it at any other time.

mod desired;
mod plan;
mod report;
mod sink;
mod windows;

use std::sync::Arc;
use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};
use remuda_engine::{Backend, Cluster, Fault, Outcome, Proposal, Site, catch_up_within};
use remuda_model::checks::Action;
use remuda_model::cloud::Inventory;
use remuda_model::finding::Blocker;
use remuda_model::fleet::Fleet;
use remuda_model::prerequisite::Prerequisite;
use remuda_model::record::Record;
use remuda_model::report::PoolState;
use remuda_model::report::Rehearsal;
use remuda_model::time::Time;
use remuda_planner::intent::{Intent, Options, foreign_machines};
use remuda_sim::Simulation;

use crate::SharedState;
pub(crate) use desired::fleet_or_problem;
pub(crate) use desired::{DesiredSpec, Inbox};
use plan::ReconcilePlan;
pub(crate) use report::clipped;
pub(crate) use report::{FleetPhase, PoolHold, Report};
use sink::{RunSink, show};

/// It is also the longest wait for a watch that lags.
pub const LOOK_EVERY: Duration = Duration::from_secs(5);
/// How long a listing of an idle Fleet's machines stays good.
const LIST_EVERY: Duration = Duration::from_secs(30);
/// The pause after a call has failed, and before a run that would only repeat the last one.
const RETRY_AFTER: Duration = Duration::from_secs(15);
/// The pause after a change was blocked or failed. Each attempt cordons nodes, so it doubles.
const BACKOFF: ExponentialBuilder = ExponentialBuilder::new()
    .with_min_delay(Duration::from_secs(60))
    .with_max_delay(Duration::from_secs(32 * 60))
    .without_max_times();

fn backoff_after(attempts: usize) -> Duration {
    BACKOFF.build().nth(attempts).unwrap_or_default()
}

/// What a reconciler needs of a site between runs.
pub trait FleetSite: Site {
    /// The cluster.
    fn cluster(&mut self) -> &mut dyn Cluster;

    /// Connects to the Fleet's backend, in place of any earlier one. Returns the control plane's minor version.
    fn open(&mut self, fleet: &Fleet) -> Result<Option<String>, Fault>;

    /// The cluster, and the backend that was last opened.
    fn parts(&mut self) -> Result<(&mut dyn Cluster, &mut dyn Backend), Fault>;

    /// A copy to rehearse on.
    fn simulation(&mut self, fleet: &Fleet, inventory: &Inventory) -> Simulation;

    /// One value of a Secret, if it exists.
    fn secret(
        &mut self,
        _namespace: &str,
        _name: &str,
        _key: &str,
    ) -> Result<Option<String>, Fault> {
        Ok(None)
    }

    /// Who else holds the Fleet's Lease.
    fn writer(&mut self, fleet: &str) -> Option<String>;
}

/// Follows the inbox until it is closed or the server stops.
pub(crate) fn reconcile(name: &str, site: &mut dyn FleetSite, inbox: &Inbox, shared: &SharedState) {
    let mut reconciler = Reconciler {
        name,
        site,
        inbox,
        shared,
        opened: None,
        plan: None,
        last_good: None,
        listing: None,
        backoff: None,
        last_run: None,
    };
    while let Some(desired) = inbox.desired().filter(|_| !shared.is_stopping()) {
        let pause = reconciler.reconcile_once(&desired).unwrap_or_else(|fault| {
            reconciler.opened = None;
            reconciler.plan = None;
            let mut pools = shared
                .report(name)
                .map(|report| report.pools)
                .unwrap_or_default();
            if let Fault::Fatal(why) = &fault {
                reconciler.note_failure(why);
                pools
                    .iter_mut()
                    .filter(|pool| pool.state == PoolState::Settled)
                    .for_each(|pool| pool.state = PoolState::Blocked);
            }
            shared.publish(
                name,
                Report {
                    revision: desired.revision,
                    phase: FleetPhase::Failing(fault.to_string()),
                    pools,
                },
            );
            RETRY_AFTER
        });
        reconciler.rest(pause, &desired);
    }
}

struct Reconciler<'a> {
    name: &'a str,
    site: &'a mut dyn FleetSite,
    inbox: &'a Inbox,
    shared: &'a SharedState,
    /// The Fleet that the backend was opened for, and the control plane's version then.
    opened: Option<(Fleet, Option<String>)>,
    plan: Option<ReconcilePlan>,
    /// The last Fleet that could be prepared.
    last_good: Option<Fleet>,
    listing: Option<CachedInventory>,
    backoff: Option<Backoff>,
    /// The Fleet's revision in the last run, the record as that left it, and when.
    last_run: Option<(u64, Option<Record>, Time)>,
}

struct CachedInventory {
    inventory: Arc<Inventory>,
    /// The record from before the listing.
    record: Option<Record>,
    good_until: Time,
}

/// Why the last run did not finish, or the last rehearsal.
#[derive(Clone)]
struct Backoff {
    revision: u64,
    why: String,
    /// No change starts until then. `None` if it was not a change that failed.
    until: Option<Time>,
    attempts: usize,
    /// It was a run of nothing but changes in place that failed, so those wait too.
    holds_all: bool,
}

impl Reconciler<'_> {
    /// Looks once, and runs if there is work. Returns how long to rest.
    fn reconcile_once(&mut self, desired: &DesiredSpec) -> Result<Duration, Fault> {
        let cluster = self.site.cluster();
        catch_up_within(cluster, LOOK_EVERY)?;
        let now = cluster.now();
        let record = cluster.state().records.get(self.name);
        self.backoff
            .take_if(|backoff| backoff.revision != desired.revision);
        self.last_run
            .take_if(|(revision, ..)| *revision != desired.revision);
        let is_repeat = (self.last_run.as_ref())
            .is_some_and(|(_, left, at)| left.as_ref() == record && now < *at + RETRY_AFTER);
        let earlier = self.plan.take();
        if earlier.as_ref().is_some_and(|plan| plan.until <= now) {
            self.opened = None;
        }
        let cached =
            earlier.filter(|plan| plan.stands(desired, self.shared.is_leading(), record, now));
        let is_fresh = cached.is_none();
        let mut plan = cached.map_or_else(|| self.review(desired), Ok)?;

        let inventory = self.inventory(&plan.proposal.prepared.intent)?;
        let state = self.site.cluster().state();
        let has_work = self.shared.is_leading() && plan.has_work(state, &inventory, now);
        if !has_work
            && self
                .backoff
                .take_if(|backoff| backoff.until.is_none_or(|until| until <= now))
                .is_some()
        {
            // The plan has that backoff worked in.
            return Ok(Duration::ZERO);
        }
        let writer = has_work.then(|| self.site.writer(self.name)).flatten();
        let starts = has_work && writer.is_none() && !is_repeat;
        if starts && !is_fresh {
            // Whatever has drifted is rehearsed before it is acted on.
            return Ok(Duration::ZERO);
        }
        let phase = match (writer, &self.backoff) {
            (Some(holder), _) => FleetPhase::Waiting(holder),
            (
                None,
                Some(Backoff {
                    why, until: None, ..
                }),
            ) => FleetPhase::Held(PoolHold::Blocked(why.clone())),
            _ => plan.phase(),
        };
        show(
            self.shared,
            &plan,
            &phase,
            (self.site.cluster().state(), &inventory),
            now,
        );
        if !starts {
            self.plan = Some(plan);
            return Ok(LOOK_EVERY);
        }
        plan.proposal.is_routine = !plan.is_change();
        let shared = self.shared;
        let inbox = self.inbox;
        let confirm = |fresh: &mut Proposal| {
            let stands = plan.carry_holds_to(fresh);
            Ok::<_, Fault>(
                stands.then(|| RunSink::new(shared, inbox, &plan, phase, &fresh.prepared.record)),
            )
        };
        let Some(outcome) = plan.proposal.apply(self.site, confirm)? else {
            // Whatever has changed may not have reached the watch yet.
            let is_seen =
                self.site.cluster().state().records.get(self.name) != plan.proposal.stored.as_ref();
            return Ok(if is_seen { Duration::ZERO } else { LOOK_EVERY });
        };
        self.learn_from(&outcome, &plan);
        Ok(Duration::ZERO)
    }

    /// Compares the Fleet with its cluster, and rehearses any change.
    fn review(&mut self, desired: &DesiredSpec) -> Result<ReconcilePlan, Fault> {
        let mut plan = match self.prepare(desired) {
            // An edit that cannot be carried out must not take the pools away from their autoscaler.
            Err(Fault::Fatal(problem))
                if self
                    .last_good
                    .as_ref()
                    .is_some_and(|fleet| *fleet != desired.fleet) =>
            {
                let fleet = self.last_good.clone().unwrap_or_default();
                self.prepare(&DesiredSpec {
                    fleet,
                    problem: Some(problem),
                    revision: desired.revision,
                })?
            }
            plan => plan?,
        };
        self.last_good = Some(plan.proposal.fleet.clone());
        let now = self.site.cluster().now();
        if !plan.is_change() {
            if let Some(Backoff {
                why, until: None, ..
            }) = &self.backoff
            {
                plan.note_blocked(why);
            }
            // Nothing is to be done, and yet the file may not be true.
            if let Some(why) = report::obstacle(&plan.proposal.firm_blockers()) {
                plan.note_blocked(&why);
            }
            return Ok(plan);
        }
        if self
            .backoff
            .as_ref()
            .is_none_or(|backoff| backoff.until <= Some(now))
        {
            let (blockers, seconds) = self.rehearse(&plan);
            plan.estimated_seconds = Some(seconds);
            let Some(why) = report::obstacle(&blockers).or_else(|| self.find_urls(&mut plan))
            else {
                plan.await_approval();
                return Ok(plan);
            };
            let until = Some(self.site.cluster().now() + backoff_after(0));
            let attempts = self.backoff.as_ref().map_or(0, |backoff| backoff.attempts);
            self.backoff = Some(Backoff {
                revision: desired.revision,
                why,
                until,
                attempts,
                holds_all: false,
            });
        }
        if let Some(Backoff {
            why,
            until: Some(until),
            holds_all,
            ..
        }) = self.backoff.clone()
        {
            let spared = if holds_all || plan.proposal.fleet.operator.require_approval {
                Vec::new()
            } else {
                self.unaffected(&plan, until)
            };
            plan.block(&why, until, &spared);
        }
        Ok(plan)
    }

    /// Looks up the URLs of a change. Says why it cannot start, if a gate or a hook has none. A notice never stops one.
    fn find_urls(&mut self, plan: &mut ReconcilePlan) -> Option<String> {
        let fleet = &plan.proposal.fleet;
        let mut find = |source| {
            plan.urls
                .add(source, |namespace, name, key| {
                    self.site.secret(namespace, name, key)
                })
                .err()
        };
        fleet
            .notify
            .iter()
            .filter_map(&mut find)
            .for_each(|fault| crate::note(format!("no notices are sent: {fault}")));
        let actions = fleet
            .pools
            .iter()
            .flat_map(|pool| pool.rollout.drain.checks.actions());
        actions
            .filter_map(Action::url)
            .find_map(find)
            .map(|fault| fault.to_string())
            .or_else(|| {
                fleet
                    .pools
                    .iter()
                    .find_map(remuda_model::fleet::Pool::unkept_checks)
            })
    }

    /// What would block a plan, and how many seconds it would take.
    fn rehearse(&mut self, plan: &ReconcilePlan) -> (Vec<Blocker>, u64) {
        let mut simulation = self
            .site
            .simulation(&plan.proposal.fleet, &plan.proposal.prepared.inventory);
        let Rehearsal {
            mut blockers,
            seconds,
            ..
        } = remuda_sim::plan(&mut simulation, &plan.proposal.prepared).rehearsal;
        // As in `apply`, the run starts and waits for a pod that may end by itself.
        blockers.retain(|blocker| !blocker.is_waited_for());
        (blockers, seconds)
    }

    /// The changes in place of a blocked plan that can be made while its other changes are held.
    fn unaffected(&mut self, plan: &ReconcilePlan, until: Time) -> Vec<usize> {
        let in_place = plan.in_place();
        let mut spared = Vec::new();
        let blocks_all = |prerequisite: &Prerequisite| {
            prerequisite.pool.is_none() && prerequisite.blocker().is_some()
        };
        if in_place.is_empty()
            || plan.changes() == 1
            || plan.proposal.prepared.prerequisites.iter().any(blocks_all)
        {
            return spared;
        }
        let mut rehearse_only = |spared: &[usize]| {
            let mut part = plan.clone();
            part.block("", until, spared);
            self.rehearse(&part).0
        };
        // A pool that is held in mid-rollout has blockers whatever the others do.
        let standing = rehearse_only(&[]);
        for pool in in_place {
            let more = [spared.as_slice(), &[pool]].concat();
            if rehearse_only(&more)
                .iter()
                .all(|blocker| standing.contains(blocker))
            {
                spared = more;
            }
        }
        spared
    }

    fn prepare(&mut self, desired: &DesiredSpec) -> Result<ReconcilePlan, Fault> {
        let fleet = &desired.fleet;
        let version = match self.opened.take().filter(|(opened, _)| opened == fleet) {
            Some((_, version)) => version,
            None => self.site.open(fleet)?,
        };
        self.opened = Some((fleet.clone(), version.clone()));
        let (cluster, backend) = self.site.parts()?;
        let options = Options {
            prune: fleet.operator.prune,
            ..Options::default()
        };
        let state = cluster.state();
        let now = cluster.now();
        let proposal = Proposal::new(
            self.shared.providers,
            fleet.clone(),
            options,
            (state, version),
            backend,
            now,
        )?;
        self.listing = None;
        Ok(ReconcilePlan::new(
            desired,
            proposal,
            self.shared.is_leading(),
            state,
            now,
        ))
    }

    /// The machines, listed again if the listing is old or the record has changed since.
    fn inventory(&mut self, intent: &Intent) -> Result<Arc<Inventory>, Fault> {
        let (cluster, backend) = self.site.parts()?;
        let state = cluster.state();
        let now = cluster.now();
        let record = state.records.get(self.name);
        if let Some(listing) = self
            .listing
            .as_ref()
            .filter(|listing| now < listing.good_until && listing.record.as_ref() == record)
        {
            return Ok(Arc::clone(&listing.inventory));
        }
        let pools = intent.goals.iter().map(|goal| &goal.pool);
        let inventory = backend.list(&foreign_machines(pools, state))?;
        let is_busy = record.is_some_and(|record| {
            record
                .pools
                .values()
                .any(|entry| entry.rollout.is_some() || entry.orders.are_open())
        });
        let life =
            backend.poll_interval().map_or(
                Duration::ZERO,
                |poll| if is_busy { poll } else { LIST_EVERY },
            );
        self.listing = Some(CachedInventory {
            inventory: Arc::clone(&inventory),
            record: record.cloned(),
            good_until: now + life,
        });
        Ok(inventory)
    }

    fn learn_from(&mut self, outcome: &Outcome, plan: &ReconcilePlan) {
        let cluster = self.site.cluster();
        let now = cluster.now();
        let record = cluster.state().records.get(self.name).cloned();
        let why = match outcome {
            Outcome::Interrupted => return,
            Outcome::Done => None,
            Outcome::Blocked(blockers) => report::obstacle(blockers),
            Outcome::Failed(error) => Some(error.to_string()),
        };
        // A run that left the record as it found it has either had no effect, or one that may be slow to show.
        self.last_run = (record == plan.proposal.stored).then_some((plan.revision, record, now));
        let earlier = self.backoff.take();
        let attempts = earlier.as_ref().map_or(0, |backoff| backoff.attempts);
        self.backoff = match (why, earlier.filter(|backoff| backoff.until.is_some())) {
            (Some(why), _) if plan.is_change() => {
                let until = Some(now + backoff_after(attempts));
                let holds_all = plan.in_place().len() == plan.changes();
                Some(Backoff {
                    revision: plan.revision,
                    why,
                    until,
                    attempts: attempts + 1,
                    holds_all,
                })
            }
            (_, Some(of_a_change)) if !plan.is_change() || plan.is_blocked => Some(of_a_change),
            (why, _) => why.map(|why| Backoff {
                revision: plan.revision,
                why,
                until: None,
                attempts,
                holds_all: false,
            }),
        };
    }

    /// Has the record say, for `status`, that the Fleet is not being reconciled. Like `pause`, this needs no Lease.
    fn note_failure(&mut self, why: &str) {
        let cluster = self.site.cluster();
        let Some(stored) = cluster
            .state()
            .records
            .get(self.name)
            .filter(|_| self.shared.is_leading())
        else {
            return;
        };
        let mut record = stored.clone();
        for pool in stored.pools.keys() {
            // An error's text may differ at each attempt, which is no reason for a write.
            record
                .blocked
                .entry(pool.clone())
                .or_insert_with(|| clipped(why).to_owned());
        }
        if record != *stored {
            // The phase reports the failure even so.
            _ = cluster.save(&record);
        }
    }

    /// Ends early when there is a new desired spec or the record changes, as it does with an autoscaler's order.
    fn rest(&mut self, span: Duration, desired: &DesiredSpec) {
        let cluster = self.site.cluster();
        let was_leading = self.shared.is_leading();
        let until = cluster.now() + span;
        let record = cluster.state().records.get(self.name).cloned();
        while cluster.now() < until
            && cluster.state().records.get(self.name) == record.as_ref()
            && self.inbox.revision() == Some(desired.revision)
            && self.shared.is_leading() == was_leading
            && !self.shared.is_stopping()
        {
            cluster.wait(until);
            // The next look reports a broken watch.
            _ = cluster.refresh();
        }
    }
}
