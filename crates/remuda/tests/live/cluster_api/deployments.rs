//! Pools of MachineDeployments, with the management cluster apart. Nothing here has AWS credentials.

use remuda_testbed::capi::{self, CLUSTER};
use remuda_testbed::{ControlPlane, Kind, KubeletOptions, Observer, object};
use serde_json::{Value, json};

use super::{revisions, run_deployment, write_fleet};
use crate::run::{Run, remuda, run, shorten_lease};
use crate::site::{APPLY, deploy, marked_nodes, unhurried_pods};

const PLAN: &str = "plan -f fleet.json --exit-code -o json";

#[test]
fn a_pool_is_created_changed_replaced_through_kills_shrunk_and_pruned() {
    let plane = ControlPlane::start();
    let hub = ControlPlane::start();
    let api = plane.api();
    let _kubelet = plane.kubelet(unhurried_pods());
    let management = capi::install(hub.api(), "v1beta2");
    let controllers = management.start(api, None);
    let command = |arguments: &str| {
        remuda(
            &plane,
            &format!(
                "{arguments} --management-kubeconfig {}",
                hub.kubeconfig().display()
            ),
        )
    };
    let mut pool = json!({"name": "general", "size": 4, "image": "ami-0aaa", "instanceTypes": ["m6i.xlarge"], "labels": {"old": "x"}});
    write_fleet(plane.dir(), &[&pool]);
    run(&mut remuda(&plane, APPLY))
        .exits(1)
        .says("the CRD clusters.cluster.x-k8s.io is missing");
    run(&mut command(APPLY)).exits(0);
    assert_eq!(
        management
            .list("MachineDeployment")
            .iter()
            .map(|deployment| &deployment["spec"]["replicas"])
            .collect::<Vec<_>>(),
        [2, 2]
    );
    let by_apply = |object: &Value| object["manager"] == "remuda" && object["operation"] == "Apply";
    assert!(
        management
            .list("MachineDeployment")
            .iter()
            .all(
                |deployment| object::items(&deployment["metadata"]["managedFields"])
                    .iter()
                    .any(by_apply)
            )
    );
    deploy(api, "web", 4);

    let machines = management.names("Machine");
    pool["labels"] = json!({"new": "y"});
    pool["tags"] = json!({"team": "web"});
    write_fleet(plane.dir(), &[&pool]);
    run(&mut command(APPLY))
        .exits(0)
        .says("tags of pool general");
    assert_eq!(
        (
            management.names("Machine"),
            api.select(Kind::NODE, "new=y,!old").len()
        ),
        (machines.clone(), 4)
    );
    assert!(
        management
            .list("NodeadmConfigTemplate")
            .iter()
            .all(|template| template["spec"].to_string().contains("new=y"))
    );

    pool["image"] = "ami-0bbb".into();
    write_fleet(plane.dir(), &[&pool]);
    let before = revisions(&management);
    let deployment = management.names("MachineDeployment").remove(0);
    management.patch("Cluster", CLUSTER, &json!({"spec": {"paused": true}}));
    run(&mut command(APPLY))
        .exits(3)
        .says("Cluster cluster-shop/shop is paused");
    assert_eq!(revisions(&management), before);
    management.patch("Cluster", CLUSTER, &json!({"spec": {"paused": false}}));
    management.patch(
        "MachineDeployment",
        &deployment,
        &json!({"metadata": {"annotations": {"cluster.x-k8s.io/paused": ""}}}),
    );
    run(&mut command(APPLY)).exits(3).says(&deployment);
    management.patch(
        "MachineDeployment",
        &deployment,
        &json!({"metadata": {"annotations": {"cluster.x-k8s.io/paused": null}}}),
    );

    let observer = Observer::start(api, None);
    for event in ["launching", "evicted", "terminating"] {
        let mut killed = Run::start(&mut command(APPLY));
        killed.expect(event);
        killed.kill();
        shorten_lease(&plane, "remuda-shop");
    }
    let mut last = Run::start(&mut command(APPLY));
    last.expect("launching");
    let pause = |paused: bool| {
        management
            .names("MachineDeployment")
            .into_iter()
            .for_each(|name| {
                management.patch(
                    "MachineDeployment",
                    &name,
                    &json!({"spec": {"paused": paused}}),
                )
            })
    };
    pause(true);
    assert!(object::text(&last.expect("retrying")["error"]).contains("is paused"));
    pause(false);
    last.finish().exits(0);
    observer.finish().assert_safe();
    assert_eq!(
        management.list("AWSMachine").len(),
        8,
        "no machine was launched twice"
    );
    assert!(
        management
            .names("Machine")
            .iter()
            .all(|name| !machines.contains(name))
    );
    assert_eq!(
        [
            "MachineDeployment",
            "AWSMachineTemplate",
            "NodeadmConfigTemplate"
        ]
        .map(|text| management.list(text).len()),
        [2, 1, 1]
    );
    run(&mut command(PLAN)).exits(0);
    write_fleet(hub.dir(), &[&pool]);
    run(&mut remuda(&hub, PLAN)).exits(1).says("is a node here");

    pool["size"] = json!({"min": 1, "max": 3});
    write_fleet(plane.dir(), &[&pool]);
    run(&mut command(APPLY)).exits(0);
    let most = |object: &Value| {
        object::annotation(
            object,
            "cluster.x-k8s.io/cluster-api-autoscaler-node-group-max-size",
        )?
        .parse::<u32>()
        .ok()
    };
    assert_eq!(
        (
            management.list("MachineDeployment").iter().map(most).sum(),
            management.list("Machine").len()
        ),
        (Some(3), 3)
    );
    run(&mut command(PLAN)).exits(0);
    assert_eq!(
        (controllers.forced_removals(), marked_nodes(api)),
        (vec![], vec![])
    );

    api.delete(Kind::DEPLOYMENT, "web");
    api.wait_for_ready_pods("app=web", 0);
    write_fleet(plane.dir(), &[]);
    run(&mut command(&format!("{APPLY} --prune"))).exits(0);
    assert_eq!(
        ["MachineDeployment", "Machine", "AWSMachineTemplate"]
            .map(|text| management.list(text).len()),
        [0; 3]
    );
}

