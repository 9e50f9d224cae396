//! Reads how machines stand in their groups' target groups, and takes them out and back.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Instant;

use aws_sdk_elasticloadbalancingv2::types::{
    TargetDescription, TargetHealthDescription, TargetHealthReasonEnum as Reason,
    TargetHealthStateEnum as State,
};
use remuda_model::cloud::Machine;
use remuda_model::ids::GroupId;
use remuda_model::targets::{Target, TargetHealth, TargetStatus, TargetStep};
use remuda_provider::Fault;

use crate::clock::LONGEST_LAG;
use crate::facts::{mark, marks};
use crate::fault::{Called, one_line};
use crate::scaling_group::{self, ScalingGroup};
use crate::session::Session;
use crate::settings::group::HEALTH_CHECK;

const NO_GROUP: &str = "TargetGroupNotFound";

/// The target groups of a Fleet's machines.
pub(crate) struct Targets {
    session: Arc<Session>,
    /// This process's own writes, oldest first, for replies that do not show them yet.
    recent: Vec<(Instant, TargetStep)>,
}

impl Targets {
    pub(crate) fn new(session: Arc<Session>) -> Targets {
        Targets {
            session,
            recent: Vec::new(),
        }
    }

    /// Gives machines their targets: in an `own` group those that its pool has attached, and in the `others` all.
    pub(crate) async fn amend(
        &mut self,
        machines: &mut [Machine],
        own: &[ScalingGroup],
        others: &[ScalingGroup],
    ) -> Result<(), Fault> {
        self.recent.retain(|(at, _)| at.elapsed() < LONGEST_LAG);
        let mut read: BTreeMap<&str, Option<Vec<TargetHealthDescription>>> = BTreeMap::new();
        let groups = own
            .iter()
            .map(|group| (group, Some(marks(&group.setup.tags))))
            .chain(others.iter().map(|group| (group, None)));
        for (group, set_by_pool) in groups.filter(|(group, _)| !group.members.is_empty()) {
            let id = group.id();
            let checked_by = self.is_checked(group).then(|| group.name.as_str().into());
            let is_known = |arn: &&String| {
                set_by_pool
                    .as_ref()
                    .is_none_or(|marks| marks.contains(&mark(arn)))
            };
            for arn in group.setup.target_groups.iter().filter(is_known) {
                if !read.contains_key(arn.as_str()) {
                    read.insert(arn, self.describe(arn).await?);
                }
                let Some(Some(described)) = read.get(arn.as_str()) else {
                    continue;
                };
                for machine in machines
                    .iter_mut()
                    .filter(|machine| machine.group.as_ref() == Some(&id))
                {
                    machine.targets.extend(statuses(
                        arn,
                        &machine.id,
                        described,
                        checked_by.as_ref(),
                    ));
                }
            }
        }
        for (_, step) in &self.recent {
            machines
                .iter_mut()
                .for_each(|machine| step.lay_over(&mut machine.targets));
        }
        Ok(())
    }

    pub(crate) async fn perform(&mut self, step: &TargetStep) -> Result<(), Fault> {
        let aws = &self.session.aws;
        match step {
            TargetStep::Deregister { targets, suspend } => {
                for group in suspend {
                    self.session.suspensions.note(group, None);
                    let call = aws
                        .scaling
                        .suspend_processes()
                        .auto_scaling_group_name(group);
                    call.scaling_processes(HEALTH_CHECK)
                        .send()
                        .await
                        .called("autoscaling:SuspendProcesses")?;
                }
                // One at a time, as a machine that has just ended fails a whole call.
                for target in targets {
                    let call = aws
                        .balancing
                        .deregister_targets()
                        .target_group_arn(&target.target_group);
                    let reply = call.targets(description(target)).send().await;
                    reply.called_unless(
                        "elasticloadbalancing:DeregisterTargets",
                        &[NO_GROUP, "InvalidTarget"],
                    )?;
                }
            }
            TargetStep::Register { targets } => {
                for target in targets {
                    let call = aws
                        .balancing
                        .register_targets()
                        .target_group_arn(&target.target_group);
                    let reply = call.targets(description(target)).send().await;
                    reply.called_unless(
                        "elasticloadbalancing:RegisterTargets",
                        &[NO_GROUP, "InvalidTarget"],
                    )?;
                }
            }
            TargetStep::ResumeHealthChecks { group } => {
                if scaling_group::by_name(aws, &[group])
                    .await?
                    .iter()
                    .any(|group| !group.is_deleting)
                {
                    let call = aws
                        .scaling
                        .resume_processes()
                        .auto_scaling_group_name(group);
                    call.scaling_processes(HEALTH_CHECK)
                        .send()
                        .await
                        .called("autoscaling:ResumeProcesses")?;
                }
                self.session.suspensions.note(group, Some(Instant::now()));
            }
        }
        self.recent.push((Instant::now(), step.clone()));
        Ok(())
    }

