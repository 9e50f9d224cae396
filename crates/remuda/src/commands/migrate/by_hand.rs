//! `migrate --check-ready`, for those who drain by hand.

use remuda_capi::migrate::Scene;
use remuda_model::phrase::quote;
use remuda_report::text;

use super::fit::{self, Fit, nodes_of};
use crate::args::{Format, MigrateArgs};
use crate::console;
use crate::exit::{Code, Failure, Result};
use crate::source::Reading;

pub fn check_ready(args: &MigrateArgs, scene: &Scene, reading: Reading) -> Result<Code> {
    if !scene.has_target() {
        return Err(Failure::failed(format!(
            "Cluster {}/{} has no MachinePool {}",
            scene.api.namespace, scene.api.cluster, scene.to
        )));
    }
    let names = Vec::from_iter(
        nodes_of(&reading.state, &scene.source_machines).iter().map(|(_, node)| quote(&node.name).into_owned()),
    );
    let unready = fit::unready(scene, None, &reading.state);
    let losses = fit::losses(args, scene, &reading.state);
    let mut fit = console::busy("Rehearsing", || Fit::of(args, &scene.source_machines, reading))?;
    fit.rehearsal.blockers.splice(..0, unready.map(|it| fit::not_ready(&scene.to, &it)).into_iter().chain(losses));
    fit.rehearsal.completes = fit.rehearsal.blockers.is_empty();
    // All are cordoned first, or a pod could move twice.
    let cordon = (!names.is_empty()).then(|| format!("kubectl cordon {}", names.join(" ")));
    let drains = names.iter().map(|name| {
        format!(
            "kubectl drain {name} --ignore-daemonsets --delete-emptydir-data{}",
            if args.force { " --force" } else { "" }
        )
    });
    let commands = Vec::from_iter(
        cordon.into_iter().chain(drains).chain(scene.removal_commands()).filter(|_| fit.rehearsal.completes),
    );
    match args.run.output {
        Format::Text => console::print(&text::joined([
            fit.report(console::style()),
            text::commands("Commands", &commands, console::style()),
        ])),
        Format::Json => console::print_json(
            &serde_json::json!({"ready": fit.rehearsal.completes, "rehearsal": fit.rehearsal, "commands": commands}),
        ),
    }
    Ok(if fit.rehearsal.completes { Code::Done } else { Code::Blocked })
}
