//! Follows work that another controller does: says each step, and waits with a deadline.

use std::time::{Duration, Instant};

use remuda_capi::Pending;
use remuda_engine::{EventSink, Fault, Outcome};
use remuda_model::event::{Event, Progress, Step};
use remuda_model::finding::{BlockReason, Blocker};
use remuda_model::time::spell;

use crate::args::Format;
use crate::exit::Code;
use crate::progress::Reporter;

const POLL: Duration = Duration::from_millis(500);
const LONGEST_POLL: Duration = Duration::from_secs(5);
const REPORTS: Duration = Duration::from_secs(20);

/// Why the work stops early.
pub type Halt = Outcome;

/// The sink of a run that has several parts, such as drains, with one clock and one end.
pub struct Follower {
    progress: Reporter,
    started: Instant,
    evictions: u32,
}

/// A fault as the end of the work.
pub fn failed(fault: impl ToString) -> Halt {
    Outcome::Failed(Fault::Fatal(fault.to_string()))
}

impl Follower {
    pub fn start(format: Format) -> Follower {
        Follower { progress: Reporter::start(format), started: Instant::now(), evictions: 0 }
    }

    /// Says what is being done. `step` is for programs.
    pub fn step(&mut self, step: Step, what: String) {
        self.event(Duration::ZERO, &Event::Step { step, what });
    }

    /// Asks until there is no reason left to wait. Each new reason is progress, and gets `patience` afresh.
    pub fn wait<P: Into<Pending>>(
        &mut self,
        patience: Duration,
        fix: &str,
        mut reason: impl FnMut() -> Result<Option<P>, Fault>,
    ) -> Result<(), Halt> {
        let (mut seen, mut since, mut reported) = (Vec::new(), Instant::now(), None::<Instant>);
        while !self.wants_stop() {
            let waiting = match reason().map(|it| it.map(P::into)) {
                Ok(None) => return Ok(()),
                Ok(Some(pending)) => {
                    if !seen.contains(&pending.what) {
                        seen.push(pending.what.clone());
                        (since, reported) = (Instant::now(), None);
                    }
                    pending.to_string()
                }
                Err(Fault::Transient(why) | Fault::Conflict(why)) => format!("the cluster to answer ({why})"),
                Err(fault) => return Err(failed(fault)),
            };
            let Some(left) = patience.checked_sub(since.elapsed()) else {
                let message = format!("Nothing moved for {} while waiting for {waiting}.", spell(patience));
                let blocker = Blocker {
                    reason: BlockReason::Timeout,
                    pod: None,
                    node: None,
                    cause: waiting,
                    message,
                    fix: fix.to_owned(),
                };
                return Err(Outcome::Blocked(vec![blocker]));
            };
            if reported.is_none_or(|at| at.elapsed() >= REPORTS) {
                reported = Some(Instant::now());
                self.event(Duration::ZERO, &Event::Waiting { reason: waiting.clone(), seconds_left: left.as_secs() });
            }
            self.progress(&Progress { waiting: Some(waiting), ..Progress::default() });
            std::thread::sleep((since.elapsed() / 10).clamp(POLL, LONGEST_POLL));
        }
        Err(Outcome::Interrupted)
    }

    /// Reports the end.
    pub fn finish(mut self, result: Result<(), Halt>) -> Code {
        let outcome = result.err().unwrap_or(Outcome::Done);
        let code = Code::from(&outcome);
        let event = match outcome {
            Outcome::Done => Event::Finished { evictions: self.evictions, launched: 0, removed: 0 },
            Outcome::Blocked(blockers) => Event::Blocked { blockers },
            Outcome::Interrupted => Event::Interrupted,
            Outcome::Failed(error) => Event::Failed { error: error.to_string() },
        };
        self.progress.event(self.started.elapsed(), &event);
        code
    }
}

impl EventSink for Follower {
    fn event(&mut self, _: Duration, event: &Event) {
        self.evictions += u32::from(matches!(event, Event::Evicted { .. }));
        if !matches!(event, Event::Finished { .. } | Event::Blocked { .. } | Event::Interrupted | Event::Failed { .. })
        {
            self.progress.event(self.started.elapsed(), event);
        }
    }

    fn progress(&mut self, progress: &Progress) {
        self.progress.progress(progress);
    }

    fn wants_stop(&self) -> bool {
        self.progress.wants_stop()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Whether a wait of one second runs out while it is given these five answers, which take twice as long.
    fn runs_out(answer: fn(u32) -> Result<Option<Pending>, Fault>) -> bool {
        let mut count = 0;
        let reason = || {
            count += 1;
            if count > 5 { Ok(None) } else { answer(count) }
        };
        matches!(Follower::start(Format::Text).wait(Duration::from_secs(1), "", reason), Err(Outcome::Blocked(_)))
    }

    #[test]
    fn only_progress_restarts_the_deadline() {
        assert!(!runs_out(|count| Ok(Some(format!("{} machines", 9 - count).into()))));
        assert!(runs_out(|count| Err(Fault::Transient(format!("request {count} failed")))));
        assert!(runs_out(|count| Ok(Some(Pending {
            what: "an update".into(),
            complaint: Some(format!("try {count}"))
        }))));
    }
}
