//! The `ec2` backend: single instances, shown as one group for each pool, generation and zone.

mod choice;
mod configure;
mod groups;
mod launch;
mod recent;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use remuda_model::cloud::{CloudStep, Inventory, Launch};
use remuda_model::ids::ZoneSet;
use remuda_provider::Fault;

use crate::instances::{self, Instance, Life};
use crate::kind::BackendKind;
use crate::session::Session;
pub(crate) use groups::instance_tags;
use groups::{alive, group_id, id_of};
use recent::RecentEc2Writes;

/// The backend's name in a Fleet.
pub(crate) const NAME: &str = BackendKind::Ec2.name();

/// The backend, and the little that it remembers. A new process needs none of it.
pub(crate) struct Ec2 {
    session: Arc<Session>,
    recent: RecentEc2Writes,
    /// By group.
    orders: BTreeMap<String, Order>,
    /// No other process has launched since then, as only one holds the Lease.
    first_launch: Option<Instant>,
}

/// Machines that were asked for, while not all of them have launched.
struct Order {
    launch: Arc<Launch>,
    zone: ZoneSet,
    /// How many machines the group is to have.
    size: u32,
    /// Why the last try fell short.
    error: Option<String>,
    next_try: Instant,
}

impl Ec2 {
    pub(crate) fn new(session: Arc<Session>) -> Ec2 {
        Ec2 {
            session,
            recent: RecentEc2Writes::default(),
            orders: BTreeMap::new(),
            first_launch: None,
        }
    }

    /// Adds this backend's groups to a listing, and puts its machines in them. `owned` is what EC2 reported.
    pub(crate) fn amend(&mut self, inventory: &mut Inventory, owned: &[Instance]) {
        let members = self.members(owned);
        self.orders
            .retain(|id, order| members.get(id).map_or(0, |items| alive(items)) < order.size);
        let listed = groups::listing(&members, &self.orders, &self.recent);
        inventory
            .machines
            .retain(|machine| listed.machines.iter().all(|other| other.id != machine.id));
        inventory.machines.extend(listed.machines);
        inventory.groups.extend(listed.groups);
    }

    /// Takes one step.
    pub(crate) async fn perform(&mut self, step: &CloudStep) -> Result<(), Fault> {
        match step {
            CloudStep::Grow {
                launch,
                zone,
                from,
                to,
            } => Box::pin(self.grow(launch, zone, *from, *to)).await,
            CloudStep::Configure { launch, group } => Box::pin(self.configure(launch, group)).await,
            CloudStep::CancelLaunches { group, from, to } => {
                self.cancel_launches(group, *from, *to).await
            }
            CloudStep::Remove { machine, .. } => self.remove(machine).await,
            // Its groups keep no range, have no targets, and go with their last machine.
            CloudStep::Bound { .. }
            | CloudStep::GarbageCollect { .. }
            | CloudStep::ReconcileServers
            | CloudStep::Targets(_) => Ok(()),
            CloudStep::DeleteGroup { group } => {
                let members = self.read(group).await?;
                self.check_size(group, &members, 0)
            }
            CloudStep::Adopt { group, .. } | CloudStep::Delegate { group, .. } => Err(
                Fault::Fatal(format!("backend ec2 cannot do that to group {group}")),
            ),
        }
    }

    /// Tries again the orders that are due.
    pub(crate) async fn relaunch(&mut self) -> Result<(), Fault> {
        let due = self
            .orders
            .iter()
            .filter(|(_, order)| order.next_try <= Instant::now());
        let Some(id) = due
            .min_by_key(|(_, order)| order.next_try)
            .map(|(id, _)| id.clone())
        else {
            return Ok(());
        };
        let members = self.read(&id).await?;
        let Some(mut order) = self.orders.remove(&id) else {
            return Ok(());
        };
        let filled = Box::pin(self.fill(&mut order, members)).await;
        if filled != Ok(true) {
            self.orders.insert(id, order);
        }
        filled.map(drop)
    }

