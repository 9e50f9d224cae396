//! Removes machines and empty groups, and says which templates are still in use.

use std::collections::BTreeSet;
use std::time::Instant;

use remuda_provider::Fault;

use super::configure::suspend_rebalancing;
use super::{Asg, setup};
use crate::account::Account;
use crate::fault::{CallCause, Called};
use crate::instances::{self, Life};
use crate::scaling_group::{GroupCreator, GroupMember, GroupSize, LifecycleState, ScalingGroup};
use crate::{inherit, tags};

impl Asg {
    pub(crate) async fn remove(&mut self, id: &str, listed_in: Option<&str>) -> Result<(), Fault> {
        if self.recent.has_terminated(id) {
            return Ok(());
        }
        let instance = instances::by_id(&self.session.aws, &[id]).await?.pop();
        if instance
            .as_ref()
            .is_some_and(|instance| instance.life != Life::Live)
        {
            return Ok(());
        }
        let tagged_in = instance.as_ref().and_then(|instance| instance.group());
        let group = match tagged_in.or(listed_in) {
            Some(name) => self.read(name).await?,
            None => None,
        };
        let member = group
            .iter()
            .flat_map(|group| &group.members)
            .find(|member| member.id == id)
            .cloned();
        if instance.is_none() && member.is_none() {
            return Ok(());
        }
        let is_ours = instance
            .as_ref()
            .is_some_and(|instance| self.session.owner.owns(&instance.tags))
            || (member.is_some() && group.as_ref().is_some_and(|group| self.owns(group)));
        if !is_ours && !self.named.contains(id) {
            return Err(Fault::Fatal(format!(
                "{id} is not this Fleet's, nor named by `replaces`, so it is left alone"
            )));
        }

        match (group, member) {
            (_, Some(member)) if member.stage == LifecycleState::Terminating => {}
            (Some(mut group), Some(member)) => {
                Box::pin(self.terminate_member(&mut group, &member)).await?
            }
            // Through EC2, a group that has it after all would launch another.
            (Some(group), None) if tagged_in.is_some() => {
                return Err(Fault::Transient(format!(
                    "group {} does not list {id} yet",
                    group.name
                )));
            }
            _ if listed_in.is_some() && tagged_in.is_none() => {
                return Err(Fault::Conflict(format!("{id} has left its group")));
            }
            _ => instances::terminate(&self.session.aws, id).await?,
        }
        self.recent.terminated(id);
        Ok(())
    }

    async fn terminate_member(
        &mut self,
        group: &mut ScalingGroup,
        member: &GroupMember,
    ) -> Result<(), Fault> {
        // Removing a chosen machine unbalances the zones, which AWS would fix by removing another.
        suspend_rebalancing(&self.session.aws, group).await?;
        let lowered = size_without(group, member);
        if let Some(size) = lowered {
            self.resize(
                group,
                GroupSize {
                    min: size.min,
                    ..group.size
                },
            )
            .await?;
        }
        let call = self
            .session
            .aws
            .scaling_once
            .terminate_instance_in_auto_scaling_group()
            .instance_id(&member.id);
        let reply = call
            .should_decrement_desired_capacity(lowered.is_some())
            .send()
            .await;
        if let Err(failure) = reply.called("autoscaling:TerminateInstanceInAutoScalingGroup") {
            if matches!(failure.cause, CallCause::Broken | CallCause::Unreachable) {
                // It may have worked. Give reads time to show that, or a repeat could decrement twice.
                tokio::time::sleep(self.session.aws.poll_interval()).await;
            }
            return Err(failure.into());
        }
        if let Some(size) = lowered {
            self.note_size(group, size).await;
        }
        Ok(())
    }

