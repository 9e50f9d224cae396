//! What a policy allows, and that the table of grants keeps up with the code and the manual.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use remuda_aws::iam::{Access, GRANTS, LONGEST_POLICY, Policy, When, policy};
use remuda_aws::spec::OnAws;
use remuda_aws::spec::{AwsCluster, Os, Spot};
use remuda_model::fleet::{MachineSpec, Pool, Strategy};
use serde_json::{Value, json};

/// AWS checks these on behalf of other calls. The first is called, but its failure is never reported.
const IMPLIED: &[&str] = &[
    "autoscaling:DescribeScalingActivities",
    "iam:CreateServiceLinkedRole",
    "iam:PassRole",
    "iam:TagInstanceProfile",
];

fn pool(backend: &str, role: &str) -> Pool {
    let machine = MachineSpec {
        backend: backend.into(),
        ..MachineSpec::default()
    }
    .with_aws(|aws| aws.node_role = Some(role.into()));
    Pool {
        name: role.into(),
        machine,
        ..Pool::default()
    }
}

fn render(region: &str, pools: &[Pool], access: Access) -> Policy {
    policy(
        "shop",
        &AwsCluster {
            region: region.into(),
            eks_cluster: "shop-production".into(),
        },
        pools,
        access,
    )
}

fn statements(policy: &Policy) -> Vec<Value> {
    serde_json::to_value(policy).unwrap()["Statement"]
        .as_array()
        .unwrap()
        .clone()
}

fn actions(pools: &[Pool], access: Access) -> BTreeSet<String> {
    let all = statements(&render("eu-west-1", pools, access));
    all.iter()
        .flat_map(|object| object["Action"].as_array().unwrap())
        .map(|object| object.as_str().unwrap().to_owned())
        .collect()
}

/// Every backend, with Windows, a role to create, spot, target groups and a take-over.
fn mixed() -> Vec<Pool> {
    let mut windows = pool("eks", "");
    let mut batch = pool("ec2", "shop-nodes");
    let mut web = pool("asg", "shop-nodes");
    windows.machine.aws_mut().node_role = None;
    windows.machine.aws_mut().create_role = true;
    windows.machine.aws_mut().os = Os::Windows;
    windows.machine.aws_mut().ami_type = Some("WINDOWS_CORE_2022_x86_64".into());
    windows.rollout.strategy = Strategy::Delegate;
    batch.machine.aws_mut().spot = Some(Spot::default());
    web.replaces = Some(Default::default());
    web.settings.target_groups = vec!["arn".into()];
    vec![windows, batch, web]
}

#[test]
fn a_fleet_gets_only_its_own_backends_and_features() {
    let has = |backend, part: &str| {
        actions(&[pool(backend, "nodes")], Access::Write)
            .iter()
            .any(|action| action.contains(part))
    };
    assert!(!has("ec2", "autoscaling:") && !has("ec2", "Nodegroup") && !has("asg", "Nodegroup"));
    assert!(!has("eks", "CreateAutoScalingGroup") && !has("eks", "CreateInstanceProfile"));
    assert!(
        ["eks", "asg", "ec2"]
            .iter()
            .all(|text| !has(text, "CreateRole") && !has(text, "AttachRolePolicy"))
    );
    assert!(
        has("eks", "CreateNodegroup")
            && has("asg", "CreateAutoScalingGroup")
            && has("ec2", "RunInstances")
    );
}

#[test]
fn reading_changes_nothing_and_every_write_is_limited() {
    let is_read = |action: &str| {
        [":Describe", ":Get", ":List"]
            .iter()
            .any(|verb| action.contains(verb))
    };
    assert!(
        actions(&mixed(), Access::Read)
            .iter()
            .all(|action| is_read(action))
    );
    for statement in statements(&render("eu-west-1", &mixed(), Access::Write)) {
        for action in statement["Action"]
            .as_array()
            .unwrap()
            .iter()
            .filter_map(Value::as_str)
        {
            assert!(
                !action.contains('*') && (is_read(action) || statement["Resource"] != "*"),
                "{statement}"
            );
            let is_on_any_role = statement["Resource"].to_string().contains("role/*\"");
            assert!(
                is_read(action)
                    || !(is_on_any_role && action.starts_with("iam:"))
                    || !statement["Condition"].is_null(),
                "{statement}"
            );
        }
    }
}

