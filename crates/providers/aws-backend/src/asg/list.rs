//! One whole reading of groups and machines.

use std::collections::BTreeSet;
use std::time::{Duration, Instant, SystemTime};

use aws_sdk_autoscaling::types::{Activity, ScalingActivityStatusCode};
use remuda_model::cloud::{self, Inventory};
use remuda_model::ids::MachineId;
use remuda_provider::Fault;

use super::{Asg, setup};
use crate::clock::now;
use crate::fault::one_line;
use crate::instances::{self, Instance, Life};
use crate::scaling_group::listing::{Instances, machines, outline};
use crate::scaling_group::{self, ScalingGroup, foreign};

/// How far AWS's clock may be behind ours, and the time that a write takes.
const CLOCK_SLACK: Duration = Duration::from_secs(5);

impl Asg {
    /// Lists the Fleet's `own` groups and `owned` instances, and the `foreign` machines with their groups.
    pub(crate) async fn list(
        &mut self,
        own: &[ScalingGroup],
        owned: &[Instance],
        foreign: &[MachineId],
    ) -> Result<Inventory, Fault> {
        let instances = self.read_instances(own, owned, foreign).await?;
        let others = self.read_foreign(own, &instances).await?;
        self.named.extend(foreign.iter().cloned());

        let mut machines = machines(own, &others, &instances, now());
        for machine in &mut machines {
            machine.terminating |= self.recent.has_terminated(&machine.id);
        }
        Box::pin(self.targets.amend(&mut machines, own, &others)).await?;
        let mut groups = Vec::new();
        for group in own.iter().filter(|group| !group.is_deleting) {
            let owned = Some(setup::owned(group));
            let launch_error = self.launch_error(group).await;
            let keeps_template = group.origin() == scaling_group::GroupCreator::Adopted;
            groups.push(cloud::Group {
                owned,
                launch_error,
                keeps_template,
                ..outline(group)
            });
        }
        for group in &others {
            let settings = self.foreign.get(&group.name).cloned().unwrap_or_default();
            groups.push(cloud::Group {
                settings,
                ..outline(group)
            });
        }
        Ok(Inventory {
            groups,
            machines,
            servers: None,
        })
    }

    async fn read_instances(
        &self,
        own: &[ScalingGroup],
        owned: &[Instance],
        foreign: &[MachineId],
    ) -> Result<Instances, Fault> {
        let keyed = |instance: Instance| (instance.id.clone(), instance);
        let mut found: Instances = owned.iter().cloned().map(keyed).collect();
        // A member may have lost its tags, or have been attached by hand.
        let members = own
            .iter()
            .flat_map(|group| &group.members)
            .map(|member| member.id.as_str());
        let foreign = foreign.iter().map(MachineId::as_str);
        let rest: BTreeSet<_> = members
            .chain(foreign)
            .filter(|id| !found.contains_key(*id))
            .collect();
        let rest: Vec<&str> = rest.into_iter().collect();
        found.extend(
            instances::by_id(&self.session.aws, &rest)
                .await?
                .into_iter()
                .map(keyed),
        );
        Ok(found)
    }

    async fn read_foreign(
        &mut self,
        own: &[ScalingGroup],
        instances: &Instances,
    ) -> Result<Vec<ScalingGroup>, Fault> {
        let present = || {
            instances
                .values()
                .filter(|instance| instance.life != Life::Gone)
        };
        let names = present()
            .filter_map(Instance::group)
            .filter(|name| own.iter().all(|group| group.name != *name));
        let names = Vec::from_iter(BTreeSet::from_iter(names));
        let mut groups = Vec::new();
        for reported in scaling_group::by_name(&self.session.aws, &names).await? {
            let name = reported.name.clone();
            if self.owns(&reported) {
                return Err(Fault::Transient(format!(
                    "AWS does not list group {name} by its tags yet"
                )));
            }
            if !self.foreign.contains_key(&name) {
                let root = present()
                    .find(|instance| instance.group() == Some(&name))
                    .and_then(|instance| instance.root_device.as_deref());
                let settings =
                    Box::pin(foreign::settings(&self.session.aws, &reported, root)).await?;
                self.foreign.insert(name.clone(), settings);
            }
            groups.extend(self.recent.correct(&name, Some(reported), Instant::now()));
        }
        Ok(groups)
    }

    /// It only explains a wait that has its own deadline, so a failure to read it is no error.
    pub(super) async fn launch_error(&self, group: &ScalingGroup) -> Option<String> {
        if group.live() >= group.size.desired {
            return None;
        }
        let call = self
            .session
            .aws
            .scaling_once
            .describe_scaling_activities()
            .auto_scaling_group_name(&group.name);
        let reply = call.max_records(20).send().await.ok()?;
        latest_failure(reply.activities(), self.recent.grown_at(&group.name))
    }
}

/// Why the latest launch failed, unless that was before the group was last grown. Activities come newest first.
fn latest_failure(activities: &[Activity], grown: Option<SystemTime>) -> Option<String> {
    let latest = activities.iter().find(|activity| {
        activity
            .description()
            .is_some_and(|text| text.starts_with("Launching"))
    })?;
    let started = latest
        .start_time()
        .and_then(|time| SystemTime::try_from(*time).ok());
    let is_old = started
        .zip(grown)
        .is_some_and(|(started, grown)| started + CLOCK_SLACK < grown);
    let failed = matches!(
        latest.status_code()?,
        ScalingActivityStatusCode::Failed | ScalingActivityStatusCode::Cancelled
    );
    (failed && !is_old).then(|| one_line(latest.status_message().unwrap_or("AWS gives no reason")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_latest_launch_since_growing_can_be_the_error() {
        let at = SystemTime::UNIX_EPOCH + Duration::from_secs(1000);
        let activity = |description: &str, status: &str| {
            let activity = Activity::builder()
                .description(description)
                .status_code(status.into());
            activity
                .status_message("no capacity")
                .start_time(at.into())
                .build()
        };
        let failed = [
            activity("Terminating EC2 instance", "Successful"),
            activity("Launching a new", "Failed"),
        ];
        assert_eq!(
            latest_failure(&failed, None).as_deref(),
            Some("no capacity")
        );
        assert_eq!(latest_failure(&failed, Some(at + CLOCK_SLACK * 2)), None);
        assert_eq!(
            latest_failure(
                &[activity("Launching a new", "InProgress"), failed[1].clone()],
                None
            ),
            None
        );
    }
}
