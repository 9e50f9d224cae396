//! One whole reading of groups and machines.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant, SystemTime};

use aws_sdk_autoscaling::types::{Activity, ScalingActivityStatusCode};
use remuda_model::cloud::{self, Inventory, Machine, zones_in};
use remuda_model::time::Time;
use remuda_provider::Fault;

use super::group::{self, Group, Size, Stage};
use super::{Asg, foreign, setup};
use crate::fault::one_line;
use crate::instances::{self, Instance, Life, provider_id};
use crate::tags;

/// How far AWS's clock may be behind ours, and the time that a write takes.
const CLOCK_SLACK: Duration = Duration::from_secs(5);

/// Instances by id.
type Instances = BTreeMap<String, Instance>;

impl Asg {
    /// Lists the Fleet's `own` groups and `owned` instances, and the `foreign` machines with their groups.
    pub async fn list(&mut self, own: &[Group], owned: &[Instance], foreign: &[String]) -> Result<Inventory, Fault> {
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
            let (owned, launch_error) = (Some(setup::owned(group)), self.launch_error(group).await);
            let keeps_template = group.origin() == super::group::Origin::Adopted;
            groups.push(cloud::Group { owned, launch_error, keeps_template, ..outline(group) });
        }
        for group in &others {
            let settings = self.foreign.get(&group.name).cloned().unwrap_or_default();
            groups.push(cloud::Group { settings, ..outline(group) });
        }
        Ok(Inventory { groups, machines, servers: None })
    }

    async fn read_instances(&self, own: &[Group], owned: &[Instance], foreign: &[String]) -> Result<Instances, Fault> {
        let keyed = |instance: Instance| (instance.id.clone(), instance);
        let mut found: Instances = owned.iter().cloned().map(keyed).collect();
        // A member may have lost its tags, or have been attached by hand.
        let members = own.iter().flat_map(|group| &group.members).map(|member| &member.id);
        let rest: BTreeSet<_> = members.chain(foreign).filter(|id| !found.contains_key(*id)).collect();
        let rest: Vec<&str> = rest.into_iter().map(String::as_str).collect();
        found.extend(instances::by_id(&self.session.aws, &rest).await?.into_iter().map(keyed));
        Ok(found)
    }

    async fn read_foreign(&mut self, own: &[Group], instances: &Instances) -> Result<Vec<Group>, Fault> {
        let present = || instances.values().filter(|instance| instance.life != Life::Gone);
        let names = present().filter_map(Instance::group).filter(|name| own.iter().all(|group| group.name != *name));
        let names = Vec::from_iter(BTreeSet::from_iter(names));
        let mut groups = Vec::new();
        for reported in group::by_name(&self.session.aws, &names).await? {
            let name = reported.name.clone();
            if self.owns(&reported) {
                return Err(Fault::Transient(format!("AWS does not list group {name} by its tags yet")));
            }
            if !self.foreign.contains_key(&name) {
                let root = present().find(|it| it.group() == Some(&name)).and_then(|it| it.root_device.as_deref());
                let settings = Box::pin(foreign::settings(&self.session.aws, &reported, root)).await?;
                self.foreign.insert(name.clone(), settings);
            }
            groups.extend(self.recent.correct(&name, Some(reported), Instant::now()));
        }
        Ok(groups)
    }

    /// It only explains a wait that has its own deadline, so a failure to read it is no error.
    async fn launch_error(&self, group: &Group) -> Option<String> {
        if group.live() >= group.size.desired {
            return None;
        }
        let call = self.session.aws.scaling_once.describe_scaling_activities().auto_scaling_group_name(&group.name);
        let reply = call.max_records(20).send().await.ok()?;
        latest_failure(reply.activities(), self.recent.grown_at(&group.name))
    }
}

/// A group's id and sizes.
pub fn outline(group: &Group) -> cloud::Group {
    let Size { min, desired, max } = group.size;
    cloud::Group { id: group.id(), min, desired, max, ..cloud::Group::default() }
}

/// The time by this computer's clock.
pub fn now() -> Time {
    Time(0) + SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()
}

/// Merges EC2's view with the groups'. Either may know of a machine, or of its end, before the other.
pub fn machines(own: &[Group], others: &[Group], instances: &Instances, now: Time) -> Vec<Machine> {
    let mut machines: BTreeMap<&str, Machine> = BTreeMap::new();
    for (id, instance) in instances.iter().filter(|(_, instance)| instance.life != Life::Gone) {
        let machine = Machine {
            id: id.clone(),
            provider_id: provider_id(&instance.zone, id),
            group: instance.group_id().or_else(|| former_group(own, instance).map(Group::id)),
            zone: instance.zone.clone(),
            launched: instance.launched,
            terminating: instance.life == Life::Terminating,
            fleet: instance.tags.get(tags::FLEET).cloned(),
            ..Machine::default()
        };
        machines.insert(id, machine);
    }
    for member in own.iter().flat_map(|group| &group.members).filter(|it| !instances.contains_key(&it.id)) {
        let (id, zone) = (member.id.clone(), member.zone.clone());
        machines.insert(
            &member.id,
            Machine { provider_id: provider_id(&zone, &id), id, zone, launched: now, ..Machine::default() },
        );
    }
    for group in own.iter().chain(others) {
        for member in &group.members {
            if let Some(machine) = machines.get_mut(member.id.as_str()) {
                machine.group = Some(group.id());
                machine.fleet = group.setup.tags.get(tags::FLEET).cloned().or(machine.fleet.take());
                machine.terminating |= member.stage == Stage::Terminating;
            }
        }
    }
    machines.into_values().collect()
}

