//! Reads quotas and their use, and has them judged. A plan that launches nothing reads none.

use std::collections::{BTreeMap, BTreeSet};

use remuda_model::prerequisite::Demand;
use remuda_provider::Fault;

use super::capacity::{self, VcpuQuota};
use crate::account::Account;
use crate::fault::Called;
use crate::finding::{About, Finding, Known};
use crate::instances::{self, filter};
use crate::kind::BackendKind;
use crate::network;
use crate::role::users::managed_groups;
use crate::session::Session;

const MANAGED_GROUPS: (&str, &str) = ("eks", "L-6D54EA21");
const SCALING_GROUPS: (&str, &str) = ("autoscaling", "L-CDE20ADC");

pub(crate) async fn check(session: &Session, demands: &[Demand]) -> Vec<Finding> {
    let mut findings = Box::pin(check_groups(session, demands)).await;
    findings.extend(Box::pin(check_vcpus(session, demands)).await);
    findings.extend(Box::pin(check_addresses(session, demands)).await);
    findings
}

async fn check_groups(session: &Session, demands: &[Demand]) -> Vec<Finding> {
    let creating = |kinds: &[BackendKind]| {
        let is_of = |demand: &Demand| {
            kinds
                .iter()
                .any(|kind| kind.name() == demand.launch.generation.spec.backend)
        };
        Vec::from_iter(
            demands
                .iter()
                .filter(|demand| demand.new_groups > 0 && is_of(demand)),
        )
    };
    // There is an Auto Scaling group under each managed one.
    let managed = creating(&[BackendKind::Eks]);
    let scaling = creating(&[BackendKind::Asg, BackendKind::Eks]);
    let mut findings = Vec::new();
    if !managed.is_empty() {
        let found = async {
            Ok((
                limit(&session.aws, MANAGED_GROUPS).await?,
                managed_groups(session).await?.len() as u64,
            ))
        };
        findings.extend(capacity::groups(
            "managed node groups",
            MANAGED_GROUPS,
            &managed,
            found.await,
        ));
    }
    if !scaling.is_empty() {
        findings.extend(capacity::groups(
            "Auto Scaling groups",
            SCALING_GROUPS,
            &scaling,
            scaling_groups(&session.aws).await,
        ));
    }
    findings
}

async fn check_vcpus(session: &Session, demands: &[Demand]) -> Vec<Finding> {
    let mut findings = Vec::new();
    let mut read = None;
    for quota in BTreeSet::from_iter(demands.iter().flat_map(VcpuQuota::all_of)) {
        let limit = match limit(&session.aws, ("ec2", quota.code)).await {
            Ok(limit) => limit,
            Err(fault) => {
                findings.extend(capacity::vcpus(quota, demands, Err(fault)));
                continue;
            }
        };
        if read.is_none() {
            let running = instances::describe(
                &session.aws,
                vec![filter("instance-state-name", ["pending", "running"])],
            );
            read = Some(running.await.map(|all| {
                let own: Vec<_> = all
                    .iter()
                    .filter(|instance| session.owner.owns(&instance.tags))
                    .cloned()
                    .collect();
                (all, own)
            }));
        }
        let found = read.iter().map(|result| {
            result
                .as_ref()
                .map(|(all, own)| (limit, &all[..], &own[..]))
                .map_err(Fault::clone)
        });
        findings.extend(found.filter_map(|found| capacity::vcpus(quota, demands, found)));
    }
    findings
}

async fn check_addresses(session: &Session, demands: &[Demand]) -> Vec<Finding> {
    let launching = || {
        demands
            .iter()
            .filter(|demand| demand.launches > 0)
            .map(|demand| &demand.launch)
    };
    let ids: BTreeSet<_> = launching()
        .flat_map(|launch| launch.generation.pins.subnets.values().flatten())
        .collect();
    let Some(first) = launching().next().filter(|_| !ids.is_empty()) else {
        return Vec::new();
    };
    match network::describe_subnets(&session.aws, ids).await {
        Ok(subnets) => {
            let counts = subnets.iter().filter_map(|subnet| {
                Some((subnet.subnet_id()?, subnet.available_ip_address_count()?))
            });
            let free: BTreeMap<_, _> = counts.collect();
            capacity::addresses(demands, session.cluster.is_ipv6(), |id| {
                u64::try_from(*free.get(id)?).ok()
            })
        }
        Err(fault) => vec![
            About::pool(&first.pool, "subnet addresses").unverified("how many are free", &fault),
        ],
    }
}

/// The account's value of a quota, or else AWS's default, which is all that some have.
async fn limit(aws: &Account, (service, code): (&str, &str)) -> Known<u64> {
    const MISSING: &[&str] = &["NoSuchResource"];
    let reply = aws
        .quotas
        .get_service_quota()
        .service_code(service)
        .quota_code(code)
        .send()
        .await;
    let mut quota = reply
        .called_unless("servicequotas:GetServiceQuota", MISSING)?
        .and_then(|reply| reply.quota);
    // EC2 raises its quotas by itself, so their defaults say nothing.
    if quota.is_none() && service != "ec2" {
        let reply = aws
            .quotas
            .get_aws_default_service_quota()
            .service_code(service)
            .quota_code(code)
            .send()
            .await;
        quota = reply
            .called_unless("servicequotas:GetAWSDefaultServiceQuota", MISSING)?
            .and_then(|reply| reply.quota);
    }
    let value = quota.and_then(|quota| quota.value);
    value
        .map(|value| value as u64)
        .ok_or_else(|| Fault::Fatal(format!("Service Quotas has no value for {code}")))
}

async fn scaling_groups(aws: &Account) -> Known<(u64, u64)> {
    let reply = aws
        .scaling_once
        .describe_account_limits()
        .send()
        .await
        .called("autoscaling:DescribeAccountLimits")?;
    let count = |number: Option<i32>| u64::try_from(number?).ok();
    let found = count(reply.max_number_of_auto_scaling_groups())
        .zip(count(reply.number_of_auto_scaling_groups()));
    found.ok_or_else(|| Fault::Fatal("Auto Scaling states no limit".to_owned()))
}