    pub(super) async fn delete_group(&mut self, name: &str) -> Result<(), Fault> {
        let Some(group) = self.read(name).await?.filter(|group| !group.is_deleting) else {
            return Ok(());
        };
        self.check_owned(&group)?;
        let aws = &self.session.aws;
        check_empty(aws, &group).await?;
        if group.origin() == GroupCreator::Adopted {
            Box::pin(inherit::preserve(
                &self.session,
                name,
                &setup::owned(&group),
            ))
            .await?;
        }
        // Without force, AWS too refuses a group that has machines.
        let call = aws
            .scaling_once
            .delete_auto_scaling_group()
            .auto_scaling_group_name(name);
        call.send()
            .await
            .called("autoscaling:DeleteAutoScalingGroup")?;
        self.recent.deleted(&group, Instant::now());
        Ok(())
    }

    /// The ids of the templates that the Fleet's groups and their members use.
    /// `None` if one of the pool's groups launches from something unknown, so that nothing is known to be unused.
    pub(crate) async fn templates(
        &mut self,
        pool: &str,
    ) -> Result<Option<BTreeSet<String>>, Fault> {
        let mut used = BTreeSet::new();
        for group in self
            .read_own()
            .await?
            .into_iter()
            .filter(|group| !group.is_deleting)
        {
            if group.setup.template.is_none() && group.tag(tags::POOL) == pool {
                return Ok(None);
            }
            used.extend(group.setup.template.map(|template| template.id));
            used.extend(
                group
                    .members
                    .into_iter()
                    .filter_map(|member| member.template_id),
            );
        }
        Ok(Some(used))
    }
}

/// Is a conflict if a group has a machine, or is to launch one.
pub(crate) async fn check_empty(aws: &Account, group: &ScalingGroup) -> Result<(), Fault> {
    let has_members = group
        .members
        .iter()
        .any(|member| member.stage != LifecycleState::Terminating);
    if group.size.desired > 0
        || has_members
        || !instances::of_group(aws, &group.name).await?.is_empty()
    {
        return Err(Fault::Conflict(format!(
            "group {} is not empty",
            group.id()
        )));
    }
    Ok(())
}

/// The group's sizes once a member is gone, or `None` if they do not count it as it is.
fn size_without(group: &ScalingGroup, member: &GroupMember) -> Option<GroupSize> {
    let surplus = group.live().saturating_sub(group.size.desired);
    let desired = group.size.desired.saturating_sub(member.weight);
    let size = GroupSize {
        min: group.size.min.min(desired),
        desired,
        max: group.size.max,
    };
    (member.is_live() && surplus < member.weight).then_some(size)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The minimum and desired size after the first member goes.
    fn after(min: u32, desired: u32, weight: u32, stages: &[LifecycleState]) -> Option<(u32, u32)> {
        let id = String::new();
        let zone = String::new();
        let member = GroupMember {
            id,
            zone,
            stage: LifecycleState::InService,
            is_protected: true,
            weight,
            template_id: None,
            launch_configuration: None,
            template_version: None,
        };
        let members = stages
            .iter()
            .map(|&stage| GroupMember {
                stage,
                ..member.clone()
            })
            .collect();
        let group = ScalingGroup {
            size: GroupSize {
                min,
                desired,
                max: 99,
            },
            members,
            ..ScalingGroup::default()
        };
        size_without(&group, &group.members[0]).map(|size| (size.min, size.desired))
    }

    #[test]
    fn the_size_drops_only_if_the_group_would_launch_again() {
        use LifecycleState::*;
        assert_eq!(after(2, 2, 1, &[InService, InService]), Some((1, 1)));
        assert_eq!(after(0, 3, 1, &[InService]), Some((0, 2)));
        assert_eq!(after(0, 1, 1, &[InService, Terminating]), Some((0, 0)));
        assert_eq!(after(0, 1, 1, &[InService, Pending]), None);
        assert_eq!(after(0, 1, 1, &[Aside, InService]), None);
        assert_eq!(after(7, 7, 4, &[InService, InService]), Some((3, 3)));
    }
}
