//! `migrate`, between a management cluster in memory and a simulated workload cluster.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::time::Duration;

use fastrand::Rng;
use remuda_capi::json::{is_deleting, items, name, replicas, text};
use remuda_capi::migrate::{Migration, MigrationRequest, MigrationState, Preview, WorkloadReading};
use remuda_capi::{Listed, PlanError};
use remuda_conformance::{Controllers, Mishap, PROVIDERS, Shelf, Store, Weather};
use remuda_engine::{Cluster, Fault, ObjectKind, Objects, Outcome, drive};
use remuda_model::api::Node;
use remuda_model::finding::BlockReason;
use remuda_model::names;
use remuda_model::record::Record;
use remuda_model::state::ClusterState;
use remuda_model::step::ClusterStep;
use remuda_model::time::Time;
use remuda_sim::{Cloud, SimCluster, Simulation};
use serde_json::{Value, json};

use crate::fixture::{self, Fixture};
use crate::operation::{Events, run_once, run_until_done, storm};

const SOURCES: [&str; 3] = ["old-1", "old-2", "old-3"];
/// Someone else has cordoned it.
const CORDONED: &str = "old-3";
const PODS: [&str; 4] = ["old-1", "old-1", "old-2", "old-3"];
const GATES_OFF: &str = "--feature-gates=MachinePool=false";
const PROVIDER: &str = "capa-controller-manager";

fn provider_id(name: &str) -> String {
    format!("aws:///eu-west-1a/{name}")
}

fn node(name: &str) -> Node {
    let mut node = Node {
        uid: name.to_owned(),
        provider_id: Some(provider_id(name)),
        ..fixture::node(name)
    };
    node.labels
        .insert(names::ZONE.to_owned(), "eu-west-1a".to_owned());
    node
}

fn management_objects() -> Vec<Value> {
    let object = |group: &str, kind: &str, name: &str, spec: Value| {
        let metadata =
            json!({"name": name, "namespace": "hub", "finalizers": ["example.com/controller"]});
        json!({"apiVersion": format!("{group}/v1beta1"), "kind": kind, "metadata": metadata, "spec": spec})
    };
    let reference = |object: &Value| json!({"apiVersion": object["apiVersion"], "kind": object["kind"], "name": name(object)});
    let core = "cluster.x-k8s.io";
    let plane = object(
        "controlplane.cluster.x-k8s.io",
        "AWSManagedControlPlane",
        "shop",
        json!({"region": "eu-west-1"}),
    );
    let mut cluster = object(
        core,
        "Cluster",
        "shop",
        json!({"controlPlaneRef": reference(&plane)}),
    );
    cluster["status"]["controlPlaneReady"] = true.into();
    let spec = json!({"template": {"spec": {"instanceType": "m6i.xlarge"}}});
    let template = object(
        "infrastructure.cluster.x-k8s.io",
        "AWSMachineTemplate",
        "workers",
        spec,
    );
    let spec = json!({"clusterName": "shop", "replicas": 3, "template": {"spec": {"infrastructureRef": reference(&template)}}});
    let source = object(core, "MachineDeployment", "workers", spec);
    let container = json!({"name": "manager", "image": "capa:v2.9.2", "args": [GATES_OFF]});
    let provider = object(
        "apps",
        "Deployment",
        PROVIDER,
        json!({"template": {"spec": {"containers": [container]}}}),
    );
    let machines = SOURCES.map(|name| {
        let mut machine = object(
            core,
            "Machine",
            name,
            json!({"clusterName": "shop", "providerID": provider_id(name)}),
        );
        machine["metadata"]["labels"]["cluster.x-k8s.io/deployment-name"] = "workers".into();
        machine
    });
    [plane, cluster, template, source, provider]
        .into_iter()
        .chain(machines)
        .collect()
}

fn has_gates_off(shelf: &Shelf) -> bool {
    shelf.named("Deployment", PROVIDER).unwrap()["spec"]["template"]["spec"]["containers"][0]["args"]
        == json!([GATES_OFF])
}

#[derive(Default)]
struct Upstream {
    launched: u32,
    /// The provider does not come back with its gates on.
    is_broken: bool,
}

