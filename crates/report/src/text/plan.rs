//! A plan: from each changed field to the nodes replaced, then the rehearsal.

use remuda_model::report::{Action, Change, GroupAction, Plan, PoolPlan, Rehearsal};
use remuda_model::roll::{EXEC, ROLL};

use super::Style;
use super::findings::{write_assumptions, write_blockers, write_source, write_warnings};
use super::page::{Ink, Page};
use crate::summary::{self, Figure};
use crate::words::{clipped_sides, count, sides};
use crate::{causes, groups};

const REMOVED_NODES: usize = 10;
const VALUE_LENGTH: usize = 200;

/// The changes, their rehearsal, what blocks or hurts, and the digest.
pub fn plan(plan: &Plan, style: Style) -> String {
    let mut page = plan_page(plan, style);
    if let Some(command) = summary::expect_hint(plan) {
        page.prose(
            "",
            Ink::Plain,
            "To apply these changes and no others, with the same flags:",
        );
        page.command("  ", Ink::Cyan, &command);
    }
    page.finish()
}

/// A plan as `apply` shows it: without the hint on how to apply it.
pub fn changes(plan: &Plan, style: Style) -> String {
    plan_page(plan, style).finish()
}

/// What the input did not say. Empty if there is nothing.
pub fn assumptions(assumptions: &[String], style: Style) -> String {
    let mut page = Page::new(style);
    write_assumptions(&mut page, assumptions);
    page.finish()
}

/// The gates, hooks and notices of a run. Empty if there are none.
pub fn checks(checks: &[String], style: Style) -> String {
    let mut page = Page::new(style);
    write_checks(&mut page, checks);
    page.finish()
}

fn write_checks(page: &mut Page, checks: &[String]) {
    if !checks.is_empty() {
        page.heading(Ink::Bold, "Not run in the rehearsal");
        checks
            .iter()
            .for_each(|check| page.prose("  - ", Ink::Plain, check));
    }
}

fn plan_page(plan: &Plan, style: Style) -> Page {
    let mut page = Page::new(style);
    let is_roll = plan.fleet == ROLL;
    if is_roll {
        page.heading(Ink::Bold, "Plan for the roll");
    } else if plan.has_changes() {
        page.heading(Ink::Bold, &format!("Plan for fleet {}", plan.fleet));
        page.prose("", Ink::Plain, &summary::plan_totals(plan));
    } else if summary::is_rehearsed(plan) {
        page.heading(Ink::Bold, &format!("Plan for fleet {}", plan.fleet));
    } else {
        page.heading(
            Ink::Green,
            &format!("No changes: fleet {} has nothing to apply.", plan.fleet),
        );
    }
    write_source(&mut page, &plan.source);
    for pool in summary::notable_pools(plan) {
        write_pool(&mut page, pool);
    }
    if summary::is_rehearsed(plan) {
        write_rehearsal(&mut page, &plan.rehearsal);
    }
    write_warnings(&mut page, &causes::of_warnings(&plan.warnings));
    if plan.has_changes() {
        write_checks(&mut page, &plan.checks);
        write_assumptions(&mut page, &plan.assumptions);
    }
    if plan.has_changes() && !is_roll {
        page.point_to_json();
        page.gap();
        page.line("Digest: ", Ink::Bold, &plan.digest);
    }
    page
}

/// A rehearsal's verdict and figures, followed by its blockers.
pub fn rehearsal(rehearsal: &Rehearsal, style: Style) -> String {
    let mut page = Page::new(style);
    write_rehearsal(&mut page, rehearsal);
    page.finish()
}

