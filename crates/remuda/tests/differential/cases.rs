//! Recorded drains and real clusters' dumps, from the folder beside the repository.

use std::fs;
use std::path::{Path, PathBuf};

use remuda_skip::shared;
use remuda_testbed::object::{items, text};

use crate::predict::{Answer, Prediction, write_least};

const EVERY_NODE: [&str; 0] = [];

fn entries(folder: &Path) -> Vec<PathBuf> {
    let mut paths: Vec<_> = fs::read_dir(folder)
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .collect();
    paths.sort();
    paths
}

#[test]
fn recorded_drains_get_their_verdict_for_the_right_reason() {
    let Some(folder) = shared("cases/drain") else {
        return;
    };
    let verdicts = fs::read_to_string(folder.join("verdicts.tsv")).unwrap();
    assert!(!verdicts.is_empty());
    let least = tempfile::NamedTempFile::new().unwrap();
    for line in verdicts.lines() {
        let [name, verdict, why] = line.split('\t').collect::<Vec<_>>()[..] else {
            panic!("cannot read {line:?}")
        };
        let dump = [folder.join(format!("{name}.json"))];
        let expected = if verdict == "drainable" {
            Answer::Drainable
        } else {
            Answer::Blocked
        };
        let named = Prediction::of(&dump, &["node-a"]);
        assert_eq!(named.answer(), expected, "{name}: {named:#?}");
        for blocker in named.blockers() {
            assert_eq!(
                blocker["reason"] == "unschedulable",
                why == "a pod found no node",
                "{name}: {blocker}"
            );
        }
        assert!(
            Prediction::of(&dump, &EVERY_NODE)
                .nodes()
                .contains(&named.nodes()[0]),
            "{name}, with no node named"
        );
        let together = Prediction::of(&dump, &["-l", "kubernetes.io/hostname"]);
        assert_eq!(
            together.answer(),
            Answer::Blocked,
            "{name}, with no node left"
        );

        write_least(
            &serde_json::from_slice(&fs::read(&dump[0]).unwrap()).unwrap(),
            least.path(),
        );
        assert_eq!(
            Prediction::of(&[least.path()], &["node-a"]).answer(),
            expected,
            "{name}, with three kinds"
        );
    }
}

#[test]
fn every_node_of_the_public_dumps_gets_a_verdict() {
    let Some(folder) = shared("public/dumps") else {
        return;
    };
    let mut causes = Vec::new();
    for cluster in entries(&folder).iter().filter(|path| path.is_dir()) {
        let files = entries(cluster);
        let has_pods = files.iter().any(|file| {
            file.file_name()
                .unwrap()
                .to_string_lossy()
                .starts_with("pods")
        });
        let mut flags = Vec::new();
        if !has_pods {
            let refused = Prediction::of(&files, &EVERY_NODE);
            assert_eq!(refused.answer(), Answer::Blocked, "{refused:?}");
            assert!(
                refused
                    .blockers()
                    .all(|blocker| blocker["reason"] == "incomplete-input"),
                "{refused:?}"
            );
            flags.extend(["--accept", "incomplete-input=pods"]);
        }
        let alone = Prediction::of(&files, &flags);
        assert!(
            !alone.nodes().is_empty() && !items(&alone.0["assumptions"]).is_empty(),
            "{alone:?}"
        );
        causes.extend(
            alone
                .blockers()
                .map(|blocker| text(&blocker["cause"]).to_owned()),
        );

        let names: Vec<_> = alone
            .nodes()
            .iter()
            .map(|node| text(&node["name"]))
            .collect();
        let together = Prediction::of(&files, &[flags, names.clone()].concat());
        assert_eq!(together.nodes().len(), names.len());
        for node in together.nodes() {
            assert_eq!(
                node["drainable"],
                node["pods"] == 0,
                "with no node left: {node}"
            );
        }
    }
    // One cluster's other node is tainted. In another, an operator runs only on the one master.
    assert!(
        causes.contains(&"taint type=hound:NoSchedule".to_owned()),
        "{causes:?}"
    );
    assert!(
        causes.contains(&"node selector of Deployment kurl/ekc-operator".to_owned()),
        "{causes:?}"
    );
}
