use crate::desk::Desk;

#[test]
fn bad_input_exits_2_and_names_the_cause() {
    let desk = Desk::new();
    desk.write("cut.json", &desk.read("cluster.json")[..5000]);
    for (arguments, cause) in [
        (
            "plan -f nowhere.yaml --snapshot cluster.json",
            "nowhere.yaml",
        ),
        ("plan -f fleet.yaml --snapshot cut.json", "cut.json"),
        ("plan -f fleet.yaml --save out.json", "--snapshot"),
        ("check nonesuch --snapshot cluster.json", "nonesuch"),
        ("drain --snapshot cluster.json --yes", "name the nodes"),
    ] {
        assert_eq!(
            desk.run(arguments).exits(2).complains(cause).out,
            "",
            "{arguments}"
        );
    }
}

#[test]
fn every_problem_of_a_file_comes_at_once() {
    let desk = Desk::new();
    desk.edit("instanceTypes", "instanceType");
    desk.edit("type: gp3", "type: gp9");
    let report = desk.run("validate -f fleet.yaml -o json").exits(2).json();
    let problems = report["problems"].as_array().unwrap();
    assert!(report["valid"] == false && problems.len() >= 2, "{report}");
    assert!(problems.iter().all(|problem| problem["line"].is_u64()
        && problem["column"].is_u64()
        && problem["path"].is_string()));
    desk.apply("")
        .exits(2)
        .complains("instanceTypes")
        .complains("gp9");
}

#[test]
fn a_snapshot_of_a_snapshot_plans_the_same() {
    let desk = Desk::new();
    let plan = desk.plan();
    desk.write(
        "cluster.json",
        &desk.run("snapshot --snapshot cluster.json").exits(0).out,
    );
    assert_eq!(desk.plan(), plan);
}
