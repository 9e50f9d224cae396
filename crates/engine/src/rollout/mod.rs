//! The operation that applies a Fleet or drains nodes: all that feeds `decide`, and takes its steps.

mod act;
mod clean_up;
mod observe;
mod pace;
mod precondition;

use std::collections::HashMap;
use std::sync::Arc;

use remuda_model::cloud::{CloudStep, Inventory};
use remuda_model::ids::{GroupId, MachineId};
use remuda_model::step::ClusterStep;
use remuda_model::time::Time;
use remuda_planner::decide::{End, Memory, Task};
use remuda_planner::steer::Steering;

use self::pace::RateLimit;
use crate::{Backend, Cluster, EventSink, Fault, Fence, Next, Operation, Outcome, Run, drive};

/// This many decisions in a row that move no pod and no machine are a loop.
const MOST_IDLE_ROUNDS: u32 = 1000;

/// Carries out a task. For a Fleet, its record must be stored already. Also returns when something last moved.
pub fn run<'a>(
    task: &Task,
    cluster: &'a mut dyn Cluster,
    backend: Option<&'a mut dyn Backend>,
    sink: &'a mut dyn EventSink,
) -> (Outcome, Time) {
    let mut rollout = TaskRun::new(task.clone(), cluster, backend);
    let outcome = drive(&mut rollout, cluster, sink);
    (outcome, rollout.memory.last_progress())
}

/// A task under way. Another operation may drive one as a part of itself.
pub struct TaskRun<'a> {
    task: Task,
    backend: Option<&'a mut dyn Backend>,
    memory: Memory,
    steering: Steering,
    listing: Option<LastListing>,
    /// The groups when the backend last ensured their prerequisites, each with what it was busy with.
    ensured_for: Option<Vec<(GroupId, Option<String>)>>,
    /// The step that was last reported for each server.
    server_steps: HashMap<MachineId, String>,
    rate_limit: RateLimit,
    previous: Steps,
    idle_rounds: u32,
}

struct LastListing {
    inventory: Arc<Inventory>,
    foreign: Vec<MachineId>,
    good_until: Time,
}

/// The steps of one decision.
#[derive(Default, PartialEq)]
struct Steps {
    cluster: Vec<ClusterStep>,
    cloud: Vec<CloudStep>,
}

impl Steps {
    fn move_something(&self) -> bool {
        let edits_only = self
            .cluster
            .iter()
            .all(|step| matches!(step, ClusterStep::EditNode { .. }));
        !edits_only
            || self.cloud.iter().any(|step| {
                matches!(
                    step,
                    CloudStep::Remove { .. } | CloudStep::GarbageCollect { .. }
                )
            })
    }
}

impl<'a> TaskRun<'a> {
    pub fn new(
        task: Task,
        cluster: &dyn Cluster,
        mut backend: Option<&'a mut dyn Backend>,
    ) -> TaskRun<'a> {
        backend
            .iter_mut()
            .for_each(|backend| backend.guard(cluster.fence()));
        TaskRun {
            task,
            backend,
            memory: Memory::new(cluster.now()),
            steering: Steering::default(),
            listing: None,
            ensured_for: None,
            server_steps: HashMap::new(),
            rate_limit: RateLimit::default(),
            previous: Steps::default(),
            idle_rounds: 0,
        }
    }
}

impl<'a> Operation<'a> for TaskRun<'_> {
    fn round(&mut self, run: &mut Run<'a>) -> Result<Next, Fault> {
        let began = run.cluster.now();
        if let Some(until) = self.rate_limit.delay(began) {
            // Unread changes would end the wait at once.
            run.cluster.refresh()?;
            return Ok(Next::Wait(Some(until)));
        }
        let mut decision = self.observe_and_decide(run)?;
        self.rate_limit.spend(decision.machines, began);
        let end = decision.end.take();
        let wake = decision.wake;
        let acts = decision.has_steps();
        let steps = self.act(run, decision)?;
        if steps == self.previous && steps != Steps::default() {
            return Err(Fault::NoEffect);
        }
        self.idle_rounds = if acts && !steps.move_something() {
            self.idle_rounds + 1
        } else {
            0
        };
        self.previous = steps;
        if self.idle_rounds > MOST_IDLE_ROUNDS {
            return Err(Fault::EditLoop);
        }
        if end.is_some()
            && let Some(timings) = self.memory.timings(run.cluster.state())
        {
            run.cluster.save_timings(&timings);
        }
        Ok(match end {
            Some(End::Done) => Next::End(Outcome::Done),
            Some(End::Blocked(blockers)) => Next::End(Outcome::Blocked(blockers)),
            None if acts => Next::Now,
            None => {
                let next_listing = self.listing.as_ref().map(|listing| listing.good_until);
                Next::Wait(wake.into_iter().chain(next_listing).min())
            }
        })
    }

    fn invalidate(&mut self) {
        self.listing = None;
        // The loop's backoff sets the pace now.
        self.rate_limit = RateLimit::default();
    }

    fn clean_up(&mut self, run: &mut Run<'a>, outcome: &Outcome) -> Result<(), Fault> {
        self.release_nodes(run, outcome)
    }

    fn conclude(&mut self, outcome: &Outcome) {
        if let Some(backend) = &mut self.backend {
            backend.conclude(*outcome == Outcome::Done);
            backend.guard(Fence::default());
        }
    }
}
