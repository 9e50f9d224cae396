use std::sync::Arc;

use remuda_aws::spec::OnAws;
use remuda_aws::spec::Spot;
use remuda_model::adoption::Predecessor;
use remuda_model::cloud::{CloudStep, Launch};
use remuda_model::fleet::{MachineSpec, Settings};
use remuda_model::prerequisite::{Demand, Prerequisite, Remedy};
use remuda_provider::Backend;
use remuda_testbed::object::{items, text};
use remuda_testbed::{Fault, ForeignGroup, ForeignNodegroup};
use serde_json::{Value, json};

use crate::world::*;

const SCRIPT: &str = "#!/bin/bash\necho hunter2\n";
const HOOK: [(&str, &str); 3] = [
    ("LifecycleHookName", "bye"),
    (
        "LifecycleTransition",
        "autoscaling:EC2_INSTANCE_TERMINATING",
    ),
    ("HeartbeatTimeout", "77"),
];

impl World {
    fn legacy(&self, user_data: &[u8], fields: &[(&str, &str)]) {
        let group = ForeignGroup {
            name: "legacy",
            size: 1,
            subnets: &self.seeded.network.private_subnets,
            labels: "",
        };
        self.aws
            .seed_group_with(&self.seeded, &group, user_data, fields);
    }

    /// A launch that follows these groups, each with its generation if it is the pool's own.
    fn after(&mut self, spec: MachineSpec, groups: &[(&str, Option<&Launch>)]) -> Arc<Launch> {
        let mut launch = Launch::clone(&self.launch(spec, Settings::default()));
        launch
            .succession
            .predecessors
            .extend(groups.iter().map(|(group, own)| Predecessor {
                group: (*group).into(),
                generation: own.map(|launch| launch.generation.name.clone()),
                settings: Vec::new(),
            }));
        Arc::new(launch)
    }

    fn findings(&mut self, launch: &Arc<Launch>, remedy: Remedy) -> Vec<Prerequisite> {
        let demand = Demand {
            launch: launch.clone(),
            new_groups: 1,
            launches: 1,
            peak_extra: 1,
            lasting_extra: 0,
        };
        let found = self.backend.preflight(&[demand]).unwrap();
        assert!(!format!("{found:?}").contains("hunter2"));
        found
            .into_iter()
            .filter(|prerequisite| prerequisite.remedy == remedy)
            .collect()
    }

    fn losses(&mut self, launch: &Arc<Launch>) -> String {
        String::from_iter(
            self.findings(launch, Remedy::Loses)
                .into_iter()
                .map(|prerequisite| prerequisite.message),
        )
    }

    /// Launches one machine, and returns its group's name, hooks and template, and its user data.
    fn launched(&mut self, launch: &Arc<Launch>) -> (String, Vec<String>, Value, String) {
        self.perform(grow(launch, 0, 1));
        self.front.settle_nodegroups();
        let is_it = |group: &remuda_testbed::Group| {
            group.tags.get("remuda.dev/generation") == Some(&launch.generation.name.to_string())
        };
        if self.aws.groups().iter().all(|group| !is_it(group)) {
            self.perform(grow(launch, 0, 1));
        }
        let group = self.aws.groups().into_iter().find(is_it).unwrap();
        let hooks = self.scaling("DescribeLifecycleHooks", &group.name, &[]);
        let hook = |object: &Value| {
            format!(
                "{} {}",
                text(&object["LifecycleHookName"]),
                text(&object["HeartbeatTimeout"])
            )
        };
        let id = [("LaunchTemplateId", &*group.launch_template_id)];
        let mut versions = self.aws.query("ec2", "DescribeLaunchTemplateVersions", &id);
        let template = versions["launchTemplateVersionSet"][0]["launchTemplateData"].take();
        (
            group.name,
            items(&hooks["LifecycleHooks"]).iter().map(hook).collect(),
            template,
            self.aws.user_data(&group.instances[0]),
        )
    }
}