    /// Whether the group replaces a member that its load balancer does not call healthy.
    fn is_checked(&self, group: &ScalingGroup) -> bool {
        let is_suspended = group
            .extras
            .suspended
            .iter()
            .any(|process| process == HEALTH_CHECK);
        group.extras.checks_targets
            && (!is_suspended || self.session.suspensions.is_ours(&group.name))
    }

    /// `None` if the target group has been deleted.
    async fn describe(&self, arn: &str) -> Result<Option<Vec<TargetHealthDescription>>, Fault> {
        let reply = self
            .session
            .aws
            .balancing
            .describe_target_health()
            .target_group_arn(arn)
            .send()
            .await;
        let reply =
            reply.called_unless("elasticloadbalancing:DescribeTargetHealth", &[NO_GROUP])?;
        Ok(reply.map(|output| output.target_health_descriptions.unwrap_or_default()))
    }
}

fn description(target: &Target) -> TargetDescription {
    TargetDescription::builder()
        .id(&target.machine)
        .set_port(target.port.map(i32::from))
        .build()
}

/// One for each port that the machine is registered at, or else one that says that it is absent.
fn statuses(
    arn: &str,
    machine: &str,
    described: &[TargetHealthDescription],
    checked_by: Option<&GroupId>,
) -> Vec<TargetStatus> {
    let status = |port: Option<i32>, health| TargetStatus {
        target: Target {
            target_group: arn.to_owned(),
            machine: machine.into(),
            port: port.and_then(|port| port.try_into().ok()),
        },
        health,
        checked_by: checked_by.cloned(),
    };
    let own = described.iter().filter_map(|description| {
        Some((
            description
                .target()
                .filter(|description| description.id() == Some(machine))?,
            description,
        ))
    });
    let mut ports = BTreeSet::new();
    let own = own.filter(|(target, _)| ports.insert(target.port()));
    let found =
        Vec::from_iter(own.map(|(target, described)| status(target.port(), health(described))));
    if found.is_empty() {
        vec![status(None, TargetHealth::Absent)]
    } else {
        found
    }
}

fn health(described: &TargetHealthDescription) -> TargetHealth {
    let Some(health) = described.target_health() else {
        return TargetHealth::Unchecked;
    };
    match (health.state(), health.reason()) {
        (Some(State::Healthy), _) => TargetHealth::Healthy,
        (Some(State::Draining), _)
        | (_, Some(Reason::NotRegistered | Reason::DeregistrationInProgress)) => {
            TargetHealth::Absent
        }
        // A target is also not in use where its load balancer lacks the zone.
        (Some(State::Unused | State::Unavailable) | None, reason)
            if !matches!(reason, Some(Reason::InvalidState | Reason::NotInUse)) =>
        {
            TargetHealth::Unchecked
        }
        (state, _) => {
            let words = health
                .description()
                .or(state.map(State::as_str))
                .unwrap_or_default();
            TargetHealth::Unhealthy(one_line(words.trim_end_matches('.')))
        }
    }
}

#[cfg(test)]
mod tests {
    use aws_sdk_elasticloadbalancingv2::types as sdk;

    use super::*;

    #[test]
    fn only_a_target_that_is_checked_can_be_unhealthy() {
        let unhealthy = |state: &str| TargetHealth::Unhealthy(state.to_owned());
        for (state, reason, expected) in [
            ("healthy", None, TargetHealth::Healthy),
            (
                "initial",
                Some("Elb.InitialHealthChecking"),
                unhealthy("initial"),
            ),
            ("unhealthy", Some("Target.Timeout"), unhealthy("unhealthy")),
            ("unused", Some("Target.InvalidState"), unhealthy("unused")),
            ("unused", Some("Target.NotInUse"), unhealthy("unused")),
            (
                "unavailable",
                Some("Target.HealthCheckDisabled"),
                TargetHealth::Unchecked,
            ),
            ("unused", Some("Target.NotRegistered"), TargetHealth::Absent),
            (
                "draining",
                Some("Target.DeregistrationInProgress"),
                TargetHealth::Absent,
            ),
        ] {
            let said = sdk::TargetHealth::builder()
                .state(state.into())
                .set_reason(reason.map(Into::into))
                .build();
            assert_eq!(
                health(
                    &TargetHealthDescription::builder()
                        .target_health(said)
                        .build()
                ),
                expected,
                "{state}"
            );
        }
    }
}
