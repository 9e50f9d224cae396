//! Reads, retags and terminates EC2 instances.

use std::collections::BTreeSet;

use aws_sdk_ec2::types::{self as ec2, Filter, InstanceStateName, Tag};
use remuda_aws::iam::names::name_in;
use remuda_model::api::Labels;
use remuda_model::ids::GroupId;
use remuda_model::time::Time;
use remuda_provider::Fault;

use crate::account::Account;
use crate::fault::{Called, one_line};
use crate::session::Session;
use crate::tags;

/// The most values that one filter takes, and a modest batch for tagging.
pub(crate) const BATCH: usize = 200;

/// How far along an instance is to being gone.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Life {
    #[default]
    Live,
    Terminating,
    Gone,
}

/// An instance as EC2 reports it.
#[derive(Debug, Clone, Default)]
pub(crate) struct Instance {
    pub id: String,
    pub zone: String,
    pub launched: Time,
    pub life: Life,
    pub tags: Labels,
    pub root_device: Option<String>,
    /// The volumes that end with it. Pods' persistent volumes are attached too, and are not among them.
    pub own_volumes: Vec<String>,
    /// Its instance type.
    pub kind: String,
    pub vcpus: u32,
    /// The name of its instance profile, or nothing.
    pub profile: String,
    pub is_spot: bool,
    pub is_stopped: bool,
    pub is_windows: bool,
    pub vpc: String,
    pub subnet: String,
    pub security_groups: BTreeSet<String>,
    pub has_public_address: bool,
    /// Why EC2 ended it, unless a person did or its spot capacity was taken back.
    pub failure: Option<String>,
}

fn failure(reason: &ec2::StateReason) -> Option<String> {
    let code = reason.code().filter(|code| {
        !code.is_empty() && !code.contains("UserInitiated") && !code.contains("Spot")
    })?;
    Some(one_line(reason.message().unwrap_or(code)))
}

/// What the kubelet of an instance registers as.
pub(crate) fn provider_id(zone: &str, id: &str) -> Option<String> {
    Some(format!("aws:///{zone}/{id}"))
}

impl Instance {
    pub(crate) fn read(instance: &ec2::Instance) -> Option<Instance> {
        let state = instance.state().and_then(|state| state.name());
        let vcpus = instance.cpu_options().and_then(|options| {
            options
                .core_count()?
                .checked_mul(options.threads_per_core()?)
        });
        let volumes = instance
            .block_device_mappings()
            .iter()
            .filter_map(|mapping| mapping.ebs());
        let own_volumes = volumes.filter(|ebs| ebs.delete_on_termination() == Some(true));
        Some(Instance {
            id: instance.instance_id()?.to_owned(),
            zone: instance
                .placement()
                .and_then(|placement| placement.availability_zone())
                .unwrap_or_default()
                .to_owned(),
            launched: Time(
                instance
                    .launch_time()
                    .and_then(|time| time.to_millis().ok())
                    .unwrap_or_default(),
            ),
            life: match state {
                Some(InstanceStateName::ShuttingDown) => Life::Terminating,
                Some(InstanceStateName::Terminated) => Life::Gone,
                _ => Life::Live,
            },
            tags: tags::from_ec2(instance.tags()),
            root_device: instance.root_device_name().map(str::to_owned),
            own_volumes: own_volumes
                .filter_map(|ebs| ebs.volume_id())
                .map(str::to_owned)
                .collect(),
            kind: instance
                .instance_type()
                .map_or("", |kind| kind.as_str())
                .to_owned(),
            vcpus: vcpus.and_then(|count| count.try_into().ok()).unwrap_or(0),
            profile: instance
                .iam_instance_profile()
                .and_then(|profile| profile.arn())
                .map_or("", name_in)
                .to_owned(),
            is_spot: instance
                .instance_lifecycle()
                .is_some_and(|instance_lifecycle_type| instance_lifecycle_type.as_str() == "spot"),
            is_stopped: matches!(
                state,
                Some(InstanceStateName::Stopping | InstanceStateName::Stopped)
            ),
            is_windows: instance
                .platform()
                .is_some_and(|platform| platform.as_str().eq_ignore_ascii_case("windows")),
            vpc: instance.vpc_id().unwrap_or_default().to_owned(),
            subnet: instance.subnet_id().unwrap_or_default().to_owned(),
            security_groups: instance
                .security_groups()
                .iter()
                .filter_map(|identifier| identifier.group_id())
                .map(str::to_owned)
                .collect(),
            has_public_address: instance
                .public_ip_address()
                .is_some_and(|address| !address.is_empty()),
            failure: instance.state_reason().and_then(failure),
        })
    }

    /// The id in a listing of the group that its tags name.
    pub(crate) fn group_id(&self) -> Option<GroupId> {
        let group = self.group()?;
        Some(
            tags::nodegroup_id(&self.tags)
                .unwrap_or_else(|| group.to_owned())
                .into(),
        )
    }