/// The resources of the statements that allow an action, each with their condition.
fn grants_of(pools: &[Pool], action: &str) -> Vec<(String, Value)> {
    let all = statements(&render("eu-west-1", pools, Access::Write)).into_iter();
    let allowing = all.filter(|object| {
        object["Action"]
            .as_array()
            .unwrap()
            .contains(&action.into())
    });
    allowing
        .map(|object| (object["Resource"].to_string(), object["Condition"].clone()))
        .collect()
}

#[test]
fn a_pool_with_no_boundary_lifts_no_other_pools() {
    let mut pools = [pool("eks", "fenced"), pool("eks", "free")];
    pools
        .iter_mut()
        .for_each(|pool| pool.machine.aws_mut().create_role = true);
    pools[0].settings.aws_mut().role_boundary =
        Some("arn:aws:iam::111122223333:policy/fence".into());
    for action in ["iam:CreateRole", "iam:DeleteRolePermissionsBoundary"] {
        let unconditional = Vec::from_iter(
            grants_of(&pools, action)
                .into_iter()
                .filter(|pair| pair.1.is_null()),
        );
        assert_eq!(
            unconditional,
            [(r#""arn:aws:iam::*:role/free""#.to_owned(), Value::Null)],
            "{action}"
        );
    }
    let [(resource, _)] = &grants_of(&pools, "iam:PutRolePermissionsBoundary")[..] else {
        panic!()
    };
    assert_eq!(resource, r#""arn:aws:iam::*:role/fenced""#);
}

#[test]
fn a_role_may_have_only_its_own_boundary() {
    let arn = |name: &str| format!("arn:aws:iam::111122223333:policy/{name}");
    let pools = ["loose", "strict"].map(|name| {
        let mut pool = pool("eks", name);
        pool.machine.aws_mut().create_role = true;
        pool.settings.aws_mut().role_boundary = Some(arn(name));
        pool
    });
    let own = ["loose", "strict"].map(|name| {
        (
            format!(r#""arn:aws:iam::*:role/{name}""#),
            json!({"StringEquals": {"iam:PermissionsBoundary": [arn(name)]}}),
        )
    });
    for action in ["iam:CreateRole", "iam:PutRolePermissionsBoundary"] {
        assert_eq!(grants_of(&pools, action), own, "{action}");
    }
}

#[test]
fn an_adoption_may_tag_only_the_clusters_instances() {
    let adopting = Pool {
        adopts: Some("legacy".into()),
        ..pool("asg", "nodes")
    };
    let all = grants_of(&[adopting], "ec2:CreateTags");
    let of_instances = Vec::from_iter(
        all.iter()
            .filter(|pair| pair.0.contains(":instance/") || pair.0.contains(":*/*")),
    );
    assert!(
        of_instances
            .iter()
            .any(|pair| pair.0.contains(":instance/")),
        "{all:?}"
    );
    for (resource, condition) in of_instances {
        let is_limited = ["aws:ResourceTag/", "ec2:CreateAction"]
            .iter()
            .any(|key| condition.to_string().contains(key));
        assert!(is_limited, "{resource}: {condition}");
    }
}

#[test]
fn arns_are_of_the_regions_partition() {
    let text = serde_json::to_string(&render("cn-north-1", &mixed(), Access::Write)).unwrap();
    assert_eq!(
        text.matches("arn:").count(),
        text.matches("arn:aws-cn:").count()
    );
}

#[test]
fn a_large_fleet_fits_or_is_told_what_to_do() {
    let whole = render("ap-southeast-2", &mixed(), Access::Write);
    assert_eq!(whole.notes, [""; 0], "{}", whole.size());

    let with_roles = |name: fn(u32) -> String| {
        render(
            "eu-west-1",
            &Vec::from_iter((0..80).map(|n| pool("asg", &name(n)))),
            Access::Write,
        )
    };
    let alike = with_roles(|n| format!("eksctl-shop-nodegroup-workers-{n}-NodeInstanceRole"));
    assert!(
        alike.size() <= LONGEST_POLICY && alike.notes[0].contains("first 24 characters"),
        "{:?}",
        alike.notes
    );
    assert!(with_roles(|n| format!("{n}-nodes")).notes[0].contains("inline"));
}

/// Every string literal under a folder that looks like an action.
fn actions_in(folder: &Path, found: &mut BTreeSet<String>) {
    for path in fs::read_dir(folder)
        .unwrap()
        .map(|entry| entry.unwrap().path())
    {
        if path.is_dir() {
            actions_in(&path, found);
            continue;
        }
        let is_action = |text: &&str| {
            let (service, name) = text.split_once(':').unwrap_or_default();
            let is_word =
                |word: &str| !word.is_empty() && word.chars().all(|c| c.is_ascii_alphanumeric());
            is_word(service)
                && service == service.to_lowercase()
                && is_word(name)
                && name.starts_with(char::is_uppercase)
        };
        let source = fs::read_to_string(&path).unwrap();
        let code = source.split("#[cfg(test)]\nmod tests {").next().unwrap();
        found.extend(
            code.split('"')
                .filter(is_action)
                .filter(|_| !path.ends_with("tests.rs"))
                .map(str::to_owned),
        );
    }
}

#[test]
fn the_grants_are_exactly_the_calls_in_the_code() {
    let mut called = IMPLIED.iter().map(|action| (*action).to_owned()).collect();
    actions_in(
        &Path::new(env!("CARGO_MANIFEST_DIR")).join("../aws-backend/src"),
        &mut called,
    );
    let mut granted = BTreeSet::from_iter(
        GRANTS
            .iter()
            .filter(|grant| grant.service != "kms")
            .flat_map(|grant| grant.actions()),
    );
    let of_roll = remuda_aws::iam::roll::policy(&[], &["web".to_owned()], Access::Write);
    for statement in of_roll["Statement"].as_array().unwrap() {
        granted.extend(serde_json::from_value::<Vec<String>>(statement["Action"].clone()).unwrap());
    }
    assert_eq!(
        Vec::from_iter(called.symmetric_difference(&granted)),
        [""; 0]
    );
}

fn words(when: &When) -> &'static str {
    match when {
        When::Always => "always",
        When::Eks => "`eks`",
        When::Asg => "`asg`",
        When::Ec2 => "`ec2`",
        When::AmiType => "`amiType`",
        When::KeyPair => "`keyPair`",
        When::OwnTemplate => "`launchTemplate`",
        When::OwnProfile => "`instanceProfile`",
        When::MayMakeProfile => "`asg` or `ec2` with no `instanceProfile`",
        When::AsgTargetGroups => "`targetGroups` on `asg`",
        When::EksTargetGroups => "`targetGroups` on `eks`",
        When::EksUpdate => "`eksUpdate`",
        When::Ec2Key => "`kmsKey` on `ec2`",
        When::Spot => "`spot`",
        When::Windows => "Windows",
        When::CreateRole => "`createRole`",
        When::Boundary => "`permissionsBoundary`",
        When::NoBoundary => "`createRole` with no `permissionsBoundary`",
        When::PlacementGroup => "`placement.group`",
        When::Reservation => "`capacityReservation.id`",
        When::Snapshot => "`snapshot`",
        When::HookRole => "a hook's `role`",
        When::Replaces => "`replaces`",
        When::Adopts => "`adopts`",
    }
}

#[test]
fn the_manual_lists_every_grant() {
    let manual = fs::read_to_string(
        Path::new(env!("CARGO_MANIFEST_DIR")).join("../../../docs/reference/iam.md"),
    )
    .unwrap();
    let mut missing = Vec::new();
    for access in [Access::Read, Access::Write] {
        let mut rows: BTreeMap<_, BTreeSet<_>> = BTreeMap::new();
        for grant in GRANTS.iter().filter(|grant| grant.access == access) {
            let when = Vec::from_iter(grant.when.iter().map(words)).join(", ");
            rows.entry((grant.service, grant.scope, when))
                .or_default()
                .extend(grant.names());
        }
        let mut table =
            "| Service | Actions | Needed with | Statement |\n|---|---|---|---|\n".to_owned();
        for ((service, scope, when), names) in rows {
            table += &format!(
                "| `{service}` | `{}` | {when} | {scope:?} |\n",
                Vec::from_iter(names).join("`, `")
            );
        }
        missing.extend((!manual.contains(&format!("{table}\n"))).then_some(table));
    }
    assert!(
        missing.is_empty(),
        "docs/reference/iam.md should hold:\n{}",
        missing.join("\n")
    );
}
