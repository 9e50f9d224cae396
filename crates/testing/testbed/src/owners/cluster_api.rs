//! Cluster API with the strategy OnDelete, over an infrastructure that exists on paper alone.
//!
//! As the real controllers do, the stand-in shrinks an old MachineSet of its own accord when the sizes add up to too
//! many. Where they may pick any Machine to delete, it picks the newest.

use serde_json::{Value, json};

use super::{FINALIZER, Owners, Write, all, run, set, terminate};
use crate::capi::{CLUSTER, NAMESPACE, kind};
use crate::object::{annotation, is_deleting, label, name, revision, text};
use crate::upstream::Program;
use crate::{Api, ControlPlane, Kind, PATIENCE, build, wait_until};

/// The name of the MachineDeployment.
pub const DEPLOYMENT: &str = "workers";
const VERSION: &str = "v1beta2";
const INFRASTRUCTURE: &str = "infrastructure.cluster.x-k8s.io";
const SET_NAME: &str = "cluster.x-k8s.io/set-name";
/// How many Machines the stand-in has made for a MachineSet.
const MADE: &str = "testbed.remuda.dev/made";

const fn paper(api_version: &'static str, name: &'static str, plural: &'static str) -> Kind {
    Kind {
        api_version,
        name,
        plural,
        namespaced: true,
    }
}

const MACHINE: Kind = paper(
    "infrastructure.cluster.x-k8s.io/v1",
    "PaperMachine",
    "papermachines",
);
const TEMPLATE: Kind = paper(
    MACHINE.api_version,
    "PaperMachineTemplate",
    "papermachinetemplates",
);
const PLANE: Kind = paper(
    "controlplane.cluster.x-k8s.io/v1",
    "PaperControlPlane",
    "papercontrolplanes",
);

/// One of Cluster API's own kinds.
pub fn core(name: &str) -> Kind {
    kind(name, VERSION)
}

fn object(kind: Kind, name: &str, mut fields: Value) -> Value {
    (fields["apiVersion"], fields["kind"]) = (kind.api_version.into(), kind.name.into());
    (fields["metadata"]["name"], fields["metadata"]["namespace"]) = (name.into(), NAMESPACE.into());
    fields["metadata"]["labels"]["cluster.x-k8s.io/cluster-name"] = CLUSTER.into();
    fields
}

fn create(api: &Api, kind: Kind, object: &Value) {
    let made = api.send("POST", &kind.collection(Some(NAMESPACE)), object);
    made.unwrap_or_else(|error| panic!("cannot create a {}: {error}", kind.name));
}

pub fn deployment(size: usize) -> Value {
    let machine = json!({
        "clusterName": CLUSTER, "bootstrap": {"dataSecretName": "none"},
        "infrastructureRef": {"apiGroup": INFRASTRUCTURE, "kind": TEMPLATE.name, "name": "old"},
    });
    let spec = json!({
        "clusterName": CLUSTER, "replicas": size, "selector": {}, "template": {"spec": machine},
        "rollout": {"strategy": {"type": "OnDelete"}},
    });
    object(core("MachineDeployment"), DEPLOYMENT, json!({"spec": spec}))
}

/// The patch of the MachineDeployment that outdates its Machines.
pub fn new_edition() -> Value {
    json!({"spec": {"template": {"spec": {"infrastructureRef": {"name": "new"}}}}})
}

/// Starts the stand-in, with a MachineDeployment of so many nodes.
pub fn stand_in(api: &Api, size: usize) -> Owners {
    let mut kinds = Vec::from(["MachineDeployment", "MachineSet", "Machine"].map(core));
    api.namespace(NAMESPACE);
    api.define(&kinds);
    kinds.push(Kind::NODE);
    let owners = run(api, kinds, reconcile, None);
    populate(api, size);
    owners
}

