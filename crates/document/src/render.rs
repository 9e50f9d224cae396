//! Problems as a compiler shows them: the cause, the line, a caret and the fix.

use annotate_snippets::{AnnotationKind, Group, Level, Origin, Renderer, Snippet};
use remuda_model::wrap::{WIDTH, fill};

use crate::locate::Problem;
use crate::problem::{Severity, harmless, is_unprintable};
use crate::source::Source;

/// Every problem, with an empty line between two.
pub fn render(name: &str, source: &Source, problems: &[Problem], colour: bool) -> String {
    let renderer = if colour {
        Renderer::styled()
    } else {
        Renderer::plain()
    }
    .term_width(WIDTH);
    let name = harmless(name);
    let blocks: Vec<String> = problems
        .iter()
        .map(|problem| renderer.render(&[group(&name, source, problem)]) + "\n")
        .collect();
    blocks.join("\n")
}

fn group<'a>(name: &'a str, source: &Source, problem: &'a Problem) -> Group<'a> {
    let level = match problem.severity {
        Severity::Error => Level::ERROR,
        Severity::Warning => Level::WARNING,
    };
    let group =
        Group::with_title(level.primary_title(fill(&problem.message, "warning: ".len(), 0)));
    let line = if problem.hides_line {
        ""
    } else {
        source.line(problem.line)
    };
    let line: String = line.chars().map(visible).collect();
    let group = if line.is_empty() {
        group.element(
            Origin::path(name)
                .line(problem.line)
                .char_column(problem.column),
        )
    } else {
        let offset = |chars: usize| {
            line.char_indices()
                .nth(chars)
                .map_or(line.len(), |(at, _)| at)
        };
        let first = problem.column.saturating_sub(1);
        let caret =
            AnnotationKind::Primary.span(offset(first)..offset(first + problem.width.max(1)));
        let label = Some(problem.path.as_str()).filter(|path| !path.is_empty());
        group.element(
            Snippet::source(line)
                .path(name)
                .line_start(problem.line)
                .annotation(caret.label(label)),
        )
    };
    group.element(Level::HELP.message(fill(&problem.fix, "12345 = help: ".len(), 0)))
}

/// One character for one, so that the caret stays in place.
fn visible(c: char) -> char {
    const CONTROL_PICTURES: u32 = 0x2400;
    match c {
        '\t' => c,
        '\0'..='\x1f' => {
            char::from_u32(CONTROL_PICTURES + u32::from(c)).unwrap_or(char::REPLACEMENT_CHARACTER)
        }
        _ if is_unprintable(c) => char::REPLACEMENT_CHARACTER,
        _ => c,
    }
}
