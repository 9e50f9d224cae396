//! A shape as a JSON Schema.

use serde_json::{Map, Value, json};

use super::{Shape, TextFormat};

/// The schema of a whole document, in draft 7, which every editor reads.
pub fn json_schema(title: &str, description: &str, shape: &Shape) -> Value {
    let mut schema = of(shape);
    schema["$schema"] = json!("http://json-schema.org/draft-07/schema#");
    schema["title"] = json!(title);
    schema["description"] = json!(description);
    schema
}

fn of(shape: &Shape) -> Value {
    match shape {
        Shape::Flag => json!({"type": "boolean"}),
        Shape::Count(min, max) => json!({"type": "integer", "minimum": min, "maximum": max}),
        Shape::Text(format) => text(format),
        Shape::List(item) => {
            let mut items = of(item);
            // A field may be left empty, and an entry of a list may not.
            if matches!(item, Shape::Record(_)) {
                items["type"] = json!("object");
            }
            json!({"type": ["array", "null"], "items": items})
        }
        Shape::Map(key, value) => {
            json!({"type": ["object", "null"], "propertyNames": text(key), "additionalProperties": text(value)})
        }
        Shape::Record(_) => record(shape),
        Shape::Either(short, long) => {
            let mut long = of(long);
            long["type"] = json!("object");
            json!({"anyOf": [of(short), long]})
        }
        Shape::AnyOf(shapes) => json!({"anyOf": Vec::from_iter(shapes.iter().map(of))}),
        Shape::Document => json!({"type": ["object", "null"]}),
        Shape::Anything => json!({}),
        Shape::Refused(_) => json!({"not": {}}),
    }
}

fn text(format: &TextFormat) -> Value {
    let types = if let [only] = format.types {
        json!(only)
    } else {
        json!(format.types)
    };
    match format.choices() {
        choices if choices.is_empty() => json!({"type": types, "examples": [format.example]}),
        choices => json!({"type": types, "enum": choices}),
    }
}

fn record(shape: &Shape) -> Value {
    let mut properties = Map::new();
    for field in shape
        .fields()
        .filter(|field| !matches!(field.shape, Shape::Refused(_)))
    {
        let mut schema = of(&field.shape);
        schema["description"] = json!(field.about);
        properties.insert(field.name.to_owned(), schema);
    }
    let mut schema = json!({"type": ["object", "null"], "properties": properties, "additionalProperties": false});
    let required: Vec<_> = shape
        .fields()
        .filter(|field| field.required)
        .map(|field| field.name)
        .collect();
    if !required.is_empty() {
        schema["type"] = json!("object");
        schema["required"] = json!(required);
    }
    schema
}