impl Controllers for Upstream {
    fn turn(&mut self, shelf: &mut Shelf, rng: &mut Rng) {
        assert!(
            shelf.all("MachinePool").is_empty() || !has_gates_off(shelf),
            "a pool comes before its feature gate"
        );
        if rng.u8(..4) > 0 {
            return;
        }
        if !has_gates_off(shelf) && !self.is_broken {
            let status =
                json!({"status": {"replicas": 1, "updatedReplicas": 1, "availableReplicas": 1}});
            shelf.merge(&shelf.named("Deployment", PROVIDER).unwrap(), &status);
        }
        for pool in shelf.all("MachinePool") {
            let mut ids = items(&pool["spec"]["providerIDList"]).to_vec();
            if is_deleting(&pool) {
                shelf.remove(&pool);
            } else if ids.len() < replicas(&pool) as usize {
                self.launched += 1;
                ids.push(provider_id(&format!("new-{}", self.launched)).into());
                shelf.merge(
                    &pool,
                    &json!({"metadata": {"finalizers": ["example.com/pool"]}, "spec": {"providerIDList": ids}}),
                );
            }
        }
        if let Some(source) = shelf.all("MachineDeployment").into_iter().find(is_deleting) {
            shelf.remove(&shelf.all("Machine").pop().unwrap_or(source));
        }
    }
}

/// The workload cluster's Nodes as objects, of which a migration only lifts cordons.
struct Nodes {
    weather: Weather,
    uncordoned: RefCell<Vec<String>>,
}

/// Makes a write to the workload cluster, in the weather.
fn write(
    weather: &Weather,
    what: &str,
    effect: impl FnOnce() -> Result<(), Fault>,
) -> Result<(), Fault> {
    match weather.meet(what, true) {
        None => return effect(),
        Some(Mishap::CrashAfter | Mishap::LostReply) => _ = effect(),
        Some(_) => {}
    }
    Err(Fault::Transient(format!("{what} failed")))
}

impl Objects for Nodes {
    fn stored(&self, like: &Value) -> Result<Option<Value>, Fault> {
        Ok(Some(like.clone()))
    }

    fn patch(&self, node: &Value, patch: Value) -> Result<Value, Fault> {
        assert_eq!(patch, json!({"spec": {"unschedulable": null}}));
        let uncordon = || {
            self.uncordoned.borrow_mut().push(name(node).to_owned());
            Ok(())
        };
        write(&self.weather, &format!("uncordon {}", name(node)), uncordon).map(|()| node.clone())
    }

    fn version(&self, _: ObjectKind<'_>) -> Result<Option<String>, Fault> {
        unreachable!()
    }

    fn list(&self, _: ObjectKind<'_>, _: &str) -> Result<Vec<Value>, Fault> {
        unreachable!()
    }

    fn get(&self, _: ObjectKind<'_>, _: &str, _: &str) -> Result<Option<Value>, Fault> {
        unreachable!()
    }

    fn apply(&self, _: &Value) -> Result<Value, Fault> {
        unreachable!()
    }

    fn try_apply(&self, _: &Value) -> Result<Value, Fault> {
        unreachable!()
    }

    fn delete(&self, _: &Value) -> Result<(), Fault> {
        unreachable!()
    }
}

/// Both clusters. The workload cluster's nodes follow the management cluster's machines.
struct Clusters<'a> {
    store: Store<Upstream>,
    sim: SimCluster,
    nodes: &'a Nodes,
    /// The management cluster refuses to turn the feature gates off again.
    keeps_gates: bool,
}

