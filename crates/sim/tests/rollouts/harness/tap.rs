//! Stands between the engine and the simulator: tells the checker, kills the run, and lets others act.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use remuda_core::cloud::{CloudStep, Inventory, LookUp};
use remuda_core::event::Event;
use remuda_core::fleet::MachineSpec;
use remuda_core::record::Record;
use remuda_core::state::ClusterState;
use remuda_core::step::ClusterStep;
use remuda_core::time::Time;
use remuda_engine::{Audience, Backend, Cluster, Fault};
use remuda_sim::{SimBackend, SimCluster};

use super::Outside;
use crate::checker::Checker;

const MOST_CALLS: u32 = 200_000;

/// When something happens during a run.
#[derive(Debug, Clone, Copy)]
pub enum When {
    /// This many seconds after the start.
    Second(u64),
    /// At the first wait after an event of this name, such as `canary-passed`, has come this many times.
    After(&'static str, usize),
}

type Act = Box<dyn FnOnce(&mut Outside<'_>)>;

/// What befalls the next run.
#[derive(Default)]
pub struct Script {
    /// Kills it at this point: 0 is before its first write, 1 after that, 2 before its second, and so on.
    pub kill_at: Option<u32>,
    /// Asks it to stop, as Ctrl-C does.
    pub interrupt: Option<When>,
    /// Listings of the cloud fail between these seconds.
    pub blind: Option<(u64, u64)>,
    /// Every eviction is answered with this.
    pub eviction_fault: Option<Fault>,
    /// In order.
    pub(super) acts: VecDeque<(When, Act)>,
}

/// One run as it goes.
pub(super) struct Tape<'a> {
    pub script: Script,
    pub checker: &'a RefCell<Checker>,
    pub started: Time,
    pub now: Time,
    pub events: Vec<(u64, Event)>,
    pub points: u32,
    pub calls: u32,
    pub killed: bool,
}

impl Tape<'_> {
    fn pass_point(&mut self) -> Result<(), Fault> {
        self.killed |= self.script.kill_at == Some(self.points);
        self.points += 1;
        self.alive()
    }

    /// A run that has lost its Lease writes nothing more, just like a dead one.
    fn alive(&self) -> Result<(), Fault> {
        if self.killed { Err(Fault::LeaseLost("killed".to_owned())) } else { Ok(()) }
    }

    fn has_come(&self, when: When) -> bool {
        match when {
            When::Second(second) => (self.now - self.started).as_secs() >= second,
            When::After(name, count) => self.events.iter().filter(|(_, it)| name_of(it) == name).count() >= count,
        }
    }
}

/// An event's name in the JSON output.
pub fn name_of(event: &Event) -> String {
    serde_json::to_value(event).unwrap()["event"].as_str().unwrap().to_owned()
}

fn write(tape: &RefCell<Tape<'_>>, change: impl FnOnce() -> Result<(), Fault>) -> Result<(), Fault> {
    tape.borrow_mut().pass_point()?;
    let result = change();
    tape.borrow_mut().pass_point().and(result)
}

pub(super) struct Tap<'a, 't, T>(pub T, pub &'a RefCell<Tape<'t>>);

impl Cluster for Tap<'_, '_, (&mut SimCluster, SimBackend)> {
    fn now(&self) -> Time {
        self.0.0.now()
    }

    fn refresh(&mut self) -> Result<(), Fault> {
        let mut tape = self.1.borrow_mut();
        tape.calls += 1;
        assert!(
            tape.calls < MOST_CALLS,
            "the run does not end: {:#?}",
            &tape.events[tape.events.len().saturating_sub(20)..]
        );
        tape.alive()?;
        self.0.0.refresh()
    }

    fn state(&self) -> &ClusterState {
        self.0.0.state()
    }

    fn perform(&mut self, steps: &[ClusterStep]) -> Vec<Result<(), Fault>> {
        let fault = self.1.borrow().script.eviction_fault.clone();
        let take = |step: &ClusterStep| match (step, &fault) {
            (ClusterStep::Evict(_), Some(fault)) => Err(fault.clone()),
            _ => write(self.1, || self.0.0.perform(std::slice::from_ref(step)).remove(0)),
        };
        steps.iter().map(take).collect()
    }

    fn save(&mut self, record: &Record) -> Result<(), Fault> {
        write(self.1, || self.0.0.save(record))
    }

    fn wait(&mut self, mut until: Time) {
        let (mut tape, (cluster, backend)) = (self.1.borrow_mut(), &mut self.0);
        let mut outside = Outside { cluster, backend, checker: tape.checker };
        let next = tape.script.acts.front().map(|(when, _)| *when);
        if next.is_some_and(|when| tape.has_come(when)) {
            return outside.act(tape.script.acts.pop_front().unwrap().1);
        }
        for when in next.into_iter().chain(tape.script.interrupt.filter(|when| !tape.has_come(*when))) {
            if let When::Second(second) = when {
                until = until.min(tape.started + Duration::from_secs(second));
            }
        }
        outside.cluster.wait(until);
        tape.now = outside.cluster.now();
        outside.tell(|checker, view| checker.waited(view));
    }
}

impl Backend for Tap<'_, '_, &mut SimBackend> {
    fn look_up(&mut self, spec: &MachineSpec, zones: &[String]) -> Result<LookUp, Fault> {
        self.0.look_up(spec, zones)
    }

    fn list(&mut self, foreign: &[String]) -> Result<Arc<Inventory>, Fault> {
        let tape = self.1.borrow();
        let fails =
            tape.script.blind.is_some_and(|(from, to)| (from..to).contains(&(tape.now - tape.started).as_secs()));
        tape.checker.borrow_mut().read(!fails);
        if fails { Err(Fault::Transient("the cloud does not answer".to_owned())) } else { self.0.list(foreign) }
    }

    fn perform(&mut self, step: &CloudStep) -> Result<(), Fault> {
        let checker = self.1.borrow().checker;
        write(self.1, || {
            checker.borrow_mut().writes(&*self.0.list(&[])?, step);
            self.0.perform(step)
        })
    }

    fn poll_interval(&self) -> Option<Duration> {
        None
    }
}

impl Audience for Tap<'_, '_, ()> {
    fn event(&mut self, elapsed: Duration, event: &Event) {
        let mut tape = self.1.borrow_mut();
        if matches!(event, Event::Waiting { .. } | Event::Retrying { .. }) {
            tape.checker.borrow_mut().heard_reason(tape.now);
        }
        tape.events.push((elapsed.as_secs(), event.clone()));
    }

    fn wants_stop(&self) -> bool {
        let tape = self.1.borrow();
        tape.script.interrupt.is_some_and(|when| tape.has_come(when))
    }
}

/// A backend whose look-ups find this image.
pub(super) struct WithImage<'a>(pub &'a mut SimBackend, pub &'a str);

impl Backend for WithImage<'_> {
    fn look_up(&mut self, spec: &MachineSpec, zones: &[String]) -> Result<LookUp, Fault> {
        let mut found = self.0.look_up(spec, zones)?;
        found.pins.image = spec.image.clone().unwrap_or(self.1.to_owned());
        Ok(found)
    }

    fn list(&mut self, foreign: &[String]) -> Result<Arc<Inventory>, Fault> {
        self.0.list(foreign)
    }

    fn perform(&mut self, _: &CloudStep) -> Result<(), Fault> {
        panic!("planning wrote to the cloud")
    }

    fn poll_interval(&self) -> Option<Duration> {
        None
    }
}
