//! What a set of EKS Anywhere's objects asks of each group of machines.

use remuda_model::api::Labels;
use remuda_model::fleet::HardwareAffinity;
use remuda_model::generation::digest;
use remuda_tinkerbell::workflow::image_in;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::json::{count, items, kind_of, name, text};
use crate::kinds::ANYWHERE_CLUSTER;

pub(super) const DATACENTER: &str = "TinkerbellDatacenterConfig";
pub(super) const MACHINE: &str = "TinkerbellMachineConfig";
pub(super) const TEMPLATE: &str = "TinkerbellTemplateConfig";
pub(super) const WORKERS: &str = "workerNodeGroupConfigurations";

/// Whether an object is EKS Anywhere's Cluster.
pub(super) fn is_cluster(object: &Value) -> bool {
    kind_of(object) == ANYWHERE_CLUSTER
}

/// The control plane, or a worker group.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct DesiredGroup {
    /// `None` for the control plane.
    pub group: Option<String>,
    /// `None` if an autoscaler owns it.
    pub count: Option<u32>,
    /// The fewest machines that an autoscaler may leave it.
    pub least: u32,
    pub surge: u32,
    /// Its binaries are swapped, and it is never reimaged.
    pub is_in_place: bool,
    /// The URL that reaches its workflow.
    pub image: Option<String>,
    /// Its `osImageURL`, which the controller checks even where a template has its own.
    pub(super) stated_image: Option<String>,
    pub(super) os_family: String,
    pub affinity: HardwareAffinity,
    pub version: String,
    /// By name: a value to compare and show, and whether a change to it replaces the machines.
    pub(super) fields: Vec<(&'static str, Value, bool)>,
}

impl DesiredGroup {
    /// Its selectors as the controller counts servers: each term's `matchLabels`, and none of its expressions.
    pub(super) fn selectors(&self) -> impl Iterator<Item = &Labels> {
        self.affinity
            .required
            .iter()
            .map(|term| &term.label_selector.match_labels)
            .filter(|labels| !labels.is_empty())
    }
}

/// Whether these labels have all of a selector's.
pub(super) fn selects(selector: &Labels, labels: &Labels) -> bool {
    selector
        .iter()
        .all(|(key, value)| labels.get(key) == Some(value))
}

/// A selector as kubectl takes it.
pub(super) fn spell(selector: &Labels) -> String {
    Vec::from_iter(selector.iter().map(|(key, value)| format!("{key}={value}"))).join(",")
}

/// A Cluster's worker groups, each with its name filled in.
pub(crate) fn named_workers(cluster: &Value) -> Vec<Value> {
    let named = |(at, group): (usize, &Value)| {
        let mut group = group.clone();
        if text(&group["name"]).is_empty() && group.is_object() {
            group["name"] = format!("md-{at}").into();
        }
        group
    };
    items(&cluster["spec"][WORKERS])
        .iter()
        .enumerate()
        .map(named)
        .collect()
}

/// What is asked of the control plane, and then of the workers.
pub(crate) fn desired_groups(objects: &[Value]) -> Vec<DesiredGroup> {
    let Some(cluster) = objects.iter().find(|object| is_cluster(object)) else {
        return Vec::new();
    };
    let spec_of = |kind: &str, reference: &Value| {
        let found = objects
            .iter()
            .find(|object| object["kind"] == kind && reference["name"] == name(object));
        found.map_or(&Value::Null, |object| &object["spec"])
    };
    let datacenter = spec_of(DATACENTER, &cluster["spec"]["datacenterRef"]);
    let desired = |fields: &Value, group: Option<String>| {
        let machine = spec_of(MACHINE, &fields["machineGroupRef"]);
        let template = Some(&spec_of(TEMPLATE, &machine["templateRef"])["template"])
            .filter(|template| template.is_object());
        let stated = [machine, datacenter]
            .into_iter()
            .map(|holder| text(&holder["osImageURL"]))
            .find(|url| !url.is_empty());
        let image = template
            .map_or(stated.map(str::to_owned), |template| {
                image_in(&template.to_string())
            })
            .filter(|url| !url.is_empty());
        let affinity = match &machine["hardwareSelector"] {
            Value::Object(labels) if !labels.is_empty() => {
                json!({"required": [{"labelSelector": {"matchLabels": labels}}]})
            }
            _ => machine["hardwareAffinity"].clone(),
        };
        let version = [fields, &cluster["spec"]]
            .into_iter()
            .find_map(|holder| holder["kubernetesVersion"].as_str());
        let strategy = &fields["upgradeRolloutStrategy"];
        let range = &fields["autoscalingConfiguration"];
        let limits =
            ["maxSurge", "maxUnavailable"].map(|key| count(&strategy["rollingUpdate"][key]));
        let surge = limits[0].unwrap_or(u32::from(limits[1].unwrap_or(0) == 0));
        let least = count(&range["minCount"]).unwrap_or(0);
        let count = count(&fields["count"])
            .or(Some(1))
            .filter(|_| range.is_null());
        let actions =
            template.map(|template| without(template, image.as_deref().unwrap_or_default()));
        // With no workers, EKS Anywhere leaves the control plane untainted. The first group thus rolls it.
        let is_alone =
            items(&cluster["spec"][WORKERS]).is_empty() && plain(&fields["taints"]).is_null();
        let compared = vec![
            ("kubernetesVersion", json!(version), true),
            ("install.template", json!(actions), true),
            ("hardwareAffinity", affinity.clone(), true),
            ("labels", plain(&fields["labels"]), true),
            (
                "taints",
                if is_alone {
                    json!([])
                } else {
                    plain(&fields["taints"])
                },
                true,
            ),
            (
                "size",
                count.map_or_else(|| plain(range), Value::from),
                false,
            ),
            (
                "rollout.type",
                json!(strategy["type"].as_str().unwrap_or("RollingUpdate")),
                false,
            ),
            ("rollout.maxSurge", json!(surge), false),
            (
                "rollout.maxUnavailable",
                json!(limits[1].unwrap_or(0)),
                false,
            ),
        ];
        DesiredGroup {
            group,
            count,
            least,
            surge,
            is_in_place: strategy["type"] == "InPlace",
            image,
            stated_image: stated.map(str::to_owned),
            os_family: text(&machine["osFamily"]).to_owned(),
            affinity: HardwareAffinity::deserialize(&affinity).unwrap_or_default(),
            version: version.unwrap_or_default().to_owned(),
            fields: compared,
        }
    };
    let workers = named_workers(cluster);
    let workers = workers
        .iter()
        .map(|group| desired(group, Some(text(&group["name"]).to_owned())));
    std::iter::once(desired(&cluster["spec"]["controlPlaneConfiguration"], None))
        .chain(workers)
        .collect()
}

/// A digest of a template apart from its image. Templates may hold credentials.
fn without(template: &Value, image: &str) -> String {
    format!(
        "sha256:{}",
        digest(
            plain(template).to_string().replace(image, "").as_bytes(),
            16
        )
    )
}

/// Without what is empty, as a trip through a controller may add or drop that.
pub(super) fn plain(value: &Value) -> Value {
    let kept = match value {
        Value::Object(fields) => fields
            .iter()
            .map(|(key, object)| (key.clone(), plain(object)))
            .filter(|(_, object)| !object.is_null())
            .collect(),
        Value::Array(items) => items.iter().map(plain).collect(),
        other => other.clone(),
    };
    if [json!({}), json!([]), json!("")].contains(&kept) {
        Value::Null
    } else {
        kept
    }
}
