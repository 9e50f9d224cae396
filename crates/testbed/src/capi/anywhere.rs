//! EKS Anywhere's controller: a KubeadmControlPlane, and a MachineDeployment for each worker group.

use serde_json::{Value, json};

use super::crds::{admit_updates, await_refusal, define};
use super::deployments::infrastructure_of;
use super::{CLUSTER, Management, Outcome, State};
use crate::object::{annotation, items, name, text};
use crate::{Api, Kind, build};

/// Where Cluster API's objects are. EKS Anywhere's own are in `default`.
const SYSTEM: &str = "eksa-system";
const CONTROLLER: &str = "eksa-controller-manager";
const TEMPLATE: &str = "TinkerbellMachineTemplate";
/// The release that rolls nothing for a new image alone.
pub const IGNORES_IMAGES: &str = "v0.18.0";

const fn kind(name: &'static str, plural: &'static str) -> Kind {
    Kind { api_version: "anywhere.eks.amazonaws.com/v1alpha1", name, plural, namespaced: true }
}

/// Its Cluster, and its datacenter, machine and template configs.
pub const KINDS: [Kind; 4] = [
    kind("Cluster", "clusters"),
    kind("TinkerbellDatacenterConfig", "tinkerbelldatacenterconfigs"),
    kind("TinkerbellMachineConfig", "tinkerbellmachineconfigs"),
    kind("TinkerbellTemplateConfig", "tinkerbelltemplateconfigs"),
];

/// Makes a cluster its own management cluster, with this release of EKS Anywhere and a file's objects.
pub fn install(api: &Api, release: &str, objects: &[Value]) -> Management {
    let management = define(api, "v1beta1", SYSTEM);
    api.define(&KINDS);
    management.create(&management.object("Cluster", CLUSTER, json!({"spec": {}})));
    let containers = json!([{"name": "manager", "image": format!("cluster-controller:{release}-eks-a-1")}]);
    api.create(&build::deployment(CONTROLLER, 0).namespace(SYSTEM).pod_spec("containers", containers).build());
    for object in objects {
        let kind = KINDS.iter().find(|it| object["kind"] == it.name).expect("one of EKS Anywhere's kinds");
        api.send("POST", &kind.collection(Some("default")), object).expect("create the object");
    }
    let kept = "object.spec.controlPlaneConfiguration.machineGroupRef == oldObject.spec.controlPlaneConfiguration.machineGroupRef";
    admit_updates(api, "anywhere", &KINDS[..1], kept, "machineGroupRef");
    let moved = json!({"spec": {"controlPlaneConfiguration": {"machineGroupRef": {"name": "probe"}}}});
    await_refusal(api, KINDS[0], &format!("default/{CLUSTER}"), &moved);
    management
}

impl State {
    /// The `spec` of one of its objects.
    fn config(&self, kind: Kind, reference: &Value) -> Value {
        let found = reference["name"].as_str().and_then(|it| self.management.api.get(kind, &format!("default/{it}")));
        found.unwrap_or_default()["spec"].take()
    }

    pub(super) fn reconcile_anywhere(&mut self) -> Outcome {
        let api = &self.management.api;
        let cluster = (self.management.namespace == SYSTEM).then(|| api.get(KINDS[0], &format!("default/{CLUSTER}")));
        let is_active = |it: &Value| annotation(it, "anywhere.eks.amazonaws.com/paused").is_none();
        let Some(cluster) = cluster.flatten().filter(is_active) else { return Ok(()) };
        let (spec, mut names) = (&cluster["spec"], Vec::new());
        self.reconcile_group(spec, &spec["controlPlaneConfiguration"], "KubeadmControlPlane", CLUSTER)?;
        for (at, group) in items(&spec["workerNodeGroupConfigurations"]).iter().enumerate() {
            names.push(format!("{CLUSTER}-{}", group["name"].as_str().unwrap_or(&format!("md-{at}"))));
            self.reconcile_group(spec, group, "MachineDeployment", &names[at])?;
        }
        let dropped = self.management.names("MachineDeployment").into_iter().filter(|it| !names.contains(it));
        dropped.for_each(|it| self.management.delete("MachineDeployment", &it));
        Ok(())
    }

    fn reconcile_group(&mut self, cluster: &Value, group: &Value, kind: &str, owner_name: &str) -> Outcome {
        let machine = self.config(KINDS[2], &group["machineGroupRef"]);
        let (datacenter, own) =
            (self.config(KINDS[1], &cluster["datacenterRef"]), self.config(KINDS[3], &machine["templateRef"]));
        // With a template, `osImageURL` reaches no workflow.
        let of_template = &own["template"]["tasks"][0]["actions"][0]["environment"]["IMG_URL"];
        let image =
            [of_template, &machine["osImageURL"], &datacenter["osImageURL"]].into_iter().find_map(Value::as_str);
        let image = image.ok_or("no image")?;

        let (management, owner) = (&self.management, self.management.get(kind, owner_name));
        let controller = management.api.get(Kind::DEPLOYMENT, &management.key(CONTROLLER)).unwrap_or_default();
        let current = owner.as_ref().and_then(|it| management.follow(infrastructure_of(it))).filter(|it| {
            text(&it["spec"]["template"]["spec"]["templateOverride"]).contains(image)
                || controller["spec"].to_string().contains(IGNORES_IMAGES)
        });
        self.serial += u32::from(current.is_none());
        let template = current.as_ref().map_or(format!("{owner_name}-{}", self.serial), |it| name(it).to_owned());
        if current.is_none() {
            let actions = format!("tasks:\n- actions:\n  - environment:\n      IMG_URL: {image}\n");
            let fields = json!({"spec": {"template": {"spec": {"templateOverride": actions}}}});
            management.try_create(&management.object(TEMPLATE, &template, fields))?;
        }
        let machine = json!({"infrastructureRef": management.reference(TEMPLATE, &template)});
        let spec = match kind {
            "MachineDeployment" => {
                json!({"replicas": group["count"], "clusterName": CLUSTER, "template": {"spec": machine}})
            }
            _ => json!({"replicas": group["count"], "machineTemplate": machine}),
        };
        match &owner {
            Some(owner) => management.update(owner, "/spec", spec),
            None => management.try_create(&management.object(kind, owner_name, json!({"spec": spec}))),
        }
    }
}
