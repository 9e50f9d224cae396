//! A shape as the structural schema of a custom resource.
//!
//! It lets through every valid document, and refuses as much else as OpenAPI can tell. Keys of the user's choosing and
//! the rules that span fields are left to the operator.

use serde_json::{Map, Value, json};

use super::{Shape, TextFormat};

/// The only way to give a value more than one type. Each check then applies to the type that it is about.
const UNTYPED: &str = "x-kubernetes-preserve-unknown-fields";

/// The schema of a value of this shape.
pub fn structural_schema(shape: &Shape) -> Value {
    match shape {
        Shape::Flag => json!({"type": "boolean"}),
        Shape::Count(min, max) => json!({"type": "integer", "minimum": min, "maximum": max}),
        Shape::Text(format) => text(format),
        Shape::List(item) => json!({"type": "array", "items": structural_schema(item)}),
        Shape::Map(_, value) => json!({"type": "object", "additionalProperties": text(value)}),
        Shape::Record(_) => record(shape),
        Shape::Either(short, long) => either(short, long),
        Shape::AnyOf(shapes) => any_of(shapes),
        Shape::Document => json!({"type": "object", UNTYPED: true}),
        Shape::Anything | Shape::Refused(_) => json!({UNTYPED: true}),
    }
}

fn text(format: &TextFormat) -> Value {
    let mut schema = match format.types {
        ["string"] => json!({"type": "string"}),
        ["string", "integer"] => json!({"x-kubernetes-int-or-string": true, "minimum": 0}),
        // A number and a boolean are read as they are written.
        _ => json!({UNTYPED: true, "not": {"anyOf": [is_list(), is_map()]}}),
    };
    if format.types == ["string", "number"] {
        schema["minimum"] = 0.into();
    }
    if format.types.contains(&"null") {
        schema["nullable"] = true.into();
    }
    let choices = format.choices();
    if !choices.is_empty() {
        schema["enum"] = choices.into();
    }
    if let Some(pattern) = format.pattern {
        schema["pattern"] = pattern.into();
    }
    schema
}

fn record(shape: &Shape) -> Value {
    let fields = shape
        .fields()
        .filter(|field| !matches!(field.shape, Shape::Refused(_)));
    let properties = fields.map(|field| {
        let mut schema = structural_schema(&field.shape);
        schema["description"] = json!(field.about);
        (field.name.to_owned(), schema)
    });
    let mut schema = json!({"type": "object", "properties": Map::from_iter(properties)});
    let required = names(shape, true);
    if !required.is_empty() {
        schema["required"] = required.into();
    }
    schema
}

fn names(record: &Shape, are_required: bool) -> Vec<&'static str> {
    record
        .fields()
        .filter(|field| field.required == are_required)
        .map(|field| field.name)
        .collect()
}

fn either(short: &Shape, long: &Shape) -> Value {
    let mut schema = Map::from_iter([(UNTYPED.to_owned(), true.into())]);
    for form in [short, long] {
        let Value::Object(checks) = structural_schema(form) else {
            continue;
        };
        schema.extend(
            checks
                .into_iter()
                .filter(|(name, _)| name != "type" && name != "not"),
        );
    }
    let others = match short {
        Shape::Flag => vec![is_text(), is_number()],
        Shape::Count(..) => vec![is_text(), is_flag(), json!({"not": {"multipleOf": 1}})],
        _ => Vec::new(),
    };
    let others = Vec::from_iter(others.into_iter().chain([is_list()]));
    schema.insert("not".to_owned(), json!({"anyOf": others}));
    if matches!(long, Shape::Record(_)) {
        schema.insert("anyOf".to_owned(), known_keys_only(long));
    }
    schema.into()
}

/// A branch of `anyOf` may name no type, so only strings keep their checks.
fn any_of(shapes: &[Shape]) -> Value {
    let checks_of_string = |shape| {
        let mut schema = structural_schema(shape);
        (schema.as_object_mut()?.remove("type")? == "string").then_some(schema)
    };
    match shapes
        .iter()
        .map(checks_of_string)
        .collect::<Option<Vec<_>>>()
    {
        Some(branches) => json!({"type": "string", "anyOf": branches}),
        None => json!({UNTYPED: true}),
    }
}

/// The server does not look for unknown fields in an untyped value. A map has none if, for some choice of its optional
/// fields, it has all of those and no more.
fn known_keys_only(record: &Shape) -> Value {
    let mut choices = vec![names(record, true)];
    for name in names(record, false) {
        choices.extend(
            choices
                .clone()
                .into_iter()
                .map(|chosen| [chosen, vec![name]].concat()),
        );
    }
    let exactly = |names: Vec<&str>| match names.len() {
        0 => json!({"maxProperties": 0}),
        count => json!({"required": names, "maxProperties": count}),
    };
    choices.into_iter().map(exactly).collect()
}

// Below `not` a schema may name no type. Only a value of one type fails a pair of its bounds that nothing can meet.

fn is_text() -> Value {
    json!({"not": {"minLength": 1, "maxLength": 0}})
}

fn is_number() -> Value {
    json!({"not": {"minimum": 1, "maximum": 0}})
}

fn is_list() -> Value {
    json!({"not": {"minItems": 1, "maxItems": 0}})
}

fn is_map() -> Value {
    json!({"not": {"minProperties": 1, "maxProperties": 0}})
}

fn is_flag() -> Value {
    json!({"enum": [true, false]})
}
