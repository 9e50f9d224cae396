//! `plan`.

use remuda_report::{html, markdown, text};
use remuda_sim::{Advise, plan_with};

use super::anywhere;
use super::stage::Staged;
use crate::args::{ClusterArgs, PlanArgs, ReportFormat};
use crate::exit::{Code, Result};
use crate::{console, source};

pub(super) fn plan(args: &PlanArgs, cluster: &ClusterArgs) -> Result<Code> {
    let input = args.fleet.read(cluster)?;
    let source = input.reading.source.clone();
    let mut plan = match anywhere::owner_of(&input, &args.fleet, cluster)? {
        Some(owner) => owner.plan(input, cluster)?,
        None => {
            let Staged {
                proposal,
                mut simulation,
                refused,
                ..
            } = args.fleet.stage(input, true)?;
            source::save(cluster, &simulation)?;
            let mut plan = console::busy("Rehearsing", || {
                plan_with(&mut simulation, &proposal.prepared, Advise::Always)
            });
            let fleet = &proposal.fleet;
            plan.checks = remuda_calls::listed(
                fleet.pools.iter().map(|pool| &pool.rollout.drain.checks),
                &fleet.notify,
            );
            plan.rehearsal.completes &= refused.is_empty();
            plan.rehearsal.blockers.extend(refused);
            // The process is about to end, and freeing a large cluster piece by piece is slow.
            std::mem::forget(simulation);
            plan
        }
    };
    plan.source = Some(source);
    match args.output {
        ReportFormat::Text => console::print(&text::plan(&plan, console::style())),
        ReportFormat::Json => console::print_json(&plan),
        ReportFormat::Markdown => console::print(&markdown::plan(&plan)),
        ReportFormat::Html => console::print(&html::plan(&plan)),
    }
    Ok(
        match (
            plan.rehearsal.completes,
            args.exit_code && plan.has_changes(),
        ) {
            (false, _) => Code::Blocked,
            (true, true) => Code::ChangesPending,
            (true, false) => Code::Done,
        },
    )
}
