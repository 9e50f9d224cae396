use serde_json::json;

use crate::desk::Desk;

/// The example, changed to describe the managed group that its nodes are in.
fn adopting() -> Desk {
    let desk = Desk::new();
    desk.edit("backend: asg", "adopts: legacy\n      backend: eks");
    desk.edit("m7i.xlarge", "m5.xlarge");
    desk.edit("\"1.34\"", "\"1.33\"");
    desk
}

#[test]
fn a_matching_group_is_adopted_with_no_node_replaced() {
    let desk = adopting();
    let nodes = desk.node_names();
    let plan = desk.plan();
    assert_eq!(
        (
            plan["pools"][0]["action"].as_str(),
            plan["rehearsal"]["evictions"].as_u64()
        ),
        (Some("update"), Some(0))
    );

    assert!(
        desk.apply("-o json")
            .exits(0)
            .events()
            .contains(&"group-adopted".to_owned())
    );
    assert_eq!(
        (desk.node_names(), desk.labels("remuda.dev/pool")),
        (nodes.clone(), vec!["general".to_owned(); 6])
    );
    assert_eq!(desk.plan()["pools"][0]["action"], "none");

    desk.edit("\"1.33\"", "\"1.34\"");
    desk.apply("").exits(0);
    assert!(
        desk.node_names().len() == 6 && desk.node_names().iter().all(|name| !nodes.contains(name))
    );
}

#[test]
fn a_group_that_differs_is_taken_over_and_the_plan_says_why() {
    let desk = adopting();
    desk.edit("\"1.33\"", "\"1.34\"");
    let pool = &desk.plan()["pools"][0];
    assert_eq!(pool["action"], "replace");
    assert!(
        pool["notes"]
            .to_string()
            .contains("kubernetesVersion is 1.33, not 1.34"),
        "{pool}"
    );
}

#[test]
fn adoption_has_no_lower_bound_or_pace() {
    let rehearsal = &adopting().plan()["rehearsal"];
    assert_eq!(
        (
            rehearsal["lowerBoundSeconds"].as_u64(),
            rehearsal["pace"].to_string()
        ),
        (Some(0), "[]".to_owned())
    );
}

#[test]
fn a_windows_pool_adopts_no_linux_nodes_and_is_warned_of_linux_pods() {
    let desk = adopting();
    desk.edit("AL2023_x86_64_STANDARD", "WINDOWS_CORE_2022_x86_64");
    let plan = desk
        .run("plan -f fleet.yaml --snapshot cluster.json -o json")
        .json();
    assert_eq!(plan["pools"][0]["action"], "replace");
    assert!(
        plan["warnings"]
            .to_string()
            .contains("off these Windows nodes"),
        "{plan}"
    );
}

#[test]
fn the_plan_lists_the_groups_that_it_adopts_creates_and_deletes() {
    let desk = adopting();
    let adopted = &desk.plan()["pools"][0]["groups"][0];
    assert_eq!([&adopted["action"], &adopted["name"]], ["adopt", "legacy"]);
    let changes = adopted["changes"].to_string();
    assert!(
        changes.contains("AZRebalance") && changes.contains("remuda.dev/*"),
        "{changes}"
    );
    desk.apply("").exits(0);
    assert!(desk.plan()["pools"][0]["groups"].is_null());

    desk.edit("\"1.33\"", "\"1.34\"");
    let groups = desk.plan()["pools"][0]["groups"]
        .as_array()
        .unwrap()
        .clone();
    let (deleted, created) = groups.split_last().unwrap();
    assert_eq!([&deleted["action"], &deleted["name"]], ["delete", "legacy"]);
    assert!(
        !created.is_empty() && created.iter().all(|object| object["action"] == "create"),
        "{created:?}"
    );
}

#[test]
fn a_replaces_that_matches_nothing_is_noted() {
    let desk = Desk::new();
    let is_noted = || {
        desk.plan()["pools"][0]["notes"]
            .to_string()
            .contains("`replaces` matches no node")
    };
    assert!(!is_noted());
    desk.edit("nodegroup: legacy", "nodegroup: legasy");
    assert!(is_noted());
}

#[test]
fn a_group_with_no_replaces_is_adopted_or_nothing_is_launched() {
    let desk = Desk::new();
    let mut fleet = desk
        .run("import --snapshot cluster.json --cluster storefront -o json")
        .exits(0)
        .json();
    fleet["spec"]["pools"][0]
        .as_object_mut()
        .unwrap()
        .remove("replaces")
        .unwrap();
    desk.write("fleet.yaml", &fleet.to_string());
    let pool = &desk.plan()["pools"][0];
    assert_eq!(
        (&pool["launches"], &pool["removes"]),
        (&json!(0), &json!([]))
    );

    fleet["spec"]["pools"][0]["instanceTypes"] = json!(["m7i.xlarge"]);
    desk.write("fleet.yaml", &fleet.to_string());
    let plan = desk
        .run("plan -f fleet.yaml --snapshot cluster.json -o json")
        .exits(3)
        .json();
    assert_eq!(plan["rehearsal"]["blockers"][0]["cause"], "group legacy");
}

#[test]
fn a_raised_version_needs_a_new_image_where_the_pool_names_one() {
    let desk = Desk::new();
    desk.edit(
        "amiType: AL2023_x86_64_STANDARD",
        "image: ami-0123456789abcdef0",
    );
    desk.edit("\"1.34\"", "\"1.32\"");
    desk.apply("").exits(0);
    let nodes = desk.node_names();

    desk.edit("\"1.32\"", "\"1.33\"");
    let plan = desk
        .run("plan -f fleet.yaml --snapshot cluster.json -o json")
        .exits(3)
        .json();
    assert!(
        plan["rehearsal"]["blockers"][0]["message"]
            .as_str()
            .unwrap()
            .contains("that is 1.32 on 6 nodes"),
        "{plan}"
    );
    desk.apply("").exits(3);
    assert_eq!(desk.node_names(), nodes);

    desk.edit("ami-0123456789abcdef0", "ami-0123456789abcdef1");
    desk.apply("").exits(0);
    assert_eq!(desk.plan()["pools"][0]["action"], "none");
}
