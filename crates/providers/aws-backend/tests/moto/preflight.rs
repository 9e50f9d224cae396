use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use remuda_aws::spec::OnAws;
use remuda_aws::spec::{Os, Spot};
use remuda_model::api::{Effect, Taint};
use remuda_model::cloud::{CloudStep, Launch};
use remuda_model::fleet::{MachineSpec, Settings, Size};
use remuda_model::prerequisite::Remedy::{self, *};
use remuda_model::prerequisite::{Demand, Prerequisite};
use remuda_model::record::Record;
use remuda_provider::{Backend, ConfigMap, ConfigMaps, Fault};
use remuda_testbed::Fault as Injected;
use remuda_testbed::object::{items, text};

use crate::world::*;

const ADMINS: &str =
    "# ours\n- rolearn: arn:aws:iam::123456789012:role/admin\n  groups: [system:masters]\n";

/// ConfigMaps in memory. `rival` is appended to `mapRoles` just before the next write.
#[derive(Clone, Default)]
struct Maps {
    all: Arc<Mutex<BTreeMap<String, ConfigMap>>>,
    rival: Arc<Mutex<Option<&'static str>>>,
}

impl Maps {
    fn roles(&self) -> String {
        self.get("", "aws-auth")
            .unwrap()
            .data
            .remove("mapRoles")
            .unwrap_or_default()
    }

    fn set_roles(&self, text: &str) {
        let data = [("mapRoles".to_owned(), text.to_owned())].into();
        self.put(
            "",
            "aws-auth",
            &ConfigMap {
                data,
                ..self.get("", "aws-auth").unwrap()
            },
        )
        .unwrap();
    }
}

impl ConfigMaps for Maps {
    fn get(&self, _: &str, name: &str) -> Result<ConfigMap, Fault> {
        Ok(self
            .all
            .lock()
            .unwrap()
            .get(name)
            .cloned()
            .unwrap_or_default())
    }

    fn put(&self, _: &str, name: &str, map: &ConfigMap) -> Result<(), Fault> {
        let rival = self.rival.lock().unwrap().take();
        rival
            .into_iter()
            .for_each(|more| self.set_roles(&(self.roles() + more)));
        if self.get("", name)?.version != map.version {
            return Err(Fault::Conflict("changed".into()));
        }
        let version = Some(map.version.clone().unwrap_or_default() + "+");
        self.all.lock().unwrap().insert(
            name.to_owned(),
            ConfigMap {
                version,
                ..map.clone()
            },
        );
        Ok(())
    }
}

fn world_in(mode: &str) -> (World, Maps) {
    let mut world = World::new();
    let maps = Maps::default();
    world.bare_role("eks-cluster");
    world.front.set_authentication_mode(mode);
    world.backend = connect(world.front.url(), identity())
        .in_cluster(Box::new(maps.clone()), &Record::default());
    (world, maps)
}

fn windows(world: &World, role: &str) -> MachineSpec {
    let ami_type = Some("WINDOWS_CORE_2022_x86_64".into());
    world.spec().with_aws(|aws| {
        aws.image = None;
        aws.ami_type = ami_type;
        aws.os = Os::Windows;
        aws.node_role = Some(role.into());
    })
}

fn in_zone() -> Settings {
    Settings {
        zones: vec![ZONE.into()],
        ..Settings::default()
    }
}

fn demand(launch: &Arc<Launch>, launches: u32) -> Demand {
    Demand {
        launch: launch.clone(),
        new_groups: 1,
        launches,
        peak_extra: launches,
        lasting_extra: launches,
    }
}

/// Each finding's remedy and subject. Checking must write nothing.
#[track_caller]
fn check(world: &mut World, launch: &Arc<Launch>, launches: u32) -> Vec<(Remedy, String)> {
    let writes = world.front.writes().len();
    let found = world
        .backend
        .preflight(&[demand(launch, launches)])
        .unwrap();
    assert_eq!(world.front.writes().len(), writes);
    found
        .into_iter()
        .inspect(|prerequisite| println!("{prerequisite:?}"))
        .map(
            |Prerequisite {
                 remedy, subject, ..
             }| (remedy, subject),
        )
        .collect()
}

