//! Which action a request asks for, in any of AWS's protocols.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::aws::client::{Request, header};
use crate::form;

/// One call that the front saw.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Call {
    /// The signing name: `ec2`, `autoscaling`, `eks`, `iam`, `ssm`, `sts`.
    pub service: String,
    /// Such as `DescribeInstances`. An EKS call that is not known here is `METHOD /path`.
    pub action: String,
    /// As on the wire (`InstanceIds.member.1`). JSON is flattened alike (`Names.1`).
    pub params: BTreeMap<String, String>,
    /// The HTTP status of the answer.
    pub status: u16,
}

impl Call {
    /// The value of a parameter.
    pub fn param(&self, name: &str) -> Option<&str> {
        self.params.get(name).map(String::as_str)
    }

    /// Whether it asks for a change.
    pub fn is_write(&self) -> bool {
        let reads = ["Describe", "List", "Get", "GET ", "Simulate"];
        !reads.iter().any(|verb| self.action.starts_with(verb))
            && self.param("DryRun") != Some("true")
    }

    pub(super) fn read(request: &Request) -> Self {
        let scope = header(&request.headers, "authorization").unwrap_or_default();
        let service = scope.split('/').nth(3).unwrap_or_default().to_owned();
        let (path, query) = request.path.split_once('?').unwrap_or((&request.path, ""));
        let mut params: BTreeMap<_, _> = form::decode(query).collect();
        match serde_json::from_str(&request.body) {
            Ok(json) => flatten("", &json, &mut params),
            Err(_) => params.extend(form::decode(&request.body)),
        }
        let target =
            header(&request.headers, "x-amz-target").and_then(|target| target.rsplit('.').next());
        let action = (target
            .map(str::to_owned)
            .or_else(|| params.remove("Action")))
        .unwrap_or_else(|| eks_action(&request.method, path, &mut params));
        Self {
            service,
            action,
            params,
            status: 0,
        }
    }
}

fn eks_action(method: &str, path: &str, params: &mut BTreeMap<String, String>) -> String {
    let segments: Vec<_> = path.trim_matches('/').split('/').collect();
    for (name, value) in [
        ("clusterName", segments.get(1)),
        ("resourceName", segments.get(3)),
    ] {
        params.extend(value.map(|value| (name.to_owned(), (*value).to_owned())));
    }
    let action = match (method, segments.as_slice()) {
        ("GET", ["clusters"]) => "ListClusters",
        ("POST", ["clusters"]) => "CreateCluster",
        ("GET", ["clusters", _]) => "DescribeCluster",
        ("GET", ["clusters", _, "node-groups"]) => "ListNodegroups",
        ("POST", ["clusters", _, "node-groups"]) => "CreateNodegroup",
        ("GET", ["clusters", _, "node-groups", _]) => "DescribeNodegroup",
        ("DELETE", ["clusters", _, "node-groups", _]) => "DeleteNodegroup",
        ("POST", ["clusters", _, "node-groups", _, "update-config"]) => "UpdateNodegroupConfig",
        ("POST", ["clusters", _, "node-groups", _, "update-version"]) => "UpdateNodegroupVersion",
        ("GET", ["clusters", _, "updates", _]) => "DescribeUpdate",
        ("POST", ["tags", _]) => "TagResource",
        ("DELETE", ["tags", _]) => "UntagResource",
        ("GET", ["clusters", _, "access-entries"]) => "ListAccessEntries",
        ("POST", ["clusters", _, "access-entries"]) => "CreateAccessEntry",
        ("GET", ["clusters", _, "access-entries", _]) => "DescribeAccessEntry",
        ("DELETE", ["clusters", _, "access-entries", _]) => "DeleteAccessEntry",
        _ => return format!("{method} {path}"),
    };
    action.to_owned()
}

fn flatten(name: &str, value: &Value, into: &mut BTreeMap<String, String>) {
    let mut nest =
        |key: &str, value| flatten(format!("{name}.{key}").trim_start_matches('.'), value, into);
    match value {
        Value::Object(fields) => fields.iter().for_each(|(key, value)| nest(key, value)),
        Value::Array(items) => (1..)
            .zip(items)
            .for_each(|(n, item)| nest(&n.to_string(), item)),
        Value::String(text) => drop(into.insert(name.to_owned(), text.clone())),
        other => drop(into.insert(name.to_owned(), other.to_string())),
    }
}
