//! Gates and hooks. A decision asks for a call, waits, and finds its answer in the run's memory.

use std::collections::BTreeMap;
use std::time::Duration;

use remuda_model::api::Node;
use remuda_model::checks::{Action, Call, Checks, HookStage, Occasion, Purpose};
use remuda_model::ids::PoolName;
use remuda_model::time::Time;

use super::{Decision, Observed, Task, Wait};

/// A node starts only this soon after its gates have passed.
const OPEN_FOR: Duration = Duration::from_secs(2);
const RETRY_AFTER: Duration = Duration::from_secs(3);
/// One try of all gates.
const GATE_ATTEMPT: Duration = Duration::from_secs(60);
/// Whoever makes a call ends it in time, so the run's own deadline for it is only a backstop.
const BACKSTOP: Duration = Duration::from_secs(60);

#[derive(Debug, Clone, PartialEq)]
pub enum Answer {
    /// A decision has asked for the call, and it has not started.
    Due,
    Running {
        since: Time,
    },
    Passed {
        at: Time,
    },
    Failed {
        at: Time,
        why: String,
    },
}

/// The calls of one run.
#[derive(Debug, Clone, Default)]
pub(super) struct Calls {
    answers: BTreeMap<Occasion, Answer>,
    /// Since when a gate has been closed, when it was last found so, and why.
    closed: Option<(Time, Time, String)>,
}

impl Calls {
    pub(super) fn answer(&self, occasion: &Occasion) -> Option<&Answer> {
        self.answers.get(occasion)
    }

    pub(super) fn note(&mut self, occasion: &Occasion, answer: Answer) {
        match (occasion.purpose, &answer) {
            (Purpose::Gate, Answer::Passed { .. }) => self.closed = None,
            (Purpose::Gate, Answer::Failed { at, why }) => {
                let since = self.closed_since(*at).unwrap_or(*at);
                self.closed = Some((since, *at, why.clone()));
            }
            _ => {}
        }
        self.answers.insert(occasion.clone(), answer);
    }

    /// Time in which nobody asked, as during a pause, does not count against the deadline.
    fn closed_since(&self, now: Time) -> Option<Time> {
        let (since, last, _) = self.closed.as_ref()?;
        (now <= *last + 2 * GATE_ATTEMPT).then_some(*since)
    }
}

/// One pool's gates and hooks, or a drain's.
#[derive(Clone, Copy)]
pub(super) struct Checkpoint<'a> {
    pub observed: Observed<'a>,
    pub checks: &'a Checks,
    pub pool: Option<&'a PoolName>,
}

