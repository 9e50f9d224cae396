//! Groups that another controller has made, and lends remuda for what that one cannot do.

use aws_sdk_eks::types::Nodegroup;
use remuda_aws::scaling_groups::{CloudGroup, GroupName};
use remuda_provider::Fault;

use super::{Asg, Group, Size, lender, machines, now};
use crate::{eks, instances};

impl Asg {
    /// A lent group with its machines.
    pub async fn read_lent(&mut self, name: &GroupName) -> Result<Option<CloudGroup>, Fault> {
        let Some((group, nodegroup)) = self.borrow(name).await? else { return Ok(None) };
        let instances = instances::of_group(&self.session.aws, &group.name).await?;
        let instances = instances.into_iter().map(|it| (it.id.clone(), it)).collect();
        let Size { min, desired, max } = group.size;
        let mut machines = machines(&[group], &[], &instances, now());
        machines.iter_mut().for_each(|it| it.terminating |= self.recent.has_terminated(&it.id));
        let group = CloudGroup { min, desired, max, machines, ..CloudGroup::default() };
        Ok(Some(nodegroup.iter().fold(group, lender::with_file)))
    }

    /// Raises its size, or gives up launches.
    pub async fn resize_lent(&mut self, name: &GroupName, from: u32, to: u32) -> Result<(), Fault> {
        let (mut group, _) = self.borrow(name).await?.ok_or_else(|| absent(name))?;
        if to < from {
            self.cancel_launches(&group.name, from, to).await
        } else {
            self.raise(&mut group, from, to).await
        }
    }

    /// Terminates one of its members.
    pub async fn terminate_lent(&mut self, name: &GroupName, machine: &str) -> Result<(), Fault> {
        let (group, _) = self.borrow(name).await?.ok_or_else(|| absent(name))?;
        if group.members.iter().all(|member| member.id != machine) {
            return Ok(());
        }
        self.remove(machine, Some(&group.name)).await
    }

    /// With the node group above it, if it has one.
    async fn borrow(&mut self, name: &GroupName) -> Result<Option<(Group, Option<Nodegroup>)>, Fault> {
        let (name, nodegroup) = match name {
            GroupName::Own(name) => (Some(name.clone()), None),
            GroupName::Managed(name) => {
                let nodegroup = eks::describe_in_full(&self.session, name).await?;
                let read = nodegroup.as_ref().map(eks::Nodegroup::read).transpose()?;
                (read.and_then(|it| it.scaling_group), nodegroup)
            }
        };
        let Some(name) = name else { return Ok(None) };
        self.vouch_for(&name);
        Ok(self.read(&name).await?.map(|group| (group, nodegroup)))
    }
}

fn absent(name: &GroupName) -> Fault {
    let (GroupName::Own(name) | GroupName::Managed(name)) = name;
    Fault::Conflict(format!("AWS has no group {name}"))
}
