//! `status`.

use std::sync::Arc;
use std::time::Duration;

use crate::providers::PROVIDERS;
use crate::source::Reading;
use remuda_model::cloud::Inventory;
use remuda_model::fleet::{DrainPolicy, Fleet};
use remuda_model::report::{PoolState, PoolStatus, Status};
use remuda_model::state::ClusterState;
use remuda_model::visible::harmless_json;
use remuda_planner::decide::overdue_pods;
use remuda_planner::status::add_run;
use remuda_planner::status::{add_health, add_moved_pods, add_servers};
use remuda_report::text;
use remuda_sim::Cloud;

use super::pools;
use crate::args::{ClusterArgs, Format, StatusArgs};
use crate::exit::{Code, CommandError, Result};
use crate::source::Live;
use crate::{console, source};
use remuda_provider::specs_in_use;

/// Each look reads the whole cluster.
const WATCH_EVERY: Duration = Duration::from_secs(3);

pub(super) fn status(args: &StatusArgs, cluster: &ClusterArgs) -> Result<Code> {
    let file = args.steer.which.load()?;
    let live = source::connect(cluster)?;
    let mut shown: Option<Status> = None;
    loop {
        let reading = source::read(cluster, live.as_deref())?;
        reading
            .notes
            .iter()
            .filter(|_| shown.is_none())
            .for_each(console::note);
        // A watch stays with what it began with.
        let name = shown.as_ref().map(|status| status.fleet.clone());
        let status = look(args, name, file.clone(), &reading, live.as_deref())?;
        let is_news = |before: &Status| {
            Status {
                seconds_left: status.seconds_left,
                ..before.clone()
            } != status
        };
        match args.steer.output {
            _ if !shown.as_ref().is_none_or(is_news) => {}
            Format::Text => {
                let gap = if shown.is_some() { "\n" } else { "" };
                console::print(&format!("{gap}{}", text::status(&status, console::style())));
            }
            Format::Json if args.watch => {
                console::print(&(harmless_json(serde_json::json!(status).to_string()) + "\n"))
            }
            Format::Json => console::print_json(&status),
        }
        let is_at_rest = |pool: &PoolStatus| {
            matches!(
                pool.state,
                PoolState::Settled | PoolState::Absent | PoolState::Failed
            )
        };
        if !args.watch || status.writer.is_none() && status.pools.iter().all(is_at_rest) {
            reading.save(cluster)?;
            return Ok(Code::Done);
        }
        shown = Some(status);
        std::thread::sleep(WATCH_EVERY);
    }
}

fn look(
    StatusArgs {
        steer: args,
        pool: named,
        ..
    }: &StatusArgs,
    name: Option<String>,
    file: Option<Fleet>,
    reading: &Reading,
    live: Option<&dyn Live>,
) -> Result<Status> {
    // A drain needs no Fleet, and may have left a pod down all the same.
    let tell_of_overdue_pods = |_: &CommandError| {
        overdue_pods(&reading.state, &DrainPolicy::default(), reading.now)
            .iter()
            .for_each(|blocker| console::warn(&blocker.message));
    };
    let name = name
        .map_or_else(|| args.which.name(file.as_ref(), &reading.state), Ok)
        .inspect_err(tell_of_overdue_pods)?;
    pools::check_known(named, file.as_ref(), reading.state.records.get(&name))?;
    let writer = live.as_ref().and_then(|live| live.writer(&name));
    let mut status = remuda_planner::status::status(&name, file.as_ref(), &reading.state, writer);
    add_moved_pods(&mut status, file.as_ref(), &reading.state, reading.now);
    add_run(&mut status, &reading.state, reading.now);
    let fleet = file.unwrap_or_else(|| fleet_on_record(&name, &reading.state));
    let selectors = specs_in_use(&fleet, &reading.state).map(|spec| PROVIDERS.traits(spec).servers);
    let selectors = Vec::from_iter(selectors.filter(|selector| !selector.is_empty()));
    if !selectors.is_empty() {
        let saved = || {
            Ok(Arc::clone(
                Cloud::of_snapshot(
                    &PROVIDERS,
                    None,
                    &mut reading.state.clone(),
                    reading.cloud.as_ref(),
                )
                .map_err(CommandError::invalid)?
                .inventory(),
            ))
        };
        match live
            .as_ref()
            .map_or_else(saved, |live| live.servers(&fleet, &reading.state))
        {
            Ok(inventory) => {
                add_servers(
                    &mut status,
                    inventory.servers.as_deref().unwrap_or_default(),
                    &selectors,
                );
                add_health(&mut status, &inventory);
            }
            Err(failure) => console::note(format!("cannot read the servers: {}", failure.message)),
        }
    }
    match live.map(|live| groups_of(live, &name, &reading.state)) {
        Some(Ok(inventory)) => {
            // Those of a Fleet that also has servers include the groups that were added above.
            status
                .pools
                .iter_mut()
                .filter(|_| inventory.servers.is_some())
                .for_each(|pool| pool.health.clear());
            add_health(&mut status, &inventory);
        }
        Some(Err(failure)) => console::note(format!(
            "cannot read the groups' health: {}",
            failure.message
        )),
        None => {}
    }
    status
        .pools
        .retain(|pool| named.is_empty() || named.contains(&pool.name));
    Ok(status)
}

/// A Fleet's groups, if it has any that report their health. Other Fleets need no cloud credentials here.
fn groups_of(live: &dyn Live, name: &str, state: &ClusterState) -> Result<Arc<Inventory>> {
    let Some(record) = state.records.get(name) else {
        return Ok(Arc::default());
    };
    let generations = record
        .pools
        .values()
        .flat_map(|entry| [&entry.current, &entry.previous])
        .flatten();
    if !generations
        .map(|generation| &generation.spec)
        .any(|spec| PROVIDERS.traits(spec).reports_health)
    {
        return Ok(Arc::default());
    }
    let fleet = fleet_on_record(name, state);
    console::busy("Reading the groups", || {
        Ok(live.provider(&fleet, state)?.backend.list(&[])?)
    })
}

/// As much of a Fleet as finds its machines.
pub(super) fn fleet_on_record(name: &str, state: &ClusterState) -> Fleet {
    let (sections, cluster_api) = state
        .records
        .get(name)
        .map(|record| (record.sections.clone().into(), record.cluster_api.clone()))
        .unwrap_or_default();
    Fleet {
        name: name.to_owned(),
        sections,
        cluster_api,
        max_parallel_pools: 1,
        ..Fleet::default()
    }
}
