//! Pools of servers, with a stand-in for Tinkerbell.

mod anywhere;
mod autoscaling;
mod faults;
mod joining;
mod operator;
mod provider;
mod race;
mod real;
mod reimage;
mod supply;
mod upstream;

use std::path::Path;
use std::process::Command;

use remuda_testbed::object::{items, text};
use remuda_testbed::tinkerbell::Rack;
use remuda_testbed::{Api, ControlPlane, Kind, Kubelet, Observer, Report};
use serde_json::{Value, json};

use crate::run::{Ended, Run, remuda, run, shorten_lease};
use crate::site::{APPLY, FLEET, marked_nodes, unhurried_pods};

const OLD: &str = "http://images.example.com/old.gz";
const NEW: &str = "http://images.example.com/new.gz";

/// A cluster with no cloud.
struct Yard {
    rack: Rack,
    _kubelet: Kubelet,
    plane: ControlPlane,
}

/// A pool named `workers`.
pub(crate) fn pool(size: u32) -> Value {
    json!({"name": "workers", "backend": "tinkerbell", "size": size, "image": OLD, "hardwareSelector": {"type": "worker"}})
}

/// A Template that names its own image.
fn template(image: &str) -> Value {
    let write = json!({"name": "write", "image": "image2disk", "timeout": 600, "environment": {"IMG_URL": image}});
    let actions = [
        write,
        json!({"name": "kexec", "image": "kexec", "timeout": 90}),
    ];
    json!({"version": "0.1", "name": "own", "global_timeout": 900, "tasks": [{"name": "os", "worker": "{{.device_1}}", "actions": actions}]})
}

/// Reads up to the next step whose words hold these.
#[track_caller]
fn reach_step(run: &mut Run, words: &str) -> Value {
    loop {
        let event = run.expect("step");
        if text(&event["what"]).contains(words) {
            return event;
        }
    }
}

/// Each server that got an image, in order.
fn erased(report: &Report) -> Vec<&str> {
    report
        .launched
        .iter()
        .map(|instance| instance.id.as_str())
        .collect()
}

#[track_caller]
fn succeed(command: &mut Command, arguments: &str) -> String {
    let output = command.args(arguments.split(' ')).output().unwrap();
    assert!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
    String::from_utf8(output.stdout).unwrap()
}

#[track_caller]
fn kubectl(plane: &ControlPlane, folder: &Path, arguments: &str) {
    succeed(plane.kubectl().current_dir(folder), arguments);
}

impl Yard {
    /// With these servers of the type `worker`.
    fn start(servers: &[&str]) -> Yard {
        Yard::on(ControlPlane::start(), servers)
    }

    fn on(plane: ControlPlane, servers: &[&str]) -> Yard {
        Yard::with(Rack::start(&plane), plane, servers)
    }

    fn with(rack: Rack, plane: ControlPlane, servers: &[&str]) -> Yard {
        rack.add(servers, "worker");
        Yard {
            rack,
            _kubelet: plane.kubelet(unhurried_pods()),
            plane,
        }
    }

    fn api(&self) -> &Api {
        self.plane.api()
    }

    fn write_file(&self, name: &str, text: &str) {
        std::fs::write(self.plane.dir().join(name), text).unwrap();
    }

    fn write_fleet(&self, file: &str, name: &str, spec: Value) {
        let fleet = json!({"apiVersion": "remuda.dev/v1", "kind": "Fleet", "metadata": {"name": name}, "spec": spec});
        self.write_file(file, &format!("{fleet:#}"));
    }

    /// Writes `fleet.json`.
    fn write(&self, pools: &[&Value]) {
        self.write_fleet("fleet.json", FLEET, json!({"pools": pools}));
    }

    fn spawn(&self, arguments: &str) -> Run {
        Run::start(&mut remuda(&self.plane, arguments))
    }

    #[track_caller]
    fn run(&self, arguments: &str) -> Ended {
        run(&mut remuda(&self.plane, arguments))
    }

    #[track_caller]
    fn plan(&self, code: i32) -> Value {
        self.run("plan -f fleet.json -o json").exits(code).json()
    }

    fn kill(&self, run: Run) {
        run.kill();
        shorten_lease(&self.plane, &format!("remuda-{FLEET}"));
    }

    /// Applies these pools, and says what that did to the servers.
    #[track_caller]
    fn apply(&self, pools: &[&Value]) -> Report {
        self.write(pools);
        self.observe(|| _ = self.run(APPLY).exits(0))
    }

    /// Asserts that the work misuses no server, breaks no budget, and leaves nothing to do or to undo.
    #[track_caller]
    fn observe(&self, work: impl FnOnce()) -> Report {
        let observer = Observer::start(self.api(), None);
        work();
        let mut report = observer.finish();
        self.rack.add_to(&mut report);
        assert_eq!(report.breaches, []);
        assert_eq!(
            [self.rack.leftovers(), marked_nodes(self.api())].concat(),
            [""; 0]
        );
        assert_eq!(self.api().list(Kind::NODE).len(), self.rack.running().len());
        self.run("plan -f fleet.json --exit-code").exits(0);
        report
    }

    /// Has a server boot from the network before anything has claimed it.
    fn leave_in_the_installer(&self, server: &str) {
        let mut interfaces = self.rack.hardware(server)["spec"]["interfaces"].take();
        interfaces[0]["netboot"]["allowPXE"] = true.into();
        self.rack
            .patch(server, &json!({"spec": {"interfaces": interfaces}}));
        self.rack.reboot(server);
    }

    /// A server's row in `status`.
    #[track_caller]
    fn status_of(&self, server: &str) -> Value {
        let status = self.run("status -o json").exits(0).json();
        items(&status["servers"])
            .iter()
            .find(|object| object["name"] == server)
            .cloned()
            .unwrap_or_default()
    }
}
