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
    assert!(desk.apply("-o json").exits(0).events().contains(&"group-adopted".to_owned()));
    assert_eq!((desk.node_names(), &desk.plan()["pools"][0]["action"]), (nodes, &json!("none")));
}

#[test]
fn an_eksctl_file_applies_as_it_is_and_its_import_changes_nothing() {
    let desk = Desk::new();
    desk.write("fleet.yaml", EKSCTL);
    adopts_with_no_node_replaced(&desk);
    let imported = desk.run("import -f fleet.yaml").exits(0).complains("`efaEnabled` is not carried over");
    desk.write("fleet.yaml", &imported.out);
    assert_eq!(desk.plan()["pools"][0]["action"], "none");
    assert_eq!(desk.run("import -f fleet.yaml").exits(0).out, imported.out);
}

#[test]
fn a_clusters_groups_become_a_fleet_that_adopts_them() {
    let desk = Desk::new();
    let imported = desk.run("import --snapshot cluster.json --cluster storefront").exits(0).complains("could not read");
    desk.write("fleet.yaml", &imported.out);
    adopts_with_no_node_replaced(&desk);
    let unnamed =
        desk.run("import --snapshot blocked.json --region eu-west-2 -o json").exits(0).complains("needs edits");
    assert_eq!(unnamed.json()["spec"]["aws"], json!({"region": "eu-west-2", "eksCluster": "<cluster>"}));
}

#[test]
fn only_what_cannot_be_read_exits_2() {
    let desk = Desk::new();
    desk.write("fleet.yaml", &EKSCTL.replace("m5.xlarge", "${TYPE}"));
    desk.run("validate -f fleet.yaml").exits(2);
    desk.run("import -f fleet.yaml").exits(0).complains("`${TYPE}` is a placeholder");
    desk.write("fleet.yaml", "nodeGroups: [");
    assert_eq!(desk.run("import -f fleet.yaml").exits(2).complains("never closed").out, "");
}
