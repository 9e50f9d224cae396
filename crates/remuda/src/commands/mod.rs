//! One module for each group of commands.

mod anywhere;
mod apply;
mod capi;
mod check;
mod checking;
mod delegated;
mod demo;
mod deploy;
mod drain;
mod gate;
mod hardware;
mod history;
mod iam;
mod import;
mod init;
mod manuals;
mod migrate;
mod nodes;
mod operators;
mod output;
mod plan;
mod pools;
mod release;
mod roll;
mod rotate;
mod serve;
mod snapshot;
pub(crate) mod stage;
mod status;
mod steer;
mod terraform;
mod uncordon;
mod validate;

use crate::args::{ClusterArgs, Command, Render};
use crate::exit::{Code, CommandError, Result};
use crate::providers::PROVIDERS;
use crate::{console, files};

pub(crate) fn run(command: Command, cluster: &ClusterArgs) -> Result<Code> {
    if let Some(path) = &cluster.save {
        if cluster.snapshot.is_empty() && !matches!(command, Command::Snapshot(_)) {
            return Err(CommandError::invalid(
                "--save writes a simulated cluster, so it needs --snapshot",
            ));
        }
        files::check_writable(path)?;
    }
    match command {
        Command::Demo { out } => demo::demo(out.as_deref()),
        Command::Init(args) => init::init(&args),
        Command::Completions { shell } => Ok(manuals::completions(shell)),
        Command::Man { out } => manuals::man(&out),
        Command::Check(args) => check::check(&args, cluster),
        Command::Drain(args) => drain::drain(&args, cluster),
        Command::Roll(args) => roll::roll(&args, cluster),
        Command::History(args) => history::history(&args, cluster),
        Command::Release(args) => release::release(&args, cluster),
        Command::Uncordon(args) => uncordon::uncordon(&args, cluster),
        Command::Validate(args) => validate::validate(&args),
        Command::Plan(args) => plan::plan(&args, cluster),
        Command::Apply(args) => apply::apply(&args, cluster),
        Command::Status(args) => status::status(&args, cluster),
        Command::Pause(args) => steer::set_paused(&args, cluster, true),
        Command::Resume(args) => steer::set_paused(&args, cluster, false),
        Command::Rollback(args) => steer::rollback(&args, cluster),
        Command::Import(args) => import::import(&args, cluster),
        Command::Snapshot(_) => snapshot::snapshot(cluster),
        Command::Rotate(args) => rotate::rotate(&args, cluster),
        Command::Migrate(args) => migrate::migrate(&args, cluster),
        Command::Render(Render::Capi(args)) => capi::render(&args),
        Command::Render(Render::Autoscaler(args)) => deploy::autoscaler(&args),
        Command::Render(Render::Operator(args)) => deploy::operator(&args),
        Command::Serve(args) => serve::serve(&args, cluster),
        Command::Certify(args) => deploy::certify(&args, cluster),
        Command::Render(Render::Operators) => Ok(operators::render()),
        Command::Render(Render::Hardware(args)) => hardware::render(&args),
        Command::Render(Render::Iam(args)) => iam::render(&args),
        Command::Render(Render::Schema(_)) => {
            console::print_json(&remuda_config::schema(&PROVIDERS));
            Ok(Code::Done)
        }
    }
}
