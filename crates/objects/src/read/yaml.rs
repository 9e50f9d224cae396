//! YAML to JSON text, so that one reader serves both.

use granit_parser::ErrorKind;

use crate::error::DumpProblem;
use crate::limits;
use crate::text::{Span, position};
use crate::yaml::{self, Mistake, PathSegment, Quoting, Sink, Token};

/// One JSON value for each document, or a problem and its offset.
pub(crate) fn to_json(yaml: &str) -> Result<String, (usize, DumpProblem)> {
    convert(yaml, &[]).map(|writer| writer.json)
}

/// Where in the YAML these bytes of its JSON came from, in order. Few callers ask, so it converts again and keeps no map.
pub(crate) fn origins(yaml: &str, offsets: &[usize]) -> Vec<usize> {
    let (mut origins, last) = convert(yaml, offsets).map_or((Vec::new(), 0), |writer| {
        (writer.origins, writer.last_token)
    });
    origins.resize(offsets.len(), last);
    origins
}

fn convert<'a>(yaml: &'a str, traced: &'a [usize]) -> Result<JsonWriter<'a>, (usize, DumpProblem)> {
    let mut writer = JsonWriter {
        yaml,
        json: String::new(),
        open: Vec::new(),
        documents: 0,
        traced,
        origins: Vec::new(),
        last_token: 0,
    };
    yaml::read(yaml, &mut writer).map(|()| writer)
}

struct JsonWriter<'a> {
    yaml: &'a str,
    json: String,
    /// The closing bracket of each open collection, and how many keys and values it has so far.
    open: Vec<(char, usize)>,
    documents: usize,
    /// Offsets in the JSON, and those in the YAML which the ones that have been passed came from.
    traced: &'a [usize],
    origins: Vec<usize>,
    last_token: usize,
}

impl Sink for JsonWriter<'_> {
    type Error = (usize, DumpProblem);

    const DEPTH: usize = limits::DEPTH;
    const COPIES: usize = limits::COPIES;
    const IS_DUMP: bool = true;

    fn token(&mut self, token: Token, span: Span) -> Result<(), Self::Error> {
        if matches!(token, Token::End) {
            self.json
                .extend(self.open.pop().map(|(bracket, _)| bracket));
            return Ok(());
        }
        while self
            .traced
            .get(self.origins.len())
            .is_some_and(|offset| *offset < self.json.len())
        {
            self.origins.push(self.last_token);
        }
        self.last_token = span.start;
        let (separator, count) = match self.open.last_mut() {
            Some(('}', count)) if *count % 2 == 1 => (':', count),
            Some((_, count)) => (',', count),
            None => ('\n', &mut self.documents),
        };
        if *count > 0 {
            self.json.push(separator);
        }
        *count += 1;
        // Counted here too, so that a vast file is refused before all of it is converted.
        if *count > limits::OBJECTS {
            return Err((
                span.start,
                if self.open.len() > 2 {
                    DumpProblem::TooManyValues
                } else {
                    DumpProblem::TooManyObjects
                },
            ));
        }
        match token {
            Token::Scalar(text, Quoting::Plain) if is_literal(&text) => self.json.push_str(&text),
            Token::Key(text) | Token::Scalar(text, Quoting::Plain | Quoting::Text) => {
                push_string(&mut self.json, &text)
            }
            Token::List => self.start('[', ']'),
            Token::Map => self.start('{', '}'),
            _ => self.json.push_str("null"),
        }
        Ok(())
    }

    fn error(&self, mistake: Mistake, _: &[PathSegment], span: Span) -> Self::Error {
        let problem = match mistake {
            Mistake::Syntax(error) if *error.kind() == ErrorKind::BomInsideDocument => {
                DumpProblem::ByteOrderMark
            }
            Mistake::Syntax(_) | Mistake::UnknownTag(_) => syntax_problem(self.yaml, span.start),
            Mistake::Tab => DumpProblem::Tab,
            Mistake::TooDeep => DumpProblem::TooDeep,
            Mistake::TooManyCopies => DumpProblem::TooManyAliases,
            Mistake::AliasInOwnAnchor => {
                DumpProblem::YamlFeature("a YAML alias within its own anchor")
            }
            Mistake::KeyIsNotText => DumpProblem::YamlFeature("a YAML key that is not plain text"),
            Mistake::DuplicateKey(_) => DumpProblem::DuplicateKey,
            Mistake::MergeOfNoMap => DumpProblem::Expected("a map, or a list of maps, after `<<`"),
        };
        (span.start, problem)
    }
}

impl JsonWriter<'_> {
    fn start(&mut self, opening: char, closing: char) {
        self.json.push(opening);
        self.open.push((closing, 0));
    }
}

fn syntax_problem(yaml: &str, offset: usize) -> DumpProblem {
    let (number, _) = position(yaml, offset);
    match yaml.lines().nth(number - 1).unwrap_or_default() {
        line if line == "{" || line.starts_with("{\"apiVersion\"") => DumpProblem::MixedSyntax,
        _ if !yaml[offset..].contains('\n') && !yaml.ends_with('\n') => DumpProblem::Truncated,
        _ => DumpProblem::Yaml,
    }
}

/// Whether JSON has it as a boolean or a number. Numbers keep their spelling.
fn is_literal(plain: &str) -> bool {
    let may_be_number = plain.starts_with(|c: char| c.is_ascii_digit() || c == '-');
    matches!(plain, "true" | "false")
        || may_be_number && serde_json::from_str::<serde_json::Number>(plain).is_ok()
}

fn push_string(json: &mut String, text: &str) {
    if text
        .bytes()
        .any(|byte| matches!(byte, b'"' | b'\\' | ..b' '))
    {
        json.push_str(&serde_json::Value::from(text).to_string());
    } else {
        json.extend(["\"", text, "\""]);
    }
}
