//! The phases and steps of `decide`, each on one picture of a cluster.

use std::collections::BTreeSet;
use std::time::Duration;

use super::phase::{CanaryFailure, Phase, Slot, assign_slots};
use super::{Decision, End, Memory, Observed, Task, Wait, decide, termination};
use crate::fixture::{Fixture, cluster, max_unavailable, node};
use crate::intent::{Existing, Intent, Options, choose_targets};
use crate::pool::{ObservedPool, Suspension, observe_pools};
use remuda_model::amount::Amount;
use remuda_model::api::{Node, NodeEdit, Stage};
use remuda_model::cloud::{CloudStep, Group, Inventory, LookUp, Machine, Owned};
use remuda_model::fleet::{Fleet, Pool, Size};
use remuda_model::generation::Pins;
use remuda_model::record::{Canary, FailedGeneration, PoolRecord};
use remuda_model::state::ClusterState;
use remuda_model::step::ClusterStep;
use remuda_model::time::Time;
use remuda_provider::Registry;

const FLEET: &str = "shop";
const NOW: Time = Time(100_000);

/// A Fleet in the zone `a`. A step has no effect on it unless a test carries that out.
struct Scenario {
    intent: Intent,
    state: ClusterState,
    inventory: Inventory,
    memory: Memory,
}

fn pool(name: &str, size: u32) -> Pool {
    let mut pool = Pool {
        name: name.into(),
        ..Pool::default()
    };
    pool.settings.size = Size::Fixed(size);
    pool.settings.zones = vec!["a".into()];
    pool.rollout.max_surge = Amount::Count(1);
    pool
}

impl Scenario {
    fn new(pools: Vec<Pool>) -> Scenario {
        let mut state = cluster(&[]);
        let inventory = Inventory::default();
        let fleet = Fleet {
            name: FLEET.into(),
            pools,
            ..Fleet::default()
        };
        let existing = Existing {
            state: &state,
            inventory: &inventory,
            candidates: &[],
            cluster_version: Some("1.34"),
        };
        let pins = Pins {
            subnets: [("a".to_owned(), Vec::new())].into(),
            ..Pins::default()
        };
        let found = LookUp {
            pins,
            ..LookUp::default()
        };
        let (intent, record) = choose_targets(
            &Registry::new(&[]),
            &fleet,
            existing,
            &Options::default(),
            |_, _| Ok::<_, ()>(found.clone()),
        )
        .unwrap();
        state.records.insert(FLEET.into(), record);
        Scenario {
            intent,
            state,
            inventory,
            memory: Memory::new(Time(0)),
        }
    }

    /// A pool of two past its canary, with the new node `a-new` in service and the old nodes `a1` and `a2`.
    fn rolling() -> Scenario {
        let mut scenario = Scenario::new(vec![pool("web", 2)]);
        scenario.add_old(0, &["a1", "a2"]);
        scenario.advance();
        scenario.entry("web").rollout.as_mut().unwrap().canary = Canary::Passed;
        scenario.add_new(0, &["a-new"]);
        scenario.set_stage("a-new", Stage::Serving);
        scenario
    }

    fn add_old(&mut self, pool: usize, names: &[&str]) {
        self.add(pool, "old".into(), names);
    }

    fn add_new(&mut self, pool: usize, names: &[&str]) {
        self.add(
            pool,
            self.intent.goals[pool].launches[0]
                .generation
                .name
                .to_string(),
            names,
        );
    }

    fn add(&mut self, pool: usize, generation: String, names: &[&str]) {
        let launch = &self.intent.goals[pool].launches[0];
        let id = format!("{}-{generation}", launch.pool);
        for name in names {
            let mut node = Node {
                provider_id: Some(format!("test:///{name}")),
                ..node(name)
            };
            if launch.generation.name == generation {
                node.labels.extend(launch.node_labels());
            }
            let machine = node.machine_id().unwrap().to_owned();
            self.inventory.machines.push(Machine {
                id: machine.into(),
                group: Some(id.clone().into()),
                zone: "a".into(),
                ..Machine::default()
            });
            self.state.put_node(node);
        }
        let owned = Owned {
            pool: launch.pool.clone(),
            generation: generation.into(),
            zone: "a".into(),
            stamp: launch.stamp(),
            ..Owned::default()
        };
        self.inventory.groups.push(Group {
            id: id.into(),
            owned: Some(owned),
            desired: names.len() as u32,
            ..Group::default()
        });
    }

