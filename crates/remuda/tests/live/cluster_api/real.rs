//! Cluster API's real controllers and webhooks, and its AWS provider's, over moto.

use std::fs;

use remuda_testbed::capi::{CLUSTER, Management, NAMESPACE};
use remuda_testbed::object::{self, text};
use remuda_testbed::upstream::{self, Eks, Program};
use remuda_testbed::{Front, JoinerOptions, Kind, PATIENCE, Seeded, build, wait_until};
use serde_json::{Value, json};

use super::pools::replace_a_degraded_group;
use super::{PROVIDER, run_controller, run_dns, write_fleet};
use crate::run::shorten_lease;
use crate::site::{APPLY, Site, deploy, launch, marked_nodes, pool, unhurried_pods};

const PLAN: &str = "plan -f fleet.json --exit-code";

fn with_controllers(body: impl FnOnce(&Site, &Seeded, &Management)) {
    upstream::test(|| {
        let (site, seeded) = Site::start(unhurried_pods(), JoinerOptions::default());
        let eks = Eks::start(&site.plane, front(&site), &seeded);
        run_controller(site.api(), PROVIDER, "capa:v2.11.1", &[Eks::GATES]);
        body(&site, &seeded, &eks.management);
        assert!(!eks.provider.log().contains("panic"));
        assert_eq!(
            (front(&site).forced_removals(), marked_nodes(site.api())),
            (vec![], vec![])
        );
    });
}

fn front(site: &Site) -> &Front {
    site.front.as_ref().unwrap()
}

fn apply(site: &Site, pool: &Value) {
    write_fleet(site.plane.dir(), &[pool]);
    site.run(APPLY).exits(0);
}

/// Replaces every machine of a pool of three, under a budget, in runs that are killed.
fn replace_through_kills(site: &Site, pool: &Value) {
    let observer = site.observe();
    let old = site.machines();
    write_fleet(site.plane.dir(), &[pool]);
    site.run_through_kills(APPLY, &["launching", "evicted", "terminating"]);
    let report = observer.finish();
    report.assert_safe();
    assert_eq!(
        (
            report.launched.len(),
            report.peak_live_instances,
            site.machines().len()
        ),
        (3, 4, 3)
    );
    assert!(site.machines().is_disjoint(&old));
    site.run(PLAN).exits(0);
}

#[test]
#[ignore = "needs $REMUDA_CLUSTER_API and $REMUDA_CLUSTER_API_AWS, with their manifests"]
fn machine_deployments_are_changed_in_place_and_replaced_through_kills() {
    with_controllers(|site, seeded, management| {
        let api = site.api();
        let mut pool = pool(seeded, "ec2", 3);
        pool["zones"] = json!(["eu-west-1a", "eu-west-1b"]);
        write_fleet(site.plane.dir(), &[&pool]);
        run_dns(api, "10.96.0.10");
        site.run(APPLY).exits(3).says("would ask 172.20.0.10");
        let services = json!({"services": {"cidrBlocks": ["10.96.0.0/16"]}});
        management.patch(
            "Cluster",
            CLUSTER,
            &json!({"spec": {"clusterNetwork": services}}),
        );
        apply(site, &pool);
        let machines = site.machines();
        assert!(
            machines
                .iter()
                .all(|id| site.aws.user_data(id).contains("cidr: 10.96.0.0/16"))
        );
        assert!(
            front(site)
                .calls_of("RunInstances")
                .iter()
                .all(|call| call.param("KeyName").is_none())
        );
        wait_until(
            "the role may join, long before the next resync",
            PATIENCE,
            || {
                api.get(Kind::CONFIG_MAP, "kube-system/aws-auth")
                    .is_some_and(|api| api.to_string().contains(&seeded.node_role))
            },
        );
        deploy(api, "web", 3);

        pool["labels"] = json!({"new": "y"});
        pool["taints"] = json!(["soft:PreferNoSchedule"]);
        apply(site, &pool);
        assert_eq!(
            (
                api.select(Kind::NODE, "new=y").len(),
                management.list("MachineSet").len()
            ),
            (3, 2)
        );
        assert_eq!(site.machines(), machines);

        pool["instanceTypes"] = json!(["m7i.xlarge"]);
        replace_through_kills(site, &pool);
        let left = || {
            [
                "MachineDeployment",
                "AWSMachineTemplate",
                "NodeadmConfigTemplate",
            ]
            .map(|text| management.list(text).len())
        };
        wait_until("the old generation's objects are gone", PATIENCE, || {
            left() == [2, 1, 1]
        });
    });
}