#[test]
fn settings_pass_from_generation_to_generation_and_go_with_the_pool() {
    let mut world = World::new();
    let group = world.seeded.network.security_group.clone();
    let fields = [
        ("Monitoring.Enabled", "true"),
        ("Placement.Tenancy", "dedicated"),
        ("NetworkInterface.1.DeviceIndex", "0"),
        ("NetworkInterface.1.InterfaceType", "efa"),
        ("NetworkInterface.1.SecurityGroupId.1", &group),
    ];
    world.legacy(SCRIPT.as_bytes(), &fields);
    let tag = "k8s.io/cluster-autoscaler/node-template/resources/x.io/fpga";
    world.scaling("PutLifecycleHook", "legacy", &HOOK);
    world.scaling(
        "UpdateAutoScalingGroup",
        "legacy",
        &[("HealthCheckType", "ELB"), ("HealthCheckGracePeriod", "90")],
    );
    world.scaling(
        "EnableMetricsCollection",
        "legacy",
        &[
            ("Granularity", "1Minute"),
            ("Metrics.member.1", "GroupMaxSize"),
        ],
    );
    world.scaling(
        "SuspendProcesses",
        "legacy",
        &[("ScalingProcesses.member.1", "ReplaceUnhealthy")],
    );
    let tag_fields = [
        ("Tags.member.1.ResourceId", "legacy"),
        ("Tags.member.1.Key", tag),
        ("Tags.member.1.Value", "1"),
    ];
    world
        .aws
        .query("autoscaling", "CreateOrUpdateTags", &tag_fields);

    let mut launch = world.after(world.spec(), &[("legacy", None)]);
    for size in [30, 40] {
        assert_eq!(world.losses(&launch), "");
        assert!(
            world.findings(&launch, Remedy::Informs)[0]
                .message
                .contains("legacy: user data; ")
        );
        let (name, hooks, template, user_data) = world.launched(&launch);
        assert!(
            user_data.contains(SCRIPT) && user_data.contains(launch.generation.name.as_str()),
            "{user_data}"
        );
        let interface = &template["networkInterfaceSet"][0];
        let shown = [
            &template["monitoring"]["enabled"],
            &template["placement"]["tenancy"],
            &interface["interfaceType"],
        ];
        assert_eq!(
            (shown.map(text), hooks),
            (["true", "dedicated", "efa"], vec!["bye 77".to_owned()]),
            "{template}"
        );
        assert!(
            items(&template["securityGroupIdSet"]).is_empty()
                && interface.to_string().contains(&group),
            "{template}"
        );
        let described = world.aws.query(
            "autoscaling",
            "DescribeAutoScalingGroups",
            &[("AutoScalingGroupNames.member.1", &name)],
        );
        let described = &described["AutoScalingGroups"][0];
        assert_eq!(
            [
                &described["HealthCheckType"],
                &described["HealthCheckGracePeriod"]
            ],
            ["ELB", "90"]
        );
        assert!(
            [tag, "GroupMaxSize", "ReplaceUnhealthy", "AZRebalance"]
                .iter()
                .all(|text| described.to_string().contains(text))
        );

        if size == 30 {
            world.scaling(
                "DeleteAutoScalingGroup",
                "legacy",
                &[("ForceDelete", "true")],
            );
            world.aws.query(
                "ec2",
                "DeleteLaunchTemplate",
                &[("LaunchTemplateName", "legacy")],
            );
        }
        world.perform(CloudStep::GarbageCollect {
            pool: "web".into(),
            spare: vec![launch.generation.name.clone()],
        });
        world.restart();
        let mut spec = world.spec();
        spec.aws_mut().disk.size_gib = Some(size);
        launch = world.after(spec, &[(&name, Some(&launch))]);
    }
    for group in world.aws.groups() {
        world.perform(remove(&group.instances[0], &group.name));
        world.perform(CloudStep::DeleteGroup {
            group: group.name.into(),
        });
    }

    // A pool that had no machines for a while has no group to follow.
    world.perform(CloudStep::GarbageCollect {
        pool: "web".into(),
        spare: vec!["another".into()],
    });
    let mut later = Launch::clone(&world.after(launch.generation.spec.clone(), &[]));
    later.succession.has_history = true;
    let (name, hooks, _, user_data) = world.launched(&Arc::new(later));
    assert!(hooks.len() == 1 && user_data.contains(SCRIPT));
    world.perform(remove(&world.group().instances[0], &name));
    world.perform(CloudStep::DeleteGroup { group: name.into() });
    world.perform(garbage_collect());
    assert_eq!(world.templates(), [""; 0]);
}

