//! Blockers and warnings by cause, and the check that is made of them.

use remuda_model::finding::{Blocker, Warning};
use remuda_model::report::Check;

use super::Style;
use super::page::{Ink, Page};
use crate::causes::{self, Cause, Topic};
use crate::summary::{self, Tone};
use crate::words::{count, first, more_fixes, number, plural};

const BLOCKER_CAUSES: usize = 20;
const CAUSES_PER_TOPIC: usize = 3;
const NAMES: usize = 3;
const FIXES: usize = 3;
const VERDICT_NODES: usize = 6;
const ASSUMPTIONS: usize = 10;

/// The verdict, then what blocks, what hurts and what was assumed.
pub fn check(check: &Check, style: Style) -> String {
    let mut page = Page::new(style);
    page.verdict(&summary::check_verdict(check));
    if let Some(scope) = summary::check_scope(check) {
        page.prose("", Ink::Plain, &scope);
    }
    if check.nodes.iter().any(|node| !node.drainable) {
        page.gap();
        for tone in [Tone::Bad, Tone::Unsure, Tone::Good] {
            let lead = format!("  {:<11}", format!("{}:", summary::node_word(tone)));
            page.names(&lead, &summary::nodes_with(check, tone), VERDICT_NODES);
        }
    }
    let (blockers, warnings) = causes::of_check(check);
    write_blockers(&mut page, &blockers);
    write_warnings(&mut page, &warnings);
    write_assumptions(&mut page, &check.assumptions);
    page.finish()
}

/// Blockers under a heading, grouped by cause. Empty when there are none.
pub fn blockers(blockers: &[Blocker], style: Style) -> String {
    let mut page = Page::new(style);
    write_blockers(&mut page, &causes::of_blockers(blockers));
    page.finish()
}

/// Warnings under a heading, grouped by reason and cause. Empty when there are none.
pub fn warnings(warnings: &[Warning], style: Style) -> String {
    let mut page = Page::new(style);
    write_warnings(&mut page, &causes::of_warnings(warnings));
    page.finish()
}

pub(super) fn write_blockers(page: &mut Page, causes: &[Cause]) {
    if causes.is_empty() {
        return;
    }
    page.heading(
        Ink::Bold,
        &format!("Blockers ({})", count(causes.len(), "cause")),
    );
    let (shown, left) = first(causes, BLOCKER_CAUSES);
    for cause in shown {
        write_cause(page, "  x ", Ink::Red, cause);
    }
    if left > 0 {
        page.gap();
        page.left_out("  x ", &format!("and {}", count(left, "more cause")));
    }
}

pub(super) fn write_warnings(page: &mut Page, topics: &[Topic]) {
    if topics.is_empty() {
        return;
    }
    page.heading(
        Ink::Bold,
        &format!("Warnings ({})", count(causes::total(topics), "cause")),
    );
    for topic in topics {
        let (shown, left) = first(&topic.causes, CAUSES_PER_TOPIC);
        for cause in shown {
            write_cause(page, "  ! ", Ink::Yellow, cause);
        }
        if left > 0 {
            page.gap();
            page.left_out(
                "  ! ",
                &format!("and {} more like this ({})", number(left), topic.title),
            );
        }
    }
}

pub(super) fn write_assumptions(page: &mut Page, assumptions: &[String]) {
    if !assumptions.is_empty() {
        page.heading(Ink::Bold, "Assumptions");
        page.sentences("  - ", assumptions, ASSUMPTIONS);
    }
}

fn write_cause(page: &mut Page, mark: &str, ink: Ink, cause: &Cause) {
    page.gap();
    page.prose(mark, ink, &format!("{}: {}", cause.title, cause.name));
    page.prose("    ", Ink::Plain, cause.message);
    if let Some(extent) = cause
        .extent()
        .filter(|_| cause.pods.len() > 1 || cause.nodes.len() > 1)
    {
        page.prose("    ", Ink::Plain, &format!("It affects {extent}."));
    }
    for (noun, names) in cause.subjects() {
        page.names(
            &format!("    {:<7}", format!("{}:", plural(names.len(), noun))),
            names,
            NAMES,
        );
    }
    let (fixes, left) = first(&cause.fixes, FIXES);
    if !fixes.is_empty() {
        page.line("    ", Ink::Plain, "Fix:");
    }
    for fix in fixes {
        page.command("      ", Ink::Cyan, fix);
    }
    if left > 0 {
        page.left_out("      ", &more_fixes(left));
    }
}