impl Clusters<'_> {
    fn new(nodes: &Nodes, seed: u64) -> Clusters<'_> {
        let store = Store::new(Upstream::default(), "v1beta1", &nodes.weather, seed);
        store.with(|shelf, _| {
            management_objects()
                .iter()
                .for_each(|object| _ = shelf.put(object))
        });
        let mut state = fixture::cluster(&[]);
        SOURCES.iter().for_each(|name| {
            _ = state.put_node(Node {
                unschedulable: *name == CORDONED,
                ..node(name)
            })
        });
        state.deploy("web", &PODS, |_| {});
        state.protect("web", fixture::max_unavailable("1"), |_| {});
        let sim = Simulation::new(&PROVIDERS, state, Cloud::default(), store.now(), None).cluster;
        Clusters {
            store,
            sim,
            nodes,
            keeps_gates: false,
        }
    }

    fn sync(&mut self) {
        let machines: BTreeSet<String> = self.store.with(|shelf, _| {
            let specs = shelf.iter().map(|object| &object["spec"]);
            let ids = specs.flat_map(|spec| {
                items(&spec["providerIDList"])
                    .iter()
                    .chain([&spec["providerID"]])
            });
            ids.filter_map(|id| Some(text(id).rsplit_once('/')?.1.to_owned()))
                .collect()
        });
        let story = || self.nodes.weather.story();
        let state = self.sim.state();
        let healthy = state.pods().filter(|entry| entry.pod.is_healthy()).count();
        assert!(
            healthy + 1 >= PODS.len(),
            "only {healthy} pods are healthy\n{}",
            story()
        );
        let gone = Vec::from_iter(
            state
                .nodes()
                .filter(|(_, node)| !machines.contains(&node.name)),
        );
        for (id, node) in &gone {
            assert!(
                node.unschedulable && state.pods_on(*id).count() == 0,
                "{} goes undrained\n{}",
                node.name,
                story()
            );
        }
        let gone = Vec::from_iter(gone.iter().map(|(_, node)| node.name.clone()));
        let joined = Vec::from_iter(
            machines
                .iter()
                .filter(|name| state.node_named(name).is_none()),
        );
        self.sim.mutate(|state, _| {
            gone.iter().for_each(|name| state.remove_node(name));
            joined
                .into_iter()
                .for_each(|name| _ = state.put_node(node(name)));
            for name in self.nodes.uncordoned.take() {
                state.edit_node(&name, |node| {
                    node.unschedulable = false;
                    node.taints
                        .retain(|taint| taint.key != names::UNSCHEDULABLE_TAINT);
                });
            }
        });
    }

    fn pass(&mut self, seconds: u64) {
        let until = self.now() + Duration::from_secs(seconds);
        while self.now() < until {
            self.wait(until);
        }
    }

    /// As the command does, once the last run's Lease has lapsed.
    fn migrate(&mut self, request: &MigrationRequest) -> Result<Outcome, Fault> {
        self.pass(15);
        let keeps_gates = self.keeps_gates;
        let store = remuda_conformance::BeforePatch(
            self.store.clone(),
            |_: &_, object: &Value, patch: &Value| {
                let restores =
                    object["kind"] == "Deployment" && patch["spec"].to_string().contains(GATES_OFF);
                if keeps_gates && restores {
                    Err(Fault::Fatal("denied".into()))
                } else {
                    Ok(())
                }
            },
        );
        let migration_state = MigrationState::find(&store, "", "workers", "pool")?;
        let workload = WorkloadReading {
            state: self.state().clone(),
            now: self.now(),
            version: Some("1.34".to_owned()),
            objects: &Listed::default(),
            cloud: &|_, _| None,
        };
        let preview = Preview::of(request, &store, &migration_state, workload).map_err(
            |error| match error {
                PlanError::Fault(fault) => fault,
                PlanError::Invalid(message) => panic!("{message}"),
            },
        )?;
        assert_eq!(preview.blockers, []);
        assert_eq!(
            preview
                .fit
                .as_ref()
                .map_or(&[][..], |fit| &fit.rehearsal.blockers),
            []
        );
        if preview.steps.is_empty() {
            return Ok(Outcome::Done);
        }
        let mut migration =
            Migration::new(request, (&store, self.nodes), migration_state, &preview)?;
        Ok(drive::<dyn Cluster>(
            &mut migration,
            self,
            &mut Events::default(),
        ))
    }

    /// These nodes are left, with every pod healthy and nothing of remuda's on them.
    fn assert_has(&mut self, names: [&str; 3]) {
        self.pass(120);
        let story = self.nodes.weather.story();
        let nodes = Vec::from_iter(self.state().nodes().map(|(_, node)| node));
        assert_eq!(
            BTreeSet::from_iter(nodes.iter().map(|node| node.name.as_str())),
            names.into(),
            "{story}"
        );
        for node in nodes {
            let is_clean = node.marks.is_none() && !node.scale_down_disabled;
            assert!(
                is_clean && node.unschedulable == (node.name == CORDONED),
                "{node:?}\n{story}"
            );
        }
        assert_eq!(
            self.state()
                .pods()
                .filter(|entry| entry.pod.is_healthy())
                .count(),
            PODS.len(),
            "{story}"
        );
    }
}

