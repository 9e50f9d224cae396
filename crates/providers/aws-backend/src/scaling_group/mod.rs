//! An Auto Scaling group as plain data, and how to read one.

pub(crate) mod foreign;
pub(crate) mod listing;

use std::collections::BTreeSet;

use aws_sdk_autoscaling::operation::describe_auto_scaling_groups::builders::DescribeAutoScalingGroupsFluentBuilder;
use aws_sdk_autoscaling::types::{
    self as sdk, AutoScalingGroup, Filter, LaunchTemplateOverrides, MixedInstancesPolicy,
};
use remuda_model::api::Labels;
use remuda_model::ids::GroupId;
use remuda_provider::Fault;

use crate::account::Account;
use crate::convert::non_empty;
use crate::fault::Called;
use crate::kind::BackendKind;
use crate::session::Session;
use crate::settings::group::REBALANCE;
use crate::tags;
use crate::template::{Template, TemplateVersion};

const NAMES_PER_CALL: usize = 50;

/// A group.
#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct ScalingGroup {
    pub name: String,
    pub size: GroupSize,
    /// The desired size as AWS last gave it, which may be from before this process's own write.
    pub reported_desired: u32,
    pub setup: Setup,
    pub members: Vec<GroupMember>,
    pub is_deleting: bool,
    pub extras: Extras,
}

/// Who made one of the Fleet's groups. Only in its own does remuda choose the template.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum GroupCreator {
    Own,
    Adopted,
    /// EKS, whose updates and deletions rely on scale-in, so its machines are not protected from that.
    Managed,
}

impl GroupCreator {
    pub(crate) fn of(all: &Labels) -> GroupCreator {
        if all.contains_key(tags::NODEGROUP)
            || tags::value(all, tags::BACKEND) == BackendKind::Eks.name()
        {
            GroupCreator::Managed
        } else if all.contains_key(tags::ADOPTED) {
            GroupCreator::Adopted
        } else {
            GroupCreator::Own
        }
    }
}

/// A group's sizes.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct GroupSize {
    pub min: u32,
    pub desired: u32,
    pub max: u32,
}

/// All that `Configure` writes.
#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct Setup {
    pub tags: Labels,
    pub target_groups: BTreeSet<String>,
    pub template: Option<Template>,
    pub mix: Option<MixedInstancesPolicy>,
    pub protects_new_members: bool,
    pub rebalances: bool,
}

/// Settings that `Configure` does not write.
#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct Extras {
    pub subnets: Vec<String>,
    pub launch_configuration: Option<String>,
    pub suspended: Vec<String>,
    /// Its health check is its load balancers'.
    pub checks_targets: bool,
}

/// An instance as its group reports it.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct GroupMember {
    pub id: String,
    pub zone: String,
    pub stage: LifecycleState,
    pub is_protected: bool,
    /// How much of the desired size it fills.
    pub weight: u32,
    pub template_id: Option<String>,
    pub template_version: Option<String>,
    pub launch_configuration: Option<String>,
}

/// A member's lifecycle state, as far as it matters here.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum LifecycleState {
    Pending,
    InService,
    /// On standby, warm or being detached: it exists, and is no part of the desired size.
    Aside,
    Terminating,
}

impl GroupMember {
    /// Whether it fills part of the desired size.
    pub(crate) fn is_live(&self) -> bool {
        matches!(
            self.stage,
            LifecycleState::Pending | LifecycleState::InService
        )
    }

    /// Whether it could be protected from scale-in, and is not.
    pub(crate) fn lacks_protection(&self) -> bool {
        self.stage == LifecycleState::InService && !self.is_protected
    }

    fn read(instance: &sdk::Instance) -> Option<GroupMember> {
        let state = instance
            .lifecycle_state()
            .map_or("", |state| state.as_str());
        Some(GroupMember {
            id: instance.instance_id()?.to_owned(),
            zone: instance.availability_zone().unwrap_or_default().to_owned(),
            stage: match state {
                "InService" => LifecycleState::InService,
                _ if state.contains("Terminat") => LifecycleState::Terminating,
                _ if ["Standby", "Detach", "Warmed"]
                    .iter()
                    .any(|word| state.contains(word)) =>
                {
                    LifecycleState::Aside
                }
                _ => LifecycleState::Pending,
            },
            is_protected: instance.protected_from_scale_in() == Some(true),
            weight: instance
                .weighted_capacity()
                .and_then(|weight| weight.parse().ok())
                .unwrap_or(1),
            template_version: non_empty(
                instance
                    .launch_template()
                    .and_then(|template| template.version()),
            ),
            launch_configuration: non_empty(instance.launch_configuration_name()),
            template_id: instance
                .launch_template()
                .and_then(|specification| specification.launch_template_id())
                .map(str::to_owned),
        })
    }
}

impl ScalingGroup {
    /// How much of the desired size is filled.
    pub(crate) fn live(&self) -> u32 {
        self.members
            .iter()
            .filter(|member| member.is_live())
            .map(|member| member.weight)
            .sum()
    }

    /// The members that could be protected from scale-in, and are not.
    pub(crate) fn exposed(&self) -> Vec<String> {
        self.members
            .iter()
            .filter(|member| member.lacks_protection())
            .map(|member| member.id.clone())
            .collect()
    }

