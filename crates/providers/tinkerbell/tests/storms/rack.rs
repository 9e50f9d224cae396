//! Four servers with BMCs, and Tinkerbell's controllers.

use remuda_tinkerbell::spec::MetalMachine;
use std::collections::BTreeMap;
use std::sync::LazyLock;

use base64::prelude::{BASE64_STANDARD, Engine};
use fastrand::Rng;
use remuda_conformance::PROVIDERS;
use remuda_conformance::{Controllers, Shelf, Site, Store, Truth, Weather, workload};
use remuda_model::fleet::{Fleet, MachineSpec};
use remuda_model::ids::NO_ZONE;
use remuda_provider::json::{items, name, text, title};
use remuda_provider::{Backend, Fault};
use remuda_tinkerbell::MetalBackend;
use serde_json::{Value, json};

const SERVERS: [&str; 4] = ["a", "b", "c", "d"];
const FILE: &str = "
apiVersion: remuda.dev/v1
kind: Fleet
metadata: {name: shop}
spec:
  pools:
    - name: web
      backend: tinkerbell
      size: 2
      image: http://images.example.com/old.gz
      hardwareSelector: {type: worker}
      bootstrap: {before: echo hello}
";

static FLEET: LazyLock<Fleet> = LazyLock::new(|| {
    remuda_config::load(&PROVIDERS, "fleet.yaml", FILE.as_bytes())
        .fleet
        .unwrap()
});
static AUTHORITY: LazyLock<String> = LazyLock::new(|| {
    rcgen::generate_simple_self_signed(["kubernetes".to_owned()])
        .unwrap()
        .cert
        .pem()
});

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub(crate) enum Power {
    #[default]
    Off,
    /// It has booted from the network, and waits for a Workflow.
    InInstaller,
    Rebooting,
    Joining,
    Running,
}

/// The servers.
#[derive(Default)]
pub(crate) struct Rack {
    pub power: BTreeMap<String, Power>,
    installs: usize,
}

fn allow_netboot(shelf: &mut Shelf, hardware: &Value, allowed: bool) {
    let mut interfaces = hardware["spec"]["interfaces"].clone();
    interfaces[0]["netboot"]["allowPXE"] = allowed.into();
    shelf.merge(hardware, &json!({"spec": {"interfaces": interfaces}}));
}

fn set_ready(shelf: &mut Shelf, node: &Value, status: &str) {
    shelf.merge(
        node,
        &json!({"status": {"conditions": [{"type": "Ready", "status": status}]}}),
    );
}

fn has_token(shelf: &Shelf, hardware: &Value) -> bool {
    let decoded =
        |value: &Value| String::from_utf8(BASE64_STANDARD.decode(text(value)).unwrap()).unwrap();
    let secrets = shelf
        .all("Secret")
        .into_iter()
        .filter(|secret| secret["type"] == "bootstrap.kubernetes.io/token");
    secrets
        .map(|secret| {
            format!(
                "{}.{}",
                decoded(&secret["data"]["token-id"]),
                decoded(&secret["data"]["token-secret"])
            )
        })
        .any(|token| text(&hardware["spec"]["userData"]).contains(&token))
}

impl Rack {
    /// Takes one server a step further, and returns how it is then.
    fn advance(&mut self, shelf: &mut Shelf, hardware: &Value, power: Power) -> Power {
        let server = name(hardware);
        let netboots = hardware["spec"]["interfaces"][0]["netboot"]["allowPXE"] == true;
        let is_due = |object: &Value| {
            object["spec"]["machineRef"]["name"] == server && object["status"].is_null()
        };
        if let Some(job) = shelf.all("Job").into_iter().find(is_due) {
            shelf.merge(
                &job,
                &json!({"status": {"conditions": [{"type": "Completed", "status": "True"}]}}),
            );
            let ends_on = items(&job["spec"]["tasks"]).last().unwrap()["powerAction"] == "on";
            return if ends_on {
                Power::Rebooting
            } else {
                Power::Off
            };
        }
        let workflows = Vec::from_iter(
            shelf
                .all("Workflow")
                .into_iter()
                .filter(|workflow| workflow["spec"]["hardwareRef"] == server),
        );
        assert!(workflows.len() <= 1, "server {server} has two Workflows");
        let workflow = workflows.first().unwrap_or(&Value::Null);
        let enter = |shelf: &mut Shelf, state: &str, action: &str| {
            let tasks = json!([{"actions": [{"name": "write", "state": action}]}]);
            shelf.merge(
                workflow,
                &json!({"status": {"state": state, "tasks": tasks}}),
            );
        };
        match (
            power,
            text(&workflow["status"]["state"]),
            shelf.named("Node", server),
        ) {
            (_, "", _) if !workflow.is_null() => {
                assert!(
                    shelf
                        .named("Template", text(&workflow["spec"]["templateRef"]))
                        .is_some()
                );
                allow_netboot(shelf, hardware, true);
                enter(shelf, "PENDING", "PENDING");
            }
            (Power::InInstaller, "PENDING", _) => {
                self.installs += 1;
                enter(shelf, "RUNNING", "RUNNING");
            }
            (Power::InInstaller, "RUNNING", _) => {
                enter(shelf, "SUCCESS", "SUCCESS");
                allow_netboot(shelf, hardware, false);
                return Power::Rebooting;
            }
            (Power::Rebooting, ..) => {
                return if netboots {
                    Power::InInstaller
                } else {
                    Power::Joining
                };
            }
            (Power::Joining, _, None) if has_token(shelf, hardware) => {
                shelf.put(
                    &json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": server}}),
                );
            }
            (Power::Joining, _, Some(node)) => {
                set_ready(shelf, &node, "True");
                return Power::Running;
            }
            (Power::Off, _, Some(node)) => set_ready(shelf, &node, "Unknown"),
            _ => {}
        }
        power
    }
}

