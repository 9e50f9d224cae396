//! `drain`, on clusters whose operators take part in it.

mod real;

use remuda_testbed::object::{self, text};
use remuda_testbed::operators::{self, Cleaner, Database, Health, StandIn, Vm};
use remuda_testbed::{Api, ControlPlane, Kind, Kubelet, build};
use serde_json::json;

use crate::run::{Ended, remuda, run};
use crate::site::unhurried_pods;

const OLD: [&str; 3] = ["old-0", "old-1", "old-2"];

/// A cluster whose three old nodes run an operator's pods, beside three new ones.
struct Operated<T> {
    operator: T,
    _kubelet: Kubelet,
    plane: ControlPlane,
}

impl<T> Operated<T> {
    fn by(install: impl FnOnce(&Api) -> T) -> Self {
        Self::on(ControlPlane::start(), |plane| install(plane.api()))
    }

    fn on(plane: ControlPlane, install: impl FnOnce(&ControlPlane) -> T) -> Self {
        let _kubelet = plane.kubelet(unhurried_pods());
        OLD.iter().for_each(|name| {
            drop(
                plane
                    .api()
                    .create(&build::node(name).label("age", "old").build()),
            )
        });
        let operator = install(&plane);
        (0..3).for_each(|number| {
            drop(
                plane
                    .api()
                    .create(&build::node(&format!("new-{number}")).build()),
            )
        });
        Operated {
            operator,
            _kubelet,
            plane,
        }
    }

    fn run(&self, arguments: &str) -> Ended {
        run(&mut remuda(&self.plane, arguments))
    }

    /// The pods that still run on the old nodes.
    fn left(&self) -> Vec<String> {
        let pods = OLD.iter().flat_map(|node| self.plane.api().pods_on(node));
        pods.filter(object::is_ready)
            .map(|pod| object::name(&pod).to_owned())
            .collect()
    }

    /// `check` passes and names the operator, and a drain with no flag empties the nodes.
    #[track_caller]
    fn drains_naming(&self, operator: &str) {
        let report = self.run("check -l age=old -o json").exits(0).json();
        let mut warnings = object::items(&report["nodes"])
            .iter()
            .flat_map(|node| object::items(&node["warnings"]));
        assert!(
            warnings
                .any(|found| found["reason"] == "operator"
                    && text(&found["cause"]).contains(operator)),
            "{report}"
        );
        self.drains();
    }

    #[track_caller]
    fn drains(&self) {
        self.run("drain -l age=old --yes -o json").exits(0);
        assert_eq!(self.left(), [""; 0]);
    }

    /// A drain stops with this pod in place, and with this in a blocker's message or fix.
    #[track_caller]
    fn holds(&self, pod: &str, words: &str) {
        let ended = self
            .run("drain -l age=old --yes -o json --timeout 15s")
            .exits(3);
        let blocked = json!(ended.events("blocked")).to_string();
        assert!(blocked.contains(words), "{blocked}");
        assert!(
            !blocked.contains("patch pdb"),
            "an operator's budget guards data: {blocked}"
        );
        assert!(
            self.left().iter().any(|name| name.starts_with(pod)),
            "{:?}",
            self.left()
        );
    }
}

impl Operated<StandIn> {
    /// The first word of each thing that the operator did or saw.
    fn deeds(&self) -> Vec<String> {
        let log = self.operator.log();
        assert!(!log.iter().any(|line| line.starts_with("harm")), "{log:?}");
        log.iter()
            .map(|line| line.split(' ').next().unwrap().to_owned())
            .collect()
    }
}

#[test]
fn cloud_native_pg_switches_over_once_and_holds_a_lone_instance() {
    let site = Operated::by(|api| operators::cloud_native_pg(api, Database::of(3)));
    site.drains_naming("CloudNativePG");
    assert_eq!(site.deeds(), ["switched"]);
    drop(site);

    let site = Operated::by(|api| operators::cloud_native_pg(api, Database::of(1)));
    site.holds("db-1", "enablePDB");
    assert_eq!(site.deeds(), [""; 0]);
}

#[test]
fn an_operator_that_the_user_describes_is_followed_like_the_others() {
    let ours = Database {
        operator: "ledger-operator",
        cluster_label: "example.com/ledger",
        role_label: "example.com/role",
        instances: 2,
    };
    let site = Operated::by(|api| operators::cloud_native_pg(api, ours));
    site.run("check -l age=old").exits(3);
    let described = "- {name: Ledger, pods: {example.com/ledger: '*'}, runsAs: [ledger-operator], trigger: cordon,
   action: switchOver, roles: {label: example.com/role, primary: primary}, seconds: 5}";
    site.plane.api().create(&json!({
        "kind": "ConfigMap", "data": {"operators.yaml": described},
        "metadata": {"name": "remuda.operators", "namespace": "kube-system", "labels": {"remuda.dev/fleet": ""}},
    }));
    site.drains_naming("Ledger");
    assert_eq!(site.deeds(), ["switched"]);
}

