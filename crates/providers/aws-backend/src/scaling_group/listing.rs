//! Auto Scaling groups and their instances as a listing shows them. There is no I/O here.

use std::collections::BTreeMap;

use remuda_model::cloud::{self, Machine};
use remuda_model::ids::ZoneSet;
use remuda_model::time::Time;

use super::{GroupSize, LifecycleState, ScalingGroup};
use crate::instances::{Instance, Life, provider_id};
use crate::tags;

/// Instances by id.
pub(crate) type Instances = BTreeMap<String, Instance>;

/// A group's id and sizes.
pub(crate) fn outline(group: &ScalingGroup) -> cloud::Group {
    let GroupSize { min, desired, max } = group.size;
    cloud::Group {
        id: group.id(),
        min,
        desired,
        max,
        ..cloud::Group::default()
    }
}

/// Merges EC2's view with the groups'. Either may know of a machine, or of its end, before the other.
pub(crate) fn machines(
    own: &[ScalingGroup],
    others: &[ScalingGroup],
    instances: &Instances,
    now: Time,
) -> Vec<Machine> {
    let mut machines: BTreeMap<&str, Machine> = BTreeMap::new();
    for (id, instance) in instances
        .iter()
        .filter(|(_, instance)| instance.life != Life::Gone)
    {
        let machine = Machine {
            id: id.clone().into(),
            provider_id: provider_id(&instance.zone, id),
            group: instance
                .group_id()
                .or_else(|| former_group(own, instance).map(ScalingGroup::id)),
            zone: instance.zone.clone(),
            launched: instance.launched,
            terminating: instance.life == Life::Terminating,
            fleet: instance.tags.get(tags::FLEET).cloned(),
            ..Machine::default()
        };
        machines.insert(id, machine);
    }
    for member in own
        .iter()
        .flat_map(|group| &group.members)
        .filter(|member| !instances.contains_key(&member.id))
    {
        let id = member.id.clone();
        let zone = member.zone.clone();
        machines.insert(
            &member.id,
            Machine {
                provider_id: provider_id(&zone, &id),
                id: id.into(),
                zone,
                launched: now,
                ..Machine::default()
            },
        );
    }
    for group in own.iter().chain(others) {
        for member in &group.members {
            if let Some(machine) = machines.get_mut(member.id.as_str()) {
                machine.group = Some(group.id());
                machine.fleet = group
                    .setup
                    .tags
                    .get(tags::FLEET)
                    .cloned()
                    .or(machine.fleet.take());
                machine.terminating |= member.stage == LifecycleState::Terminating;
            }
        }
    }
    machines.into_values().collect()
}

/// The group that launched a terminating instance, by remuda's tags, in case AWS has taken its own off.
fn former_group<'a>(own: &'a [ScalingGroup], instance: &Instance) -> Option<&'a ScalingGroup> {
    let keys = [tags::CLUSTER_UID, tags::FLEET, tags::POOL, tags::GENERATION];
    let mut in_zone = own
        .iter()
        .filter(|group| ZoneSet::from(group.tag(tags::ZONE)).has(&instance.zone));
    let group = in_zone.find(|group| {
        keys.iter()
            .all(|key| group.tag(key) == tags::value(&instance.tags, key))
    })?;
    (instance.life == Life::Terminating).then_some(group)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::scaling_group::GroupMember;

    fn instance(id: &str, life: Life) -> (String, Instance) {
        let tags = [(tags::GROUP_NAME.to_owned(), "g".to_owned())].into();
        let id = id.to_owned();
        let zone = "a".to_owned();
        (
            id.clone(),
            Instance {
                id,
                zone,
                launched: Time(1),
                life,
                tags,
                ..Instance::default()
            },
        )
    }

    fn member(id: &str, stage: LifecycleState) -> GroupMember {
        GroupMember {
            id: id.into(),
            zone: "a".into(),
            stage,
            is_protected: true,
            weight: 1,
            template_id: None,
            launch_configuration: None,
            template_version: None,
        }
    }

    #[test]
    fn a_machine_is_listed_from_the_first_sign_of_it_until_ec2_says_that_it_is_gone() {
        let members = vec![
            member("1-only-in-group", LifecycleState::Pending),
            member("3-held-by-a-hook", LifecycleState::Terminating),
            member("5-gone", LifecycleState::InService),
        ];
        let own = [ScalingGroup {
            name: "g".into(),
            members,
            ..ScalingGroup::default()
        }];
        let instances = Instances::from([
            instance("2-only-in-ec2", Life::Live),
            instance("3-held-by-a-hook", Life::Live),
            instance("4-left-the-group", Life::Terminating),
            instance("5-gone", Life::Gone),
        ]);
        let listed = machines(&own, &[], &instances, Time(9));
        assert!(
            listed
                .iter()
                .all(|machine| machine.group.as_deref() == Some("g"))
        );
        let listed: Vec<_> = listed
            .iter()
            .map(|machine| (&machine.id[..1], machine.launched.0, machine.terminating))
            .collect();
        assert_eq!(
            listed,
            [
                ("1", 9, false),
                ("2", 1, false),
                ("3", 1, true),
                ("4", 1, true)
            ]
        );
    }

    #[test]
    fn without_its_group_tag_only_a_terminating_machine_is_still_the_groups() {
        let mut group = ScalingGroup {
            name: "g".into(),
            ..ScalingGroup::default()
        };
        group.setup.tags = [
            (tags::POOL.to_owned(), "web".to_owned()),
            (tags::ZONE.to_owned(), "a".to_owned()),
        ]
        .into();
        let mut instances = Instances::from([
            instance("detached", Life::Live),
            instance("going", Life::Terminating),
        ]);
        instances
            .values_mut()
            .for_each(|instance| instance.tags = group.setup.tags.clone());
        let groups: Vec<_> = machines(&[group], &[], &instances, Time(9))
            .into_iter()
            .map(|machine| machine.group)
            .collect();
        assert_eq!(groups, [None, Some("g".into())]);
    }

    #[test]
    fn a_machine_is_a_fleets_by_its_own_tag_or_its_groups() {
        let mut group = ScalingGroup {
            members: vec![member("1-member", LifecycleState::InService)],
            ..ScalingGroup::default()
        };
        group
            .setup
            .tags
            .insert(tags::FLEET.to_owned(), "a".to_owned());
        let mut instances =
            Instances::from(["1-member", "2-alone", "3-free"].map(|id| instance(id, Life::Live)));
        instances
            .get_mut("2-alone")
            .unwrap()
            .tags
            .insert(tags::FLEET.to_owned(), "b".to_owned());
        let fleets = Vec::from_iter(
            machines(&[], &[group], &instances, Time(9))
                .into_iter()
                .map(|machine| machine.fleet),
        );
        assert_eq!(fleets, [Some("a".to_owned()), Some("b".to_owned()), None]);
    }
}
