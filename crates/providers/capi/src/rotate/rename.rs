//! Names each template in some manifests by its content, offline.

use std::collections::HashMap;

use serde_json::Value;

use crate::json::{kind_of, name, namespace, text, title};
use crate::kinds::{BOOTSTRAP, RefRole};
use crate::naming;

/// What the API server gives an object, and a copy under another name cannot have.
const OF_THE_SERVER: [&str; 6] = [
    "uid",
    "resourceVersion",
    "generation",
    "creationTimestamp",
    "managedFields",
    "selfLink",
];

/// Manifests with their templates renamed.
#[derive(Debug)]
pub struct Renamed {
    /// As many as there were, in the same order.
    pub objects: Vec<Value>,
    /// Each template's place among them, and the name that it had.
    pub templates: Vec<(usize, String)>,
    pub warnings: Vec<String>,
}

/// Whether Machines are made from its references.
pub(super) fn is_owner(object: &Value) -> bool {
    let kind = text(&object["kind"]);
    ["MachineDeployment", "MachinePool"].contains(&kind) || kind.ends_with("ControlPlane")
}

/// Whether a reference in `holder` names an object. An object with no namespace goes wherever it is applied.
fn names(holder: &Value, reference: &Value, object: &Value) -> bool {
    let within = reference["namespace"].as_str().unwrap_or(namespace(holder));
    let is_near = within == namespace(object) || within.is_empty() || namespace(object).is_empty();
    is_near
        && reference["kind"] == object["kind"]
        && reference
            .get("name")
            .is_some_and(|named| text(named) == name(object))
}

/// Whether anything in an object's spec refers to another object.
pub(super) fn refers_to(holder: &Value, object: &Value) -> bool {
    fn search(value: &Value, is_it: &dyn Fn(&Value) -> bool) -> bool {
        match value {
            Value::Object(fields) => {
                is_it(value) || fields.values().any(|inner| search(inner, is_it))
            }
            Value::Array(items) => items.iter().any(|inner| search(inner, is_it)),
            _ => false,
        }
    }
    search(&holder["spec"], &|reference| {
        names(holder, reference, object)
    })
}

/// Objects by a name, in their order. It spares comparing each object with each other.
#[derive(Default)]
struct ByName<'a>(HashMap<&'a str, Vec<&'a Value>>);

impl<'a> ByName<'a> {
    fn add(&mut self, name: &'a str, object: &'a Value) {
        self.0.entry(name).or_default().push(object);
    }

    /// Files `holder` under each name in a part of it.
    fn add_mentions(&mut self, holder: &'a Value, part: &'a Value) {
        part.get("name")
            .into_iter()
            .for_each(|name| self.add(text(name), holder));
        match part {
            Value::Object(fields) => fields
                .values()
                .for_each(|inner| self.add_mentions(holder, inner)),
            Value::Array(items) => items
                .iter()
                .for_each(|inner| self.add_mentions(holder, inner)),
            _ => {}
        }
    }

    fn like(&self, object: &Value) -> &[&'a Value] {
        self.0.get(name(object)).map_or(&[], Vec::as_slice)
    }
}

fn is_template(object: &Value, holders: &[&Value]) -> bool {
    let kind = kind_of(object);
    let is_known = kind.group == BOOTSTRAP || kind.name.ends_with("MachineTemplate");
    let is_used = || {
        holders
            .iter()
            .filter(|holder| is_owner(holder))
            .any(|owner| {
                RefRole::ALL
                    .iter()
                    .any(|role| names(owner, role.of(owner), object))
            })
    };
    kind.name.ends_with("Template") && (is_known || is_used())
}

/// An error says which two templates cannot be told apart.
pub fn rename(objects: &[Value]) -> Result<Renamed, String> {
    let mut namesakes = ByName::default();
    let mut holders = ByName::default();
    for object in objects {
        namesakes.add(name(object), object);
        holders.add_mentions(object, &object["spec"]);
    }
    let templates = Vec::from_iter(
        (0..objects.len()).filter(|at| is_template(&objects[*at], holders.like(&objects[*at]))),
    );
    let mut renamed = Renamed {
        objects: objects.to_vec(),
        templates: templates
            .iter()
            .map(|at| (*at, name(&objects[*at]).to_owned()))
            .collect(),
        warnings: Vec::new(),
    };
    let mut names_after = NewNames::new();
    for &at in &templates {
        let template = &objects[at];
        let is_rival =
            |other: &&Value| title(other) == title(template) && other["spec"] != template["spec"];
        if namesakes.like(template).iter().any(is_rival) {
            return Err(format!(
                "{} is defined twice, with different content; give each a name of its own",
                title(template)
            ));
        }
        let owner = holders
            .like(template)
            .iter()
            .copied()
            .find(|holder| refers_to(holder, template));
        let stems = [
            Some(name(template))
                .filter(|stem| naming::is_valid(stem))
                .map(|_| naming::stem_of(template)),
            owner.map(name).filter(|stem| naming::is_valid(stem)),
        ];
        let new = naming::of_template(
            stems
                .into_iter()
                .flatten()
                .next()
                .unwrap_or(text(&template["kind"])),
            template,
        );
        if new == name(template) {
            continue;
        }
        let metadata = &mut renamed.objects[at]["metadata"];
        metadata["name"] = new.as_str().into();
        metadata
            .as_object_mut()
            .into_iter()
            .for_each(|fields| fields.retain(|key, _| !OF_THE_SERVER.contains(&key.as_str())));
        renamed.warnings.push(match owner {
            None => format!(
                "{} is now {new}, and nothing in these manifests refers to it; point its owner at that",
                title(template)
            ),
            Some(owner) if naming::stem_of(template) == name(template) => format!(
                "{} is now {new}; this first rename rolls the machines of {}, even if nothing else changed",
                title(template),
                title(owner)
            ),
            Some(owner) => format!(
                "{} has changed and is now {new}, which rolls the machines of {}",
                title(template),
                title(owner)
            ),
        });
        names_after
            .entry(name(template))
            .or_default()
            .push((template, new));
    }
    for (at, holder) in objects
        .iter()
        .enumerate()
        .filter(|(at, _)| templates.binary_search(at).is_err())
    {
        if let Some(spec) = renamed.objects[at].get_mut("spec") {
            repoint(spec, holder, &names_after);
        }
    }
    Ok(renamed)
}

/// The renamed templates, by their old names.
type NewNames<'a> = HashMap<&'a str, Vec<(&'a Value, String)>>;

fn repoint(value: &mut Value, holder: &Value, names_after: &NewNames<'_>) {
    let new = names_after
        .get(text(&value["name"]))
        .into_iter()
        .flatten()
        .find(|(template, _)| names(holder, value, template));
    match (value, new) {
        (Value::Object(reference), Some((_, new))) => {
            reference.retain(|key, _| !OF_THE_SERVER.contains(&key.as_str()));
            reference.insert("name".to_owned(), new.as_str().into());
        }
        (Value::Object(fields), None) => fields
            .values_mut()
            .for_each(|inner| repoint(inner, holder, names_after)),
        (Value::Array(items), _) => items
            .iter_mut()
            .for_each(|inner| repoint(inner, holder, names_after)),
        _ => {}
    }
}
