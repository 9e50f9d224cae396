//! Each claim about AWS, and the calls that try it.

use std::thread::sleep;
use std::time::{Duration, Instant};

use remuda_testbed::object::{items, text};
use serde_json::{Value, json};

use super::account::Account;

pub(super) const JOINS: &str = "Nodes of every backend join: with the default network, a role that is seconds old, \
    the release that SSM names, and Bottlerocket settings that EKS merges";
pub(super) const POLICY: &str =
    "IAM knows each action, resource and condition key of the rendered policy";
pub(super) const TOKENS: &str =
    "A client token gives one instance, refuses other parameters, and launches no second";
pub(super) const STAYS_OUT: &str =
    "With HealthCheck suspended, a group neither replaces nor registers a deregistered machine";
pub(super) const RESIZES: &str =
    "A group whose key pair is gone can still lower its minimum and lose its machine";
pub(super) const COPIES_SIZES: &str = "EKS copies its Auto Scaling group's desired size and bounds";
pub(super) const NAMES_CAUSES: &str =
    "EKS's refusal of a new group names the release version, or the role, that it objects to";
pub(super) const KEEPS_SIZE: &str =
    "EKS leaves the desired size alone when it is told only a bound (remuda does not rely on it)";
pub(super) const REPLACES_REPAIR: &str =
    "An update of a managed group's repair drops the limits that it leaves out";
pub(super) const KEEPS_TAINT: &str =
    "EKS returns a taint's empty value (remuda does not rely on it)";
pub(super) const KEEPS_PRICE: &str = "EC2 returns a spot price of six decimals as it was written";
pub(super) const HUGE_PAGES: &str =
    "A machine with EFA joins, and offers one adapter and 5,128 huge pages";

#[derive(Debug, PartialEq)]
pub(super) enum Verdict {
    Holds,
    /// remuda relies on it, and must change.
    Fails(String),
    /// It does not hold, or could not be tried, and remuda is safe all the same.
    Open(String),
}

impl Verdict {
    pub(super) fn of(holds: bool, otherwise: impl ToString) -> Verdict {
        if holds {
            Verdict::Holds
        } else {
            Verdict::Fails(otherwise.to_string())
        }
    }
}

/// Whether it comes to hold in time.
fn comes(patience: Duration, holds: impl Fn() -> bool) -> bool {
    let start = Instant::now();
    while !holds() {
        if start.elapsed() >= patience {
            return false;
        }
        sleep(patience / 100);
    }
    true
}

fn tag<'a>(instance: &'a Value, key: &str) -> &'a str {
    items(&instance["Tags"])
        .iter()
        .find(|tag| tag["Key"] == key)
        .map_or("", |tag| text(&tag["Value"]))
}

pub(super) fn policy(account: &Account) -> Verdict {
    let policy = account
        .remuda("render iam -f fleet.json")
        .output()
        .unwrap()
        .stdout;
    std::fs::write(account.dir.path().join("policy.json"), policy).unwrap();
    match account
        .try_aws("accessanalyzer validate-policy --policy-type IDENTITY_POLICY --policy-document file://policy.json")
    {
        Err(refusal) => Verdict::Open(refusal),
        Ok(reply) => {
            let is_fault = |object: &&Value| {
                object["findingType"] == "ERROR" || text(&object["issueCode"]).contains("UNSUPPORTED")
            };
            let faults = Vec::from_iter(
                items(&reply["findings"]).iter().filter(is_fault).map(|object| text(&object["findingDetails"])),
            );
            Verdict::of(faults.is_empty(), faults.join(" "))
        }
    }
}

/// Its instance has no role and no user data, and does not join.
pub(super) fn client_tokens(account: &mut Account) -> Verdict {
    let like = account.instances("single").remove(0);
    let place = format!(
        "--image-id {} --subnet-id {}",
        text(&like["ImageId"]),
        text(&like["SubnetId"])
    );
    let tags = format!(
        "--tag-specifications ResourceType=instance,Tags=[{{Key=Name,Value={}}}]",
        account.name
    );
    let mut launch = |kind: &str| {
        let reply = account.try_aws(&format!(
            "ec2 run-instances {place} {tags} --instance-type {kind} --client-token {}",
            account.name
        ));
        let id = reply.map(|reply| text(&reply["Instances"][0]["InstanceId"]).to_owned());
        account.undo.extend(
            id.iter()
                .map(|id| format!("ec2 terminate-instances --instance-ids {id}")),
        );
        id
    };
    let [first, again, other] = ["t3.micro", "t3.micro", "t3.small"].map(&mut launch);
    let is_refused = other
        .as_ref()
        .is_err_and(|text| text.contains("IdempotentParameterMismatch"));
    Verdict::of(
        first.is_ok() && first == again && is_refused,
        format!("{first:?}, {again:?}, {other:?}"),
    )
}

