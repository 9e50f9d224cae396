//! A simulated cluster whose nodes follow a world's machines, and whose writes meet the weather.

use std::collections::BTreeSet;
use std::time::Duration;

use remuda_conformance::{Mishap, PROVIDERS, Weather};
use remuda_engine::{Cluster, Fault, Fence};
use remuda_model::api::{Kind, Object};
use remuda_model::record::Record;
use remuda_model::state::ClusterState;
use remuda_model::step::ClusterStep;
use remuda_model::time::Time;
use remuda_objects::{Decoder, DumpFile, read_snapshot};
use remuda_sim::{Cloud, SimCluster, Simulation};
use remuda_testbed::build;
use remuda_testbed::object::name;
use serde_json::{Value, json};

const STEP: Duration = Duration::from_secs(5);

/// The machines behind the nodes.
pub(crate) trait Machines {
    /// Lets them go on by themselves for a while.
    fn pass_time(&mut self, _now: Time) {}

    /// A Node for each that runs.
    fn nodes(&self) -> Vec<Value>;
}

pub(crate) struct Stormy<M> {
    pub machines: M,
    pub weather: Weather,
    sim: SimCluster,
    /// The nodes that have ever joined, and those whose machines run.
    pub joined: BTreeSet<String>,
    pub running: BTreeSet<String>,
    pub most_running: usize,
    /// Nodes that join from now on are never Ready.
    pub spoils_new_nodes: bool,
    replicas: usize,
}

pub(crate) fn stamp(time: Time) -> Value {
    jiff::Timestamp::from_second(time.0 / 1000)
        .unwrap()
        .to_string()
        .into()
}

