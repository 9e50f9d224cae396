//! A group that another tool owns, for the length of a roll.

use remuda_model::targets::TargetStep;
use remuda_provider::{Fault, GroupNow};
use serde::{Deserialize, Serialize};

use super::Asg;
use super::configure::{protect, resume, suspend_rebalancing};
use crate::clock::now;
use crate::fault::Called;
use crate::instances;
use crate::scaling_group::listing::machines;
use crate::scaling_group::{GroupSize, ScalingGroup};
use crate::settings::group::{HEALTH_CHECK, REBALANCE};

const REFRESHING: [&str; 5] = [
    "Pending",
    "InProgress",
    "Cancelling",
    "RollbackInProgress",
    "Baking",
];

/// A group as a roll found it. It is stored in clusters: rename nothing.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Original {
    pub region: String,
    pub name: String,
    pub min: u32,
    pub max: u32,
    pub suspended: Vec<String>,
    /// The members that were protected from scale-in. `None` if every new one is.
    pub protected: Option<Vec<String>>,
    /// How many machines the roll has asked for and not made up for by a removal.
    #[serde(skip)]
    pub surge: u32,
}

impl Original {
    pub(crate) fn of(region: &str, group: &ScalingGroup) -> Original {
        let protected = group.members.iter().filter(|member| member.is_protected);
        Original {
            region: region.to_owned(),
            surge: 0,
            name: group.name.clone(),
            min: group.size.min,
            max: group.size.max,
            suspended: group.extras.suspended.clone(),
            protected: (!group.setup.protects_new_members)
                .then(|| protected.map(|member| member.id.clone()).collect()),
        }
    }

    /// The range to go back to. A roll only widens it, and by no more than it needs: any other bound is a person's.
    fn range(&self, now: GroupSize) -> (u32, u32) {
        let is_own_max =
            now.max > self.max && now.max <= now.desired.max(self.max + self.surge) + 1;
        (
            now.min.max(self.min),
            if is_own_max { self.max } else { now.max },
        )
    }
}

impl Asg {
    async fn borrowed(&mut self, original: &Original) -> Result<ScalingGroup, Fault> {
        let name = &original.name;
        self.treat_as_owned(name);
        if original
            .suspended
            .iter()
            .all(|process| process != HEALTH_CHECK)
        {
            self.session.suspensions.note(name, None);
        }
        let gone = || {
            Fault::Fatal(format!(
                "AWS has no group {name} in {}; check AWS_PROFILE",
                original.region
            ))
        };
        self.read(name).await?.ok_or_else(gone)
    }

    pub(crate) async fn is_refreshing(&self, name: &str) -> Result<bool, Fault> {
        let aws = &self.session.aws;
        let call = aws
            .scaling_for_rare_calls()
            .describe_instance_refreshes()
            .auto_scaling_group_name(name);
        let reply = match call
            .send()
            .await
            .called("autoscaling:DescribeInstanceRefreshes")
        {
            Err(failure) if aws.lacks_call(&failure) => return Ok(false),
            reply => reply?,
        };
        let mut statuses = reply
            .instance_refreshes()
            .iter()
            .filter_map(|refresh| refresh.status());
        Ok(statuses.any(|status| REFRESHING.contains(&status.as_str())))
    }

    /// The group, once nothing but the roll takes machines from it.
    async fn quiet(&mut self, original: &Original) -> Result<ScalingGroup, Fault> {
        if self.is_refreshing(&original.name).await? {
            return Err(Fault::Fatal(format!(
                "an instance refresh of group {} has begun; let it finish, or cancel it",
                original.name
            )));
        }
        let mut group = self.borrowed(original).await?;
        suspend_rebalancing(&self.session.aws, &mut group).await?;
        Ok(group)
    }

