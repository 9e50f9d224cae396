//! The `remuda` command: arguments in, reports and an exit code out.

mod args;
mod commands;
mod console;
mod exit;
mod files;
mod invocation;
#[cfg(feature = "live")]
mod live;
mod logging;
mod progress;
mod providers;
mod relaunch;
mod source;

use std::process::ExitCode;

use clap::FromArgMatches;

use args::{Cli, Command, Format};
use exit::{Code, Result};

/// A large cluster is millions of small allocations.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    let code = run().unwrap_or_else(|failure| {
        console::error(&failure.message);
        failure.code
    });
    ExitCode::from(code as u8)
}

fn run() -> Result<Code> {
    let matches = args::help::parser(invocation::program()).get_matches();
    let Cli {
        command,
        verbose,
        cluster,
    } = Cli::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
    cluster
        .profile
        .as_deref()
        .map_or(Ok(()), invocation::use_profile)?;
    console::set_verbose(verbose);
    logging::init(if let Command::Serve(args) = &command {
        args.output
    } else {
        Format::Text
    });
    let code = commands::run(command, &cluster)?;
    console::check_printed().map(|()| code)
}
