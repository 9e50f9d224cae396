//! A row for every node, grouped by pool and zone. Rows thin out as their number grows.

use std::collections::BTreeMap;

use maud::{Markup, html};
use remuda_model::report::{NodeTimeline, Rehearsal};

use super::axis::{Axis, percent};
use super::phases::{NodePhase, Stretch, moments, stretches};
use crate::words::{count, duration, harmless, number};

/// Up to this many rows are tall enough to carry a name.
const NAMED_ROWS: usize = 80;
const NAMED_ROW_HEIGHT: usize = 20;
/// The height in pixels that thin rows share, down to one each.
const THIN_ROWS_HEIGHT: usize = 1200;

/// The nodes of one pool in one zone: the old in the order that they leave, then the new as they come.
struct Lane<'a> {
    pool: Option<&'a str>,
    zone: Option<&'a str>,
    nodes: Vec<&'a NodeTimeline>,
}

/// The size of a row in pixels.
#[derive(Clone, Copy)]
struct RowSize {
    height: usize,
    bar: usize,
    named: bool,
}

impl RowSize {
    fn among(rows: usize) -> RowSize {
        if rows <= NAMED_ROWS {
            return RowSize {
                height: NAMED_ROW_HEIGHT,
                bar: NAMED_ROW_HEIGHT - 6,
                named: true,
            };
        }
        let height = (THIN_ROWS_HEIGHT / rows).clamp(1, 8);
        RowSize {
            height,
            bar: if height > 3 { height - 1 } else { height },
            named: false,
        }
    }
}

pub(super) fn section(rehearsal: &Rehearsal, axis: &Axis) -> Markup {
    let nodes = &rehearsal.timeline;
    if nodes.is_empty() {
        return html! {};
    }
    let groups = groups(nodes);
    let row = RowSize::among(nodes.len());
    html! {
        section #timeline {
            h2 { "Timeline " small { (count(nodes.len(), "node")) } }
            p.muted { "One row is one node. Point at it for its name and times." }
            div.card.chart.thin[!row.named].open[axis.open] style=(axis.style()) {
                (patterns())
                div.sticky { (legend(axis)) (axis.labels()) }
                @for group in &groups {
                    h3 { (title(group)) }
                    @for alike in group.nodes.chunk_by(|a, b| is_new(a) == is_new(b)) { (lane(alike, row, axis)) }
                }
            }
            (table(&groups))
        }
    }
}

fn is_new(node: &NodeTimeline) -> bool {
    node.launched.is_some()
}

fn groups(nodes: &[NodeTimeline]) -> Vec<Lane<'_>> {
    let mut places: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for node in nodes {
        places
            .entry((node.pool.as_deref(), node.zone.as_deref()))
            .or_default()
            .push(node);
    }
    let mut groups: Vec<_> = places
        .into_iter()
        .map(|((pool, zone), nodes)| Lane { pool, zone, nodes })
        .collect();
    for group in &mut groups {
        group.nodes.sort_by_key(|node| {
            (
                node.launched,
                node.draining.unwrap_or(u64::MAX),
                node.gone.unwrap_or(u64::MAX),
            )
        });
    }
    groups
}

fn title(group: &Lane) -> String {
    let pool = group
        .pool
        .map_or("No pool".to_owned(), |pool| format!("Pool {pool}"));
    harmless(
        &[Some(pool.as_str()), group.zone]
            .into_iter()
            .flatten()
            .collect::<Vec<_>>()
            .join(" · "),
    )
}

/// Textures that tell the phases apart without colour. They run on across rows, however thin.
fn patterns() -> Markup {
    let textures = [
        (NodePhase::Booting, "M1 1h2v2h-2zM4 4h2v2h-2z"),
        (NodePhase::Cordoned, "M0 0h1v6h-1z"),
        (NodePhase::Terminating, "M0 0h2l4 4v2zM0 4l2 2h-2z"),
    ];
    html! {
        svg.patterns aria-hidden="true" {
            @for (phase, texture) in textures {
                pattern id=(phase.name()) width="6" height="6" patternUnits="userSpaceOnUse" {
                    rect width="6" height="6" {}
                    path d=(texture) {}
                }
            }
        }
    }
}

