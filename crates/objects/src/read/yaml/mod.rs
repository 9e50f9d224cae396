//! YAML to JSON text, so that one reader serves both.

mod writer;

use granit_parser::{ErrorKind, Marker, Parser, ScanError};

use self::writer::Writer;
use crate::error::Problem;
use crate::{tabs, text};

/// A line and a column, both from 1.
type Position = (usize, usize);

/// One JSON value for each document.
pub(super) fn to_json(yaml: &str) -> Result<String, (Position, Problem)> {
    convert(yaml, usize::MAX).map(|(json, _)| json)
}

/// Where in the YAML a byte of its JSON came from. Only errors need this, so it converts again and keeps no map.
pub(super) fn position(yaml: &str, offset: usize) -> Position {
    convert(yaml, offset).map_or((1, 1), |(_, position)| position)
}

/// Converts until the JSON is longer than `stop_after`. Also returns the position of the last node written.
fn convert(yaml: &str, stop_after: usize) -> Result<(String, Position), (Position, Problem)> {
    let mut writer = Writer::default();
    for event in Parser::new_from_str_with_options(yaml, granit_parser::options! { emit_comments: false }) {
        let (event, span) = event.map_err(|error| syntax_error(yaml, &error))?;
        if event.is_node() {
            writer.position = position_of(&span.start);
        }
        writer.write(event).map_err(|problem| (writer.position, problem))?;
        if writer.has_passed(stop_after) {
            break;
        }
    }
    Ok((writer.json, writer.position))
}

fn position_of(marker: &Marker) -> Position {
    (marker.line(), marker.col() + 1)
}

fn syntax_error(yaml: &str, error: &ScanError) -> (Position, Problem) {
    if let Some(tab) = tabs::culprit(yaml, error.marker().byte_offset().unwrap_or(0), error.kind()) {
        return (text::position(yaml, tab), Problem::Tab);
    }
    let position = position_of(error.marker());
    let line = yaml.lines().nth(position.0.saturating_sub(1)).unwrap_or_default();
    let problem = match error.kind() {
        ErrorKind::RecursionLimitExceeded => Problem::TooDeep,
        _ if line.trim_start_matches(' ').starts_with('\t') => Problem::Tab,
        _ if line == "{" || line.starts_with("{\"apiVersion\"") => Problem::MixedSyntax,
        _ if !yaml.ends_with('\n') && position.0 >= yaml.lines().count() => Problem::Truncated,
        _ => Problem::Yaml,
    };
    (position, problem)
}
