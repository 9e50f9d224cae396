//! The `remuda` command: arguments in, reports and an exit code out.

mod args;
mod commands;
mod console;
mod exit;
mod files;
mod follow;
#[cfg(feature = "live")]
mod live;
mod progress;
mod source;

use std::process::ExitCode;

use clap::Parser;

/// A large cluster is millions of small allocations.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    let code = commands::run(args::Cli::parse()).unwrap_or_else(|failure| {
        console::error(&failure.message);
        failure.code
    });
    ExitCode::from(code as u8)
}