    fn entry(&mut self, pool: &str) -> &mut PoolRecord {
        self.state
            .records
            .get_mut(FLEET)
            .unwrap()
            .pools
            .get_mut(pool)
            .unwrap()
    }

    fn fail(&mut self, pool: &str) {
        let entry = self.entry(pool);
        let generation = entry.current.as_ref().unwrap().name.clone();
        entry.fail(FailedGeneration {
            generation,
            at: NOW,
            cause: Some("It never joined.".into()),
        });
    }

    fn set_stage(&mut self, name: &str, stage: Stage) {
        let edit = NodeEdit::Enter {
            actor: self.intent.actor(),
            stage,
            at: NOW,
        };
        self.state.edit_node(name, |node| node.apply(&edit));
    }

    fn stage(&self, name: &str) -> Option<Stage> {
        self.state
            .node_named(name)
            .unwrap()
            .1
            .stage_for(&self.intent.actor())
    }

    fn pools(&self) -> Vec<ObservedPool<'_>> {
        observe_pools(
            &self.intent,
            &self.state.records[FLEET],
            (&self.state, &self.inventory),
            (Time(0), NOW),
        )
        .0
    }

    fn phases(&self) -> Vec<Phase<'_>> {
        let pools = self.pools();
        let failures = Vec::from_iter(
            pools
                .iter()
                .map(|pool| CanaryFailure::of(pool, &self.memory)),
        );
        let slots: Vec<Slot> = assign_slots(&pools, &failures, self.intent.max_parallel_pools);
        pools
            .iter()
            .zip(slots)
            .map(|(pool, slot)| Phase::of(pool, slot))
            .collect()
    }

    fn decide_at(&mut self, now: Time) -> Decision {
        let task = Task::Apply(self.intent.clone());
        self.memory.tick(now, false);
        self.memory.observe(&task, &self.state);
        let observed = Observed {
            state: &self.state,
            inventory: &self.inventory,
            memory: &self.memory,
            now,
        };
        let (decision, update) = decide(&task, observed);
        self.memory.decided(&decision, update, &self.state);
        decision
    }

    /// Decides, stores the record and edits the nodes.
    fn advance(&mut self) -> Decision {
        let decision = self.decide_at(NOW);
        self.state.records.extend(
            decision
                .record
                .iter()
                .map(|(record, _)| (FLEET.to_owned(), record.clone())),
        );
        for (step, _) in &decision.cluster {
            if let ClusterStep::EditNode { name, edits, .. } = step {
                self.state
                    .edit_node(name, |node| edits.iter().for_each(|edit| node.apply(edit)));
            }
        }
        decision
            .cloud
            .iter()
            .for_each(|(step, _)| self.memory.performed_in_cloud(step, NOW));
        decision
    }

    /// Advances until a decision has no node to edit, and returns that one.
    fn advance_past_edits(&mut self) -> Decision {
        let edits = |decision: &Decision| {
            matches!(
                decision.cluster[..],
                [(ClusterStep::EditNode { .. }, _), ..]
            )
        };
        (0..10)
            .map(|_| self.advance())
            .find(|decision| !edits(decision))
            .expect("the edits do not end")
    }
}

#[test]
fn a_pool_starts_then_rolls_and_one_with_its_nodes_only_settles() {
    let mut scenario = Scenario::new(vec![pool("web", 1), pool("db", 1)]);
    scenario.add_old(0, &["a1"]);
    scenario.add_new(1, &["a2"]);
    assert_eq!(scenario.phases(), [Phase::Starting, Phase::Settling]);
    scenario.advance();
    assert_eq!(scenario.phases(), [Phase::Rolling, Phase::Settling]);
}

#[test]
fn pools_that_only_grow_go_first_and_together_and_the_others_one_at_a_time() {
    let mut scenario = Scenario::new(vec![pool("a", 1), pool("b", 1), pool("c", 1), pool("d", 1)]);
    scenario.add_old(0, &["a1"]);
    scenario.add_old(1, &["a2"]);
    assert_eq!(
        scenario.phases(),
        [
            Phase::Queued,
            Phase::Queued,
            Phase::Starting,
            Phase::Starting
        ]
    );
    scenario.add_new(2, &["a3"]);
    scenario.add_new(3, &["a4"]);
    assert_eq!(scenario.phases()[..2], [Phase::Starting, Phase::Queued]);
    scenario.entry("b").rollout = Some(Default::default());
    assert_eq!(scenario.phases()[..2], [Phase::Queued, Phase::Rolling]);
}

