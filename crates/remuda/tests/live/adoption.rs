//! An adopted group's settings, through later generations and a rollback, under the policy of `render iam`.

use remuda_testbed::object::{items, text};
use remuda_testbed::{
    ForeignGroup, ForeignNodegroup, Image, JoinerOptions, Kind, KubeletOptions, Seeded,
};
use serde_json::{Value, json};

use crate::site::{APPLY, Site};

const SCRIPT: &str = "#!/bin/bash\necho hunter2\n";
const PLAN: &str = "plan -f fleet.json -o json";

/// The script, and a NodeConfig with these flags.
fn user_data(flags: &str) -> String {
    let config = format!(
        "apiVersion: node.eks.aws/v1alpha1\nkind: NodeConfig\nspec: {{kubelet: {{flags: [{flags}]}}}}"
    );
    format!(
        "MIME-Version: 1.0\nContent-Type: multipart/mixed; boundary=b\n\n--b\nContent-Type: text/x-shellscript\n\n{SCRIPT}\n\
         --b\nContent-Type: application/node.eks.aws\n\n{config}\n--b--\n"
    )
}

fn start() -> (Site, Seeded) {
    Site::start(KubeletOptions::default(), JoinerOptions::default())
}

fn self_managed(site: &Site, seeded: &Seeded, user_data: &str) {
    let group = ForeignGroup {
        name: "legacy",
        size: 1,
        subnets: &seeded.network.private_subnets[..1],
        labels: "",
    };
    site.aws
        .seed_group_with(seeded, &group, user_data.as_bytes(), &[]);
    site.api().wait_for_ready_nodes("tier=web", 1);
}

impl Site {
    fn on_group(&self, action: &str, params: &[(&str, &str)]) -> Value {
        let [group] = &self.aws.groups()[..] else {
            panic!("there is one group")
        };
        self.aws.query(
            "autoscaling",
            action,
            &[params, &[("AutoScalingGroupName", &group.name)]].concat(),
        )
    }

    fn add_hook(&self) {
        let hook = [
            ("LifecycleHookName", "bye"),
            (
                "LifecycleTransition",
                "autoscaling:EC2_INSTANCE_TERMINATING",
            ),
        ];
        self.on_group("PutLifecycleHook", &hook);
    }

    /// Imports the only group and adopts it, with no machine launched or removed.
    fn adopt(&self) -> Value {
        let pool = self
            .run("import --region eu-west-1 --cluster shop -o json")
            .exits(0)
            .json()["spec"]["pools"][0]
            .take();
        self.write(&[&pool]);
        self.front.as_ref().unwrap().enforce(&self.policy());
        let plan = self.run(PLAN).exits(0).json()["pools"][0].take();
        let machines = self.machines();
        assert_eq!(
            json!([
                plan["launches"],
                plan["removes"],
                plan["groups"][0]["action"]
            ]),
            json!([0, [], "adopt"])
        );
        self.run(APPLY).exits(0);
        assert_eq!(
            (self.machines(), self.actions("")),
            (machines, vec!["none".to_owned()])
        );
        pool
    }

    fn policy(&self) -> Value {
        self.run("render iam -f fleet.json").exits(0).json()
    }

    /// The user data of the only machine, whose group must have the hook.
    #[track_caller]
    fn inherited(&self) -> String {
        let hooks = self.on_group("DescribeLifecycleHooks", &[]);
        assert_eq!(
            Vec::from_iter(
                items(&hooks["LifecycleHooks"])
                    .iter()
                    .map(|hook| text(&hook["LifecycleHookName"]))
            ),
            ["bye"]
        );
        assert!(
            !json!(self.api().list(Kind::CONFIG_MAP))
                .to_string()
                .contains("hunter2")
        );
        assert_eq!(self.front.as_ref().unwrap().denied(), [""; 0]);
        self.assert_settled(1);
        self.aws.user_data(&self.aws.live_instances()[0].id)
    }
}

#[test]
fn an_unlabelled_group_keeps_its_user_data_and_hooks_through_a_rollback_and_later_generations() {
    let (site, seeded) = start();
    let original = user_data("'--node-labels=tier=web'");
    self_managed(&site, &seeded, &original);
    let mut pool = site.adopt();
    assert!(pool["replaces"].is_null());
    // After the import, so that the pool does not state it.
    site.add_hook();

    pool["image"] = Image::AL2023.newer().id().into();
    pool["labels"]["tier"] = "shop".into();
    site.write(&[&pool]);
    let plan = site.run(PLAN).exits(0).stdout;
    assert!(
        plan.contains("inherit from group legacy: user data; lifecycle hook: bye")
            && !plan.contains("hunter2"),
        "{plan}"
    );
    site.run_through_kills(APPLY, &["launching"]);
    let carried = site.inherited();
    assert!(
        carried.contains(SCRIPT) && carried.contains("tier=shop") && !carried.contains("tier=web"),
        "{carried}"
    );

    site.aws.query(
        "ec2",
        "DeleteLaunchTemplate",
        &[("LaunchTemplateName", "legacy")],
    );
    site.run("rollback").exits(0);
    site.run(APPLY).exits(0);
    assert_eq!(
        (site.inherited(), &site.aws.live_instances()[0].image),
        (original, &seeded.image)
    );

    for size in [40, 50] {
        pool["disk"]["sizeGiB"] = size.into();
        site.write(&[&pool]);
        site.run(APPLY).exits(0);
        assert!(site.inherited().contains(SCRIPT));
    }

    pool["name"] = "renamed".into();
    pool.as_object_mut().unwrap().remove("adopts");
    site.write(&[&pool]);
    let refused = site
        .run(&format!("{APPLY} --prune --allow-blocked"))
        .exits(3)
        .says("user data");
    assert!(refused.reasons().contains(&"settings-lost".to_owned()));
}