pub(super) fn deregistration(account: &Account, target_group: &str) -> Verdict {
    let instance = account.instances("grouped").remove(0);
    let id = text(&instance["InstanceId"]);
    let group = tag(&instance, "aws:autoscaling:groupName");
    let scaling = |action: &str| {
        account.aws(&format!(
            "autoscaling {action} --auto-scaling-group-name {group}"
        ))
    };
    let balancing = |action: &str| {
        account.aws(&format!(
            "elbv2 {action} --target-group-arn {target_group} --targets Id={id}"
        ))
    };
    scaling("suspend-processes --scaling-processes HealthCheck");
    scaling("update-auto-scaling-group --health-check-type ELB --health-check-grace-period 0");
    balancing("deregister-targets");
    sleep(account.patience / 5);
    let health =
        balancing("describe-target-health")["TargetHealthDescriptions"][0]["TargetHealth"].take();
    let is_out = health["State"] == "draining" || health["Reason"] == "Target.NotRegistered";
    let lives = account
        .instances("grouped")
        .iter()
        .any(|instance| instance["InstanceId"] == id);
    if lives {
        balancing("register-targets");
    }
    scaling("update-auto-scaling-group --health-check-type EC2");
    scaling("resume-processes --scaling-processes HealthCheck");
    Verdict::of(
        is_out && lives,
        format!(
            "its target is {health}, and it {}",
            if lives { "runs" } else { "has gone" }
        ),
    )
}

/// The managed pool's node group.
struct Nodegroup<'a> {
    account: &'a Account,
    name: String,
}

impl<'a> Nodegroup<'a> {
    fn of(account: &'a Account, instance: &Value) -> Self {
        Nodegroup {
            account,
            name: tag(instance, "eks:nodegroup-name").to_owned(),
        }
    }

    fn call(&self, action: &str) -> Value {
        self.account.aws(&format!(
            "eks {action} --cluster-name {} --nodegroup-name {}",
            self.account.cluster, self.name
        ))
    }

    fn stored(&self) -> Value {
        self.call("describe-nodegroup")["nodegroup"].take()
    }

    /// Returns once EKS has carried the update out.
    fn update(&self, change: &str) {
        let Nodegroup { account, name } = self;
        let update = self.call(&format!("update-nodegroup-config {change}"));
        let which = format!(
            "--name {} --nodegroup-name {name} --update-id {}",
            account.cluster,
            text(&update["update"]["id"])
        );
        let has_ended = || {
            account.aws(&format!("eks describe-update {which}"))["update"]["status"] != "InProgress"
        };
        assert!(
            comes(account.patience.max(Duration::from_secs(60)), has_ended),
            "EKS is still updating the group"
        );
    }
}

