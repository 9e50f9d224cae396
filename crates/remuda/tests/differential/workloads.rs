//! Random workloads, with the volumes and budgets that go with them.

use fastrand::Rng;
use remuda_testbed::{annotation, build};
use serde_json::{Value, json};

pub(crate) const NAMESPACES: [&str; 2] = ["default", "other"];
pub(crate) const ZONES: [&str; 3] = ["a", "b", "c"];
pub(crate) const GPU: &str = "example.com/gpu";
pub(crate) const DRIVER: &str = "ebs.csi.aws.com";
pub(crate) const SANDBOX: &str = "sandbox";
pub(crate) const PRIORITIES: [(&str, i32, &str); 3] = [
    ("low", -10, "PreemptLowerPriority"),
    ("high", 1000, "PreemptLowerPriority"),
    ("polite", 1000, "Never"),
];
const ZONE: &str = "topology.kubernetes.io/zone";
const HOST: &str = "kubernetes.io/hostname";
const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";

pub(crate) fn chance(rng: &mut Rng, percent: u8) -> bool {
    rng.u8(..100) < percent
}

pub(crate) fn pick<T: Clone>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())].clone()
}

/// A workload's namespace and `app` label.
pub(crate) type App = (&'static str, String);

pub(crate) struct Made {
    pub app: App,
    /// Each with its claim.
    pub volumes: Vec<[Value; 2]>,
    pub budget: Option<Value>,
    pub controller: Value,
}

/// A Deployment that only takes up room, with a budget that lets it move or none.
pub(crate) fn ordinary(rng: &mut Rng, name: &str) -> Made {
    let deployment =
        build::deployment(name, rng.u32(1..=4)).label("tier", pick(rng, &["front", "back"]));
    Made {
        app: (NAMESPACES[0], name.to_owned()),
        volumes: Vec::new(),
        budget: chance(rng, 30).then(|| build::budget(name).max_unavailable(1).build()),
        controller: deployment
            .request("cpu", pick(rng, &["100m", "250m", "500m", "1"]))
            .build(),
    }
}

/// A small workload that tests only its budget.
pub(crate) fn guarded(rng: &mut Rng, name: &str) -> Made {
    let app = (NAMESPACES[0], name.to_owned());
    let replicas = rng.u32(1..=6);
    let mut builder = match rng.u8(..10) {
        0..7 => build::deployment(name, replicas),
        7..9 => {
            build::stateful_set(name, replicas).spec("podManagementPolicy", "OrderedReady".into())
        }
        _ => build::daemon_set(name),
    };
    builder = builder
        .label("tier", pick(rng, &["front", "back"]))
        .request("cpu", "100m");
    if chance(rng, 20) {
        builder = builder.annotation(annotation::NEVER_READY, "");
    }
    Made {
        budget: Some(budget(rng, &app)),
        app,
        volumes: Vec::new(),
        controller: builder.build(),
    }
}

/// A workload that draws on every rule.
pub(crate) fn odd(
    rng: &mut Rng,
    name: &str,
    earlier: &[App],
    zones: &[&str],
    nodes: &[String],
) -> Made {
    let app: App = (NAMESPACES[usize::from(chance(rng, 20))], name.to_owned());
    let kind = rng.u8(..50);
    let replicas = pick(rng, &[1, 2, 2, 3, 3, 4, 5]);
    let mut builder = match kind {
        0..34 => build::deployment(name, replicas),
        34..45 => build::stateful_set(name, replicas).spec(
            "podManagementPolicy",
            pick(rng, &["OrderedReady", "Parallel"]).into(),
        ),
        _ => build::daemon_set(name),
    };
    builder = builder
        .namespace(app.0)
        .label("tier", pick(rng, &["front", "back"]));
    builder = builder.request(
        "cpu",
        pick(rng, &["100m", "250m", "500m", "500m", "1", "1500m"]),
    );
    builder = builder.request("memory", pick(rng, &["64Mi", "256Mi", "1Gi", "2Gi"]));
    if chance(rng, 10) {
        builder = builder.request(GPU, "1");
    }
    if chance(rng, 6) {
        builder = builder.request("ephemeral-storage", "6Gi");
    }
    if chance(rng, 8) {
        builder = builder.annotation(annotation::NEVER_READY, "");
    }
    let mut controller = builder.build();
    let mut volumes = Vec::new();
    let spec = &mut controller["spec"]["template"]["spec"];
    shape(rng, spec);
    choose_nodes(rng, spec, zones, nodes);
    if kind < 45 {
        choose_neighbours(rng, spec, &app, earlier);
    }
    if kind < 34 && replicas == 1 && chance(rng, 50) {
        spec["volumes"] = json!([{"name": "data", "persistentVolumeClaim": {"claimName": name}}]);
        let mode = pick(rng, &["ReadWriteOnce", "ReadWriteOncePod"]);
        volumes.push(volume(rng, app.0, name, mode, zones, nodes));
    } else if (34..45).contains(&kind) && chance(rng, 70) {
        controller["spec"]["volumeClaimTemplates"] =
            json!([{"metadata": {"name": "data"}, "spec": claim_spec("ReadWriteOnce")}]);
        for ordinal in 0..replicas {
            volumes.push(volume(
                rng,
                app.0,
                &format!("data-{name}-{ordinal}"),
                "ReadWriteOnce",
                zones,
                nodes,
            ));
        }
    } else if (2..6).contains(&kind) {
        // A cloud disk in a cluster of several zones is always unknown, which would test nothing.
        spec["volumes"] = match zones {
            [_] => {
                json!([{"name": "data", "awsElasticBlockStore": {"volumeID": format!("vol-{}", rng.u8(..2))}}])
            }
            _ => {
                json!([{"name": "data", "iscsi": {"targetPortal": "127.0.0.1", "lun": 0, "iqn": "iqn.2001-04.com.example:disk", "readOnly": rng.bool()}}])
            }
        };
    } else if kind == 1 {
        spec["nodeName"] = pick(rng, nodes).into();
        // Otherwise the scheduler can preempt it for ever, and the cluster never settles.
        spec["priorityClassName"] = "high".into();
    } else if kind == 0 {
        // Rare, because the Job controller waits ten seconds before it replaces a pod.
        spec["restartPolicy"] = "Never".into();
        let template = controller["spec"]["template"].take();
        controller = json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": controller["metadata"], "spec": {"template": template}});
    }
    Made {
        budget: chance(rng, 45).then(|| budget(rng, &app)),
        app,
        volumes,
        controller,
    }
}

/// What the pod takes from a node, and how hard it pushes for it.
fn shape(rng: &mut Rng, spec: &mut Value) {
    let container = |name: &str, cpu: &str| json!({"name": name, "image": "app:1", "resources": {"limits": {"cpu": cpu}}});
    if chance(rng, 15) {
        let mut sidecar = container("sidecar", "300m");
        sidecar["restartPolicy"] = "Always".into();
        let mut both = [container("init", pick(rng, &["500m", "1800m"])), sidecar];
        rng.shuffle(&mut both);
        spec["initContainers"] = both[..rng.usize(1..=2)].into();
    } else if chance(rng, 5) {
        spec["resources"] = json!({"requests": {"cpu": "1600m"}});
    }
    if chance(rng, 10) {
        let protocol = pick(rng, &["TCP", "TCP", "UDP"]);
        let address = pick(rng, &["", "10.0.0.1", "10.0.0.2"]);
        spec["containers"][0]["ports"] =
            json!([{"containerPort": 80, "hostPort": 80, "protocol": protocol, "hostIP": address}]);
    }
    if chance(rng, 10) {
        spec["runtimeClassName"] = SANDBOX.into();
    }
    if chance(rng, 25) {
        spec["priorityClassName"] = pick(rng, &["low", "high", "high", "polite"]).into();
    }
}

fn choose_nodes(rng: &mut Rng, spec: &mut Value, zones: &[&str], nodes: &[String]) {
    if chance(rng, 12) {
        spec["nodeSelector"] = json!({"disk": "ssd"});
    }
    if chance(rng, 15) {
        let terms: Vec<_> = (0..rng.u8(1..=2))
            .map(|_| node_term(rng, zones, nodes))
            .collect();
        spec["affinity"]["nodeAffinity"][REQUIRED] = json!({"nodeSelectorTerms": terms});
    }
    spec["tolerations"] = match rng.u8(..20) {
        0..3 => json!([{"key": "team", "operator": "Exists"}]),
        3..5 => json!([{"key": "team", "value": "ml", "effect": "NoSchedule"}]),
        5 => json!([{"operator": "Exists", "effect": "NoSchedule"}]),
        _ => Value::Null,
    };
}

fn node_term(rng: &mut Rng, zones: &[&str], nodes: &[String]) -> Value {
    let (key, operator, values) = match rng.u8(..6) {
        0 => (ZONE, "In", json!([pick(rng, zones)])),
        1 => (HOST, "NotIn", json!([pick(rng, nodes)])),
        2 => ("disk", pick(rng, &["Exists", "DoesNotExist"]), Value::Null),
        3 => ("rank", "Gt", json!(["1"])),
        4 => ("rank", "Lt", json!(["4"])),
        _ => {
            return json!({"matchFields": [{"key": "metadata.name", "operator": "NotIn", "values": [pick(rng, nodes)]}]});
        }
    };
    json!({"matchExpressions": [{"key": key, "operator": operator, "values": values}]})
}

fn choose_neighbours(rng: &mut Rng, spec: &mut Value, own: &App, earlier: &[App]) {
    if chance(rng, 20) {
        spec["affinity"]["podAntiAffinity"][REQUIRED] =
            json!([pod_term(rng, own, earlier, 60, &[HOST, HOST, HOST, ZONE])]);
    }
    if chance(rng, 12) {
        spec["affinity"]["podAffinity"][REQUIRED] =
            json!([pod_term(rng, own, earlier, 25, &[HOST, ZONE])]);
    }
    if chance(rng, 22) {
        let keys = pick(rng, &[&[ZONE][..], &[HOST], &[ZONE, HOST]]);
        spec["topologySpreadConstraints"] =
            keys.iter().map(|key| spread(rng, key, &own.1)).collect();
    }
}

/// A term that selects the workload itself in so many cases of a hundred, and otherwise an earlier one.
fn pod_term(rng: &mut Rng, own: &App, earlier: &[App], itself: u8, keys: &[&str]) -> Value {
    let (namespace, app) = if earlier.is_empty() || chance(rng, itself) {
        own.clone()
    } else {
        pick(rng, earlier)
    };
    let selector = match rng.bool() {
        true => json!({"matchLabels": {"app": app}}),
        false => json!({"matchExpressions": [{"key": "app", "operator": "In", "values": [app]}]}),
    };
    let mut term = json!({"labelSelector": selector, "topologyKey": pick(rng, keys)});
    match rng.u8(..5) {
        0 => term["namespaces"] = json!([namespace]),
        1 => term["namespaceSelector"] = json!({}),
        2 if namespace != "default" => {
            term["namespaceSelector"] = json!({"matchLabels": {"team": "b"}})
        }
        _ => {}
    }
    term
}

fn spread(rng: &mut Rng, key: &str, app: &str) -> Value {
    let by_revision = chance(rng, 20);
    let required = chance(rng, 85);
    json!({
        "topologyKey": key,
        "maxSkew": pick(rng, &[1, 1, 2]),
        "whenUnsatisfiable": if required { "DoNotSchedule" } else { "ScheduleAnyway" },
        "labelSelector": {"matchLabels": if by_revision || chance(rng, 15) { json!({"tier": "front"}) } else { json!({"app": app}) }},
        "matchLabelKeys": by_revision.then_some(["pod-template-hash"]),
        "minDomains": (required && chance(rng, 20)).then(|| rng.u8(2..=4)),
        "nodeTaintsPolicy": pick(rng, &["Honor", "Ignore"]),
        "nodeAffinityPolicy": pick(rng, &["Honor", "Honor", "Ignore"]),
    })
}

fn claim_spec(mode: &str) -> Value {
    json!({"accessModes": [mode], "storageClassName": "", "resources": {"requests": {"storage": "1Gi"}}})
}

/// A volume, and a claim for it.
fn volume(
    rng: &mut Rng,
    namespace: &str,
    name: &str,
    mode: &str,
    zones: &[&str],
    nodes: &[String],
) -> [Value; 2] {
    let mut volume = json!({
        "apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": name},
        "spec": {
            "accessModes": [mode], "capacity": {"storage": "1Gi"},
            "csi": {"driver": DRIVER, "volumeHandle": name},
            "claimRef": {"namespace": namespace, "name": name},
        },
    });
    let tie = |key: &str, value: &str| json!({"required": {"nodeSelectorTerms": [{"matchExpressions": [{"key": key, "operator": "In", "values": [value]}]}]}});
    match rng.u8(..10) {
        0..5 => volume["spec"]["nodeAffinity"] = tie(ZONE, pick(rng, zones)),
        5 => volume["spec"]["nodeAffinity"] = tie(HOST, &pick(rng, nodes)),
        6..8 => {
            volume["metadata"]["labels"] =
                json!({"failure-domain.beta.kubernetes.io/zone": pick(rng, &["a", "a__b"])})
        }
        _ => {}
    }
    let mut claim = json!({
        "apiVersion": "v1", "kind": "PersistentVolumeClaim", "spec": claim_spec(mode),
        "metadata": {"namespace": namespace, "name": name},
    });
    claim["spec"]["volumeName"] = name.into();
    [volume, claim]
}

fn budget(rng: &mut Rng, (namespace, name): &App) -> Value {
    let mut budget = build::budget(name).namespace(namespace);
    budget = match rng.u8(..20) {
        0..7 => budget.max_unavailable(pick(rng, &[1, 1, 2])),
        7..10 => budget.max_unavailable(pick(rng, &["10%", "50%", "100%"])),
        10 => budget.max_unavailable(0),
        11..16 => budget.min_available(pick(rng, &[0, 1, 1, 2])),
        _ => budget.min_available(pick(rng, &["30%", "50%", "70%"])),
    };
    budget = match rng.u8(..20) {
        0..3 => budget.selecting("tier", "front"),
        3 => budget.spec("selector", json!({})),
        4 => budget.spec("selector", Value::Null),
        _ => budget,
    };
    budget
        .spec(
            "unhealthyPodEvictionPolicy",
            pick(rng, &[None, None, Some("AlwaysAllow")]).into(),
        )
        .build()
}