#[test]
fn rendered_objects_are_the_pools_own_and_what_is_missing_is_named() {
    let plane = ControlPlane::start();
    let api = plane.api();
    let _kubelet = plane.kubelet(KubeletOptions::default());
    let management = capi::install(plane.api(), "v1beta1");
    let _controllers = management.start(api, None);
    let pool =
        json!({"name": "general", "size": 2, "image": "ami-0aaa", "instanceTypes": ["m6i.xlarge"]});
    write_fleet(plane.dir(), &[&pool]);
    let rendered = run(&mut remuda(&plane, "render capi -f fleet.json -o json"))
        .exits(0)
        .json();
    object::items(&rendered["items"])
        .iter()
        .for_each(|item| management.create(item));
    api.wait_for_ready_nodes("remuda.dev/pool=general", 2);
    remuda_testbed::wait_until("the Machines exist", remuda_testbed::PATIENCE, || {
        management.names("Machine").len() == 2
    });
    let machines = management.names("Machine");
    run(&mut remuda(&plane, APPLY)).exits(0);
    assert_eq!(management.names("Machine"), machines);

    let metal = json!({
        "name": "metal", "backend": "tinkerbell", "size": 1, "image": "https://images.example.com/a.gz",
        "hardwareSelector": {"type": "worker"}, "capacity": {"cpu": 4, "memory": "16Gi"},
    });
    write_fleet(plane.dir(), &[&pool, &metal]);
    run(&mut remuda(&plane, APPLY))
        .exits(3)
        .says("servers for pool metal");
    remuda_testbed::tinkerbell::register(api, capi::NAMESPACE, "spare", "worker");
    run(&mut remuda(&plane, APPLY)).exits(0);
    api.wait_for_ready_nodes("remuda.dev/pool=metal", 1);
    run(&mut remuda(&plane, PLAN)).exits(0);

    let crd = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions/eksconfigtemplates.bootstrap.cluster.x-k8s.io";
    api.send("DELETE", crd, &Value::Null).unwrap();
    remuda_testbed::wait_until("the CRD is gone", remuda_testbed::PATIENCE, || {
        api.send("GET", crd, &Value::Null).is_err()
    });
    write_fleet(
        plane.dir(),
        &[
            &json!({"name": "old", "size": 1, "image": "ami-0aaa", "os": "al2", "instanceTypes": ["m6i.xlarge"]}),
        ],
    );
    let before = revisions(&management);
    run(&mut remuda(&plane, APPLY))
        .exits(3)
        .says("CRD eksconfigtemplates.bootstrap.cluster.x-k8s.io");
    assert_eq!(revisions(&management), before);
}

#[test]
fn a_bad_generation_stops_at_its_canary_and_a_good_one_takes_a_foreign_deployment_over() {
    let plane = ControlPlane::start();
    let _kubelet = plane.kubelet(
        KubeletOptions::default().never_ready_on(|node| object::label(node, "bad").is_some()),
    );
    let api = plane.api();
    let management = capi::install(plane.api(), "v1beta2");
    let controllers = management.start(api, None);
    run_deployment(&management, "legacy", 2);
    api.wait_for_ready_nodes("tier=web", 2);
    deploy(api, "web", 4);
    let mut pool = json!({
        "name": "general", "size": 2, "zones": ["eu-west-1a"], "image": "ami-0bad", "instanceTypes": ["m6i.xlarge"],
        "labels": {"bad": "yes"}, "replaces": {"tier": "web"}, "rollout": {"joinTimeout": "3m", "drainTimeout": "4s"},
    });
    write_fleet(plane.dir(), &[&pool]);
    let flux = |name: Option<&str>| json!({"metadata": {"labels": {"kustomize.toolkit.fluxcd.io/name": name}}});
    management.patch("MachineDeployment", "legacy", &flux(Some("nodes")));
    run(&mut remuda(&plane, APPLY))
        .exits(3)
        .says("Flux's Kustomization nodes");
    management.patch("MachineDeployment", "legacy", &flux(None));

    let observer = Observer::start(api, None);
    assert_eq!(
        run(&mut remuda(&plane, &format!("{APPLY} --allow-blocked")))
            .exits(3)
            .reasons(),
        ["canary-failed"]
    );
    assert_eq!(
        (
            management.list("Machine").len(),
            api.select(Kind::NODE, "tier=web").len()
        ),
        (3, 2)
    );
    pool["image"] = "ami-0aaa".into();
    pool["labels"] = json!({});
    pool["rollout"] = json!({"maxSurge": 2});
    write_fleet(plane.dir(), &[&pool]);
    run(&mut remuda(&plane, APPLY)).exits(0);
    assert_eq!(
        (observer.finish().breaches, controllers.forced_removals()),
        (vec![], vec![])
    );
    assert_eq!(
        management.get("MachineDeployment", "legacy").unwrap()["spec"]["replicas"],
        0
    );
    assert_eq!(
        (
            management.list("Machine").len(),
            api.select(Kind::NODE, "remuda.dev/pool,!bad").len()
        ),
        (2, 2)
    );
}
