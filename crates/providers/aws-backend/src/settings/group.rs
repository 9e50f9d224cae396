//! What an Auto Scaling group has that no field of a pool says: how it is read, and put on a new group.

use std::collections::BTreeSet;

use aws_sdk_autoscaling::operation::create_auto_scaling_group::builders::CreateAutoScalingGroupFluentBuilder;
use aws_sdk_autoscaling::types::{AutoScalingGroup, InstanceMaintenancePolicy, LifecycleHook};
use remuda_aws::catalog::EKS_HOOKS;
use remuda_model::cloud::ForeignSetting;
use remuda_provider::Fault;
use serde::{Deserialize, Serialize};

use super::fields;
use crate::account::Account;
use crate::convert::non_empty;
use crate::facts::{mark, marks};
use crate::fault::{CallCause, CallError, Called};
use crate::hooks;
use crate::kind::BackendKind;
use crate::tags::{self, AUTOSCALER};

/// EKS puts it on the group under a managed node group in a Capacity Block.
const EKS_SCALE_DOWN: &str = "Amazon EKS Node Group Capacity Scaledown Before Reservation End";
/// The name of a warm pool among what is lost.
pub(crate) const WARM_POOL: &str = "warm pool";
/// With one of these suspended, a new group could not take the old one's place.
const VITAL_PROCESSES: &[&str] = &["Launch", "Terminate", "AddToLoadBalancer"];
/// The default of the console and of Terraform, where the API's is none. Nobody has chosen it.
const USUAL_GRACE: i32 = 300;
const DEFAULT_COOLDOWN: i32 = 300;

/// See [`fields::unknown`].
const KNOWN: &[&str] = &[
    // What it is and how it stands.
    "auto_scaling_group_name auto_scaling_group_arn created_time instances predicted_capacity status warm_pool_size",
    // What a pool says, or remuda chooses.
    "min_size max_size desired_capacity availability_zones availability_zone_ids vpc_zone_identifier tags
     target_group_arns launch_configuration_name launch_template new_instances_protected_from_scale_in
     mixed_instances_policy.launch_template.launch_template_specification
     mixed_instances_policy.launch_template.overrides.instance_type
     mixed_instances_policy.instances_distribution.on_demand_base_capacity
     mixed_instances_policy.instances_distribution.on_demand_percentage_above_base_capacity
     mixed_instances_policy.instances_distribution.spot_allocation_strategy
     mixed_instances_policy.instances_distribution.spot_max_price",
    // What is read below.
    "capacity_rebalance default_cooldown default_instance_warmup enabled_metrics health_check_grace_period
     health_check_type instance_maintenance_policy load_balancer_names max_instance_lifetime placement_group
     service_linked_role_arn suspended_processes termination_policies traffic_sources warm_pool_configuration",
    // What a new group has anyway.
    "availability_zone_distribution.capacity_distribution_strategy=BalancedBestEffort desired_capacity_type=units
     availability_zone_impairment_policy.zonal_shift_enabled=false
     capacity_reservation_specification.capacity_reservation_preference=Default
     instance_lifecycle_policy.retention_triggers.terminate_hook_abandon=Terminate
     mixed_instances_policy.launch_template.overrides.weighted_capacity=1
     mixed_instances_policy.instances_distribution.on_demand_allocation_strategy=prioritized
     mixed_instances_policy.instances_distribution.spot_instance_pools=0
     mixed_instances_policy.instances_distribution.spot_instance_pools=2",
];
/// The process that evens out zones by terminating machines, undrained.
pub(crate) const REBALANCE: &str = "AZRebalance";
/// The process that marks a member for replacement when its load balancer does not call it healthy.
pub(crate) const HEALTH_CHECK: &str = "HealthCheck";

/// One setting that a new group can be given. It is stored in users' accounts: rename nothing.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) enum GroupSetting {
    Hook(Hook),
    Notification {
        topic: String,
        events: Vec<String>,
    },
    LoadBalancer(String),
    Metrics(Vec<String>),
    Suspended(String),
    /// One that Kubernetes' controllers read, and that a pool's `tags` cannot hold.
    Tag(String, String),
    HealthCheck {
        kind: String,
        grace_seconds: Option<i32>,
    },
    Cooldown(i32),
    Warmup(i32),
    TerminationPolicies(Vec<String>),
    Maintenance {
        min_percent: Option<i32>,
        max_percent: Option<i32>,
    },
    PlacementGroup(String),
    CapacityRebalance,
    /// Of a managed node group.
    NodeRepair,
}

