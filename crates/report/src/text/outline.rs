//! A heading with what belongs under it, for commands whose plan is a list.

use super::Style;
use super::page::{Ink, Page};

/// Sentences under a heading. Empty when there are none.
pub fn sentences(heading: &str, sentences: &[String], style: Style) -> String {
    outline(heading, sentences, style, |page, sentence| {
        page.prose("  - ", Ink::Plain, sentence)
    })
}

/// Lines that keep their own indent, under a heading. Empty when there are none.
pub fn lines(heading: &str, lines: &[String], style: Style) -> String {
    outline(heading, lines, style, |page, line| {
        let indent = line.len() - line.trim_start_matches(' ').len();
        page.prose(&" ".repeat(2 + indent), Ink::Plain, line);
    })
}

/// Shell commands under a heading. Empty when there are none.
pub fn commands(heading: &str, commands: &[String], style: Style) -> String {
    outline(heading, commands, style, |page, command| {
        page.command("  ", Ink::Plain, command)
    })
}

fn outline(
    heading: &str,
    items: &[String],
    style: Style,
    write: impl Fn(&mut Page, &str),
) -> String {
    let mut page = Page::new(style);
    if !items.is_empty() {
        page.heading(Ink::Bold, heading);
    }
    items.iter().for_each(|item| write(&mut page, item));
    page.finish()
}

/// The reports that are not empty, with a blank line between two.
pub fn joined(reports: impl IntoIterator<Item = String>) -> String {
    Vec::from_iter(reports.into_iter().filter(|report| !report.is_empty())).join("\n")
}
