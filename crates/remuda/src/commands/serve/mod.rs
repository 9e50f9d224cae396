//! `serve`.

mod file;
mod log;
mod sockets;

use std::sync::Arc;
use std::thread;

use crate::providers::PROVIDERS;
use remuda_engine::Fault;
use remuda_model::fleet::Fleet;
use remuda_operator::keeper::{Site, keep};
use remuda_operator::simulated::Simulated;
use remuda_operator::{Hub, Milestone, operator};

use crate::args::{ClusterArgs, ServeArgs};
use crate::exit::{Code, Failure, Result};
use crate::source::{self, Unattended};
use file::FleetFile;
use sockets::Sockets;

pub fn serve(args: &ServeArgs, cluster: &ClusterArgs) -> Result<Code> {
    let file = args.file.as_deref().map(FleetFile::read).transpose()?;
    if file.is_none() && !cluster.snapshot.is_empty() {
        return Err(Failure::invalid("a snapshot holds no Fleet resources; pass -f FILE"));
    }
    let (sockets, hub) = (Sockets::bind(args)?, Arc::new(Hub::new(&PROVIDERS, log::writer(args.output))));
    let signalled = Arc::clone(&hub);
    // Without a handler a signal kills the process, which the next run recovers from.
    _ = ctrlc::set_handler(move || match signalled.stop() {
        true => std::process::exit(Code::Failed as i32),
        false => signalled.note("Stopping"),
    });

    match (source::connect(cluster)?, file) {
        (Some(live), file) => {
            let cluster = live.unattended(&hub);
            let _listeners = sockets.serve(&hub, cluster.clone())?;
            match file {
                Some((file, fleet)) => keep_file(&file, fleet, &cluster, &hub)?,
                None => operate(cluster, &hub)?,
            }
        }
        (None, Some((file, fleet))) => {
            let mut site = simulate(&fleet, args.speed, cluster, &hub)?;
            let _listeners = sockets.serve(&hub, site.records())?;
            file.keep(fleet, &mut site, &hub);
            source::save(cluster, site.as_simulation())?;
        }
        (None, None) => {}
    }
    Ok(Code::Done)
}

fn simulate(fleet: &Fleet, speed: u32, cluster: &ClusterArgs, hub: &Arc<Hub>) -> Result<Simulated> {
    let reading = source::read(cluster, None)?;
    let version = reading.newest_kubelet();
    let simulation = reading.simulate(Some(fleet), None)?;
    hub.note(format!("This cluster is simulated, and its clock runs {speed} times as fast as yours"));
    // Standard output takes one cluster, at the end.
    let args = ClusterArgs { save: cluster.save.clone().filter(|path| path.as_os_str() != "-"), ..cluster.clone() };
    let keepsake = Box::new(move |simulation: &_| source::save(&args, simulation).map_err(Fault::from));
    Ok(Simulated::new(simulation, (&fleet.name, version), speed.into(), Arc::clone(hub), keepsake))
}

fn keep_file(file: &FleetFile, fleet: Fleet, cluster: &Arc<dyn Unattended>, hub: &Hub) -> Result<()> {
    let mut site = cluster.site()?;
    hub.set_ready_at(Milestone::Seen, [fleet.name.clone()]);
    file.keep(fleet, site.as_mut(), hub);
    Ok(())
}

fn operate(cluster: Arc<dyn Unattended>, hub: &Arc<Hub>) -> Result<()> {
    let connector = Arc::clone(&cluster);
    let connect: operator::Connect = Arc::new(move || connector.site());
    thread::scope(|scope| {
        scope.spawn(|| cluster.stand_for_leader());
        let _stop = StopOnDrop(hub);
        Ok(operator::operate(cluster.fleets().as_mut(), &connect, hub)?)
    })
}

/// Ends the server's other threads however its main one ends, so that a panic cannot leave it half alive.
struct StopOnDrop<'a>(&'a Hub);

impl Drop for StopOnDrop<'_> {
    fn drop(&mut self) {
        self.0.stop();
    }
}

impl FleetFile {
    /// Keeps the file's Fleet until the server stops. Only the Fleet's Lease keeps two such servers apart.
    fn keep(&self, fleet: Fleet, site: &mut dyn Site, hub: &Hub) {
        let (name, inbox) = (fleet.name.clone(), remuda_operator::keeper::Inbox::new(0, fleet, false));
        hub.set_leading(true);
        thread::scope(|scope| {
            scope.spawn(|| self.follow(&name, &inbox, hub));
            let _stop = StopOnDrop(hub);
            keep(&name, site, &inbox, hub);
        });
    }
}
