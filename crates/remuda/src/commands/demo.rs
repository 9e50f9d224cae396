//! `demo`: real commands, on the example cluster that is built in.

use std::path::Path;
use std::{env, fs, io};

use clap::Parser;
use remuda_report::text;

use crate::args::Cli;
use crate::exit::{Code, CommandError, Result};
use crate::{console, invocation};

const FILES: [(&str, &str); 3] = [
    (
        "fleet.yaml",
        include_str!("../../../../examples/storefront.yaml"),
    ),
    (
        "cluster.json",
        include_str!("../../../../examples/storefront-cluster.json"),
    ),
    (
        "strict-budget.yaml",
        include_str!("../../../../examples/strict-budget.yaml"),
    ),
];

/// What is said, the command, and how it must end.
const SCENES: [(&str, &str, Code); 3] = [
    (
        "A made-up shop is to move its six nodes to Kubernetes 1.34. First, rehearse that on a copy of its cluster.",
        "plan -f fleet.yaml --snapshot cluster.json --snapshot strict-budget.yaml",
        Code::Blocked,
    ),
    (
        "That PDB would have stopped the upgrade halfway, and nothing has been touched. Without strict-budget.yaml, \
         the cluster is as the fix would leave it. Roll the pool, in simulated time.",
        "apply -f fleet.yaml --snapshot cluster.json --save after.json --yes",
        Code::Done,
    ),
    (
        "Every node has been replaced, within every PDB.",
        "status --snapshot after.json",
        Code::Done,
    ),
];

pub(crate) fn demo(out: Option<&Path>) -> Result<Code> {
    let Some(folder) = out else {
        let unusable = |error| {
            CommandError::failed(format!(
                "cannot make a temporary folder: {error}; pass --out DIR"
            ))
        };
        return play_in(tempfile::tempdir().map_err(unusable)?.path());
    };
    fs::create_dir(folder).map_err(|error| {
        CommandError::invalid(format!(
            "cannot make the folder {}: {error}; name a new one",
            folder.display()
        ))
    })?;
    play_in(folder)
}

fn play_in(folder: &Path) -> Result<Code> {
    furnish(folder).map_err(|error| {
        CommandError::failed(format!("cannot write to {}: {error}", folder.display()))
    })?;
    let program = invocation::program();
    for (index, (story, line, end)) in SCENES.into_iter().enumerate() {
        console::tell(&format!("{}. {story}", index + 1));
        console::print(&format!(
            "\n{}\n",
            text::commands("Running", &[format!("{program} {line}")], console::style())
        ));
        let cli = Cli::try_parse_from(["remuda"].into_iter().chain(line.split(' ')))
            .map_err(CommandError::failed)?;
        let code = super::run(cli.command, &cli.cluster)?;
        if code != end {
            return Err(CommandError::failed(format!(
                "the demo stops here, as that command exited with {}",
                code as u8
            )));
        }
        console::print("\n");
    }
    console::tell(&format!(
        "On your own cluster, start with `{program} check`, which only reads. `{program} import` and `{program} init` \
         write a Fleet."
    ));
    Ok(Code::Done)
}

/// Moves there, so that the commands run just as they are shown.
fn furnish(folder: &Path) -> io::Result<()> {
    env::set_current_dir(folder)?;
    FILES
        .iter()
        .try_for_each(|(name, text)| fs::write(name, text))
}
