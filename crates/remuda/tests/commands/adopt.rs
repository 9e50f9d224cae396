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
    let (nodes, plan) = (desk.node_names(), desk.plan());
    assert_eq!(
        (plan["pools"][0]["action"].as_str(), plan["rehearsal"]["evictions"].as_u64()),
        (Some("update"), Some(0))
    );

    assert!(desk.apply("-o json").exits(0).events().contains(&"group-adopted".to_owned()));
    assert_eq!((desk.node_names(), desk.labels("remuda.dev/pool")), (nodes.clone(), vec!["general".to_owned(); 6]));
    assert_eq!(desk.plan()["pools"][0]["action"], "none");

    desk.edit("\"1.33\"", "\"1.34\"");
    desk.apply("").exits(0);
    assert!(desk.node_names().len() == 6 && desk.node_names().iter().all(|name| !nodes.contains(name)));
}

#[test]
fn a_group_that_differs_is_taken_over_and_the_plan_says_why() {
    let desk = adopting();
    desk.edit("\"1.33\"", "\"1.34\"");
    let pool = &desk.plan()["pools"][0];
    assert_eq!(pool["action"], "replace");
    assert!(pool["notes"].to_string().contains("kubernetesVersion is 1.33, not 1.34"), "{pool}");
}

#[test]
fn adoption_has_no_lower_bound_or_pace() {
    let rehearsal = &adopting().plan()["rehearsal"];
    assert_eq!((rehearsal["lowerBoundSeconds"].as_u64(), rehearsal["pace"].to_string()), (Some(0), "[]".to_owned()));
}

#[test]
fn a_windows_pool_adopts_no_linux_nodes_and_is_warned_of_linux_pods() {
    let desk = adopting();
    desk.edit("AL2023_x86_64_STANDARD", "WINDOWS_CORE_2022_x86_64");
    let plan = desk.run("plan -f fleet.yaml --snapshot cluster.json -o json").json();
    assert_eq!(plan["pools"][0]["action"], "replace");
    assert!(plan["warnings"].to_string().contains("off these Windows nodes"), "{plan}");
}