/// A lifecycle hook. Its metadata may be a secret.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Hook {
    pub(super) name: String,
    transition: Option<String>,
    target: Option<String>,
    role: Option<String>,
    metadata: Option<String>,
    timeout_seconds: Option<i32>,
    default_result: Option<String>,
}

/// A group's settings, sorted by what can become of them.
#[derive(Default)]
pub(crate) struct SortedSettings {
    pub carried: Vec<GroupSetting>,
    pub lost: Vec<ForeignSetting>,
    /// The hooks among `carried`, as a pool would state them.
    pub hooks: Vec<remuda_aws::spec::LifecycleHook>,
    /// The actions that AWS denied, so that there may be more.
    pub denied: Vec<&'static str>,
}

pub(crate) fn setting(field: &str, value: impl ToString) -> ForeignSetting {
    ForeignSetting {
        field: field.to_owned(),
        value: value.to_string(),
    }
}

impl GroupSetting {
    /// What it is, for a user.
    pub(crate) fn outline(&self) -> ForeignSetting {
        match self {
            Self::Hook(hook) => setting("lifecycle hook", &hook.name),
            Self::Notification { topic, .. } => setting("notification", topic),
            Self::LoadBalancer(name) => setting("classic load balancer", name),
            Self::Metrics(_) => setting("group metrics", "on"),
            Self::Suspended(process) => setting("suspended process", process),
            Self::Tag(key, _) => setting("tag", key),
            Self::HealthCheck { kind, .. } => setting("health check", kind),
            Self::Cooldown(seconds) => setting("default cooldown", format!("{seconds}s")),
            Self::Warmup(seconds) => setting("default warm-up", format!("{seconds}s")),
            Self::TerminationPolicies(names) => setting("termination policies", names.join(", ")),
            Self::Maintenance { .. } => setting("instance maintenance policy", "set"),
            Self::PlacementGroup(name) => setting("placement group", name),
            Self::CapacityRebalance => setting("capacity rebalancing", "on"),
            Self::NodeRepair => setting("node repair", "on"),
        }
    }

    /// Whether a group cannot have both.
    pub(crate) fn excludes(&self, other: &GroupSetting) -> bool {
        match self {
            _ if self.is_attached() && !matches!(self, Self::Metrics(_)) => {
                self.outline() == other.outline()
            }
            _ => std::mem::discriminant(self) == std::mem::discriminant(other),
        }
    }

    /// Whether a backend's groups can have it.
    pub(crate) fn suits(&self, backend: BackendKind) -> bool {
        match backend {
            BackendKind::Asg => *self != Self::NodeRepair,
            BackendKind::Eks => self.is_attached() || *self == Self::NodeRepair,
            BackendKind::Ec2 => false,
        }
    }

    /// Whether it means nothing where it cannot be had: a grace period for a check that is EKS's to time, or absent.
    pub(crate) fn is_irrelevant_elsewhere(&self) -> bool {
        matches!(self, Self::HealthCheck { kind, .. } if kind == "EC2")
    }

    /// Whether it is added to a group that exists.
    fn is_attached(&self) -> bool {
        use GroupSetting::*;
        matches!(
            self,
            Hook(_) | Notification { .. } | LoadBalancer(_) | Metrics(_) | Suspended(_) | Tag(..)
        )
    }

    /// Adds it to the request for a new group, if it is one of the group's own fields.
    pub(crate) fn add_to(
        &self,
        call: CreateAutoScalingGroupFluentBuilder,
    ) -> CreateAutoScalingGroupFluentBuilder {
        match self.clone() {
            Self::HealthCheck {
                kind,
                grace_seconds,
            } => call
                .health_check_type(kind)
                .set_health_check_grace_period(grace_seconds),
            Self::Cooldown(seconds) => call.default_cooldown(seconds),
            Self::Warmup(seconds) => call.default_instance_warmup(seconds),
            Self::TerminationPolicies(names) => call.set_termination_policies(Some(names)),
            Self::Maintenance {
                min_percent,
                max_percent,
            } => {
                let policy =
                    InstanceMaintenancePolicy::builder().set_min_healthy_percentage(min_percent);
                call.instance_maintenance_policy(
                    policy.set_max_healthy_percentage(max_percent).build(),
                )
            }
            Self::PlacementGroup(name) => call.placement_group(name),
            Self::CapacityRebalance => call.capacity_rebalance(true),
            _ => call,
        }
    }

