//! The settings that can be inherited and that a pool can also state. There is no I/O here.
//!
//! A pool's word comes first. So does its silence on what its last generation stated: that has been given up.

use aws_sdk_ec2::types::{MarketType, ResponseLaunchTemplateData};
use remuda_aws::spec::{CapacityReservation, OnAws, ReservationPreference, Tenancy, is_default};
use remuda_model::cloud::{ForeignSetting, Launch};
use remuda_model::fleet::{MachineSpec, Settings};
use serde::de::DeserializeOwned;

use super::group::GroupSetting;
use super::machine::{self, Interface, MachineSetting, TemplatePlacement};
use crate::adapters::{Adapter, EFA};
use crate::convert;

/// The names of what no generation inherits, and only a pool's fields keep.
pub(crate) const SNAPSHOT: &str = "disk from a snapshot";
pub(crate) const CAPACITY_TYPE: &str = "capacity type";
pub(crate) const REPAIR_LIMITS: &str = "node repair limits";

/// Whether a template launches in a Capacity Block.
pub(crate) fn is_capacity_block(data: &ResponseLaunchTemplateData) -> bool {
    data.instance_market_options()
        .and_then(|options| options.market_type())
        == Some(&MarketType::CapacityBlock)
}

/// Sets the fields of a spec that say what a template does of placement, adapters and reservations.
pub(crate) fn read_into(spec: &mut MachineSpec, data: &ResponseLaunchTemplateData) {
    for setting in machine::read(data).0 {
        match setting {
            MachineSetting::Interfaces(all) => {
                spec.aws_mut().efa = all.iter().any(Interface::is_efa)
            }
            MachineSetting::Placement(placement) => {
                spec.aws_mut().placement = remuda_aws::spec::Placement {
                    group: placement.group_name.or(placement.group_id),
                    partition: placement
                        .partition
                        .and_then(|number| u32::try_from(number).ok()),
                    tenancy: if placement.host_resource_group.is_some() {
                        Tenancy::Host
                    } else {
                        word(placement.tenancy)
                    },
                    host_resource_group: placement.host_resource_group,
                };
            }
            MachineSetting::CapacityReservation {
                preference,
                id,
                resource_group,
            } => {
                let preference = word(preference);
                let block = is_capacity_block(data);
                spec.aws_mut().capacity_reservation = CapacityReservation {
                    id,
                    resource_group,
                    preference,
                    block,
                };
            }
            _ => {}
        }
    }
}

fn word<T: DeserializeOwned + Default>(text: Option<String>) -> T {
    serde_json::from_value(text.into()).unwrap_or_default()
}

/// The pool's spec, and its last generation's.
fn specs(launch: &Launch) -> impl Iterator<Item = &MachineSpec> {
    std::iter::once(&launch.generation.spec).chain(&launch.succession.earlier)
}

/// What is left to inherit of a template's setting.
pub(crate) fn rest_of(setting: &MachineSetting, launch: &Launch) -> Option<MachineSetting> {
    let states = |holds: fn(&MachineSpec) -> bool| specs(launch).any(holds);
    match setting.clone() {
        MachineSetting::CapacityReservation { .. }
            if states(|spec| !is_default(&spec.aws().capacity_reservation)) =>
        {
            None
        }
        MachineSetting::Placement(mut rest) => {
            if states(|spec| spec.aws().placement.group.is_some()) {
                rest.group_id = None;
                rest.group_name = None;
                rest.partition = None;
            }
            if states(|spec| spec.aws().placement.tenancy != Tenancy::Default) {
                rest.tenancy = None;
                rest.host_resource_group = None;
            }
            (!is_default(&rest)).then_some(MachineSetting::Placement(rest))
        }
        MachineSetting::Interfaces(all)
            if states(|spec| spec.aws().efa) && all.iter().any(Interface::is_efa) =>
        {
            // A layout of the user's own, as with EFA-only interfaces, holds for as long as the pool has `efa`.
            let is_kept = launch.generation.spec.aws().efa && !all.iter().all(Interface::is_plain);
            is_kept.then_some(MachineSetting::Interfaces(all))
        }
        other => Some(other),
    }
}

/// Whether a group's setting is the pool's to say.
pub(crate) fn is_overruled(setting: &GroupSetting, launch: &Launch) -> bool {
    match setting {
        GroupSetting::Hook(hook) => launch
            .settings
            .aws()
            .lifecycle_hooks
            .iter()
            .any(|lifecycle_hook| lifecycle_hook.name == hook.name),
        GroupSetting::NodeRepair => launch.settings.aws().node_repair.is_some(),
        GroupSetting::PlacementGroup(_) => {
            specs(launch).any(|spec| spec.aws().placement.group.is_some())
        }
        _ => false,
    }
}

