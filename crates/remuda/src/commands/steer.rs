//! `status`, `pause`, `resume` and `rollback`. They need no Lease.

use std::sync::Arc;

use remuda_core::cloud::Inventory;
use remuda_core::fleet::Fleet;
use remuda_core::record::Record;
use remuda_core::state::ClusterState;
use remuda_core::status::{add_health, add_servers};
use remuda_core::steer::roll_back;
use remuda_core::time::Time;
use remuda_report::text::{self, harmless};
use remuda_sim::Cloud;

use crate::args::{ClusterArgs, Format, RollbackArgs, SteerArgs, WhichFleet};
use crate::exit::{Code, Failure, Result};
use crate::source::{Live, is_managed, specs_in_use};
use crate::{console, files, source};

impl WhichFleet {
    fn load(&self) -> Result<Option<Fleet>> {
        self.file.as_deref().map(files::fleet).transpose()
    }

    /// The name given, or else that of the cluster's only Fleet. It fails if that one's record is unreadable.
    fn name(&self, file: Option<&Fleet>, state: &ClusterState) -> Result<String> {
        let known: Vec<&str> =
            state.records.keys().chain(state.unreadable_records.keys()).map(String::as_str).collect();
        let name = match (file, &self.fleet, &known[..]) {
            (Some(fleet), _, _) => Ok(fleet.name.clone()),
            (_, Some(name), _) if known.contains(&name.as_str()) => Ok(name.clone()),
            (_, Some(name), _) => Err(never_applied(name)),
            (_, _, [only]) => Ok((*only).to_owned()),
            (_, _, []) => Err(Failure::failed("no Fleet has been applied to this cluster; check the context")),
            _ => Err(Failure::invalid(format!(
                "this cluster has the Fleets {}; choose one with --fleet",
                known.join(", ")
            ))),
        }?;
        state.unreadable_records.get(&name).map_or(Ok(name), |record| Err(Failure::failed(record)))
    }
}

fn never_applied(name: &str) -> Failure {
    Failure::failed(format!("Fleet {name} has not been applied to this cluster; check the name and the context"))
}

pub fn status(args: &SteerArgs, cluster: &ClusterArgs) -> Result<Code> {
    let (file, live) = (args.which.load()?, source::connect(cluster)?);
    let reading = source::read(cluster, live.as_deref())?;
    reading.notes.iter().for_each(|note| console::say(&format!("note: {note}")));
    let name = args.which.name(file.as_ref(), &reading.state)?;
    let writer = live.as_ref().and_then(|it| it.writer(&name));
    let mut status = remuda_core::status::status(&name, file.as_ref(), &reading.state, writer);
    let fleet = file.unwrap_or_else(|| fleet_on_record(&name, &reading.state));
    let specs = Vec::from_iter(specs_in_use(&fleet, &reading.state).filter(|it| it.takes_servers()));
    if !specs.is_empty() {
        let saved = || {
            Ok(Arc::clone(
                Cloud::of_snapshot(None, &mut reading.state.clone(), reading.cloud.as_ref())
                    .map_err(Failure::invalid)?
                    .inventory(),
            ))
        };
        match live.as_ref().map_or_else(saved, |live| live.servers(&fleet, &reading.state)) {
            Ok(inventory) => {
                add_servers(&mut status, inventory.servers.as_deref().unwrap_or_default(), &specs);
                add_health(&mut status, &inventory);
            }
            Err(failure) => console::say(&format!("note: cannot read the servers: {}", failure.message)),
        }
    }
    match live.map(|live| groups_of(live.as_ref(), &name, &reading.state)) {
        Some(Ok(inventory)) => {
            // Those of a Fleet that also has servers include the groups that were added above.
            status.pools.iter_mut().filter(|_| inventory.servers.is_some()).for_each(|pool| pool.health.clear());
            add_health(&mut status, &inventory);
        }
        Some(Err(failure)) => console::say(&format!("note: cannot read the groups' health: {}", failure.message)),
        None => {}
    }
    match args.output {
        Format::Text => console::print(&text::status(&status, console::style())),
        Format::Json => console::print_json(&status),
    }
    reading.save(cluster)?;
    Ok(Code::Done)
}