    /// Its key and value, if it is a tag.
    pub(crate) fn tag(&self) -> Option<(&String, &String)> {
        if let Self::Tag(key, value) = self {
            Some((key, value))
        } else {
            None
        }
    }

    async fn attach_to(&self, aws: &Account, group: &str) -> Result<(), Fault> {
        let scaling = &aws.scaling;
        match self.clone() {
            Self::Hook(hook) => {
                let call = (scaling
                    .put_lifecycle_hook()
                    .auto_scaling_group_name(group)
                    .lifecycle_hook_name(hook.name))
                .set_lifecycle_transition(hook.transition)
                .set_notification_target_arn(hook.target)
                .set_role_arn(hook.role)
                .set_notification_metadata(hook.metadata)
                .set_heartbeat_timeout(hook.timeout_seconds)
                .set_default_result(hook.default_result);
                call.send().await.called("autoscaling:PutLifecycleHook")?;
            }
            Self::Notification { topic, events } => {
                let call = scaling
                    .put_notification_configuration()
                    .auto_scaling_group_name(group)
                    .topic_arn(topic);
                let call = call.set_notification_types(Some(events));
                call.send()
                    .await
                    .called("autoscaling:PutNotificationConfiguration")?;
            }
            Self::LoadBalancer(name) => {
                let call = scaling
                    .attach_load_balancers()
                    .auto_scaling_group_name(group)
                    .load_balancer_names(name);
                call.send()
                    .await
                    .called("autoscaling:AttachLoadBalancers")?;
            }
            Self::Metrics(names) => {
                let call = scaling
                    .enable_metrics_collection()
                    .auto_scaling_group_name(group)
                    .granularity("1Minute");
                call.set_metrics(Some(names))
                    .send()
                    .await
                    .called("autoscaling:EnableMetricsCollection")?;
            }
            _ => {}
        }
        Ok(())
    }
}

/// Puts on a group those settings that take a call of their own. It is safe to repeat.
pub(crate) async fn attach(
    aws: &Account,
    group: &str,
    settings: &[GroupSetting],
) -> Result<(), Fault> {
    let mut processes = Vec::new();
    for setting in settings {
        match setting {
            GroupSetting::Suspended(process) => processes.push(process.clone()),
            other => Box::pin(other.attach_to(aws, group)).await?,
        }
    }
    if !processes.is_empty() {
        let call = aws
            .scaling
            .suspend_processes()
            .auto_scaling_group_name(group)
            .set_scaling_processes(Some(processes));
        call.send().await.called("autoscaling:SuspendProcesses")?;
    }
    Ok(())
}

