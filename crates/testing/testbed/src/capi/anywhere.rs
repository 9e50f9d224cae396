//! EKS Anywhere's controller: a KubeadmControlPlane, and a MachineDeployment for each worker group.
//!
//! Like the real one, it wakes for its Cluster and its datacenter and machine configs, but not for a template.

mod real;

use serde_json::{Value, json};

use super::crds::{admit_updates, await_refusal, define};
use super::deployments::infrastructure_of;
use super::{CLUSTER, Management, Outcome, State};
use crate::object::{annotation, condition, items, label, name, namespace, revision, text};
use crate::tinkerbell::{BMC, OWNER};
use crate::{Api, Kind, build};
pub use real::Controller;

/// Where Cluster API's objects are. EKS Anywhere's own are in `default`.
pub const SYSTEM: &str = "eksa-system";
const PAUSED: &str = "anywhere.eks.amazonaws.com/paused";
const CONTROLLER: &str = "eksa-controller-manager";
const TEMPLATE: &str = "TinkerbellMachineTemplate";
/// On Cluster API's Cluster: the revisions of the objects that the controller last woke for.
const WOKE_FOR: &str = "testbed.remuda.dev/woke-for";
/// The release that rolls nothing for a new image alone.
pub const IGNORES_IMAGES: &str = "v0.18.0";

const fn kind(name: &'static str, plural: &'static str) -> Kind {
    Kind {
        api_version: "anywhere.eks.amazonaws.com/v1alpha1",
        name,
        plural,
        namespaced: true,
    }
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
    api.define(&[&KINDS[..], &[BMC]].concat());
    management.create(&management.object("Cluster", CLUSTER, json!({"spec": {}})));
    let containers =
        json!([{"name": "manager", "image": format!("cluster-controller:{release}-eks-a-1")}]);
    api.create(
        &build::deployment(CONTROLLER, 0)
            .namespace(SYSTEM)
            .pod_spec("containers", containers)
            .build(),
    );
    for (kind, object) in objects.iter().map(as_its_tool_sends) {
        api.send("POST", &kind.collection(Some("default")), &object)
            .expect("create the object");
    }
    stand_in_for_webhooks(api, release);
    management
}

fn as_its_tool_sends(object: &Value) -> (Kind, Value) {
    let kind = KINDS
        .into_iter()
        .find(|kind| object["kind"] == kind.name)
        .expect("one of EKS Anywhere's kinds");
    let mut object = object.clone();
    object
        .pointer_mut("/spec/template")
        .into_iter()
        .for_each(|object| object["id"] = "".into());
    (kind, object)
}

/// The rules of updates. A pause lifts the one on labels and taints, and a selector is immutable before v0.25.
fn stand_in_for_webhooks(api: &Api, release: &str) {
    let plane = |object: &str| format!("{object}.spec.controlPlaneConfiguration");
    let workers =
        |object: &str| format!("{object}.spec.?workerNodeGroupConfigurations.orValue([])");
    let alike = |new: &str, old: &str| {
        format!("{new}.?labels == {old}.?labels && {new}.?taints == {old}.?taints")
    };
    let ([new_plane, old_plane], [new, old]) = (
        ["object", "oldObject"].map(plane),
        ["object", "oldObject"].map(workers),
    );
    let frozen = format!(
        "oldObject.metadata.?annotations[?'{PAUSED}'].orValue('') == 'true' || {} && {new}.all(n, {old}.all(o, \
         n.?name.orValue('md-0') != o.?name.orValue('md-0') || {}))",
        alike(&new_plane, &old_plane),
        alike("n", "o")
    );
    let [to, from] = ["object", "oldObject"]
        .map(|text| format!("int({text}.spec.kubernetesVersion.split('.')[1])"));
    let sized = format!(
        "{to} == {from} || {new_plane}.count == {old_plane}.count && {new}.map(it, it.count) == {old}.map(it, it.count)"
    );
    admit_updates(
        api,
        "anywhere-frozen",
        &KINDS[..1],
        &frozen,
        "labels and taints",
    );
    admit_updates(
        api,
        "anywhere-sized",
        &KINDS[..1],
        &sized,
        "count in an upgrade",
    );
    // Its CRD requires this field, which files leave out.
    admit_updates(
        api,
        "anywhere-id",
        &KINDS[3..],
        "has(object.spec.template.id)",
        "template.id",
    );
    if release < "v0.25" {
        let kept = "object.spec.?hardwareSelector == oldObject.spec.?hardwareSelector";
        admit_updates(
            api,
            "anywhere-selector",
            &KINDS[2..3],
            kept,
            "hardwareSelector",
        );
    }
    admit_updates(
        api,
        "anywhere-skew",
        &KINDS[..1],
        &format!("{to} - {from} in [0, 1]"),
        "kubernetesVersion but for one minor",
    );
    await_refusal(
        api,
        KINDS[0],
        &format!("default/{CLUSTER}"),
        &json!({"spec": {"kubernetesVersion": "1.99"}}),
    );
}