fn ensure_prerequisites(world: &mut World, launch: &Arc<Launch>) -> Vec<String> {
    world
        .backend
        .ensure_prerequisites(std::slice::from_ref(launch))
        .unwrap()
}

fn policies(world: &World, role: &str) -> Vec<String> {
    let reply = world
        .front
        .query("iam", "ListAttachedRolePolicies", &[("RoleName", role)]);
    items(&reply["AttachedPolicies"])
        .iter()
        .map(|policy| {
            text(&policy["PolicyArn"])
                .rsplit('/')
                .next()
                .unwrap()
                .into()
        })
        .collect()
}

fn roles(world: &World) -> Vec<String> {
    let reply = world.aws.query("iam", "ListRoles", &[]);
    items(&reply["Roles"])
        .iter()
        .map(|role| text(&role["RoleName"]).to_owned())
        .filter(|text| text.starts_with("remuda"))
        .collect()
}

/// Launches a Linux node of the cluster that is not the Fleet's.
fn launch_stranger(world: &World, profile: &str) {
    let tag = "TagSpecification.1";
    let params = [
        ("ImageId", &*world.seeded.image),
        ("IamInstanceProfile.Name", profile),
        (&format!("{tag}.ResourceType"), "instance"),
        (&format!("{tag}.Tag.1.Key"), "kubernetes.io/cluster/shop"),
        (&format!("{tag}.Tag.1.Value"), "owned"),
    ];
    world.aws.query("ec2", "RunInstances", &params);
}

#[test]
fn what_cannot_be_read_only_warns() {
    let (mut world, maps) = world_in("API");
    let launch = world.launch(world.spec(), in_zone());
    let mut plain =
        connect(world.aws.url(), identity()).in_cluster(Box::new(maps.clone()), &Record::default());
    let found = plain.preflight(&[demand(&launch, 3)]).unwrap();
    assert!(
        found.len() == 4
            && found
                .iter()
                .all(|prerequisite| prerequisite.remedy == Warns),
        "{found:?}"
    );
    assert_eq!(
        (
            plain.ensure_prerequisites(std::slice::from_ref(&launch)),
            maps.roles()
        ),
        (Ok(Vec::new()), String::new())
    );

    world.front.inject("*", Injected::Deny);
    let found = world.backend.preflight(&[demand(&launch, 3)]).unwrap();
    assert!(
        found.len() == 7
            && found.iter().all(|prerequisite| prerequisite.remedy == Warns
                && prerequisite.message.contains("denied")),
        "{found:?}"
    );
    assert_eq!(ensure_prerequisites(&mut world, &launch), [""; 0]);
}

#[test]
fn aws_auth_is_edited_without_losing_a_rivals_entry_and_is_restored() {
    let (mut world, maps) = world_in("CONFIG_MAP");
    let launch = world.launch(world.spec(), in_zone());
    maps.set_roles(ADMINS);
    assert_eq!(
        check(&mut world, &launch, 1),
        [(Fixes, "node access of role shop-nodes".to_owned())]
    );
    *maps.rival.lock().unwrap() = Some("- rolearn: rival\n");
    assert_eq!(
        ensure_prerequisites(&mut world, &launch),
        ["mapped role shop-nodes in aws-auth for Linux nodes"]
    );
    let mapped =
        format!("{ADMINS}- rolearn: rival\n- rolearn: arn:aws:iam::123456789012:role/shop-nodes\n");
    assert!(maps.roles().starts_with(&mapped), "{}", maps.roles());
    assert_eq!(
        (
            check(&mut world, &launch, 1),
            ensure_prerequisites(&mut world, &launch)
        ),
        (vec![], vec![])
    );

    // The pool moves to another role. Its old machines still need theirs.
    world.perform(grow(&launch, 0, 1));
    world.aws.seed_node_role("next");
    let next = world.launch(
        world
            .spec()
            .with_aws(|aws| aws.node_role = Some("next".into())),
        in_zone(),
    );
    world.list();
    maps.set_roles(ADMINS);
    assert_eq!(ensure_prerequisites(&mut world, &next).len(), 2);
    assert!(maps.roles().contains("role/shop-nodes") && maps.roles().contains("role/next"));
}