#[test]
#[ignore = "needs $REMUDA_CLUSTER_API and $REMUDA_CLUSTER_API_AWS, with their manifests"]
fn a_launch_that_fails_or_is_withheld_says_why() {
    with_controllers(|site, seeded, _| {
        let mut pool = pool(seeded, "ec2", 1);
        let file = site.plane.dir().join("fleet.json");
        let blocked = |flags: &str, why: &str| {
            let said = site
                .run(&format!("{APPLY} {flags}"))
                .exits(3)
                .events("blocked");
            assert!(
                json!(said).to_string().contains(why),
                "{why} is not in {said:?}"
            );
        };
        front(site).sell_out(&["m6i.xlarge"]);
        pool["rollout"] = json!({"joinTimeout": "45s"});
        write_fleet(site.plane.dir(), &[&pool]);
        blocked("--allow-blocked", "InsufficientInstanceCapacity");

        pool["instanceTypes"] = json!(["m7i.xlarge"]);
        pool["rollout"] = json!({"joinTimeout": "20s"});
        write_fleet(site.plane.dir(), &[&pool]);
        fs::write(
            &file,
            fs::read_to_string(&file)
                .unwrap()
                .replace("\"1.34\"", "\"1.30\""),
        )
        .unwrap();
        blocked("", "creates no Machine at v1.30.0");
        blocked("--allow-blocked", "KubernetesVersionSkew");
    });
}

#[test]
#[ignore = "needs $REMUDA_CLUSTER_API and $REMUDA_CLUSTER_API_AWS, with their manifests"]
fn a_machine_pool_moves_from_asg_to_eks_through_kills_and_is_resized() {
    with_controllers(|site, seeded, management| {
        let _copying = front(site).copy_desired_sizes();
        let mut pool = pool(seeded, "asg", 3);
        pool["zones"] = json!(["eu-west-1a"]);
        apply(site, &pool);
        deploy(site.api(), "web", 3);
        let machines = site.machines();
        pool["labels"] = json!({"new": "y"});
        apply(site, &pool);
        assert_eq!(
            (
                site.machines(),
                front(site).calls_of("StartInstanceRefresh")
            ),
            (machines, vec![])
        );

        pool["backend"] = "eks".into();
        replace_through_kills(site, &pool);

        let observer = site.observe();
        for (size, labels, count) in [
            (json!(2), json!({"newer": "z"}), 2),
            (json!({"min": 3, "max": 5}), json!({}), 3),
        ] {
            pool["size"] = size;
            pool["labels"] = labels;
            apply(site, &pool);
            site.run(PLAN).exits(0);
            assert_eq!(site.machines().len(), count);
        }
        wait_until("EKS has the range", PATIENCE, || {
            front(site).nodegroups()[0]["scalingConfig"]
                == json!({"minSize": 3, "desiredSize": 3, "maxSize": 5})
        });
        observer.finish().assert_safe();
        assert_eq!(
            (
                front(site).calls_of("UpdateNodegroupVersion"),
                management.list("MachinePool").len()
            ),
            (vec![], 1)
        );
    });
}

#[test]
#[ignore = "needs $REMUDA_CLUSTER_API and $REMUDA_CLUSTER_API_AWS, with their manifests"]
fn a_degraded_managed_group_is_replaced_and_its_role_is_spared() {
    with_controllers(replace_a_degraded_group);
}

/// A MachineDeployment of kubeadm's nodes, as someone else would write it.
fn manifests(management: &Management, seeded: &Seeded, instance_type: &str) -> [Value; 3] {
    let template = |kind: &str, spec: Value| {
        management.object(
            kind,
            "workers",
            json!({"spec": {"template": {"spec": spec}}}),
        )
    };
    let machine = json!({
        "clusterName": CLUSTER, "version": "v1.34.0", "failureDomain": "eu-west-1a",
        "infrastructureRef": management.reference("AWSMachineTemplate", "workers"),
        "bootstrap": {"configRef": management.reference("KubeadmConfigTemplate", "workers")},
    });
    let instance = json!({
        "instanceType": instance_type, "ami": {"id": seeded.image}, "iamInstanceProfile": seeded.node_role,
        "sshKeyName": "", "cloudInit": {"insecureSkipSecretsManager": true},
    });
    let deployment = json!({"clusterName": CLUSTER, "replicas": 2, "selector": {}, "template": {"spec": machine}});
    [
        template("AWSMachineTemplate", instance),
        // The joiner reads a node's labels from any such flag in its user data.
        template(
            "KubeadmConfigTemplate",
            json!({"preKubeadmCommands": ["echo --node-labels=tier=web"]}),
        ),
        management.object("MachineDeployment", "workers", json!({"spec": deployment})),
    ]
}

