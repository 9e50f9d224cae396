//! Operators that take part in a drain, and the pods that need no other node.

use remuda_testbed::object::text;
use remuda_testbed::{build, estimate_in};
use serde_json::{Value, json};

use crate::dump::{Dump, at, findings, owned_by, reasons};

const NONE: [&str; 0] = [];

/// A CloudNativePG cluster whose first instance is the primary. Its operator runs on `n3`.
fn postgres(nodes: &[usize]) -> Dump {
    let instances = build::stateful_set("db", 0)
        .label("cnpg.io/cluster", "db")
        .label("cnpg.io/instanceRole", "replica");
    Dump::plain(5)
        .running(build::deployment("cnpg-controller-manager", 0), &[3])
        .running(instances, nodes)
        .edit("db-0", |pod| {
            pod["metadata"]["labels"]["cnpg.io/instanceRole"] = "primary".into()
        })
        .with(
            build::budget("db-primary")
                .selecting("cnpg.io/instanceRole", "primary")
                .min_available(1)
                .build(),
        )
}

/// Three pods with these labels, under a budget that allows nothing.
fn brokers(domain: &str) -> Dump {
    let pods = build::stateful_set("bus", 0).label(&format!("{domain}/kind"), "Kafka");
    Dump::plain(4)
        .running(build::deployment("strimzi-cluster-operator", 0), &[3])
        .running(
            pods.label(&format!("{domain}/name"), "bus-kafka"),
            &[0, 1, 2],
        )
        .with(build::budget("bus").max_unavailable(0).build())
}

/// The steps of a simulated drain, as `draining n0` and `evicted default/db-0`.
fn story(dump: &Dump, nodes: &str) -> Vec<String> {
    let output = dump.run(&format!("drain {nodes} --yes -o json")).exits(0);
    let events = output
        .out
        .lines()
        .map(|line| serde_json::from_str::<Value>(line).unwrap());
    let line = |event: Value| match text(&event["event"]) {
        "draining" => Some(format!("draining {}", text(&event["node"]))),
        "evicted" => Some(format!("evicted {}", text(&event["pod"]))),
        _ => None,
    };
    events.filter_map(line).collect()
}

#[test]
fn a_healthy_database_is_drainable_with_a_warning_that_names_its_operator() {
    let check = postgres(&[0, 1]).run("check n0 -o json").exits(0).json();
    let warning = findings(&check, "warnings")[0];
    assert_eq!(
        (text(&warning["reason"]), text(&warning["cause"])),
        ("operator", "CloudNativePG default/db")
    );
}

#[test]
fn a_database_that_cannot_switch_over_gets_its_operators_remedy() {
    let cordoned = postgres(&[0, 1]).edit("n1", |node| node["spec"]["unschedulable"] = true.into());
    let cases = [
        (postgres(&[0]), "no replica", "enablePDB"),
        (cordoned, "no replica on an open node", "enablePDB"),
        (
            postgres(&[0, 1, 2]).sick("db-2"),
            "waits for db-2",
            "all ready",
        ),
        (
            postgres(&[0, 1]).sick("cnpg-controller-manager-0"),
            "no ready pod",
            "get the operator running",
        ),
    ];
    for (dump, why, remedy) in cases {
        let check = dump.run("check n0 -o json").exits(3).json();
        let blocker = findings(&check, "blockers")[0];
        assert!(
            text(&blocker["message"]).contains(why) && text(&blocker["fix"]).contains(remedy),
            "{blocker}"
        );
        dump.run("drain n0 --dry-run").exits(3);
    }
}

#[test]
fn the_primarys_node_is_drained_last_and_no_two_of_a_databases_nodes_at_once() {
    let expected = [
        "draining n1",
        "evicted default/db-1",
        "draining n2",
        "evicted default/db-2",
        "draining n0",
        "evicted default/db-0",
    ];
    assert_eq!(story(&postgres(&[0, 1, 2]), "n0 n1 n2"), expected);
}

#[test]
fn a_closed_budget_is_passed_only_where_a_webhook_sees_the_eviction() {
    let webhook = "strimzi-drain-cleaner.strimzi.io";
    assert_eq!(brokers("strimzi.io").blocked_by("n0"), ["budget-exhausted"]);
    assert_eq!(
        brokers("strimzi.io").watched_by(webhook).blocked_by("n0"),
        NONE
    );
    assert_ne!(
        brokers("strimzi.io")
            .watched_by(webhook)
            .sick("bus-1")
            .blocked_by("n0"),
        NONE
    );
    brokers("strimzi.io")
        .watched_by(webhook)
        .run("drain n0 n1 --yes")
        .exits(0);
}