#[test]
fn a_mapping_that_goes_with_a_managed_group_is_restored_for_a_strangers_nodes() {
    let (mut world, maps) = world_in("CONFIG_MAP");
    let launch = world.launch(
        MachineSpec {
            backend: "eks".into(),
            ..world.spec()
        },
        in_zone(),
    );
    assert_eq!(ensure_prerequisites(&mut world, &launch), [""; 0]);
    launch_stranger(&world, "shop-nodes");
    assert_eq!(world.backend.ensure_prerequisites(&[]).unwrap().len(), 1);
    assert!(maps.roles().contains("role/shop-nodes"));
}

#[test]
fn windows_gets_its_entry_its_addresses_and_a_role_of_its_own() {
    let (mut world, maps) = world_in("API");
    world.aws.seed_node_role("win");
    let linux = world.launch(
        world
            .spec()
            .with_aws(|aws| aws.node_role = Some("win".into())),
        in_zone(),
    );
    ensure_prerequisites(&mut world, &linux);
    let launch = world.launch(windows(&world, "win"), in_zone());
    let subjects = [
        "node access of role win",
        "Windows IPAM",
        "the cluster's role",
    ];
    assert_eq!(
        check(&mut world, &launch, 1),
        subjects.map(|subject| (Fixes, subject.to_owned()))
    );

    // The old entry must not go if no new one may be made.
    world.front.inject("CreateAccessEntry", Injected::Deny);
    assert!(
        fatal(
            world
                .backend
                .ensure_prerequisites(std::slice::from_ref(&launch))
        )
        .contains("denied eks:CreateAccessEntry")
    );
    assert_eq!(world.front.access_entries()["win"], "EC2_LINUX");
    world.front.clear_faults();
    ensure_prerequisites(&mut world, &launch);
    assert_eq!(world.front.access_entries()["win"], "EC2_WINDOWS");
    assert_eq!(
        maps.get("", "amazon-vpc-cni").unwrap().data["enable-windows-ipam"],
        "true"
    );
    assert_eq!(
        policies(&world, "eks-cluster"),
        ["AmazonEKSVPCResourceController"]
    );
    assert_eq!(check(&mut world, &launch, 1), []);

    launch_stranger(&world, "shop-nodes");
    let shared = world.launch(windows(&world, "shop-nodes"), in_zone());
    assert_eq!(
        check(&mut world, &shared, 1),
        [(Blocks, "Windows role shop-nodes".to_owned())]
    );
    assert_eq!(ensure_prerequisites(&mut world, &shared), [""; 0]);
}

#[test]
fn a_role_is_made_through_lost_replies_and_goes_with_its_last_pool() {
    let (mut world, _) = world_in("API");
    let spec = world.spec().with_aws(|aws| {
        aws.node_role = None;
        aws.create_role = true;
    });
    let asking = |policy: &str| in_zone().with_aws(|aws| aws.role_policies = vec![policy.into()]);
    let typo = world.launch(spec.clone(), asking("AmazonTypo"));
    assert_eq!(
        Vec::from_iter(check(&mut world, &typo, 1).into_iter().map(|pair| pair.0)),
        [Blocks, Fixes, Fixes]
    );

    let launch = world.launch(
        spec.clone(),
        asking("service-role/AmazonEBSCSIDriverPolicy"),
    );
    for action in ["CreateRole", "AttachRolePolicy", "CreateAccessEntry"] {
        world
            .front
            .inject_times(action, Injected::FailAfterEffect, 3);
    }
    ensure_prerequisites(&mut world, &launch);
    world.front.clear_faults();
    let role = roles(&world).pop().unwrap();
    let usual = [
        "AmazonEC2ContainerRegistryReadOnly",
        "AmazonEKSWorkerNodePolicy",
        "AmazonEKS_CNI_Policy",
    ];
    assert_eq!(
        policies(&world, &role),
        [&usual[..], &["AmazonEBSCSIDriverPolicy"]].concat()
    );
    assert_eq!(world.front.access_entries()[&role], "EC2_LINUX");

    let web = world.launch(spec, in_zone());
    let api = Arc::new(Launch {
        pool: "api".into(),
        ..(*web).clone()
    });
    world
        .backend
        .ensure_prerequisites(&[web.clone(), api])
        .unwrap();
    assert_eq!(policies(&world, &role), usual);
    world.perform(grow(&web, 0, 1));
    let group = world.group();
    world.perform(remove(&group.instances[0], &group.name));
    world.perform(CloudStep::DeleteGroup {
        group: group.name.into(),
    });
    world.perform(garbage_collect());
    assert_eq!(roles(&world), [role]);
    world.perform(CloudStep::GarbageCollect {
        pool: "api".into(),
        spare: Vec::new(),
    });
    assert_eq!(
        (roles(&world), world.front.access_entries().len()),
        (vec![], 0)
    );
}

