//! The page of a check.

use std::collections::BTreeSet;

use maud::{Markup, html};
use remuda_model::report::{Check, NodeVerdict};

use super::{figures, findings, page, tone_class, tone_sign};
use crate::summary::{self, Figure, Tone};
use crate::words::{harmless, number, some_of};
use crate::{causes, upgrade};

const CAUSES_PER_NODE: usize = 3;

/// The verdict, the causes, then a table of every node with the blocked ones first.
pub fn check(check: &Check) -> String {
    let (blockers, warnings) = causes::of_check(check);
    let tally = |label, tone| Figure {
        label,
        value: number(summary::nodes_with(check, tone).len()),
        aside: None,
    };
    let tallies = [
        tally("Blocked nodes", Tone::Bad),
        tally("Unknown nodes", Tone::Unsure),
        tally("Drainable nodes", Tone::Good),
        Figure {
            label: "Warnings",
            value: number(causes::total(&warnings)),
            aside: None,
        },
    ];
    let content = html! {
        (super::source(&check.source))
        (figures(&tallies))
        @if !check.pools.is_empty() {
            section {
                h2 { "Pools" }
                ul { @for pool in &check.pools { li { b { (harmless(&pool.name)) } " " (upgrade::outcome(pool)) } } }
            }
        }
        (findings::blockers(&blockers))
        (findings::warnings(&warnings))
        (findings::assumptions(&check.assumptions))
        @if !check.nodes.is_empty() { (nodes(&check.nodes)) }
    };
    page(
        "remuda check",
        &summary::check_verdict(check),
        summary::check_scope(check),
        content,
    )
}

fn nodes(nodes: &[NodeVerdict]) -> Markup {
    let mut nodes: Vec<_> = nodes
        .iter()
        .map(|node| (summary::node_tone(node), node))
        .collect();
    nodes.sort_by_key(|(tone, _)| *tone);
    html! {
        section {
            h2 { "Nodes " small { (number(nodes.len())) } }
            div.card.scroll {
                table #nodes .wide {
                    thead {
                        tr { th { "Verdict" } th { "Node" } th.n { "Pods" } th { "Blocked by" } th { "Warnings about" } }
                    }
                    tbody {
                        @for (tone, node) in nodes {
                            tr.node {
                                td.tone.(tone_class(tone)) { (tone_sign(tone)) " " (summary::node_word(tone)) }
                                td { (harmless(&node.name)) }
                                td.n { (number(node.pods)) }
                                td { (distinct(node.blockers.iter().map(|blocker| &blocker.cause))) }
                                td { (distinct(node.warnings.iter().map(|warning| &warning.cause))) }
                            }
                        }
                    }
                }
            }
        }
    }
}

fn distinct<'a>(causes: impl Iterator<Item = &'a String>) -> String {
    some_of(
        &Vec::from_iter(BTreeSet::from_iter(causes)),
        CAUSES_PER_NODE,
        harmless,
    )
}