#[test]
fn a_suspended_pool_loses_its_cordons_and_no_machine() {
    type Edit = fn(&mut Scenario);
    let ways: [(Edit, Suspension); 3] = [
        (
            |scenario| scenario.intent.goals[0].pool.paused = true,
            Suspension::Paused,
        ),
        (
            |scenario| scenario.intent.goals[0].held = true,
            Suspension::Deferred,
        ),
        (|scenario| scenario.fail("web"), Suspension::Failed),
    ];
    for (suspend, suspension) in ways {
        let mut scenario = Scenario::rolling();
        scenario.set_stage("a1", Stage::Draining);
        suspend(&mut scenario);
        assert_eq!(scenario.phases(), [Phase::Suspended(suspension)]);
        assert!(scenario.advance().cloud.is_empty());
        assert_eq!(scenario.stage("a1"), None);
    }
}

#[test]
fn a_canary_that_fails_in_this_run_halts_the_other_pools_and_an_earlier_one_does_not() {
    let mut scenario = Scenario::new(vec![pool("web", 1), pool("db", 1)]);
    scenario.fail("web");
    assert_eq!(
        scenario.phases(),
        [Phase::Suspended(Suspension::Failed), Phase::Starting]
    );
    scenario.memory.failed = BTreeSet::from(["web".into()]);
    assert_eq!(
        scenario.phases(),
        [Phase::Suspended(Suspension::Failed), Phase::Halted]
    );
    assert!(matches!(scenario.advance().end, Some(End::Blocked(_))));
}

#[test]
fn a_new_generation_gets_one_machine_until_its_canary_has_passed() {
    let mut scenario = Scenario::new(vec![pool("web", 3)]);
    scenario.advance();
    assert!(matches!(
        scenario.advance().cloud[..],
        [(CloudStep::Grow { from: 0, to: 1, .. }, _)]
    ));
    scenario.entry("web").rollout.as_mut().unwrap().canary = Canary::Passed;
    assert!(matches!(
        scenario.advance().cloud[..],
        [(CloudStep::Grow { from: 0, to: 3, .. }, _)]
    ));
}

#[test]
fn every_old_node_is_cordoned_before_a_drain_starts_and_the_floor_limits_the_drains() {
    let mut scenario = Scenario::rolling();
    scenario.advance();
    assert_eq!(
        [scenario.stage("a1"), scenario.stage("a2")],
        [Some(Stage::Waiting); 2]
    );
    scenario.advance();
    assert_eq!(
        [scenario.stage("a1"), scenario.stage("a2")],
        [Some(Stage::Draining), Some(Stage::Waiting)]
    );
}

#[test]
fn a_cordon_that_someone_lifts_is_set_again_unless_remuda_lifted_it() {
    let open = node("a1");
    let cordoned = Node {
        unschedulable: true,
        ..node("a1")
    };
    assert_eq!(
        termination::due_cordon(None, &cordoned),
        Some(Stage::Waiting)
    );
    assert_eq!(
        termination::due_cordon(Some(Stage::Draining), &open),
        Some(Stage::Draining)
    );
    assert_eq!(
        termination::due_cordon(Some(Stage::Draining), &cordoned),
        None
    );
    assert_eq!(termination::due_cordon(Some(Stage::Reopened), &open), None);
}

/// [`Scenario::rolling`], with `a1` draining.
fn draining() -> Scenario {
    let mut scenario = Scenario::rolling();
    scenario.set_stage("a1", Stage::Draining);
    scenario.set_stage("a2", Stage::Waiting);
    scenario
}

#[test]
fn a_machine_goes_only_after_its_pod_is_ready_elsewhere_and_its_volumes_are_detached() {
    let mut scenario = draining();
    scenario.state.deploy("web", &["a1"], |_| ());
    scenario
        .state
        .edit_node("a1", |node| node.volumes_attached.push("disk".into()));
    let node = scenario.state.id("a1");
    assert_eq!(
        scenario.advance().cluster.len(),
        1,
        "it leaves its load balancers first"
    );
    assert_eq!(scenario.advance().evicted(&scenario.state).count(), 1);

    let mut pod = scenario
        .state
        .remove_pod(scenario.state.named("web-0").id)
        .unwrap()
        .pod;
    assert_eq!(scenario.advance().waits, [Wait::Volumes { node }]);
    scenario
        .state
        .edit_node("a1", |node| node.volumes_attached.clear());
    assert!(matches!(
        scenario.advance().waits[..],
        [Wait::Replacement { .. }]
    ));

    pod.node = Some("a-new".into());
    scenario.state.put_pod(pod);
    assert_eq!(scenario.advance().removed().count(), 0);
    assert_eq!(scenario.stage("a1"), Some(Stage::Removing));
    assert_eq!(
        Vec::from_iter(scenario.advance().removed()),
        [&scenario.inventory.machines[0].id]
    );
}

