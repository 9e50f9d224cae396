//! Runs a task to its end on a simulated copy, and reports what happened.

use std::cell::RefCell;
use std::rc::Rc;
use std::time::Duration;

use remuda_core::decide::Task;
use remuda_core::event::Event;
use remuda_core::explain::standing_blockers;
use remuda_core::finding::{BlockReason, Blocker};
use remuda_core::pool::survey;
use remuda_core::report::Rehearsal;
use remuda_core::state::NodeId;
use remuda_engine::{Audience, Backend, Cluster, Outcome, run};

use crate::cluster::Simulation;
use crate::trace::Trace;

/// Rehearses a task. For a Fleet, [`Simulation::begin`] comes first. The simulation is left as the task leaves it.
pub fn rehearse(simulation: &mut Simulation, task: &Task) -> Rehearsal {
    let start = simulation.cluster.now();
    let (unknown, final_size) = look_ahead(simulation, task);
    let trace = Rc::new(RefCell::new(Trace::new(task, simulation.cluster.state(), start)));
    trace.borrow_mut().final_size = final_size;
    simulation.cluster.add_witness(trace.clone());

    let mut audience = DrainWatcher { trace: matches!(task, Task::Drain(_)).then_some(&trace) };
    let (outcome, last_progress) = run(task, &mut simulation.cluster, Some(&mut simulation.backend), &mut audience);
    let end = if outcome == Outcome::Done { simulation.cluster.now() } else { last_progress };
    let mut rehearsal = trace.take().into_rehearsal((end - start).as_secs());
    rehearsal.blockers = match outcome {
        Outcome::Done | Outcome::Interrupted => Vec::new(),
        Outcome::Blocked(blockers) => blockers,
        Outcome::Failed(error) => vec![failed(error)],
    };
    // The simulated scheduler placed these pods, but the real one may not.
    let missing: Vec<Blocker> = unknown.into_iter().filter(|it| !rehearsal.blockers.contains(it)).collect();
    rehearsal.blockers.extend(missing);
    rehearsal.completes = rehearsal.blockers.is_empty();
    rehearsal
}

/// The pods to move whose placement cannot be predicted, and how many nodes a Fleet's pools end up with.
fn look_ahead(simulation: &mut Simulation, task: &Task) -> (Vec<Blocker>, Option<u32>) {
    let (state, now) = (simulation.cluster.state(), simulation.cluster.now());
    let unknown = |nodes: Vec<NodeId>, policy| {
        standing_blockers(state, &nodes, policy).into_iter().filter(|blocker| blocker.reason == BlockReason::Unknown)
    };
    match task {
        Task::Drain(request) => {
            let nodes = request.nodes.iter().filter_map(|name| Some(state.node_named(name)?.0));
            (unknown(nodes.collect(), &request.policy).collect(), None)
        }
        Task::Apply(intent) => {
            let (Some(record), Ok(inventory)) = (state.records.get(&intent.fleet), simulation.backend.list(&[])) else {
                return (Vec::new(), None);
            };
            let (pools, _) = survey(intent, record, (state, &inventory), (now, now));
            let blockers = pools.iter().flat_map(|pool| {
                unknown(
                    pool.leaving().filter_map(|member| Some(member.node?.0)).collect(),
                    &pool.goal.pool.rollout.drain,
                )
            });
            (blockers.collect(), Some(pools.iter().map(|pool| pool.launch().map_or(0, |_| pool.size)).sum()))
        }
    }
}

fn failed(error: String) -> Blocker {
    Blocker {
        reason: BlockReason::Unknown,
        pod: None,
        node: None,
        cause: "the rehearsal".to_owned(),
        message: format!("The rehearsal could not finish: {error}."),
        fix: "remuda snapshot > cluster.json  # and report this with the file".to_owned(),
    }
}

struct DrainWatcher<'a> {
    trace: Option<&'a RefCell<Trace>>,
}

impl Audience for DrainWatcher<'_> {
    fn event(&mut self, elapsed: Duration, event: &Event) {
        if let (Some(trace), Event::Drained { node }) = (self.trace, event) {
            trace.borrow_mut().note_drained(node, elapsed.as_secs());
        }
    }
}
