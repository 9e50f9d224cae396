//! `--exec`: whatever befalls the run, each node gets the command once, when it is empty.

use std::cell::RefCell;
use std::time::Duration;

use remuda_conformance::{Weather, for_each_write, for_seeds};
use remuda_engine::{Caller, Cluster, EventSink, Fault, Fence, Outcome, begin_roll, run};
use remuda_model::amount::Amount;
use remuda_model::checks::{Call, Occasion};
use remuda_model::event::Event;
use remuda_model::fleet::{Confidential, DrainPolicy};
use remuda_model::record::Record;
use remuda_model::state::ClusterState;
use remuda_model::step::ClusterStep;
use remuda_model::time::Time;
use remuda_planner::decide::{InPlaceRequest, Task};
use remuda_planner::roll::{Choice, Unfinished, plan_in_place, unfinished};
use remuda_sim::RehearsedCommands;
use remuda_testbed::build;
use serde_json::Value;

use crate::cluster::{Machines, Stormy};

struct Servers(usize);

impl Machines for Servers {
    fn nodes(&self) -> Vec<Value> {
        (0..self.0)
            .map(|number| build::node(&format!("n{number}")).build())
            .collect()
    }
}

/// Notes the node of each command.
struct Shell<'a>(RehearsedCommands, &'a RefCell<Vec<String>>, Weather);

impl Caller for Shell<'_> {
    fn start(&mut self, call: &Call, now: Time) {
        if self.2.fence().check().is_ok() {
            self.1.borrow_mut().extend(call.occasion.node.clone());
            self.0.start(call, now);
        }
    }

    fn ended(&mut self, now: Time) -> Vec<(Occasion, Result<(), String>)> {
        self.0.ended(now)
    }

    fn next_look(&self, now: Time) -> Time {
        self.0.next_look(now)
    }
}

impl EventSink for Shell<'_> {
    fn event(&mut self, _: Duration, _: &Event) {}

    fn caller(&mut self) -> Option<&mut dyn Caller> {
        Some(self)
    }
}

/// Looks at the nodes whose commands have begun, whenever time is about to pass.
struct Watched<'a> {
    cluster: Stormy<Servers>,
    commands: &'a RefCell<Vec<String>>,
    seen: usize,
    most_cordoned: usize,
}

impl Cluster for Watched<'_> {
    fn now(&self) -> Time {
        self.cluster.now()
    }

    fn refresh(&mut self) -> Result<(), Fault> {
        self.cluster.refresh()
    }

    fn state(&self) -> &ClusterState {
        self.cluster.state()
    }

    fn fence(&self) -> Fence {
        self.cluster.fence()
    }

    fn perform(&mut self, steps: &[ClusterStep]) -> Vec<Result<(), Fault>> {
        self.cluster.perform(steps)
    }

    fn save(&mut self, record: &Record) -> Result<(), Fault> {
        self.cluster.save(record)
    }

    fn wait(&mut self, until: Time) {
        for name in &self.commands.borrow()[self.seen..] {
            let is_shut = self.state().node_named(name).unwrap().1.unschedulable
                && self.cluster.pods_on(name) == 0;
            self.cluster.require(
                is_shut,
                &format!("{name} is cordoned and empty for its command"),
            );
            self.seen += 1;
        }
        self.most_cordoned = self.most_cordoned.max(
            self.state()
                .nodes()
                .filter(|(_, node)| node.unschedulable)
                .count(),
        );
        self.cluster.wait(until);
    }
}

fn play(weather: &Weather, size: usize, at_once: u32) {
    let commands = RefCell::default();
    let mut watched = Watched {
        cluster: Stormy::new(Servers(size), weather),
        commands: &commands,
        seen: 0,
        most_cordoned: 0,
    };
    let request = InPlaceRequest {
        command: Confidential::new("patch"),
        command_timeout: Duration::from_secs(600),
        reboots: false,
        return_timeout: Duration::from_secs(600),
        max_unavailable: Amount::Count(at_once),
        policy: DrainPolicy::default(),
    };
    let mut again = 0;
    weather.set(true);
    for runs in 0.. {
        watched.cluster.require(runs < 100, "the roll ends");
        watched.wait(watched.now() + Duration::from_secs(15));
        let state = watched.state().clone();
        let choice = Choice {
            nodes: state.nodes().map(|(_, node)| node).collect(),
            all: false,
            words: String::new(),
        };
        let plan = |cut| plan_in_place(&state, &choice, &request, cut, watched.now());
        let (mut record, pool, cut_short) = plan(Unfinished::Block);
        if pool.removes.is_empty() && unfinished(&state).is_none() {
            break;
        }
        // A person looks at the nodes, and says how to go on.
        let ran = cut_short
            .iter()
            .flat_map(|blocker| &blocker.node)
            .filter(|node| commands.borrow().contains(node))
            .count();
        if !cut_short.is_empty() {
            let is_done = ran == cut_short.len();
            again += if is_done { 0 } else { ran };
            record = plan(if is_done {
                Unfinished::AssumeDone
            } else {
                Unfinished::Retry
            })
            .0;
        }
        let mut shell = Shell(RehearsedCommands::default(), &commands, weather.clone());
        let outcome = begin_roll(&mut watched, &record, &[]).map(|()| {
            run(
                &Task::InPlace(request.clone()),
                &mut watched,
                None,
                &mut shell,
            )
            .0
        });
        let is_blocked = !weather.revive() && matches!(outcome, Ok(Outcome::Blocked(_)));
        watched
            .cluster
            .require(!is_blocked, &format!("nothing blocks: {outcome:?}"));
    }
    let (cluster, mut ran) = (&watched.cluster, commands.take());
    cluster.require_clean();
    cluster.require(
        ran.len() == size + again,
        &format!("no command is repeated unasked: {ran:?}"),
    );
    ran.sort();
    ran.dedup();
    cluster.require(ran.len() == size, "every node has had it");
    cluster.require(
        (1..=at_once as usize).contains(&watched.most_cordoned),
        "the limit is kept",
    );
}

#[test]
fn a_command_conforms_with_each_fault_at_each_write() {
    for_each_write(|weather| play(weather, 3, 1));
}

#[test]
fn a_command_weathers_storms() {
    for_seeds(0..300, |seed| {
        play(
            &Weather::random(seed),
            2 + seed as usize % 7,
            1 + seed as u32 % 3,
        )
    });
}
