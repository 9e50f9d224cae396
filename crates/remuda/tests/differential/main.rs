//! Holds `check` against what a real control plane does.
//!
//! `REMUDA_SEEDS=1-300` chooses the random clusters. Each one's dump is kept in Cargo's folder for test files.

mod cases;
mod cluster;
mod drain;
mod settle;
mod workloads;

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::path::Path;
use std::time::Duration;

use fastrand::Rng;
use remuda_core::finding::BlockReason;
use remuda_core::fleet::DrainPolicy;
use remuda_core::report::Check;
use remuda_objects::{Source, read_snapshot};
use remuda_testbed::{ControlPlane, KubeletOptions};

use cluster::Cluster;

const DEFAULT_SEEDS: RangeInclusive<u64> = 1..=6;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Answer {
    Drainable,
    Blocked,
    /// It depends on the order, so either outcome bears it out.
    Unknown,
}

fn predict(dump: Vec<u8>, nodes: &[String]) -> (Answer, Check) {
    let state = read_snapshot(vec![Source { name: "dump".to_owned(), bytes: dump }]).expect("a readable dump").state;
    let ids: Vec<_> = nodes.iter().map(|name| state.node_named(name).expect("a node of the dump").0).collect();
    let check = remuda_core::check::check(&state, &ids, true, &DrainPolicy::default());
    let answers = check.nodes.iter().flat_map(|node| &node.blockers).map(|blocker| match blocker.reason {
        BlockReason::Unknown => Answer::Unknown,
        _ => Answer::Blocked,
    });
    (answers.min().unwrap_or(Answer::Drainable), check)
}

fn seeds() -> RangeInclusive<u64> {
    let Ok(text) = std::env::var("REMUDA_SEEDS") else { return DEFAULT_SEEDS };
    let (first, last) = text.split_once('-').unwrap_or((&text, &text));
    let number = |text: &str| text.parse().expect("REMUDA_SEEDS is a number, or a range such as 1-300");
    number(first)..=number(last)
}

#[test]
fn predictions_match_real_drains() {
    let plane = ControlPlane::start();
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("differential");
    std::fs::create_dir_all(&folder).unwrap();
    let (mut tally, mut reasons, mut wrong) = (BTreeMap::<_, u32>::new(), BTreeMap::<_, u32>::new(), Vec::new());
    for seed in seeds() {
        let mut rng = Rng::with_seed(seed);
        let stop_delay = Duration::from_millis(if rng.bool() { 30 } else { 200 });
        let kubelet = plane.kubelet(KubeletOptions::default().stop_delay(stop_delay));
        let cluster = Cluster::create(plane.api(), &mut rng);
        let nodes = cluster.choose_nodes(&mut rng);
        let dump = plane.dump().to_string();
        std::fs::write(folder.join(format!("{seed}.json")), &dump).unwrap();

        let (predicted, check) = predict(dump.into_bytes(), &nodes);
        let troubles = drain::drain(&cluster, &nodes, &mut rng);
        let real = if troubles.is_empty() { Answer::Drainable } else { Answer::Blocked };
        println!("seed {seed}, {}: predicted {predicted:?}, was {real:?} {troubles:?}", nodes.join("+"));
        *tally.entry((predicted, real)).or_default() += 1;
        let blockers = || check.nodes.iter().flat_map(|node| &node.blockers);
        blockers().for_each(|blocker| *reasons.entry(blocker.reason).or_default() += 1);
        if predicted != real {
            blockers().for_each(|blocker| println!("    {}", blocker.message));
            wrong.extend((predicted != Answer::Unknown).then_some(seed));
        }
        drop((kubelet, cluster));
        plane.reset();
    }
    println!("(predicted, real): {tally:?}\nblockers: {reasons:?}");
    assert!(wrong.is_empty(), "wrong for seeds {wrong:?}, whose dumps are in {}", folder.display());
}
