//! A shape as the structural schema of a custom resource.
//!
//! It lets through all that a file may hold. The API server would silently drop a misspelt field, and the operator
//! would then replace nodes to match; this way the operator sees the field, and reports it.

use serde_json::{Map, Value, json};

use super::Shape;

const ANYTHING: &str = "x-kubernetes-preserve-unknown-fields";

/// The schema of a value of this shape.
pub fn structural_schema(shape: &Shape) -> Value {
    match shape {
        Shape::Flag => json!({"type": "boolean"}),
        Shape::Count(..) => json!({"type": "integer"}),
        Shape::Text(format) if format.types == ["string"] => json!({"type": "string"}),
        Shape::Text(format) if format.types.contains(&"null") => json!({ANYTHING: true, "nullable": true}),
        Shape::List(item) => json!({"type": "array", "items": structural_schema(item)}),
        Shape::Map(_, value) => {
            json!({"type": "object", "additionalProperties": structural_schema(&Shape::Text(value))})
        }
        Shape::Record(_) => {
            let fields = shape.fields().filter(|field| !matches!(field.shape, Shape::Refused(_)));
            let properties = fields.map(|field| {
                let mut schema = structural_schema(&field.shape);
                schema["description"] = json!(field.about);
                (field.name.to_owned(), schema)
            });
            json!({"type": "object", "properties": Map::from_iter(properties), ANYTHING: true})
        }
        Shape::Text(_) | Shape::Either(..) | Shape::Document | Shape::Anything | Shape::Refused(_) => {
            json!({ANYTHING: true})
        }
    }
}
