//! Tables of fields. One table checks a document, suggests names and gives the JSON Schema.

mod item;
mod read;
mod schema;
mod structural;
mod unknown;

pub use item::{Item, Value};
pub use read::{read, read_again};
pub use schema::json_schema;
pub use structural::structural_schema;

use crate::problem::Diagnostic;

/// How the problem with such a field begins. The operator finds it again in a Fleet's stored status, so it must stay.
pub const UNKNOWN_FIELD: &str = "unknown field";

/// What a value may look like.
#[derive(Debug, Clone, Copy)]
pub enum Shape {
    Flag,
    /// A whole number, from the first bound to the second.
    Count(u32, u32),
    Text(&'static TextFormat),
    List(&'static Shape),
    /// Keys of the user's choosing, and their values.
    Map(&'static TextFormat, &'static TextFormat),
    /// Known fields, in groups so that two records can share some.
    Record(&'static [&'static [Field]]),
    /// A short form, or a record that says more.
    Either(&'static Shape, &'static Shape),
    /// One of several, which depends on other fields. It is left unread for [`read_again`].
    AnyOf(&'static [Shape]),
    /// A map of anything, which another program will read.
    Document,
    /// Accepted and not looked at.
    Anything,
    /// Known, and always an error.
    Refused(fn() -> Diagnostic),
}

/// A field of a record.
#[derive(Debug, Clone, Copy)]
pub struct Field {
    pub name: &'static str,
    pub shape: Shape,
    pub about: &'static str,
    pub required: bool,
    /// What other tools call it. These are suggested from, never accepted.
    pub known_as: &'static [&'static str],
}

impl Field {
    /// An optional field.
    pub const fn new(name: &'static str, shape: Shape, about: &'static str) -> Field {
        Field {
            name,
            shape,
            about,
            required: false,
            known_as: &[],
        }
    }

    /// Makes it an error to leave the field out.
    pub const fn required(self) -> Field {
        Field {
            required: true,
            ..self
        }
    }

    /// Adds the names that other tools use.
    pub const fn known_as(self, known_as: &'static [&'static str]) -> Field {
        Field { known_as, ..self }
    }
}

/// A kind of text. A number or a boolean is read as it was written.
#[derive(Debug, Clone, Copy)]
pub struct TextFormat {
    pub example: &'static str,
    rule: TextRule,
    /// The JSON types that editors should accept. With `null`, no value means the empty string.
    pub types: &'static [&'static str],
    /// A regular expression that every valid value matches, for an API server.
    pub pattern: Option<&'static str>,
}

#[derive(Debug, Clone, Copy)]
enum TextRule {
    /// A check, and the valid values where they can be listed.
    Checked(
        fn(&str) -> Result<(), Diagnostic>,
        fn() -> Vec<&'static str>,
    ),
    /// What the words are called, and the words.
    OneOf(&'static str, &'static [&'static str]),
}

impl TextFormat {
    /// A string that passes `check`.
    pub const fn new(
        example: &'static str,
        check: fn(&str) -> Result<(), Diagnostic>,
    ) -> TextFormat {
        TextFormat::listed(example, check, Vec::new)
    }

    /// The same, with its valid values listed for editors.
    pub const fn listed(
        example: &'static str,
        check: fn(&str) -> Result<(), Diagnostic>,
        choices: fn() -> Vec<&'static str>,
    ) -> TextFormat {
        TextFormat {
            example,
            rule: TextRule::Checked(check, choices),
            types: &["string"],
            pattern: None,
        }
    }

    /// One of some words, of which there must be one. The first is its example.
    pub const fn one_of(what: &'static str, words: &'static [&'static str]) -> TextFormat {
        TextFormat {
            example: words[0],
            rule: TextRule::OneOf(what, words),
            types: &["string"],
            pattern: None,
        }
    }

    pub fn check(&self, text: &str) -> Result<(), Diagnostic> {
        match self.rule {
            TextRule::Checked(check, _) => check(text),
            TextRule::OneOf(what, words) => crate::problem::one_of(text, what, words),
        }
    }

    /// All valid values, where they can be listed.
    pub fn choices(&self) -> Vec<&'static str> {
        match self.rule {
            TextRule::Checked(_, choices) => choices(),
            TextRule::OneOf(_, words) => words.to_vec(),
        }
    }

    /// Adds as much of `check` as a regular expression can say.
    pub const fn pattern(self, pattern: &'static str) -> TextFormat {
        TextFormat {
            pattern: Some(pattern),
            ..self
        }
    }

    /// Names the JSON types that the text is commonly written as.
    pub const fn types(self, types: &'static [&'static str]) -> TextFormat {
        TextFormat { types, ..self }
    }
}

impl Shape {
    /// The fields of a record, or of the long form of an `Either`.
    pub fn fields(&self) -> impl Iterator<Item = &'static Field> + use<> {
        let groups = match self {
            Shape::Record(groups) | Shape::Either(_, Shape::Record(groups)) => *groups,
            _ => &[],
        };
        groups.iter().copied().flatten()
    }

    /// What to call it in a message.
    fn name(&self) -> String {
        match self {
            Shape::Flag => "`true` or `false`".to_owned(),
            Shape::Count(..) => "a whole number".to_owned(),
            Shape::Text(_) => "a single value".to_owned(),
            Shape::List(_) => "a list".to_owned(),
            Shape::Either(short, long) => format!("{} or {}", short.name(), long.name()),
            Shape::AnyOf(shapes) => shapes.first().map(Shape::name).unwrap_or_default(),
            Shape::Map(..)
            | Shape::Record(_)
            | Shape::Document
            | Shape::Anything
            | Shape::Refused(_) => "a map".to_owned(),
        }
    }

    /// A valid value, as YAML on one line.
    pub fn example(&self) -> String {
        match self {
            Shape::Flag => "true".to_owned(),
            Shape::Count(min, max) => 3.clamp(*min, *max).to_string(),
            Shape::Text(format) => format.example.to_owned(),
            Shape::List(item) => format!("[{}]", item.example()),
            Shape::Map(key, value) => format!("{{{}: {}}}", key.example, value.example),
            Shape::Either(short, _) => short.example(),
            Shape::AnyOf(shapes) => shapes.first().map(Shape::example).unwrap_or_default(),
            Shape::Record(_) => {
                let shown = self
                    .fields()
                    .enumerate()
                    .filter(|(index, field)| *index == 0 || field.required);
                let fields: Vec<_> = shown
                    .map(|(_, field)| format!("{}: {}", field.name, field.shape.example()))
                    .collect();
                format!("{{{}}}", fields.join(", "))
            }
            Shape::Document => "{key: value}".to_owned(),
            Shape::Anything | Shape::Refused(_) => "{}".to_owned(),
        }
    }
}