fn legend(axis: &Axis) -> Markup {
    html! {
        ul.legend {
            @for phase in NodePhase::ALL {
                li { svg { rect class=(phase.name()) width="26" height="12" {} } (phase.name()) }
            }
            @if axis.open { li { b.tone.bad { "→" } "never ends" } }
        }
    }
}

/// Nodes that are all old or all new.
fn lane(nodes: &[&NodeTimeline], row: RowSize, axis: &Axis) -> Markup {
    let age = if nodes.iter().any(|node| is_new(node)) {
        "new"
    } else {
        "old"
    };
    html! {
        div.lane {
            div.labels {
                @if row.named {
                    @for node in nodes {
                        div { small { (age) } " " span { bdi { (harmless(short_name(&node.node))) } } }
                    }
                } @else {
                    div { (number(nodes.len())) " " (age) }
                }
            }
            svg.plot height=(nodes.len() * row.height) role="img"
                aria-label=(count(nodes.len(), &format!("{age} node"))) {
                @for (index, node) in nodes.iter().enumerate() { (bars(node, index * row.height, row, axis)) }
            }
        }
    }
}

/// EC2's names end in a domain that is the same for all of them.
fn short_name(name: &str) -> &str {
    name.split_once('.')
        .filter(|_| name.ends_with(".internal"))
        .map_or(name, |(host, _)| host)
}

fn bars(node: &NodeTimeline, top: usize, row: RowSize, axis: &Axis) -> Markup {
    let stretches = stretches(node, !axis.open);
    let y = top + (row.height - row.bar) / 2;
    html! {
        g.node {
            title { (tooltip(node, &stretches, axis)) }
            @for stretch in &stretches {
                @let from = axis.x(stretch.from);
                @let to = stretch.to.map_or(100.0, |to| axis.x(to));
                rect class=(stretch.phase.name()) x=(percent(from)) y=(y) width=(percent(to - from)) height=(row.bar) {}
                @if is_stuck(stretch, axis) { text x="100%" dx="2" y=(y + row.bar / 2 + 5) { "→" } }
            }
        }
    }
}

fn is_stuck(stretch: &Stretch, axis: &Axis) -> bool {
    axis.open
        && stretch.to.is_none()
        && !matches!(stretch.phase, NodePhase::Serving | NodePhase::Cordoned)
}

fn tooltip(node: &NodeTimeline, stretches: &[Stretch], axis: &Axis) -> String {
    let mut lines = vec![harmless(&node.node)];
    for stretch in stretches {
        let phase = stretch.phase.name();
        let from = duration(stretch.from);
        lines.push(match stretch.to {
            Some(to) => format!("{phase} {from} to {}", duration(to)),
            None if is_stuck(stretch, axis) => format!("{phase} from {from}, never ends"),
            None => format!("{phase} from {from}"),
        });
    }
    lines.join("\n")
}

fn table(groups: &[Lane]) -> Markup {
    html! {
        details {
            summary { "Exact times of every node" }
            div.card.scroll {
                table.times.wide {
                    thead {
                        tr {
                            @for head in ["Node", "Launched", "Ready", "Cordoned", "Draining", "Drained", "Gone"] { th { (head) } }
                        }
                    }
                    @for group in groups {
                        tbody {
                            tr { th colspan="7" scope="rowgroup" { (title(group)) } }
                            @for node in &group.nodes {
                                tr {
                                    td { (harmless(&node.node)) }
                                    @for at in moments(node) {
                                        td { @if let Some(at) = at { (duration(at)) } }
                                    }
                                }
                            }
                        }
                    }
                }
            }
        }
    }
}
