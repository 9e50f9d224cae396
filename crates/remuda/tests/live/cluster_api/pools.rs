//! Pools of MachinePools, over moto.

use remuda_testbed::capi::{self, CLUSTER, Management};
use remuda_testbed::{AwsClient, JoinerOptions, Kind, PATIENCE, Seeded, object, wait_until};
use serde_json::json;

use super::{PROVIDER, run_controller, run_dns, write_fleet};
use crate::site::{APPLY, Site, deploy, marked_nodes, unhurried_pods};

#[test]
fn a_pool_moves_from_asg_to_eks_through_kills_then_shrinks_and_is_autoscaled() {
    let (site, seeded) = Site::start(unhurried_pods(), JoinerOptions::default());
    let api = site.api();
    let management = capi::install(site.api(), "v1beta1");
    let controllers = management.start(
        api,
        Some((AwsClient::clone(site.front.as_ref().unwrap()), seeded)),
    );
    let _copying = site.front.as_ref().unwrap().copy_desired_sizes();
    let mut pool = json!({"name": "general", "backend": "asg", "size": 3, "zones": ["eu-west-1a"], "instanceTypes": ["m6i.xlarge"]});
    write_fleet(site.plane.dir(), &[&pool]);
    run_controller(
        api,
        PROVIDER,
        "capa:v2.9.2",
        &["--feature-gates=MachinePool=false"],
    );
    site.run(APPLY).exits(3).says("feature gate MachinePool");
    assert_eq!(management.names("MachinePool"), [""; 0]);
    api.delete(Kind::DEPLOYMENT, PROVIDER);
    run_dns(api, "10.96.0.10");
    site.run(APPLY)
        .exits(3)
        .says("would ask 172.20.0.10 for names. Service kube-dns is at 10.96.0.10");
    management.patch(
        "Cluster",
        CLUSTER,
        &json!({"spec": {"clusterNetwork": {"services": {"cidrBlocks": ["10.96.0.0/16"]}}}}),
    );
    site.run(APPLY).exits(0);
    assert!(
        object::annotation(
            &management.get("AWSManagedControlPlane", CLUSTER).unwrap(),
            "remuda.dev/nudged"
        )
        .is_some()
    );
    deploy(api, "web", 3);

    let observer = site.observe();
    pool["backend"] = "eks".into();
    write_fleet(site.plane.dir(), &[&pool]);
    site.run_through_kills(APPLY, &["launching", "terminating"]);
    let report = observer.finish();
    report.assert_safe();
    assert_eq!((report.launched.len(), report.peak_live_instances), (3, 4));

    let observer = site.observe();
    for size in [json!(2), json!({"min": 3, "max": 5})] {
        pool["size"] = size;
        write_fleet(site.plane.dir(), &[&pool]);
        site.run(APPLY).exits(0);
        site.run("plan -f fleet.json --exit-code").exits(0);
        let holder = object::annotation(
            &management.list("MachinePool")[0],
            "cluster.x-k8s.io/replicas-managed-by",
        )
        .map(str::to_owned);
        assert_eq!(
            holder.as_deref(),
            pool["size"].is_object().then_some("external-autoscaler")
        );
    }
    observer.finish().assert_safe();
    assert_eq!(
        management.list("AWSManagedMachinePool")[0]["spec"]["scaling"],
        json!({"minSize": 3, "maxSize": 5})
    );
    assert_eq!(
        (site.machines().len(), management.list("MachinePool").len()),
        (3, 1)
    );
    assert_eq!(
        (controllers.forced_removals(), marked_nodes(api)),
        (vec![], vec![])
    );
}

/// Under the stand-in, or under the real controllers.
pub(super) fn replace_a_degraded_group(site: &Site, seeded: &Seeded, management: &Management) {
    let front = site.front.as_ref().unwrap();
    let role = ("RoleName", &*seeded.node_role);
    let mut pool = json!({"name": "general", "size": 2, "zones": ["eu-west-1a"], "instanceTypes": ["m6i.xlarge"], "nodeRole": "absent"});
    write_fleet(site.plane.dir(), &[&pool]);
    site.run(APPLY).exits(3).says("Role absent does not exist");
    pool["nodeRole"] = role.1.into();
    write_fleet(site.plane.dir(), &[&pool]);
    site.run(APPLY).exits(0);
    deploy(site.api(), "web", 2);
    wait_until("the range is closed", PATIENCE, || {
        front.nodegroups().iter().all(|nodegroup| {
            nodegroup["scalingConfig"]["minSize"] == 2 && nodegroup["status"] == "ACTIVE"
        })
    });

    let tag = format!("kubernetes.io/cluster/{CLUSTER}");
    site.aws.query(
        "iam",
        "TagRole",
        &[
            role,
            ("Tags.member.1.Key", &tag),
            ("Tags.member.1.Value", "owned"),
        ],
    );
    pool["instanceTypes"] = json!(["m7i.xlarge"]);
    write_fleet(site.plane.dir(), &[&pool]);
    site.run(APPLY).exits(3).says("aws iam untag-role");
    site.aws
        .query("iam", "UntagRole", &[role, ("TagKeys.member.1", &tag)]);

    front.degrade_nodegroups("AsgInstanceLaunchFailures");
    let observer = site.observe();
    site.run_through_kills(APPLY, &["terminating"]);
    let report = observer.finish();
    report.assert_safe();
    assert_eq!((report.launched.len(), site.machines().len()), (2, 2));
    wait_until("the old group is gone", PATIENCE, || {
        (
            front.nodegroups().len(),
            management.list("MachinePool").len(),
        ) == (1, 1)
    });
    site.aws.query("iam", "GetRole", &[role]);
}

#[test]
fn a_degraded_managed_group_is_replaced_with_the_least_rights_and_its_role_is_spared() {
    let (site, seeded) = Site::start(unhurried_pods(), JoinerOptions::default());
    let front = site.front.as_ref().unwrap();
    let management = capi::install(site.api(), "v1beta2");
    let controllers = management.start(site.api(), Some((AwsClient::clone(front), seeded.clone())));
    let with_role = |name: &str| json!({"name": name, "size": 1, "instanceTypes": ["m6i.xlarge"], "nodeRole": name});
    write_fleet(
        site.plane.dir(),
        &[&with_role("absent"), &with_role(&seeded.node_role)],
    );
    let mut policy = site
        .run("render iam -f fleet.json --for remuda")
        .exits(0)
        .json();
    // The stand-in calls the same front.
    let its = [
        "eks:CreateNodegroup",
        "eks:UpdateNodegroupConfig",
        "eks:DeleteNodegroup",
        "iam:ListRoleTags",
    ];
    let with_those = [
        "iam:PassRole",
        "iam:ListAttachedRolePolicies",
        "eks:TagResource",
    ];
    let actions = [&its[..], &with_those].concat();
    policy["Statement"]
        .as_array_mut()
        .unwrap()
        .push(json!({"Effect": "Allow", "Action": actions, "Resource": "*"}));
    front.enforce(&policy);
    replace_a_degraded_group(&site, &seeded, &management);
    assert_eq!(front.denied(), [""; 0]);
    assert_eq!(
        (controllers.forced_removals(), front.forced_removals()),
        (vec![], vec![])
    );
}
