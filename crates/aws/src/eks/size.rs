//! Grows and shrinks a node group through the Auto Scaling group under it.
//!
//! An update at EKS takes effect some time later, when a desired size in it could undo an autoscaler's write or a
//! removal. So EKS is told only the bounds, and copies the desired size by itself.

use remuda_core::cloud::Launch;
use remuda_engine::Fault;

use super::configure::stamp;
use super::group::{Nodegroup, Status};
use super::update::Change;
use super::{Eks, Managed, name_in};
use crate::asg::{Size, check_desired};
use crate::facts::{self, gone};

impl Eks<'_> {
    pub(super) async fn grow(&mut self, launch: &Launch, span: &str, from: u32, to: u32) -> Result<(), Fault> {
        let own = self.read_own().await?;
        let Some(group) = own.iter().find(|it| it.owned().zone == span && facts::holds(&it.owned(), launch)) else {
            if from > 0 {
                return Err(gone(&format!("of pool {} in {span}", launch.pool)));
            }
            return Box::pin(self.create(launch, span, to, &own)).await;
        };
        if group.status == Status::Creating && from == 0 {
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
        let max = (to > managed.group.stored.max).then_some(to.max(managed.size().max));
        let Managed { group, scaling: Some(scaling) } = &mut managed else {
            return self.update(&managed.group, Change::Sizes { min: None, desired: Some(to), max }).await;
        };
        self.asg.raise(scaling, from, to).await?;
        self.tell(group, None, max).await
    }

    pub(super) async fn bound(&mut self, id: &str, min: u32, max: u32) -> Result<(), Fault> {
        let managed = self.read_idle(id).await?;
        let (Size { desired, .. }, stored) = (managed.size(), managed.group.stored);
        if let Some(scaling) = &managed.scaling {
            self.asg.bound(&scaling.name, min, max).await?;
        }
        let (min, max) = (min.min(desired), max.max(desired));
        // EKS refuses bounds that leave out the size that it has stored, and a maximum of zero.
        let min = Some(min).filter(|min| *min != stored.min && *min <= stored.desired);
        let max = Some(max).filter(|max| *max != stored.max && *max >= stored.desired.max(1));
        self.tell(&managed.group, min, max).await
    }

    pub(super) async fn cancel_launches(&mut self, id: &str, from: u32, to: u32) -> Result<(), Fault> {
        let Managed { group, scaling } = self.read_idle(id).await?;
        let Some(scaling) = scaling else {
            check_desired(id, group.stored, from)?;
            let min = (group.stored.min > to).then_some(to);
            return self.update(&group, Change::Sizes { min, desired: Some(to.min(from)), max: None }).await;
        };
        self.asg.cancel_launches(&scaling.name, from, to).await?;
        self.tell(&group, (group.stored.min > to).then_some(to), None).await
    }

    /// Removes a machine of one of the Fleet's groups, or of one that it is taking over.
    pub(super) async fn remove(&mut self, machine: &str, id: Option<&str>) -> Result<(), Fault> {
        let Some(group) = self.read(name_in(id.unwrap_or_default())).await? else {
            return self.asg.remove(machine, None).await;
        };
        let Managed { group, scaling } = self.with_scaling(group).await?;
        let holder = scaling.filter(|it| it.members.iter().any(|member| member.id == machine && member.is_live()));
        let is_allowed = self.owns(&group) || self.asg.was_asked_for(machine);
        // A minimum left at EKS would launch the machine again. One update serves all the removals to come.
        if is_allowed && holder.is_some_and(|scaling| group.stored.min >= scaling.size.desired.max(1)) {
            self.tell(&group, Some(0), None).await?;
        }
        self.asg.remove(machine, group.scaling_group.as_deref()).await
    }

    /// Tells EKS new bounds, unless it is busy. The group underneath has them either way, and EKS copies them in time.
    async fn tell(&mut self, group: &Nodegroup, min: Option<u32>, max: Option<u32>) -> Result<(), Fault> {
        if (min, max) == (None, None) || group.status != Status::Ready {
            return Ok(());
        }
        match self.update(group, Change::Sizes { min, desired: None, max }).await {
            Err(Fault::Conflict(_)) => Ok(()),
            other => other,
        }
    }
}