    pub(crate) async fn read_borrowed(&mut self, original: &Original) -> Result<GroupNow, Fault> {
        let mut group = self.borrowed(original).await?;
        // One on standby fills no part of the size, and is no successor.
        group
            .members
            .retain(|member| member.stage != crate::scaling_group::LifecycleState::Aside);
        let ids = Vec::from_iter(group.members.iter().map(|member| member.id.as_str()));
        let instances = instances::by_id(&self.session.aws, &ids).await?;
        let instances = instances
            .into_iter()
            .map(|instance| (instance.id.clone(), instance))
            .collect();
        let own = std::slice::from_ref(&group);
        let mut machines = machines(own, &[], &instances, now());
        machines
            .iter_mut()
            .for_each(|machine| machine.terminating |= self.recent.has_terminated(&machine.id));
        Box::pin(self.targets.amend(&mut machines, &[], own)).await?;
        Ok(GroupNow {
            desired: group.size.desired,
            machines,
            launch_error: self.launch_error(&group).await,
        })
    }

    pub(crate) async fn resize_borrowed(
        &mut self,
        original: &Original,
        from: u32,
        to: u32,
    ) -> Result<(), Fault> {
        let mut group = self.quiet(original).await?;
        if to < from {
            self.cancel_launches(&original.name, from, to).await
        } else {
            self.raise(&mut group, from, to).await
        }
    }

    pub(crate) async fn remove_borrowed(
        &mut self,
        original: &Original,
        machine: &str,
    ) -> Result<(), Fault> {
        let mut group = self.quiet(original).await?;
        if group.members.iter().all(|member| member.id != machine) {
            return Ok(());
        }
        // What an earlier removal has left must not add up to a maximum that passes for a person's.
        self.narrow(&mut group, original).await?;
        self.remove(machine, Some(&original.name)).await?;
        // An autoscaler must not take the raised maximum for room of its own.
        let mut group = self.borrowed(original).await?;
        self.narrow(&mut group, original).await.map(drop)
    }

    async fn narrow(
        &mut self,
        group: &mut ScalingGroup,
        original: &Original,
    ) -> Result<Option<String>, Fault> {
        let (min, max) = original.range(group.size);
        self.restore_range(group, min, max).await
    }

    pub(crate) async fn retarget(&mut self, step: &TargetStep) -> Result<(), Fault> {
        Box::pin(self.targets.perform(step)).await
    }

    pub(crate) async fn restore(&mut self, original: &Original) -> Result<Vec<String>, Fault> {
        let mut group = self.borrowed(original).await?;
        let left = self.narrow(&mut group, original).await?;
        let aws = &self.session.aws;
        if let Some(before) = &original.protected {
            let protected = group.members.iter().filter(|member| {
                member.is_protected && member.is_live() && !before.contains(&member.id)
            });
            protect(
                aws,
                &group.name,
                &Vec::from_iter(protected.map(|member| member.id.clone())),
                false,
            )
            .await?;
        }
        for process in [REBALANCE, HEALTH_CHECK] {
            if original.suspended.iter().all(|own| own != process) {
                resume(aws, &group, process).await?;
            }
        }
        Ok(left.into_iter().collect())
    }

    /// Sets a range, as far as it holds the group's size: otherwise AWS would end or launch machines of its own choice.
    /// Says so if it does not.
    pub(super) async fn restore_range(
        &mut self,
        group: &mut ScalingGroup,
        min: u32,
        max: u32,
    ) -> Result<Option<String>, Fault> {
        let desired = group.size.desired;
        let size = GroupSize {
            min: min.min(desired),
            desired,
            max: max.max(desired),
        };
        self.resize(group, size).await?;
        Ok(((size.min, size.max) != (min, max)).then(|| {
            format!(
                "group {} has {desired} machines, so its range is {} to {} and not {min} to {max}",
                group.name, size.min, size.max
            )
        }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bound_that_a_person_has_moved_in_mid_roll_stays() {
        let original = Original {
            min: 3,
            max: 10,
            surge: 2,
            ..Original::default()
        };
        let range = |min, desired, max| original.range(GroupSize { min, desired, max });
        assert_eq!(
            [range(3, 12, 12), range(3, 10, 12), range(2, 2, 10)],
            [(3, 10); 3]
        );
        assert_eq!([range(3, 12, 30), range(5, 6, 8)], [(3, 30), (5, 8)]);
    }
}