/// A Fleet's groups, if it has any that report their health. Other Fleets need no cloud credentials here.
fn groups_of(live: &dyn Live, name: &str, state: &ClusterState) -> Result<Arc<Inventory>> {
    let Some(record) = state.records.get(name) else { return Ok(Arc::default()) };
    let generations = record.pools.values().flat_map(|entry| [&entry.current, &entry.previous]).flatten();
    if !generations.map(|generation| &generation.spec).any(is_managed) {
        return Ok(Arc::default());
    }
    let fleet = fleet_on_record(name, state);
    console::busy("Reading the groups", || Ok(live.provider(&fleet, state)?.backend.list(&[])?))
}

/// As much of a Fleet as finds its machines.
fn fleet_on_record(name: &str, state: &ClusterState) -> Fleet {
    let (aws, cluster_api) =
        state.records.get(name).map(|it| (it.aws.clone(), it.cluster_api.clone())).unwrap_or_default();
    Fleet { name: name.to_owned(), aws, cluster_api, max_parallel_pools: 1, ..Fleet::default() }
}

pub fn set_paused(args: &SteerArgs, cluster: &ClusterArgs, paused: bool) -> Result<Code> {
    steer(args, cluster, |record, _| {
        record.paused = paused;
        Ok(format!("Fleet {} is {}.", record.fleet, if paused { "paused" } else { "no longer paused" }))
    })
}

pub fn rollback(args: &RollbackArgs, cluster: &ClusterArgs) -> Result<Code> {
    steer(&args.steer, cluster, |record, now| {
        let pools = roll_back(record, &args.pool, now).map_err(Failure::failed)?;
        let target = |pool: &String| match record.pools.get(pool).and_then(|entry| entry.current.as_ref()) {
            Some(generation) => format!("Pool {pool} is to return to generation {}.", generation.name),
            None => format!("Pool {pool} is to keep the nodes that it was taking over from."),
        };
        Ok(pools.iter().map(target).collect::<Vec<_>>().join(" "))
    })
}

/// Changes a Fleet's record, and says what `change` did and who will act on it.
fn steer(
    args: &SteerArgs,
    cluster: &ClusterArgs,
    change: impl Fn(&mut Record, Time) -> Result<String>,
) -> Result<Code> {
    let (file, live) = (args.which.load()?, source::connect(cluster)?);
    let mut reading = source::read(cluster, live.as_deref())?;
    let (name, now) = (args.which.name(file.as_ref(), &reading.state)?, reading.now);
    let mut done = String::new();
    let mut edit = |stored: Option<Record>| {
        let mut record = stored.ok_or_else(|| never_applied(&name))?;
        done = change(&mut record, now)?;
        Ok(record)
    };
    let record = match &live {
        Some(live) => live.edit_record(&name, &mut edit)?,
        None => edit(reading.state.records.remove(&name))?,
    };
    reading.state.records.insert(name.clone(), record);
    reading.save(cluster)?;

    let status =
        remuda_core::status::status(&name, file.as_ref(), &reading.state, live.and_then(|it| it.writer(&name)));
    let next = match (&status.writer, status.paused) {
        (Some(writer), _) => format!("The run of {writer} follows this."),
        (None, true) => "Nothing is applied until `remuda resume`.".to_owned(),
        (None, false) => "No run is under way; `remuda apply` does what is left.".to_owned(),
    };
    match args.output {
        Format::Text => console::print(&format!("{}\n{}\n", harmless(&done), harmless(&next))),
        Format::Json => console::print_json(&status),
    }
    Ok(Code::Done)
}