    /// Its id in a listing: its name, or that of the managed node group that it is under.
    pub(crate) fn id(&self) -> GroupId {
        tags::nodegroup_id(&self.setup.tags)
            .unwrap_or_else(|| self.name.clone())
            .into()
    }

    /// Who made it.
    pub(crate) fn origin(&self) -> GroupCreator {
        GroupCreator::of(&self.setup.tags)
    }

    /// What it launches from, unless that has been deleted.
    pub(crate) async fn version(&self, aws: &Account) -> Result<Option<TemplateVersion>, Fault> {
        match (&self.setup.template, &self.extras.launch_configuration) {
            (Some(template), _) => TemplateVersion::get(aws, &template.id, &template.version).await,
            (None, Some(name)) => TemplateVersion::of_configuration(aws, name).await,
            (None, None) => Ok(None),
        }
    }

    /// One of its tags, or nothing.
    pub(crate) fn tag(&self, key: &str) -> &str {
        tags::value(&self.setup.tags, key)
    }

    fn read(group: &AutoScalingGroup) -> Result<ScalingGroup, Fault> {
        let partial =
            || Fault::Transient("AWS described an Auto Scaling group only in part".to_owned());
        let count = |number: Option<i32>| {
            number
                .and_then(|number| u32::try_from(number).ok())
                .ok_or_else(partial)
        };
        let mix = group.mixed_instances_policy();
        let in_mix = mix.and_then(|mix| mix.launch_template()?.launch_template_specification());
        let template = in_mix
            .or(group.launch_template())
            .and_then(|specification| {
                Some(Template {
                    id: non_empty(specification.launch_template_id())?,
                    version: specification.version().unwrap_or("$Default").into(),
                })
            });
        let desired = count(group.desired_capacity())?;
        Ok(ScalingGroup {
            name: non_empty(group.auto_scaling_group_name()).ok_or_else(partial)?,
            size: GroupSize {
                min: count(group.min_size())?,
                desired,
                max: count(group.max_size())?,
            },
            reported_desired: desired,
            setup: Setup {
                tags: tags::collect(group.tags().iter().map(|tag| (tag.key(), tag.value()))),
                target_groups: group.target_group_arns().iter().cloned().collect(),
                template,
                mix: mix.cloned(),
                protects_new_members: group.new_instances_protected_from_scale_in() == Some(true),
                rebalances: group
                    .suspended_processes()
                    .iter()
                    .all(|process| process.process_name() != Some(REBALANCE)),
            },
            members: group
                .instances()
                .iter()
                .filter_map(GroupMember::read)
                .collect(),
            is_deleting: group
                .status()
                .is_some_and(|status| status.to_lowercase().contains("delet")),
            extras: Extras {
                subnets: (group
                    .vpc_zone_identifier()
                    .unwrap_or_default()
                    .split_terminator(','))
                .map(|id| id.trim().to_owned())
                .collect(),
                checks_targets: group
                    .health_check_type()
                    .is_some_and(|kinds| kinds.contains("ELB")),
                launch_configuration: non_empty(group.launch_configuration_name()),
                suspended: group
                    .suspended_processes()
                    .iter()
                    .filter_map(|process| non_empty(process.process_name()))
                    .collect(),
            },
        })
    }
}

/// The groups that have this Fleet's name and its cluster's, whatever their UID.
pub(crate) async fn with_tags_of(session: &Session) -> Result<Vec<ScalingGroup>, Fault> {
    let filters = session
        .owner
        .filters()
        .map(|(name, value)| Filter::builder().name(name).values(value).build());
    describe(
        session
            .aws
            .scaling
            .describe_auto_scaling_groups()
            .set_filters(Some(filters.into())),
    )
    .await
}

/// The groups that are tagged as the cluster's.
pub(crate) async fn of_cluster(session: &Session) -> Result<Vec<ScalingGroup>, Fault> {
    let filter = Filter::builder()
        .name("tag-key")
        .values(tags::of_cluster(&session.cluster.name))
        .build();
    describe(
        session
            .aws
            .scaling
            .describe_auto_scaling_groups()
            .filters(filter),
    )
    .await
}

/// Those of these groups that exist.
pub(crate) async fn by_name(aws: &Account, names: &[&str]) -> Result<Vec<ScalingGroup>, Fault> {
    let mut groups = Vec::new();
    for batch in names.chunks(NAMES_PER_CALL) {
        let names = batch.iter().map(|name| (*name).to_owned()).collect();
        let call = aws
            .scaling
            .describe_auto_scaling_groups()
            .set_auto_scaling_group_names(Some(names));
        groups.extend(describe(call).await?);
    }
    Ok(groups)
}

async fn describe(
    call: DescribeAutoScalingGroupsFluentBuilder,
) -> Result<Vec<ScalingGroup>, Fault> {
    let groups = call
        .max_records(100)
        .into_paginator()
        .items()
        .send()
        .try_collect()
        .await;
    groups
        .called("autoscaling:DescribeAutoScalingGroups")?
        .iter()
        .map(ScalingGroup::read)
        .collect()
}

impl Setup {
    /// The instance types of its mix.
    pub(crate) fn overrides(&self) -> &[LaunchTemplateOverrides] {
        self.mix
            .as_ref()
            .and_then(|mix| mix.launch_template())
            .map(|template| template.overrides())
            .unwrap_or_default()
    }
}
