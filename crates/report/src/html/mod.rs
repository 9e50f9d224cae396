//! Self-contained pages: no network and no script. maud escapes all text, and [`harmless`] shows what is hidden.

mod axis;
mod capacity;
mod check;
mod findings;
mod phases;
mod plan;
mod timeline;

use maud::{DOCTYPE, Markup, PreEscaped, html};

pub use self::check::check;
pub use self::plan::plan;
use crate::summary::{self, Figure, Headline, Tone};
use crate::words::harmless;
use remuda_model::report::Source;

/// A second line of defence: the page may load and run nothing.
const POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'";

fn page(subject: &str, verdict: &Headline, scope: Option<String>, content: Markup) -> String {
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                meta http-equiv="Content-Security-Policy" content=(POLICY);
                title { (verdict.word) " · " (harmless(subject)) }
                style { (PreEscaped(include_str!("style.css"))) }
            }
            body {
                main {
                    p.subject { (harmless(subject)) }
                    header #verdict .(tone_class(verdict.tone)) {
                        h1 { b { (tone_sign(verdict.tone)) " " (verdict.word) ":" } " " (verdict.sentence) }
                        @if let Some(scope) = scope { p { (scope) } }
                    }
                    (content)
                }
            }
        }
    };
    page.into_string() + "\n"
}

fn figures(figures: &[Figure]) -> Markup {
    html! {
        dl.figures {
            @for figure in figures {
                div {
                    dt { (figure.label) }
                    dd { b { (figure.value) } @if let Some(aside) = &figure.aside { " " span { (aside) } } }
                }
            }
        }
    }
}

fn source(source: &Option<Source>) -> Markup {
    html! { @if let Some(sentence) = summary::source(source) { p.muted { (harmless(&sentence)) } } }
}

fn tone_class(tone: Tone) -> &'static str {
    match tone {
        Tone::Bad => "bad",
        Tone::Unsure => "unsure",
        Tone::Good => "good",
    }
}

fn tone_sign(tone: Tone) -> char {
    match tone {
        Tone::Bad => '✕',
        Tone::Unsure => '?',
        Tone::Good => '✓',
    }
}
