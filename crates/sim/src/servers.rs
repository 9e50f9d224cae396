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
            (server.step, server.needs_hand, server.awaits_node, server.needs_reconcile) = (None, false, false, false);
            let group = self.machine(&server.id).and_then(|it| it.group.as_ref());
            if let Some(owned) =
                self.inventory.groups.iter().find(|it| Some(&it.id) == group).and_then(|it| it.owned.as_ref())
            {
                (server.held_by, server.pool) = (Some(format!("pool {}", owned.pool)), Some(owned.pool.clone()));
            }
        }
        servers.sort_by(|a, b| a.id.cmp(&b.id));
        Arc::make_mut(&mut self.inventory).servers = Some(servers);
    }

    /// The launch of a group that draws on the supply.
    pub(crate) fn drawing(&self, group: &GroupId) -> Option<Launch> {
        self.inventory.servers.as_ref()?;
        let launch = self.launch_in(self.inventory.groups.iter().find(|it| it.id == group)?)?;
        launch.traits.takes_servers().then(|| Launch::clone(launch))
    }

    /// Launches machines on free servers, and returns how many there were.
    pub(crate) fn claim(&mut self, group: &GroupId, launch: &Launch, count: u32) -> u32 {
        let pool = &launch.pool;
        let servers = Arc::make_mut(&mut self.inventory).servers.get_or_insert_default();
        let ids = Vec::from_iter(
            choose(&*servers, pool, launch.server_request()).iter().take(count as usize).map(|it| it.id.clone()),
        );
        for server in servers.iter_mut().filter(|it| ids.contains(&it.id)) {
            (server.held_by, server.pool, server.set_aside) = (Some(format!("pool {pool}")), Some(pool.clone()), None);
        }
        let error = (ids.len() < count as usize).then(|| exhausted(servers, launch.server_request()));
        self.group_mut(group).into_iter().for_each(|it| it.launch_error.clone_from(&error));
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
        let servers = Arc::make_mut(&mut self.inventory).servers.iter_mut().flatten();
        servers.filter(|it| it.id == id).for_each(|it| it.held_by = None);
        let waiting = self.inventory.groups.iter().filter(|it| it.launch_error.is_some()).map(|it| it.id.clone());
        Vec::from_iter(waiting).iter().for_each(|group| self.fill(group));
    }
}
