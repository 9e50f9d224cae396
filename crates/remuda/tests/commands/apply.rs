use crate::desk::Desk;

const ZONE: &str = "topology.kubernetes.io/zone";

#[test]
fn the_example_rolls_and_then_plans_nothing() {
    let desk = Desk::new();
    let pods = desk.ready_pods();
    let events = desk.apply("-o json").exits(0).events();
    assert_eq!(
        events
            .iter()
            .filter(|event| *event == "terminating")
            .count(),
        6
    );
    assert_eq!(events.last().unwrap(), "finished");
    assert_eq!(
        desk.labels(ZONE),
        ["a", "a", "b", "b", "c", "c"].map(|zone| format!("eu-west-1{zone}"))
    );
    assert_eq!(
        (desk.labels("remuda.dev/pool"), desk.ready_pods()),
        (vec!["general".to_owned(); 6], pods)
    );
    assert!(
        desk.all("Node")
            .iter()
            .all(|node| node["spec"]["unschedulable"] != true)
    );
    assert_eq!(desk.plan()["pools"][0]["action"], "none");
    assert_eq!(
        desk.run("status --snapshot cluster.json -o json")
            .exits(0)
            .json()["pools"][0]["state"],
        "settled"
    );
}

#[test]
fn the_shared_shop_ends_with_nine_new_nodes() {
    let Some(examples) = remuda_skip::shared("examples") else {
        return;
    };
    let desk = Desk::new();
    desk.copy(&examples.join("shop.yaml"), "fleet.yaml");
    desk.copy(&examples.join("shop.json"), "cluster.json");
    desk.apply("").exits(0);
    assert_eq!(
        desk.labels(ZONE)
            .chunk_by(|a, b| a == b)
            .map(<[_]>::len)
            .collect::<Vec<_>>(),
        [3, 3, 3]
    );
    assert_eq!(
        (desk.labels("remuda.dev/pool"), desk.ready_pods()),
        (vec!["general".to_owned(); 9], 48)
    );
    assert_eq!(desk.plan()["pools"][0]["action"], "none");
}

#[test]
fn a_blocked_rollout_is_refused_unless_the_user_insists() {
    let desk = Desk::new();
    desk.write("cluster.json", &desk.read("blocked.json"));
    let nodes = desk.node_names();
    assert_eq!(
        desk.apply("-o json")
            .exits(3)
            .complains("--allow-blocked")
            .events(),
        ["blocked"]
    );
    assert_eq!(desk.node_names(), nodes);

    assert!(
        desk.apply("--allow-blocked -o json")
            .exits(3)
            .events()
            .contains(&"evicted".to_owned())
    );
    assert!(
        desk.all("Node")
            .iter()
            .all(|node| node["spec"]["unschedulable"] != true)
    );
}

#[test]
fn with_no_terminal_it_needs_yes() {
    let desk = Desk::new();
    let nodes = desk.node_names();
    desk.run("apply -f fleet.yaml --snapshot cluster.json --save cluster.json")
        .exits(2)
        .complains("--yes");
    assert_eq!(desk.node_names(), nodes);
}

#[test]
fn expect_admits_only_the_plan_that_was_reviewed() {
    let desk = Desk::new();
    let expect = format!("--expect {}", desk.plan()["digest"].as_str().unwrap());
    desk.edit("sizeGiB: 60", "sizeGiB: 70");
    desk.apply(&expect)
        .exits(1)
        .complains("nothing was changed");
    desk.edit("sizeGiB: 70", "sizeGiB: 60");
    desk.apply(&expect).exits(0);
}

#[test]
fn a_rollback_returns_to_the_earlier_generation_and_stays_there() {
    let desk = Desk::applied();
    let first = desk.labels("remuda.dev/generation");
    desk.edit("sizeGiB: 60", "sizeGiB: 70");
    desk.apply("").exits(0);
    assert_ne!(desk.labels("remuda.dev/generation"), first);

    desk.run("rollback --snapshot cluster.json --save cluster.json")
        .exits(0);
    desk.apply("").exits(0);
    assert_eq!(desk.labels("remuda.dev/generation"), first);
    assert_eq!(desk.plan()["pools"][0]["action"], "none");
    desk.apply("--retry").exits(0);
    assert_ne!(desk.labels("remuda.dev/generation"), first);
}

#[test]
fn nothing_is_applied_between_pause_and_resume() {
    let desk = Desk::applied();
    desk.edit("size: 6", "size: 9");
    desk.run("pause --snapshot cluster.json --save cluster.json")
        .exits(0);
    assert!(desk.apply("").exits(3).out.contains("remuda resume"));
    assert_eq!(desk.node_names().len(), 6);
    desk.run("resume --snapshot cluster.json --save cluster.json")
        .exits(0);
    desk.apply("").exits(0);
    assert_eq!(desk.node_names().len(), 9);
}
