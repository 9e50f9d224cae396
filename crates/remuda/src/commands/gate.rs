//! What stands between a rehearsal and the real thing.

use std::time::Duration;

use remuda_model::event::{Event, Step};
use remuda_model::finding::Blocker;
use remuda_model::report::Rehearsal;
use remuda_report::text::Style;

use crate::args::{Format, RunArgs};
use crate::console;
use crate::exit::{Code, CommandError, Result};
use crate::progress::print_json_line;

/// The refusal of a plan that is not the one that `--expect` names.
pub(crate) fn unexpected(found: &str, expected: &str) -> CommandError {
    CommandError::failed(format!(
        "the plan's digest is {found}, not {expected}, so nothing was changed; review it again"
    ))
}

/// How a run on a snapshot names its cluster.
pub(crate) const SIMULATED: &str = "a simulated copy of the cluster";

impl RunArgs {
    /// Shows what is about to happen. With JSON events on standard output, it goes to standard error.
    pub(crate) fn show(&self, report: impl FnOnce(Style) -> String) {
        match self.output {
            Format::Text => console::print(&report(console::style())),
            Format::Json => console::aside(&report(console::side_style())),
        }
    }

    /// Ends a run that was to do nothing, after the steps that it would take otherwise.
    pub(crate) fn end_idle(&self, planned: impl IntoIterator<Item = String>) -> Code {
        planned.into_iter().for_each(|what| {
            self.announce(&Event::Step {
                step: Step::Planned,
                what,
            })
        });
        self.announce(&Event::Finished {
            evictions: 0,
            launched: 0,
            removed: 0,
        });
        Code::Done
    }

    /// Reports an event of a run that never started.
    fn announce(&self, event: &Event) {
        if self.output == Format::Json {
            print_json_line(Duration::ZERO, event);
        }
    }

    /// Refuses work whose rehearsal is blocked, unless `--allow-blocked` is passed.
    pub(crate) fn pass(&self, rehearsal: &Rehearsal) -> Result<()> {
        let blockers = &rehearsal.blockers;
        if blockers.iter().all(Blocker::is_waited_for) {
            if !blockers.is_empty() {
                console::note(
                    "those pods may go by themselves, so the run starts, does all else first, and waits for them",
                );
            }
            return Ok(());
        }
        self.refuse_unless_allowed(blockers, "the rehearsal is blocked")
    }

    /// The same where no run of remuda's would wait for a pod to end.
    pub(crate) fn refuse_unless_allowed(&self, blockers: &[Blocker], what: &str) -> Result<()> {
        let blockers = if self.allow_blocked { &[] } else { blockers };
        let hint = |failure: CommandError| CommandError {
            message: failure.message + "; --allow-blocked starts anyway",
            ..failure
        };
        self.refuse_if_blocked(blockers, what).map_err(hint)
    }

    /// Refuses work that has blockers.
    pub(crate) fn refuse_if_blocked(&self, blockers: &[Blocker], what: &str) -> Result<()> {
        if blockers.is_empty() {
            return Ok(());
        }
        self.announce(&Event::Blocked {
            blockers: blockers.to_vec(),
        });
        Err(CommandError::blocked(format!(
            "{what}, so nothing was changed"
        )))
    }

    /// Names what is about to be changed, and asks.
    pub(crate) fn ask(&self, place: &str, question: &str) -> Result<()> {
        console::say("");
        console::say(&format!("Target: {place}"));
        if self.yes {
            Ok(())
        } else {
            console::confirm(question)
        }
    }
}
