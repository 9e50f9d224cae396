//! What a plan makes of a pool's hooks, repair, adapters and release.

use serde_json::{Value, json};

use crate::desk::Desk;

fn managed() -> Desk {
    let desk = Desk::new();
    desk.edit("backend: asg", "backend: eks");
    desk
}

/// Each change, and whether it replaces nodes.
fn changes(pool: &Value) -> Value {
    pool["changes"]
        .as_array()
        .unwrap()
        .iter()
        .map(|change| json!([change["field"], change["replacesNodes"]]))
        .collect()
}

fn rewrite(desk: &Desk, mut change: impl FnMut(&mut Value)) {
    let mut list: Value = serde_json::from_str(&desk.read("cluster.json")).unwrap();
    list["items"]
        .as_array_mut()
        .unwrap()
        .iter_mut()
        .for_each(&mut change);
    desk.write("cluster.json", &list.to_string());
}

#[test]
fn hooks_and_repair_change_in_place_and_a_placement_group_does_not() {
    let desk = managed();
    desk.apply("").exits(0);
    let nodes = desk.node_names();
    let hook = "lifecycleHooks: [{name: bye, transition: terminating, metadata: hunter2}]";
    desk.edit(
        "backend: eks",
        &format!("backend: eks\n      nodeRepair: true\n      {hook}"),
    );
    let pool = desk.plan()["pools"][0].take();
    assert_eq!(pool["action"], "update");
    let shown = changes(&pool);
    for field in ["lifecycleHooks[bye].transition", "nodeRepair.enabled"] {
        assert!(
            shown.as_array().unwrap().contains(&json!([field, false])),
            "{shown}"
        );
    }
    desk.apply("").exits(0);
    assert!(
        !pool.to_string().contains("hunter2") && !desk.read("cluster.json").contains("hunter2")
    );
    assert_eq!(
        (desk.node_names(), desk.plan()["pools"][0]["action"].take()),
        (nodes, json!("none"))
    );

    desk.edit(
        "backend: eks",
        "backend: eks\n      placement: {group: apart}",
    );
    assert_eq!(
        changes(&desk.plan()["pools"][0]),
        json!([["placement.group", true]])
    );
}

#[test]
fn a_managed_pools_nodes_have_eks_labels_in_a_rehearsal() {
    let desk = managed();
    rewrite(&desk, |object| {
        if object["kind"] == "Node" {
            object["metadata"]["labels"]["eks.amazonaws.com/capacityType"] = "ON_DEMAND".into();
        }
        for path in ["/spec", "/spec/template/spec"] {
            let is_web = object["metadata"]["name"]
                .as_str()
                .is_some_and(|name| name.starts_with("web"));
            if let Some(spec) = object
                .pointer_mut(path)
                .filter(|spec| is_web && spec.get("containers").is_some())
            {
                spec["nodeSelector"] = json!({"eks.amazonaws.com/capacityType": "ON_DEMAND"});
            }
        }
    });
    assert_eq!(desk.plan()["rehearsal"]["completes"], true);
    desk.edit("backend: eks", "backend: eks\n      spot: true");
    desk.run("plan -f fleet.yaml --snapshot cluster.json")
        .exits(3);
    desk.edit("spot: true", "spot: false");
    desk.apply("").exits(0);
    assert_eq!(
        desk.labels("eks.amazonaws.com/nodegroup"),
        ["remuda-general"; 6]
    );
}

#[test]
fn choosing_the_release_that_runs_replaces_nothing() {
    let desk = managed();
    desk.apply("").exits(0);
    rewrite(&desk, |object| {
        for text in object
            .get_mut("data")
            .and_then(Value::as_object_mut)
            .into_iter()
            .flat_map(|fields| fields.values_mut())
        {
            let mut record: Value = serde_json::from_str(text.as_str().unwrap()).unwrap();
            record["pools"]["general"]["current"]["pins"]["release"] = "1.34.1-20251101".into();
            *text = record.to_string().into();
        }
    });
    desk.edit(
        "backend: eks",
        "backend: eks\n      releaseVersion: 1.34.1-20251101",
    );
    assert_eq!(desk.plan()["pools"][0]["action"], "none");
    desk.edit("20251101", "20251201");
    assert_eq!(
        changes(&desk.plan()["pools"][0]),
        json!([["releaseVersion", true]])
    );
}

