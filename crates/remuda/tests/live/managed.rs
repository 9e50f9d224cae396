//! What only managed node groups have: adoption, EKS's own update, its version rule and its health reports.

use remuda_testbed::object::{self, text};
use remuda_testbed::{ForeignNodegroup, JoinerOptions, KubeletOptions, build};
use serde_json::{Value, json};

use crate::site::{APPLY, FLEET, Site, deploy, unhurried_pods};

fn managed(name: &str, ami_type: &str, role: &str, size: u32) -> Value {
    json!({
        "name": name, "size": size, "instanceTypes": ["m6i.xlarge"], "amiType": ami_type, "nodeRole": role,
        "kubernetesVersion": "1.34",
    })
}

/// One field of each node group.
fn shown(site: &Site, field: &str) -> Vec<String> {
    site.front
        .as_ref()
        .unwrap()
        .nodegroups()
        .iter()
        .map(|group| text(&group[field]).to_owned())
        .collect()
}

#[test]
fn a_live_group_is_imported_and_adopted_with_no_node_replaced() {
    let (site, seeded) = Site::start(unhurried_pods(), JoinerOptions::default());
    let front = site.front.as_ref().unwrap();
    let fields = json!({"labels": {"tier": "web"}, "tags": {"team": "a"}});
    front.seed_nodegroup(
        &seeded,
        &ForeignNodegroup {
            name: "legacy",
            size: 3,
            fields,
        },
    );
    site.api().wait_for_ready_nodes("tier=web", 3);
    deploy(site.api(), "web", 4);

    let mut fleet = site
        .run("import --region eu-west-1 --cluster shop -o json")
        .exits(0)
        .json();
    let mut pool = fleet["spec"]["pools"][0].take();
    assert_eq!(
        [&pool["backend"], &pool["adopts"], &pool["labels"]["tier"]],
        ["eks", "legacy", "web"]
    );
    site.write(&[&pool]);
    let observer = site.observe();
    site.run_through_kills(APPLY, &["group-adopted"]);
    let report = observer.finish();
    assert!(
        report.launched.is_empty() && report.moves.is_empty(),
        "{report:?}"
    );
    site.assert_settled(3);

    front.degrade_nodegroups("InsufficientFreeAddresses");
    let status = site.run("status").exits(0).stdout;
    assert!(
        status.contains("InsufficientFreeAddresses") && status.contains("subnet"),
        "{status}"
    );

    pool["instanceTypes"] = json!(["m7i.xlarge"]);
    site.write(&[&pool]);
    let observer = site.observe();
    site.run(APPLY).exits(0);
    observer.finish().assert_safe();
    site.assert_settled(3);
    assert!(
        matches!(&shown(&site, "nodegroupName")[..], [name] if name.starts_with("remuda-legacy-"))
    );
}

#[test]
fn linux_and_windows_go_up_a_minor_version_and_back() {
    let (site, seeded) = Site::start(unhurried_pods(), JoinerOptions::default());
    site.aws.seed_node_role("win");
    site.aws.seed_node_role("eks-cluster");
    let mut pools = [
        managed("linux", "AL2023_x86_64_STANDARD", &seeded.node_role, 2),
        managed("windows", "WINDOWS_CORE_2022_x86_64", "win", 1),
    ];
    site.write(&[&pools[0], &pools[1]]);
    site.run(APPLY).exits(0);
    deploy(site.api(), "web", 3);
    let front = site.front.as_ref().unwrap();
    assert_eq!(front.access_entries()["win"], "EC2_WINDOWS");

    pools
        .iter_mut()
        .for_each(|pool| pool["kubernetesVersion"] = "1.35".into());
    site.write(&[&pools[0], &pools[1]]);
    front.clear_calls();
    site.run(APPLY).exits(2).says("ahead of the control plane");
    let ahead = site.run("plan -f fleet.json -o json").exits(0).json();
    assert_eq!(ahead["rehearsal"]["completes"], true);
    assert!(
        ahead["warnings"].to_string().contains("control plane"),
        "{ahead}"
    );
    assert_eq!(front.writes(), []);

    front.upgrade_cluster(FLEET, "1.35");
    let observer = site.observe();
    site.run(APPLY).exits(0);
    let report = observer.finish();
    assert_eq!(
        (report.launched.len(), report.breaches, report.undrained),
        (3, vec![], vec![])
    );
    assert_eq!(shown(&site, "version"), ["1.35", "1.35"]);
    site.assert_settled(3);

    // EKS no longer creates groups at 1.34, so the pinned images come back through launch templates.
    site.run("rollback").exits(0);
    site.run(APPLY).exits(0);
    assert_eq!(shown(&site, "amiType"), ["CUSTOM", "CUSTOM"]);
    assert_eq!(
        site.aws
            .live_instances()
            .iter()
            .filter(|instance| instance.windows)
            .count(),
        1
    );
    assert_eq!(front.access_entries()["win"], "EC2_WINDOWS");
}

#[test]
fn eks_updates_a_group_itself_only_when_nothing_blocks() {
    let (site, seeded) = Site::start(KubeletOptions::default(), JoinerOptions::default());
    let front = site.front.as_ref().unwrap();
    let api = site.api();
    let mut pool = managed("general", "AL2023_x86_64_STANDARD", &seeded.node_role, 2);
    pool["rollout"] = json!({"strategy": "eksUpdate"});
    site.write(&[&pool]);
    site.run(APPLY).exits(0);
    let names = shown(&site, "nodegroupName");
    let old = site.machines();

    let stubborn = api.create(&build::deployment("stubborn", 1).build());
    api.create(&build::budget("stubborn").min_available(1).build());
    api.wait_for_ready_pods("app=stubborn", 1);
    api.wait_for_budgets();
    front.upgrade_cluster(FLEET, "1.35");
    pool["kubernetesVersion"] = "1.35".into();
    site.write(&[&pool]);
    assert_eq!(
        site.run(&format!("{APPLY} --allow-blocked"))
            .exits(3)
            .reasons(),
        ["budget-exhausted"]
    );
    assert_eq!(front.calls_of("UpdateNodegroupVersion"), []);
    api.delete(remuda_testbed::Kind::DEPLOYMENT, object::name(&stubborn));
    api.wait_for_ready_pods("app=stubborn", 0);

    front.fail_next("UpdateNodegroupVersion", "PodEvictionFailure");
    let failed = site.run(APPLY).exits(3);
    assert!(
        failed.reasons() == ["update-failed"] && failed.stdout.contains("remuda check"),
        "{}",
        failed.stdout
    );

    site.run_through_kills(APPLY, &["delegated"]);
    assert_eq!(
        (shown(&site, "nodegroupName"), shown(&site, "version")),
        (names, vec!["1.35".to_owned()])
    );
    assert!(site.machines().is_disjoint(&old));
    site.run("plan -f fleet.json --exit-code").exits(0);
    assert_eq!(front.forced_removals(), [""; 0]);
}