pub(super) fn managed_settings(account: &Account) -> [(&'static str, Verdict); 2] {
    let group = Nodegroup::of(account, &account.instances("managed").remove(0));
    group.update("--node-repair-config enabled=true,maxUnhealthyNodeThresholdCount=2");
    group.update("--node-repair-config enabled=true");
    let repair = group.stored()["nodeRepairConfig"].take();
    group.update(r#"--taints {"addOrUpdateTaints":[{"key":"bare","value":"","effect":"PREFER_NO_SCHEDULE"}]}"#);
    let taint = match items(&group.stored()["taints"])
        .iter()
        .any(|taint| taint["key"] == "bare" && taint["value"] == "")
    {
        true => Verdict::Holds,
        false => {
            Verdict::Open("it drops it, so such a taint stays blocked under Cluster API".to_owned())
        }
    };
    [
        (
            REPLACES_REPAIR,
            Verdict::of(repair["maxUnhealthyNodeThresholdCount"].is_null(), repair),
        ),
        (KEEPS_TAINT, taint),
    ]
}

/// Neither group should be made, and one that is has no machines.
pub(super) fn refusals(account: &mut Account) -> Verdict {
    let like = Nodegroup::of(account, &account.instances("managed").remove(0)).stored();
    let role = text(&like["nodeRole"]);
    let subnet = text(&like["subnets"][0]);
    let release = format!(
        "--node-role {role} --release-version {}.0-20000101",
        text(&like["version"])
    );
    let mut unexplained = Vec::new();
    for (words, flags) in [
        ("release version", release),
        ("role", format!("--node-role {role}-absent")),
    ] {
        let named = format!(
            "--cluster-name {} --nodegroup-name {}-{}",
            account.cluster,
            account.name,
            words.len()
        );
        let rest =
            "--ami-type AL2023_x86_64_STANDARD --scaling-config minSize=0,maxSize=1,desiredSize=0";
        match account.try_aws(&format!(
            "eks create-nodegroup {named} --subnets {subnet} {rest} {flags}"
        )) {
            Err(refusal)
                if refusal.contains("InvalidParameter")
                    && refusal.to_lowercase().contains(words) => {}
            Err(refusal) => unexplained.push(refusal),
            Ok(_) => {
                account.undo.push(format!("eks delete-nodegroup {named}"));
                unexplained.push(format!("it takes a group with a wrong {words}"));
            }
        }
    }
    Verdict::of(unexplained.is_empty(), unexplained.join("; "))
}

pub(super) fn spot_price(account: &mut Account) -> Verdict {
    const PRICE: &str = "0.050000";
    let named = format!("--launch-template-name {}", account.name);
    let data =
        format!("InstanceMarketOptions={{MarketType=spot,SpotOptions={{MaxPrice={PRICE}}}}}");
    account.aws(&format!(
        "ec2 create-launch-template {named} --launch-template-data {data}"
    ));
    account
        .undo
        .push(format!("ec2 delete-launch-template {named}"));
    let query =
        "LaunchTemplateVersions[0].LaunchTemplateData.InstanceMarketOptions.SpotOptions.MaxPrice";
    let price = account.aws(&format!(
        "ec2 describe-launch-template-versions {named} --query {query}"
    ));
    Verdict::of(price == PRICE, format!("it returns {price}"))
}

pub(super) fn huge_pages(account: &Account) -> Verdict {
    let instance = account.instances("adapted").remove(0);
    let adapters = items(&instance["NetworkInterfaces"])
        .iter()
        .filter(|interface| interface["InterfaceType"] == "efa")
        .count();
    let pages = account.nodes("adapted")["items"][0]["status"]["capacity"]["hugepages-2Mi"].take();
    Verdict::of(
        adapters == 1 && pages == "10256Mi",
        format!("it has {adapters} adapters, and {pages} of huge pages"),
    )
}

/// It comes last, as it may cost the pool its node.
pub(super) fn managed_sizes(account: &Account) -> [(&'static str, Verdict); 2] {
    let instance = account.instances("managed").remove(0);
    let group = tag(&instance, "aws:autoscaling:groupName");
    let nodegroup = Nodegroup::of(account, &instance);
    let stored = || nodegroup.stored();
    let resize = |size: u32| {
        let sizes = format!("--max-size 2 --desired-capacity {size}");
        account.aws(&format!(
            "autoscaling update-auto-scaling-group --auto-scaling-group-name {group} {sizes}"
        ))
    };
    account.aws(&format!(
        "autoscaling update-auto-scaling-group --auto-scaling-group-name {group} --min-size 0 --max-size 3"
    ));
    let sizes = json!({"minSize": 0, "maxSize": 3, "desiredSize": 1});
    let copies = match comes(account.patience, || stored()["scalingConfig"] == sizes) {
        true => Verdict::Holds,
        false => Verdict::Fails(format!(
            "it has not after {:?}, and a pool under Cluster API waits for that",
            account.patience
        )),
    };

    resize(2);
    let stale = stored()["scalingConfig"]["desiredSize"] != 2;
    nodegroup.update("--scaling-config maxSize=7");
    let after = account.aws(&format!(
        "autoscaling describe-auto-scaling-groups --auto-scaling-group-names {group}"
    ));
    let keeps = match &after["AutoScalingGroups"][0]["DesiredCapacity"] {
        _ if !stale => Verdict::Open("EKS copied the size too soon to tell".to_owned()),
        size if size == 2 => Verdict::Holds,
        size => Verdict::Open(format!("it wrote its stale size, {size}")),
    };
    [(COPIES_SIZES, copies), (KEEPS_SIZE, keeps)]
}
