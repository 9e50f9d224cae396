//! Runs another process in place of this one. `kubectl-remuda` has this file too.

use std::io;
use std::process::Command;

/// The name under which kubectl looks for the plugin.
pub(crate) const PLUGIN: &str = "kubectl-remuda";

/// Passes on this process's arguments, and tells the command that it is called `name`. Returns only a failure.
#[cfg(unix)]
pub(crate) fn relaunch(command: &mut Command, name: &str) -> io::Error {
    use std::os::unix::process::CommandExt;
    command.arg0(name).args(std::env::args_os().skip(1)).exec()
}

/// Elsewhere, a process can be neither renamed nor replaced.
#[cfg(not(unix))]
pub fn relaunch(command: &mut Command, _: &str) -> io::Error {
    match command.args(std::env::args_os().skip(1)).status() {
        Ok(status) => std::process::exit(status.code().unwrap_or(1)),
        Err(error) => error,
    }
}