#[test]
fn a_node_that_gets_a_pod_after_its_drain_drains_again() {
    let mut scenario = draining();
    scenario.set_stage("a1", Stage::Removing);
    scenario.state.deploy("late", &["a1"], |_| ());
    assert_eq!(scenario.advance().removed().count(), 0);
    assert_eq!(scenario.stage("a1"), Some(Stage::Draining));
}

#[test]
fn a_drained_node_stays_while_its_pool_has_too_few_ready() {
    let mut scenario = draining();
    scenario.inventory.machines[1].terminating = true;
    let decision = scenario.advance_past_edits();
    assert_eq!(decision.removed().count(), 0);
    assert!(decision.waits.iter().any(|wait| matches!(
        wait,
        Wait::TooFewReady {
            ready: 1,
            needed: 2,
            ..
        }
    )));
}

#[test]
fn one_decision_spends_a_pdb_once() {
    let mut scenario = draining();
    scenario.state.deploy("web", &["a1", "a1", "a2"], |_| ());
    scenario.state.protect("web", max_unavailable("1"), |_| ());
    let decision = scenario.advance_past_edits();
    assert_eq!(decision.evicted(&scenario.state).count(), 1);
    assert!(matches!(decision.waits[..], [Wait::Budget { .. }]));
}

#[test]
fn a_pod_that_fits_on_no_new_node_stays_and_gets_an_old_one_uncordoned() {
    let mut scenario = draining();
    scenario.state.fill("other", &["a-new"], 3000);
    scenario.state.fill("web", &["a1"], 3000);
    let decision = scenario.advance();
    assert_eq!(
        decision.waits,
        [Wait::Room {
            pod: scenario.state.named("web-0").id
        }]
    );
    assert_eq!(scenario.stage("a2"), Some(Stage::Reopened));
}

#[test]
fn a_terminations_deadline_counts_from_when_it_was_first_seen() {
    let mut scenario = draining();
    scenario.inventory.machines[0].terminating = true;
    let first = scenario.decide_at(NOW).deadline;
    assert!(first > Some(NOW));
    assert_eq!(
        scenario.decide_at(NOW + Duration::from_secs(60)).deadline,
        first
    );
}

#[test]
fn a_change_ends_with_its_groups_then_what_they_leave_then_the_record() {
    let mut scenario = Scenario::new(vec![pool("web", 1)]);
    scenario.add_new(0, &["a1"]);
    scenario.add_old(0, &[]);
    assert!(matches!(
        scenario.advance().cloud[..],
        [(CloudStep::DeleteGroup { .. }, _)]
    ));
    scenario.inventory.groups.pop();
    assert!(matches!(
        scenario.advance().cloud[..],
        [(CloudStep::GarbageCollect { .. }, _)]
    ));
    assert_eq!(scenario.advance().end, None);
    assert!(scenario.entry("web").settled.is_some());
    assert_eq!(scenario.advance().end, Some(End::Done));
}

#[test]
fn pods_that_wait_for_load_balancers_keep_their_disruption_and_room_from_later_nodes() {
    for (allowed, millis, may_follow) in [("2", 1000, true), ("1", 1000, false), ("2", 3000, false)]
    {
        let mut scenario = Scenario::rolling();
        scenario.intent.goals[0].pool.settings.target_groups = vec!["front".into()];
        scenario.intent.goals[0].pool.rollout.canary = false;
        scenario.set_stage("a1", Stage::Draining);
        scenario.set_stage("a2", Stage::Draining);
        let leave = NodeEdit::LeaveLoadBalancers { at: NOW };
        scenario.state.edit_node("a1", |node| node.apply(&leave));
        scenario.state.fill("web", &["a1", "a2"], millis);
        scenario
            .state
            .protect("web", max_unavailable(allowed), |_| ());

        let decision = scenario.advance_past_edits();
        assert_eq!(decision.evicted(&scenario.state).count(), 0);
        let (_, later) = scenario.state.node_named("a2").unwrap();
        assert_eq!(
            later.is_out_of_load_balancers(),
            may_follow,
            "{allowed} of {millis}m: {:?}",
            decision.waits
        );
    }
}
