//! A small random cluster, built on the real control plane.

use fastrand::Rng;
use remuda_testbed::{Api, Kind, PATIENCE, Watch, annotation, build, object, wait_until};
use serde_json::{Value, json};

use crate::workloads::{self, DRIVER, GPU, NAMESPACES, PRIORITIES, SANDBOX, ZONES, chance, pick};

const MIRROR: &str = "kubernetes.io/config.mirror";

pub(crate) struct Cluster<'a> {
    pub api: &'a Api,
    pub watch: Watch,
    pub nodes: Vec<String>,
    /// The controllers, as they were created.
    pub controllers: Vec<Value>,
}

impl<'a> Cluster<'a> {
    pub(crate) fn create(api: &'a Api, rng: &mut Rng) -> Cluster<'a> {
        let kinds = [
            Kind::NODE,
            Kind::POD,
            Kind::BUDGET,
            Kind::REPLICA_SET,
            Kind::STATEFUL_SET,
            Kind::DAEMON_SET,
        ];
        let nodes = (0..rng.usize(3..=6))
            .map(|index| format!("node-{index}"))
            .collect();
        let mut cluster = Cluster {
            api,
            watch: api.watch(&kinds),
            nodes,
            controllers: Vec::new(),
        };
        api.apply(&json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": NAMESPACES[1], "labels": {"team": "b"}}}));
        for (name, value, policy) in PRIORITIES {
            api.create(&json!({
                "apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass",
                "metadata": {"name": name}, "value": value, "preemptionPolicy": policy,
            }));
        }
        let sandbox = json!({"metadata": {"name": SANDBOX}, "handler": SANDBOX, "overhead": {"podFixed": {"cpu": "700m"}}});
        let made = api.send("POST", "/apis/node.k8s.io/v1/runtimeclasses", &sandbox);
        assert!(
            made.as_ref()
                .err()
                .is_none_or(|error| error.status == Some(409)),
            "{made:?}"
        );
        let zones = &ZONES[..rng.usize(1..=3)];
        for (index, name) in cluster.nodes.iter().enumerate() {
            add_node(api, rng, name, zones[index % zones.len()]);
        }
        let mut apps = Vec::new();
        let mut volumes = Vec::new();
        // With many odd workloads nearly every drain is blocked, and one blocker hides a mistake about another.
        let count = rng.usize(2..=6);
        let ordinary = count.saturating_sub(pick(rng, &[1, 1, 2, 2, 6]));
        let is_about_budgets = chance(rng, 30);
        for index in 0..count {
            let name = format!("w{index}");
            let made = if index < ordinary {
                workloads::ordinary(rng, &name)
            } else if is_about_budgets {
                workloads::guarded(rng, &name)
            } else {
                workloads::odd(rng, &name, &apps, zones, &cluster.nodes)
            };
            made.budget
                .iter()
                .for_each(|budget| drop(api.create(budget)));
            volumes.extend(made.volumes);
            apps.push(made.app);
            cluster.controllers.push(made.controller);
        }
        bind(api, volumes);
        // The scheduler must know the nodes and volumes before it sees a pod.
        cluster.await_silence();
        cluster
            .controllers
            .iter()
            .for_each(|controller| drop(api.create(controller)));
        cluster.add_strays(rng);
        cluster.settle();
        if cluster.disturb(rng) {
            cluster.settle();
        }
        while cluster.retry_pending() {}
        if is_about_budgets && chance(rng, 40) {
            cluster.sicken_one_pod(rng);
        }
        cluster
    }

    /// One node, or sometimes two. The first has a pod of the last workload, if any has.
    pub(crate) fn choose_nodes(&self, rng: &mut Rng) -> Vec<String> {
        let mut nodes = self.nodes.clone();
        rng.shuffle(&mut nodes);
        let last = self.controllers.last().map(object::name);
        nodes.sort_by_cached_key(|node| {
            let pods = self.api.pods_on(node);
            (
                !pods.iter().any(|pod| object::label(pod, "app") == last),
                pods.is_empty(),
            )
        });
        nodes.truncate(if chance(rng, 20) { 2 } else { 1 });
        nodes
    }

    /// Pods with no controller, running or finished, and mirrors of static pods.
    fn add_strays(&self, rng: &mut Rng) {
        if chance(rng, 6) {
            self.api.create(
                &build::pod("bare")
                    .label("tier", "front")
                    .request("cpu", "500m")
                    .build(),
            );
        }
        if chance(rng, 15) {
            let node = self
                .api
                .get(Kind::NODE, &pick(rng, &self.nodes))
                .unwrap_or_default();
            let pod = build::pod("static")
                .label("tier", "front")
                .annotation(MIRROR, "hash");
            let mut pod = pod
                .request("cpu", "500m")
                .on_node(object::name(&node))
                .build();
            pod["metadata"]["ownerReferences"] = json!([{
                "apiVersion": "v1", "kind": "Node", "name": object::name(&node), "uid": object::uid(&node), "controller": true,
            }]);
            self.api.create(&pod);
        }
        if chance(rng, 15) {
            let pod = build::pod("done")
                .label("tier", "front")
                .annotation(annotation::MANUAL_STATUS, "");
            self.api.create(
                &pod.request("cpu", "2")
                    .on_node(&self.nodes[rng.usize(..self.nodes.len())])
                    .build(),
            );
            self.api.patch_status(
                Kind::POD,
                "done",
                &json!({"phase": pick(rng, &["Succeeded", "Failed"])}),
            );
        }
    }

    /// Makes one pod of the last workload unready. Its replacement will be ready.
    fn sicken_one_pod(&self, rng: &mut Rng) {
        let app = self
            .controllers
            .last()
            .map(object::name)
            .unwrap_or_default();
        let mut pods = self.api.select(Kind::POD, &format!("app={app}"));
        pods.retain(object::is_ready);
        // A lone pod's trouble cannot be told from its template's.
        let Some(key) = rng
            .choice(&pods)
            .filter(|_| pods.len() > 1)
            .map(object::key)
        else {
            return;
        };
        self.api.patch(
            Kind::POD,
            &key,
            &json!({"metadata": {"annotations": {annotation::NEVER_READY: ""}}}),
        );
        wait_until("the pod is unready", PATIENCE, || {
            self.api
                .get(Kind::POD, &key)
                .is_none_or(|api| !object::is_ready(&api))
        });
        self.settle();
    }

    /// Changes nodes under their pods, as time does. Returns whether it changed any.
    fn disturb(&self, rng: &mut Rng) -> bool {
        let mut changed = false;
        for node in &self.nodes {
            let patch = match rng.u8(..30) {
                0 => json!({"spec": {"unschedulable": true}}),
                1 => json!({"metadata": {"labels": {"disk": null}}}),
                2 => {
                    json!({"spec": {"taints": [{"key": "team", "value": "ml", "effect": "NoSchedule"}]}})
                }
                _ => continue,
            };
            self.api.patch(Kind::NODE, node, &patch);
            changed = true;
        }
        changed
    }
}

/// Binds each volume to its claim by hand, because the controller can leave that until its next resync.
fn bind(api: &Api, volumes: Vec<[Value; 2]>) {
    let mut claims = Vec::new();
    for [mut volume, claim] in volumes {
        volume["spec"]["claimRef"]["uid"] = object::uid(&api.create(&claim)).into();
        api.create(&volume);
        claims.push(object::key(&claim));
    }
    // A claim that is complete before the controller has seen its volume is marked as lost.
    let is_bound = |volume: &Value| volume["status"]["phase"] == "Bound";
    wait_until("the volumes are bound", PATIENCE, || {
        api.list(Kind::VOLUME).iter().all(is_bound)
    });
    for claim in claims {
        api.patch(
            Kind::CLAIM,
            &claim,
            &json!({"metadata": {"annotations": {"pv.kubernetes.io/bind-completed": "yes"}}}),
        );
    }
}

fn add_node(api: &Api, rng: &mut Rng, name: &str, zone: &str) {
    let mut node = build::node(name)
        .allocatable("cpu", pick(rng, &["2", "3", "4", "4", "8"]))
        .allocatable("memory", pick(rng, &["4Gi", "8Gi", "16Gi"]))
        .allocatable("pods", pick(rng, &["4", "8", "110", "110"]))
        .allocatable("ephemeral-storage", pick(rng, &["5Gi", "10Gi", "20Gi"]))
        .label("rank", &rng.u8(1..=4).to_string());
    if chance(rng, 95) {
        node = node.zone(zone);
    }
    if chance(rng, 65) {
        node = node.label("disk", "ssd");
    }
    if chance(rng, 50) {
        node = node.allocatable(GPU, pick(rng, &["1", "2", "4"]));
    }
    if chance(rng, 15) {
        node = node.taint(pick(
            rng,
            &[
                "team=ml:NoSchedule",
                "team=ml:NoExecute",
                "team=web:NoSchedule",
                "spot:PreferNoSchedule",
            ],
        ));
    }
    let node = api.create(&node.build());
    api.create(&json!({
        "apiVersion": "storage.k8s.io/v1", "kind": "CSINode",
        "metadata": {"name": object::name(&node), "annotations": {"storage.alpha.kubernetes.io/migrated-plugins": "kubernetes.io/aws-ebs"}},
        "spec": {"drivers": [{"name": DRIVER, "nodeID": name, "allocatable": {"count": pick(rng, &[1, 2, 25])}}]},
    }));
}
