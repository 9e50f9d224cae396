//! Standard output for results, and standard error for everything else.
//!
//! A failed write to either is ignored: a closed pipe must not stop a rollout halfway.

use std::io::{IsTerminal, Write, stderr, stdin, stdout};
use std::time::Duration;

use indicatif::ProgressBar;
use remuda_core::visible::harmless_json;
use remuda_report::text::{Style, harmless};
use serde::Serialize;

use crate::exit::{Failure, Result};

fn style_for(stream: impl IsTerminal) -> Style {
    let refused = std::env::var_os("NO_COLOR").is_some_and(|value| !value.is_empty());
    Style { colour: stream.is_terminal() && !refused && std::env::var_os("TERM").is_none_or(|term| term != "dumb") }
}

/// The style for results.
pub fn style() -> Style {
    style_for(stdout())
}

/// The style for progress and errors.
pub fn side_style() -> Style {
    style_for(stderr())
}

/// Prints a result.
pub fn print(text: &str) {
    _ = stdout().write_all(text.as_bytes());
}

/// Prints a result as indented JSON.
pub fn print_json(value: &impl Serialize) {
    print(&(harmless_json(serde_json::to_string_pretty(value).unwrap_or_default()) + "\n"));
}

/// Prints text that is not the result, as it is.
pub fn aside(text: &str) {
    _ = stderr().write_all(text.as_bytes());
}

/// Prints one line that is not the result. It may hold anyone's text.
pub fn say(line: &str) {
    aside(&format!("{}\n", harmless(line)));
}

pub fn error(message: &str) {
    say(&format!("error: {message}"));
}

/// Shows a spinner on a terminal while something runs.
pub fn busy<T>(what: &'static str, work: impl FnOnce() -> T) -> T {
    let spinner = ProgressBar::new_spinner().with_message(what);
    if !spinner.is_hidden() {
        spinner.enable_steady_tick(Duration::from_millis(120));
    }
    let result = work();
    spinner.finish_and_clear();
    result
}

/// Goes on only if the user types yes.
pub fn confirm(question: &str) -> Result<()> {
    confirm_or(question, "--yes")
}

/// The same, for a question that `flag` answers.
pub fn confirm_or(question: &str, flag: &str) -> Result<()> {
    aside(&format!("{} [y/N] ", harmless(question)));
    let mut answer = String::new();
    if stdin().read_line(&mut answer).unwrap_or(0) == 0 {
        aside("\n");
        return Err(Failure::invalid(format!(
            "there is nobody to ask, so nothing was changed; pass {flag} to go ahead"
        )));
    }
    let agreed = matches!(answer.trim().to_lowercase().as_str(), "y" | "yes");
    if agreed { Ok(()) } else { Err(Failure::failed("cancelled; nothing was changed")) }
}
