//! A file's text, to JSON documents: tells JSON from YAML, and steps over what kubectl prints around a dump.

use std::borrow::Cow;

use super::yaml;
use crate::error::{Fault, Problem};
use crate::text::position;
use crate::wire::{Envelope, Parsed};

/// A file as JSON, and the way back to its own lines.
pub(super) struct Json<'t> {
    json: Cow<'t, str>,
    /// What the JSON was made from.
    yaml: Option<Cow<'t, str>>,
    kubectl_failed: bool,
}

/// The top-level values of a file.
pub(super) struct Documents<'a> {
    pub values: Vec<Envelope<'a>>,
    /// kubectl's errors were saved with its output.
    pub kubectl_failed: bool,
}

impl<'t> Json<'t> {
    pub fn new(text: &'t str) -> Result<Json<'t>, ((usize, usize), Problem)> {
        let (start, _) = skip_chatter(text);
        if is_for_people(start) {
            return Err((position(text, text.len() - start.len()), Problem::Table));
        }
        if is_json(start) {
            return Ok(Json { json: Cow::Borrowed(text), yaml: None, kubectl_failed: false });
        }
        let yaml = blank_chatter(text);
        let json = Cow::Owned(yaml::to_json(&yaml)?);
        Ok(Json { json, yaml: Some(yaml), kubectl_failed: text.lines().any(is_kubectl_error) })
    }

    pub fn is_from_yaml(&self) -> bool {
        self.yaml.is_some()
    }

    pub fn documents(&self) -> Parsed<Documents<'_>> {
        let mut documents = Documents { values: Vec::new(), kubectl_failed: self.kubectl_failed };
        let mut rest = &*self.json;
        loop {
            let (start, failed) = skip_chatter(rest);
            documents.kubectl_failed |= failed;
            let mut stream = serde_json::Deserializer::from_str(start).into_iter::<Envelope>();
            let Some(value) = stream.next() else { return Ok(documents) };
            let value = value.map_err(|error| Fault::from_json(start, &error))?;
            if value.is_scalar {
                return Err(Fault::at(start, Problem::NoKind));
            }
            documents.values.push(value);
            rest = &start[stream.byte_offset()..];
        }
    }

    /// The line and column in the file.
    pub fn position_of(&self, fault: &Fault) -> (usize, usize) {
        let offset = fault.offset_in(&self.json);
        self.yaml.as_ref().map_or_else(|| position(&self.json, offset), |yaml| yaml::position(yaml, offset))
    }
}

/// The text from the next document on, and whether an error from kubectl stood before it.
fn skip_chatter(mut text: &str) -> (&str, bool) {
    let mut failed = false;
    loop {
        // Joined files each bring their own byte order mark.
        text = text.trim_start_matches(|c: char| c.is_whitespace() || c == '\u{feff}');
        let is_marker =
            |marker| text.strip_prefix(marker).is_some_and(|it| it.is_empty() || it.starts_with(['\r', '\n']));
        if !(is_chatter(text) || text.starts_with('#') || is_marker("---") || is_marker("...")) {
            return (text, failed);
        }
        failed |= is_kubectl_error(text);
        text = text.split_once('\n').map_or("", |(_, rest)| rest);
    }
}

/// YAML with kubectl's lines left empty, so that the others keep their numbers.
fn blank_chatter(text: &str) -> Cow<'_, str> {
    if !text.lines().any(|line| is_chatter(line) || line.starts_with('\u{feff}')) {
        return Cow::Borrowed(text);
    }
    let lines = text.split_inclusive('\n').map(|line| line.trim_start_matches('\u{feff}'));
    lines.map(|line| if is_chatter(line) { "\n" } else { line }).collect()
}

/// Whether `line` starts as what kubectl prints on standard error, or is the fence of a pasted block.
fn is_chatter(line: &str) -> bool {
    // klog's lines start with a level and the date: `W0131 09:30:00.000000`.
    let is_log =
        matches!(line.as_bytes(), [b'I' | b'W' | b'E', b'0' | b'1', b'0'..=b'9', b'0'..=b'3', b'0'..=b'9', b' ', ..]);
    let starts = ["Warning:", "WARNING:", "warning:", "No resources found", "Flag --", "```"];
    is_log || is_kubectl_error(line) || starts.iter().any(|start| line.starts_with(start))
}

fn is_kubectl_error(line: &str) -> bool {
    let starts = ["Error from server", "error: ", "Unable to connect to the server", "The connection to the server"];
    starts.iter().any(|start| line.starts_with(start))
}

/// Whether it is the output of `kubectl get` without `-o`, or of `kubectl describe`.
fn is_for_people(start: &str) -> bool {
    ["NAME ", "NAME\t", "NAMESPACE ", "NAMESPACE\t", "Name:  "].iter().any(|heading| start.starts_with(heading))
}

/// YAML in flow style also starts with a bracket, but its first key has no quotes.
fn is_json(start: &str) -> bool {
    let inside = start.trim_start_matches(|c: char| matches!(c, '{' | '[') || c.is_whitespace());
    start.starts_with(['{', '[']) && !inside.starts_with(|c: char| c.is_alphabetic() || matches!(c, '#' | '\''))
}
