//! From a MachineDeployment to a MachinePool, under a budget.

use remuda_testbed::capi::{self, CLUSTER, Controllers, Management};
use remuda_testbed::{AwsClient, JoinerOptions, Kind, PATIENCE, build, object, wait_until};
use serde_json::{Value, json};

use super::{PROVIDER, bind_local_volume, revisions, run_controller, run_deployment};
use crate::run::shorten_lease;
use crate::site::{Site, launch, marked_nodes, unhurried_pods};

const GATES: &str = "--feature-gates=EKS=true,MachinePool=false,EKSEnableIAM=false,ROSA=false";

/// Three nodes of a MachineDeployment, with pods that need their label.
fn site_with(source: &str, provider: &str) -> (Site, Management, Controllers) {
    let (site, seeded) = Site::start(unhurried_pods(), JoinerOptions::default());
    let api = site.api();
    let management = capi::install(site.api(), "v1beta1");
    let controllers = management.start(
        api,
        Some((AwsClient::clone(site.front.as_ref().unwrap()), seeded)),
    );
    run_controller(api, PROVIDER, provider, &["--leader-elect", GATES]);
    run_deployment(&management, source, 3);
    api.wait_for_ready_nodes("tier=web", 3);
    launch(
        api,
        &build::deployment("web", 4)
            .node_selector("tier", "web")
            .build(),
        4,
    );
    (site, management, controllers)
}

fn arguments(site: &Site) -> Value {
    site.api().get(Kind::DEPLOYMENT, PROVIDER).unwrap()["spec"]["template"]["spec"]["containers"][0]
        ["args"]
        .take()
}

fn set_image(site: &Site, key: &str, image: &str) {
    let patch = json!({"spec": {"template": {"spec": {"containers": [{"name": "manager", "image": image}]}}}});
    site.api()
        .send_as(
            "PATCH",
            &Kind::DEPLOYMENT.path(key),
            "application/strategic-merge-patch+json",
            &patch,
        )
        .unwrap();
}

fn kill_at(site: &Site, command: &str, moment: &str) {
    let mut run = site.spawn(command);
    match moment {
        "evicted" => drop(run.expect(moment)),
        _ => while run.expect("step")["step"] != moment {},
    }
    run.kill();
    shorten_lease(&site.plane, "remuda.drain");
}

#[test]
fn a_source_with_local_data_is_removed_only_once_that_is_accepted() {
    const MIGRATE: &str = "migrate --from workers --to pool --yes";
    let (site, management, _controllers) = site_with("workers", "capa:v2.9.2");
    site.run(&format!("{MIGRATE} --keep-source")).exits(0);
    let source = site
        .api()
        .list(Kind::NODE)
        .into_iter()
        .find(object::is_cordoned)
        .unwrap();
    bind_local_volume(site.api(), object::name(&source));
    for command in [
        &format!("{MIGRATE} --allow-blocked"),
        "migrate --from workers --check-ready pool",
    ] {
        assert!(
            site.run(command)
                .exits(3)
                .stdout
                .contains("--accept local-data=disk")
        );
    }
    assert_eq!(management.names("MachineDeployment"), ["workers"]);
    site.run(&format!("{MIGRATE} --accept local-data=disk"))
        .exits(0);
    assert!(management.names("MachineDeployment").is_empty());
}

#[test]
fn a_migration_is_rolled_back_and_then_finishes_though_killed_at_each_stage() {
    const MIGRATE: &str = "migrate --from workers --to pool --yes -o json";
    let (site, management, controllers) = site_with("workers", "capa:v2.9.1");
    let api = site.api();
    let untouched = revisions(&management);
    site.run(MIGRATE).exits(3).says("is at v2.9.1");
    set_image(&site, PROVIDER, "capa:v2.9.2-vendor.1");
    site.run(&format!("{MIGRATE} --node-role absent"))
        .exits(3)
        .says("Role absent does not exist");
    site.run("migrate --from worker --to pool --yes")
        .exits(1)
        .says("there are workers");
    assert!(
        site.run("migrate --from workers --to pool --dry-run")
            .exits(0)
            .stdout
            .contains("Completes")
    );
    assert_eq!(
        (revisions(&management), arguments(&site)),
        (untouched, json!(["--leader-elect", GATES]))
    );

    // With its node cordoned, the provider cannot come back.
    api.cordon("system", true);
    site.run(&format!("{MIGRATE} --controller-timeout 2s"))
        .exits(3);
    assert_eq!(
        (arguments(&site), management.names("MachinePool")),
        (json!(["--leader-elect", GATES]), vec![])
    );
    api.cordon("system", false);

    api.cordon("machine-1", true);
    let observer = site.observe();
    ["gates", "creating"]
        .into_iter()
        .for_each(|moment| kill_at(&site, MIGRATE, moment));
    site.run(&format!("{MIGRATE} --keep-source")).exits(0);
    assert_eq!(
        arguments(&site)[1],
        "--feature-gates=EKS=true,ROSA=false,MachinePool=true,EKSEnableIAM=true,EKSAllowAddRoles=true"
    );
    let commands = site
        .run("migrate --from workers --check-ready pool")
        .exits(0)
        .stdout;
    assert_eq!(commands.matches("kubectl drain machine-").count(), 3);
    let label = |tier: &str| {
        (1..=3).for_each(|n| {
            drop(api.patch(
                Kind::NODE,
                &format!("machine-{n}"),
                &json!({"metadata": {"labels": {"tier": tier}}}),
            ))
        })
    };
    label("other");
    let drained = revisions(&management)
        .into_iter()
        .find(|(key, _)| key.contains("migration"));
    assert_eq!(
        site.run(&format!("{MIGRATE} --rollback"))
            .exits(3)
            .reasons()
            .last()
            .unwrap(),
        "unschedulable"
    );
    assert!(revisions(&management).contains(&drained.unwrap()));
    label("web");
    kill_at(&site, &format!("{MIGRATE} --rollback"), "evicted");
    site.run(&format!("{MIGRATE} --rollback")).exits(0);
    wait_until("the pool's nodes are gone", PATIENCE, || {
        api.select(Kind::NODE, "remuda.dev/pool").is_empty()
    });
    assert_eq!(
        (marked_nodes(api), management.names("MachinePool")),
        (vec!["machine-1".to_owned()], vec![])
    );
    let report = observer.finish();
    assert_eq!(
        (report.breaches, report.undrained, report.launched.len()),
        (vec![], vec![], 3)
    );

    const AGAIN: &str = "migrate --from workers --to second --yes -o json";
    let observer = site.observe();
    ["draining", "evicted", "removing"]
        .into_iter()
        .for_each(|moment| kill_at(&site, AGAIN, moment));
    site.run(&format!("{AGAIN} --rollback"))
        .exits(1)
        .says("nothing to roll back to");
    site.run(AGAIN).exits(0);
    site.run(AGAIN).exits(0).says("Nothing is left to do");
    api.wait_for_ready_nodes("tier=web", 3);
    let report = observer.finish();
    report.assert_safe();
    assert_eq!(
        (
            report.launched.len(),
            management.names("MachineDeployment"),
            marked_nodes(api)
        ),
        (3, vec![], vec![])
    );
    assert_eq!(controllers.forced_removals(), [""; 0]);
}