impl Checkpoint<'_> {
    pub(super) fn occasion(self, purpose: Purpose, node: Option<&Node>) -> Occasion {
        Occasion {
            purpose,
            pool: self.pool.cloned(),
            node: node.map(|node| node.name.clone()),
        }
    }

    fn answer(&self, purpose: Purpose, node: Option<&Node>) -> Option<&Answer> {
        self.observed
            .memory
            .calls
            .answer(&self.occasion(purpose, node))
    }

    /// Whether a node's drain may start: its gates have only just passed, and its hooks have run.
    pub(super) fn lets_drain(self, node: &Node, out: &mut Decision) -> bool {
        let hook = Purpose::Hook(HookStage::BeforeDrain);
        let is_running = matches!(self.answer(hook, Some(node)), Some(Answer::Running { .. }));
        (is_running || self.gates_pass(node, out))
            && self.has_run(HookStage::BeforeDrain, Some(node), out)
    }

    /// The same for a drain that has begun. Only one that an earlier run began has yet to pass.
    pub(super) fn lets_go_on(self, node: &Node, out: &mut Decision) -> bool {
        let has_passed = matches!(
            self.answer(Purpose::Gate, Some(node)),
            Some(Answer::Passed { .. })
        );
        (has_passed || self.gates_pass(node, out))
            && self.has_run(HookStage::BeforeDrain, Some(node), out)
    }

    /// Whether its `beforeDrain` hooks have begun, so that it should be the next to go.
    pub(super) fn has_announced(self, node: &Node) -> bool {
        !self.checks.hooks.is_empty()
            && self
                .answer(Purpose::Hook(HookStage::BeforeDrain), Some(node))
                .is_some()
    }

    /// Whether work may begin at all: the gates have passed once in this run. `first` is the node to ask about.
    pub(super) fn lets_begin(self, first: &Node, out: &mut Decision) -> bool {
        let has_passed = |(occasion, answer): (&Occasion, &Answer)| {
            occasion.purpose == Purpose::Gate
                && occasion.pool.as_ref() == self.pool
                && matches!(answer, Answer::Passed { .. })
        };
        self.observed.memory.calls.answers.iter().any(has_passed) || self.gates_pass(first, out)
    }

    fn gates_pass(self, node: &Node, out: &mut Decision) -> bool {
        if self.checks.gates.is_empty() {
            return true;
        }
        let Observed { memory, now, .. } = self.observed;
        let occasion = self.occasion(Purpose::Gate, Some(node));
        match memory.calls.answer(&occasion) {
            Some(Answer::Passed { at }) if *at + OPEN_FOR >= now => return true,
            Some(Answer::Running { .. }) => {}
            Some(Answer::Failed { at, .. }) if *at + RETRY_AFTER > now => {
                out.wake_at(*at + RETRY_AFTER)
            }
            _ => out.calls.push(call(
                occasion,
                self.checks.gates.clone(),
                GATE_ATTEMPT,
                Some(node),
            )),
        }
        let since = memory.calls.closed_since(now);
        out.waits.push(Wait::Gate {
            node: node.name.clone(),
            why: since
                .and(memory.calls.closed.as_ref())
                .map(|(.., why)| why.clone()),
            deadline: since.map_or(now + GATE_ATTEMPT, |since| since + self.checks.gate_timeout),
        });
        false
    }

    /// Whether a stage's hooks have run, once in this run. One that fails ends the run before the next decision.
    pub(super) fn has_run(self, stage: HookStage, node: Option<&Node>, out: &mut Decision) -> bool {
        let actions = self.checks.hooks_at(stage);
        let occasion = || self.occasion(Purpose::Hook(stage), node);
        actions.is_empty()
            || await_call(
                self.observed,
                call(occasion(), actions, self.checks.hook_timeout, node),
                out,
            )
    }
}

pub(super) fn call(
    occasion: Occasion,
    actions: Vec<Action>,
    timeout: Duration,
    node: Option<&Node>,
) -> Call {
    let stage = match occasion.purpose {
        Purpose::Gate => "gate",
        Purpose::Hook(stage) => stage.name(),
        Purpose::Exec => "exec",
    };
    let facts = [
        ("stage", Some(stage)),
        ("pool", occasion.pool.as_deref()),
        ("node", occasion.node.as_deref()),
        (
            "providerID",
            node.and_then(|node| node.provider_id.as_deref()),
        ),
        ("zone", node.and_then(Node::zone)),
    ];
    let facts = facts
        .into_iter()
        .filter_map(|(name, value)| Some((name, value?.to_owned())))
        .collect();
    Call {
        occasion,
        actions,
        timeout,
        facts,
    }
}

/// Asks for a call unless it has been made. Returns whether it has passed.
pub(super) fn await_call(observed: Observed<'_>, call: Call, out: &mut Decision) -> bool {
    let (occasion, timeout) = (call.occasion.clone(), call.timeout);
    let since = match observed.memory.calls.answer(&occasion) {
        Some(Answer::Passed { .. }) => return true,
        Some(Answer::Running { since } | Answer::Failed { at: since, .. }) => *since,
        Some(Answer::Due) | None => {
            out.calls.push(call);
            observed.now
        }
    };
    out.waits.push(Wait::Call {
        occasion,
        deadline: since + timeout + BACKSTOP,
    });
    false
}

/// The call that ends a run, however that went. A hook that several pools have runs once.
pub fn end_hooks(task: &Task, outcome: String) -> Option<Call> {
    let policies = task.policies();
    let mut actions = Vec::new();
    for action in policies
        .iter()
        .flat_map(|policy| policy.checks.hooks_at(HookStage::End))
    {
        if !actions.contains(&action) {
            actions.push(action);
        }
    }
    let timeout = policies
        .iter()
        .map(|policy| policy.checks.hook_timeout)
        .max()
        .filter(|_| !actions.is_empty())?;
    let occasion = Occasion {
        purpose: Purpose::Hook(HookStage::End),
        pool: None,
        node: None,
    };
    let mut call = call(occasion, actions, timeout, None);
    call.facts.push(("outcome", outcome));
    Some(call)
}
