//! Holds a drain's estimate against its real duration, on real kubelets. See docs/dev/benchmarks.md.

use std::path::PathBuf;
use std::process::{Command, ExitCode};
use std::thread;
use std::time::{Duration, Instant};

use clap::{Parser, ValueEnum};
use remuda_testbed::estimate_in;
use remuda_testbed::kubelets::{self, App, Cluster};

const SIDES: [[&str; 2]; 2] = [["a-0", "a-1"], ["b-0", "b-1"]];
const TOLERANCE: f64 = 0.15;
/// Long enough for the scheduler to have seen a cordon lifted.
const SETTLE: Duration = Duration::from_secs(2);

/// Holds a drain's estimate against its real duration
#[derive(Parser)]
struct Options {
    /// The workloads to drain [default: all]
    workloads: Vec<Workload>,
    /// The remuda to measure, by its absolute path
    #[arg(long, default_value = env!("CARGO_BIN_EXE_remuda"))]
    binary: PathBuf,
    /// Set for the process that has namespaces of its own.
    #[arg(long, hide = true)]
    isolated: bool,
    /// Cargo passes it.
    #[arg(long, hide = true)]
    bench: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, ValueEnum)]
enum Workload {
    Fast,
    SlowStart,
    SlowStop,
    WholeGrace,
}

impl Workload {
    fn app(self) -> App {
        match self {
            Workload::Fast => App::deployment("fast", 8),
            Workload::SlowStart => App::deployment("slow-start", 3).start_after(15),
            Workload::SlowStop => App::stateful_set("slow-stop", 3).pre_stop(20),
            Workload::WholeGrace => App::stateful_set("whole-grace", 3).killed_after(12),
        }
    }
}

fn main() -> ExitCode {
    let options = Options::parse();
    let is_met = if options.isolated {
        measure_all(&options)
    } else if let Some(reason) = kubelets::obstacle() {
        eprintln!("{reason}");
        false
    } else {
        let given = Vec::from_iter(std::env::args().skip(1));
        let arguments = Vec::from_iter(given.iter().map(String::as_str).chain(["--isolated"]));
        kubelets::rerun_isolated(&arguments, |line| println!("{line}")).success()
    };
    if is_met {
        ExitCode::SUCCESS
    } else {
        ExitCode::FAILURE
    }
}

/// Drains each workload there and back, so that the second estimate has the first run's times.
fn measure_all(options: &Options) -> bool {
    let cluster = Cluster::start();
    let (api, _nodes) = (cluster.api(), cluster.add_nodes(SIDES.as_flattened()));
    let is_chosen =
        |workload: &&Workload| options.workloads.is_empty() || options.workloads.contains(workload);
    let mut is_met = true;
    println!(
        "| Workload | Run | Estimate | Range | Real | Estimate / real | Target |\n|---|---|---|---|---|---|---|"
    );
    for workload in Workload::value_variants().iter().filter(is_chosen) {
        let app = workload.app();
        SIDES[1].iter().for_each(|node| api.cordon(node, true));
        app.launch(api);
        SIDES[1].iter().for_each(|node| api.cordon(node, false));
        for (run, nodes) in ["first", "second"].into_iter().zip(SIDES) {
            let remuda = |arguments: &[&str]| remuda(&cluster, options, arguments, &nodes);
            thread::sleep(SETTLE);
            let [least, estimate, most] =
                estimate_in(&remuda(&["drain", "--dry-run"])).map(|seconds| seconds as f64);
            let started = Instant::now();
            remuda(&["drain", "--yes"]);
            let real = started.elapsed().as_secs_f64();
            remuda(&["uncordon"]);
            let ratio = estimate / real;
            let holds = (least..=most).contains(&real)
                && (*workload == Workload::WholeGrace || (ratio - 1.0).abs() <= TOLERANCE);
            let verdict = if holds { "met" } else { "missed" };
            println!(
                "| {workload:?} | {run} | {estimate} s | {least} to {most} s | {real:.1} s | {ratio:.2} | {verdict} |"
            );
            is_met &= holds;
        }
        App::remove_all(&[app], api);
    }
    is_met
}

fn remuda(cluster: &Cluster, options: &Options, arguments: &[&str], nodes: &[&str]) -> String {
    let mut command = Command::new(&options.binary);
    command
        .env_clear()
        .env("KUBECONFIG", cluster.plane.kubeconfig())
        .args(arguments)
        .args(nodes);
    let output = command.output().expect("run remuda");
    assert!(output.status.success(), "{output:?}");
    String::from_utf8_lossy(&output.stdout).into_owned()
}
