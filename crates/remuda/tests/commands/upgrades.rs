//! `check --upgrade`.

use remuda_testbed::build;
use remuda_testbed::object::text;
use serde_json::{Value, json};

use crate::desk::unwrapped;
use crate::dump::{Dump, findings, reasons};

const EKS: &str = "eks.amazonaws.com/nodegroup";

/// Three full nodes of the pool `main`.
fn full(label: &str) -> Dump {
    let dump = Dump::of(3, |node| node.label(label, "main"));
    dump.running(build::deployment("web", 0).request("cpu", "3"), &[0, 1, 2])
        .with(build::budget("web").max_unavailable(1).build())
}

fn guarded(dump: Dump) -> Dump {
    dump.running(build::deployment("lone", 0), &[1])
        .with(build::budget("lone").min_available(1).build())
}

fn upgrade(dump: &Dump, flags: &str, code: i32) -> Value {
    dump.run(&format!("check --upgrade -o json {flags}"))
        .exits(code)
        .json()
}

#[test]
fn a_full_cluster_cannot_be_drained_but_can_be_upgraded_and_check_says_so() {
    let plain = unwrapped(&full(EKS).run("check").exits(3).out);
    assert!(plain.contains("remuda check --upgrade"), "{plain}");
    let pool = &upgrade(&full(EKS), "", 0)["pools"][0];
    assert_eq!(
        (
            text(&pool["name"]),
            text(&pool["platform"]),
            &pool["completes"]
        ),
        ("main", "EKS", &json!(true))
    );
    assert!(
        !guarded(Dump::plain(2))
            .run("check")
            .exits(3)
            .out
            .contains("--upgrade"),
        "no node cures a budget"
    );
}

#[test]
fn each_platform_is_found_by_its_label_and_ends_a_stuck_drain_its_own_way() {
    let platforms = [
        (EKS, "EKS", "fails"),
        ("cloud.google.com/gke-nodepool", "GKE", "forces"),
        ("kubernetes.azure.com/agentpool", "AKS", "fails"),
        ("karpenter.sh/nodepool", "Karpenter", "skips"),
        ("kops.k8s.io/instancegroup", "kOps", "fails"),
    ];
    for (label, platform, outcome) in platforms {
        assert_eq!(
            upgrade(&full(label), "", 0)["pools"][0]["outcome"],
            "completes"
        );
        let report = upgrade(&guarded(full(label)), "", 3);
        assert_eq!(
            (
                text(&report["pools"][0]["platform"]),
                text(&report["pools"][0]["outcome"])
            ),
            (platform, outcome)
        );
        let [blocker] = findings(&report, "blockers")[..] else {
            panic!("{report}")
        };
        assert!(
            blocker["pod"] == "default/lone-0" && text(&blocker["message"]).contains(platform),
            "{blocker}"
        );
    }
}

#[test]
fn cluster_api_surges_and_openshift_restarts_its_machines_in_place() {
    let mut machines = full("other");
    for name in ["n0", "n1", "n2"] {
        let owner = json!({"cluster.x-k8s.io/owner-kind": "MachineSet", "cluster.x-k8s.io/owner-name": "workers-x7k2p"});
        machines = machines.edit(name, |node| node["metadata"]["annotations"] = owner.clone());
    }
    assert_eq!(
        upgrade(&machines, "", 0)["pools"][0]["platform"],
        "Cluster API"
    );
    assert_eq!(
        upgrade(&guarded(machines), "", 3)["pools"][0]["outcome"],
        "hangs"
    );

    let openshift = Dump::of(2, |node| {
        node.label("node.openshift.io/os_id", "rhcos")
            .label("node-role.kubernetes.io/worker", "")
    });
    let pinned = openshift.running(
        build::deployment("db", 0).node_selector("kubernetes.io/hostname", "n0"),
        &[0],
    );
    let pool = &upgrade(&pinned, "", 0)["pools"][0];
    assert_eq!(
        (text(&pool["platform"]), text(&pool["name"]), &pool["surge"]),
        ("OpenShift", "worker", &json!(0))
    );
}

#[test]
fn a_pod_that_selects_its_node_by_name_does_not_survive_a_replacement() {
    let pinned = full(EKS).running(
        build::deployment("db", 0).node_selector("kubernetes.io/hostname", "n0"),
        &[0],
    );
    assert_eq!(
        reasons(&upgrade(&pinned, "", 3), "blockers"),
        ["unschedulable"]
    );
}

