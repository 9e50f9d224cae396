//! `roll`, and what goes with it: gates, hooks, notices and the trail.

mod asg;
mod command;
mod gates;
mod owners;
mod release;

use std::path::Path;
use std::process::Command;

use remuda_testbed::{Api, ControlPlane, Kind, Kubelet, build, object};

use crate::run::{Ended, Run, remuda, shorten_lease};
use crate::site::{deploy, marked_nodes, unhurried_pods};

/// The arguments of the first roll that a guide shows for a real cluster.
fn from_guide(name: &str) -> Vec<String> {
    let page = Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("../../docs/guides/{name}.md"));
    let text = std::fs::read_to_string(page).unwrap();
    let block = text
        .split_once("```sh\n")
        .unwrap()
        .1
        .split_once("```")
        .unwrap()
        .0;
    let mut rolls = block
        .lines()
        .filter_map(|line| line.strip_prefix("remuda roll"));
    let words = shlex::split(rolls.find(|line| !line.contains("--dry-run")).unwrap()).unwrap();
    ["roll", "--yes", "-o", "json"]
        .map(str::to_owned)
        .into_iter()
        .chain(words)
        .collect()
}

/// Kills a roll at each of these events in turn, and lets one more finish.
#[track_caller]
fn roll_through_kills(plane: &ControlPlane, command: impl Fn() -> Command, events: &[&str]) {
    for (kills, event) in events.iter().enumerate() {
        let mut run = Run::start(&mut command());
        if run.reach(event).is_none() {
            // An earlier kill came late, when this moment had passed.
            assert!(
                kills >= events.len() / 2,
                "it ended before any event {event:?}"
            );
            run.finish().exits(0);
            break;
        }
        run.kill();
        shorten_lease(plane, "remuda.roll");
    }
    Run::start(&mut command()).finish().exits(0);
}

#[track_caller]
fn assert_no_trace(api: &Api) {
    assert_eq!(marked_nodes(api), [""; 0]);
    for node in api.list(Kind::NODE) {
        let own = [
            &node["metadata"]["labels"],
            &node["metadata"]["annotations"],
            &node["spec"],
        ]
        .map(ToString::to_string)
        .concat();
        assert!(
            !own.contains("remuda") && !own.contains("do-not-disrupt"),
            "{}: {own}",
            object::name(&node)
        );
    }
}

/// A cluster of the nodes `a`, `b` and `c`, which no tool owns, with the Deployment `web`.
struct Servers {
    _kubelet: Kubelet,
    plane: ControlPlane,
}

impl Servers {
    fn start() -> Servers {
        let plane = ControlPlane::start();
        let kubelet = plane.kubelet(unhurried_pods());
        for name in ["a", "b", "c"] {
            plane
                .api()
                .create(&build::node(name).label("tier", "web").build());
        }
        deploy(plane.api(), "web", 4);
        Servers {
            _kubelet: kubelet,
            plane,
        }
    }

    /// The arguments are split as a shell would.
    fn command(&self, arguments: &str) -> Command {
        let mut command = remuda(&self.plane, "");
        command
            .env("PATH", "/usr/bin:/bin")
            .args(shlex::split(arguments).unwrap());
        command
    }

    fn spawn(&self, arguments: &str) -> Run {
        Run::start(&mut self.command(arguments))
    }

    #[track_caller]
    fn run(&self, arguments: &str) -> Ended {
        self.spawn(arguments).finish()
    }

    /// The lines of a file that commands append to.
    fn lines(&self, file: &str) -> Vec<String> {
        let text = std::fs::read_to_string(self.plane.dir().join(file)).unwrap_or_default();
        text.lines().map(str::to_owned).collect()
    }

    fn write(&self, file: &str) {
        std::fs::write(self.plane.dir().join(file), "").unwrap();
    }

    fn cordoned(&self) -> Vec<String> {
        let nodes = self.plane.api().list(Kind::NODE);
        nodes
            .iter()
            .filter(|node| object::is_cordoned(node))
            .map(object::key)
            .collect()
    }
}
