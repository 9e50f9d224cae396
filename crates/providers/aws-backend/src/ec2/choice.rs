//! What the next launch in a group is: its slot, its market and the requests to try. There is no I/O here.
//!
//! A group's launches are numbered, and a slot's client token depends on nothing else. A run that cannot see a
//! killed run's instance yet therefore repeats its token, and gets that instance instead of a second.

use std::collections::BTreeSet;
use std::time::Duration;

use remuda_aws::spec::OnAws;
use remuda_model::fleet::MachineSpec;
use remuda_model::time::Time;

use crate::instances::{Instance, Life};
use crate::tags;

/// Every listing shows an instance of this age, and so all that were launched before it.
const SETTLED: Duration = Duration::from_secs(10 * 60);

/// The slots to try, in order. A gap among recent ones may be an instance that the listing lacks, so it comes first.
pub(crate) fn free_slots(members: &[Instance], now: Time) -> impl Iterator<Item = u32> + use<> {
    let slot = |instance: &Instance| tags::value(&instance.tags, tags::SLOT).parse::<u32>().ok();
    let taken: BTreeSet<u32> = members.iter().filter_map(slot).collect();
    let settled = members
        .iter()
        .filter(|instance| instance.launched + SETTLED <= now)
        .filter_map(slot)
        .max();
    (settled.unwrap_or(0).saturating_add(1)..u32::MAX).filter(move |slot| !taken.contains(slot))
}

/// Whether the next machine is a spot one. As in Auto Scaling, the on-demand share rounds up.
pub(crate) fn is_spot(spec: &MachineSpec, members: &[Instance]) -> bool {
    let Some(spot) = &spec.aws().spot else {
        return false;
    };
    let staying = || {
        members
            .iter()
            .filter(|instance| instance.life == Life::Live && !instance.is_stopped)
    };
    let total = staying().count() as u64 + 1;
    let base = u64::from(spot.on_demand_base);
    let wanted = total.min(base)
        + (total.saturating_sub(base) * u64::from(spot.on_demand_percent)).div_ceil(100);
    staying().filter(|instance| !instance.is_spot).count() as u64 >= wanted
}

/// Instance types in the order written, each with every subnet. Slots take turns at which subnet comes first.
pub(crate) fn candidates<'a>(
    spec: &'a MachineSpec,
    subnets: &'a [String],
    slot: u32,
) -> Vec<(&'a str, &'a str)> {
    let mut seen = BTreeSet::new();
    let types = spec
        .aws()
        .instance_types
        .iter()
        .filter(|name| seen.insert(*name));
    let in_turn = || {
        subnets
            .iter()
            .cycle()
            .skip(slot as usize % subnets.len().max(1))
            .take(subnets.len())
    };
    types
        .flat_map(|name| in_turn().map(move |subnet| (name.as_str(), subnet.as_str())))
        .collect()
}

#[cfg(test)]
mod tests {
    use remuda_aws::spec::Spot;

    use super::*;

    #[test]
    fn only_gaps_above_the_newest_settled_instance_are_tried() {
        let now = Time(0) + SETTLED;
        let member = |(slot, launched): (u32, Time)| {
            let tags = [(tags::SLOT.to_owned(), slot.to_string())].into();
            Instance {
                tags,
                launched,
                ..Instance::default()
            }
        };
        let members = [(2, Time(0)), (40, Time(0)), (41, now), (43, now)].map(member);
        assert_eq!(
            Vec::from_iter(free_slots(&members, now).take(3)),
            [42, 44, 45]
        );
        assert_eq!(free_slots(&[], now).next(), Some(1));
    }

    #[test]
    fn the_base_comes_first_and_then_the_share_rounded_up() {
        let markets = |on_demand_base, on_demand_percent| {
            let spot = Some(Spot {
                on_demand_base,
                on_demand_percent,
                ..Spot::default()
            });
            let spec = MachineSpec {
                backend: "asg".into(),
                ..MachineSpec::default()
            }
            .with_aws(|aws| aws.spot = spot);
            let mut members = Vec::new();
            for _ in 0..6 {
                members.push(Instance {
                    is_spot: is_spot(&spec, &members),
                    ..Instance::default()
                });
            }
            String::from_iter(
                members
                    .iter()
                    .map(|instance| if instance.is_spot { 's' } else { 'O' }),
            )
        };
        assert_eq!(
            [
                markets(0, 0),
                markets(2, 0),
                markets(1, 25),
                markets(0, 100)
            ],
            ["ssssss", "OOssss", "OOsssO", "OOOOOO"]
        );
        assert!(!is_spot(&MachineSpec::default(), &[]));
    }

    #[test]
    fn every_subnet_is_tried_before_the_next_type() {
        let spec = MachineSpec {
            backend: "asg".into(),
            ..MachineSpec::default()
        }
        .with_aws(|aws| aws.instance_types = ["m", "c", "m"].map(Into::into).into());
        let subnets = ["1".to_owned(), "2".to_owned()];
        assert_eq!(
            candidates(&spec, &subnets, 1),
            [("m", "2"), ("m", "1"), ("c", "2"), ("c", "1")]
        );
    }
}
