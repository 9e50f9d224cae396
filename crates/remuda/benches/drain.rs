//! Empties 12 nodes onto 12 others on a real control plane, with kubectl and with remuda. See docs/dev/benchmarks.md.
//!
//! Arguments choose among the contenders, and may repeat them: `kubectl`, `parallel`, `remuda`, or a binary's path.

use std::collections::HashSet;
use std::process::{Command, Stdio};
use std::thread;
use std::time::{Duration, Instant};

use remuda_testbed::object::{self, is_ready, node_of};
use remuda_testbed::{
    Api, Change, ControlPlane, Kind, KubeletOptions, Observer, PATIENCE, Watch, build,
};

const NODES: usize = 12;
const DEPLOYMENTS: usize = 12;
const REPLICAS: u32 = 6;
const PODS: usize = DEPLOYMENTS * REPLICAS as usize;
const POD_START: Duration = Duration::from_secs(3);

type Drain = fn(&ControlPlane, &[String], &str);

const CONTENDERS: [(&str, &str, Drain); 3] = [
    ("kubectl", "kubectl drain, one by one", one_by_one),
    ("parallel", "kubectl drain, 12 in parallel", in_parallel),
    ("remuda", "remuda drain", with_remuda),
];

fn main() {
    let arguments = Vec::from_iter(std::env::args().skip(1));
    let named = arguments.iter().filter_map(|name| {
        let binary =
            name.contains('/')
                .then_some((name.as_str(), name.as_str(), with_remuda as Drain));
        binary.or(CONTENDERS.into_iter().find(|(key, ..)| key == name))
    });
    let chosen = Some(named.collect::<Vec<_>>())
        .filter(|items| !items.is_empty())
        .unwrap_or(CONTENDERS.to_vec());
    let bound = (POD_START * REPLICAS).as_secs_f64();
    let plane = ControlPlane::start();
    println!(
        "{:<30} {:>8} {:>8} {:>14} {:>6}",
        "", "seconds", "x bound", "first eviction", "moves"
    );
    for (key, title, drain) in chosen {
        let old = set_up(&plane);
        let _kubelet = plane.kubelet(KubeletOptions::default().start_delay(POD_START));
        let observer = Observer::start(plane.api(), None);
        let pods = plane.api().watch(&[Kind::POD]);
        let started = Instant::now();
        let (first, last) = thread::scope(|scope| {
            scope.spawn(|| drain(&plane, &old, key));
            follow(&pods, &old)
        });
        let first = (first - started).as_secs_f64();
        let seconds = (last - started).as_secs_f64();
        let report = observer.finish();
        let moves: u32 = report.moves.values().map(|moves| moves.total).sum();
        println!(
            "{title:<30} {seconds:>8.2} {:>8.3} {first:>14.2} {moves:>6}",
            seconds / bound
        );
        assert_eq!(
            (report.breaches.len(), report.incomplete),
            (0, false),
            "{report:?}"
        );
        assert!(
            report.moved_twice().is_empty() && moves as usize == PODS,
            "{:?}",
            report.moves
        );
    }
}

/// Fills the old nodes evenly, and then adds the new ones. Returns the old ones' names.
fn set_up(plane: &ControlPlane) -> Vec<String> {
    plane.reset();
    let api = plane.api();
    let _kubelet = plane.kubelet(KubeletOptions::default());
    let old = add_nodes(api, "old");
    for name in (0..DEPLOYMENTS).map(|index| format!("app-{index}")) {
        api.create(&build::deployment(&name, REPLICAS).build());
        api.create(&build::budget(&name).max_unavailable(1).build());
    }
    api.wait_for_ready_pods("app", PODS);
    add_nodes(api, "new");
    api.wait_for_budgets();
    // Lets the controllers finish with all that.
    thread::sleep(Duration::from_secs(2));
    old
}

fn add_nodes(api: &Api, prefix: &str) -> Vec<String> {
    (0..NODES)
        .map(|index| object::key(&api.create(&build::node(&format!("{prefix}-{index}")).build())))
        .collect()
}

/// When the first pod was evicted, and when all were ready on other nodes.
fn follow(pods: &Watch, old: &[String]) -> (Instant, Instant) {
    let mut first = None;
    let mut moved = HashSet::new();
    while moved.len() < PODS {
        let event = pods.next(PATIENCE).expect("the drain goes on");
        let pod = &event.object;
        let uid = object::uid(&event.object).to_owned();
        first = first.or(object::is_deleting(pod).then(Instant::now));
        if event.change != Change::Deleted
            && is_ready(pod)
            && old.iter().all(|node| node_of(pod) != Some(node))
        {
            moved.insert(uid);
        } else {
            moved.remove(&uid);
        }
    }
    (first.expect("a pod was evicted"), Instant::now())
}

fn one_by_one(plane: &ControlPlane, nodes: &[String], _: &str) {
    cordon(plane, nodes);
    nodes.iter().for_each(|node| kubectl_drain(plane, node));
}

fn in_parallel(plane: &ControlPlane, nodes: &[String], _: &str) {
    cordon(plane, nodes);
    thread::scope(|scope| {
        nodes
            .iter()
            .for_each(|node| _ = scope.spawn(|| kubectl_drain(plane, node)))
    });
}

/// Without this, kubectl would move pods onto nodes that it has yet to drain.
fn cordon(plane: &ControlPlane, nodes: &[String]) {
    succeed(plane.kubectl().arg("cordon").args(nodes));
}

fn kubectl_drain(plane: &ControlPlane, node: &str) {
    succeed(plane.kubectl().args(["drain", node, "--ignore-daemonsets"]));
}

fn with_remuda(plane: &ControlPlane, nodes: &[String], key: &str) {
    let mut command = Command::new(if key == "remuda" {
        env!("CARGO_BIN_EXE_remuda")
    } else {
        key
    });
    succeed(
        command
            .env_clear()
            .env("KUBECONFIG", plane.kubeconfig())
            .args(["drain", "--yes"])
            .args(nodes),
    );
}

fn succeed(command: &mut Command) {
    let output = command
        .stdin(Stdio::null())
        .output()
        .expect("the program starts");
    assert!(
        output.status.success(),
        "{command:?}: {}",
        String::from_utf8_lossy(&output.stderr)
    );
}
