//! What the API server makes of a Fleet resource, given the rendered definition.

use std::fs;
use std::path::Path;

use remuda_conformance::PROVIDERS;
use remuda_testbed::object::items;
use remuda_testbed::{Api, ControlPlane};
use serde_json::{Value, json};

use super::{install, kubectl, succeed};
use crate::run::remuda;

const FLEETS: &str = "/apis/remuda.dev/v1/fleets?dryRun=All&fieldValidation=Strict";

fn admit(api: &Api, spec: &Value) -> Result<Value, String> {
    let fleet = json!({"apiVersion": "remuda.dev/v1", "kind": "Fleet", "metadata": {"name": "shop"}, "spec": spec});
    api.send("POST", FLEETS, &fleet)
        .map(|mut stored| stored["spec"].take())
        .map_err(|error| error.message)
}

/// The forms that the file's JSON Schema allows for a value.
fn forms(schema: &Value) -> Vec<&Value> {
    schema["anyOf"]
        .as_array()
        .map_or_else(|| vec![schema], |forms| forms.iter().collect())
}

fn allows(form: &Value, kind: &str) -> bool {
    form["type"] == kind || items(&form["type"]).contains(&json!(kind))
}

/// A record with only its required fields.
fn least(record: &Value) -> Value {
    let required = items(&record["required"]).iter().filter_map(Value::as_str);
    required
        .map(|name| (name, good(forms(&record["properties"][name])[0]).remove(0)))
        .collect()
}

/// Every choice, example and bound of a form.
fn good(form: &Value) -> Vec<Value> {
    match form["enum"].as_array().or(form["examples"].as_array()) {
        Some(listed) => listed.clone(),
        None if allows(form, "boolean") => vec![json!(true), json!(false)],
        None if allows(form, "integer") => vec![form["minimum"].clone(), form["maximum"].clone()],
        None if allows(form, "array") => vec![json!([])],
        None if form.get("propertyNames").is_some() => {
            vec![json!({"a": form["additionalProperties"]["examples"][0]})]
        }
        None if form.get("properties").is_some() => vec![least(form)],
        None => vec![json!({"any": {"thing": [1]}})],
    }
}

fn bad(form: &Value) -> Vec<Value> {
    let mut bad = vec![if allows(form, "array") {
        json!({})
    } else {
        json!([])
    }];
    bad.extend(
        form["maximum"]
            .as_i64()
            .into_iter()
            .flat_map(|max| [json!(max + 1), json!(1.5), json!("3")]),
    );
    bad.extend(form["minimum"].as_i64().map(|min| json!(min - 1)));
    bad.extend(form.get("enum").map(|_| json!("other")));
    bad.extend(
        [json!("yes"), json!(1)]
            .into_iter()
            .filter(|_| form["type"] == "boolean"),
    );
    if form["additionalProperties"] == false {
        let mut record = least(form);
        record["surplus"] = json!(1);
        bad.push(record);
    }
    for name in items(&form["required"]).iter().filter_map(Value::as_str) {
        let mut record = least(form);
        record.as_object_mut().unwrap().remove(name);
        bad.push(record);
    }
    bad
}

/// Tries each good and bad value of each field. `wrap` builds the least spec around one. Returns how many it tried.
fn try_all(api: &Api, schema: &Value, wrap: &dyn Fn(Value) -> Value) -> usize {
    let mut tried = 0;
    for form in forms(schema) {
        for spec in good(form).into_iter().map(wrap) {
            assert_eq!(admit(api, &spec), Ok(spec));
            tried += 1;
        }
        for spec in bad(form).into_iter().map(wrap) {
            assert!(admit(api, &spec).is_err(), "{spec}");
            tried += 1;
        }
        // The defaults have a pool's fields.
        for (name, inner) in form["properties"]
            .as_object()
            .into_iter()
            .flatten()
            .filter(|property| property.0 != "defaults")
        {
            tried += try_all(api, inner, &|value| {
                let mut record = least(form);
                record[name] = value;
                wrap(record)
            });
        }
        tried += form
            .get("items")
            .map_or(0, |item| try_all(api, item, &|value| wrap(json!([value]))));
    }
    tried
}

#[test]
fn the_definition_refuses_what_its_schema_can_tell_and_keeps_all_of_a_valid_fleet() {
    let plane = ControlPlane::start();
    install(&plane, "operator --crd-only");
    let api = plane.api();
    let schema = remuda_config::schema(&PROVIDERS);
    assert!(try_all(api, &schema["properties"]["spec"], &|spec| spec) > 400);

    for (fields, words) in [
        (
            json!({"size": -1}),
            "size in body should be greater than or equal to 0",
        ),
        (json!({"backend": "gke"}), "Unsupported value: \"gke\""),
        (json!({"lables": {}}), "lables\""),
        (json!({"disk": {"sizeGib": 80}}), "disk.sizeGib\""),
        (json!({"spot": {"onDemandBse": 1}}), "spot"),
        (
            json!({"subnets": ["sg-0a"]}),
            "subnets[0] in body should match",
        ),
        (
            json!({"labels": {"a": "b c"}}),
            "labels.a in body should match",
        ),
        (json!({"taints": ["a=b"]}), "taints[0] in body should match"),
        (
            json!({"rollout": {"maxSurge": -1}}),
            "maxSurge in body should be greater",
        ),
        (
            json!({"rollout": {"soak": "5 minutes"}}),
            "soak in body should match",
        ),
    ] {
        let mut pool = fields.clone();
        pool["name"] = "a".into();
        for spec in [
            json!({"pools": [pool]}),
            json!({"pools": [], "defaults": fields}),
        ] {
            let refusal = admit(api, &spec).unwrap_err();
            assert!(refusal.contains(words), "{refusal}");
        }
    }
    let spellings = json!({"kubernetesVersion": 1.34, "pools": [{
        "name": "a", "labels": {"a": 1, "b": true, "c": "", "d": null}, "capacity": {"cpu": 3.5}, "hourlyPrice": 0.25,
        "rollout": {"maxSurge": 2, "soak": 0, "joinTimeout": "1h30m"}, "launchTemplate": {"id": "lt-0a", "version": 3},
        "taints": [{"key": "a", "value": null, "effect": "NoSchedule"}], "bootstrap": {"before": null},
    }]});
    assert_eq!(admit(api, &spellings), Ok(spellings));

    let repository = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
    let examples = ["autoscaled", "racks", "storefront", "windows"]
        .map(|text| format!("examples/{text}.yaml"));
    let released = ["fleet", "cluster-api", "adoption"]
        .map(|text| format!("crates/remuda/tests/commands/stored/v1-{text}.yaml"));
    for file in examples.iter().chain(&released) {
        fs::copy(repository.join(file), plane.dir().join("fleet.yaml")).unwrap();
        let stored = kubectl(
            &plane,
            "apply --server-side --dry-run=server --validate=strict -o yaml -f fleet.yaml",
        );
        fs::write(plane.dir().join("stored.yaml"), stored).unwrap();
        let [written, stored] = ["fleet", "stored"].map(|text| {
            let printed = succeed(&mut remuda(&plane, &format!("import -f {text}.yaml")));
            printed.split_once("\nspec:").unwrap().1.to_owned()
        });
        assert_eq!(stored, written, "{file}");
    }
}
