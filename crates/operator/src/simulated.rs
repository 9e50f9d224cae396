//! The simulator as a site, with its clock tied to the real one.

use std::sync::{Arc, Condvar, Mutex};
use std::time::{Duration, Instant};

use remuda_engine::{Backend, Cluster, Fault, Site};
use remuda_model::cloud::Inventory;
use remuda_model::fleet::Fleet;
use remuda_model::record::Record;
use remuda_model::state::ClusterState;
use remuda_model::step::ClusterStep;
use remuda_model::time::Time;
use remuda_planner::intent::Intent;
use remuda_sim::{SimBackend, Simulation};

use crate::autoscaler::{Records, Refusal};
use crate::reconciler::FleetSite;
use crate::{Milestone, SharedState, lock};

/// The longest real wait, so that the reconciler can see a request to stop.
const LONGEST_WAIT: Duration = Duration::from_millis(100);
/// Less than an autoscaler's deadline for a call.
const PATIENCE: Duration = Duration::from_secs(4);

/// Is shown the simulation whenever it should be made durable: after an order, and after a run.
pub type SaveSimulation = Box<dyn FnMut(&Simulation) -> Result<(), Fault>>;

/// The Fleet's record, where other threads can edit it.
#[derive(Debug, Default)]
pub struct SimulatedRecords {
    slot: Mutex<Slot>,
    changed: Condvar,
}

#[derive(Debug, Default)]
struct Slot {
    record: Option<Record>,
    now: Time,
    /// How many edits have been made, and how many of them the simulation has taken in and saved.
    edited: u64,
    saved: u64,
}

impl Records for SimulatedRecords {
    fn now(&self) -> Time {
        lock(&self.slot).now
    }

    fn edit(
        &self,
        _: &str,
        change: &mut dyn FnMut(Option<Record>) -> Result<Record, Refusal>,
    ) -> Result<(), Refusal> {
        loop {
            let before = lock(&self.slot).record.clone();
            let after = Some(change(before.clone())?);
            let mut slot = lock(&self.slot);
            if slot.record != before {
                continue;
            }
            slot.edited += u64::from(after != before);
            slot.record = after;
            self.changed.notify_all();
            let edited = slot.edited;
            let waited = self
                .changed
                .wait_timeout_while(slot, PATIENCE, |slot| slot.saved < edited);
            let is_saved = waited.is_ok_and(|(slot, _)| slot.saved >= edited);
            return is_saved.then_some(()).ok_or(Refusal::Unavailable(
                "the simulation has not saved the order".into(),
            ));
        }
    }
}

/// A simulated cluster and cloud, for one Fleet.
pub struct Simulated {
    paced: Paced,
    /// Shares its cloud with the simulation's own.
    backend: SimBackend,
    version: Option<String>,
}

struct Paced {
    simulation: Simulation,
    /// Simulated seconds in a real one.
    speed: f64,
    shared: Arc<SharedState>,
    records: Arc<SimulatedRecords>,
    checkpoint: SaveSimulation,
}

impl Simulated {
    /// `version` is the control plane's. The Fleet's first run takes no real time, and then the server is ready.
    pub fn new(
        simulation: Simulation,
        (fleet, version): (&str, Option<String>),
        speed: f64,
        shared: Arc<SharedState>,
        checkpoint: SaveSimulation,
    ) -> Simulated {
        let record = simulation.cluster.state().records.get(fleet).cloned();
        let now = simulation.cluster.now();
        let slot = Mutex::new(Slot {
            record,
            now,
            ..Slot::default()
        });
        let records = Arc::new(SimulatedRecords {
            slot,
            changed: Condvar::new(),
        });
        shared.set_ready_at(Milestone::AtRest, [fleet.to_owned()]);
        let backend = simulation.backend.clone();
        Simulated {
            backend,
            version,
            paced: Paced {
                simulation,
                speed,
                shared,
                records,
                checkpoint,
            },
        }
    }

    /// Where an autoscaler's orders go.
    pub fn records(&self) -> Arc<SimulatedRecords> {
        Arc::clone(&self.paced.records)
    }

    /// The simulation as it stands.
    pub fn as_simulation(&self) -> &Simulation {
        &self.paced.simulation
    }
}

impl FleetSite for Simulated {
    fn cluster(&mut self) -> &mut dyn Cluster {
        &mut self.paced
    }

    fn open(&mut self, _: &Fleet) -> Result<Option<String>, Fault> {
        Ok(self.version.clone())
    }

    fn parts(&mut self) -> Result<(&mut dyn Cluster, &mut dyn Backend), Fault> {
        Ok((&mut self.paced, &mut self.backend))
    }

    fn simulation(&mut self, _: &Fleet, _: &Inventory) -> Simulation {
        self.paced.simulation.fork()
    }

    fn writer(&mut self, _: &str) -> Option<String> {
        None
    }
}

impl Site for Simulated {
    fn take_lease(
        &mut self,
        intent: &Intent,
    ) -> Result<(&mut dyn Cluster, &mut dyn Backend), Fault> {
        self.paced.simulation.learn(intent);
        self.paced.refresh()?;
        self.parts()
    }

    fn release_lease(&mut self) {
        // The next order reports a file that cannot be written.
        _ = (self.paced.checkpoint)(&self.paced.simulation);
    }
}

impl Cluster for Paced {
    fn now(&self) -> Time {
        self.simulation.cluster.now()
    }

    fn refresh(&mut self) -> Result<(), Fault> {
        let mut slot = lock(&self.records.slot);
        slot.now = self.now();
        if let Some(record) = slot.record.as_ref().filter(|_| slot.saved < slot.edited) {
            self.simulation.cluster.save(record)?;
            (self.checkpoint)(&self.simulation)?;
            slot.saved = slot.edited;
            self.records.changed.notify_all();
        }
        drop(slot);
        self.simulation.cluster.refresh()
    }

    fn state(&self) -> &ClusterState {
        self.simulation.cluster.state()
    }

    fn perform(&mut self, steps: &[ClusterStep]) -> Vec<Result<(), Fault>> {
        self.simulation.cluster.perform(steps)
    }

    fn save(&mut self, record: &Record) -> Result<(), Fault> {
        let mut slot = lock(&self.records.slot);
        if slot.saved < slot.edited {
            return Err(Fault::Conflict(
                "an autoscaler has changed the record".to_owned(),
            ));
        }
        slot.record = Some(record.clone());
        self.simulation.cluster.save(record)
    }

    fn wait(&mut self, until: Time) {
        if !self.shared.is_ready() {
            return self.simulation.cluster.wait(until);
        }
        let before = self.now();
        let began = Instant::now();
        let reach = Duration::try_from_secs_f64(LONGEST_WAIT.as_secs_f64() * self.speed)
            .unwrap_or(Duration::MAX);
        self.simulation.cluster.wait(until.min(before + reach));
        let real = Duration::try_from_secs_f64((self.now() - before).as_secs_f64() / self.speed)
            .unwrap_or_default();
        let slot = lock(&self.records.slot);
        let left = real.saturating_sub(began.elapsed());
        drop(
            self.records
                .changed
                .wait_timeout_while(slot, left, |slot| slot.saved == slot.edited),
        );
    }
}