#[test]
fn what_cannot_be_carried_is_named_and_can_be_accepted_for_that_group_alone() {
    let mut world = World::new();
    let fields = [
        ("KernelId", "aki-1"),
        ("DisableApiTermination", "true"),
        ("BlockDeviceMapping.1.DeviceName", "/dev/xvda"),
        ("BlockDeviceMapping.1.Ebs.VolumeSize", "200"),
        ("BlockDeviceMapping.1.Ebs.DeleteOnTermination", "false"),
    ];
    world.legacy(&[0x1f, 0x8b, 8, 0], &fields);
    let target = world.target_group("front");
    world.scaling(
        "AttachLoadBalancerTargetGroups",
        "legacy",
        &[("TargetGroupARNs.member.1", &target)],
    );
    world.scaling(
        "PutScalingPolicy",
        "legacy",
        &[("PolicyName", "cpu"), ("ScalingAdjustment", "1")],
    );
    world.scaling(
        "PutScheduledUpdateGroupAction",
        "legacy",
        &[("ScheduledActionName", "night"), ("DesiredCapacity", "0")],
    );
    world.scaling("PutWarmPool", "legacy", &[("MinSize", "2")]);
    world.scaling("PutLifecycleHook", "legacy", &HOOK);

    let launch = world.after(
        MachineSpec {
            backend: "ec2".into(),
            ..world.spec()
        },
        &[("legacy", None)],
    );
    let lost = world.losses(&launch);
    let names = [
        "KernelId",
        "DisableApiTermination",
        "Ebs.DeleteOnTermination",
        "disk.sizeGiB: 200",
        "compressed",
        &target,
    ];
    for name in names.into_iter().chain([
        "policy: cpu",
        "action: night",
        "warm pool",
        "lifecycle hook: bye",
    ]) {
        assert!(lost.contains(name), "{name}: {lost}");
    }
    assert!(
        world.findings(&launch, Remedy::Loses)[0]
            .fix
            .as_ref()
            .unwrap()
            .starts_with("--accept settings-lost=legacy ")
    );
    for (accepted, remedy) in [
        ("settings-lost=other", Remedy::Loses),
        ("settings-lost=legacy", Remedy::Accepted),
    ] {
        let mut launch = Launch::clone(&launch);
        launch.succession.accept.0.push(accepted.parse().unwrap());
        assert_eq!(world.findings(&Arc::new(launch), remedy).len(), 1);
    }
    assert!(world.front.writes().is_empty());
}

#[test]
fn a_plain_group_loses_nothing_and_leaves_nothing_to_store() {
    let mut world = World::new();
    world.legacy(
        b"#!/bin/bash\n/etc/eks/bootstrap.sh shop --kubelet-extra-args '--node-labels=a=b'\n",
        &[],
    );
    world.front.seed_nodegroup(
        &world.seeded,
        &ForeignNodegroup {
            name: "managed",
            size: 1,
            fields: json!({}),
        },
    );
    let launch = world.after(
        world.spec(),
        &[("legacy", None), ("nodegroup/managed", None)],
    );
    assert_eq!(
        (
            world.losses(&launch),
            world.findings(&launch, Remedy::Informs)
        ),
        (String::new(), vec![])
    );
    world.launched(&launch);
    assert_eq!(world.front.calls_of("CreateLaunchTemplate").len(), 1);
}

#[test]
fn a_managed_groups_successor_gets_its_hooks_user_data_and_repair() {
    let mut world = World::new();
    let user_data = format!(
        "Content-Type: multipart/mixed; boundary=b\n\n--b\nContent-Type: text/x-shellscript\n\n{SCRIPT}\n--b--\n"
    );
    world.aws.seed_template(
        "eksctl-legacy",
        user_data.as_bytes(),
        &[("Monitoring.Enabled", "true")],
    );
    let fields =
        json!({"launchTemplate": {"name": "eksctl-legacy"}, "nodeRepairConfig": {"enabled": true}});
    world.front.seed_nodegroup(
        &world.seeded,
        &ForeignNodegroup {
            name: "legacy",
            size: 1,
            fields,
        },
    );
    world.scaling("PutLifecycleHook", &world.group().name, &HOOK);

    let ami_type = Some("AL2023_x86_64_STANDARD".to_owned());
    let spec = MachineSpec {
        backend: "eks".into(),
        ..world.spec()
    }
    .with_aws(|aws| {
        aws.image = None;
        aws.ami_type = ami_type;
    });
    let launch = world.after(spec, &[("nodegroup/legacy", None)]);
    assert_eq!(world.losses(&launch), "");
    let (_, hooks, template, user_data) = world.launched(&launch);
    assert!(
        hooks == ["bye 77"]
            && user_data.contains(SCRIPT)
            && template["monitoring"]["enabled"] == "true"
    );
    assert!(
        world
            .front
            .nodegroups()
            .iter()
            .all(|nodegroup| nodegroup["nodeRepairConfig"]["enabled"] == true)
    );

    let self_managed = world.after(world.spec(), &[("nodegroup/legacy", None)]);
    assert!(
        world
            .losses(&self_managed)
            .ends_with("would lack: node repair: on.")
    );
}

