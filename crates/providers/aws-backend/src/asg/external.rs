//! Groups that another controller manages, in which remuda does what that one cannot.

use aws_sdk_eks::types::{Nodegroup, NodegroupStatus};
use remuda_aws::scaling_groups::{CloudGroup, GroupName};
use remuda_provider::Fault;

use super::Asg;
use crate::clock::now;
use crate::convert::unsigned;
use crate::scaling_group::listing::machines;
use crate::scaling_group::{GroupSize, ScalingGroup};
use crate::{instances, nodegroup};

impl Asg {
    /// A group, with its machines.
    pub(crate) async fn read_external(
        &mut self,
        name: &GroupName,
    ) -> Result<Option<CloudGroup>, Fault> {
        let Some((group, nodegroup)) = self.find_external(name).await? else {
            return Ok(None);
        };
        let instances = instances::of_group(&self.session.aws, &group.name).await?;
        let instances = instances
            .into_iter()
            .map(|instance| (instance.id.clone(), instance))
            .collect();
        let GroupSize { min, desired, max } = group.size;
        let mut machines = machines(&[group], &[], &instances, now());
        machines
            .iter_mut()
            .for_each(|machine| machine.terminating |= self.recent.has_terminated(&machine.id));
        let group = CloudGroup {
            min,
            desired,
            max,
            machines,
            ..CloudGroup::default()
        };
        Ok(Some(nodegroup.iter().fold(group, with_nodegroup)))
    }

    /// Raises its size, or gives up launches.
    pub(crate) async fn resize_external(
        &mut self,
        name: &GroupName,
        from: u32,
        to: u32,
    ) -> Result<(), Fault> {
        let (mut group, _) = self
            .find_external(name)
            .await?
            .ok_or_else(|| absent(name))?;
        if to < from {
            self.cancel_launches(&group.name, from, to).await
        } else {
            self.raise(&mut group, from, to).await
        }
    }

    /// Terminates one of its members.
    pub(crate) async fn terminate_external(
        &mut self,
        name: &GroupName,
        machine: &str,
    ) -> Result<(), Fault> {
        let (group, _) = self
            .find_external(name)
            .await?
            .ok_or_else(|| absent(name))?;
        if group.members.iter().all(|member| member.id != machine) {
            return Ok(());
        }
        self.remove(machine, Some(&group.name)).await
    }

    /// With the node group above it, if it has one.
    async fn find_external(
        &mut self,
        name: &GroupName,
    ) -> Result<Option<(ScalingGroup, Option<Nodegroup>)>, Fault> {
        let (name, nodegroup) = match name {
            GroupName::Own(name) => (Some(name.clone()), None),
            GroupName::Managed(name) => {
                let nodegroup = nodegroup::describe_in_full(&self.session, name).await?;
                let read = nodegroup
                    .as_ref()
                    .map(nodegroup::Nodegroup::read)
                    .transpose()?;
                (
                    read.and_then(|nodegroup| nodegroup.scaling_group),
                    nodegroup,
                )
            }
        };
        let Some(name) = name else { return Ok(None) };
        self.treat_as_owned(&name);
        Ok(self.read(&name).await?.map(|group| (group, nodegroup)))
    }
}

fn absent(name: &GroupName) -> Fault {
    let (GroupName::Own(name) | GroupName::Managed(name)) = name;
    Fault::Conflict(format!("AWS has no group {name}"))
}

/// Adds what EKS has stored of the node group above a scaling group.
fn with_nodegroup(group: CloudGroup, nodegroup: &Nodegroup) -> CloudGroup {
    let sizes = nodegroup.scaling_config();
    CloudGroup {
        desired_on_file: sizes.and_then(|config| unsigned(config.desired_size)),
        range_on_file: sizes
            .and_then(|config| unsigned(config.min_size).zip(unsigned(config.max_size))),
        is_impaired: nodegroup.status == Some(NodegroupStatus::Degraded)
            || nodegroup.taints().iter().any(|taint| taint.value.is_none()),
        ..group
    }
}
