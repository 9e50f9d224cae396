//! Reads common fields from objects in JSON.

use serde_json::Value;

/// A string, or "" for anything else.
pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// An array's items, or none for anything else.
pub fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// `metadata.name`.
pub fn name(object: &Value) -> &str {
    text(&object["metadata"]["name"])
}

/// `metadata.namespace`, if there is one.
pub fn namespace(object: &Value) -> Option<&str> {
    object["metadata"]["namespace"].as_str()
}

/// `metadata.uid`.
pub fn uid(object: &Value) -> &str {
    text(&object["metadata"]["uid"])
}

/// `namespace/name`, or `name` where there is no namespace.
pub fn key(object: &Value) -> String {
    match namespace(object) {
        Some(namespace) => format!("{namespace}/{}", name(object)),
        None => name(object).to_owned(),
    }
}

/// The etcd revision of an object or a list. One etcd holds all kinds, so it orders all changes.
pub fn revision(object: &Value) -> u64 {
    let version = text(&object["metadata"]["resourceVersion"]);
    version.parse().unwrap_or_default()
}

/// The value of a label.
pub fn label<'a>(object: &'a Value, key: &str) -> Option<&'a str> {
    object["metadata"]["labels"][key].as_str()
}

/// The value of an annotation.
pub fn annotation<'a>(object: &'a Value, key: &str) -> Option<&'a str> {
    object["metadata"]["annotations"][key].as_str()
}

/// The status of a condition: `True`, `False` or `Unknown`.
pub fn condition<'a>(object: &'a Value, kind: &str) -> Option<&'a str> {
    let conditions = items(&object["status"]["conditions"]);
    conditions.iter().find(|c| c["type"] == kind)?["status"].as_str()
}

/// Whether a node or pod is Ready and not being deleted.
pub fn is_ready(object: &Value) -> bool {
    condition(object, "Ready") == Some("True") && !is_deleting(object)
}

/// Whether deletion has begun.
pub fn is_deleting(object: &Value) -> bool {
    !object["metadata"]["deletionTimestamp"].is_null()
}

/// Whether a node is cordoned.
pub fn is_cordoned(node: &Value) -> bool {
    node["spec"]["unschedulable"] == true
}

/// The node that a pod is bound to.
pub fn node_of(pod: &Value) -> Option<&str> {
    pod["spec"]["nodeName"].as_str()
}

/// The owner reference of the object's controller.
pub fn controller(object: &Value) -> Option<&Value> {
    let owners = items(&object["metadata"]["ownerReferences"]);
    owners.iter().find(|owner| owner["controller"] == true)
}

/// The present time as Kubernetes writes it, in whole seconds.
pub fn now() -> String {
    format!("{:.0}", jiff::Timestamp::now())
}

/// Whether a budget's selector takes in a pod. An empty one takes all, an absent one none.
pub fn covers(budget: &Value, pod: &Value) -> bool {
    let selector = &budget["spec"]["selector"];
    let mut labels = selector["matchLabels"].as_object().into_iter().flatten();
    let holds = |expression: &Value| {
        let value = label(pod, text(&expression["key"]));
        let listed =
            value.is_some_and(|value| items(&expression["values"]).iter().any(|v| v == value));
        match text(&expression["operator"]) {
            "In" => listed,
            "NotIn" => !listed,
            "Exists" => value.is_some(),
            _ => value.is_none(),
        }
    };
    !selector.is_null()
        && namespace(budget) == namespace(pod)
        && labels.all(|(key, value)| label(pod, key) == value.as_str())
        && items(&selector["matchExpressions"]).iter().all(holds)
}