/// Reads a group and all that hangs on it. One that is gone has nothing.
pub(crate) async fn read(aws: &Account, name: &str) -> Result<SortedSettings, Fault> {
    let scaling = &aws.scaling;
    let mut reading = SortedSettings::default();
    let reply = scaling
        .describe_auto_scaling_groups()
        .auto_scaling_group_names(name)
        .send()
        .await;
    let reply = reply.called("autoscaling:DescribeAutoScalingGroups")?;
    let Some(group) = reply.auto_scaling_groups().first() else {
        return Ok(reading);
    };
    let is_managed = group
        .tags()
        .iter()
        .any(|tag| tag.key() == Some(tags::NODEGROUP));
    reading.add_attached(group);
    // Under a managed node group these are EKS's, which gives them to each of its groups.
    if !is_managed {
        reading.add_fields(group);
    }

    let hooks = scaling
        .describe_lifecycle_hooks()
        .auto_scaling_group_name(name)
        .send()
        .await;
    let hooks = reading.unless_denied(hooks.called("autoscaling:DescribeLifecycleHooks"))?;
    let all = tags::collect(group.tags().iter().map(|tag| (tag.key(), tag.value())));
    let is_users =
        |name: &str| !(is_managed && EKS_HOOKS.contains(&name) || hooks::is_claimed(&all, name));
    let hooks = hooks.iter().flat_map(|reply| reply.lifecycle_hooks());
    let hooks =
        Vec::from_iter(hooks.filter(|hook| hook.lifecycle_hook_name().is_some_and(is_users)));
    reading.carried.extend(
        hooks
            .iter()
            .copied()
            .filter_map(hook)
            .map(GroupSetting::Hook),
    );
    reading
        .hooks
        .extend(hooks.into_iter().filter_map(hooks::read));

    // Both of these set one group's size, which remuda divides between zones and must choose the victims of.
    let pages = scaling
        .describe_policies()
        .auto_scaling_group_name(name)
        .into_paginator();
    let policies = pages
        .items()
        .send()
        .try_collect()
        .await
        .called("autoscaling:DescribePolicies");
    let policies = reading.unless_denied(policies)?.unwrap_or_default();
    reading.lost.extend(
        policies
            .iter()
            .filter_map(|policy| Some(setting("scaling policy", policy.policy_name()?))),
    );
    let pages = scaling
        .describe_scheduled_actions()
        .auto_scaling_group_name(name)
        .into_paginator();
    let actions = pages
        .items()
        .send()
        .try_collect()
        .await
        .called("autoscaling:DescribeScheduledActions");
    let mut actions = reading.unless_denied(actions)?.unwrap_or_default();
    actions.retain(|action| !is_managed || action.scheduled_action_name() != Some(EKS_SCALE_DOWN));
    reading.lost.extend(
        actions.iter().filter_map(|action| {
            Some(setting("scheduled action", action.scheduled_action_name()?))
        }),
    );

    Box::pin(reading.add_notifications(aws, name)).await?;
    Ok(reading)
}

fn hook(hook: &LifecycleHook) -> Option<Hook> {
    Some(Hook {
        name: non_empty(hook.lifecycle_hook_name())?,
        transition: non_empty(hook.lifecycle_transition()),
        target: non_empty(hook.notification_target_arn()),
        role: non_empty(hook.role_arn()),
        metadata: non_empty(hook.notification_metadata()),
        timeout_seconds: hook.heartbeat_timeout(),
        default_result: non_empty(hook.default_result()),
    })
}

impl SortedSettings {
    fn unless_denied<T>(&mut self, reply: Result<T, CallError>) -> Result<Option<T>, Fault> {
        match reply {
            Err(failure) if failure.cause == CallCause::Denied => {
                self.denied.push(failure.action);
                Ok(None)
            }
            reply => Ok(Some(reply?)),
        }
    }

    async fn add_notifications(&mut self, aws: &Account, name: &str) -> Result<(), Fault> {
        let call = aws
            .scaling_for_rare_calls()
            .describe_notification_configurations();
        let pages = call.auto_scaling_group_names(name).into_paginator();
        let all = match pages
            .items()
            .send()
            .try_collect()
            .await
            .called("autoscaling:DescribeNotificationConfigurations")
        {
            Err(failure) if aws.lacks_call(&failure) => Vec::new(),
            reply => self.unless_denied(reply)?.unwrap_or_default(),
        };
        for topic in BTreeSet::from_iter(
            all.iter()
                .filter_map(|configuration| configuration.topic_arn()),
        ) {
            let events = all
                .iter()
                .filter(|configuration| configuration.topic_arn() == Some(topic));
            let events = BTreeSet::from_iter(
                events.filter_map(|configuration| non_empty(configuration.notification_type())),
            );
            self.carried.push(GroupSetting::Notification {
                topic: topic.to_owned(),
                events: Vec::from_iter(events),
            });
        }
        Ok(())
    }

