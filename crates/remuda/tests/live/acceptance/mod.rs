//! Settles on a real account what no source says of AWS. See "Acceptance on a real account" in docs/dev/testing.md.

mod account;
mod probes;

use std::env;
use std::process::Command;
use std::time::Duration;

use remuda_testbed::object::{items, label, text};
use remuda_testbed::{JoinerOptions, Kind, KubeletOptions, build, servers_dir};
use serde_json::{Value, json};

use crate::site::{FLEET, Site};
use account::Account;
use probes::Verdict;

const CLUSTER: &str = "REMUDA_ACCEPTANCE_CLUSTER";

#[test]
#[ignore = "launches machines in the EKS cluster that $REMUDA_ACCEPTANCE_CLUSTER names"]
fn on_a_real_account() {
    let named = |variable: &str| env::var(variable).ok().filter(|text| !text.is_empty());
    let cluster = named(CLUSTER)
        .unwrap_or_else(|| panic!("set {CLUSTER} to a cluster that you can afford to lose"));
    let region = named("AWS_REGION").expect("set AWS_REGION to the cluster's region");
    let account = account(
        cluster,
        region,
        ["aws".into(), "kubectl".into()],
        Box::new(|_| {}),
    );
    let verdicts = settle(account, named("REMUDA_ACCEPTANCE_COSTLY").is_some());
    assert!(
        verdicts
            .iter()
            .all(|(_, verdict)| !matches!(verdict, Verdict::Fails(_)))
    );
}

#[test]
fn it_refuses_to_start_without_a_cluster() {
    let mut test = Command::new(env::current_exe().unwrap());
    test.env_clear()
        .args(["--exact", "acceptance::on_a_real_account", "--ignored"]);
    let output = test.output().unwrap();
    assert!(
        !output.status.success()
            && String::from_utf8_lossy(&output.stdout).contains(&format!("set {CLUSTER}"))
    );
}

#[test]
fn on_moto_it_runs_through_and_leaves_nothing() {
    let (site, _) = Site::start(KubeletOptions::default(), JoinerOptions::default());
    // For CoreDNS, without which Windows is refused.
    site.api().create(&build::node("linux").build());
    let front = (**site.front.as_ref().unwrap()).clone();
    let kubeconfig = site.plane.kubeconfig();
    let home = site.plane.dir().to_owned();
    let configure = move |command: &mut Command| {
        front.configure(
            command
                .env_clear()
                .env("HOME", &home)
                .env("KUBECONFIG", &kubeconfig),
        );
    };
    let programs = ["aws/bin/aws", "k8s/bin/kubectl"].map(|program| servers_dir().join(program));
    let mut account = account(
        FLEET.into(),
        site.aws.region().into(),
        programs,
        Box::new(configure),
    );
    account.patience = Duration::ZERO;
    let name = account.name.clone();
    let verdicts = settle(account, true);

    // The front is EKS at its worst, and has no Access Analyzer. No driver runs on its machines.
    let open = Vec::from_iter(
        verdicts
            .iter()
            .filter(|(_, verdict)| *verdict != Verdict::Holds)
            .map(|(claim, _)| *claim),
    );
    assert_eq!(
        open,
        [
            probes::POLICY,
            probes::HUGE_PAGES,
            probes::COPIES_SIZES,
            probes::KEEPS_SIZE
        ]
    );
    let lists = [
        ("ec2", "DescribeLaunchTemplates"),
        ("ec2", "DescribeKeyPairs"),
        ("autoscaling", "DescribeAutoScalingGroups"),
        ("elasticloadbalancing", "DescribeTargetGroups"),
    ];
    let mut left =
        Vec::from_iter(lists.map(|(service, action)| site.aws.query(service, action, &[])));
    // The history of runs is the cluster's, and outlives a Fleet.
    let stored = [Kind::CONFIG_MAP, Kind::LEASE]
        .into_iter()
        .flat_map(|kind| site.api().list(kind));
    left.extend(stored.filter(|object| object["metadata"]["name"] != "remuda.timings"));
    // The probe of sizes has the front end this pool's machines, and no cloud controller is here to delete their Nodes.
    left.extend(
        site.api()
            .list(Kind::NODE)
            .into_iter()
            .filter(|node| label(node, "remuda.dev/pool") != Some("managed")),
    );
    assert!(!json!(left).to_string().contains(&name), "{left:#?}");
    assert_eq!(
        (
            site.machines().len(),
            items(&site.aws.query("iam", "ListRoles", &[])["Roles"]).len()
        ),
        (0, 1)
    );
}

