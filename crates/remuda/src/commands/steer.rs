//! `pause`, `resume` and `rollback`. They write a Fleet's record, and need no Lease.

use remuda_core::fleet::Fleet;
use remuda_core::record::Record;
use remuda_core::state::ClusterState;
use remuda_core::steer::roll_back;
use remuda_core::time::Time;

use super::pools;
use crate::args::{ClusterArgs, Format, RollbackArgs, SteerArgs, WhichFleet};
use crate::exit::{Code, Failure, Result};
use crate::{console, files, source};

impl WhichFleet {
    /// The file, if one was named.
    pub fn load(&self) -> Result<Option<Fleet>> {
        self.file.as_deref().map(files::fleet).transpose()
    }

    /// The name given, or else that of the cluster's only Fleet. It fails if that one's record is unreadable.
    pub fn name(&self, file: Option<&Fleet>, state: &ClusterState) -> Result<String> {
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

pub fn set_paused(args: &SteerArgs, cluster: &ClusterArgs, paused: bool) -> Result<Code> {
    steer(args, cluster, |record, _| {
        record.paused = paused;
        Ok(format!("Fleet {} is {}.", record.fleet, if paused { "paused" } else { "no longer paused" }))
    })
}

pub fn rollback(args: &RollbackArgs, cluster: &ClusterArgs) -> Result<Code> {
    steer(&args.steer, cluster, |record, now| {
        pools::check_known(&args.pool, None, Some(record))?;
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
        Format::Text => [done, next].iter().for_each(|it| console::tell(it)),
        Format::Json => console::print_json(&status),
    }
    Ok(Code::Done)
}