#[test]
fn a_generation_that_was_made_from_an_eksctl_file_without_these_fields_stays() {
    let desk = Desk::new();
    let write = |more: &str| {
        let head = "apiVersion: eksctl.io/v1alpha5\nkind: ClusterConfig\nmetadata: {name: shop, region: eu-west-1}\n";
        let group = "name: gpus, instanceType: p4d.24xlarge, desiredCapacity: 1, availabilityZones: [eu-west-1a]";
        desk.write(
            "fleet.yaml",
            &format!("{head}managedNodeGroups: [{{{group}, {more}}}]\n"),
        );
    };
    write("");
    desk.apply("").exits(0);
    write("efaEnabled: true, placement: {groupName: a}");
    let pool = desk.plan()["pools"][0].take();
    assert!(
        pool["action"] == "none"
            && pool["notes"]
                .to_string()
                .contains("made without efa, placement.group"),
        "{pool}"
    );

    let nodes = desk.node_names();
    desk.apply("--update-images").exits(0);
    let new = desk
        .all("Node")
        .into_iter()
        .find(|node| !nodes.iter().any(|name| node["metadata"]["name"] == *name))
        .unwrap();
    assert_eq!(new["status"]["allocatable"]["vpc.amazonaws.com/efa"], "4");
    write("efaEnabled: true, placement: {groupName: b}");
    assert_eq!(
        changes(&desk.plan()["pools"][0]),
        json!([["placement.group", true]])
    );
}

#[test]
fn eks_own_update_is_not_given_a_group_whose_pods_are_tied_to_its_zones() {
    let desk = Desk::new();
    desk.edit("backend: asg", "adopts: legacy\n      backend: eks");
    desk.edit("m7i.xlarge", "m5.xlarge");
    desk.edit("\"1.34\"", "\"1.33\"");
    desk.edit("maxSurge:", "strategy: eksUpdate\n        maxSurge:");
    desk.apply("").exits(0);
    desk.edit("\"1.33\"", "\"1.34\"");
    let notes = desk.plan()["pools"][0]["notes"].to_string();
    assert!(
        notes.contains("zone of its pods' volumes, so remuda replaces the nodes itself"),
        "{notes}"
    );
}

#[test]
fn cluster_api_gets_those_that_its_provider_has() {
    let desk = Desk::empty();
    let pools = json!([
        {"name": "a", "backend": "ec2", "efa": true, "placement": {"group": "close", "partition": 2, "tenancy": "dedicated"}},
        {
            "name": "b", "backend": "asg", "capacityReservation": {"id": "cr-0a", "block": true},
            "lifecycleHooks": [{"name": "bye", "transition": "terminating", "timeout": "5m"}],
        },
        {"name": "c", "nodeRepair": true, "createRole": {"permissionsBoundary": "PowerUserAccess"}},
    ]);
    let spec = json!({
        "kubernetesVersion": "1.34", "aws": {"region": "eu-west-1", "eksCluster": "shop"}, "clusterApi": {"cluster": "shop"},
        "defaults": {"size": 1, "zones": ["eu-west-1a"], "instanceTypes": ["c5n.18xlarge"]}, "pools": pools,
    });
    let fleet = json!({"apiVersion": "remuda.dev/v1", "kind": "Fleet", "metadata": {"name": "shop"}, "spec": spec});
    desk.write("fleet.yaml", &fleet.to_string());
    let rendered = desk.run("render capi -f fleet.yaml").exits(0).out;
    let lines = "networkInterfaceType: efa|placementGroupName: close|placementGroupPartition: 2|tenancy: dedicated|\
                 capacityReservationId: cr-0a|marketType: CapacityBlock|heartbeatTimeout: 300s|EC2_INSTANCE_TERMINATING|\
                 nodeRepairConfig:|arn:aws:iam::aws:policy/PowerUserAccess";
    for line in lines.split('|') {
        assert!(rendered.contains(line), "no {line} in\n{rendered}");
    }
}
