//! One run, from its first look to its last clean-up.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use remuda_core::cloud::{CloudStep, Inventory};
use remuda_core::decide::{Decision, End, Memory, Observed, Task, Wait, decide, release};
use remuda_core::event::{Event, Headway};
use remuda_core::finding::Blocker;
use remuda_core::intent::foreign_machines;
use remuda_core::model::{Node, NodeEdit, Stage};
use remuda_core::step::ClusterStep;
use remuda_core::time::{Time, spell};

use crate::premise::{Ground, Premise};
use crate::{Audience, Backend, Cluster, Fault, Fence};

/// How long calls may keep failing, or keep having no effect, before the run fails.
const LONGEST_TROUBLE: Duration = Duration::from_secs(5 * 60);
const RETRY_PAUSE: Duration = Duration::from_secs(1);
/// A decision's backend steps are taken for this long at most. Then the rest are decided afresh.
const DECISION_LIFE: Duration = Duration::from_secs(2);
/// The least time between two reports of what is being waited for.
const WAIT_REPORTS: Duration = Duration::from_secs(20);
/// This many decisions in a row that move no pod and no machine are a loop.
const MOST_IDLE_ROUNDS: u32 = 1000;
/// How long a run that is ending tries to lift its cordons. An API server restarts in less.
const RELEASE_PATIENCE: Duration = Duration::from_secs(30);

/// How a run ended.
#[derive(Debug, Clone, PartialEq)]
pub enum Outcome {
    Done,
    Blocked(Vec<Blocker>),
    Interrupted,
    Failed(String),
}

/// Carries out a task. For a Fleet, its record must be stored already. Also returns when something last moved.
pub fn run<'a>(
    task: &'a Task,
    cluster: &'a mut dyn Cluster,
    mut backend: Option<&'a mut dyn Backend>,
    audience: &'a mut dyn Audience,
) -> (Outcome, Time) {
    backend.iter_mut().for_each(|it| it.guard(cluster.fence()));
    let started = cluster.now();
    let mut run = Run {
        task,
        cluster,
        backend,
        audience,
        started,
        memory: Memory::new(started),
        listing: None,
        mended_for: None,
        trouble: None,
        noticed: HashSet::new(),
        server_steps: HashMap::new(),
        wait_reported: None,
        totals: Totals::default(),
    };
    let outcome = match run.work() {
        Ok(Outcome::Done) => Outcome::Done,
        Ok(Outcome::Interrupted) if run.audience.hands_over() => Outcome::Interrupted,
        Err(Fault::LeaseLost(cause)) => Outcome::Failed(cause),
        stopped => run.clean_up(stopped.unwrap_or_else(|fault| Outcome::Failed(fault.to_string()))),
    };
    if let Some(backend) = &mut run.backend {
        backend.conclude(outcome == Outcome::Done);
        backend.guard(Fence::default());
    }
    let Totals { evictions, launched, removed } = run.totals;
    run.report(&match &outcome {
        Outcome::Done => Event::Finished { evictions, launched, removed },
        Outcome::Blocked(blockers) => Event::Blocked { blockers: blockers.clone() },
        Outcome::Interrupted => Event::Interrupted,
        Outcome::Failed(error) => Event::Failed { error: error.clone() },
    });
    (outcome, run.memory.last_progress())
}

struct Run<'a> {
    task: &'a Task,
    cluster: &'a mut dyn Cluster,
    backend: Option<&'a mut dyn Backend>,
    audience: &'a mut dyn Audience,
    started: Time,
    memory: Memory,
    listing: Option<Listing>,
    /// The groups that there were when the backend last mended what they need.
    mended_for: Option<Vec<String>>,
    /// Since when calls have been failing.
    trouble: Option<Time>,
    noticed: HashSet<String>,
    /// The step that was last reported for each server.
    server_steps: HashMap<String, String>,
    wait_reported: Option<Time>,
    totals: Totals,
}

struct Listing {
    inventory: Arc<Inventory>,
    foreign: Vec<String>,
    good_until: Time,
}

#[derive(Clone, Copy, Default)]
struct Totals {
    evictions: u32,
    launched: u32,
    removed: u32,
}

/// The steps of one decision.
#[derive(Default, PartialEq)]
struct Steps {
    cluster: Vec<ClusterStep>,
    cloud: Vec<CloudStep>,
}

