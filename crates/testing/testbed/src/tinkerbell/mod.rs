//! A stand-in for Tinkerbell's controllers, and for the servers and BMCs behind them.
//!
//! A server joins only if the API server accepts the token in its user data.

mod bmc;
mod real;
mod server;
mod workflows;

use std::collections::{BTreeMap, BTreeSet};
use std::error::Error;
use std::sync::{Arc, Mutex, MutexGuard};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use crate::object::{key, label, name};
use crate::poller::Poller;
use crate::{Api, ControlPlane, Instance, Kind, Report, build};
pub use real::Provider;
use server::{Phase, Server};

/// The namespace of every object.
pub const NAMESPACE: &str = "tink";
/// The label of a server that something owns.
pub const OWNER: &str = "v1alpha1.tinkerbell.org/ownerName";

const fn kind(api_version: &'static str, name: &'static str, plural: &'static str) -> Kind {
    Kind {
        api_version,
        name,
        plural,
        namespaced: true,
    }
}

/// A server.
pub const HARDWARE: Kind = kind("tinkerbell.org/v1alpha1", "Hardware", "hardware");
/// The actions that install one.
pub const TEMPLATE: Kind = kind("tinkerbell.org/v1alpha1", "Template", "templates");
/// One run of a Template.
pub const WORKFLOW: Kind = kind("tinkerbell.org/v1alpha1", "Workflow", "workflows");
/// Orders for a BMC.
pub const JOB: Kind = kind("bmc.tinkerbell.org/v1alpha1", "Job", "jobs");
/// A BMC.
pub const BMC: Kind = kind("bmc.tinkerbell.org/v1alpha1", "Machine", "machines");

type Outcome<T = ()> = Result<T, Box<dyn Error>>;

/// A way in which a server, or Tinkerbell, differs from the plain case.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Quirk {
    /// It never asks to boot from the network.
    NeverBoots,
    /// The action that writes its image fails.
    BadDisk,
    /// Its BMC fails every Job.
    DeadBmc,
    /// Its last action never reports.
    Kexec,
    /// Its kubelet sets no providerID.
    NoProviderId,
    /// Tinkerbell's next write to its Hardware is a conflict, which older releases do not try again.
    LosesARace,
    /// Its Workflow has the states of tink up to v0.12.
    OldStates,
}

/// The running controllers.
#[must_use = "the controllers stop when they are dropped"]
pub struct Rack {
    state: Arc<Mutex<State>>,
    api: Api,
    cluster: Api,
    _poller: Poller,
    real: Option<real::Real>,
}

struct State {
    /// The cluster that Tinkerbell runs in.
    api: Api,
    /// The cluster that servers join.
    cluster: Api,
    servers: BTreeMap<String, Server>,
    /// Each image that was written, in order.
    installs: Vec<Instance>,
    most_on: usize,
    violations: BTreeSet<String>,
}

impl Rack {
    /// Defines Tinkerbell's kinds where they are missing, says where the cluster is as kubeadm does, and starts.
    pub fn start(plane: &ControlPlane) -> Rack {
        Rack::apart(plane, plane)
    }

    /// The same, with Tinkerbell in `hub`, and servers that join `plane`.
    pub fn apart(hub: &ControlPlane, plane: &ControlPlane) -> Rack {
        hub.api().define(&[HARDWARE, TEMPLATE, WORKFLOW, JOB, BMC]);
        let state = State::shared(hub, plane);
        let shared = state.clone();
        // A conflict only means another round.
        let round = move || {
            shared
                .lock()
                .unwrap()
                .reconcile()
                .unwrap_or_else(|error| eprintln!("tinkerbell: {error}"))
        };
        Rack::of(state, Poller::start(round), None)
    }