fn write_pool(page: &mut Page, pool: &PoolPlan) {
    let ink = match pool.action {
        Action::None => Ink::Bold,
        Action::Create => Ink::Green,
        Action::Update | Action::Replace => Ink::Yellow,
        Action::Delete => Ink::Red,
    };
    page.gap();
    page.prose(
        &format!("{:>3} ", summary::action_sign(pool.action)),
        ink,
        &match pool.backend.as_str() {
            remuda_model::roll::EXEC => "nodes in place: run the command".to_owned(),
            backend => format!(
                "pool {} ({backend}): {}",
                pool.name,
                summary::action_word(pool.action)
            ),
        },
    );
    for change in &pool.changes {
        write_change(page, pool, change);
    }
    for prerequisite_fix in &pool.fixes {
        page.prose("    Fixes first: ", Ink::Yellow, prerequisite_fix);
    }
    for group in &pool.groups {
        let ink = if group.action == GroupAction::Delete {
            Ink::Red
        } else {
            Ink::Plain
        };
        page.prose("    ", ink, &groups::heading(group, str::to_owned));
        group
            .changes
            .iter()
            .for_each(|change| page.prose("      - ", Ink::Plain, change));
    }
    if pool.launches > 0 {
        let generation = pool
            .generation
            .as_ref()
            .map(|name| format!(" of generation {name}"))
            .unwrap_or_default();
        let described = groups::described(&pool.generation_description);
        page.prose(
            "    ",
            Ink::Plain,
            &format!(
                "Launches {}{generation}{described}.",
                count(pool.launches, "node")
            ),
        );
    }
    if !pool.removes.is_empty() {
        page.prose(
            "    ",
            Ink::Plain,
            &match pool.backend.as_str() {
                EXEC => format!(
                    "Drains {}, and runs the command for each:",
                    count(pool.removes.len(), "node")
                ),
                _ => format!("Drains and removes {}:", count(pool.removes.len(), "node")),
            },
        );
        page.names("      ", &pool.removes, REMOVED_NODES);
    }
    if !pool.erases.is_empty() {
        page.prose(
            "    ",
            Ink::Red,
            &format!(
                "Erases the disks of {}:",
                count(pool.erases.len(), "server")
            ),
        );
        page.names("      ", &pool.erases, usize::MAX);
    }
    for note in &pool.notes {
        page.prose("    Note: ", Ink::Plain, note);
    }
}

fn write_change(page: &mut Page, pool: &PoolPlan, change: &Change) {
    let (from, to) = clipped_sides(&change.from, &change.to, VALUE_LENGTH);
    if sides(&change.from, &change.to) != (from.clone(), to.clone()) {
        page.note_cut();
    }
    let (lead, values) = match (change.from.is_null(), change.to.is_null()) {
        (true, false) => ("    + ", to),
        (false, true) => ("    - ", from),
        _ => ("    ~ ", format!("{from} -> {to}")),
    };
    let effect = summary::effect(pool, change.replaces_nodes);
    let ink = if effect.is_some() && change.replaces_nodes {
        Ink::Bold
    } else {
        Ink::Plain
    };
    let effect = effect
        .map(|effect| format!(" ({effect})"))
        .unwrap_or_default();
    page.prose(lead, ink, &format!("{}: {values}{effect}", change.field));
}

fn write_rehearsal(page: &mut Page, rehearsal: &Rehearsal) {
    let lead = |label: &str| format!("  {:<20}", format!("{label}:"));
    page.verdict(&summary::rehearsal_verdict(rehearsal));
    // Work that moves nothing and takes no time has only zeros to show.
    if rehearsal.seconds > 0 || rehearsal.evictions > 0 {
        for Figure {
            label,
            value,
            aside,
        } in summary::figures(rehearsal)
        {
            let aside = aside.map(|aside| format!(" ({aside})")).unwrap_or_default();
            page.prose(&lead(label), Ink::Plain, &format!("{value}{aside}"));
        }
    }
    if let Some((label, chain)) = summary::pace(rehearsal) {
        let lead = lead(label);
        page.prose(&lead, Ink::Plain, &chain.name);
        page.prose(
            &" ".repeat(lead.len()),
            Ink::Plain,
            &format!("({})", summary::chain_cost(chain)),
        );
    }
    if let Some(advice) = &rehearsal.advice {
        page.prose(&lead("To go faster"), Ink::Plain, &summary::advice(advice));
    }
    write_blockers(page, &causes::of_blockers(&rehearsal.blockers));
}
