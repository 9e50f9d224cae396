//! `check`.

use remuda_model::api::Kind;
use remuda_planner::check::add_leftovers;
use remuda_planner::explain::assume_budgets_yield;
use remuda_report::{html, markdown, text};

use crate::args::{CheckArgs, ClusterArgs, ReportFormat};
use crate::exit::{Code, Result};
use crate::{console, source};

pub(super) fn check(args: &CheckArgs, cluster: &ClusterArgs) -> Result<Code> {
    let live = source::connect(cluster)?;
    let mut reading = source::read(cluster, live.as_deref())?;
    let nodes = args.nodes.choose(&reading.state)?;
    reading.save(cluster)?;
    // Budgets are judged over the whole drain, not by what their status says this instant.
    reading.state.live = false;
    let together = args.nodes.are_given() && !args.each;
    let policy = args.pods.policy(true);
    let accepted = assume_budgets_yield(&mut reading.state, &nodes, &policy);
    let mut report = console::busy("Checking", || {
        remuda_planner::check::check(&reading.state, &nodes, together, &policy)
    });
    for warning in accepted {
        let verdict = report
            .nodes
            .iter_mut()
            .find(|node| Some(&node.name) == warning.node.as_ref());
        verdict
            .into_iter()
            .for_each(|verdict| verdict.warnings.push(warning.clone()));
    }
    for refused in source::dry_run(live.as_deref(), &reading.state, &nodes, &policy) {
        if let Some(verdict) = report
            .nodes
            .iter_mut()
            .find(|node| Some(&node.name) == refused.node.as_ref())
        {
            verdict.blockers.push(refused);
            verdict.drainable = false;
        }
    }
    add_leftovers(&mut report, &reading.state, &policy, reading.now);
    report.assumptions.splice(..0, reading.notes);
    if args.pods.surge_lone_replicas && !reading.state.listed.contains(&Kind::Deployment) {
        report.assumptions.push(
            "No Deployments were listed, so no single replica can be given a second pod."
                .to_owned(),
        );
    }
    match args.output {
        ReportFormat::Text => console::print(&text::check(&report, console::style())),
        ReportFormat::Json => console::print_json(&report),
        ReportFormat::Markdown => console::print(&markdown::check(&report)),
        ReportFormat::Html => console::print(&html::check(&report)),
    }
    Ok(if report.nodes.iter().all(|node| node.drainable) {
        Code::Done
    } else {
        Code::Blocked
    })
}
