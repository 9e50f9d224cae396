//! The same servers, under Tinkerbell's own workflow and BMC controllers, workflow server and metadata service.

mod agent;
mod bmc;
mod provider;

use std::collections::BTreeSet;
use std::sync::Arc;

use serde_json::{Value, json};

use super::server::Phase;
use super::{BMC, HARDWARE, NAMESPACE, Outcome, Rack, State};
use crate::object::{name, text};
use crate::poller::Poller;
use crate::process::free_port;
use crate::upstream::{Program, Running};
use crate::{Api, ControlPlane};
use agent::Agent;
use bmc::Bmcs;
pub use provider::Provider;

pub(super) struct Real {
    bmcs: Bmcs,
    _tinkerbell: Running,
}

impl Real {
    /// Tells Tinkerbell how to reach a server's BMC.
    pub(super) fn connect(&self, api: &Api, server: &str) {
        let metadata = json!({"name": format!("bmc-{server}")});
        let spec = json!({"connection": self.bmcs.connection(server)});
        let machine = json!({"apiVersion": BMC.api_version, "kind": BMC.name, "metadata": metadata, "spec": spec});
        api.send("POST", &BMC.collection(Some(NAMESPACE)), &machine)
            .expect("create the BMC's Machine");
    }
}

impl Rack {
    /// Starts the Tinkerbell in `$REMUDA_TINKERBELL`, with its manifest's CRDs. Only in [`crate::upstream::test`].
    pub fn real(plane: &ControlPlane) -> Rack {
        let program = Program::new("REMUDA_TINKERBELL", plane).install();
        let actions_port = free_port();
        let metadata_port = free_port();
        let flags = [
            // Its DHCP, TFTP and SSH servers.
            "--enable-smee=false",
            "--enable-secondstar=false",
            "--enable-crd-migrations=false",
            "--backend=kube",
            &format!("--backend-kube-config={}", program.kubeconfig().display()),
            &format!("--tink-server-bind-port={actions_port}"),
            &format!("--tootles-bind-port={metadata_port}"),
            "--trusted-proxies=127.0.0.1/32",
        ];
        // It binds every service to this interface's address.
        let mut tinkerbell = program.start(&flags, &[("SMEE_PUBLIC_IP_INTERFACE", "lo")]);
        [actions_port, metadata_port]
            .into_iter()
            .for_each(|port| tinkerbell.wait_for_port(port));

        let state = State::shared(plane, plane);
        let folder = plane.dir().to_owned();
        std::fs::write(folder.join("agent.proto"), include_str!("agent.proto"))
            .expect("write the calls");
        let shared = state.clone();
        let mut booted = BTreeSet::new();
        let poller = Poller::start(move || {
            let mut state = shared.lock().unwrap();
            for hardware in state.api.list(HARDWARE) {
                let server = name(&hardware);
                let mac = text(&hardware["spec"]["interfaces"][0]["dhcp"]["mac"]);
                state.check_owner(&hardware);
                let phase = state.server(server).phase;
                let boot = state.server(server).power_cuts;
                if phase == Phase::Installer && booted.insert((server.to_owned(), boot)) {
                    let state = Arc::downgrade(&shared);
                    let folder = folder.clone();
                    let agent = Agent {
                        state,
                        server: server.into(),
                        mac: mac.into(),
                        boot,
                        port: actions_port,
                        folder,
                    };
                    std::thread::spawn(move || agent.run());
                }
                if phase == Phase::Joining {
                    let joined = user_data(metadata_port, &hardware)
                        .and_then(|text| state.run_cloud_init(server, &text));
                    joined.unwrap_or_else(|error| eprintln!("server {server}: {error}"));
                }
            }
            state.take_stock();
        });
        let real = Real {
            bmcs: Bmcs::start(state.clone()),
            _tinkerbell: tinkerbell,
        };
        Rack::of(state, poller, Some(real))
    }
}

/// As cloud-init reads it: only after an instance id.
fn user_data(port: u16, hardware: &Value) -> Outcome<String> {
    let address = text(&hardware["spec"]["interfaces"][0]["dhcp"]["ip"]["address"]);
    let client: ureq::Agent = ureq::Agent::config_builder().proxy(None).build().into();
    let read = |path: &str| -> Outcome<String> {
        let request = client
            .get(format!("http://127.0.0.1:{port}/2009-04-04/{path}"))
            .header("X-Forwarded-For", address);
        let body = request.call()?.into_body().read_to_string()?;
        if body.is_empty() {
            Err(format!("{path} is empty").into())
        } else {
            Ok(body)
        }
    };
    read("meta-data/instance-id").and_then(|_| read("user-data"))
}