#[test]
fn under_keos_only_the_keos_cluster_changes() {
    const MIGRATE: &str =
        "migrate --from web --to web-pool --yes -o json --cluster-operator-version 0.7.0";
    const OPERATOR: &str = "kube-system/keoscluster-controller-manager";
    const RELEASE: &str = "kube-system/cluster-operator";
    const VALUES: &str = "00-cluster-operator-helm-chart-default-values";
    let (site, management, controllers) = site_with("web-md-0", "capa:v2.10.0");
    let api = site.api();
    let releases = capi::kind("HelmRelease", "v1beta1");
    let worker = json!({"name": "web", "quantity": 3, "size": "m6i.xlarge", "node_image": "ami-0aaa", "labels": {"tier": "web"}});
    let spec = json!({"infra_provider": "aws", "control_plane": {"managed": true}, "worker_nodes": [worker]});
    management.create(&management.object(
        "KeosCluster",
        CLUSTER,
        json!({"spec": spec, "status": {"ready": false}}),
    ));
    run_controller(api, OPERATOR, "operator:0.6.0", &[]);
    let metadata = json!({"name": VALUES, "namespace": "kube-system"});
    let data = json!({"values.yaml": "a:\n  tag: 0.6.2-rc\nb:\n  tag: v1\n"});
    api.create(
        &json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data}),
    );
    let release = json!({"apiVersion": releases.api_version, "kind": "HelmRelease", "metadata": {"name": "cluster-operator"}});
    api.send("POST", &releases.collection(Some("kube-system")), &release)
        .unwrap();
    site.run(MIGRATE)
        .exits(3)
        .says("is at 0.6.0")
        .says("is not ready");
    set_image(&site, OPERATOR, "operator:0.6.2-rc");
    management.patch("KeosCluster", CLUSTER, &json!({"status": {"ready": true}}));
    site.run("migrate --from web-md-0 --to web-pool --yes")
        .exits(1)
        .says("pass --from web");
    let untouched = revisions(&management);
    site.run(&MIGRATE.replace("0.7.0", "0.6.2"))
        .exits(1)
        .says("0.7.0 or later, not 0.6.2");
    site.run("migrate --from web --to web-pool --yes -o json")
        .exits(3)
        .says("has machine pools only from 0.7.0");
    site.run(&format!("{MIGRATE} --node-role x"))
        .exits(1)
        .says("mp_role_name");
    site.run(MIGRATE).exits(2).says("--operator-available");
    assert_eq!(revisions(&management), untouched);

    let observer = site.observe();
    let mut run = site.spawn(&format!("{MIGRATE} --operator-available"));
    while run.expect("step")["step"] != "operator" {}
    assert_eq!(
        api.get(releases, RELEASE).unwrap()["spec"]["chart"]["spec"]["version"],
        "0.7.0"
    );
    assert_eq!(
        api.get(Kind::CONFIG_MAP, &format!("kube-system/{VALUES}"))
            .unwrap()["data"]["values.yaml"],
        "a:\n  tag: 0.7.0\nb:\n  tag: v1\n"
    );
    set_image(&site, OPERATOR, "operator:0.7.0");
    run.finish().exits(0);
    api.wait_for_ready_nodes("tier=web", 3);
    let report = observer.finish();
    assert_eq!(
        (report.breaches, controllers.forced_removals()),
        (vec![], vec![])
    );
    let workers = management.get("KeosCluster", CLUSTER).unwrap()["spec"]["worker_nodes"].take();
    assert_eq!(
        workers,
        json!([{"name": "web-pool", "quantity": 3, "size": "m6i.xlarge", "labels": {"tier": "web"}}])
    );
    let pool = management.get("MachinePool", "web-pool-mp-0").unwrap();
    assert!(
        object::items(&pool["metadata"]["managedFields"])
            .iter()
            .all(|field| field["manager"] != "remuda")
    );
}