    fn of(state: Arc<Mutex<State>>, poller: Poller, real: Option<real::Real>) -> Rack {
        let (api, cluster) = state
            .lock()
            .map(|guard| (guard.api.clone(), guard.cluster.clone()))
            .unwrap();
        Rack {
            state,
            api,
            cluster,
            _poller: poller,
            real,
        }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    /// Adds servers with a BMC and the label `type`. They are off.
    pub fn add(&self, names: &[&str], of_type: &str) {
        for name in names {
            self.real
                .iter()
                .for_each(|real| real.connect(&self.api, name));
            register(&self.api, NAMESPACE, name, of_type);
        }
    }

    /// Has a server run a node that something else installed, with these labels.
    pub fn run_node(&self, name: &str, labels: &[(&str, &str)]) {
        let node = build::node(name).provider_id(&format!("tinkerbell://{NAMESPACE}/{name}"));
        self.cluster.create(
            &labels
                .iter()
                .fold(node, |node, (key, value)| node.label(key, value))
                .build(),
        );
        self.state().server(name).phase = Phase::Running;
    }

    /// A server's Hardware.
    pub fn hardware(&self, name: &str) -> Value {
        self.api
            .get(HARDWARE, &format!("{NAMESPACE}/{name}"))
            .expect("the Hardware exists")
    }

    /// Applies a merge patch to a server's Hardware.
    pub fn patch(&self, name: &str, patch: &Value) {
        self.api
            .patch(HARDWARE, &format!("{NAMESPACE}/{name}"), patch);
    }

    /// Sets all of a server's quirks.
    pub fn set_quirks(&self, name: &str, quirks: &[Quirk]) {
        self.state().server(name).quirks = quirks.iter().copied().collect();
    }

    /// Restarts a server from the network, as a person would.
    pub fn reboot(&self, name: &str) {
        let hardware = self.hardware(name);
        let mut state = self.state();
        state.switch_off(name);
        state.netboot(&hardware);
    }

    /// The image of each server that runs a node.
    pub fn running(&self) -> BTreeMap<String, String> {
        let state = self.state();
        let running = state
            .servers
            .iter()
            .filter(|(_, server)| server.phase == Phase::Running);
        running
            .map(|(name, server)| (name.clone(), server.image.clone()))
            .collect()
    }

    /// Adds the images that were written since the last call, as instances. Panics if a server was misused.
    #[track_caller]
    pub fn add_to(&self, report: &mut Report) {
        let mut state = self.state();
        assert!(state.violations.is_empty(), "{:#?}", state.violations);
        report.launched.append(&mut state.installs);
        report.peak_live_instances += std::mem::take(&mut state.most_on);
    }

    /// What no finished run leaves: orders, tokens, and the claim or the user data of a server that runs no node.
    pub fn leftovers(&self) -> Vec<String> {
        let running = self.running();
        let is_used = |object: &Value| {
            label(object, "remuda.dev/fleet").is_some() || object["spec"]["userData"].is_string()
        };
        let idle = self
            .api
            .list(HARDWARE)
            .into_iter()
            .filter(|hardware| is_used(hardware) && !running.contains_key(name(hardware)));
        let owners = Vec::from_iter(
            self.api
                .list(HARDWARE)
                .iter()
                .filter_map(|hardware| label(hardware, OWNER).map(str::to_owned)),
        );
        let orders = [TEMPLATE, WORKFLOW, JOB]
            .into_iter()
            .flat_map(|kind| self.api.list(kind));
        let orders =
            orders.filter(|order| owners.iter().all(|owner| !name(order).starts_with(owner)));
        let tokens = self
            .cluster
            .list(Kind::SECRET)
            .into_iter()
            .filter(|secret| name(secret).starts_with("bootstrap-token-"));
        idle.chain(orders)
            .chain(tokens)
            .map(|object| key(&object))
            .collect()
    }
}

/// Creates the Hardware of a server with a BMC and the label `type`. Its address is on loopback.
pub fn register(api: &Api, namespace: &str, name: &str, of_type: &str) -> Value {
    let number = api.list(HARDWARE).len() + 10;
    let mac = format!("02:00:00:00:00:{number:02x}");
    let address = format!("127.0.2.{number}");
    let spec = json!({
        "disks": [{"device": "/dev/sda"}],
        "interfaces": [{"dhcp": {"mac": mac, "ip": {"address": address}}, "netboot": {"allowPXE": false}}],
        "metadata": {"instance": {"id": mac, "hostname": name}},
        "bmcRef": {"kind": "Machine", "name": format!("bmc-{name}")},
    });
    let metadata = json!({"name": name, "labels": {"type": of_type}});
    let object = json!({"apiVersion": HARDWARE.api_version, "kind": HARDWARE.name, "metadata": metadata, "spec": spec});
    api.send("POST", &HARDWARE.collection(Some(namespace)), &object)
        .expect("create Hardware")
}

/// Whether Cluster API's provider would leave the next server off. With no boot mode, it tells no BMC anything.
pub(crate) fn stays_off(template: &Value, hardware: &[Value]) -> bool {
    template["kind"] == "TinkerbellMachineTemplate"
        && template["spec"]["template"]["spec"]["bootOptions"]["bootMode"].is_null()
        && hardware.iter().any(|hardware| {
            label(hardware, OWNER).is_none() && hardware["spec"]["bmcRef"].is_object()
        })
}

fn authority_of(plane: &ControlPlane) -> String {
    std::fs::read_to_string(plane.dir().join("certs/apiserver.crt")).expect("read the certificate")
}

/// Writes `kube-public/cluster-info`, with these certificates as the cluster's authority.
pub fn publish(plane: &ControlPlane, authority_pem: &str) {
    let url = plane.url();
    let authority = BASE64_STANDARD.encode(authority_pem);
    let kubeconfig = format!(
        "clusters:\n- cluster:\n    certificate-authority-data: {authority}\n    server: {url}\n  name: \"\"\n"
    );
    let metadata = json!({"name": "cluster-info", "namespace": "kube-public"});
    plane.api().apply(
        &json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"kubeconfig": kubeconfig}}),
    );
}

