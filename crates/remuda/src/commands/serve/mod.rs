//! `serve`.

mod sockets;

use std::sync::Arc;

use crate::providers::PROVIDERS;
use remuda_engine::Fault;
use remuda_model::fleet::Fleet;
use remuda_operator::simulated::Simulated;
use remuda_operator::{FleetFile, Milestone, SharedState, note, operator};

use crate::args::{ClusterArgs, ServeArgs};
use crate::exit::{Code, CommandError, Result};
use crate::{files, source};
use sockets::Sockets;

pub(super) fn serve(args: &ServeArgs, cluster: &ClusterArgs) -> Result<Code> {
    let file = args.file.as_deref().map(|path| {
        let read = |path: &_| {
            files::read(path)
                .map(|(_, bytes)| bytes)
                .map_err(|failure| failure.message)
        };
        let watched = FleetFile::watch(path, read, |name, bytes| {
            remuda_import::load(&PROVIDERS, name, bytes)
        });
        files::fleet(path).map(|fleet| (watched, fleet))
    });
    let file = file.transpose()?;
    if file.is_none() && !cluster.snapshot.is_empty() {
        return Err(CommandError::invalid(
            "a snapshot holds no Fleet resources; pass -f FILE",
        ));
    }
    let sockets = Sockets::bind(args)?;
    let shared = Arc::new(SharedState::new(&PROVIDERS));
    let signalled = Arc::clone(&shared);
    // Without a handler a signal kills the process, which the next run recovers from.
    _ = ctrlc::set_handler(move || match signalled.stop() {
        true => std::process::exit(Code::Failed as i32),
        false => note("Stopping"),
    });

    match (source::connect(cluster)?, file) {
        (Some(live), file) => {
            let cluster = live.unattended(&shared);
            let _listeners = sockets.serve(&shared, cluster.clone())?;
            match file {
                Some((file, fleet)) => {
                    let mut site = cluster.site()?;
                    shared.set_ready_at(Milestone::Seen, [fleet.name.clone()]);
                    file.serve(fleet, site.as_mut(), &shared);
                }
                None => {
                    let connector = Arc::clone(&cluster);
                    let connect: operator::ConnectSite = Arc::new(move || connector.site());
                    let operate =
                        || operator::operate(cluster.fleets().as_mut(), &connect, &shared);
                    shared.run_beside(|| cluster.stand_for_leader(), operate)?;
                }
            }
        }
        (None, Some((file, fleet))) => {
            let mut site = simulate(&fleet, args.speed, cluster, &shared)?;
            let _listeners = sockets.serve(&shared, site.records())?;
            file.serve(fleet, &mut site, &shared);
            source::save(cluster, site.as_simulation())?;
        }
        (None, None) => {}
    }
    Ok(Code::Done)
}

fn simulate(
    fleet: &Fleet,
    speed: u32,
    cluster: &ClusterArgs,
    shared: &Arc<SharedState>,
) -> Result<Simulated> {
    let reading = source::read(cluster, None)?;
    let version = reading.newest_kubelet();
    let simulation = reading.simulate(Some(fleet), None)?;
    note(format!(
        "This cluster is simulated, and its clock runs {speed} times as fast as yours"
    ));
    // Standard output takes one cluster, at the end.
    let args = ClusterArgs {
        save: cluster.save.clone().filter(|path| path.as_os_str() != "-"),
        ..cluster.clone()
    };
    let checkpoint =
        Box::new(move |simulation: &_| source::save(&args, simulation).map_err(Fault::from));
    Ok(Simulated::new(
        simulation,
        (&fleet.name, version),
        speed.into(),
        Arc::clone(shared),
        checkpoint,
    ))
}