#[test]
#[ignore = "needs $REMUDA_CLUSTER_API, $REMUDA_CLUSTER_API_AWS and $REMUDA_KUBEADM_BOOTSTRAP, with their manifests"]
fn kubeadms_nodes_are_rotated_and_then_migrated_through_kills() {
    with_controllers(|site, seeded, management| {
        let api = site.api();
        let dir = site.plane.dir();
        let _bootstrap = Program::new("REMUDA_KUBEADM_BOOTSTRAP", &site.plane)
            .install()
            .start_manager(&[], &[]);
        // It reads the control plane's version, and has that right only for kubeadm's own.
        let account = "capi-kubeadm-bootstrap-system:capi-kubeadm-bootstrap-manager";
        for grant in [
            "create clusterrole planes --verb=get,list,watch --resource=awsmanagedcontrolplanes"
                .to_owned(),
            format!(
                "create clusterrolebinding planes --clusterrole=planes --serviceaccount={account}"
            ),
        ] {
            assert!(
                site.plane
                    .kubectl()
                    .args(grant.split(' '))
                    .status()
                    .unwrap()
                    .success()
            );
        }
        let labels = json!({"cluster.x-k8s.io/cluster-name": CLUSTER});
        let [certificate, key] = ["crt", "key"]
            .map(|text| fs::read_to_string(dir.join(format!("certs/apiserver.{text}"))).unwrap());
        api.create(&json!({
            "apiVersion": "v1", "kind": "Secret", "stringData": {"tls.crt": certificate, "tls.key": key},
            "metadata": {"name": format!("{CLUSTER}-ca"), "namespace": NAMESPACE, "labels": labels},
        }));
        manifests(management, seeded, "m6i.xlarge")
            .iter()
            .for_each(|manifest| management.create(manifest));
        api.wait_for_ready_nodes("tier=web", 2);
        launch(
            api,
            &build::deployment("web", 3)
                .node_selector("tier", "web")
                .build(),
            3,
        );
        wait_until("the Machines have their nodes", PATIENCE, || {
            management
                .list("Machine")
                .iter()
                .all(|machine| machine["status"]["nodeRef"].is_object())
        });

        const ROTATE: &str = "rotate -f manifests.json --yes";
        let write = |instance_type: &str| {
            let list = json!({"apiVersion": "v1", "kind": "List", "items": manifests(management, seeded, instance_type)});
            fs::write(dir.join("manifests.json"), list.to_string()).unwrap();
        };
        write("m6i.xlarge");
        assert!(site.run(ROTATE).exits(0).stdout.contains("nothing rolls"));
        let observer = site.observe();
        write("m7i.xlarge");
        site.run(ROTATE).exits(0);
        assert!(site.run(ROTATE).exits(0).stdout.contains("nothing rolls"));
        let report = observer.finish();
        assert_eq!((report.breaches, report.undrained), (vec![], vec![]));
        assert_eq!(
            Vec::from_iter(
                site.aws
                    .live_instances()
                    .into_iter()
                    .map(|instance| instance.instance_type)
            ),
            ["m7i.xlarge"; 2]
        );

        const MIGRATE: &str = "migrate --from workers --to general --yes -o json";
        let observer = site.observe();
        for moment in ["creating", "draining", "removing"] {
            let mut run = site.spawn(MIGRATE);
            while run.expect("step")["step"] != moment {}
            run.kill();
            shorten_lease(&site.plane, "remuda.drain");
        }
        site.run(MIGRATE).exits(0);
        let report = observer.finish();
        report.assert_safe();
        assert_eq!(
            (
                report.launched.len(),
                report.peak_live_instances,
                management.names("Machine")
            ),
            (2, 4, vec![])
        );
        let nodes = api.wait_for_ready_nodes("tier=web", 2);
        assert!(
            nodes
                .iter()
                .all(|node| object::label(node, "eks.amazonaws.com/nodegroup").is_some())
        );
        assert_eq!(
            text(&front(site).nodegroups()[0]["amiType"]),
            "BOTTLEROCKET_x86_64"
        );
    });
}
