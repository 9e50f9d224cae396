//! `release`.

use remuda_engine::{Backend, Cluster, ObjectKind, hand_back, json};
use remuda_model::fleet::Fleet;
use remuda_model::ids::PoolName;
use remuda_model::record::Record;
use remuda_model::roll::ROLL;
use remuda_planner::decide::Task;
use remuda_planner::intent::Intent;
use remuda_report::text;

use super::gate::SIMULATED;
use super::pools;
use super::status::fleet_on_record;
use crate::args::{ClusterArgs, ReleaseArgs};
use crate::exit::{Code, CommandError, Result};
use crate::providers::PROVIDERS;
use crate::source::Live;
use crate::{console, source};

pub(super) fn release(args: &ReleaseArgs, cluster: &ClusterArgs) -> Result<Code> {
    let file = args.which.load()?;
    let live = source::connect(cluster)?;
    let reading = source::read(cluster, live.as_deref())?;
    let name = args.which.name(file.as_ref(), &reading.state)?;
    let named = [args.pools.as_slice(), &args.pool].concat();
    let missing = || {
        CommandError::invalid(
            "no Fleet of that name has been applied, so it has no pool to release",
        )
    };
    let record = reading
        .state
        .records
        .get(&name)
        .filter(|_| name != ROLL)
        .ok_or_else(missing)?
        .clone();
    pools::check_known(&named, None, Some(&record))?;
    for pool in &named {
        check_releasable(&record, pool, live.as_deref())?;
    }
    let effect = |pool: &PoolName| match record
        .pools
        .get(pool)
        .and_then(|entry| entry.before_adoption.as_ref())
    {
        Some(before) => format!(
            "Pool {pool}: its groups and nodes lose remuda's tags and labels, and {} is put as it was before its adoption.",
            before.group
        ),
        None => format!("Pool {pool}: its groups and nodes lose remuda's tags, labels and guards."),
    };
    let heading = format!("Release from Fleet {name}, with no node replaced");
    console::print(&text::sentences(
        &heading,
        &Vec::from_iter(named.iter().map(effect)),
        console::style(),
    ));
    console::say(&format!(
        "Target: {}",
        live.as_ref()
            .map_or(SIMULATED.to_owned(), |live| live.description())
    ));
    if !args.yes {
        console::confirm("Release?")?;
    }
    let fleet = Fleet {
        pools: Vec::new(),
        ..fleet_on_record(&name, &reading.state)
    };
    let task = Task::Apply(Intent {
        fleet: name.clone(),
        max_parallel_pools: 1,
        goals: Vec::new(),
    });
    let open = |live: &dyn Live| {
        Ok::<_, CommandError>((
            live.provider(&fleet, &reading.state)?.backend,
            live.take_control(&task)?,
        ))
    };
    let mut real = live.as_deref().map(open).transpose()?;
    let mut simulation = reading.simulate(Some(file.as_ref().unwrap_or(&fleet)), None)?;
    let (target, backend): (&mut dyn Cluster, &mut dyn Backend) = match &mut real {
        Some((backend, cluster)) => (cluster.as_mut(), backend.as_mut()),
        None => (&mut simulation.cluster, &mut simulation.backend),
    };
    if target.state().records.get(&name) != Some(&record) {
        return Err(CommandError::failed(
            "the Fleet has changed since it was read, so nothing was done; run this again",
        ));
    }
    let left = console::busy("Releasing", || {
        hand_back(target, backend, &record, &Vec::from_iter(&named))
    })?;
    left.iter().for_each(console::note);
    source::save(cluster, &simulation)?;
    console::tell(
        "Released. Take the pool out of the Fleet's file, or the next apply makes it again.",
    );
    Ok(Code::Done)
}

fn check_releasable(record: &Record, pool: &PoolName, live: Option<&dyn Live>) -> Result<()> {
    let Some(entry) = record.pools.get(pool) else {
        return Ok(());
    };
    if record.cluster_api.is_some()
        || entry
            .generations()
            .any(|generation| PROVIDERS.traits(&generation.spec).takes_servers())
    {
        return Err(CommandError::invalid(format!(
            "pool {pool} is made of Cluster API's objects or of servers, which cannot be released; keep it with `paused: true`"
        )));
    }
    if !entry.is_settled() || entry.orders.are_open() || !record.deregistered.is_empty() {
        return Err(CommandError::failed(format!(
            "pool {pool} is in the middle of a change; finish that with `remuda apply` first"
        )));
    }
    // The operator would make the pool again at once.
    let resource = match live.filter(|_| record.served.is_some()) {
        Some(live) => live
            .objects()
            .get(ObjectKind::new("remuda.dev", "Fleet"), "", &record.fleet)?
            .unwrap_or_default(),
        None => return Ok(()),
    };
    if json::items(&resource["spec"]["pools"])
        .iter()
        .any(|own| own["name"] == pool.as_str() && own["paused"] != true)
    {
        return Err(CommandError::failed(format!(
            "the operator runs pool {pool}; set `paused: true` on it in the Fleet resource first"
        )));
    }
    Ok(())
}