    async fn grow(
        &mut self,
        launch: &Arc<Launch>,
        zone: &ZoneSet,
        from: u32,
        to: u32,
    ) -> Result<(), Fault> {
        check_settings(launch)?;
        let id = group_id(&launch.pool, &launch.generation.name, zone);
        let members = self.read(&id).await?;
        self.check_size(&id, &members, from)?;
        if to <= from {
            return Ok(());
        }
        let launch = launch.clone();
        let zone = zone.to_owned();
        let mut order = Order {
            launch,
            zone,
            size: to,
            error: None,
            next_try: Instant::now(),
        };
        match Box::pin(self.fill(&mut order, members)).await? {
            true => self.orders.remove(&id),
            false => self.orders.insert(id, order),
        };
        Ok(())
    }

    async fn cancel_launches(&mut self, id: &str, from: u32, to: u32) -> Result<(), Fault> {
        let members = self.read(id).await?;
        self.check_size(id, &members, from)?;
        if alive(&members) > to {
            return Err(Fault::Conflict(format!(
                "{id} has {} machines now, more than {to}",
                alive(&members)
            )));
        }
        self.orders
            .entry(id.to_owned())
            .and_modify(|order| order.size = order.size.min(to));
        self.orders
            .retain(|each, _| each != id || to > alive(&members));
        Ok(())
    }

    async fn remove(&mut self, id: &str) -> Result<(), Fault> {
        let reported = instances::by_id(&self.session.aws, &[id]).await?;
        let found = self
            .recent
            .correct(reported, Instant::now())
            .into_iter()
            .find(|instance| instance.id == id);
        let Some(instance) = found.filter(|instance| instance.life == Life::Live) else {
            return Ok(());
        };
        let Some(group) = id_of(&instance).filter(|_| self.session.owner.owns(&instance.tags))
        else {
            return Err(Fault::Fatal(format!(
                "{id} is not one of this Fleet's single instances, so it is left alone"
            )));
        };
        instances::terminate(&self.session.aws, id).await?;
        self.recent.terminated(id);
        // Nothing may launch in its place.
        self.orders
            .entry(group)
            .and_modify(|order| order.size = order.size.saturating_sub(1));
        Ok(())
    }

    /// A group's instances as they are now, lately terminated ones too.
    async fn read(&mut self, id: &str) -> Result<Vec<Instance>, Fault> {
        let owned = instances::owned(&self.session).await?;
        Ok(self.members(&owned).remove(id).unwrap_or_default())
    }

    /// This backend's instances by group, with this process's own writes.
    fn members(&mut self, owned: &[Instance]) -> BTreeMap<String, Vec<Instance>> {
        let mut members: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for instance in self.recent.correct(owned.to_vec(), Instant::now()) {
            if let Some(id) = id_of(&instance) {
                members.entry(id).or_default().push(instance);
            }
        }
        members
    }

    fn check_size(&self, id: &str, members: &[Instance], expected: u32) -> Result<(), Fault> {
        match alive(members).max(self.orders.get(id).map_or(0, |order| order.size)) {
            size if size == expected => Ok(()),
            size => Err(Fault::Conflict(format!(
                "the size of {id} is {size} now, not {expected}"
            ))),
        }
    }

    /// How long a listing may take to show a new instance.
    fn longest_lag(&self) -> Duration {
        self.session.aws.poll_interval() * 12
    }
}

/// Refuses what single instances cannot have.
pub(crate) fn check_settings(launch: &Launch) -> Result<(), Fault> {
    if launch.settings.target_groups.is_empty() {
        return Ok(());
    }
    Err(Fault::Fatal(format!(
        "pool {} has targetGroups, and backend ec2 cannot register its machines there; \
         use `backend: asg`, or a TargetGroupBinding",
        launch.pool
    )))
}
