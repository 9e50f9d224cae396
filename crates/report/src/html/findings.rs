//! Blockers, warnings and assumptions.

use maud::{Markup, html};

use crate::causes::{self, Cause, Topic};
use crate::words::{count, first, harmless, more_fixes, number, plural};

const OPEN_CAUSES: usize = 10;
const CAUSES: usize = 200;
const NAMES: usize = 5;
const FIXES: usize = 3;

pub(super) fn blockers(causes: &[Cause]) -> Markup {
    let (open, folded) = causes.split_at(OPEN_CAUSES.min(causes.len()));
    html! {
        @if !causes.is_empty() {
            section #blockers .bad {
                h2 { "Blockers " small { (count(causes.len(), "cause")) } }
                (cards(open))
                @if !folded.is_empty() {
                    details { summary { (count(folded.len(), "more cause")) } (cards(folded)) }
                }
            }
        }
    }
}

pub(super) fn warnings(topics: &[Topic]) -> Markup {
    let total = causes::total(topics);
    html! {
        @if total > 0 {
            section #warnings .unsure {
                h2 { "Warnings " small { (count(total, "cause")) } }
                @for topic in topics {
                    @if total <= 3 {
                        (cards(&topic.causes))
                    } @else {
                        details {
                            summary { (topic.title) " " small { (count(topic.causes.len(), "cause")) } }
                            (cards(&topic.causes))
                        }
                    }
                }
            }
        }
    }
}

pub(super) fn assumptions(assumptions: &[String]) -> Markup {
    html! {
        @if !assumptions.is_empty() {
            section {
                h2 { "Assumptions" }
                ul { @for assumption in assumptions { li { (harmless(assumption)) } } }
            }
        }
    }
}

/// Says how much of a list was cut, if any was.
pub(super) fn left_out(left: usize) -> Markup {
    html! { @if left > 0 { p.muted { "and " (number(left)) " more; " code { "-o json" } " has everything." } } }
}

fn cards(causes: &[Cause]) -> Markup {
    let (shown, left) = first(causes, CAUSES);
    html! {
        @for cause in shown { (card(cause)) }
        (left_out(left))
    }
}

fn card(cause: &Cause) -> Markup {
    let (fixes, left) = first(&cause.fixes, FIXES);
    html! {
        article.card.cause {
            h3 {
                span.tone { (cause.title) ":" } " " (harmless(cause.name))
                @if let Some(extent) = cause.extent() { " " small { (extent) } }
            }
            p { (harmless(cause.message)) }
            dl.names {
                @for (noun, names) in cause.subjects() {
                    dt { (plural(names.len(), noun)) }
                    @let (shown, left) = first(&names, NAMES);
                    dd {
                        @for name in shown { span { (harmless(name)) } " " }
                        @if left > 0 { span.muted { "and " (number(left)) " more" } }
                    }
                }
            }
            @for fix in fixes { pre { (harmless(fix)) } }
            @if left > 0 { p.muted { (more_fixes(left)) "; " code { "-o json" } " has everything." } }
        }
    }
}
