//! A run's look at the cluster and the backend, and the decision that follows from it.

use std::sync::Arc;

use remuda_model::api::{Node, NodeEdit, Stage};
use remuda_model::cloud::Inventory;
use remuda_model::event::{Event, Headway};
use remuda_model::step::ClusterStep;
use remuda_model::time::Time;
use remuda_planner::decide::{Decision, End, Observed, Task, Wait, decide};
use remuda_planner::intent::foreign_machines;

use super::{Listing, Run, WAIT_REPORTS};
use crate::Fault;
use crate::premise::Premise;

impl Run<'_> {
    pub(super) fn observe_and_decide(&mut self) -> Result<Decision, Fault> {
        self.cluster.refresh()?;
        // A newer release may steer without the Lease.
        if let Task::Apply(intent) = self.task
            && let Some(record) = self.cluster.state().unreadable_records.get(&intent.fleet)
        {
            return Err(Fault::Fatal(record.to_string()));
        }
        let mut now = self.cluster.now();
        // Neither a drain nor a decision between surveys reads it.
        let mut inventory = Arc::default();
        let surveys =
            matches!(self.task, Task::Apply(intent) if self.memory.needs_survey(intent, self.cluster.state(), now));
        if surveys {
            self.memory.doubt();
            inventory = self.inventory()?;
            now = self.cluster.now();
            self.audience.observed(self.cluster.state(), &inventory, now);
            self.report_servers(&inventory);
        }
        let paused = match self.task {
            Task::Apply(intent) => self.cluster.state().records.get(&intent.fleet).is_some_and(|record| record.paused),
            Task::Drain(_) => false,
        };
        if self.memory.tick(now, paused) {
            self.report(if paused { &Event::Paused } else { &Event::Resumed });
        }
        if surveys && !paused {
            self.mend(&inventory)?;
        }
        if let Task::Apply(intent) = self.task
            && let Some(record) = self.cluster.state().records.get(&intent.fleet)
        {
            self.steering.follow(record).map_err(|went_back| Fault::Fatal(went_back.to_string()))?;
        }
        self.memory.observe(self.task, self.cluster.state());
        let mut decision = self.decide(&inventory, now);
        if decision.gives_up() && self.read_events() {
            decision = self.decide(&inventory, now);
        }
        let state = self.cluster.state();
        self.memory.decided(&mut decision, state);

        let waiting =
            Wait::most_pressing(&decision.waits).filter(|_| !decision.has_steps()).map(|wait| wait.phrase(state));
        self.confirm_emptied(&decision)?;
        for notice in std::mem::take(&mut decision.notices) {
            if self.noticed.insert(format!("{notice:?}")) {
                self.report(&notice);
            }
        }
        if let (Some(reason), Some(deadline)) = (&waiting, decision.deadline)
            && self.wait_reported.is_none_or(|last| last + WAIT_REPORTS <= now)
        {
            self.wait_reported = Some(now);
            self.report(&Event::Waiting { reason: reason.clone(), seconds_left: (deadline - now).as_secs() });
        }
        self.audience.headway(&Headway { evictions: self.totals.evictions, waiting, ..decision.headway.clone() });
        Ok(decision)
    }

    fn decide(&self, inventory: &Inventory, now: Time) -> Decision {
        decide(self.task, Observed { state: self.cluster.state(), inventory, memory: &self.memory, now })
    }

    /// Asks the cluster why moved pods are not ready. Returns whether it has said anything.
    fn read_events(&mut self) -> bool {
        let subjects = self.memory.event_subjects(self.cluster.state()).into_iter();
        let newest = subjects.filter_map(|it| {
            let event = self.cluster.warning_events(&it.namespace, &it.kind, &it.name).into_iter().next()?;
            Some((it, event))
        });
        self.memory.events = newest.collect();
        !self.memory.events.is_empty()
    }

    /// Whoever hears that a node is drained may switch it off, and a `NoExecute` taint throws out any pod that was
    /// missed. So both come only after a look at the source.
    fn confirm_emptied(&mut self, decision: &Decision) -> Result<(), Fault> {
        let (state, is_last) = (self.cluster.state(), decision.end == Some(End::Done));
        let news = decision.notices.iter().filter_map(|notice| match notice {
            Event::Drained { node } if is_last || !self.noticed.contains(&format!("{notice:?}")) => {
                state.node_named(node)
            }
            _ => None,
        });
        let cleared = decision.cluster.iter().filter_map(|(step, _)| {
            let ClusterStep::EditNode { name, edits, .. } = step else { return None };
            let is_clearing = |node: &Node| node.marks.as_ref().is_some_and(|it| it.stage == Stage::Clearing);
            let dresses = edits.iter().any(|edit| matches!(edit, NodeEdit::Dress { .. }));
            state.node_named(name).filter(|(_, node)| dresses && is_clearing(node))
        });
        let premises = Vec::from_iter(news.chain(cleared).map(|node| Premise::of(state, node)));
        if premises.is_empty() { Ok(()) } else { Premise::confirm(&premises, self.cluster) }
    }

    /// Says what has become of the Fleet's servers, and which of them wait for a person.
    fn report_servers(&mut self, inventory: &Inventory) {
        for server in inventory.servers.iter().flatten().filter(|it| it.pool.is_some()) {
            let set_aside = server.set_aside.as_ref().map(|it| format!("set aside: {}", it.cause));
            let step = set_aside.or(server.step.clone()).unwrap_or_default();
            if self.server_steps.insert(server.id.clone(), step.clone()).as_ref() != Some(&step) && !step.is_empty() {
                let what = format!("Server {}: {step}", server.id);
                self.report(&Event::Step { step: if server.needs_hand { "needs-hand" } else { "server" }, what });
            }
        }
    }

    /// Has the backend mend what the pools need: at first, and whenever a group has come or gone, which can undo it.
    fn mend(&mut self, inventory: &Inventory) -> Result<(), Fault> {
        let (Some(backend), Task::Apply(intent)) = (self.backend.as_deref_mut(), self.task) else { return Ok(()) };
        let own = inventory.groups.iter().filter(|group| group.owned.is_some());
        let groups: Vec<String> = own.map(|group| format!("{} {:?}", group.id, group.busy)).collect();
        if self.mended_for.as_ref() == Some(&groups) {
            return Ok(());
        }
        let mended = backend.mend(&intent.targets(self.cluster.state()))?;
        self.mended_for = Some(groups);
        mended.into_iter().for_each(|what| self.report(&Event::Mended { what }));
        // Mending takes time, as listing does.
        self.cluster.refresh()
    }

    /// The backend's machines, listed again if the last listing is old or lacks a foreign node.
    pub(super) fn inventory(&mut self) -> Result<Arc<Inventory>, Fault> {
        let (Some(backend), Task::Apply(intent)) = (self.backend.as_deref_mut(), self.task) else {
            return Ok(Arc::default());
        };
        let Some(interval) = backend.poll_interval() else { return backend.list(&[]) };
        let foreign = foreign_machines(intent.goals.iter().map(|goal| &goal.pool), self.cluster.state());
        let now = self.cluster.now();
        if let Some(listing) = self.listing.as_ref().filter(|it| now < it.good_until && it.foreign == foreign) {
            return Ok(Arc::clone(&listing.inventory));
        }
        let inventory = backend.list(&foreign)?;
        let good_until = self.cluster.now() + interval;
        self.listing = Some(Listing { inventory: Arc::clone(&inventory), foreign, good_until });
        // Listing takes time, and what is decided next rests on the pods as they are now.
        self.cluster.refresh()?;
        Ok(inventory)
    }
}