#[test]
fn zalandos_replica_moves_before_its_masters_node_is_cordoned() {
    let site = Operated::by(|api| operators::zalando(api, Health::Sound));
    site.drains_naming("Zalando");
    assert_eq!(site.deeds(), ["switched"]);
    drop(site);

    let site = Operated::by(|api| operators::zalando(api, Health::Stuck));
    site.holds("pg-0", "patronictl");
    assert_eq!(site.deeds(), [""; 0]);
}

#[test]
fn strimzi_restarts_each_broker_that_it_is_asked_for() {
    for cleaner in [Cleaner::Denies, Cleaner::Legacy] {
        let site = Operated::by(|api| operators::strimzi(api, cleaner, Health::Sound));
        site.drains_naming("Strimzi");
        assert_eq!(site.deeds(), ["restarted"; 3]);
    }
    let site = Operated::by(|api| operators::strimzi(api, Cleaner::Denies, Health::Stuck));
    site.holds("bus", "partition");
    assert_eq!(site.deeds(), [""; 0]);
}

#[test]
fn an_operator_that_nobody_has_described_is_asked_too() {
    let site = Operated::by(|api| operators::strimzi(api, Cleaner::Unknown, Health::Sound));
    site.drains();
    assert_eq!(site.deeds(), ["restarted"; 3]);
    drop(site);

    let site = Operated::by(|api| operators::strimzi(api, Cleaner::Unknown, Health::Stuck));
    site.holds("bus", "evictions.queues.example.com");
}

#[test]
fn ceph_loses_one_failure_domain_at_a_time_and_each_once() {
    let site = Operated::by(|api| operators::rook(api, Health::Sound));
    site.drains_naming("Rook");
    assert_eq!(site.deeds(), ["drained"; 2]);
    drop(site);

    let site = Operated::by(|api| operators::rook(api, Health::Stuck));
    site.holds("rook-ceph-osd", "ceph status");
    assert_eq!(site.deeds(), ["drained"]);
}

#[test]
fn elasticsearch_is_green_before_its_next_node_goes() {
    let site = Operated::by(|api| operators::eck(api, Health::Sound));
    site.drains_naming("ECK");
    assert_eq!(site.deeds()[..3], ["yellow", "green", "yellow"]);
    drop(site);

    let site = Operated::by(|api| operators::eck(api, Health::Stuck));
    site.holds("logs", "green");
    assert_eq!(site.deeds(), ["yellow"]);
}

#[test]
fn longhorn_always_has_a_replica_on_an_open_node() {
    let with = |health| {
        Operated::by(|api| {
            api.create(&build::deployment("user", 3).build());
            api.wait_for_ready_pods("app=user", 3);
            operators::longhorn(api, ["old-0", "old-1"], health)
        })
    };
    let site = with(Health::Sound);
    site.drains_naming("Longhorn");
    assert_eq!(site.deeds().first().map(String::as_str), Some("rebuilt"));
    drop(site);

    let site = with(Health::Stuck);
    site.holds("instance-manager-old-0", "detach the volumes");
    assert!(site.deeds().iter().all(|deed| deed == "rebuilt"));
}

#[test]
fn a_virtual_machine_migrates_or_stays_and_is_never_stopped() {
    let site = Operated::by(|api| operators::kubevirt(api, Vm::Migrates));
    site.drains_naming("KubeVirt");
    assert_eq!(site.deeds(), ["migrated"]);
    drop(site);

    for vm in [Vm::CannotMigrate, Vm::Stops] {
        let site = Operated::by(|api| operators::kubevirt(api, vm));
        site.holds("virt-launcher", "LiveMigrate");
        assert_eq!(site.deeds(), [""; 0]);
    }
}

#[test]
fn a_zone_aware_budget_sets_the_pace_through_its_denials() {
    let site = Operated::by(|api| operators::rollout_operator(api, Health::Sound));
    site.drains_naming("rollout-operator");
    assert_eq!(site.deeds(), ["allowed"; 4]);
    let timings = site
        .plane
        .api()
        .get(Kind::CONFIG_MAP, "kube-system/remuda.timings")
        .unwrap();
    assert!(
        text(&timings["data"]["timings.json"]).contains("StatefulSet default/ingester-zone-a"),
        "{timings}"
    );
    drop(site);

    let site = Operated::by(|api| operators::rollout_operator(api, Health::Stuck));
    site.holds("ingester", "ZoneAwarePodDisruptionBudget");
}