#[test]
fn a_hook_that_was_put_on_remudas_own_group_is_handed_on() {
    let mut world = World::new();
    let instance_types = vec!["m6i.xlarge".into(), "m5.xlarge".into()];
    let first = world.after(
        world.spec().with_aws(|aws| {
            aws.instance_types = instance_types;
            aws.spot = Some(Spot::default());
        }),
        &[],
    );
    world.perform(grow(&first, 0, 1));
    let name = world.group().name;
    world.scaling("PutLifecycleHook", &name, &HOOK);
    let next = world.after(
        world.spec().with_aws(|aws| aws.max_pods = Some(30)),
        &[(&name, Some(&first))],
    );
    assert_eq!(
        (world.losses(&next), world.launched(&next).1),
        (String::new(), vec!["bye 77".to_owned()])
    );
}

#[test]
fn a_launch_configuration_is_read_like_a_template() {
    let mut world = World::new();
    let seeded = world.seeded.clone();
    let tag = "kubernetes.io/cluster/shop";
    let configuration = [
        ("LaunchConfigurationName", "old"),
        ("ImageId", &seeded.image),
        ("InstanceType", "m6i.xlarge"),
        ("IamInstanceProfile", &seeded.node_role),
        ("UserData", "IyEvYmluL2Jhc2gKZWNobyBodW50ZXIyCg=="),
    ];
    world
        .aws
        .query("autoscaling", "CreateLaunchConfiguration", &configuration);
    let group = [
        ("LaunchConfigurationName", "old"),
        ("MinSize", "1"),
        ("MaxSize", "1"),
        ("DesiredCapacity", "1"),
        ("VPCZoneIdentifier", &seeded.network.private_subnets[0].id),
        ("Tags.member.1.Key", tag),
        ("Tags.member.1.Value", "owned"),
    ];
    world.scaling("CreateAutoScalingGroup", "legacy", &group);
    let found = world.backend.candidates(None).unwrap().remove(0);
    assert!(
        found.adoptable && found.spec.aws().image == Some(seeded.image),
        "{found:?}"
    );
    let launch = world.after(world.spec(), &[("legacy", None)]);
    assert_eq!(world.losses(&launch), "");
    assert!(world.launched(&launch).3.contains(SCRIPT));
}

#[test]
fn a_group_that_a_failed_run_left_without_its_hook_blocks_nothing_and_gets_it_before_any_machine() {
    let mut world = World::new();
    world.legacy(SCRIPT.as_bytes(), &[]);
    world.scaling("PutLifecycleHook", "legacy", &HOOK);
    let launch = world.after(world.spec(), &[("legacy", None)]);
    world.front.inject("PutLifecycleHook", Fault::Deny);
    assert!(
        fatal(world.backend.perform(&grow(&launch, 0, 1)))
            .contains("denied autoscaling:PutLifecycleHook")
    );
    let bare = world
        .aws
        .groups()
        .into_iter()
        .find(|group| group.name != "legacy")
        .unwrap();
    assert_eq!(bare.desired, 0);

    world.front.clear_faults();
    world.restart();
    let resumed = world.after(
        world.spec(),
        &[(&bare.name, Some(&launch)), ("legacy", None)],
    );
    assert_eq!(
        (world.losses(&resumed), world.launched(&resumed).1),
        (String::new(), vec!["bye 77".to_owned()])
    );
}
