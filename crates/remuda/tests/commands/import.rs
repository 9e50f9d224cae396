use serde_json::json;

use crate::desk::Desk;

/// The group that the example cluster's nodes are in.
const EKSCTL: &str = "apiVersion: eksctl.io/v1alpha5
kind: ClusterConfig
metadata: {name: storefront, region: eu-west-1, version: '1.33'}
managedNodeGroups:
  - name: legacy
    instanceType: m5.xlarge
    desiredCapacity: 6
    efaEnabled: true
";

#[track_caller]
fn adopts_with_no_node_replaced(desk: &Desk) {
    let nodes = desk.node_names();
    assert!(
        desk.apply("-o json")
            .exits(0)
            .events()
            .contains(&"group-adopted".to_owned())
    );
    assert_eq!(
        (desk.node_names(), &desk.plan()["pools"][0]["action"]),
        (nodes, &json!("none"))
    );
}

#[test]
fn an_eksctl_file_applies_as_it_is_and_its_import_changes_nothing() {
    let desk = Desk::new();
    desk.write("fleet.yaml", EKSCTL);
    adopts_with_no_node_replaced(&desk);
    let imported = desk
        .run("import -f fleet.yaml")
        .exits(0)
        .complains("`efaEnabled` is not carried over");
    desk.write("fleet.yaml", &imported.out);
    assert_eq!(desk.plan()["pools"][0]["action"], "none");
    assert_eq!(desk.run("import -f fleet.yaml").exits(0).out, imported.out);
}

#[test]
fn a_clusters_groups_become_a_fleet_that_adopts_them() {
    let desk = Desk::new();
    let imported = desk
        .run("import --snapshot cluster.json --cluster storefront")
        .exits(0)
        .complains("could not read");
    desk.write("fleet.yaml", &imported.out);
    adopts_with_no_node_replaced(&desk);
    let unnamed = desk
        .run("import --snapshot blocked.json --region eu-west-2 -o json")
        .exits(0)
        .complains("needs edits");
    assert_eq!(
        unnamed.json()["spec"]["aws"],
        json!({"region": "eu-west-2", "eksCluster": "<cluster>"})
    );
}

#[test]
fn only_what_cannot_be_read_exits_2() {
    let desk = Desk::new();
    desk.write("fleet.yaml", &EKSCTL.replace("m5.xlarge", "${TYPE}"));
    desk.run("validate -f fleet.yaml").exits(2);
    desk.run("import -f fleet.yaml")
        .exits(0)
        .complains("`${TYPE}` is a placeholder");
    desk.write("fleet.yaml", "nodeGroups: [");
    assert_eq!(
        desk.run("import -f fleet.yaml")
            .exits(2)
            .complains("never closed")
            .out,
        ""
    );
}

#[test]
fn a_snapshots_import_keeps_labels_taints_and_the_os() {
    for (system, ami_type) in [
        (
            "Bottlerocket OS 1.50.0 (aws-k8s-1.33-nvidia)",
            "BOTTLEROCKET_x86_64_NVIDIA",
        ),
        ("Amazon Linux 2", "AL2_x86_64"),
        ("Windows Server 2022 Datacenter", "WINDOWS_CORE_2022_x86_64"),
    ] {
        let desk = Desk::new();
        let mut dump: serde_json::Value = serde_json::from_str(&desk.read("cluster.json")).unwrap();
        let nodes = dump["items"]
            .as_array_mut()
            .unwrap()
            .iter_mut()
            .filter(|object| object["kind"] == "Node");
        for (index, node) in nodes.enumerate() {
            let os = if system.starts_with("Windows") {
                "windows"
            } else {
                "linux"
            };
            let labels = json!({
                "team": "ml", "node-role.kubernetes.io/gpu": "", "serial": index.to_string(), "nvidia.com/gpu.count": "1",
                "kubernetes.io/os": os,
            });
            node["metadata"]["labels"]
                .as_object_mut()
                .unwrap()
                .extend(labels.as_object().unwrap().clone());
            node["spec"]["taints"] = json!([
                {"key": "team", "value": "ml", "effect": "PreferNoSchedule"},
                {"key": "DeletionCandidateOfClusterAutoscaler", "value": "1", "effect": "PreferNoSchedule"},
            ]);
            node["status"]["nodeInfo"]["osImage"] = system.into();
            node["status"]["nodeInfo"]["kubeletVersion"] = "v1.32.1".into();
        }
        desk.write("cluster.json", &dump.to_string());
        let fleet = desk
            .run("import --snapshot cluster.json --cluster storefront -o json")
            .exits(0)
            .json();
        let pool = &fleet["spec"]["pools"][0];
        let labels = &pool["labels"];
        assert_eq!(
            [
                &pool["amiType"],
                &labels["team"],
                &labels["node-role.kubernetes.io/gpu"]
            ],
            [ami_type, "ml", ""]
        );
        assert!(
            labels["serial"].is_null() && labels["nvidia.com/gpu.count"].is_null(),
            "{labels}"
        );
        let taints = pool["taints"].as_array().unwrap();
        assert!(
            taints.len() == 1 && taints[0].to_string().contains("team"),
            "{taints:?}"
        );

        desk.write("fleet.yaml", &fleet.to_string());
        let plan = &desk.plan()["pools"][0];
        assert_eq!(
            json!([
                plan["launches"],
                plan["removes"],
                plan["changes"].as_array().unwrap().len()
            ]),
            json!([0, [], 1])
        );
    }
}
