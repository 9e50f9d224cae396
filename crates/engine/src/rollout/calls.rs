//! Starts the gates, hooks and commands that a decision asks for, and takes in their answers.

use remuda_model::checks::{Call, Occasion, Purpose};
use remuda_model::event::Event;
use remuda_model::time::Time;
use remuda_planner::decide::{Answer, with_answers};

use super::TaskRun;
use crate::{Fault, Run};

impl TaskRun<'_> {
    pub(super) fn start_calls(&mut self, run: &mut Run<'_>, calls: Vec<Call>) -> Result<(), Fault> {
        let now = run.cluster.now();
        for call in calls {
            run.cluster.fence().check()?;
            if let (Purpose::Exec, Some(node)) = (call.occasion.purpose, call.occasion.node.clone())
            {
                run.report(&Event::CommandStarted { node });
            }
            let answer = match run.sink.caller() {
                Some(caller) => {
                    caller.start(&call, now);
                    self.running.push(call.occasion.clone());
                    Answer::Running { since: now }
                }
                None => Answer::Passed { at: now },
            };
            self.memory.answered(&call.occasion, answer);
        }
        Ok(())
    }

    /// Fails if a hook has.
    pub(super) fn take_answers(&mut self, run: &mut Run<'_>) -> Result<(), Fault> {
        let at = run.cluster.now();
        let ended = run
            .sink
            .caller()
            .map(|caller| caller.ended(at))
            .unwrap_or_default();
        let mut failure = Ok(());
        for (occasion, result) in ended {
            self.running.retain(|other| *other != occasion);
            let node = occasion.node.clone();
            match (occasion.purpose, &result) {
                // Ctrl-C reaches the command too. That is no failure of its own, which a later run might repeat.
                (Purpose::Exec, Err(_)) if run.sink.wants_stop() => continue,
                (Purpose::Exec, _) => {}
                (Purpose::Hook(stage), Ok(())) => run.report(&Event::HookRan {
                    stage: stage.name(),
                    node,
                }),
                (Purpose::Hook(_), Err(why)) => {
                    failure = Err(Fault::Fatal(format!("{occasion} failed: {why}")))
                }
                (Purpose::Gate, result) => self.note_gate(run, node, result.as_ref().err()),
            }
            self.memory.answered(
                &occasion,
                result.map_or_else(|why| Answer::Failed { at, why }, |()| Answer::Passed { at }),
            );
        }
        failure
    }

    /// Tells of a gate when it closes or opens, also in the history, where `status` finds it.
    fn note_gate(&mut self, run: &mut Run<'_>, node: Option<String>, why: Option<&String>) {
        if std::mem::replace(&mut self.is_gate_closed, why.is_some()) == why.is_some() {
            return;
        }
        run.report(&match why {
            Some(cause) => Event::GateClosed {
                node,
                cause: cause.clone(),
            },
            None => Event::GateOpened { node },
        });
        self.update_history(run, |entry| entry.cause = why.cloned());
    }

    /// When to look for answers, if any is awaited.
    pub(super) fn next_answer(&self, run: &mut Run<'_>) -> Option<Time> {
        let now = run.cluster.now();
        run.sink
            .caller()
            .filter(|_| !self.running.is_empty())
            .map(|caller| caller.next_look(now))
    }

    /// Waits until no such call is running. Fails if a hook has.
    pub(super) fn await_calls(
        &mut self,
        run: &mut Run<'_>,
        is_awaited: impl Fn(&Occasion) -> bool,
    ) -> Result<(), Fault> {
        let mut failure = Ok(());
        while let Some(until) = self
            .next_answer(run)
            .filter(|_| self.running.iter().any(&is_awaited))
        {
            run.cluster.wait(until);
            // Unread changes would end every wait at once.
            _ = run.cluster.refresh();
            failure = failure.and(self.take_answers(run));
        }
        failure
    }

    /// Lets a node's command end, and stores how it did. Otherwise the next run could only call it cut short.
    pub(super) fn await_commands(&mut self, run: &mut Run<'_>) -> Result<(), Fault> {
        // The run is ending already, whatever a hook has to say.
        _ = self.await_calls(run, |occasion| occasion.purpose == Purpose::Exec);
        let record = self
            .task
            .fleet()
            .and_then(|fleet| run.cluster.state().records.get(fleet));
        if let Some((record, events)) = record.and_then(|record| with_answers(record, &self.memory))
        {
            run.cluster.save(&record)?;
            events.iter().for_each(|event| run.report(event));
        }
        Ok(())
    }
}
