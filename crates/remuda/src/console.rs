//! Standard output for results, and standard error for everything else.
//!
//! A failed write to either stops nothing: a closed pipe or a full disk must not leave a rollout halfway.

use std::io::{self, IsTerminal, Write, stderr, stdin, stdout};
use std::sync::OnceLock;
use std::time::{Duration, Instant};

use indicatif::ProgressBar;
use remuda_model::time::spell;
use remuda_model::visible::harmless_json;
use remuda_model::wrap::fill;
use remuda_report::text::{Style, harmless};
use serde::Serialize;

use crate::exit::{CommandError, Result};

/// When the command started, if it is verbose.
static VERBOSE_SINCE: OnceLock<Instant> = OnceLock::new();
/// Why a result was lost, though its reader was still there.
static PRINT_ERROR: OnceLock<io::Error> = OnceLock::new();

fn style_for(stream: impl IsTerminal) -> Style {
    let refused = std::env::var_os("NO_COLOR").is_some_and(|value| !value.is_empty());
    Style {
        colour: stream.is_terminal()
            && !refused
            && std::env::var_os("TERM").is_none_or(|term| term != "dumb"),
    }
}

/// The style for results.
pub(crate) fn style() -> Style {
    style_for(stdout())
}

/// The style for progress and errors.
pub(crate) fn side_style() -> Style {
    style_for(stderr())
}

/// Prints a result.
pub(crate) fn print(text: &str) {
    if let Err(error) = stdout()
        .write_all(text.as_bytes())
        .and_then(|()| stdout().flush())
        && error.kind() != io::ErrorKind::BrokenPipe
    {
        _ = PRINT_ERROR.set(error);
    }
}

/// Fails if a result could not be written.
pub(crate) fn check_printed() -> Result<()> {
    PRINT_ERROR.get().map_or(Ok(()), |error| {
        Err(CommandError::failed(format!(
            "cannot write to standard output: {error}"
        )))
    })
}

/// Prints a result that is prose. It may hold anyone's text.
pub(crate) fn tell(text: &str) {
    print(&paragraph("", text));
}

/// Prints a result as indented JSON.
pub(crate) fn print_json(value: &impl Serialize) {
    print(&(harmless_json(serde_json::to_string_pretty(value).unwrap_or_default()) + "\n"));
}

/// Prints text that is not the result, as it is.
pub(crate) fn aside(text: &str) {
    _ = stderr().write_all(text.as_bytes());
}

/// Prints prose that is not the result. It may hold anyone's text.
pub(crate) fn say(text: &str) {
    aside(&paragraph("", text));
}

/// Says, the first time that it is called, who holds a Lease and for how long.
pub(crate) fn lease_notice() -> impl FnMut(&str, Duration) {
    let mut has_said = false;
    move |holder, left| {
        if !std::mem::replace(&mut has_said, true) {
            say(&format!(
                "{holder} holds the Lease. If that run is dead, it lapses within {}.",
                spell(left)
            ));
        }
    }
}

/// Says something that needs no action.
pub(crate) fn note(text: impl AsRef<str>) {
    aside(&paragraph("note: ", text.as_ref()));
}

/// Says something that may need action.
pub(crate) fn warn(text: impl AsRef<str>) {
    aside(&paragraph("warning: ", text.as_ref()));
}

/// Says why the command fails. In a log that is one line, to be searched for.
pub(crate) fn error(text: &str) {
    aside(&if stderr().is_terminal() {
        paragraph("error: ", text)
    } else {
        format!("error: {}\n", harmless(text))
    });
}

fn paragraph(lead: &str, text: &str) -> String {
    format!("{lead}{}\n", fill(&harmless(text), lead.len(), lead.len()))
}

/// Turns [`detail`] on or leaves it off.
pub(crate) fn set_verbose(is_verbose: bool) {
    if is_verbose {
        VERBOSE_SINCE.get_or_init(Instant::now);
    }
}

/// Whether `-v` was passed.
pub(crate) fn is_verbose() -> bool {
    VERBOSE_SINCE.get().is_some()
}

/// Says something with the time since the start, but only with `-v`.
pub(crate) fn detail(text: impl FnOnce() -> String) {
    if let Some(start) = VERBOSE_SINCE.get() {
        aside(&paragraph(
            &format!("[{:7.2}s] ", start.elapsed().as_secs_f64()),
            &text(),
        ));
    }
}

/// Shows a spinner on a terminal while something runs.
pub(crate) fn busy<T>(what: &'static str, work: impl FnOnce() -> T) -> T {
    detail(|| what.to_owned());
    let spinner = if is_verbose() {
        ProgressBar::hidden()
    } else {
        ProgressBar::new_spinner().with_message(what)
    };
    if !spinner.is_hidden() {
        spinner.enable_steady_tick(Duration::from_millis(120));
    }
    let result = work();
    spinner.finish_and_clear();
    detail(|| format!("{what}: ended"));
    result
}

/// Goes on only if the user types yes.
pub(crate) fn confirm(question: &str) -> Result<()> {
    confirm_or(question, "--yes")
}

/// The same, for a question that `flag` answers.
pub(crate) fn confirm_or(question: &str, flag: &str) -> Result<()> {
    aside(&format!(
        "{} ",
        paragraph("", &format!("{question} [y/N]")).trim_end()
    ));
    let mut answer = String::new();
    if stdin().read_line(&mut answer).unwrap_or(0) == 0 {
        aside("\n");
        return Err(CommandError::invalid(format!(
            "there is nobody to ask, so nothing was changed; pass {flag} to go ahead"
        )));
    }
    let agreed = matches!(answer.trim().to_lowercase().as_str(), "y" | "yes");
    if agreed {
        Ok(())
    } else {
        Err(CommandError::failed("cancelled; nothing was changed"))
    }
}