impl State {
    /// Also says where the cluster is, as kubeadm does.
    fn shared(hub: &ControlPlane, plane: &ControlPlane) -> Arc<Mutex<State>> {
        let api = hub.api().clone();
        let cluster = plane.api().clone();
        api.namespace(NAMESPACE);
        publish(plane, &authority_of(plane));
        let (servers, installs, most_on, violations) = Default::default();
        Arc::new(Mutex::new(State {
            api,
            cluster,
            servers,
            installs,
            most_on,
            violations,
        }))
    }

    fn server(&mut self, name: &str) -> &mut Server {
        self.servers.entry(name.to_owned()).or_default()
    }

    fn reconcile(&mut self) -> Outcome {
        // Orders first, so that the Hardware is no older than they are.
        let [jobs, workflows, hardware] =
            [JOB, WORKFLOW, HARDWARE].map(|kind| self.api.list_at(kind, "").map(|(all, _)| all));
        let jobs = jobs?;
        let workflows = workflows?;
        for each in &hardware? {
            self.check_owner(each);
            let bmc = &each["spec"]["bmcRef"]["name"];
            for job in jobs
                .iter()
                .filter(|job| job["spec"]["machineRef"]["name"] == *bmc)
            {
                self.run_job(job, each)?;
            }
            let is_open = |object: &&Value| {
                object["spec"]["hardwareRef"] == name(each)
                    && object["status"]["state"] != "SUCCESS"
            };
            match Vec::from_iter(workflows.iter().filter(is_open))[..] {
                [] => {}
                [workflow] => self.run_workflow(workflow, each)?,
                _ => {
                    _ = self
                        .violations
                        .insert(format!("{} has two Workflows", name(each)))
                }
            }
            self.join(each)?;
        }
        self.take_stock();
        Ok(())
    }

    fn take_stock(&mut self) {
        self.most_on = self.most_on.max(
            self.servers
                .values()
                .filter(|server| server.phase != Phase::Off)
                .count(),
        );
    }

    /// Upstream's CRDs have a status subresource, and the minimal ones do not.
    fn set_status(&self, kind: Kind, object: &Value, status: Value) -> Outcome {
        let path = kind.path(&key(object));
        let patch = json!({"status": status});
        match self.api.send("PATCH", &format!("{path}/status"), &patch) {
            Err(error) if error.status == Some(404) => self.api.send("PATCH", &path, &patch)?,
            reply => reply?,
        };
        Ok(())
    }
}