    /// The Auto Scaling group that its tags name.
    pub(crate) fn group(&self) -> Option<&str> {
        self.tags.get(tags::GROUP_NAME).map(String::as_str)
    }
}

/// An EC2 filter.
pub(crate) fn filter(
    name: impl Into<String>,
    values: impl IntoIterator<Item = impl Into<String>>,
) -> Filter {
    Filter::builder()
        .name(name)
        .set_values(Some(values.into_iter().map(Into::into).collect()))
        .build()
}

/// The instances that have the Fleet's tags, lately terminated ones too.
pub(crate) async fn owned(session: &Session) -> Result<Vec<Instance>, Fault> {
    let filters = session
        .owner
        .filters()
        .map(|(name, value)| filter(name, [value]));
    let mut found = describe(&session.aws, filters.into()).await?;
    // One in a group is judged by that group.
    for instance in found
        .iter()
        .filter(|instance| instance.life == Life::Live && instance.tags.contains_key(tags::SLOT))
    {
        session.owner.check_context(&instance.id, &instance.tags)?;
    }
    found.retain(|instance| session.owner.owns(&instance.tags));
    Ok(found)
}

/// The instances that a group launched, and that are not yet gone.
pub(crate) async fn of_group(aws: &Account, group: &str) -> Result<Vec<Instance>, Fault> {
    let mut found = describe(
        aws,
        vec![filter(format!("tag:{}", tags::GROUP_NAME), [group])],
    )
    .await?;
    found.retain(|instance| instance.group() == Some(group) && instance.life != Life::Gone);
    Ok(found)
}

/// Those of these instances that EC2 knows. It asks by filter, because one unknown id fails a call by ids.
pub(crate) async fn by_id(aws: &Account, ids: &[&str]) -> Result<Vec<Instance>, Fault> {
    // A filter reads `*` and `?` as wildcards, and ids come from Nodes.
    let is_plain =
        |id: &&str| !id.is_empty() && id.chars().all(|c| c.is_ascii_alphanumeric() || c == '-');
    let ids: Vec<&str> = ids.iter().copied().filter(is_plain).collect();
    let mut found = Vec::new();
    for batch in ids.chunks(BATCH) {
        found.extend(describe(aws, vec![filter("instance-id", batch.iter().copied())]).await?);
    }
    Ok(found)
}

/// The instances that pass all of these filters.
pub(crate) async fn describe(aws: &Account, filters: Vec<Filter>) -> Result<Vec<Instance>, Fault> {
    let pages = aws
        .ec2
        .describe_instances()
        .set_filters(Some(filters))
        .max_results(1000)
        .into_paginator();
    let reservations = pages
        .items()
        .send()
        .try_collect()
        .await
        .called("ec2:DescribeInstances")?;
    Ok(reservations
        .iter()
        .flat_map(|reservation| reservation.instances())
        .filter_map(Instance::read)
        .collect())
}

/// Takes the `dropped` keys off instances and their own volumes, and puts `wanted` on.
pub(crate) async fn retag(
    aws: &Account,
    instances: &[Instance],
    wanted: &Labels,
    dropped: &[String],
) -> Result<(), Fault> {
    let live = instances
        .iter()
        .filter(|instance| instance.life == Life::Live);
    let resources: Vec<String> = live
        .flat_map(|instance| instance.own_volumes.iter().chain([&instance.id]))
        .cloned()
        .collect();
    let dropped: Vec<Tag> = dropped
        .iter()
        .map(|key| Tag::builder().key(key).build())
        .collect();
    let mut owner = wanted.clone();
    owner.retain(|key, _| [tags::FLEET, tags::CLUSTER].contains(&key.as_str()));
    for batch in resources.chunks(BATCH) {
        // With no keys, DeleteTags would delete every tag.
        if !dropped.is_empty() {
            // The policy lets remuda take tags only off what has the Fleet's, which an adopted machine does not yet.
            create_tags(aws, batch, &owner).await?;
            let call = aws
                .ec2
                .delete_tags()
                .set_resources(Some(batch.to_vec()))
                .set_tags(Some(dropped.clone()));
            call.send().await.called("ec2:DeleteTags")?;
        }
        create_tags(aws, batch, wanted).await?;
    }
    Ok(())
}

async fn create_tags(aws: &Account, resources: &[String], wanted: &Labels) -> Result<(), Fault> {
    if !wanted.is_empty() {
        let call = aws
            .ec2
            .create_tags()
            .set_resources(Some(resources.to_vec()))
            .set_tags(Some(tags::to_ec2(wanted)));
        call.send().await.called("ec2:CreateTags")?;
    }
    Ok(())
}

/// Terminates an instance that is in no group.
pub(crate) async fn terminate(aws: &Account, id: &str) -> Result<(), Fault> {
    aws.ec2
        .terminate_instances()
        .instance_ids(id)
        .send()
        .await
        .called("ec2:TerminateInstances")?;
    Ok(())
}