/// The same with `$REMUDA_CLUSTER_API`. The cluster manages itself.
pub fn real(plane: &ControlPlane, size: usize) -> Owners {
    let api = plane.api();
    api.namespace(NAMESPACE);
    api.define(&[MACHINE, TEMPLATE, PLANE]);
    for kind in [MACHINE, TEMPLATE, PLANE] {
        let group = kind.api_version.trim_end_matches("/v1");
        let path = format!(
            "/apis/apiextensions.k8s.io/v1/customresourcedefinitions/{}.{group}",
            kind.plural
        );
        let contract = json!({"metadata": {"labels": {"cluster.x-k8s.io/v1beta2": "v1"}}});
        api.send("PATCH", &path, &contract).expect("label a CRD");
    }
    let running = Program::new("REMUDA_CLUSTER_API", plane)
        .install()
        .start_manager(&[], &[]);
    let view = plane
        .kubectl()
        .args(["config", "view", "--raw", "--flatten"])
        .output();
    let kubeconfig = view.expect("run kubectl").stdout;
    let secret = json!({"stringData": {"value": String::from_utf8_lossy(&kubeconfig)}});
    let secrets = paper("v1", "Secret", "secrets");
    create(
        api,
        secrets,
        &object(secrets, &format!("{CLUSTER}-kubeconfig"), secret),
    );
    let status = json!({"externalManagedControlPlane": true, "initialization": {"controlPlaneInitialized": true}});
    let spec = json!({"controlPlaneEndpoint": {"host": "127.0.0.1", "port": 1}});
    create(
        api,
        PLANE,
        &object(PLANE, CLUSTER, json!({"spec": spec, "status": status})),
    );
    for edition in ["old", "new"] {
        let template = json!({"spec": {"template": {"spec": {"edition": edition}}}});
        create(api, TEMPLATE, &object(TEMPLATE, edition, template));
    }
    let reference =
        json!({"apiGroup": "controlplane.cluster.x-k8s.io", "kind": PLANE.name, "name": CLUSTER});
    let cluster = json!({"spec": {"controlPlaneRef": reference}});
    create(
        api,
        core("Cluster"),
        &object(core("Cluster"), CLUSTER, cluster),
    );
    let owners = run(api, vec![MACHINE, Kind::NODE], provide, Some(running));
    populate(api, size);
    owners
}

fn populate(api: &Api, size: usize) {
    create(api, core("MachineDeployment"), &deployment(size));
    api.wait_for_ready_nodes("edition=old", size);
    wait_until("the Machines have their nodes", PATIENCE, || {
        api.list(core("Machine"))
            .iter()
            .all(|machine| machine["status"]["nodeRef"].is_object())
    });
}

fn node(name: &str, edition: &str) -> Value {
    let node = build::node(name).provider_id(&format!("paper://{name}"));
    node.label("tier", "web").label("edition", edition).build()
}

/// The infrastructure provider. Cluster API itself deletes a Machine's Node.
fn provide(objects: &[Value]) -> Vec<Write> {
    let due = all(objects, MACHINE.name).filter(|machine| machine["spec"]["providerID"].is_null());
    let launch = |machine: &Value| {
        let node = node(name(machine), text(&machine["spec"]["edition"]));
        let spec = json!({"providerID": node["spec"]["providerID"]});
        let patch = json!({"spec": spec, "status": {"initialization": {"provisioned": true}}});
        [Write::Create(node), Write::Merge(machine.clone(), patch)]
    };
    due.flat_map(launch).collect()
}

fn is_paused(object: &Value) -> bool {
    annotation(object, "cluster.x-k8s.io/paused").is_some()
}

fn replicas(object: &Value) -> usize {
    object["spec"]["replicas"].as_u64().unwrap_or(0) as usize
}

fn edition(spec: &Value) -> &str {
    text(&spec["infrastructureRef"]["name"])
}

fn live<'a>(objects: &'a [Value], set: &Value) -> Vec<&'a Value> {
    let is_in =
        |machine: &&Value| label(machine, SET_NAME) == Some(name(set)) && !is_deleting(machine);
    all(objects, "Machine").filter(is_in).collect()
}