impl State {
    /// The `spec` of one of its objects.
    fn config(&self, kind: Kind, reference: &Value) -> Value {
        let found = reference["name"]
            .as_str()
            .and_then(|name| self.management.api.get(kind, &format!("default/{name}")));
        found.unwrap_or_default()["spec"].take()
    }

    pub(super) fn reconcile_anywhere(&mut self) -> Outcome {
        let api = &self.management.api;
        let is_installed = self.management.namespace == SYSTEM
            && api
                .get(Kind::DEPLOYMENT, &self.management.key(CONTROLLER))
                .is_some();
        let cluster = is_installed.then(|| api.get(KINDS[0], &format!("default/{CLUSTER}")));
        let is_active = |object: &Value| annotation(object, PAUSED) != Some("true");
        let Some(cluster) = cluster.flatten().filter(is_active) else {
            return Ok(());
        };
        let configs = KINDS[1..3].iter().flat_map(|kind| api.list(*kind));
        let configs = Vec::from_iter(configs.map(|config| revision(&config)));
        let seen = |cluster: &Value| json!([revision(cluster), configs]).to_string();
        let mut watched = seen(&cluster);
        if self
            .management
            .get("Cluster", CLUSTER)
            .is_some_and(|management| annotation(&management, WOKE_FOR) == Some(&watched))
        {
            return Ok(());
        }
        let objection = self.objection(&cluster["spec"]);
        // A needless write would wake it again.
        if cluster["status"]["failureMessage"] != json!(objection) {
            let status = json!({"status": {"failureMessage": objection}});
            self.management
                .api
                .patch(KINDS[0], &format!("default/{CLUSTER}"), &status);
        }
        if objection.is_none() {
            let children = KINDS[1..]
                .iter()
                .flat_map(|kind| self.management.api.list(*kind));
            let generation: i64 = children
                .filter_map(|children| children["metadata"]["generation"].as_i64())
                .sum();
            self.reconcile_groups(&cluster["spec"])?;
            if cluster["status"]["childrenReconciledGeneration"] != generation {
                // Its own write does not wake it. Another's makes this one fail, so that it looks again.
                let unchanged = json!({"resourceVersion": cluster["metadata"]["resourceVersion"]});
                let patch = json!({"metadata": unchanged, "status": {"childrenReconciledGeneration": generation}});
                let path = KINDS[0].path(&format!("default/{CLUSTER}"));
                let Ok(written) = self.management.api.send("PATCH", &path, &patch) else {
                    return Ok(());
                };
                watched = seen(&written);
            }
            self.management.patch(
                "Cluster",
                CLUSTER,
                &json!({"metadata": {"annotations": {WOKE_FOR: watched}}}),
            );
        }
        Ok(())
    }

