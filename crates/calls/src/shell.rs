//! Runs a user's command. Names reach it through its environment alone, so none can become a part of it.

use std::io::stderr;
use std::process::{Command, Stdio};
use std::thread::sleep;
use std::time::{Duration, Instant};

use remuda_model::roll::MAY_STILL_RUN;

const POLL: Duration = Duration::from_millis(10);

/// `providerID` is `REMUDA_PROVIDER_ID`.
fn variable(fact: &str) -> String {
    format!("REMUDA_{}", fact.replace("ID", "_id").to_uppercase())
}

/// Its output goes to standard error, as standard output may be JSON.
pub(crate) fn run(text: &str, facts: &[(&str, String)], timeout: Duration) -> Result<(), String> {
    let mut command = Command::new("sh");
    command
        .arg("-c")
        .arg(text)
        .stdin(Stdio::null())
        .stdout(stderr());
    command.envs(facts.iter().map(|(name, value)| (variable(name), value)));
    let broke = |error: std::io::Error| format!("could not be run ({error})");
    let mut child = command.spawn().map_err(broke)?;
    let began = Instant::now();
    loop {
        match child.try_wait().map_err(broke)? {
            Some(status) if status.success() => return Ok(()),
            // A shell reports a signal that has ended its child as 128 and that signal's number.
            Some(status) if status.code().is_none_or(|code| (129..=143).contains(&code)) => {
                return Err(format!("was stopped by a signal, {MAY_STILL_RUN}"));
            }
            Some(status) => {
                return Err(format!(
                    "ended with {}",
                    status.to_string().replace(':', "")
                ));
            }
            None if began.elapsed() < timeout => sleep(POLL),
            None => {
                _ = child.kill().and_then(|()| child.wait());
                return Err(format!("ran out of time, {MAY_STILL_RUN}"));
            }
        }
    }
}
