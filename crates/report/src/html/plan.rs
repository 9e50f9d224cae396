//! The page of a plan.

use maud::{Markup, html};
use remuda_model::report::{Chain, Plan, PoolPlan, Rehearsal};

use super::axis::Axis;
use super::{capacity, figures, findings, page, timeline};
use crate::words::{clipped_sides, count, duration, first, harmless};
use crate::{causes, groups, summary};

const CHAINS: usize = 10;
const VALUE_LENGTH: usize = 600;

/// The verdict, what blocks, the changes, and the rehearsal as charts.
pub fn plan(plan: &Plan) -> String {
    let rehearsal = &plan.rehearsal;
    let axis = Axis::of(rehearsal);
    let pools = summary::notable_pools(plan);
    let content = html! {
        (super::source(&plan.source))
        @if plan.has_changes() { (figures(&summary::figures(rehearsal))) (pace_and_advice(rehearsal)) }
        (findings::blockers(&causes::of_blockers(&rehearsal.blockers)))
        @if !pools.is_empty() { section { h2 { "Changes" } @for each in pools { (pool(each)) } } }
        (findings::warnings(&causes::of_warnings(&plan.warnings)))
        @if summary::is_rehearsed(plan) {
            (capacity::section(&rehearsal.capacity, &axis))
            (chains(&rehearsal.pace, rehearsal.seconds))
            (timeline::section(rehearsal, &axis))
        }
        (findings::assumptions(&summary::unrehearsed(plan)))
        @if plan.has_changes() {
            section {
                h2 { "Digest " small { code { (harmless(&plan.digest)) } } }
                @if let Some(command) = summary::expect_hint(plan) {
                    p { "To apply these changes and no others:" }
                    pre { (harmless(&command)) }
                }
            }
        }
    };
    let subject = format!("remuda plan · fleet {}", plan.fleet);
    page(
        &subject,
        &summary::plan_verdict(plan),
        Some(summary::plan_totals(plan)),
        content,
    )
}

fn pace_and_advice(rehearsal: &Rehearsal) -> Markup {
    html! {
        @if let Some((label, chain)) = summary::pace(rehearsal) {
            p { b { (label) ":" } " " (harmless(&chain.name)) " (" (summary::chain_cost(chain)) ")." }
        }
        @if let Some(advice) = &rehearsal.advice {
            p { b { "To go faster:" } " " (harmless(&summary::advice(advice))) }
        }
    }
}

fn pool(pool: &PoolPlan) -> Markup {
    html! {
        article.card {
            h3 {
                "Pool " (harmless(&pool.name)) " "
                span.badge { (summary::action_sign(pool.action)) " " (summary::action_word(pool.action)) }
                " " small { (harmless(&pool.backend)) }
            }
            @if !pool.changes.is_empty() { (changes(pool)) }
            @for prerequisite_fix in &pool.fixes { p { b { "Fixes first: " } (harmless(prerequisite_fix)) } }
            @for group in &pool.groups {
                @let heading = groups::heading(group, str::to_owned);
                @if group.changes.is_empty() {
                    p { (harmless(&heading)) }
                } @else {
                    details {
                        summary { (harmless(&heading)) " " (count(group.changes.len(), "change")) }
                        ul { @for change in &group.changes { li { (harmless(change)) } } }
                    }
                }
            }
            @if pool.launches > 0 {
                p {
                    "Launches " (count(pool.launches, "node"))
                    @if let Some(generation) = &pool.generation {
                        @if pool.generation_description.is_empty() {
                            " of generation " code { (harmless(generation)) }
                        } @else {
                            " with " span title={ "Generation " (harmless(generation)) } { (harmless(&pool.generation_description)) }
                        }
                    }
                    "."
                }
            }
            @if !pool.erases.is_empty() {
                p { b { "Erases the disks of " (count(pool.erases.len(), "server")) ": " } (harmless(&pool.erases.join(", "))) }
            }
            @if !pool.removes.is_empty() {
                details {
                    summary { "Drains and removes " (count(pool.removes.len(), "node")) }
                    ul.columns { @for node in &pool.removes { li { (harmless(node)) } } }
                }
            }
            @for note in &pool.notes { p.muted { "Note: " (harmless(note)) } }
        }
    }
}

fn changes(pool: &PoolPlan) -> Markup {
    html! {
        table.changes {
            thead { tr { th { "Field" } th { "From" } th { "To" } th { "Effect" } } }
            tbody {
                @for change in &pool.changes {
                    @let (from, to) = clipped_sides(&change.from, &change.to, VALUE_LENGTH);
                    tr {
                        td { code { (harmless(&change.field)) } }
                        td.muted { code { (harmless(&from)) } }
                        td { code { (harmless(&to)) } }
                        td {
                            @if let Some(effect) = summary::effect(pool, change.replaces_nodes) {
                                span.tone[change.replaces_nodes].unsure { (effect) }
                            }
                        }
                    }
                }
            }
        }
    }
}

fn chains(chains: &[Chain], seconds: u64) -> Markup {
    let (shown, left) = first(chains, CHAINS);
    let whole = chains
        .iter()
        .map(|chain| chain.seconds)
        .fold(seconds.max(1), u64::max);
    html! {
        @if !shown.is_empty() {
            section #pace {
                h2 { "What sets the pace" }
                p.muted {
                    "Evictions under one PDB wait for one another. Each bar is the least time that they take, out of "
                    (duration(whole)) "."
                }
                div.card {
                    @for chain in shown {
                        div.chain {
                            div { (harmless(&chain.name)) br; small { (summary::chain_cost(chain)) } }
                            div.track { div style={ "width:" (chain.seconds.saturating_mul(100) / whole) "%" } {} }
                        }
                    }
                    (findings::left_out(left))
                }
            }
        }
    }
}