/// The group that launched a terminating instance, by remuda's tags, in case AWS has taken its own off.
fn former_group<'a>(own: &'a [Group], instance: &Instance) -> Option<&'a Group> {
    let keys = [tags::CLUSTER_UID, tags::FLEET, tags::POOL, tags::GENERATION];
    let mut in_zone = own.iter().filter(|group| zones_in(group.tag(tags::ZONE)).any(|zone| zone == instance.zone));
    let group = in_zone.find(|group| keys.iter().all(|key| group.tag(key) == tags::value(&instance.tags, key)))?;
    (instance.life == Life::Terminating).then_some(group)
}

/// Why the latest launch failed, unless that was before the group was last grown. Activities come newest first.
fn latest_failure(activities: &[Activity], grown: Option<SystemTime>) -> Option<String> {
    let latest = activities.iter().find(|it| it.description().is_some_and(|text| text.starts_with("Launching")))?;
    let started = latest.start_time().and_then(|time| SystemTime::try_from(*time).ok());
    let is_old = started.zip(grown).is_some_and(|(started, grown)| started + CLOCK_SLACK < grown);
    let failed =
        matches!(latest.status_code()?, ScalingActivityStatusCode::Failed | ScalingActivityStatusCode::Cancelled);
    (failed && !is_old).then(|| one_line(latest.status_message().unwrap_or("AWS gives no reason")))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::asg::group::Member;

    fn instance(id: &str, life: Life) -> (String, Instance) {
        let tags = [(tags::GROUP_NAME.to_owned(), "g".to_owned())].into();
        let (id, zone) = (id.to_owned(), "a".to_owned());
        (id.clone(), Instance { id, zone, launched: Time(1), life, tags, ..Instance::default() })
    }

    fn member(id: &str, stage: Stage) -> Member {
        Member { id: id.into(), zone: "a".into(), stage, is_protected: true, weight: 1, template_id: None }
    }

    #[test]
    fn a_machine_is_listed_from_the_first_sign_of_it_until_ec2_says_that_it_is_gone() {
        let members = vec![
            member("1-only-in-group", Stage::Pending),
            member("3-held-by-a-hook", Stage::Terminating),
            member("5-gone", Stage::InService),
        ];
        let own = [Group { name: "g".into(), members, ..Group::default() }];
        let instances = Instances::from([
            instance("2-only-in-ec2", Life::Live),
            instance("3-held-by-a-hook", Life::Live),
            instance("4-left-the-group", Life::Terminating),
            instance("5-gone", Life::Gone),
        ]);
        let listed = machines(&own, &[], &instances, Time(9));
        assert!(listed.iter().all(|machine| machine.group.as_deref() == Some("g")));
        let listed: Vec<_> = listed.iter().map(|it| (&it.id[..1], it.launched.0, it.terminating)).collect();
        assert_eq!(listed, [("1", 9, false), ("2", 1, false), ("3", 1, true), ("4", 1, true)]);
    }

    #[test]
    fn without_its_group_tag_only_a_terminating_machine_is_still_the_groups() {
        let mut group = Group { name: "g".into(), ..Group::default() };
        group.setup.tags = [(tags::POOL.to_owned(), "web".to_owned()), (tags::ZONE.to_owned(), "a".to_owned())].into();
        let mut instances = Instances::from([instance("detached", Life::Live), instance("going", Life::Terminating)]);
        instances.values_mut().for_each(|instance| instance.tags = group.setup.tags.clone());
        let groups: Vec<_> = machines(&[group], &[], &instances, Time(9)).into_iter().map(|it| it.group).collect();
        assert_eq!(groups, [None, Some("g".to_owned())]);
    }

    #[test]
    fn a_machine_is_a_fleets_by_its_own_tag_or_its_groups() {
        let mut group = Group { members: vec![member("1-member", Stage::InService)], ..Group::default() };
        group.setup.tags.insert(tags::FLEET.to_owned(), "a".to_owned());
        let mut instances = Instances::from(["1-member", "2-alone", "3-free"].map(|id| instance(id, Life::Live)));
        instances.get_mut("2-alone").unwrap().tags.insert(tags::FLEET.to_owned(), "b".to_owned());
        let fleets = Vec::from_iter(machines(&[], &[group], &instances, Time(9)).into_iter().map(|it| it.fleet));
        assert_eq!(fleets, [Some("a".to_owned()), Some("b".to_owned()), None]);
    }

    #[test]
    fn only_the_latest_launch_since_growing_can_be_the_error() {
        let at = SystemTime::UNIX_EPOCH + Duration::from_secs(1000);
        let activity = |description: &str, status: &str| {
            let activity = Activity::builder().description(description).status_code(status.into());
            activity.status_message("no capacity").start_time(at.into()).build()
        };
        let failed = [activity("Terminating EC2 instance", "Successful"), activity("Launching a new", "Failed")];
        assert_eq!(latest_failure(&failed, None).as_deref(), Some("no capacity"));
        assert_eq!(latest_failure(&failed, Some(at + CLOCK_SLACK * 2)), None);
        assert_eq!(latest_failure(&[activity("Launching a new", "InProgress"), failed[1].clone()], None), None);
    }
}
