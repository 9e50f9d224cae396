//! Writes a group's sizes. AWS has no conditional write, so each comes straight after a read.

use std::time::Instant;

use remuda_model::cloud::Launch;
use remuda_model::ids::ZoneSet;
use remuda_provider::Fault;

use super::configure::protect;
use super::{Asg, setup};
use crate::convert::signed;
use crate::facts::{self, gone};
use crate::fault::Called;
use crate::scaling_group::{GroupCreator, GroupSize, ScalingGroup};
use crate::tags;

impl Asg {
    pub(super) async fn grow(
        &mut self,
        launch: &Launch,
        zone: &ZoneSet,
        from: u32,
        to: u32,
    ) -> Result<(), Fault> {
        let mut name = self
            .session
            .owner
            .group_name(&launch.pool, &launch.generation.name, zone);
        let mut found = self.read(&name).await?;
        if found.is_none() {
            // An adopted group has a name of its own.
            let is_it = |group: &ScalingGroup| {
                group.tag(tags::ZONE) == *zone && facts::holds(&setup::owned(group), launch)
            };
            found = self
                .read_own()
                .await?
                .into_iter()
                .find(|group| !group.is_deleting && is_it(group));
            name = found.as_ref().map_or(name, |group| group.name.clone());
        }
        let mut group = match found {
            None if from > 0 => return Err(gone(&name)),
            None => {
                Box::pin(self.create(&name, launch, zone, to)).await?;
                self.read_resizable(&name).await?
            }
            Some(group) if group.is_deleting => {
                return Err(Fault::Transient(format!(
                    "AWS is still deleting an earlier group {name}"
                )));
            }
            Some(mut group) => {
                self.check_owned(&group)?;
                check_desired(&group.name, group.size, from)?;
                if setup::stamp(&group) == launch.stamp() {
                    group
                } else {
                    Box::pin(self.reconfigure(&mut group, launch)).await?;
                    self.read_resizable(&name).await?
                }
            }
        };
        self.raise(&mut group, from, to).await
    }

    /// Raises the size of a group that has just been read, and its maximum if need be.
    pub(crate) async fn raise(
        &mut self,
        group: &mut ScalingGroup,
        from: u32,
        to: u32,
    ) -> Result<(), Fault> {
        check_desired(&group.name, group.size, from)?;
        if to <= from {
            return Ok(());
        }
        if group.reported_desired > to {
            // It looks like our own write lagging, but an autoscaler may have set that size again.
            return Err(Fault::Transient(format!(
                "AWS does not show the latest size of group {} yet",
                group.name
            )));
        }
        let size = GroupSize {
            desired: to,
            max: group.size.max.max(to),
            ..group.size
        };
        self.resize(group, size).await
    }

    pub(crate) async fn bound(&mut self, name: &str, min: u32, max: u32) -> Result<(), Fault> {
        let mut group = self.read_resizable(name).await?;
        let desired = group.size.desired;
        self.resize(
            &mut group,
            GroupSize {
                min: min.min(desired),
                desired,
                max: max.max(desired),
            },
        )
        .await
    }

    pub(crate) async fn cancel_launches(
        &mut self,
        name: &str,
        from: u32,
        to: u32,
    ) -> Result<(), Fault> {
        let mut group = self.read_resizable(name).await?;
        check_desired(&group.name, group.size, from)?;
        if group.live() > to {
            return Err(Fault::Conflict(format!(
                "group {name} has {} machines now, more than {to}",
                group.live()
            )));
        }
        let size = GroupSize {
            min: group.size.min.min(to),
            desired: from.min(to),
            ..group.size
        };
        // If a launch succeeds just now, AWS would end a machine of its own choice.
        let exposed = if group.origin() == GroupCreator::Managed || self.managed.contains(name) {
            group.exposed()
        } else {
            Vec::new()
        };
        protect(&self.session.aws, name, &exposed, true).await?;
        self.resize(&mut group, size).await?;
        if !exposed.is_empty()
            && self
                .read(name)
                .await?
                .is_some_and(|group| group.live() <= to)
        {
            protect(&self.session.aws, name, &exposed, false).await?;
        }
        Ok(())
    }

    /// One of the Fleet's groups, or one that it is taking over.
    async fn read_resizable(&mut self, name: &str) -> Result<ScalingGroup, Fault> {
        let group = self
            .read(name)
            .await?
            .filter(|group| !group.is_deleting)
            .ok_or_else(|| gone(name))?;
        if !self.foreign.contains_key(name) {
            self.check_owned(&group)?;
        }
        Ok(group)
    }

    /// Writes only the sizes that differ, so that changing a bound never writes the desired size.
    pub(super) async fn resize(
        &mut self,
        group: &mut ScalingGroup,
        size: GroupSize,
    ) -> Result<(), Fault> {
        let scaling = &self.session.aws.scaling_once;
        let before = group.size;
        let changed = |old: u32, new: u32| (old != new).then_some(signed(new));
        let desired = changed(before.desired, size.desired);
        match (changed(before.min, size.min), changed(before.max, size.max)) {
            (None, None) if desired.is_none() => return Ok(()),
            (None, None) => {
                let call = scaling
                    .set_desired_capacity()
                    .auto_scaling_group_name(&group.name);
                call.set_desired_capacity(desired)
                    .send()
                    .await
                    .called("autoscaling:SetDesiredCapacity")?;
            }
            (min, max) => {
                // With a mix restated, AWS would check the template, whose image or key pair may be long gone.
                let call = scaling
                    .update_auto_scaling_group()
                    .auto_scaling_group_name(&group.name);
                let call = call
                    .set_min_size(min)
                    .set_max_size(max)
                    .set_desired_capacity(desired);
                call.send()
                    .await
                    .called("autoscaling:UpdateAutoScalingGroup")?;
            }
        }
        self.note_size(group, size).await;
        Ok(())
    }

    /// Remembers a size that was written.
    pub(super) async fn note_size(&mut self, group: &mut ScalingGroup, size: GroupSize) {
        let before = std::mem::replace(&mut group.size, size);
        self.recent.resized(group, before, Instant::now());
        // Once a read shows the write, a return to the old size is known to be someone else's doing.
        // If this read fails, a later one does the same.
        let _ = self.read(&group.name).await;
    }
}

/// Is a conflict if a group's size is not the one that a step was decided on.
pub(crate) fn check_desired(group: &str, size: GroupSize, expected: u32) -> Result<(), Fault> {
    match size.desired {
        desired if desired == expected => Ok(()),
        desired => Err(Fault::Conflict(format!(
            "the size of group {group} is {desired} now, not {expected}"
        ))),
    }
}
