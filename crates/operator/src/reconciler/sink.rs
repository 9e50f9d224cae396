//! Follows a reconciler's run: publishes what it sees, and says when it should stop.

use std::time::Duration;

use remuda_calls::{CallRunner, Notifier};
use remuda_engine::EventSink;
use remuda_engine::{Caller, Description, Proposal};
use remuda_model::cloud::Inventory;
use remuda_model::event::Event;
use remuda_model::ids::PoolName;
use remuda_model::record::Record;
use remuda_model::report::PoolState;
use remuda_model::state::ClusterState;
use remuda_model::time::Time;
use remuda_planner::pool::observe_pools;
use remuda_planner::status::{add_health, add_moved_pods, status};
use remuda_report::text;

use super::plan::{ReconcilePlan, plan_basis};
use super::{FleetPhase, Inbox, PoolHold, Report};
use crate::{LogEntry, SharedState};

/// Publishes one look, to the autoscaler and as a report.
pub(super) fn show(
    shared: &SharedState,
    plan: &ReconcilePlan,
    phase: &FleetPhase,
    seen: (&ClusterState, &Inventory),
    now: Time,
) {
    let fleet = &plan.proposal.fleet;
    let intent = &plan.proposal.prepared.intent;
    shared.groups.publish(intent, seen, now);
    let mut status = status(&fleet.name, Some(fleet), seen.0, None);
    add_health(&mut status, seen.1);
    add_moved_pods(&mut status, Some(fleet), seen.0, now);
    let mut phase = phase.clone();
    let may_repair = fleet.pools.iter().any(|pool| pool.upkeep.repair.is_some());
    if let Some(record) = seen
        .0
        .records
        .get(&fleet.name)
        .filter(|_| may_repair && plan.is_leading && !phase.is_trouble())
        && let Some(pool) = observe_pools(intent, record, seen, (now, now))
            .0
            .iter()
            .find(|pool| pool.repairs_stopped)
    {
        phase = FleetPhase::Held(PoolHold::RepairsStopped {
            pool: pool.goal.pool.name.clone(),
        });
    }
    // The machines may all be right while a pod that was moved is still down.
    if phase == FleetPhase::Settled {
        let in_state = |state| status.pools.iter().filter(move |pool| pool.state == state);
        let is_listed = |name: &PoolName| fleet.pools.iter().any(|pool| pool.name == *name);
        let awaited = Vec::from_iter(
            in_state(PoolState::Rolling)
                .map(|pool| pool.name.clone())
                .filter(is_listed),
        );
        match in_state(PoolState::Blocked).next() {
            Some(pool) => phase = FleetPhase::Held(PoolHold::Blocked(pool.notes.join(" "))),
            None if !awaited.is_empty() => phase = FleetPhase::Changing(awaited),
            None => {}
        }
    }
    shared.publish(
        &fleet.name,
        Report {
            revision: plan.revision,
            phase,
            pools: status.pools,
        },
    );
}

pub(super) struct RunSink<'a> {
    shared: &'a SharedState,
    inbox: &'a Inbox,
    plan: &'a ReconcilePlan,
    phase: FleetPhase,
    plan_basis: Option<Record>,
    is_outdated: bool,
    caller: CallRunner,
    /// Only a change is told of.
    notifier: Option<Notifier>,
}

impl<'a> RunSink<'a> {
    /// `record` is the one that the run starts from.
    pub(super) fn new(
        shared: &'a SharedState,
        inbox: &'a Inbox,
        plan: &'a ReconcilePlan,
        phase: FleetPhase,
        record: &Record,
    ) -> RunSink<'a> {
        let fleet = &plan.proposal.fleet;
        let subject = format!("serve, Fleet {}", fleet.name);
        RunSink {
            caller: CallRunner::new(plan.urls.clone(), Some(fleet.name.clone())),
            notifier: plan
                .is_change()
                .then(|| Notifier::start(&fleet.notify, &plan.urls, subject, crate::note)),
            shared,
            inbox,
            plan,
            phase,
            plan_basis: plan_basis(Some(record)),
            is_outdated: false,
        }
    }
}

impl EventSink for RunSink<'_> {
    fn event(&mut self, _elapsed: Duration, event: &Event) {
        // A run that gives way to the next has not been interrupted, as people see it.
        let is_noise =
            matches!(event, Event::Interrupted) && !self.shared.is_stopping() && self.hands_over()
                || matches!(
                    event,
                    Event::Paused
                        | Event::Finished {
                            evictions: 0,
                            launched: 0,
                            removed: 0
                        }
                );
        if let Some(notifier) = self.notifier.as_ref().filter(|_| !is_noise) {
            notifier.tell(event, || text::sentence(event));
        }
        if !is_noise {
            self.shared.log(
                &self.plan.proposal.fleet.name,
                LogEntry::Event(event.clone()),
            );
        }
    }

    fn observed(&mut self, state: &ClusterState, inventory: &Inventory, now: Time) {
        let plan = self.plan;
        show(self.shared, plan, &self.phase, (state, inventory), now);
        let record = state.records.get(&plan.proposal.fleet.name);
        self.is_outdated = plan.has_a_window_moved(now)
            || match plan.is_change() {
                true if record.is_some_and(|record| record.paused) => {
                    self.notifier.iter().for_each(|notifier| {
                        notifier.tell(&Event::Paused, || text::sentence(&Event::Paused))
                    });
                    true
                }
                true => false,
                // A busy autoscaler can keep such a run going for ever.
                false => plan.until <= now || plan_basis(record) != self.plan_basis,
            };
    }

    fn sentence(&self, event: &Event) -> Option<String> {
        Some(text::sentence(event))
    }

    fn description(&self) -> Option<Description> {
        let Proposal {
            fleet, prepared, ..
        } = &self.plan.proposal;
        self.plan.is_change().then(|| Description {
            what: format!("serve Fleet {}", fleet.name),
            nodes: prepared
                .pools
                .iter()
                .map(|pool| pool.removes.len() as u32)
                .sum(),
            estimated_seconds: self.plan.estimated_seconds,
        })
    }

    fn caller(&mut self) -> Option<&mut dyn Caller> {
        Some(&mut self.caller)
    }

    fn wants_stop(&self) -> bool {
        self.is_outdated
            || self.shared.is_stopping()
            || !self.shared.is_leading()
            || self.inbox.revision() != Some(self.plan.revision)
    }

    fn hands_over(&self) -> bool {
        self.inbox.revision().is_some() && (self.inbox.has_successor || !self.shared.is_stopping())
    }
}
