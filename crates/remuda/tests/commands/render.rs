use serde_json::{Value, json};

use crate::desk::Desk;

fn desk() -> Desk {
    let desk = Desk::new();
    desk.write("fleet.yaml", include_str!("every-row.yaml"));
    desk
}

pub(crate) fn objects(desk: &Desk, command: &str) -> Vec<Value> {
    desk.run(&format!("{command} -o json")).exits(0).json()["items"]
        .as_array()
        .unwrap()
        .clone()
}

fn of_pool(desk: &Desk, pool: &str) -> Vec<Value> {
    objects(desk, "render capi -f fleet.yaml")
        .into_iter()
        .filter(|object| object["metadata"]["labels"]["remuda.dev/pool"] == pool)
        .collect()
}

pub(crate) fn each(objects: &[Value], pointer: &str) -> Vec<Value> {
    objects
        .iter()
        .filter_map(|object| object.pointer(pointer).cloned())
        .collect()
}

#[test]
fn each_backend_has_its_kinds() {
    let desk = desk();
    for (pool, kinds) in [
        ("managed", &["AWSManagedMachinePool", "MachinePool"][..]),
        (
            "custom",
            &["NodeadmConfig", "AWSManagedMachinePool", "MachinePool"],
        ),
        ("mixed", &["NodeadmConfig", "AWSMachinePool", "MachinePool"]),
        ("legacy", &["EKSConfig", "AWSMachinePool", "MachinePool"]),
        (
            "scaled",
            &[
                "EKSConfigTemplate",
                "AWSMachineTemplate",
                "MachineDeployment",
            ],
        ),
        (
            "metal",
            &[
                "KubeadmConfigTemplate",
                "TinkerbellMachineTemplate",
                "MachineDeployment",
            ],
        ),
    ] {
        assert_eq!(each(&of_pool(&desk, pool), "/kind"), kinds);
    }
    assert_eq!(each(&of_pool(&desk, "single"), "/spec/replicas"), [2, 1, 1]);
}

#[test]
fn an_autoscaled_pool_has_a_range_and_a_shape_and_no_replicas() {
    let desk = desk();
    for (pool, most, gpus) in [("managed", "6", json!("1")), ("scaled", "5", Value::Null)] {
        let owner = of_pool(&desk, pool).pop().unwrap();
        let noted = |key: &str| &owner["metadata"]["annotations"][key];
        assert_eq!(
            (
                &owner["spec"]["replicas"],
                noted("capacity.cluster-autoscaler.kubernetes.io/gpu-count")
            ),
            (&Value::Null, &gpus)
        );
        assert_eq!(
            ["min", "max"].map(|text| noted(&format!(
                "cluster.x-k8s.io/cluster-api-autoscaler-node-group-{text}-size"
            ))),
            ["0", most]
        );
        assert_eq!(
            noted("capacity.cluster-autoscaler.kubernetes.io/taints"),
            "gpu:NoExecute,team=ml:NoSchedule"
        );
    }
}

#[test]
fn nothing_is_left_to_the_providers_own_key_or_its_comparison_of_prices() {
    let desk = desk();
    assert_eq!(
        each(&of_pool(&desk, "single"), "/spec/template/spec/sshKeyName"),
        [""]
    );
    assert_eq!(
        each(
            &of_pool(&desk, "legacy"),
            "/spec/awsLaunchTemplate/spotMarketOptions/maxPrice"
        ),
        ["0.200000"]
    );
}

#[test]
fn only_a_version_whose_webhook_knows_the_topologys_check_skips_it() {
    let desk = desk();
    let skipped = "/metadata/annotations/machineset.cluster.x-k8s.io~1skip-preflight-checks";
    assert!(each(&objects(&desk, "render capi -f fleet.yaml"), skipped).is_empty());
    assert_eq!(
        each(
            &objects(&desk, "render capi -f fleet.yaml --api-version v1beta2"),
            skipped
        ),
        ["ControlPlaneVersionSkew"; 5]
    );
}

/// Users' clusters hold these names.
#[test]
fn names_are_pinned_and_follow_only_the_machines() {
    let desk = desk();
    let names = || each(&of_pool(&desk, "single"), "/metadata/name");
    let before = names();
    assert_eq!(
        before[..3],
        [
            "shop-single-bbd0da3601",
            "shop-single-d236a53e4f",
            "shop-single-1a-a07def0c55"
        ]
    );
    desk.edit(
        "size: 4, zones: [eu-west-1a, eu-west-1b, eu-west-1c]",
        "size: 9, zones: [eu-west-1c, eu-west-1b, eu-west-1a]",
    );
    assert_eq!(names(), before);
    desk.edit("ami-0aaa", "ami-0bbb");
    assert!(names().iter().all(|name| !before.contains(name)));
}