    /// The checks that it makes after the write. It tries again until they pass.
    fn objection(&self, cluster: &Value) -> Option<&'static str> {
        let groups = items(&cluster["workerNodeGroupConfigurations"])
            .iter()
            .chain([&cluster["controlPlaneConfiguration"]]);
        let machines =
            Vec::from_iter(groups.map(|group| self.config(KINDS[2], &group["machineGroupRef"])));
        let shared = self.config(KINDS[1], &cluster["datacenterRef"]);
        let lacks_version = |machine: &Value| {
            [machine, &shared].iter().all(|object| {
                !text(&object["osImageURL"]).contains(text(&cluster["kubernetesVersion"]))
            })
        };
        let own = |all: Vec<Value>| {
            all.into_iter()
                .filter(|object| namespace(object) == Some(SYSTEM))
        };
        let is_selected_twice = |hardware: Value| {
            let has = |(key, value): (&String, &Value)| label(&hardware, key) == value.as_str();
            let selectors = machines
                .iter()
                .filter_map(|machine| machine["hardwareSelector"].as_object());
            let matching = Vec::from_iter(selectors.filter(|selectors| selectors.iter().all(has)));
            label(&hardware, OWNER).is_none()
                && matching.iter().any(|fields| *fields != matching[0])
        };
        let is_down = |bmc: Value| {
            condition(&bmc, "Contactable") == Some("False")
                && label(&bmc, "bmc.tinkerbell.org/skip-contact-check").is_none()
        };
        let checks = [
            (
                machines.iter().any(lacks_version),
                "an image's URL lacks the version",
            ),
            (
                own(self.management.list("Hardware")).any(is_selected_twice),
                "a server matches two selectors",
            ),
            (
                own(self.management.api.list(BMC)).any(is_down),
                "a BMC is not contactable",
            ),
        ];
        checks
            .into_iter()
            .find_map(|(fails, message)| fails.then_some(message))
    }

    fn reconcile_groups(&mut self, spec: &Value) -> Outcome {
        let mut names = Vec::new();
        self.reconcile_group(
            spec,
            &spec["controlPlaneConfiguration"],
            "KubeadmControlPlane",
            CLUSTER,
        )?;
        for (at, group) in items(&spec["workerNodeGroupConfigurations"])
            .iter()
            .enumerate()
        {
            names.push(format!(
                "{CLUSTER}-{}",
                group["name"].as_str().unwrap_or(&format!("md-{at}"))
            ));
            self.reconcile_group(spec, group, "MachineDeployment", &names[at])?;
        }
        let dropped = self
            .management
            .names("MachineDeployment")
            .into_iter()
            .filter(|name| !names.contains(name));
        dropped.for_each(|text| self.management.delete("MachineDeployment", &text));
        Ok(())
    }

    fn reconcile_group(
        &mut self,
        cluster: &Value,
        group: &Value,
        kind: &str,
        owner_name: &str,
    ) -> Outcome {
        let machine = self.config(KINDS[2], &group["machineGroupRef"]);
        let datacenter = self.config(KINDS[1], &cluster["datacenterRef"]);
        let own = self.config(KINDS[3], &machine["templateRef"]);
        // With a template, `osImageURL` reaches no workflow.
        let of_template = &own["template"]["tasks"][0]["actions"][0]["environment"]["IMG_URL"];
        let image = [
            of_template,
            &machine["osImageURL"],
            &datacenter["osImageURL"],
        ]
        .into_iter()
        .find_map(Value::as_str);
        let image = image.ok_or("no image")?;

        let management = &self.management;
        let owner = self.management.get(kind, owner_name);
        let controller = management
            .api
            .get(Kind::DEPLOYMENT, &management.key(CONTROLLER))
            .unwrap_or_default();
        // The timeout stands for all else that a template holds.
        let timeout = format!(
            "global_timeout: {}\n",
            own["template"]["global_timeout"].as_u64().unwrap_or(6000)
        );
        let current = owner
            .as_ref()
            .and_then(|owner| management.follow(infrastructure_of(owner)))
            .filter(|object| {
                let actions = text(&object["spec"]["template"]["spec"]["templateOverride"]);
                actions.contains(image) && actions.contains(&timeout)
                    || controller["spec"].to_string().contains(IGNORES_IMAGES)
            });
        self.serial += u32::from(current.is_none());
        let template = current
            .as_ref()
            .map_or(format!("{owner_name}-{}", self.serial), |object| {
                name(object).to_owned()
            });
        if current.is_none() {
            let actions =
                format!("{timeout}tasks:\n- actions:\n  - environment:\n      IMG_URL: {image}\n");
            let fields =
                json!({"templateOverride": actions, "bootOptions": {"bootMode": "netboot"}});
            let fields = json!({"spec": {"template": {"spec": fields}}});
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
            None => {
                management.try_create(&management.object(kind, owner_name, json!({"spec": spec})))
            }
        }
    }
}