/// Two pods on each node, of which one in all may be down.
fn dump(nodes: &[Value]) -> Value {
    let owned_by = |kind: &str, name: &str| json!([{"apiVersion": "apps/v1", "kind": kind, "name": name, "uid": name, "controller": true}]);
    let mut deployment = build::deployment("web", 2 * nodes.len() as u32).build();
    deployment["metadata"]["uid"] = "web".into();
    let mut set = deployment.clone();
    set["kind"] = "ReplicaSet".into();
    set["metadata"] = json!({"name": "web-1", "uid": "web-1", "namespace": "default"});
    set["metadata"]["ownerReferences"] = owned_by("Deployment", "web");
    let pods = nodes.iter().chain(nodes).enumerate().map(|(number, node)| {
        let mut pod = deployment["spec"]["template"].clone();
        (pod["apiVersion"], pod["kind"], pod["spec"]["nodeName"]) =
            ("v1".into(), "Pod".into(), name(node).into());
        let id = format!("web-1-{number}");
        pod["metadata"] = json!({
            "name": id, "uid": id, "namespace": "default", "labels": {"app": "web"},
            "ownerReferences": owned_by("ReplicaSet", "web-1"),
        });
        pod["status"] =
            json!({"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]});
        pod
    });
    let others = [
        deployment.clone(),
        set,
        build::budget("web").max_unavailable(1).build(),
    ];
    json!({"apiVersion": "v1", "kind": "List", "items": Vec::from_iter(nodes.iter().cloned().chain(pods).chain(others))})
}

impl<M: Machines> Stormy<M> {
    pub(crate) fn new(machines: M, weather: &Weather) -> Stormy<M> {
        let nodes = machines.nodes();
        let file = DumpFile {
            name: "cluster.json".into(),
            bytes: dump(&nodes).to_string().into(),
            is_in_tree: false,
        };
        let state = read_snapshot(vec![file]).unwrap().state;
        let cloud = Cloud::copy_of("none", &Default::default());
        let running = BTreeSet::from_iter(nodes.iter().map(|node| name(node).to_owned()));
        Stormy {
            machines,
            weather: weather.clone(),
            sim: Simulation::new(
                &PROVIDERS,
                state,
                cloud,
                Time(jiff::Timestamp::now().as_millisecond()),
                None,
            )
            .cluster,
            joined: running.clone(),
            running,
            most_running: nodes.len(),
            spoils_new_nodes: false,
            replicas: 2 * nodes.len(),
        }
    }

    #[track_caller]
    pub(crate) fn require(&self, holds: bool, what: &str) {
        assert!(holds, "{}\nnot so: {what}", self.weather.story());
    }

    pub(crate) fn pods_on(&self, node: &str) -> usize {
        self.state()
            .pods()
            .filter(|entry| entry.pod.node.as_deref() == Some(node))
            .count()
    }

    fn follow_machines(&mut self) {
        let nodes = self.machines.nodes();
        let running = BTreeSet::from_iter(nodes.iter().map(|node| name(node).to_owned()));
        for ended in &self.running - &running {
            self.require(
                self.pods_on(&ended) == 0,
                &format!("{ended} ends with no pod"),
            );
            self.sim.mutate(|state, _| state.remove_node(&ended));
        }
        let new = Vec::from_iter(
            nodes
                .into_iter()
                .filter(|node| self.joined.insert(name(node).to_owned())),
        );
        for mut node in new {
            let status = if self.spoils_new_nodes {
                "False"
            } else {
                "True"
            };
            node["metadata"]["creationTimestamp"] = stamp(self.now());
            node["status"]["conditions"] = json!([{"type": "Ready", "status": status, "lastTransitionTime": stamp(self.now())}]);
            let node: Object = Decoder::default()
                .decode(Kind::Node, &node.to_string())
                .unwrap()
                .unwrap();
            self.sim.mutate(|state, _| state.put(node));
        }
        self.most_running = self.most_running.max(running.len());
        self.running = running;
        let ready = self
            .state()
            .pods()
            .filter(|entry| entry.pod.is_healthy())
            .count();
        self.require(ready + 1 >= self.replicas, "the budget holds");
    }

    fn write(
        &mut self,
        what: &str,
        effect: impl FnOnce(&mut SimCluster) -> Result<(), Fault>,
    ) -> Result<(), Fault> {
        self.fence().check()?;
        let failed = Err(Fault::Transient(format!("{what} failed")));
        match self.weather.meet(what, true) {
            None => effect(&mut self.sim),
            Some(Mishap::CrashBefore | Mishap::Throttled) => failed,
            Some(_) => effect(&mut self.sim).and(failed),
        }
    }

    /// Asserts that the roll is over, and has left nothing of its own on any node.
    pub(crate) fn require_clean(&self) {
        self.require(
            remuda_planner::roll::unfinished(self.state()).is_none(),
            "the record is closed",
        );
        for (_, node) in self.state().nodes() {
            let has_label = node.labels.keys().any(|key| key.starts_with("remuda.dev/"));
            let is_marked =
                node.unschedulable || node.marks.is_some() || !node.taints.is_empty() || has_label;
            self.require(!is_marked, &format!("{} is unmarked", node.name));
        }
    }
}

impl<M: Machines> Cluster for Stormy<M> {
    fn now(&self) -> Time {
        self.sim.now()
    }

    fn refresh(&mut self) -> Result<(), Fault> {
        self.fence().check()?;
        self.follow_machines();
        self.sim.refresh()
    }

    fn state(&self) -> &ClusterState {
        self.sim.state()
    }

    fn fence(&self) -> Fence {
        self.weather.fence()
    }

    fn perform(&mut self, steps: &[ClusterStep]) -> Vec<Result<(), Fault>> {
        let take = |step| {
            self.write(&format!("{:.50}", format!("{step:?}")), |sim| {
                sim.perform(std::slice::from_ref(step)).remove(0)
            })
        };
        steps.iter().map(take).collect()
    }

    fn save(&mut self, record: &Record) -> Result<(), Fault> {
        self.write("save the record", |sim| sim.save(record))
    }

    fn wait(&mut self, until: Time) {
        self.machines.pass_time(self.now());
        self.follow_machines();
        self.sim.wait(until.min(self.now() + STEP));
    }
}
