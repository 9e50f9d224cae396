//! What every way of replacing machines must do.

use std::time::Duration;

use remuda_conformance::Weather;
use remuda_engine::{Cluster, EventSink, Fault, Outcome, Owner, begin_roll, run};
use remuda_model::amount::Amount;
use remuda_model::event::Event;
use remuda_model::fleet::Rollout;
use remuda_planner::decide::Task;
use remuda_planner::roll::{Choice, Limits, held_nodes, intent_of, plan_replacement, unfinished};
use remuda_provider::Borrower;
use serde_json::Value;

use crate::cluster::{Machines, Stormy};

const MOST_RUNS: usize = 200;

/// A group whose machines are all outdated.
pub(crate) trait Group: Machines {
    /// Starts a process that remembers nothing.
    fn owner(&self) -> Box<dyn Owner>;

    /// All that its owner has set, with its size.
    fn settings(&self) -> Value;

    /// Adds a machine, as an autoscaler would.
    fn scale_up(&mut self);
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Plot {
    Plain,
    /// No new node gets Ready.
    BadCanary,
    /// An autoscaler adds a machine between two runs, once the first old one has gone.
    Autoscaled,
}

impl Plot {
    pub(crate) const ALL: [Plot; 3] = [Plot::Plain, Plot::BadCanary, Plot::Autoscaled];
}

/// It may stop the run at its first removal.
struct Listener {
    stops_at_removal: bool,
    has_removed: bool,
}

impl EventSink for Listener {
    fn event(&mut self, _: Duration, event: &Event) {
        if !matches!(event, Event::Waiting { .. }) {
            println!("{event:?}");
        }
        self.has_removed |= matches!(event, Event::Terminating { .. });
    }

    fn wants_stop(&self) -> bool {
        self.stops_at_removal && self.has_removed
    }
}

/// One process of `remuda roll`.
fn attempt<G: Group>(
    cluster: &mut Stormy<G>,
    surge: u32,
    listener: &mut Listener,
) -> Result<Outcome, Fault> {
    cluster.refresh()?;
    let state = cluster.state().clone();
    let choice = Choice {
        nodes: state.nodes().map(|(_, node)| node).collect(),
        all: false,
        words: String::new(),
    };
    let mut owner = cluster.machines.owner();
    let found = owner.find(&choice.nodes)?;
    let plan = plan_replacement(
        &state,
        unfinished(&state).cloned(),
        &choice,
        &found,
        &Default::default(),
    );
    assert_eq!((plan.refusals, plan.blockers), (vec![], vec![]));
    if plan.pools.is_empty() && unfinished(&state).is_none() {
        return Ok(Outcome::Done);
    }
    let rollout = Rollout {
        join_timeout: Duration::from_secs(180),
        ..Rollout::default()
    };
    let limits = Limits {
        rollout,
        max_surge: Some(Amount::Count(surge)),
    };
    let task = Task::Apply(intent_of(&state, &plan.record, &found, &limits));
    let held = Vec::from_iter(
        held_nodes(&state, &plan.record, &found)
            .iter()
            .map(|node| node.name.clone()),
    );
    begin_roll(cluster, &plan.record, &held)?;
    Ok(run(
        &task,
        cluster,
        Some(&mut Borrower::new(vec![owner], &plan.record)),
        listener,
    )
    .0)
}

/// Panics unless the roll ends as the plot says, with no machine too many, and leaves the group as it was.
pub(crate) fn play(group: impl Group, weather: &Weather, plot: Plot, surge: u32) {
    let mut cluster = Stormy::new(group, weather);
    let (old, settings) = (cluster.running.clone(), cluster.machines.settings());
    cluster.spoils_new_nodes = plot == Plot::BadCanary;
    let mut listener = Listener {
        stops_at_removal: plot == Plot::Autoscaled,
        has_removed: false,
    };
    let (mut added, mut crashes) = (0, 0);

    weather.set(true);
    for runs in 0.. {
        cluster.require(runs < MOST_RUNS, "the roll ends");
        let outcome = attempt(&mut cluster, surge, &mut listener);
        let has_crashed = weather.revive();
        crashes += usize::from(has_crashed);
        // A dead run's Lease takes 15 seconds to lapse.
        let lapse = cluster.now() + Duration::from_secs(15);
        while cluster.now() < lapse {
            cluster.wait(lapse);
        }
        if listener.wants_stop() {
            listener.stops_at_removal = false;
            cluster.machines.scale_up();
            added = 1;
        }
        let is_over = unfinished(cluster.state()).is_none() && cluster.joined != old;
        match outcome {
            _ if is_over => break,
            Ok(Outcome::Interrupted) | Err(Fault::Transient(_) | Fault::Conflict(_)) => {}
            Ok(Outcome::Failed(fault)) if !matches!(fault.root_cause(), Fault::Fatal(_)) => {}
            other => cluster.require(
                has_crashed,
                &format!("only a fault ends a run early, and this is {other:?}"),
            ),
        }
    }
    // In one shared size, a launch that was noted and then failed cannot be told from the autoscaler's.
    let is_ambiguous = weather.has_struck() && cluster.machines.owner().way() != "karpenter";
    weather.set(false);
    (0..4).for_each(|_| cluster.wait(cluster.now() + Duration::from_secs(5)));
    cluster.require_clean();
    let launched = cluster.joined.len() - old.len();
    if is_ambiguous && launched == old.len() {
        added = 0;
    }
    if plot == Plot::BadCanary {
        cluster.require(
            cluster.running == old,
            &format!("just the old machines run: {:?}", cluster.running),
        );
        // A run gives up a machine that was overdue before it began, and tries one of its own.
        cluster.require(
            launched <= 1 + crashes,
            &format!("each run launches one canary at most: {launched}"),
        );
    } else {
        cluster.require(cluster.running.is_disjoint(&old), "no old machine runs");
        let counts = (launched, cluster.running.len());
        cluster.require(
            counts == (old.len() + added, old.len() + added),
            &format!("each was replaced once: {counts:?}"),
        );
        cluster.require(
            cluster
                .state()
                .nodes()
                .all(|(_, node)| !node.do_not_disrupt),
            "no node is held",
        );
        let mut second = Listener {
            stops_at_removal: false,
            has_removed: false,
        };
        assert_eq!(attempt(&mut cluster, surge, &mut second), Ok(Outcome::Done));
        cluster.require(
            cluster.joined.len() == old.len() + launched,
            "a second roll replaces nothing",
        );
    }
    cluster.require(
        cluster.most_running <= old.len() + added + surge as usize,
        "the surge is kept",
    );
    let mut now = cluster.machines.settings();
    now["size"] = (now["size"].as_u64().unwrap() - added as u64).into();
    assert_eq!(now, settings, "{}", weather.story());
}
