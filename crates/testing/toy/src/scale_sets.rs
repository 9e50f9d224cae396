//! The toy cloud, and the backend that drives it.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use remuda_model::cloud::{CloudStep, Group, Inventory, Launch, LookUp, Machine, Owned};
use remuda_model::fleet::MachineSpec;
use remuda_model::ids::{GroupId, MachineId, ZoneSet};
use remuda_provider::{Backend, Fault};

/// A group, and the numbers of its VMs. Each scale set counts from 0.
#[derive(Debug, Clone, Default)]
pub struct ScaleSet {
    pub group: Group,
    pub vms: Vec<u32>,
    pub launched: u32,
}

/// Sends a write to the cloud, or does not, and answers for it.
type Network = dyn Fn(&str, &mut dyn FnMut() -> Result<(), Fault>) -> Result<(), Fault>;

/// The cloud's side.
#[derive(Clone)]
pub struct Subscription {
    pub scale_sets: Rc<RefCell<BTreeMap<GroupId, ScaleSet>>>,
    /// How many VMs were ever launched.
    pub launched: Rc<RefCell<usize>>,
    network: Rc<Network>,
}

thread_local! {
    /// Stands in for the credentials in a real provider's environment.
    static CURRENT: RefCell<Subscription> = RefCell::new(Subscription::empty(Rc::new(|_, write| write())));
}

impl Subscription {
    fn empty(network: Rc<Network>) -> Subscription {
        Subscription {
            scale_sets: Rc::default(),
            launched: Rc::default(),
            network,
        }
    }

    /// A new one, which this thread's connections reach through `network`.
    pub fn log_in(network: Rc<Network>) -> Subscription {
        CURRENT.set(Subscription::empty(network));
        Subscription::current()
    }

    pub(crate) fn current() -> Subscription {
        CURRENT.with_borrow(Subscription::clone)
    }

    pub fn machines(&self) -> Vec<Machine> {
        self.scale_sets
            .borrow()
            .values()
            .flat_map(ScaleSet::machines)
            .collect()
    }

    fn write(&self, step: &CloudStep) -> Result<(), Fault> {
        let mut scale_sets = self.scale_sets.borrow_mut();
        let changed = || Fault::Conflict("the scale set has changed".to_owned());
        match step {
            CloudStep::Grow {
                launch,
                zone,
                from,
                to,
            } => {
                let name = format!("{}-{}-{zone}", launch.pool, launch.generation.name);
                let set = scale_sets
                    .entry(name.clone().into())
                    .or_insert_with(|| ScaleSet::new(name.into(), launch, zone));
                if set.group.desired != *from {
                    return Err(changed());
                }
                let added = to.saturating_sub(*from);
                set.vms.extend(set.launched..set.launched + added);
                set.launched += added;
                set.group.desired = *to;
                set.group.max = set.group.max.max(*to);
                *self.launched.borrow_mut() += added as usize;
            }
            CloudStep::Configure { launch, group } => {
                let owned = scale_sets
                    .get_mut(group)
                    .and_then(|set| set.group.owned.as_mut());
                owned.ok_or_else(changed)?.stamp = launch.stamp();
            }
            CloudStep::Bound { group, min, max } => {
                let group = &mut scale_sets.get_mut(group).ok_or_else(changed)?.group;
                group.min = group.desired.min(*min);
                group.max = group.desired.max(*max);
            }
            CloudStep::Remove { machine, .. } => {
                scale_sets.values_mut().for_each(|set| set.remove(machine))
            }
            CloudStep::DeleteGroup { group }
                if scale_sets.get(group).is_some_and(|set| !set.vms.is_empty()) =>
            {
                return Err(changed());
            }
            CloudStep::DeleteGroup { group } => _ = scale_sets.remove(group),
            CloudStep::Adopt { .. } | CloudStep::Delegate { .. } => {
                return Err(Fault::Fatal(
                    "a scale set is neither adopted nor updated".to_owned(),
                ));
            }
            // A launch never waits, and nothing is kept beside the scale sets.
            _ => {}
        }
        Ok(())
    }
}

impl ScaleSet {
    fn new(id: GroupId, launch: &Launch, zone: &ZoneSet) -> ScaleSet {
        let owned = Owned {
            pool: launch.pool.clone(),
            backend: launch.generation.spec.backend.clone(),
            generation: launch.generation.name.clone(),
            zone: zone.clone(),
            pins: launch.generation.pins.clone(),
            stamp: launch.stamp(),
        };
        ScaleSet {
            group: Group {
                id,
                owned: Some(owned),
                ..Group::default()
            },
            ..ScaleSet::default()
        }
    }

    fn provider_id(&self, vm: u32) -> String {
        let provider = "azure:///subscriptions/toy/resourceGroups/shop/providers/Microsoft.Compute";
        format!(
            "{provider}/virtualMachineScaleSets/{}/virtualMachines/{vm}",
            self.group.id
        )
    }

    fn machines(&self) -> impl Iterator<Item = Machine> {
        self.vms.iter().map(|vm| Machine {
            id: self.provider_id(*vm).into(),
            provider_id: Some(self.provider_id(*vm)),
            group: Some(self.group.id.clone()),
            zone: self
                .group
                .owned
                .as_ref()
                .map(|owned| owned.zone.clone())
                .unwrap_or_default()
                .to_string(),
            ..Machine::default()
        })
    }

    fn remove(&mut self, machine: &str) {
        if let Some(index) = self
            .vms
            .iter()
            .position(|vm| self.provider_id(*vm) == machine)
        {
            self.vms.remove(index);
            self.group.desired -= 1;
        }
    }
}

pub struct ScaleSets(pub(crate) Subscription);

impl Backend for ScaleSets {
    fn look_up(&mut self, spec: &MachineSpec, zones: &[String]) -> Result<LookUp, Fault> {
        Ok(crate::look_up(spec, zones))
    }

    fn list(&mut self, _foreign: &[MachineId]) -> Result<Arc<Inventory>, Fault> {
        let groups = self
            .0
            .scale_sets
            .borrow()
            .values()
            .map(|set| set.group.clone())
            .collect();
        Ok(Arc::new(Inventory {
            groups,
            machines: self.0.machines(),
            servers: None,
        }))
    }

    fn perform(&mut self, step: &CloudStep) -> Result<(), Fault> {
        (self.0.network)("a write to a scale set", &mut || self.0.write(step))
    }

    fn poll_interval(&self) -> Option<Duration> {
        Some(Duration::from_secs(5))
    }
}
