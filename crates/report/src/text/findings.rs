//! Blockers and warnings by cause, and the check that is made of them.

use remuda_model::finding::{Blocker, Warning};
use remuda_model::report::{Check, Source};

use super::Style;
use super::page::{Ink, Page};
use crate::causes::{self, Cause, Topic};
use crate::summary::{self, Tone};
use crate::upgrade;
use crate::words::{count, first, more_fixes, number, plural, some_of};

const BLOCKER_CAUSES: usize = 20;
const CAUSES_PER_TOPIC: usize = 3;
const POOLS: usize = 20;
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
    write_source(&mut page, &check.source);
    if !check.pools.is_empty() {
        page.gap();
        let mut pools = Vec::from_iter(&check.pools);
        pools.sort_by_key(|pool| upgrade::tone(pool));
        let (shown, left) = first(&pools, POOLS);
        for pool in shown {
            page.prose(
                "  - ",
                upgrade::tone(pool).into(),
                &format!("{} {}", pool.name, upgrade::outcome(pool)),
            );
        }
        if left > 0 {
            page.left_out("  - ", &format!("and {}", count(left, "more pool")));
        }
    } else if check.old_blockers.is_none() && check.nodes.iter().any(|node| !node.drainable) {
        page.gap();
        for tone in [Tone::Bad, Tone::Unsure, Tone::Good] {
            let lead = format!("  {:<11}", format!("{}:", summary::node_word(tone)));
            page.names(&lead, &summary::nodes_with(check, tone), VERDICT_NODES);
        }
    }
    let (blockers, warnings) = causes::of_check(check);
    write_blockers(&mut page, &blockers);
    // Whoever filters wants to see what is left.
    write_topics(&mut page, &warnings, check.hidden.is_none());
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

pub(super) fn write_source(page: &mut Page, source: &Option<Source>) {
    if let Some(sentence) = summary::source(source) {
        page.prose("", Ink::Dim, &sentence);
    }
}

pub(super) fn write_warnings(page: &mut Page, topics: &[Topic]) {
    write_topics(page, topics, true);
}

fn write_topics(page: &mut Page, topics: &[Topic], is_brief: bool) {
    if topics.is_empty() {
        return;
    }
    page.heading(
        Ink::Bold,
        &format!("Warnings ({})", count(causes::total(topics), "cause")),
    );
    let (folded, open): (Vec<_>, Vec<_>) = topics
        .iter()
        .partition(|topic| is_brief && topic.is_routine && topic.causes.len() > 1);
    for topic in open {
        let (shown, left) = first(
            &topic.causes,
            if is_brief {
                CAUSES_PER_TOPIC
            } else {
                BLOCKER_CAUSES
            },
        );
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
    if !folded.is_empty() {
        page.gap();
        page.note_cut();
    }
    for topic in folded {
        let names = Vec::from_iter(
            topic
                .causes
                .iter()
                .map(|cause| cause.name.rsplit(' ').next().unwrap_or(cause.name)),
        );
        page.prose(
            "  ! ",
            Ink::Yellow,
            &format!("{}: {}", topic.title, some_of(&names, 2, str::to_owned)),
        );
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
            &names,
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