#[test]
fn pods_that_move_too_slowly_miss_a_short_deadline_and_meet_a_long_one() {
    let slow = |label| {
        let hook = json!([{"name": "app", "lifecycle": {"preStop": {"sleep": {"seconds": 400}}}}]);
        let pods = build::stateful_set("slow", 0)
            .pod_spec("containers", hook)
            .pod_spec("terminationGracePeriodSeconds", 500.into());
        full(label)
            .running(pods, &[0, 0, 0])
            .with(build::budget("slow").max_unavailable(1).build())
    };
    assert_eq!(upgrade(&slow(EKS), "", 3)["pools"][0]["outcome"], "fails");
    upgrade(&slow("cloud.google.com/gke-nodepool"), "", 0);
}

#[test]
fn more_surge_is_quicker_and_a_cluster_with_no_pool_is_an_error() {
    let seconds = |flags| {
        upgrade(&full("kubernetes.azure.com/agentpool"), flags, 0)["pools"][0]["seconds"].as_u64()
    };
    assert!(seconds("--surge 100%") < seconds(""));
    Dump::plain(2)
        .run("check --upgrade")
        .exits(2)
        .complains("pool");
    full(EKS)
        .run("check --surge 1")
        .exits(2)
        .complains("--upgrade");
}

#[test]
fn accepting_a_finding_does_not_move_a_platform() {
    let report = upgrade(&guarded(full(EKS)), "--accept budget-exhausted", 3);
    assert!(!text(&findings(&report, "blockers")[0]["fix"]).contains("--accept"));

    let marked = |name, value: &str| {
        let annotations = json!({"karpenter.sh/do-not-disrupt": value});
        full("karpenter.sh/nodepool").edit(name, |object| {
            object["metadata"]["annotations"] = annotations.clone()
        })
    };
    for (name, value) in [("n0", "true"), ("web-0", "true"), ("web-0", "1h")] {
        assert_eq!(
            upgrade(&marked(name, value), "--accept do-not-evict", 3)["pools"][0]["outcome"],
            "skips"
        );
    }
    upgrade(&marked("web-0", "5s"), "", 0);
}

#[test]
fn a_stateful_set_does_not_make_a_pod_again_behind_one_that_is_down() {
    let dump = full(EKS)
        .running(build::stateful_set("db", 0), &[0, 1])
        .sick("db-0");
    assert_eq!(reasons(&upgrade(&dump, "", 3), "blockers"), ["not-ready"]);
}

#[test]
fn a_terminating_pod_of_a_stateful_set_keeps_its_share_of_the_quota() {
    let quota = json!({
        "apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": "pods", "namespace": "default"},
        "spec": {"hard": {"pods": "3"}}, "status": {"hard": {"pods": "3"}, "used": {"pods": "4"}},
    });
    let dump = full(EKS)
        .running(build::stateful_set("db", 0), &[0])
        .with(quota);
    let dump = dump.edit("db-0", |pod| {
        pod["metadata"]["deletionTimestamp"] = crate::dump::at("09:00:40").into()
    });
    assert_eq!(dump.blocked_by("--upgrade"), ["not-admitted"]);
}

#[test]
fn an_upgrade_that_depends_on_a_race_is_unknown() {
    let dump = Dump::of(1, |node| node.label(EKS, "main"));
    let large = |name| build::deployment(name, 0).request("cpu", "3");
    let racing = dump
        .running(large("web"), &[0])
        .running(large("rival"), &[0])
        .edit("rival-0", |pod| {
            pod["spec"]["nodeName"] = Value::Null;
            pod["status"] = json!({"phase": "Pending"});
        });
    // The pod that has been waiting takes the new node before the drain begins, in every order.
    assert_eq!(
        reasons(&upgrade(&racing, "", 3), "blockers"),
        ["unschedulable"]
    );
    // With no surge, both are waiting as it comes.
    assert_eq!(
        upgrade(&racing, "--surge 0", 3)["pools"][0]["outcome"],
        "unknown"
    );
}

#[test]
fn a_pod_on_another_node_that_is_preempted_for_good_is_a_loss() {
    let dump = Dump::plain(2)
        .edit("n0", |node| node["metadata"]["labels"][EKS] = "main".into())
        .running(
            build::deployment("urgent", 0)
                .request("cpu", "3")
                .pod_spec("priority", 1000.into()),
            &[0],
        )
        .running(build::stateful_set("bare", 0).request("cpu", "3"), &[1])
        .edit("bare-0", |pod| {
            pod["metadata"]["ownerReferences"] = json!([])
        });
    assert_eq!(upgrade(&dump, "", 0)["pools"][0]["surge"], 1);
    assert_eq!(
        findings(&upgrade(&dump, "--surge 0", 3), "blockers")[0]["pod"],
        "default/bare-0"
    );
}