#[test]
fn an_unknown_operator_leaves_check_in_doubt_and_is_asked_by_a_drain() {
    let dump = brokers("example.com").watched_by("keeper.example.com");
    assert_eq!(dump.blocked_by("n0"), ["operator-decides"]);
    assert_eq!(
        dump.blocked_by("n0 --accept operator-decides=default/bus"),
        NONE
    );
    dump.run("drain n0 --yes").exits(0);
}

#[test]
fn users_describe_an_operator_in_the_form_that_render_shows() {
    let dump = brokers("example.com").watched_by("keeper.example.com");
    let desk = dump.desk();
    let rendered = desk.run("render operators").exits(0).out;
    let check = |list: &str| {
        desk.write("operators.yaml", &format!("{rendered}    {list}\n"));
        desk.run("check n0 -o json --snapshot cluster.json --snapshot operators.yaml")
    };
    let described = "- {name: Keeper, pods: {example.com/kind: Kafka}, webhooks: [keeper], trigger: eviction, action: restart}";
    assert_eq!(
        findings(&check(described).exits(0).json(), "warnings")[0]["cause"],
        "Keeper in default"
    );
    for (from, to, why) in [
        ("webhooks: [keeper], ", "", "`webhooks`"),
        ("trigger", "triger", "triger"),
    ] {
        let report = check(&described.replace(from, to)).exits(3).json();
        let blocker = findings(&report, "blockers")[0];
        assert!(
            blocker["reason"] == "incomplete-input" && text(&blocker["message"]).contains(why),
            "{blocker}"
        );
    }
}

#[test]
fn one_failure_domain_is_finished_before_the_next_whatever_the_order_of_the_nodes() {
    let mut dump = Dump::plain(6).with(build::budget("rook-ceph-osd").max_unavailable(1).build());
    for (id, zone) in ["a", "b", "a", "b"].into_iter().enumerate() {
        let osd = build::deployment(&format!("{zone}{id}"), 0).label("app", "rook-ceph-osd");
        dump = dump.running(osd.label("topology-location-zone", zone), &[id]);
    }
    let story = story(&dump, "n0 n1 n2 n3");
    let zones = String::from_iter(
        story
            .iter()
            .filter_map(|line| line.strip_prefix("evicted default/")?.get(..1)),
    );
    assert!(["aabb", "bbaa"].contains(&&*zones), "{zones}");
    let [_, seconds, _] = estimate_in(&dump.run("drain n0 n1 n2 n3 --dry-run").exits(0).out);
    assert!(seconds > 120, "recovery outlasts readiness");
}

#[test]
fn longhorns_managers_go_last_and_are_not_waited_for_even_under_one_owner() {
    let mut dump = Dump::plain(4)
        .running(build::deployment("longhorn-manager", 0), &[3])
        .running(build::deployment("web", 0), &[0, 1]);
    for node in 0..4 {
        let name = format!("manager{node}");
        dump = dump.running(
            build::stateful_set(&name, 0).label("longhorn.io/component", "instance-manager"),
            &[node],
        );
        dump = dump
            .with(build::budget(&name).min_available(1).build())
            .edit(&format!("{name}-0"), |pod| {
                pod["metadata"]["ownerReferences"] =
                    owned_by("longhorn.io/v1beta2", "InstanceManager", "all")
            });
        dump.0.retain(|object| object["kind"] != "StatefulSet");
    }
    let story = story(&dump, "n0 n1").join(", ").replace("default/", "");
    assert_eq!(
        story,
        "draining n0, evicted web-0, evicted manager0-0, draining n1, evicted web-1, evicted manager1-0"
    );
}

#[test]
fn a_pinned_pod_is_a_helper_only_if_an_operator_runs_it_for_that_node_and_it_holds_nothing() {
    let pinned = |name: &str| {
        Dump::plain(2).running(
            build::deployment(name, 0).node_selector("kubernetes.io/hostname", "n0"),
            &[0],
        )
    };
    let operated = |name: &str| {
        pinned(name).edit(name, |object| {
            object["metadata"]["ownerReferences"] =
                owned_by("ceph.rook.io/v1", "CephCluster", "ceph")
        })
    };
    let check = operated("collector-n0")
        .run("check n0 -o json")
        .exits(0)
        .json();
    assert_eq!(reasons(&check, "warnings"), ["node-helper"]);
    operated("collector-n0").run("drain n0 --yes").exits(0);
    assert_eq!(pinned("collector-n0").blocked_by("n0"), ["unschedulable"]);
    assert_eq!(operated("database").blocked_by("n0"), ["unschedulable"]);
}

