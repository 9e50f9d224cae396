//! One run, from its first look to its last clean-up.

mod act;
mod observe;
mod trouble;

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use remuda_model::cloud::{CloudStep, Inventory};
use remuda_model::event::Event;
use remuda_model::finding::Blocker;
use remuda_model::step::ClusterStep;
use remuda_model::time::Time;
use remuda_planner::decide::{End, Memory, Task};
use remuda_planner::steer::Steering;

use crate::{Audience, Backend, Cluster, Fault, Fence};

const RETRY_PAUSE: Duration = Duration::from_secs(1);
/// The least time between two reports of what is being waited for.
const WAIT_REPORTS: Duration = Duration::from_secs(20);
/// This many decisions in a row that move no pod and no machine are a loop.
const MOST_IDLE_ROUNDS: u32 = 1000;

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
        steering: Steering::default(),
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
    steering: Steering,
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
