//! Grows and shrinks a node group through the Auto Scaling group under it.
//!
//! An update at EKS takes effect some time later, when a desired size in it could undo an autoscaler's write or a
//! removal. So EKS is told only the bounds, and copies the desired size by itself. It may write the size that it has
//! stored along with them, so it is told only while that size is the true one.

use remuda_model::cloud::Launch;
use remuda_model::ids::ZoneSet;
use remuda_provider::Fault;

use super::configure::stamp;
use super::update::{ConfigChange, in_use};
use super::{Eks, ManagedGroup};
use crate::asg::check_desired;
use crate::facts::{self, gone};
use crate::kind::nodegroup_name;
use crate::nodegroup::{Nodegroup, NodegroupState};
use crate::scaling_group::{self, GroupSize};

impl Eks<'_> {
    pub(super) async fn grow(
        &mut self,
        launch: &Launch,
        span: &ZoneSet,
        from: u32,
        to: u32,
    ) -> Result<(), Fault> {
        let own = self.read_own().await?;
        let Some(group) = own.iter().find(|nodegroup| {
            nodegroup.owned().zone == span && facts::holds(&nodegroup.owned(), launch)
        }) else {
            if from > 0 {
                return Err(gone(&format!("of pool {} in {span}", launch.pool)));
            }
            return Box::pin(self.create(launch, span, to, &own)).await;
        };
        if group.status == NodegroupState::Creating && from == 0 {
            return Ok(());
        }
        group.check_idle()?;
        let mut managed = self.with_scaling(group.clone()).await?;
        check_desired(&group.id(), managed.size(), from)?;
        if self.discard_if_failed(&managed).await? {
            return Ok(());
        }
        // Only an empty group is configured here, since EKS taints the nodes that a group has.
        if managed.is_empty() && stamp(&managed.group, managed.scaling.as_ref()) != launch.stamp() {
            if !Box::pin(self.converge(&mut managed, launch)).await? {
                return Ok(());
            }
            managed = self.with_scaling(managed.group).await?;
        }
        if to <= from {
            return Ok(());
        }
        let ManagedGroup { group, scaling } = &mut managed;
        let scaling = scaling.as_mut().ok_or_else(|| no_scaling_group(group))?;
        // Before the size rises, as the stored one is sure to be behind it afterwards.
        let max = (to > group.stored.max).then_some(to.max(scaling.size.max));
        if self.update_bounds(group, scaling, None, max).await? {
            return Err(in_use(group));
        }
        self.asg.raise(scaling, from, to).await
    }

    pub(super) async fn bound(&mut self, id: &str, min: u32, max: u32) -> Result<(), Fault> {
        let ManagedGroup { group, scaling } = self.read_idle(id).await?;
        let scaling = scaling.ok_or_else(|| no_scaling_group(&group))?;
        self.asg.bound(&scaling.name, min, max).await?;
        let (GroupSize { desired, .. }, stored) = (scaling.size, group.stored);
        let min = Some(min.min(desired)).filter(|min| *min != stored.min);
        // EKS refuses a maximum of zero.
        let max = Some(max.max(desired)).filter(|max| *max != stored.max && *max > 0);
        self.update_bounds(&group, &scaling, min, max)
            .await
            .map(drop)
    }

    pub(super) async fn cancel_launches(
        &mut self,
        id: &str,
        from: u32,
        to: u32,
    ) -> Result<(), Fault> {
        let ManagedGroup { group, scaling } = self.read_idle(id).await?;
        let scaling = scaling.ok_or_else(|| no_scaling_group(&group))?;
        check_desired(id, scaling.size, from)?;
        self.lower_minimum(&group, &scaling, to).await?;
        self.asg.cancel_launches(&scaling.name, from, to).await
    }

    /// Removes a machine of one of the Fleet's groups, or of one that it is taking over.
    pub(super) async fn remove(&mut self, machine: &str, id: Option<&str>) -> Result<(), Fault> {
        let Some(group) = self.read(nodegroup_name(id.unwrap_or_default())).await? else {
            return self.asg.remove(machine, None).await;
        };
        let ManagedGroup { group, scaling } = self.with_scaling(group).await?;
        let holder = scaling.filter(|group| {
            group
                .members
                .iter()
                .any(|member| member.id == machine && member.is_live())
        });
        let is_allowed = self.owns(&group) || self.asg.was_asked_for(machine);
        if let Some(scaling) = holder.filter(|_| is_allowed) {
            self.lower_minimum(&group, &scaling, scaling.size.desired.saturating_sub(1))
                .await?;
        }
        self.asg
            .remove(machine, group.scaling_group.as_deref())
            .await
    }

    /// Lowers a minimum at EKS that would launch machines again. One update serves all the removals to come.
    /// Is a conflict until that update has run, as it may put back the size that it began with.
    async fn lower_minimum(
        &mut self,
        group: &Nodegroup,
        scaling: &scaling_group::ScalingGroup,
        size: u32,
    ) -> Result<(), Fault> {
        let is_in_the_way = group.stored.min > size;
        let is_updating = self.recent.updates.contains_key(&group.name)
            || is_in_the_way && group.status == NodegroupState::Updating;
        if is_updating || is_in_the_way && self.update_bounds(group, scaling, Some(0), None).await?
        {
            return Err(in_use(group));
        }
        Ok(())
    }

    /// Tells EKS new bounds if that is safe now, and returns whether it did. The group underneath has them either way,
    /// and EKS copies them in time.
    async fn update_bounds(
        &mut self,
        group: &Nodegroup,
        scaling: &scaling_group::ScalingGroup,
        min: Option<u32>,
        max: Option<u32>,
    ) -> Result<bool, Fault> {
        let is_current =
            [scaling.size.desired, scaling.reported_desired] == [group.stored.desired; 2];
        // It may refuse to update a group that has health issues, which is no reason to keep a drained machine.
        let is_idle = group.status == NodegroupState::Ready && group.issues.is_empty();
        if (min, max) == (None, None)
            || !is_current
            || !is_idle
            || self.recent.failures.contains_key(&group.name)
        {
            return Ok(false);
        }
        match self
            .update(
                group,
                ConfigChange::Sizes {
                    min,
                    desired: None,
                    max,
                },
            )
            .await
        {
            Err(Fault::Conflict(_)) => Ok(false),
            other => other.map(|()| true),
        }
    }
}

fn no_scaling_group(group: &Nodegroup) -> Fault {
    Fault::Transient(format!(
        "AWS shows no Auto Scaling group under {}",
        group.id()
    ))
}