    fn add_attached(&mut self, group: &AutoScalingGroup) {
        self.carried.extend(
            group
                .load_balancer_names()
                .iter()
                .cloned()
                .map(GroupSetting::LoadBalancer),
        );
        let sources = group
            .traffic_sources()
            .iter()
            .filter(|identifier| !matches!(identifier.r#type(), Some("elb" | "elbv2")));
        self.lost.extend(sources.filter_map(|identifier| {
            Some(setting(
                "VPC Lattice target group",
                identifier.identifier()?,
            ))
        }));
        let warm = group
            .warm_pool_configuration()
            .map(|pool| pool.min_size().unwrap_or(0));
        self.lost
            .extend(warm.map(|min| setting(WARM_POOL, format!("at least {min}"))));
        // It passes over machines that are protected from scale-in. `upkeep.maxNodeAge` drains them instead.
        let lifetime = group.max_instance_lifetime().filter(|seconds| *seconds > 0);
        self.lost.extend(
            lifetime.map(|seconds| setting("max instance lifetime", format!("{seconds}s"))),
        );

        for process in group
            .suspended_processes()
            .iter()
            .filter_map(|process| process.process_name())
        {
            match process {
                REBALANCE => {}
                _ if VITAL_PROCESSES.contains(&process) => {
                    self.lost.push(setting("suspended process", process))
                }
                _ => self
                    .carried
                    .push(GroupSetting::Suspended(process.to_owned())),
            }
        }
        let mut all = tags::collect(group.tags().iter().map(|tag| (tag.key(), tag.value())));
        let set_by_pool = marks(&all);
        all.retain(|key, _| is_for_controllers(key) && !set_by_pool.contains(&mark(key)));
        self.carried.extend(
            all.into_iter()
                .map(|(key, value)| GroupSetting::Tag(key, value)),
        );
    }

    fn add_fields(&mut self, group: &AutoScalingGroup) {
        use GroupSetting::*;
        let kind = non_empty(group.health_check_type()).unwrap_or_else(|| "EC2".to_owned());
        let grace_seconds = group
            .health_check_grace_period()
            .filter(|seconds| *seconds > 0);
        let metrics = BTreeSet::from_iter(
            group
                .enabled_metrics()
                .iter()
                .filter_map(|metric| non_empty(metric.metric())),
        );
        let policies = group.termination_policies();
        let maintenance = group.instance_maintenance_policy();
        let min_percent = maintenance
            .and_then(|policy| policy.min_healthy_percentage())
            .filter(|percent| *percent >= 0);
        let max_percent = maintenance
            .and_then(|policy| policy.max_healthy_percentage())
            .filter(|percent| *percent >= 0);
        let set = [
            (kind != "EC2" || grace_seconds.is_some_and(|seconds| seconds != USUAL_GRACE))
                .then_some(HealthCheck {
                    kind,
                    grace_seconds,
                }),
            (!metrics.is_empty()).then(|| Metrics(Vec::from_iter(metrics))),
            group
                .default_cooldown()
                .filter(|seconds| *seconds != DEFAULT_COOLDOWN)
                .map(Cooldown),
            group
                .default_instance_warmup()
                .filter(|seconds| *seconds >= 0)
                .map(Warmup),
            policies
                .iter()
                .any(|name| name != "Default")
                .then(|| TerminationPolicies(policies.to_vec())),
            min_percent.or(max_percent).map(|_| Maintenance {
                min_percent,
                max_percent,
            }),
            non_empty(group.placement_group()).map(PlacementGroup),
            (group.capacity_rebalance() == Some(true)).then_some(CapacityRebalance),
        ];
        self.carried.extend(set.into_iter().flatten());
        let role = non_empty(group.service_linked_role_arn())
            .filter(|arn| !arn.ends_with("/AWSServiceRoleForAutoScaling"));
        self.lost
            .extend(role.map(|arn| setting("service-linked role", arn)));
        self.lost.extend(fields::unknown(group, KNOWN));
    }
}

/// Whether a tag is in Kubernetes' domains, and is neither the cluster's nor one that follows from a pool's fields.
fn is_for_controllers(key: &str) -> bool {
    match key
        .strip_prefix(AUTOSCALER)
        .and_then(|rest| rest.strip_prefix('/'))
    {
        Some(rest) => [
            "node-template/resources/",
            "node-template/autoscaling-options/",
        ]
        .iter()
        .any(|prefix| rest.starts_with(prefix)),
        None => {
            key.starts_with("k8s.io/")
                || key.starts_with("kubernetes.io/") && !key.starts_with("kubernetes.io/cluster/")
        }
    }
}
