//! Holds `check` against what a real control plane does.
//!
//! `REMUDA_SEEDS=1..301` chooses the random clusters. Each one's dump is kept in Cargo's folder for test files.

mod cases;
mod cluster;
mod drain;
mod fixes;
mod moment;
mod predict;
mod settle;
mod surge;
mod workloads;

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::time::Duration;

use fastrand::Rng;
use remuda_testbed::object::text;
use remuda_testbed::{ControlPlane, KubeletOptions};

use cluster::Cluster;
use drain::Roll;
use fixes::Fixes;
use predict::{Answer, Prediction, write_least};
use workloads::chance;

/// How often each prediction met each real outcome.
#[derive(Debug, Default)]
struct Tally {
    whole_dump: BTreeMap<(Answer, Answer), u32>,
    nodes_pods_and_budgets: BTreeMap<(Answer, Answer), u32>,
    clusters_by_reason: BTreeMap<String, u32>,
    clusters_with: BTreeMap<&'static str, u32>,
}

impl Tally {
    fn count(&mut self, whole: &Prediction, least: &Prediction, real: Answer) {
        *self.whole_dump.entry((whole.answer(), real)).or_default() += 1;
        *self
            .nodes_pods_and_budgets
            .entry((least.answer(), real))
            .or_default() += 1;
        for reason in whole
            .blockers()
            .map(|blocker| text(&blocker["reason"]))
            .collect::<BTreeSet<_>>()
        {
            *self
                .clusters_by_reason
                .entry(reason.to_owned())
                .or_default() += 1;
        }
    }
}

#[test]
fn predictions_match_real_drains() {
    let plane = ControlPlane::start();
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("differential");
    std::fs::create_dir_all(&folder).unwrap();
    let mut tally = Tally::default();
    let mut fixes = Fixes::default();
    let mut wrong = Vec::new();
    for seed in remuda_conformance::chosen_seeds().unwrap_or(1..13) {
        let mut rng = Rng::with_seed(seed);
        let stop_delay = Duration::from_millis(if rng.bool() { 30 } else { 200 });
        let kubelet = plane.kubelet(KubeletOptions::default().stop_delay(stop_delay));
        let cluster = Cluster::create(plane.api(), &mut rng);
        let nodes = cluster.choose_nodes(&mut rng);
        let mut moment = Rng::with_seed(!seed);
        let roll = match &nodes[..] {
            [node] if chance(&mut moment, 30) => cluster.put_in_pool(node),
            _ => Roll::Drain,
        };
        let traits = [
            ("a surge node", roll == Roll::Upgrade),
            (
                "a terminating pod",
                chance(&mut moment, 25) && cluster.start_terminating(&mut moment),
            ),
            (
                "a quota",
                chance(&mut moment, 25) && cluster.ration(&mut moment),
            ),
        ];
        let traits = Vec::from_iter(
            traits
                .into_iter()
                .filter_map(|(name, has)| has.then_some(name)),
        );
        traits
            .iter()
            .for_each(|name| *tally.clusters_with.entry(name).or_default() += 1);
        let mut arguments = nodes.clone();
        arguments.extend((roll == Roll::Upgrade).then(|| "--upgrade".to_owned()));
        let dump = plane.dump();
        let files = ["", "-least"].map(|suffix| folder.join(format!("{seed}{suffix}.json")));
        std::fs::write(&files[0], dump.to_string()).unwrap();
        write_least(&dump, &files[1]);
        let [whole, least] = files.map(|file| Prediction::of(&[file], &arguments));
        fixes.try_new_ones(&plane, &whole);

        let troubles = drain::drain(&cluster, &nodes, roll, &mut rng);
        let predicted = whole.answer();
        let real = if troubles.is_empty() {
            Answer::Drainable
        } else {
            Answer::Blocked
        };
        println!(
            "seed {seed}, {} with {traits:?}: predicted {predicted:?}, was {real:?} {troubles:?}",
            nodes.join("+")
        );
        tally.count(&whole, &least, real);
        if predicted != real {
            whole
                .blockers()
                .for_each(|blocker| println!("    {}", text(&blocker["message"])));
            // Either outcome bears out an unknown.
            wrong.extend((predicted != Answer::Unknown).then_some(seed));
        }
        drop((kubelet, cluster));
        plane.reset();
    }
    println!(
        "By (predicted, real): {tally:?}\nForms of fix that the API server accepted: {}",
        fixes.0.len()
    );
    assert!(
        wrong.is_empty(),
        "wrong for seeds {wrong:?}, whose dumps are in {}",
        folder.display()
    );
    // An answer of "unknown" is never wrong, so it must be rare: one in fifty, or two of a small sample.
    let all: u32 = tally.whole_dump.values().sum();
    let unknown: u32 = tally
        .whole_dump
        .iter()
        .filter(|((answer, _), _)| *answer == Answer::Unknown)
        .map(|(_, n)| n)
        .sum();
    assert!(
        unknown <= (all / 50).max(2),
        "{unknown} of {all} answers are unknown"
    );
}