fn account(
    cluster: String,
    region: String,
    programs: [std::path::PathBuf; 2],
    configure: Box<dyn Fn(&mut Command)>,
) -> Account {
    let name = format!("acceptance-{:06x}", fastrand::u32(..1 << 24));
    let dir = tempfile::tempdir().unwrap();
    Account {
        cluster,
        region,
        name,
        patience: Duration::from_secs(15 * 60),
        programs,
        configure,
        dir,
        undo: Vec::new(),
    }
}

/// One small node that no workload tolerates.
fn pool(name: &str, fields: Value) -> Value {
    let mut pool = json!({
        "name": name, "size": 1, "instanceTypes": ["t3.medium"], "amiType": "AL2023_x86_64_STANDARD",
        "createRole": true, "taints": ["acceptance=true:NoSchedule"], "rollout": {"loadBalancerWait": "1s"},
    });
    pool.as_object_mut()
        .unwrap()
        .extend(fields.as_object().unwrap().clone());
    pool
}

/// Prints each verdict as it is reached, since a later call may fail.
fn settle(mut account: Account, with_costly: bool) -> Vec<(&'static str, Verdict)> {
    let name = account.name.clone();
    let cluster =
        account.aws(&format!("eks describe-cluster --name {}", account.cluster))["cluster"].take();
    let vpc = text(&cluster["resourcesVpcConfig"]["vpcId"]);
    let made = account.aws(&format!(
        "elbv2 create-target-group --name {name} --protocol TCP --port 10256 --vpc-id {vpc}"
    ));
    let target_group = text(&made["TargetGroups"][0]["TargetGroupArn"]).to_owned();
    account.undo.push(format!(
        "elbv2 delete-target-group --target-group-arn {target_group}"
    ));
    account.aws(&format!(
        "ec2 create-key-pair --key-name {name} --query KeyName"
    ));
    account
        .undo
        .push(format!("ec2 delete-key-pair --key-name {name}"));

    let grouped = json!({
        "backend": "asg", "size": {"min": 1, "max": 1}, "instanceTypes": ["t3.medium", "t3a.medium"],
        "targetGroups": [target_group], "keyPair": name,
    });
    let mut pools = vec![
        pool("grouped", grouped),
        pool("single", json!({"backend": "ec2"})),
        pool("managed", json!({"backend": "eks"})),
        pool(
            "rocket",
            json!({"backend": "eks", "amiType": "BOTTLEROCKET_x86_64", "maxPods": 12, "labels": {"example.com/a.b": "c"}}),
        ),
    ];
    let windows = json!({"backend": "eks", "amiType": "WINDOWS_CORE_2022_x86_64", "instanceTypes": ["m5.large"]});
    let adapted = json!({"backend": "ec2", "amiType": "AL2023_x86_64_NVIDIA", "instanceTypes": ["g4dn.8xlarge"], "efa": true});
    pools.extend(
        [pool("windows", windows), pool("adapted", adapted)]
            .into_iter()
            .filter(|_| with_costly),
    );

    let mut verdicts = Vec::new();
    let mut tell = |claim: &'static str, verdict: Verdict| {
        println!("{verdict:?}: {claim}");
        verdicts.push((claim, verdict));
    };
    let has_joined = account.apply(&pools);
    tell(
        probes::JOINS,
        Verdict::of(has_joined, "see the output of apply above"),
    );
    if has_joined {
        tell(probes::POLICY, probes::policy(&account));
        tell(probes::TOKENS, probes::client_tokens(&mut account));
        tell(probes::NAMES_CAUSES, probes::refusals(&mut account));
        tell(probes::KEEPS_PRICE, probes::spot_price(&mut account));
        if with_costly {
            tell(probes::HUGE_PAGES, probes::huge_pages(&account));
        }
        tell(
            probes::STAYS_OUT,
            probes::deregistration(&account, &target_group),
        );
        account.aws(&format!("ec2 delete-key-pair --key-name {name}"));
        pools[0].as_object_mut().unwrap().remove("keyPair");
        tell(
            probes::RESIZES,
            Verdict::of(account.apply(&pools), "see the output of apply above"),
        );
        probes::managed_settings(&account)
            .into_iter()
            .for_each(|(claim, verdict)| tell(claim, verdict));
        probes::managed_sizes(&account)
            .into_iter()
            .for_each(|(claim, verdict)| tell(claim, verdict));
    }
    verdicts
}