impl Steps {
    fn move_something(&self) -> bool {
        let edits_only = self.cluster.iter().all(|step| matches!(step, ClusterStep::EditNode { .. }));
        !edits_only || self.cloud.iter().any(|step| matches!(step, CloudStep::Remove { .. } | CloudStep::Tidy { .. }))
    }
}

impl Run<'_> {
    fn work(&mut self) -> Result<Outcome, Fault> {
        let (mut of_survey, mut of_interim, mut idle_rounds) = (Steps::default(), Steps::default(), 0);
        while !self.audience.wants_stop() {
            let mut decision = match self.observe_and_decide() {
                Ok(decision) => decision,
                Err(fault) => {
                    self.endure(fault)?;
                    continue;
                }
            };
            let (end, wake, acts) = (decision.end.take(), decision.wake, decision.has_steps());
            let (is_interim, rests) = (decision.is_interim, decision.rests);
            let previous = if is_interim { &mut of_interim } else { &mut of_survey };
            match self.act(decision) {
                // A step that succeeds and is then decided again has had no effect.
                Ok(steps) if steps == *previous && steps != Steps::default() => {
                    self.endure(Fault::Conflict("a change was accepted, but does not show".to_owned()))?;
                    continue;
                }
                Ok(steps) => (*previous, self.trouble) = (steps, None),
                Err(fault) => {
                    self.endure(fault)?;
                    continue;
                }
            }
            if acts || !is_interim {
                idle_rounds = if acts && !previous.move_something() { idle_rounds + 1 } else { 0 };
            }
            if idle_rounds > MOST_IDLE_ROUNDS {
                return Err(Fault::Fatal("nodes keep being edited to no end; is something undoing the edits?".into()));
            }
            match end {
                Some(End::Done) => return Ok(Outcome::Done),
                Some(End::Blocked(blockers)) => return Ok(Outcome::Blocked(blockers)),
                None if acts && !rests => {}
                None => {
                    let next_listing = self.listing.as_ref().filter(|_| !rests).map(|listing| listing.good_until);
                    let until = wake.into_iter().chain(next_listing).min();
                    self.cluster.wait(until.unwrap_or(self.cluster.now() + RETRY_PAUSE));
                }
            }
        }
        Ok(Outcome::Interrupted)
    }

    fn observe_and_decide(&mut self) -> Result<Decision, Fault> {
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
        let state = self.cluster.state();
        let mut decision = decide(self.task, Observed { state, inventory: &inventory, memory: &self.memory, now });
        self.memory.decided(&mut decision);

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
    fn inventory(&mut self) -> Result<Arc<Inventory>, Fault> {
        let (Some(backend), Task::Apply(intent)) = (self.backend.as_deref_mut(), self.task) else {
            return Ok(Arc::default());
        };
        let Some(interval) = backend.poll_interval() else { return backend.list(&[]) };
        let foreign = foreign_machines(intent.goals.iter().map(|goal| &goal.pool), &intent.fleet, self.cluster.state());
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

    /// Takes a decision's steps, and returns those that worked.
    fn act(&mut self, decision: Decision) -> Result<Steps, Fault> {
        let began = self.cluster.now();
        let grounds = Vec::from_iter(decision.cloud.iter().map(|(step, _)| Ground::of(step, self.cluster.state())));
        let awaits_launch =
            !decision.has_steps() && decision.waits.iter().any(|wait| matches!(wait, Wait::Launch { .. }));
        if let Some(backend) = self.backend.as_deref_mut().filter(|_| awaits_launch) {
            backend.relaunch()?;
        }
        if let Some((record, events)) = &decision.record {
            self.cluster.save(record)?;
            events.iter().for_each(|event| self.report(event));
        }
        let (mut done, mut worst) = (Steps::default(), None);
        let (steps, events): (Vec<_>, Vec<_>) = decision.cluster.into_iter().unzip();
        let results = if steps.is_empty() { Vec::new() } else { self.cluster.perform(&steps) };
        let now = self.cluster.now();
        for ((step, event), result) in steps.into_iter().zip(events).zip(results) {
            match (result, &step) {
                (Ok(()), _) => {
                    self.memory.performed(&step, now);
                    event.iter().for_each(|event| self.report(event));
                    done.cluster.push(step);
                }
                (Err(Fault::Refused(why) | Fault::Transient(why)), ClusterStep::Evict(eviction)) => {
                    self.memory.refused(&eviction.uid, why, now);
                }
                (Err(fault), _) => worst = worst.filter(ends_the_run).or(Some(fault)),
            }
        }
        if let Some(fault) = worst.take_if(|fault| ends_the_run(fault)) {
            return Err(fault);
        }
        let mut has_all_nodes = false;
        for (index, ((step, event), ground)) in decision.cloud.into_iter().zip(grounds).enumerate() {
            // This also finds out whether the Lease is still ours.
            self.cluster.refresh()?;
            if index > 0 && (self.cluster.now() - began > DECISION_LIFE || self.audience.wants_stop()) {
                break;
            }
            self.listing = None;
            let Some(backend) = self.backend.as_deref_mut() else { break };
            let confirmed = ground.map_or(Ok(()), |it| it.confirm(self.cluster, &mut has_all_nodes));
            match confirmed.and_then(|()| backend.perform(&step)) {
                Ok(()) => {
                    self.memory.performed_in_cloud(&step, self.cluster.now());
                    event.iter().for_each(|event| self.report(event));
                    done.cloud.push(step);
                }
                Err(fault) if ends_the_run(&fault) => return Err(fault),
                Err(fault) => worst = Some(fault),
            }
        }
        worst.map_or(Ok(done), Err)
    }

    /// Sits out a fault that may pass. Returns it if it cannot, or has not for too long.
    fn endure(&mut self, fault: Fault) -> Result<(), Fault> {
        if ends_the_run(&fault) {
            return Err(fault);
        }
        let (now, error) = (self.cluster.now(), fault.to_string());
        let earlier = self.trouble;
        let since = *self.trouble.get_or_insert(now);
        if now - since >= LONGEST_TROUBLE {
            return Err(Fault::Fatal(format!("gave up after {}: {error}", spell(LONGEST_TROUBLE))));
        }
        self.listing = None;
        self.memory.doubt();
        // A first conflict only means that someone else was quicker.
        if earlier.is_some() || !matches!(fault, Fault::Conflict(_)) {
            // A brief fault is told of once, and a lasting one as often as any other wait.
            let lasts = now - since.max(self.wait_reported.unwrap_or(since)) >= WAIT_REPORTS;
            if self.noticed.insert(error.clone()) || lasts {
                self.wait_reported = if lasts { Some(now) } else { self.wait_reported };
                self.report(&Event::Retrying { error });
            }
            self.pause(RETRY_PAUSE.max((now - since) / 10), |run| run.audience.wants_stop());
        }
        Ok(())
    }

    fn pause(&mut self, span: Duration, is_cut_short: fn(&Self) -> bool) {
        let until = self.cluster.now() + span;
        while self.cluster.now() < until && !is_cut_short(self) {
            self.cluster.wait(until);
            // Unread changes would end every wait at once.
            _ = self.cluster.refresh();
        }
    }

    /// Lifts the run's own cordons and labels. If that fails, so has the run.
    fn clean_up(&mut self, outcome: Outcome) -> Outcome {
        let deadline = self.cluster.now() + RELEASE_PATIENCE;
        let last_error = loop {
            self.listing = None;
            let released = self.cluster.refresh().and_then(|()| {
                let inventory = self.inventory();
                self.act(release(self.task, self.cluster.state(), inventory.as_deref().ok()))?;
                // Only a listing tells whether the machine of a node that was to be removed lives on.
                let actor = self.task.actor();
                let is_in_doubt =
                    self.cluster.state().nodes().any(|(_, it)| it.stage_for(&actor) == Some(Stage::Removing));
                if is_in_doubt { inventory.map(drop) } else { Ok(()) }
            });
            match released {
                Ok(()) => return outcome,
                Err(fault) if ends_the_run(&fault) || self.cluster.now() >= deadline => break fault.to_string(),
                // A request to stop is often why we are here.
                Err(_) => self.pause(RETRY_PAUSE, |_| false),
            }
        };
        let cause = if let Outcome::Failed(cause) = outcome { cause } else { last_error };
        Outcome::Failed(format!("{cause}; some nodes may still be cordoned until the next run"))
    }

    fn report(&mut self, event: &Event) {
        match event {
            Event::Evicted { .. } => self.totals.evictions += 1,
            Event::Launching { count, .. } => self.totals.launched += count,
            Event::Terminating { .. } => self.totals.removed += 1,
            _ => {}
        }
        self.audience.event(self.cluster.now() - self.started, event);
    }
}

fn ends_the_run(fault: &Fault) -> bool {
    matches!(fault, Fault::Fatal(_) | Fault::LeaseLost(_))
}
