//! Groups that another controller has made, and lends remuda for what that one cannot do.

use remuda_engine::{CloudGroup, Fault, GroupName};

use super::{Asg, Group, Size, machines, now};
use crate::{eks, instances};

impl Asg {
    /// A lent group with its machines.
    pub async fn read_lent(&mut self, name: &GroupName) -> Result<Option<CloudGroup>, Fault> {
        let Some(group) = self.borrow(name).await? else { return Ok(None) };
        let instances = instances::of_group(&self.session.aws, &group.name).await?;
        let instances = instances.into_iter().map(|it| (it.id.clone(), it)).collect();
        let Size { min, desired, max } = group.size;
        let mut machines = machines(&[group], &[], &instances, now());
        machines.iter_mut().for_each(|it| it.terminating |= self.recent.has_terminated(&it.id));
        Ok(Some(CloudGroup { min, desired, max, machines }))
    }

    /// Raises its size, or gives up launches.
    pub async fn resize_lent(&mut self, name: &GroupName, from: u32, to: u32) -> Result<(), Fault> {
        let mut group = self.borrow(name).await?.ok_or_else(|| absent(name))?;
        if to < from {
            self.cancel_launches(&group.name, from, to).await
        } else {
            self.raise(&mut group, from, to).await
        }
    }

    /// Terminates one of its members.
    pub async fn terminate_lent(&mut self, name: &GroupName, machine: &str) -> Result<(), Fault> {
        let group = self.borrow(name).await?.ok_or_else(|| absent(name))?;
        if group.members.iter().all(|member| member.id != machine) {
            return Ok(());
        }
        self.remove(machine, Some(&group.name)).await
    }

    async fn borrow(&mut self, name: &GroupName) -> Result<Option<Group>, Fault> {
        let name = match name {
            GroupName::Own(name) => Some(name.clone()),
            GroupName::Managed(name) => eks::describe(&self.session, name).await?.and_then(|it| it.scaling_group),
        };
        let Some(name) = name else { return Ok(None) };
        self.vouch_for(&name);
        self.read(&name).await
    }
}

fn absent(name: &GroupName) -> Fault {
    let (GroupName::Own(name) | GroupName::Managed(name)) = name;
    Fault::Conflict(format!("AWS has no group {name}"))
}
