//! Keeps `docs/reference/fleet.md` what the tables of fields say.

use std::collections::BTreeSet;
use std::{env, fs};

use remuda_config::fleet::{fleet_shape, pool_fields};
use remuda_conformance::PROVIDERS;
use remuda_document::shape::{Field, Shape};

const PAGE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/reference/fleet.md");
const HEAD: &str = "<!-- Made from the tables of fields in crates/config and the providers. To rewrite it: REMUDA_REWRITE=1 scripts/test reference -->

# Fleet reference

Every field of a Fleet. [The Fleet file](../reference/fleet-file.md) has an example, and the rules that span several fields.
";

fn kind(shape: &Shape) -> String {
    match shape {
        Shape::Flag => "boolean".to_owned(),
        // Its bounds depend on other fields.
        Shape::Count(_, most) if *most == i32::MAX as u32 => "number".to_owned(),
        Shape::Count(least, most) => format!("{least} to {most}"),
        Shape::Text(_) => "text".to_owned(),
        Shape::List(_) => "list".to_owned(),
        Shape::AnyOf(shapes) => {
            Vec::from_iter(BTreeSet::from_iter(shapes.iter().map(kind))).join(" or ")
        }
        Shape::Either(short, long) => format!("{} or {}", kind(short), kind(long)),
        Shape::Map(..)
        | Shape::Record(_)
        | Shape::Document
        | Shape::Anything
        | Shape::Refused(_) => "map".to_owned(),
    }
}

/// Adds a field and those within it. A field that is described under another already is left out.
fn add(page: &mut String, seen: &mut BTreeSet<(&str, &str)>, parent: &str, field: &Field) {
    if matches!(field.shape, Shape::Anything) || !seen.insert((field.name, field.about)) {
        return;
    }
    let (item, brackets) = if let Shape::List(item) = field.shape {
        (*item, "[]")
    } else {
        (field.shape, "")
    };
    let (about, default) = field
        .about
        .split_once(" Default: ")
        .unwrap_or((field.about, ""));
    let default = if field.required {
        "required"
    } else {
        default.trim_end_matches('.')
    };
    let first = if let Shape::AnyOf([first, ..]) = item {
        *first
    } else {
        item
    };
    let choices = if let Shape::Text(format) = first {
        format.choices()
    } else {
        Vec::new()
    };
    let choices = if choices.is_empty() {
        String::new()
    } else {
        format!(" Values: `{}`.", choices.join("`, `"))
    };
    let path = format!("{parent}{}", field.name);
    *page += &format!(
        "| `{path}` | {} | {default} | {about}{choices} |\n",
        kind(&field.shape)
    );
    // A pool's fields have sections of their own.
    if !["spec.pools", "spec.defaults"].contains(&path.as_str()) {
        item.fields()
            .for_each(|inner| add(page, seen, &format!("{path}{brackets}."), inner));
    }
}

#[test]
fn the_reference_is_current() {
    let [identity, machine, settings] = pool_fields(&PROVIDERS);
    let sections = [
        (
            "The Fleet",
            Vec::from_iter(fleet_shape(&PROVIDERS).fields()),
        ),
        ("A pool: which it is", Vec::from_iter(&identity)),
        (
            "A pool: fields whose change replaces its nodes",
            Vec::from_iter(&machine),
        ),
        (
            "A pool: fields whose change replaces no node",
            Vec::from_iter(&settings),
        ),
    ];
    let mut page = HEAD.to_owned();
    let mut seen = BTreeSet::new();
    for (title, fields) in sections {
        page +=
            &format!("\n## {title}\n\n| Field | Type | Default | Meaning |\n|---|---|---|---|\n");
        fields
            .into_iter()
            .for_each(|field| add(&mut page, &mut seen, "", field));
    }
    if env::var_os("REMUDA_REWRITE").is_some() {
        fs::write(PAGE, &page).unwrap();
    }
    assert!(
        fs::read_to_string(PAGE).unwrap() == page,
        "run: REMUDA_REWRITE=1 scripts/test reference"
    );
}