/// Whether a pool's fields keep what no generation inherits.
pub(crate) fn keeps(lost: &ForeignSetting, spec: &MachineSpec, settings: &Settings) -> bool {
    match lost.field.as_str() {
        SNAPSHOT => spec
            .aws()
            .disks()
            .any(|disk| disk.snapshot.as_ref() == Some(&lost.value)),
        CAPACITY_TYPE => spec.aws().capacity_reservation.block,
        REPAIR_LIMITS => settings.aws().node_repair.is_some(),
        _ => false,
    }
}

/// Whether the pool keeps it, or has given it up in its file.
pub(crate) fn is_settled(lost: &ForeignSetting, launch: &Launch) -> bool {
    specs(launch).any(|spec| keeps(lost, spec, &launch.settings))
}

/// The field by which a launch's pool could keep a setting of this name.
pub(crate) fn field_for(name: &str, launch: &Launch) -> Option<&'static str> {
    match name {
        SNAPSHOT => Some("snapshot"),
        CAPACITY_TYPE => Some("capacityReservation.block"),
        REPAIR_LIMITS if remuda_aws::catalog::is_managed(&launch.generation.spec) => {
            Some("nodeRepair")
        }
        "placement group" => Some("placement.group"),
        _ => None,
    }
}

/// A template's inherited settings, with those that its pool states.
pub(crate) fn lay_over(
    mut all: Vec<MachineSetting>,
    spec: &MachineSpec,
    adapters: &[Adapter],
) -> Vec<MachineSetting> {
    let inherited =
        |is_it: fn(&MachineSetting) -> bool| all.iter().find(|setting| is_it(setting)).cloned();
    let placement = match inherited(|setting| matches!(setting, MachineSetting::Placement(_))) {
        Some(MachineSetting::Placement(placement)) => placement,
        _ => TemplatePlacement::default(),
    };
    let interfaces = match inherited(|setting| matches!(setting, MachineSetting::Interfaces(_))) {
        Some(MachineSetting::Interfaces(interfaces)) => interfaces,
        _ => Vec::new(),
    };
    let own = [
        (!is_default(&spec.aws().placement))
            .then(|| MachineSetting::Placement(placed(placement, &spec.aws().placement))),
        (!adapters.is_empty()).then(|| MachineSetting::Interfaces(adapted(interfaces, adapters))),
        (!is_default(&spec.aws().capacity_reservation))
            .then(|| reservation(&spec.aws().capacity_reservation)),
    ];
    for setting in own.into_iter().flatten() {
        all.retain(|machine_setting| machine_setting.name() != setting.name());
        all.push(setting);
    }
    all
}

fn placed(
    mut placement: TemplatePlacement,
    stated: &remuda_aws::spec::Placement,
) -> TemplatePlacement {
    if let Some(group) = stated.group.clone() {
        (placement.group_id, placement.group_name) = if stated.names_group_by_id() {
            (Some(group), None)
        } else {
            (None, Some(group))
        };
        placement.partition = stated.partition.map(convert::signed);
    }
    if stated.tenancy != Tenancy::Default {
        placement.tenancy = Some(stated.tenancy.name().to_owned());
        placement
            .host_resource_group
            .clone_from(&stated.host_resource_group);
    }
    placement
}

/// Inherited interfaces stay as they are if they have an adapter, and otherwise get theirs.
fn adapted(mut all: Vec<Interface>, adapters: &[Adapter]) -> Vec<Interface> {
    if all.iter().any(Interface::is_efa) {
        return all;
    }
    for adapter in adapters {
        let [card, device] =
            [adapter.card, adapter.device].map(|index| Some(index).filter(|index| *index > 0));
        let kind = adapter.is_efa.then(|| EFA.to_owned());
        match all
            .iter_mut()
            .find(|interface| (interface.card, interface.device) == (card, device))
        {
            Some(inherited) => inherited.kind = kind,
            None => all.push(Interface {
                card,
                device,
                kind,
                ..Interface::default()
            }),
        }
    }
    all
}

fn reservation(stated: &CapacityReservation) -> MachineSetting {
    MachineSetting::CapacityReservation {
        preference: (stated.preference != ReservationPreference::Open)
            .then(|| stated.preference.name().to_owned()),
        id: stated.id.clone(),
        resource_group: stated.resource_group.clone(),
    }
}

impl Interface {
    fn is_efa(&self) -> bool {
        self.kind
            .as_deref()
            .is_some_and(|kind| kind.starts_with(EFA))
    }

    /// Whether `efa` alone would give one like it.
    fn is_plain(&self) -> bool {
        let rest = Interface {
            card: None,
            device: None,
            kind: None,
            description: None,
            ..self.clone()
        };
        is_default(&rest)
            && self
                .kind
                .as_deref()
                .map_or(self.card.or(self.device).is_none(), |kind| kind == EFA)
    }
}
