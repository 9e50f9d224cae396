//! Karpenter and Cluster API: their stand-ins on an API server in memory.

use fastrand::Rng;
use remuda_capi::MachineDeployments;
use remuda_conformance::{Controllers, Shelf, Store, Weather, for_each_write, for_seeds};
use remuda_engine::Owner;
use remuda_karpenter::Karpenter;
use remuda_model::time::Time;
use remuda_testbed::object::{is_deleting, items};
use remuda_testbed::owners::{Reconcile, Write, cluster_api, karpenter};
use serde_json::{Value, json};

use crate::cluster::{Machines, stamp};
use crate::suite::{Group, Plot, play};

/// With the time that new objects are stamped with.
struct StandIn(Reconcile, Time);

impl Controllers for StandIn {
    fn turn(&mut self, shelf: &mut Shelf, rng: &mut Rng) {
        let unstamped = shelf
            .iter()
            .filter(|object| object["metadata"]["creationTimestamp"].is_null());
        for object in Vec::from_iter(unstamped.cloned()) {
            shelf.merge(
                &object,
                &json!({"metadata": {"creationTimestamp": stamp(self.1)}}),
            );
        }
        let writes = self.0(&Vec::from_iter(shelf.iter().cloned()));
        // Each controller has a queue of its own, so any may fall behind.
        for write in writes.into_iter().filter(|_| rng.u8(..4) > 0) {
            match write {
                Write::Create(object) => _ = shelf.put(&object),
                Write::Merge(object, patch) => _ = shelf.merge(&object, &patch),
                Write::Delete(object) if !items(&object["metadata"]["finalizers"]).is_empty() => {
                    shelf.merge(
                        &object,
                        &json!({"metadata": {"deletionTimestamp": "2027-01-15T08:00:00Z"}}),
                    );
                }
                Write::Delete(object) | Write::Finalize(object) => shelf.remove(&object),
            }
        }
    }
}

fn settle(store: &Store<StandIn>) {
    (0..12).for_each(|_| store.pass_time());
}

fn only(store: &Store<StandIn>, kind: &str) -> Value {
    store.with(|shelf, _| shelf.all(kind).remove(0))
}

fn change(store: &Store<StandIn>, kind: &str, patch: &Value) {
    let object = only(store, kind);
    store.with(|shelf, _| shelf.merge(&object, patch));
}

impl Machines for Store<StandIn> {
    fn pass_time(&mut self, now: Time) {
        self.with(|_, controllers| controllers.1 = now);
        Store::pass_time(self);
    }

    fn nodes(&self) -> Vec<Value> {
        self.with(|shelf, _| shelf.all("Node"))
    }
}

fn is_karpenter(store: &Store<StandIn>) -> bool {
    store.with(|shelf, _| !shelf.all("NodePool").is_empty())
}

impl Group for Store<StandIn> {
    fn owner(&self) -> Box<dyn Owner> {
        match is_karpenter(self) {
            true => Box::new(Karpenter::new(Box::new(self.clone()))),
            false => Box::new(MachineDeployments::new(Box::new(self.clone()))),
        }
    }

    fn settings(&self) -> Value {
        let all = |kind| self.with(|shelf, _| shelf.all(kind));
        if is_karpenter(self) {
            let claims = all("NodeClaim");
            let live = Vec::from_iter(claims.iter().filter(|claim| !is_deleting(claim)));
            let is_held = json!(live).to_string().contains("do-not-disrupt");
            return json!({"size": live.len(), "pool": all("NodePool"), "held": is_held});
        }
        let mut deployment = only(self, "MachineDeployment");
        let written = json!([&deployment, all("MachineSet"), all("Machine")]).to_string();
        let marks =
            ["paused", "remuda.dev/removing", "delete-machine"].map(|mark| written.contains(mark));
        json!({"size": deployment["spec"]["replicas"].take(), "spec": deployment["spec"], "marks": marks})
    }

    fn scale_up(&mut self) {
        if is_karpenter(self) {
            let claim = karpenter::claim(&only(self, "NodePool"), 100);
            self.with(|shelf, _| shelf.put(&claim));
        } else {
            let size = only(self, "MachineDeployment")["spec"]["replicas"]
                .as_u64()
                .unwrap();
            change(
                self,
                "MachineDeployment",
                &json!({"spec": {"replicas": size + 1}}),
            );
        }
    }
}

fn node_pool(weather: &Weather, seed: u64, size: usize) -> Store<StandIn> {
    let store = Store::new(StandIn(karpenter::reconcile, Time(0)), "v1", weather, seed);
    store.with(|shelf, _| shelf.put(&karpenter::node_pool()));
    settle(&store);
    let pool = only(&store, "NodePool");
    (0..size)
        .for_each(|number| _ = store.with(|shelf, _| shelf.put(&karpenter::claim(&pool, number))));
    settle(&store);
    change(&store, "NodePool", &karpenter::new_edition());
    settle(&store);
    store
}

fn machine_deployment(weather: &Weather, seed: u64, size: usize) -> Store<StandIn> {
    let store = Store::new(
        StandIn(cluster_api::reconcile, Time(0)),
        "v1beta2",
        weather,
        seed,
    );
    store.with(|shelf, _| shelf.put(&cluster_api::deployment(size)));
    settle(&store);
    change(&store, "MachineDeployment", &cluster_api::new_edition());
    settle(&store);
    store
}

fn conform(group: fn(&Weather, u64, usize) -> Store<StandIn>) {
    for plot in Plot::ALL {
        for_each_write(|weather| play(group(weather, 0, 2), weather, plot, 1));
    }
}

fn storm(group: fn(&Weather, u64, usize) -> Store<StandIn>) {
    for_seeds(0..60, |seed| {
        let (weather, mut rng) = (Weather::random(seed), Rng::with_seed(seed));
        let plot = Plot::ALL[rng.usize(..3)];
        play(
            group(&weather, seed, rng.usize(2..7)),
            &weather,
            plot,
            rng.u32(1..4),
        );
    });
}

#[test]
fn karpenter_conforms_with_each_fault_at_each_write() {
    conform(node_pool);
}

#[test]
fn karpenter_weathers_storms() {
    storm(node_pool);
}

#[test]
fn cluster_api_conforms_with_each_fault_at_each_write() {
    conform(machine_deployment);
}

#[test]
fn cluster_api_weathers_storms() {
    storm(machine_deployment);
}
