//! The JSON Schema and the reference page agree with what `load` accepts.

use std::collections::BTreeSet;

use remuda_config::schema;
use remuda_conformance::PROVIDERS;
use remuda_document::locate::Problem;
use serde_json::{Map, Value, json};

use crate::read;

/// The forms that a schema allows.
fn forms(schema: &Value) -> Vec<&Value> {
    schema["anyOf"]
        .as_array()
        .map_or_else(|| vec![schema], |forms| forms.iter().collect())
}

fn allows(schema: &Value, kind: &str) -> bool {
    schema["type"] == kind
        || schema["type"]
            .as_array()
            .is_some_and(|kinds| kinds.contains(&json!(kind)))
}

/// Builds the least document around a value.
type Wrap<'a> = &'a dyn Fn(Value) -> Value;

/// Calls `check` with the path and the schema of each value that the schema describes.
fn visit(path: &str, schema: &Value, wrap: Wrap, check: &mut dyn FnMut(&str, &Value, Wrap)) {
    check(path, schema, wrap);
    for form in forms(schema) {
        for (name, inner) in form["properties"].as_object().into_iter().flatten() {
            let wrap = |value| {
                let mut record = least(form);
                record[name] = value;
                wrap(record)
            };
            visit(
                format!("{path}.{name}").trim_start_matches('.'),
                inner,
                &wrap,
                check,
            );
        }
        if let Some(item) = form.get("items") {
            visit(
                &format!("{path}[0]"),
                item,
                &|value| wrap(json!([value])),
                check,
            );
        }
    }
}

/// A record with only its required fields.
fn least(record: &Value) -> Value {
    let required = record["required"]
        .as_array()
        .into_iter()
        .flatten()
        .filter_map(Value::as_str);
    let sample = |name: &str| samples(&record["properties"][name]).remove(0);
    Value::Object(
        required
            .map(|name| (name.to_owned(), sample(name)))
            .collect::<Map<_, _>>(),
    )
}

/// Values that the schema accepts: every choice, example and bound.
fn samples(schema: &Value) -> Vec<Value> {
    let of_form = |form: &Value| match form["enum"].as_array().or(form["examples"].as_array()) {
        Some(listed) => listed.clone(),
        None if allows(form, "boolean") => vec![json!(true), json!(false)],
        None if allows(form, "integer") => vec![form["minimum"].clone(), form["maximum"].clone()],
        None if allows(form, "array") => vec![json!([])],
        None if form.get("propertyNames").is_some() => {
            vec![
                json!({form["propertyNames"]["examples"][0].as_str().unwrap(): form["additionalProperties"]["examples"][0]}),
            ]
        }
        None => vec![least(form)],
    };
    forms(schema).into_iter().flat_map(of_form).collect()
}

fn problems(document: &Value) -> Vec<Problem> {
    read(&document.to_string()).problems
}

/// Whether a value is refused for its form. What the rules say about fields together is beyond a schema.
fn is_malformed(problem: &Problem) -> bool {
    let message = &problem.message;
    ["unknown ", "expected "]
        .iter()
        .any(|start| message.starts_with(start))
        || (message.starts_with('`') && message.contains("` is not "))
        || message.ends_with("is out of range")
}

#[test]
fn load_accepts_what_the_schema_accepts() {
    visit(
        "",
        &schema(&PROVIDERS),
        &|document| document,
        &mut |path, schema, wrap| {
            let null = allows(schema, "null").then_some(Value::Null);
            for sample in samples(schema).into_iter().chain(null) {
                let problems = problems(&wrap(sample.clone()));
                assert!(
                    !problems.iter().any(is_malformed),
                    "{path}: {sample}: {problems:?}"
                );
            }
        },
    );
}

#[test]
fn load_refuses_what_the_schema_refuses() {
    visit(
        "",
        &schema(&PROVIDERS),
        &|document| document,
        &mut |path, schema, wrap| {
            let mut refused = Vec::new();
            for form in forms(schema)
                .into_iter()
                .filter(|form| !path.is_empty() && form.get("type").is_some())
            {
                refused.push(if allows(form, "array") {
                    json!({})
                } else {
                    json!([])
                });
                refused.extend(form["maximum"].as_i64().map(|max| json!(max + 1)));
                refused.extend(form["minimum"].as_i64().map(|min| json!(min - 1)));
                refused.extend(form.get("enum").map(|_| json!("other")));
                if form["additionalProperties"] == false {
                    let mut record = least(form);
                    record["surplus"] = json!(1);
                    refused.push(record);
                }
                for name in form["required"].as_array().into_iter().flatten() {
                    let mut record = least(form);
                    record
                        .as_object_mut()
                        .unwrap()
                        .remove(name.as_str().unwrap());
                    refused.push(record);
                }
            }
            for value in refused {
                let problems = problems(&wrap(value.clone()));
                assert!(
                    problems
                        .iter()
                        .any(|problem| problem.path.starts_with(path)),
                    "{path}: {value}: {problems:?}"
                );
            }
        },
    );
}

#[test]
fn every_field_is_described_and_documented() {
    let mut names = BTreeSet::new();
    visit(
        "",
        &schema(&PROVIDERS),
        &|document| document,
        &mut |path, schema, _| {
            assert!(
                path.ends_with(']')
                    || schema["description"]
                        .as_str()
                        .is_some_and(|text| text.ends_with('.')),
                "{path}"
            );
            if path.starts_with("spec.") && !path.ends_with(']') {
                names.insert(path.rsplit('.').next().unwrap().to_owned());
            }
        },
    );
    assert!(names.len() > 50);
    let page = include_str!("../../../../docs/reference/fleet.md");
    names.retain(|name| {
        !page.contains(&format!("`{name}`")) && !page.contains(&format!(".{name}`"))
    });
    assert_eq!(
        names,
        BTreeSet::new(),
        "missing from docs/reference/fleet.md"
    );
}

#[test]
fn the_page_on_the_file_opens_with_a_valid_fleet() {
    let page = include_str!("../../../../docs/reference/fleet-file.md");
    crate::valid(page.split("```").nth(1).unwrap().trim_start_matches("yaml"));
}
