//! Recorded drains and real clusters' dumps, from the folder beside the repository.

use std::fs;
use std::path::{Path, PathBuf};

use remuda_core::check::check;
use remuda_core::finding::BlockReason;
use remuda_core::fleet::DrainPolicy;
use remuda_objects::{Source, read_snapshot};

use crate::{Answer, predict};

fn shared(folder: &str) -> Option<PathBuf> {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../../shared").join(folder);
    if !path.is_dir() {
        println!("skipped: there is no ../shared/{folder}");
    }
    path.is_dir().then_some(path)
}

fn entries(folder: &Path) -> Vec<PathBuf> {
    let mut paths: Vec<_> = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).collect();
    paths.sort();
    paths
}

#[test]
fn recorded_drains_get_their_verdict_for_the_right_reason() {
    let Some(folder) = shared("cases/drain") else { return };
    let verdicts = fs::read_to_string(folder.join("verdicts.tsv")).unwrap();
    assert!(!verdicts.is_empty());
    for line in verdicts.lines() {
        let [name, verdict, why] = line.split('\t').collect::<Vec<_>>()[..] else { panic!("cannot read {line:?}") };
        let (answer, check) = predict(fs::read(folder.join(format!("{name}.json"))).unwrap(), &["node-a".to_owned()]);
        let expected = if verdict == "drainable" { Answer::Drainable } else { Answer::Blocked };
        assert_eq!(answer, expected, "{name}: {check:#?}");
        for blocker in &check.nodes[0].blockers {
            println!("{name}: {}\n    {}", blocker.message, blocker.fix);
            assert_eq!(
                blocker.reason == BlockReason::Unschedulable,
                why == "a pod found no node",
                "{name}: {blocker:?}"
            );
        }
    }
}

#[test]
fn every_node_of_the_public_dumps_gets_a_verdict() {
    let Some(folder) = shared("public/dumps") else { return };
    let mut blockers = 0;
    for cluster in entries(&folder).iter().filter(|path| path.is_dir()) {
        let source = |path: &PathBuf| Source { name: path.display().to_string(), bytes: fs::read(path).unwrap() };
        let state = read_snapshot(entries(cluster).iter().map(source).collect()).unwrap().state;
        let nodes: Vec<_> = state.nodes().map(|(id, _)| id).collect();
        for together in [false, true] {
            let check = check(&state, &nodes, together, &DrainPolicy::default());
            assert_eq!(check.nodes.len(), nodes.len());
            assert!(!check.assumptions.is_empty(), "{} is partial", cluster.display());
            for blocker in check.nodes.iter().flat_map(|node| &node.blockers) {
                assert!(blocker.pod.is_some() && blocker.fix.starts_with("kubectl "), "{blocker:?}");
                blockers += 1;
            }
        }
    }
    assert!(blockers > 0, "no cluster survives losing all its nodes");
}