impl Cluster for Clusters<'_> {
    fn now(&self) -> Time {
        self.sim.now()
    }

    fn refresh(&mut self) -> Result<(), Fault> {
        self.nodes.weather.fence().check()?;
        self.sync();
        self.sim.refresh()
    }

    fn state(&self) -> &ClusterState {
        self.sim.state()
    }

    fn perform(&mut self, steps: &[ClusterStep]) -> Vec<Result<(), Fault>> {
        let perform = |step: &ClusterStep| {
            let what = match step {
                ClusterStep::EditNode { name, edits, .. } => {
                    format!("{} edits of {name}", edits.len())
                }
                _ => "an eviction".to_owned(),
            };
            write(&self.nodes.weather, &what, || {
                self.sim.perform(std::slice::from_ref(step)).remove(0)
            })
        };
        steps.iter().map(perform).collect()
    }

    fn save(&mut self, _: &Record) -> Result<(), Fault> {
        unreachable!()
    }

    fn wait(&mut self, until: Time) {
        self.store.pass_time();
        self.sync();
        self.sim
            .wait(until.min(self.now() + Duration::from_secs(5)));
    }
}

fn request() -> MigrationRequest {
    MigrationRequest {
        timeout: Duration::from_secs(1200),
        controller_timeout: Duration::from_secs(300),
        providers: &PROVIDERS,
        rollback: false,
        keep_source: false,
        force: false,
        allow_blocked: false,
        accept: Default::default(),
        fleet: None,
        node_role: None,
        operator_version: None,
    }
}

fn nodes(weather: &Weather) -> Nodes {
    Nodes {
        weather: weather.clone(),
        uncordoned: RefCell::default(),
    }
}

#[test]
fn a_migration_makes_one_pool_and_removes_only_drained_nodes() {
    storm(|weather, seed| {
        let nodes = nodes(weather);
        let mut clusters = Clusters::new(&nodes, seed);
        run_until_done(weather, || clusters.migrate(&request()));
        clusters.assert_has(["new-1", "new-2", "new-3"]);
        assert!(
            clusters
                .store
                .with(|shelf, _| shelf.all("MachineDeployment").is_empty())
        );
    });
}

#[test]
fn a_rollback_undoes_a_migration_wherever_that_stopped() {
    storm(|weather, seed| {
        let nodes = nodes(weather);
        let mut clusters = Clusters::new(&nodes, seed);
        run_once(weather, || {
            clusters.migrate(&MigrationRequest {
                keep_source: true,
                ..request()
            })
        });
        run_until_done(weather, || {
            clusters.migrate(&MigrationRequest {
                rollback: true,
                ..request()
            })
        });
        clusters.assert_has(SOURCES);
        let is_left = |object: &&Value| text(&object["kind"]).ends_with("MachinePool");
        assert_eq!(
            clusters
                .store
                .with(|shelf, _| shelf.iter().filter(is_left).count()),
            0,
            "{}",
            weather.story()
        );
    });
}

#[test]
fn a_controller_that_does_not_come_back_has_its_arguments_restored() {
    storm(|weather, seed| {
        let nodes = nodes(weather);
        let mut clusters = Clusters::new(&nodes, seed);
        clusters.store.with(|_, upstream| upstream.is_broken = true);
        run_until_done(weather, || match clusters.migrate(&request())? {
            Outcome::Blocked(blockers) if blockers[0].reason == BlockReason::Timeout => {
                Ok(Outcome::Done)
            }
            Outcome::Done => panic!("it went on without the provider"),
            outcome => Ok(outcome),
        });
        clusters.assert_has(SOURCES);
        assert!(
            clusters.store.with(|shelf, _| has_gates_off(shelf)),
            "{}",
            weather.story()
        );
    });
}

#[test]
fn a_blocked_migration_keeps_its_blockers_when_its_clean_up_fails() {
    let nodes = nodes(&Weather::calm());
    let mut clusters = Clusters::new(&nodes, 0);
    clusters.store.with(|_, upstream| upstream.is_broken = true);
    clusters.keeps_gates = true;
    let outcome = clusters.migrate(&request());
    assert!(
        matches!(&outcome, Ok(Outcome::Blocked(blockers)) if blockers[0].reason == BlockReason::Timeout && blockers[0].message.contains("denied")),
        "{outcome:?}"
    );
    assert!(!clusters.store.with(|shelf, _| has_gates_off(shelf)));
    clusters.assert_has(SOURCES);
}
