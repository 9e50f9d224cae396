//! Follows the cluster's Fleet resources: a reconciler for each, and its status and Events written back.

mod events;
mod resource;
mod status;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use jiff::Timestamp;
use remuda_engine::{Fault, FleetResources};
use serde_json::Value;

use crate::reconciler::{FleetPhase, FleetSite, Inbox, PoolHold, Report, reconcile};
use crate::{LogEntry, Milestone, SharedState, note};
pub(crate) use events::is_worth_an_event;
use resource::Resource;
pub use status::schema as status_schema;

/// How often statuses are brought up to date.
const TICK: Duration = Duration::from_millis(500);
/// How many ticks pass before a reconciler that could not start, or has ended, is started again.
const RESTART_TICKS: u32 = 20;

/// Connects a reconciler to the cluster. It is called on the reconciler's own thread.
pub type ConnectSite = Arc<dyn Fn() -> Result<Box<dyn FleetSite>, Fault> + Send + Sync>;

/// Runs until the server is asked to stop. Fails only if the Fleets cannot be listed at the start.
pub fn operate(
    resources: &mut dyn FleetResources,
    connect: &ConnectSite,
    shared: &Arc<SharedState>,
) -> Result<(), Fault> {
    let mut fleets = BTreeMap::<String, Followed>::new();
    let mut has_listed = false;
    let mut last_fault = None;
    while !shared.is_stopping() {
        let mut faults = Vec::new();
        match resources.changed(TICK) {
            Some(Ok(listed)) => {
                follow(&mut fleets, listed, shared);
                let present = fleets.iter().filter(|(_, fleet)| fleet.resource.is_some());
                shared.set_ready_at(Milestone::Seen, present.map(|(name, _)| name.clone()));
                has_listed = true;
                last_fault = None;
            }
            Some(Err(fault @ Fault::Fatal(_))) if !has_listed => return Err(fault),
            Some(Err(fault)) => faults.push(fault),
            None => {}
        }
        fleets.retain(|name, fleet| fleet.ensure_reconciler(name, connect, shared));
        let backlog = shared.take_backlog();
        if shared.is_leading() {
            faults.extend(
                fleets
                    .iter_mut()
                    .filter_map(|(name, fleet)| fleet.write_back(name, resources, shared).err()),
            );
            let events = backlog.iter().filter_map(|(fleet, entry)| {
                let resource = fleets.get(fleet)?.resource.as_ref()?;
                events::event(resource, entry, Timestamp::now())
            });
            faults.extend(events.filter_map(|event| resources.post(&event).err()));
        }
        let fault = faults
            .into_iter()
            .find(|fault| !matches!(fault, Fault::Conflict(_)));
        if let Some(fault) = fault.filter(|fault| last_fault.as_ref() != Some(fault)) {
            note(&fault);
            last_fault = Some(fault);
        }
    }
    fleets
        .into_values()
        .filter_map(|fleet| fleet.reconciler)
        .for_each(|(_, thread)| _ = thread.join());
    Ok(())
}

#[derive(Default)]
struct Followed {
    /// `None` once it has been deleted.
    resource: Option<Resource>,
    /// Counts the edits to it.
    revision: u64,
    reconciler: Option<(Arc<Inbox>, JoinHandle<()>)>,
    ticks_to_restart: u32,
}

/// Passes each edit on to its reconciler.
fn follow(fleets: &mut BTreeMap<String, Followed>, listed: Vec<Value>, shared: &SharedState) {
    let mut listed: BTreeMap<String, Resource> = listed
        .into_iter()
        .map(Resource::new)
        .map(|resource| (resource.name().to_owned(), resource))
        .collect();
    listed
        .keys()
        .for_each(|name| _ = fleets.entry(name.clone()).or_default());
    for (name, fleet) in fleets {
        let earlier = std::mem::replace(
            &mut fleet.resource,
            listed.remove(name).filter(|resource| !resource.is_let_go()),
        );
        if earlier.as_ref().map(Resource::edition) == fleet.resource.as_ref().map(Resource::edition)
        {
            continue;
        }
        fleet.revision += 1;
        let inbox = fleet.reconciler.as_ref().map(|(inbox, _)| inbox);
        match &fleet.resource {
            Some(resource) => inbox
                .into_iter()
                .for_each(|inbox| inbox.post(fleet.revision, resource.fleet(shared.providers))),
            None => {
                inbox.into_iter().for_each(|inbox| inbox.close());
                shared.log(
                    name,
                    LogEntry::Note(
                        "The Fleet's resource is gone, and it is no longer reconciled".to_owned(),
                    ),
                );
            }
        }
        fleet.ticks_to_restart = 0;
    }
}

impl Followed {
    /// Starts the Fleet's reconciler if it needs one. Returns whether there is anything left to follow.
    fn ensure_reconciler(
        &mut self,
        name: &str,
        connect: &ConnectSite,
        shared: &Arc<SharedState>,
    ) -> bool {
        let revision = self.revision;
        let report = move |phase| Report {
            revision,
            phase,
            pools: Vec::new(),
        };
        if let Some((_, thread)) = self.reconciler.take_if(|(_, thread)| thread.is_finished()) {
            self.ticks_to_restart = RESTART_TICKS;
            if thread.join().is_err() {
                shared.publish(
                    name,
                    report(FleetPhase::Failing(
                        "remuda has hit a bug; see its log".to_owned(),
                    )),
                );
            }
        }
        self.ticks_to_restart = self.ticks_to_restart.saturating_sub(1);
        let Some(resource) = &self.resource else {
            if self.reconciler.is_none() {
                shared.forget(name);
            }
            return self.reconciler.is_some();
        };
        if self.reconciler.is_some() || self.ticks_to_restart > 0 {
            return true;
        }
        match resource.fleet(shared.providers) {
            Err(problem) => {
                shared.publish(name, report(FleetPhase::Held(PoolHold::Invalid(problem))));
                self.ticks_to_restart = u32::MAX;
            }
            Ok(fleet) => {
                let inbox = Arc::new(Inbox::new(revision, fleet, true));
                let name = name.to_owned();
                let theirs = inbox.clone();
                let connect = connect.clone();
                let shared = shared.clone();
                let thread = thread::Builder::new().spawn(move || match connect() {
                    Ok(mut site) => reconcile(&name, site.as_mut(), &theirs, &shared),
                    Err(fault) => {
                        shared.publish(&name, report(FleetPhase::Failing(fault.to_string())))
                    }
                });
                self.reconciler = thread.ok().map(|thread| (inbox, thread));
            }
        }
        true
    }

    /// Writes the resource's finalizers or its status, where they are not what they should be.
    fn write_back(
        &mut self,
        name: &str,
        resources: &dyn FleetResources,
        shared: &SharedState,
    ) -> Result<(), Fault> {
        let Some(resource) = &mut self.resource else {
            return Ok(());
        };
        let report = shared
            .report(name)
            .filter(|report| report.revision == self.revision);
        let is_emptied = report
            .as_ref()
            .is_some_and(|report| report.phase == FleetPhase::Settled && report.pools.is_empty());
        if let Some(finalizers) = resource.finalizers_to_set(is_emptied) {
            return resources.set_finalizers(&resource.value, &finalizers);
        }
        let Some(report) =
            report.filter(|report| report.phase != FleetPhase::Held(PoolHold::Standby))
        else {
            return Ok(());
        };
        let status = status::status(&resource.value, &report, Timestamp::now());
        if status != resource.value["status"] {
            resources.set_status(&resource.value, &status)?;
            resource.value["status"] = status;
        }
        Ok(())
    }
}
