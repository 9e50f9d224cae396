//! `kubectl remuda`. It runs the `remuda` beside it, so that `cargo install` need not build and install that twice.

#[path = "../relaunch.rs"]
mod relaunch;

use std::env;
use std::process::{Command, ExitCode};

use relaunch::{PLUGIN, relaunch};

fn main() -> ExitCode {
    let name = format!("remuda{}", env::consts::EXE_SUFFIX);
    let error = match env::current_exe().and_then(|own| own.canonicalize()) {
        Ok(own) => relaunch(&mut Command::new(own.with_file_name(name)), PLUGIN),
        Err(error) => error,
    };
    eprintln!("error: cannot run remuda: {error}\n       Put it in the same folder as {PLUGIN}.");
    ExitCode::FAILURE
}
