//! The simulated cloud's finite supply.

use std::sync::Arc;

use remuda_model::cloud::{Launch, Machine};
use remuda_model::ids::{GroupId, NO_ZONE};
use remuda_model::supply::{Server, choose, exhausted};

use crate::cloud::{Cloud, News};

impl Cloud {
    /// Makes these all the servers that there are. Here none is slow, and none waits for a person.
    pub fn stock(&mut self, mut servers: Vec<Server>) {
        for server in &mut servers {
            server.step = None;
            server.needs_hand = false;
            server.awaits_node = false;
            server.needs_reconcile = false;
            let group = self
                .machine(&server.id)
                .and_then(|machine| machine.group.as_ref());
            if let Some(owned) = self
                .inventory
                .groups
                .iter()
                .find(|other| Some(&other.id) == group)
                .and_then(|group| group.owned.as_ref())
            {
                server.held_by = Some(format!("pool {}", owned.pool));
                server.pool = Some(owned.pool.clone());
            }
        }
        servers.sort_by(|a, b| a.id.cmp(&b.id));
        Arc::make_mut(&mut self.inventory).servers = Some(servers);
    }

    /// The launch of a group that draws on the supply.
    pub(crate) fn drawing(&self, group: &GroupId) -> Option<Launch> {
        self.inventory.servers.as_ref()?;
        let launch = self.launch_in(
            self.inventory
                .groups
                .iter()
                .find(|other| other.id == group)?,
        )?;
        launch.traits.takes_servers().then(|| Launch::clone(launch))
    }

    /// Launches machines on free servers, and returns how many there were.
    pub(crate) fn claim(&mut self, group: &GroupId, launch: &Launch, count: u32) -> u32 {
        let pool = &launch.pool;
        let servers = Arc::make_mut(&mut self.inventory)
            .servers
            .get_or_insert_default();
        let ids = Vec::from_iter(
            choose(&*servers, pool, launch.server_request())
                .iter()
                .take(count as usize)
                .map(|server| server.id.clone()),
        );
        for server in servers.iter_mut().filter(|server| ids.contains(&server.id)) {
            server.held_by = Some(format!("pool {pool}"));
            server.pool = Some(pool.clone());
            server.set_aside = None;
        }
        let error =
            (ids.len() < count as usize).then(|| exhausted(servers, launch.server_request()));
        self.group_mut(group)
            .into_iter()
            .for_each(|group| group.launch_error.clone_from(&error));
        for id in &ids {
            let machine = Machine {
                id: id.clone(),
                provider_id: Some(launch.rehearsed_provider_id("", id)),
                group: Some(group.to_owned()),
                zone: NO_ZONE.to_owned(),
                launched: self.now,
                ..Machine::default()
            };
            self.news.push(News::Launched(machine.clone()));
            self.add(machine);
        }
        ids.len() as u32
    }

    /// Frees a server whose machine is gone, for any group that waits for one.
    pub(crate) fn release(&mut self, id: &str) {
        let servers = Arc::make_mut(&mut self.inventory)
            .servers
            .iter_mut()
            .flatten();
        servers
            .filter(|server| server.id == id)
            .for_each(|server| server.held_by = None);
        let waiting = self
            .inventory
            .groups
            .iter()
            .filter(|group| group.launch_error.is_some())
            .map(|group| group.id.clone());
        Vec::from_iter(waiting)
            .iter()
            .for_each(|group| self.fill(group));
    }
}