pub fn reconcile(objects: &[Value]) -> Vec<Write> {
    let Some(deployment) = all(objects, "MachineDeployment").next() else {
        return Vec::new();
    };
    let mut writes =
        Vec::from_iter(all(objects, "Machine").filter_map(|machine| advance(objects, machine)));
    for set in all(objects, "MachineSet").filter(|set| !is_paused(set)) {
        writes.extend(fill(
            objects,
            set,
            set["spec"]["template"] == deployment["spec"]["template"],
        ));
    }
    writes.extend(divide(objects, deployment).filter(|_| !is_paused(deployment)));
    writes
}

/// Shares the MachineDeployment's size out among its sets.
fn divide(objects: &[Value], deployment: &Value) -> Option<Write> {
    let template = &deployment["spec"]["template"];
    let (new, old): (Vec<_>, Vec<_>) =
        all(objects, "MachineSet").partition(|set| set["spec"]["template"] == *template);
    let Some(new) = new.first() else {
        let labels = json!({"cluster.x-k8s.io/deployment-name": DEPLOYMENT});
        let fields =
            json!({"metadata": {"labels": labels}, "spec": {"replicas": 0, "template": template}});
        let name = format!("{DEPLOYMENT}-{}", edition(&template["spec"]));
        return Some(Write::Create(object(core("MachineSet"), &name, fields)));
    };
    let wanted = replicas(deployment);
    let total = replicas(new) + old.iter().map(|set| replicas(set)).sum::<usize>();
    let resize = |object: &Value, size: usize| set(object, &["spec", "replicas"], size.into());
    let shrink = |set: &&Value| {
        let size = replicas(set).saturating_sub(total.saturating_sub(wanted));
        resize(set, size.min(live(objects, set).len()))
    };
    resize(
        new,
        (replicas(new) + wanted.saturating_sub(total)).min(wanted),
    )
    .or_else(|| old.iter().find_map(shrink))
}

fn fill(objects: &[Value], owner: &Value, may_create: bool) -> Vec<Write> {
    let live = live(objects, owner);
    if live.len() > replicas(owner) {
        let rank = |machine: &&&Value| {
            (
                annotation(machine, "cluster.x-k8s.io/delete-machine").is_some(),
                revision(machine),
            )
        };
        return Vec::from_iter(
            live.iter()
                .max_by_key(rank)
                .map(|machine| Write::Delete((*machine).clone())),
        );
    }
    if live.len() == replicas(owner) || !may_create {
        return Vec::new();
    }
    let number = annotation(owner, MADE)
        .and_then(|made| made.parse().ok())
        .unwrap_or(0)
        + 1u32;
    let labels = json!({"cluster.x-k8s.io/deployment-name": DEPLOYMENT, SET_NAME: name(owner)});
    let fields = json!({"metadata": {"labels": labels, "finalizers": [FINALIZER]}, "spec": owner["spec"]["template"]["spec"]});
    let machine = object(
        core("Machine"),
        &format!("{}-{number}", name(owner)),
        fields,
    );
    let counted = set(
        owner,
        &["metadata", "annotations", MADE],
        number.to_string().into(),
    );
    counted
        .into_iter()
        .chain([Write::Create(machine)])
        .collect()
}

fn advance(objects: &[Value], machine: &Value) -> Option<Write> {
    let node = node(name(machine), edition(&machine["spec"]));
    let id = &node["spec"]["providerID"];
    if is_deleting(machine) {
        return Some(terminate(objects, machine, id));
    }
    let has_joined = all(objects, "Node").any(|other| name(other) == name(machine));
    set(machine, &["spec", "providerID"], id.clone()).or_else(|| match has_joined {
        true => set(
            machine,
            &["status", "nodeRef", "name"],
            name(machine).into(),
        ),
        false => Some(Write::Create(node.clone())),
    })
}