#[test]
fn the_output_holds_no_secret_and_rotate_leaves_it_alone() {
    let desk = desk();
    let printed = desk
        .run("render capi -f fleet.yaml")
        .exits(0)
        .complains("create it with the keys before");
    assert!(!printed.out.contains("hunter2") && !printed.err.contains("hunter2"));
    desk.write("objects.yaml", &printed.out);
    let rotated = desk.run("rotate -f objects.yaml --print").exits(0);
    assert_eq!((rotated.out, rotated.err), (printed.out, String::new()));
}

#[test]
fn what_cluster_api_cannot_say_is_refused() {
    for (from, to, words) in [
        ("os: al2,", "os: bottlerocket,", "only for Amazon Linux"),
        (
            "AL2023_x86_64_NVIDIA",
            "WINDOWS_CORE_2025_x86_64",
            "cannot have",
        ),
        (
            "[m5.large], amiType: AL2_x86_64",
            "[g5g.xlarge], amiType: AL2023_ARM_64_NVIDIA",
            "cannot look up",
        ),
        ("tags: {team: web}", "tags: {owner: Müller}", "only ASCII"),
        ("tags: {team: web}", "tags: {\"a,b\": web}", "only ASCII"),
        (
            "https://images",
            "https://me:hunter3@images",
            "not a plain http",
        ),
        (
            ", hardwareSelector: {type: worker}",
            "",
            "`hardwareSelector` is missing",
        ),
        (
            "  clusterApi:",
            "  # clusterApi:",
            "has no `spec.clusterApi`",
        ),
    ] {
        let desk = desk();
        desk.edit(from, to);
        assert_eq!(
            desk.run("render capi -f fleet.yaml")
                .exits(2)
                .complains(words)
                .out,
            ""
        );
    }
}

#[test]
fn a_mixed_cluster_gets_two_autoscalers_that_share_no_lease() {
    let desk = desk();
    let all = objects(&desk, "render autoscaler -f fleet.yaml");
    let arguments = each(&all, "/spec/template/spec/containers/0/args");
    assert_eq!(
        each(&arguments, "/0"),
        ["--cloud-provider=clusterapi", "--cloud-provider=aws"]
    );
    assert!(
        arguments[0][2]
            .to_string()
            .contains("leader-elect-resource-name")
            && arguments[0][2] != arguments[1][2]
    );
    assert_eq!(
        each(&all, "/spec/template/spec/containers/0/image")[0],
        "registry.k8s.io/autoscaling/cluster-autoscaler:v1.32.5"
    );
    desk.run("render autoscaler -f fleet.yaml")
        .exits(0)
        .complains("both grow for a pod that fits a pool of each");
    let role = all
        .iter()
        .find(|object| object["metadata"]["namespace"] == "cluster-shop")
        .unwrap()
        .to_string();
    assert!(
        [
            "machinepools/scale",
            "awsmanagedmachinepools",
            "awsmachinetemplates"
        ]
        .iter()
        .all(|text| role.contains(text))
    );
    desk.run("render autoscaler -f fleet.yaml --kubernetes-version 1.99")
        .exits(2)
        .complains("no Cluster Autoscaler image");
}

#[test]
fn each_party_has_its_own_policy() {
    let desk = desk();
    let policy = |flags: &str| {
        desk.run(&format!("render iam -f fleet.yaml {flags}"))
            .exits(0)
            .out
    };
    let needs = [
        "ec2:CreateLaunchTemplateVersion",
        "autoscaling:CreateAutoScalingGroup",
        "eks:CreateNodegroup",
        "iam:TagRole",
        "iam:UntagRole",
        "iam:PassRole",
    ];
    assert!(
        needs
            .iter()
            .all(|need| policy("").contains(need) && !policy("--for remuda").contains(need))
    );
    assert_eq!(
        ["--for remuda", "--for autoscaler", "--read-only"]
            .map(|text| policy(text).contains("TerminateInstanceInAutoScalingGroup")),
        [true, true, false]
    );
    assert_eq!(
        ["--for remuda", "--read-only"].map(|text| policy(text).contains("UpdateAutoScalingGroup")),
        [true, false]
    );
    assert!(policy("--read-only").contains("iam:GetRole"));
}

#[test]
fn a_fleet_cannot_change_to_cluster_api_under_its_machines() {
    let desk = Desk::applied();
    desk.edit("  pools:", "  clusterApi: {cluster: shop}\n  pools:");
    desk.apply("")
        .exits(2)
        .complains("another `spec.clusterApi`");
}

#[test]
fn a_machine_pool_with_zones_keeps_to_private_subnets_unless_it_names_its_own() {
    let desk = desk();
    let kind = "/spec/availabilityZoneSubnetType";
    let zoned = objects(&desk, "render capi -f fleet.yaml --zones eu-west-1a");
    assert_eq!(each(&zoned, kind), ["private", "private"]);
    assert!(each(&of_pool(&desk, "mixed"), kind).is_empty());
}
