//! Dumps of real clusters, from `../shared` where that exists.

use std::fs;
use std::path::{Path, PathBuf};

use remuda_objects::{DumpFile, Snapshot, read_snapshot};
use remuda_skip::shared;

use crate::{contents, read, written};

fn dumps_in(folder: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder)
        .unwrap()
        .map(|entry| entry.unwrap().path());
    paths
        .filter(|path| {
            path.extension()
                .is_some_and(|extension| extension == "json" || extension == "yaml")
        })
        .collect()
}

/// Reads files together, and checks that they survive being written.
fn read_files(paths: &[PathBuf]) -> Snapshot {
    let source = |path: &PathBuf| DumpFile {
        name: path.display().to_string(),
        bytes: fs::read(path).unwrap(),
        is_in_tree: false,
    };
    let mut snapshot =
        read_snapshot(paths.iter().map(source).collect()).unwrap_or_else(|error| panic!("{error}"));
    snapshot.state.live = true;
    assert_eq!(
        contents(&read(written(&snapshot.state)).state),
        contents(&snapshot.state),
        "{paths:?}"
    );
    snapshot
}

#[test]
fn the_shop() {
    let Some(path) = shared("examples/shop.json") else {
        return;
    };
    let state = read_files(&[path]).state;
    assert_eq!(
        (
            state.nodes().count(),
            state.pods().filter(|entry| entry.pod.is_healthy()).count()
        ),
        (9, 48)
    );
    let (_, agent) = state.daemon_sets().next().unwrap();
    assert_eq!(agent.classes.len(), 1);
    let template = agent.object.as_ref().unwrap().template.as_ref().unwrap();
    assert_eq!(
        template.tolerations,
        state.class(agent.classes[0]).template.tolerations
    );
}

#[test]
fn budgets_in_the_drain_cases_allow_what_the_real_controller_allowed() {
    let Some(folder) = shared("cases/drain") else {
        return;
    };
    let mut compared = 0;
    for path in dumps_in(&folder) {
        let state = read_files(std::slice::from_ref(&path)).state;
        // The controller updates only one of a pod's budgets when the pod changes, so overlapping ones lag.
        if state.classes().any(|(_, class)| class.budgets.len() > 1) {
            continue;
        }
        for (id, entry) in state.budgets() {
            let ours = state.allowance(id);
            let theirs = entry.budget.status.as_ref().unwrap();
            assert_eq!(
                (ours.disruptions, ours.broken),
                (theirs.disruptions_allowed, theirs.sync_failure.is_some())
            );
            compared += 1;
        }
    }
    assert!(compared > 0);
}

#[test]
fn public_dumps() {
    let Some(root) = shared("public/dumps") else {
        return;
    };
    let clusters = [
        ("honeycomb", (2, 11, 0)),
        ("kubectl-status", (1, 0, 1)),
        ("openshift", (6, 0, 1)),
        ("popeye", (5, 0, 5)),
        ("sbctl", (3, 58, 0)),
    ];
    for (folder, expected) in clusters {
        let state = read_files(&dumps_in(&root.join(folder))).state;
        assert_eq!(
            (
                state.nodes().count(),
                state.pods().count(),
                state.budgets().count()
            ),
            expected,
            "{folder}"
        );
    }
}