impl Controllers for Rack {
    fn turn(&mut self, shelf: &mut Shelf, rng: &mut Rng) {
        for hardware in shelf.all("Hardware") {
            let power = self.power.get(name(&hardware)).copied().unwrap_or_default();
            let is_claimed = hardware["spec"]["userData"].is_string();
            assert!(
                is_claimed || power == Power::Off,
                "server {} is free, and {power:?}",
                name(&hardware)
            );
            if rng.u8(..4) > 0 {
                let power = self.advance(shelf, &hardware, power);
                self.power.insert(name(&hardware).to_owned(), power);
            }
        }
    }
}

/// One cluster, which runs Tinkerbell and which the servers join.
pub(crate) struct Yard(pub Store<Rack>);

impl Yard {
    pub(crate) fn new(weather: &Weather, seed: u64) -> Yard {
        let store = Store::new(Rack::default(), "v1alpha1", weather, seed);
        store.with(|shelf, _| {
            for (index, server) in SERVERS.into_iter().enumerate() {
                let mac = format!("02:00:00:00:00:0{index}");
                let address = format!("192.0.2.1{index}");
                let interface = json!({"dhcp": {"mac": mac, "ip": {"address": address}}, "netboot": {}});
                shelf.put(&json!({
                    "apiVersion": "tinkerbell.org/v1alpha1", "kind": "Hardware",
                    "metadata": {"name": server, "namespace": "tink", "labels": {"type": "worker"}},
                    "spec": {
                        "bmcRef": {"name": server}, "disks": [{"device": "/dev/sda"}], "interfaces": [interface],
                        "metadata": {"instance": {"id": mac}},
                    },
                }));
            }
            let authority = BASE64_STANDARD.encode(&*AUTHORITY);
            let cluster = json!({"server": "https://api.example.com", "certificate-authority-data": authority});
            shelf.put(&json!({
                "apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "cluster-info", "namespace": "kube-public"},
                "data": {"kubeconfig": json!({"clusters": [{"cluster": cluster}]}).to_string()},
            }));
        });
        Yard(store)
    }

    /// A stored object.
    pub(crate) fn named(&self, kind: &str, name: &str) -> Value {
        self.0.with(|shelf, _| shelf.named(kind, name).unwrap())
    }

    /// Changes a stored object from outside.
    pub(crate) fn patch(&self, kind: &str, name: &str, patch: Value) {
        let object = self.named(kind, name);
        self.0.with(|shelf, _| shelf.merge(&object, &patch));
    }
}

impl Site for Yard {
    fn start(&mut self) -> Result<Box<dyn Backend>, Fault> {
        Ok(Box::new(MetalBackend::open(
            Box::new(self.0.clone()),
            Box::new(self.0.clone()),
            &FLEET,
            &workload(),
        )?))
    }

    fn specs(&self) -> [MachineSpec; 2] {
        let old = FLEET.pools[0].machine.clone();
        let mut new = old.clone();
        new.config.edit::<MetalMachine>().image = Some("http://images.example.com/new.gz".into());
        [old, new]
    }

    fn span(&self) -> &str {
        NO_ZONE
    }

    fn pass_time(&mut self) {
        self.0.pass_time();
    }

    fn truth(&self) -> Truth {
        self.0.with(|_, rack| Truth {
            launched: rack.installs,
            running: rack
                .power
                .iter()
                .filter(|(_, power)| **power == Power::Running)
                .map(|(id, _)| id.as_str().into())
                .collect(),
        })
    }

    fn leftovers(&self) -> Vec<String> {
        let is_left = |object: &&Value| match text(&object["kind"]) {
            "Hardware" => {
                object["metadata"]["labels"] != json!({"type": "worker"})
                    || object["spec"]["userData"].is_string()
            }
            "ConfigMap" => object["data"]["groups.json"]
                .as_str()
                .is_some_and(|groups| groups != "{}"),
            _ => true,
        };
        self.0
            .with(|shelf, _| shelf.iter().filter(is_left).map(title).collect())
    }
}