#[test]
fn a_placeholder_may_wait_for_room_but_a_guarded_pod_of_low_priority_may_not() {
    let large = |priority: i32| {
        let pods = build::deployment("spare", 0)
            .request("cpu", "3")
            .pod_spec("priority", priority.into());
        Dump::plain(2).running(pods, &[0, 1])
    };
    assert_eq!(
        reasons(
            &large(-1).run("check n0 -o json").exits(0).json(),
            "warnings"
        ),
        ["placeholder"]
    );
    large(-1).run("drain n0 --yes").exits(0);
    assert_eq!(large(0).blocked_by("n0"), ["unschedulable"]);
    assert_eq!(
        large(-1)
            .with(build::budget("spare").min_available(1).build())
            .blocked_by("n0"),
        ["unschedulable"]
    );
}

#[test]
fn a_pod_that_is_starting_is_waited_for_and_one_that_crashes_is_not() {
    let guarded = Dump::plain(3)
        .running(build::deployment("web", 0), &[0, 1])
        .with(build::budget("web").max_unavailable(1).build());
    let starting = guarded.clone().edit("web-1", |pod| {
        pod["metadata"]["creationTimestamp"] = at("12:00:00").into();
        pod["status"] = json!({"phase": "Pending", "conditions": [{"type": "PodScheduled", "status": "True", "lastTransitionTime": at("12:00:00")}]});
    });
    assert_eq!(starting.blocked_by("n0"), NONE);
    starting.run("drain n0 --dry-run").exits(0);
    assert_eq!(guarded.sick("web-1").blocked_by("n0"), ["budget-exhausted"]);
}

/// Zalando's cluster `pg`, whose first instance is the master. Its operator runs on `n3`.
fn spilo(nodes: &[usize]) -> Dump {
    let instances = build::stateful_set("pg", 0)
        .label("application", "spilo")
        .label("cluster-name", "pg");
    Dump::plain(4)
        .running(build::deployment("postgres-operator", 0), &[3])
        .running(instances.label("spilo-role", "replica"), nodes)
        .edit("pg-0", |pod| {
            pod["metadata"]["labels"]["spilo-role"] = "master".into()
        })
        .with(
            build::budget("postgres-pg-pdb")
                .selecting("spilo-role", "master")
                .min_available(1)
                .build(),
        )
}

#[test]
fn a_switchover_is_not_counted_on_where_the_operator_would_not_try() {
    assert_eq!(spilo(&[0, 1]).blocked_by("n0"), NONE);
    let tried = spilo(&[0, 1]).edit("n0", |node| node["spec"]["unschedulable"] = true.into());
    assert!(
        tried
            .run("check n0")
            .exits(3)
            .out
            .contains("kubectl uncordon n0")
    );
    let only_its_ui = spilo(&[0, 1])
        .sick("postgres-operator-0")
        .running(build::deployment("postgres-operator-ui", 0), &[3]);
    assert_eq!(only_its_ui.blocked_by("n0"), ["budget-exhausted"]);
    let going = json!([{"key": "karpenter.sh/disrupted", "effect": "NoSchedule"}]);
    assert_eq!(
        postgres(&[0, 1])
            .edit("n1", |node| node["spec"]["taints"] = going.clone())
            .blocked_by("n0"),
        ["budget-exhausted"]
    );
}

#[test]
fn a_cordon_sets_an_operator_to_work_whichever_pods_are_selected() {
    assert_eq!(
        spilo(&[0]).blocked_by("n0 --pod-selector app=web"),
        ["prerequisite"]
    );
    assert_eq!(
        spilo(&[0, 1]).blocked_by("n0 n1 --pod-selector app=web"),
        ["prerequisite"]
    );
    let check = spilo(&[0, 1])
        .run("check n0 --pod-selector app=web -o json")
        .exits(0)
        .json();
    assert_eq!(reasons(&check, "warnings"), ["operator"]);
}

#[test]
fn osds_on_their_nodes_disks_may_be_drained_one_domain_at_a_time_but_not_removed() {
    let pool = Dump::of(3, |node| node.label("kops.k8s.io/instancegroup", "storage"));
    let mut dump = pool.with(build::budget("rook-ceph-osd").max_unavailable(1).build());
    for id in 0..6 {
        let host = format!("n{}", id / 2);
        let osd = build::deployment(&format!("osd{id}"), 0)
            .label("app", "rook-ceph-osd")
            .label("topology-location-host", &host);
        dump = dump.running(
            osd.node_selector("kubernetes.io/hostname", &host),
            &[id / 2],
        );
    }
    assert_eq!(dump.blocked_by(""), NONE);
    assert_eq!(story(&dump, "n0").len(), 3);
    assert_eq!(dump.blocked_by("n0 n1"), ["budget-exhausted"]);
    assert!(
        dump.blocked_by("--upgrade")
            .contains(&"local-data".to_owned())
    );
}