#[test]
fn a_role_that_was_there_before_is_neither_changed_nor_deleted() {
    let (mut world, _) = world_in("API");
    world.bare_role("remuda-by-hand");
    let spec = world.spec().with_aws(|aws| {
        aws.node_role = Some("remuda-by-hand".into());
        aws.create_role = true;
    });
    let launch = world.launch(spec, in_zone());
    ensure_prerequisites(&mut world, &launch);
    world.perform(garbage_collect());
    assert_eq!(
        Vec::from_iter(world.front.writes().into_iter().map(|call| call.action)),
        ["CreateAccessEntry"]
    );
}

#[test]
fn too_little_room_blocks() {
    let (mut world, _) = world_in("API");
    let launch = world.launch(world.spec(), in_zone());
    ensure_prerequisites(&mut world, &launch);
    world.perform(grow(&launch, 0, 1));
    let blocked = |subject: &str| vec![(Blocks, subject.to_owned())];
    world.front.set_quota("L-1216C47A", 12);
    assert_eq!(check(&mut world, &launch, 2), []);
    assert_eq!(
        check(&mut world, &launch, 3),
        blocked("vCPU quota for on-demand standard instances")
    );
    world.front.set_quota("L-1216C47A", 99_999);
    assert_eq!(
        check(&mut world, &launch, 9000),
        blocked("addresses in eu-west-1a")
    );

    let tags = (0..40).map(|n| (n.to_string(), String::new())).collect();
    let tagged = world.launch(world.spec(), Settings { tags, ..in_zone() });
    assert_eq!(check(&mut world, &tagged, 1), blocked("its groups"));
    let spec = world.spec().with_aws(|aws| {
        aws.spot = Some(Spot {
            on_demand_base: 3,
            ..Spot::default()
        })
    });
    for (max, expected) in [(2, blocked("spot.onDemandBase")), (3, vec![])] {
        let ranged = world.launch(
            spec.clone(),
            Settings {
                size: Size::Range { min: 0, max },
                ..in_zone()
            },
        );
        assert_eq!(check(&mut world, &ranged, 1), expected);
    }
    let settings = Settings {
        target_groups: vec!["arn".into()],
        ..in_zone()
    };
    let single = world.launch(
        MachineSpec {
            backend: "ec2".into(),
            ..world.spec()
        },
        settings,
    );
    assert_eq!(check(&mut world, &single, 1), blocked("target groups"));

    world.front.set_quota("L-CDE20ADC", 1);
    assert_eq!(
        check(&mut world, &launch, 1),
        blocked("quota of Auto Scaling groups")
    );
}

#[test]
fn an_empty_windows_group_tells_the_autoscaler_its_os_taints_and_addresses() {
    let (mut world, _) = world_in("API");
    let taints = vec![Taint {
        value: "windows".into(),
        ..Taint::bare("os", Effect::NoSchedule)
    }];
    let settings = Settings {
        size: Size::Range { min: 0, max: 3 },
        taints,
        ..in_zone()
    };
    let launch = world.launch(windows(&world, "shop-nodes"), settings);
    world.perform(grow(&launch, 0, 0));
    let group = world.group();
    let told =
        |key: &str| group.tags[&format!("k8s.io/cluster-autoscaler/node-template/{key}")].as_str();
    assert_eq!(
        (
            group.desired,
            told("label/kubernetes.io/os"),
            told("taint/os")
        ),
        (0, "windows", "windows:NoSchedule")
    );
    assert_eq!(told("resources/vpc.amazonaws.com/PrivateIPv4Address"), "14");
}
