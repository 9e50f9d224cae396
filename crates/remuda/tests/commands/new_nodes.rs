//! What a rehearsed node has, beyond what the Fleet says of it.

use remuda_testbed::build::{self, WorkloadBuilder};
use remuda_testbed::object::{items, text};
use serde_json::Value;

use crate::desk::{Desk, Output};
use crate::dump::Dump;

/// Two nodes of a managed group, each with such a pod.
fn group(
    instance_type: &str,
    labels: &[(&str, &str)],
    resources: &[(&str, &str)],
    pods: WorkloadBuilder,
) -> Dump {
    let dump = Dump::of(2, |node| {
        let node = node
            .zone("eu-west-1a")
            .label("eks.amazonaws.com/nodegroup", "old")
            .label("node.kubernetes.io/instance-type", instance_type);
        let node = labels
            .iter()
            .fold(node, |node, (key, value)| node.label(key, value));
        resources
            .iter()
            .fold(node, |node, (name, amount)| node.allocatable(name, amount))
    });
    let dump = dump.running(pods, &[0, 1]);
    (0..2).fold(dump, |dump, index| {
        dump.edit(&format!("n{index}"), |node| {
            node["spec"]["providerID"] =
                format!("aws:///eu-west-1a/i-0000000000000000{index}").into()
        })
    })
}

fn desk(dump: &Dump, version: &str, fields: &str) -> Desk {
    let desk = dump.desk();
    let pool = format!(
        "name: main, size: 2, zones: [eu-west-1a], nodeRole: nodes, replaces: {{eks.amazonaws.com/nodegroup: old}}, {fields}"
    );
    let spec = format!(
        "{{kubernetesVersion: '{version}', aws: {{region: eu-west-1, eksCluster: shop}}, pools: [{{{pool}}}]}}"
    );
    desk.write(
        "fleet.yaml",
        &format!(
            "{{apiVersion: remuda.dev/v1, kind: Fleet, metadata: {{name: shop}}, spec: {spec}}}"
        ),
    );
    desk
}

fn plan(dump: &Dump, fields: &str) -> Output {
    desk(dump, "1.34", fields).run("plan -f fleet.yaml --snapshot cluster.json -o json")
}

fn web() -> WorkloadBuilder {
    build::deployment("web", 0)
}

#[test]
fn pod_interfaces_come_with_a_type_that_has_them_where_the_cluster_uses_them() {
    const ENI: &str = "vpc.amazonaws.com/pod-eni";
    let dump = group("m5.xlarge", &[], &[(ENI, "18")], web().request(ENI, "1"));
    plan(&dump, "backend: asg, instanceTypes: [m6i.xlarge]").exits(0);
    plan(&dump, "backend: asg, instanceTypes: [t3.xlarge]").exits(3);
}

#[test]
fn gpus_are_sliced_and_labelled_as_on_the_pools_present_nodes() {
    let labels = [
        ("nvidia.com/gpu.replicas", "4"),
        ("nvidia.com/gpu.product", "Tesla-T4"),
    ];
    let pods = web()
        .request("nvidia.com/gpu", "3")
        .node_selector("nvidia.com/gpu.product", "Tesla-T4");
    let dump = group("g4dn.xlarge", &labels, &[("nvidia.com/gpu", "4")], pods);
    let with = |name| {
        plan(
            &dump,
            &format!("backend: asg, amiType: AL2023_x86_64_NVIDIA, instanceTypes: [{name}]"),
        )
    };
    with("g4dn.xlarge").exits(0);
    with("g4dn.2xlarge").exits(0);
    with("g5.xlarge").exits(3);
}

#[test]
fn only_a_managed_group_gives_its_nodes_eks_labels() {
    let dump = group(
        "m5.xlarge",
        &[("eks.amazonaws.com/capacityType", "ON_DEMAND")],
        &[],
        web().node_selector("eks.amazonaws.com/capacityType", "ON_DEMAND"),
    );
    plan(&dump, "backend: eks, instanceTypes: [m6i.xlarge]").exits(0);
    plan(&dump, "backend: asg, instanceTypes: [m6i.xlarge]").exits(3);
}

#[test]
fn a_start_up_taint_that_is_known_or_declared_keeps_no_pod_away() {
    let dump = group("m5.xlarge", &[], &[], web());
    let with = |taints| {
        plan(
            &dump,
            &format!("backend: asg, instanceTypes: [m6i.xlarge], {taints}"),
        )
    };
    with("taints: ['node.cilium.io/agent-not-ready=true:NoExecute']").exits(0);
    with("startupTaints: ['example.com/warming:NoSchedule']").exits(0);
    with("taints: ['example.com/warming:NoSchedule']").exits(3);
}

#[test]
fn another_architecture_is_warned_of_for_pods_that_select_none() {
    let warns = |pods, fields| {
        let plan: Value = plan(&group("m5.xlarge", &[], &[], pods), fields)
            .exits(0)
            .json();
        items(&plan["warnings"]).iter().any(|found| {
            found["reason"] == "platform-change" && text(&found["message"]).contains("arm64")
        })
    };
    let arm = "backend: asg, amiType: AL2023_ARM_64_STANDARD, instanceTypes: [m7g.xlarge]";
    let either = serde_json::json!({"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [
        {"matchExpressions": [{"key": "kubernetes.io/arch", "operator": "In", "values": ["amd64", "arm64"]}]},
    ]}}});
    assert!(warns(web(), arm));
    assert!(!warns(web().pod_spec("affinity", either), arm));
    assert!(!warns(web(), "backend: asg, instanceTypes: [m6i.xlarge]"));
}

#[test]
fn a_device_that_few_nodes_have_does_not_come_with_their_type() {
    const DONGLE: &str = "example.com/dongle";
    let both = group(
        "m5.xlarge",
        &[],
        &[(DONGLE, "2")],
        web().request(DONGLE, "1"),
    );
    let one = both.clone().edit("n1", |node| {
        drop(
            node["status"]["allocatable"]
                .as_object_mut()
                .unwrap()
                .remove(DONGLE),
        )
    });
    plan(&both, "backend: asg, instanceTypes: [m5.xlarge]").exits(0);
    plan(&one, "backend: asg, instanceTypes: [m5.xlarge]").exits(3);
}

#[test]
fn longhorn_gets_time_to_rebuild_between_machines() {
    let managers =
        build::stateful_set("manager", 0).label("longhorn.io/component", "instance-manager");
    let plan = plan(
        &group("m5.xlarge", &[], &[], managers),
        "backend: asg, instanceTypes: [m6i.xlarge], rollout: {maxSurge: 2}",
    )
    .exits(0)
    .json();
    let mut drains = Vec::from_iter(
        items(&plan["rehearsal"]["timeline"])
            .iter()
            .filter_map(|node| node["draining"].as_u64()),
    );
    drains.sort();
    assert!(drains[1] - drains[0] >= 900, "{drains:?}");
}