#[test]
fn longhorn_holds_a_node_whose_volume_stays_attached_or_has_nowhere_else_to_be() {
    let claim = json!({"namespace": "default", "name": "data"});
    let spec =
        json!({"csi": {"driver": "driver.longhorn.io", "volumeHandle": "data"}, "claimRef": claim});
    let dump = Dump::plain(2)
        .running(build::deployment("longhorn-manager", 0), &[1])
        .running(build::stateful_set("manager", 0).label("longhorn.io/component", "instance-manager"), &[0])
        .with(build::budget("manager").min_available(1).build())
        .with(json!({"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": "data"}, "spec": spec}))
        .with(json!({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": claim, "spec": {"volumeName": "data"}}));
    assert_eq!(dump.blocked_by("n0"), NONE);
    assert_eq!(
        dump.clone()
            .edit("n1", |node| node["spec"]["unschedulable"] = true.into())
            .blocked_by("n0"),
        ["budget-exhausted"]
    );
    let mounts = json!([{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]);
    let agent = dump.running(build::daemon_set("agent").pod_spec("volumes", mounts), &[0]);
    assert!(
        agent
            .run("check n0")
            .exits(3)
            .out
            .contains("default/agent-0")
    );
}

#[test]
fn a_plain_budget_keeps_its_own_fix_under_an_operator_that_has_no_pdbs() {
    let dump = Dump::plain(2).running(
        build::deployment("querier", 0).label("rollout-group", "querier"),
        &[0],
    );
    let shown = dump
        .with(build::budget("querier").min_available(1).build())
        .run("check n0")
        .exits(3)
        .out;
    assert!(
        shown.contains("scale deployment querier") && !shown.contains("rollout-operator"),
        "{shown}"
    );
}

#[test]
fn a_virtual_machine_is_stopped_only_if_it_is_accepted_by_name() {
    let claim = json!({"namespace": "default", "name": "disk"});
    let spec = json!({"volumeName": "disk", "accessModes": ["ReadWriteOnce"]});
    let mounts = json!([{"name": "disk", "persistentVolumeClaim": {"claimName": "disk"}}]);
    let dump = Dump::plain(2)
        .running(build::stateful_set("vm", 0).label("kubevirt.io", "virt-launcher").pod_spec("volumes", mounts), &[0])
        .with(json!({"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": "disk"}, "spec": {"claimRef": claim}}))
        .with(json!({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": claim, "spec": spec}))
        .watched_by("virt-launcher-eviction-interceptor.kubevirt.io");
    assert_eq!(
        dump.blocked_by("n0 --accept running-job"),
        ["eviction-refused"]
    );
    assert_eq!(dump.blocked_by("n0 --accept running-job=default/vm"), NONE);
}

#[test]
fn a_pod_that_tolerates_the_cordon_may_come_back_if_the_other_nodes_are_shunned_too() {
    let tolerant = || {
        build::deployment("agent", 0).pod_spec(
            "tolerations",
            json!([{"operator": "Exists", "effect": "NoSchedule"}]),
        )
    };
    assert_eq!(
        Dump::plain(2).running(tolerant(), &[0]).blocked_by("n0"),
        NONE
    );
    assert_eq!(
        Dump::of(2, |node| node.taint("spot:PreferNoSchedule"))
            .running(tolerant(), &[0])
            .blocked_by("n0"),
        ["unknown"]
    );
}

#[test]
fn a_placeholder_that_a_quota_would_refuse_blocks_nothing() {
    let quota = json!({
        "apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": "pods", "namespace": "default"},
        "spec": {"hard": {"pods": "0"}}, "status": {"hard": {"pods": "0"}, "used": {"pods": "1"}},
    });
    let with = |priority: i32| {
        Dump::plain(2)
            .running(
                build::deployment("spare", 0).pod_spec("priority", priority.into()),
                &[0],
            )
            .with(quota.clone())
    };
    assert_eq!(
        (with(-1).blocked_by("n0"), with(0).blocked_by("n0")),
        (vec![], vec!["not-admitted".to_owned()])
    );
}
