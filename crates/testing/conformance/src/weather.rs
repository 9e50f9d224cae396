//! Decides which calls go wrong, and how.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard};

use fastrand::Rng;
use remuda_provider::{Fault, Fence};

/// Random faults end after this many, for each change to a pool.
const MOST_RANDOM: u32 = 12;

/// What goes wrong with one call.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Mishap {
    /// The process dies, and the call has no effect.
    CrashBefore,
    /// The call takes effect, and the process dies.
    CrashAfter,
    /// The call takes effect, and times out.
    LostReply,
    /// The call times out. Where the world can do that, it takes effect a few calls later.
    Late,
    /// The call is refused for now.
    Throttled,
    /// A read tells how things were a while ago.
    Stale,
}

impl Mishap {
    pub(crate) const OF_WRITES: [Mishap; 5] = [
        Mishap::CrashBefore,
        Mishap::CrashAfter,
        Mishap::LostReply,
        Mishap::Late,
        Mishap::Throttled,
    ];
    const OF_READS: [Mishap; 4] = [
        Mishap::Throttled,
        Mishap::Stale,
        Mishap::Stale,
        Mishap::Stale,
    ];
}

#[derive(Default)]
enum Plan {
    #[default]
    Calm,
    Random(Rng),
    At(usize, Mishap),
    /// With how often each write has been seen.
    EveryWrite(HashMap<String, u32>),
}

#[derive(Default)]
struct State {
    plan: Plan,
    is_on: bool,
    has_crashed: bool,
    struck: u32,
    writes: usize,
    log: Vec<String>,
}

/// The faults of one test. Its clones share them.
#[derive(Clone)]
pub struct Weather(Arc<Mutex<State>>);

impl Weather {
    /// No faults.
    pub fn calm() -> Weather {
        Weather::of(Plan::Calm)
    }

    /// Faults of all kinds, as the seed decides.
    pub fn random(seed: u64) -> Weather {
        Weather::of(Plan::Random(Rng::with_seed(seed)))
    }

    /// A crash before each write, and when that write is sent again, a crash after it.
    pub fn crashing() -> Weather {
        Weather::of(Plan::EveryWrite(HashMap::new()))
    }

    pub(crate) fn at(write: usize, mishap: Mishap) -> Weather {
        Weather::of(Plan::At(write, mishap))
    }

    fn of(plan: Plan) -> Weather {
        Weather(Arc::new(Mutex::new(State {
            plan,
            ..State::default()
        })))
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0
            .lock()
            .unwrap_or_else(|poisoned| poisoned.into_inner())
    }

    /// What happens to a call. `call` says what it asks for, and is the same when it is sent again.
    pub fn meet(&self, call: &str, is_write: bool) -> Option<Mishap> {
        let state = &mut *self.state();
        if state.has_crashed {
            return Some(Mishap::CrashBefore);
        }
        let mishap = match &mut state.plan {
            _ if !state.is_on => None,
            Plan::Random(_) if state.struck >= MOST_RANDOM => None,
            Plan::Random(rng) if is_write => {
                rng.choice(Mishap::OF_WRITES).filter(|_| rng.u8(..3) == 0)
            }
            Plan::Random(rng) => rng.choice(Mishap::OF_READS).filter(|_| rng.u8(..10) == 0),
            Plan::At(write, mishap) if is_write && *write == state.writes => Some(*mishap),
            Plan::EveryWrite(seen) if is_write => {
                let times = seen
                    .entry(call.to_owned())
                    .and_modify(|times| *times += 1)
                    .or_default();
                [Mishap::CrashBefore, Mishap::CrashAfter]
                    .get(*times as usize)
                    .copied()
            }
            _ => None,
        };
        state.writes += usize::from(is_write && state.is_on);
        state.struck += u32::from(mishap.is_some());
        state.has_crashed = matches!(mishap, Some(Mishap::CrashBefore | Mishap::CrashAfter));
        if is_write || mishap.is_some() {
            let struck = mishap
                .map(|mishap| format!("{mishap:?}: "))
                .unwrap_or_default();
            state.log.push(format!("    {struck}{call:.140}"));
        }
        mishap
    }

    /// How many writes have met it.
    pub(crate) fn writes(&self) -> usize {
        self.state().writes
    }

    /// Whether any call has gone wrong since the faults began.
    pub fn has_struck(&self) -> bool {
        self.state().struck > 0
    }

    /// Starts the faults, or stops them.
    pub fn set(&self, is_on: bool) {
        let mut state = self.state();
        state.is_on = is_on;
        state.struck = 0;
    }

    /// Lets a new process start. Returns whether the last one has crashed.
    pub fn revive(&self) -> bool {
        std::mem::take(&mut self.state().has_crashed)
    }

    /// Closes at a crash, so that the step under way goes no further.
    pub fn fence(&self) -> Fence {
        let weather = self.clone();
        Fence::new(move || {
            if weather.state().has_crashed {
                Err(Fault::LeaseLost("crashed".into()))
            } else {
                Ok(())
            }
        })
    }

    pub(crate) fn note(&self, line: String) {
        self.state().log.push(line);
    }

    /// The last writes, faults and notes.
    pub fn story(&self) -> String {
        let log = &self.state().log;
        log[log.len().saturating_sub(80)..].join("\n")
    }
}
