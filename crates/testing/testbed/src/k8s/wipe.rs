//! Returns a used cluster to the state of a new one, whatever a test has put in it.

use std::thread::sleep;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::api::{Api, ApiError};
use super::object::{items, key, label, name, namespace, text};

/// Beyond this, a new control plane is the quicker way.
const LIMIT: Duration = Duration::from_secs(15);
const NAMESPACES: &str = "namespaces";
const CRDS: &str = "customresourcedefinitions";
const STANDARD_NAMESPACES: [&str; 4] = ["default", "kube-node-lease", "kube-public", "kube-system"];
/// The API server keeps these by itself.
const SELF_KEPT: [&str; 5] = [
    "apiservices",
    "flowschemas",
    "ipaddresses",
    "prioritylevelconfigurations",
    "servicecidrs",
];

struct Resource {
    /// Such as `/apis/apps/v1`.
    root: String,
    plural: String,
}

/// Whether the cluster is as new.
pub(super) fn wipe(api: &Api) -> bool {
    let start = Instant::now();
    while start.elapsed() < LIMIT {
        if sweep(api).is_ok_and(|found| found == 0) {
            let is_untouched = |object: &Value| {
                let metadata = &object["metadata"];
                metadata["annotations"].is_null()
                    && metadata["labels"]
                        .as_object()
                        .is_some_and(|labels| labels.len() == 1)
            };
            return get(api, "/api/v1/namespaces")
                .is_ok_and(|list| items(&list["items"]).iter().all(is_untouched));
        }
        sleep(Duration::from_millis(50));
    }
    false
}

/// Deletes what tests made, and returns how much it found. What a deletion fails on, the next pass finds again.
fn sweep(api: &Api) -> Result<usize, ApiError> {
    let mut found = 0;
    let mut containers = Vec::new();
    for resource in resources(api)? {
        let list = get(
            api,
            &format!(
                "{}/{}?labelSelector=!kubernetes.io/bootstrapping",
                resource.root, resource.plural
            ),
        )?;
        for object in items(&list["items"])
            .iter()
            .filter(|object| !is_built_in(&resource.plural, object))
        {
            let path = match namespace(object) {
                None => format!("{}/{}/{}", resource.root, resource.plural, name(object)),
                Some(namespace) => format!(
                    "{}/namespaces/{namespace}/{}/{}",
                    resource.root,
                    resource.plural,
                    name(object)
                ),
            };
            if resource.plural == CRDS {
                containers.push(("DELETE", path, Value::Null));
                continue;
            }
            if !object["metadata"]["finalizers"].is_null() {
                _ = api.send("PATCH", &path, &json!({"metadata": {"finalizers": null}}));
            }
            _ = api.send(
                "DELETE",
                &path,
                &json!({"gracePeriodSeconds": 0, "propagationPolicy": "Background"}),
            );
            if resource.plural == NAMESPACES {
                // Its controller would wait five seconds first.
                let emptied = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name(object)}, "spec": {}});
                containers.push(("PUT", format!("{path}/finalize"), emptied));
            } else {
                found += 1;
            }
        }
    }
    // A namespace or a CRD that went first would leave its objects behind in etcd.
    for (method, path, body) in containers.iter().filter(|_| found == 0) {
        _ = api.send(method, path, body);
    }
    Ok(found + containers.len())
}

/// All that can be deleted. Admission comes first, as it could refuse the rest; then owners, before pods.
fn resources(api: &Api) -> Result<Vec<Resource>, ApiError> {
    let groups = get(api, "/apis")?;
    let versions = items(&groups["groups"])
        .iter()
        .map(|group| format!("/apis/{}", text(&group["preferredVersion"]["groupVersion"])));
    let mut roots = Vec::from_iter(versions.chain(["/api/v1".to_owned()]));
    roots.retain(|root| !root.starts_with("/apis/events.k8s.io/"));
    roots.sort_by_key(|root| !root.starts_with("/apis/admissionregistration."));
    let mut all = Vec::new();
    for root in roots {
        for resource in items(&get(api, &root)?["resources"]) {
            let plural = text(&resource["name"]);
            if items(&resource["verbs"])
                .iter()
                .any(|verb| verb == "delete")
                && !plural.contains('/')
                && !SELF_KEPT.contains(&plural)
            {
                all.push(Resource {
                    root: root.clone(),
                    plural: plural.to_owned(),
                });
            }
        }
    }
    Ok(all)
}

fn is_built_in(plural: &str, object: &Value) -> bool {
    match plural {
        NAMESPACES => STANDARD_NAMESPACES.contains(&name(object)),
        "serviceaccounts" => {
            name(object) == "default"
                && STANDARD_NAMESPACES.contains(&namespace(object).unwrap_or_default())
        }
        "services" => key(object) == "default/kubernetes",
        "priorityclasses" => name(object).starts_with("system-"),
        "leases" => label(object, "apiserver.kubernetes.io/identity").is_some(),
        "configmaps" => matches!(
            name(object),
            "extension-apiserver-authentication"
                | "kube-apiserver-legacy-service-account-token-tracking"
        ),
        _ => false,
    }
}

fn get(api: &Api, path: &str) -> Result<Value, ApiError> {
    api.send("GET", path, &Value::Null)
}