#[test]
fn a_managed_group_keeps_its_user_data_and_hooks() {
    let (site, seeded) = start();
    let original = user_data("'--v=4'");
    site.aws
        .seed_template("eksctl-shop-legacy", original.as_bytes(), &[]);
    let fields =
        json!({"launchTemplate": {"name": "eksctl-shop-legacy"}, "labels": {"tier": "web"}});
    site.front.as_ref().unwrap().seed_nodegroup(
        &seeded,
        &ForeignNodegroup {
            name: "legacy",
            size: 1,
            fields,
        },
    );
    site.api().wait_for_ready_nodes("tier=web", 1);
    site.add_hook();
    let mut pool = site.adopt();

    pool["instanceTypes"] = json!(["m7i.xlarge"]);
    site.write(&[&pool]);
    site.run(APPLY).exits(0);
    let carried = site.inherited();
    assert!(
        carried.contains(SCRIPT) && carried.contains("--v=4"),
        "{carried}"
    );

    site.run("rollback").exits(0);
    site.run(APPLY).exits(0);
    assert!(site.inherited().starts_with(&original));
}

#[test]
fn what_cannot_be_carried_stops_a_run_and_a_rollback_until_it_is_accepted() {
    let (site, seeded) = start();
    self_managed(&site, &seeded, &user_data("'--node-labels=tier=web'"));
    site.on_group(
        "PutScalingPolicy",
        &[("PolicyName", "cpu"), ("ScalingAdjustment", "1")],
    );
    let mut pool = site.adopt();
    let front = site.front.as_ref().unwrap();
    pool["image"] = Image::AL2023.newer().id().into();
    site.write(&[&pool]);

    front.clear_calls();
    for flags in ["", "--allow-blocked", "--accept settings-lost=other"] {
        let refused = site
            .run(&format!("{APPLY} {flags}"))
            .exits(3)
            .says("--accept settings-lost=legacy");
        assert_eq!(
            (refused.reasons(), front.writes()),
            (vec!["settings-lost".to_owned()], vec![])
        );
    }

    // As under a policy that was printed before remuda read notifications.
    let mut older = site.policy();
    for statement in older["Statement"].as_array_mut().unwrap() {
        statement["Action"]
            .as_array_mut()
            .unwrap()
            .retain(|object| object != "autoscaling:DescribeNotificationConfigurations");
    }
    front.enforce(&older);
    let plan = site.run(PLAN).exits(3).stdout;
    assert!(
        plan.contains("denied autoscaling:DescribeNotificationConfigurations")
            && plan.contains("render iam"),
        "{plan}"
    );
    front.enforce(&site.policy());

    site.run(&format!("{APPLY} --accept settings-lost=legacy"))
        .exits(0);
    site.assert_settled(1);
    let machines = site.machines();
    site.run("rollback").exits(0);
    let refused = site.run(APPLY).exits(3);
    assert!(
        refused
            .stdout
            .contains("cannot restore all that it had: scaling policy: cpu"),
        "{}",
        refused.stdout
    );
    assert_eq!(site.machines(), machines);
}

#[test]
fn a_take_over_hands_on_user_data_hooks_and_security_groups() {
    let (site, seeded) = start();
    let made = [
        ("VpcId", &*seeded.network.vpc),
        ("GroupName", "nodes"),
        ("GroupDescription", "nodes"),
    ];
    let theirs = site.aws.query("ec2", "CreateSecurityGroup", &made)["groupId"].take();
    let group = ForeignGroup {
        name: "legacy",
        size: 1,
        subnets: &seeded.network.private_subnets[..1],
        labels: "",
    };
    let original = user_data("'--node-labels=from=legacy'");
    site.aws.seed_group_with(
        &seeded,
        &group,
        original.as_bytes(),
        &[("SecurityGroupId.1", text(&theirs))],
    );
    site.api().wait_for_ready_nodes("from=legacy", 1);
    site.add_hook();

    let mut pool = crate::site::pool(&seeded, "asg", 1);
    pool["replaces"] = json!({"from": "legacy"});
    pool["zones"] = json!(["eu-west-1a"]);
    site.write(&[&pool]);
    site.front.as_ref().unwrap().enforce(&site.policy());
    site.run(APPLY).exits(0);
    site.aws.query(
        "autoscaling",
        "DeleteAutoScalingGroup",
        &[("AutoScalingGroupName", "legacy")],
    );

    pool["image"] = Image::AL2023.newer().id().into();
    site.write(&[&pool]);
    site.run(APPLY).exits(0);
    let carried = site.inherited();
    assert!(
        carried.contains(SCRIPT) && !carried.contains("from=legacy"),
        "{carried}"
    );
    assert_eq!(
        site.aws.groups()[0].tags["remuda.dev/security-groups"],
        theirs
    );
}
