//! Runs `remuda check` as a user would.

use std::path::Path;
use std::process::Command;

use remuda_testbed::object::items;
use serde_json::Value;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Answer {
    Drainable,
    Blocked,
    /// Every blocker has the reason `unknown`.
    Unknown,
}

/// What `check -o json` printed.
#[derive(Debug)]
pub(crate) struct Prediction(pub Value);

impl Prediction {
    pub(crate) fn of(snapshots: &[impl AsRef<Path>], arguments: &[impl AsRef<str>]) -> Prediction {
        let mut command = Command::new(env!("CARGO_BIN_EXE_remuda"));
        // A random cluster may have no budget.
        command
            .args([
                "check",
                "-o",
                "json",
                "--accept",
                "incomplete-input=budgets",
            ])
            .args(arguments.iter().map(AsRef::as_ref));
        for snapshot in snapshots {
            command.arg("--snapshot").arg(snapshot.as_ref());
        }
        let output = command.output().unwrap();
        let prediction = Prediction(
            serde_json::from_slice(&output.stdout).unwrap_or_else(|_| panic!("{output:?}")),
        );
        let code = if prediction.answer() == Answer::Drainable {
            0
        } else {
            3
        };
        assert_eq!(output.status.code(), Some(code), "{command:?}");
        for node in prediction.nodes() {
            assert_eq!(node["drainable"], items(&node["blockers"]).is_empty());
        }
        // Input that is incomplete has no pod to blame, and a lost volume needs none.
        for blocker in prediction.blockers().filter(|blocker| {
            blocker["reason"] != "incomplete-input" && blocker["reason"] != "local-data"
        }) {
            assert!(
                blocker["pod"].is_string() && blocker["cause"] != "",
                "{blocker}"
            );
            let is_command_or_flag =
                |fix: &str| fix.starts_with("kubectl ") || fix.starts_with("--");
            assert!(
                blocker["fix"].as_str().is_some_and(is_command_or_flag),
                "{blocker}"
            );
        }
        prediction
    }

    pub(crate) fn nodes(&self) -> &[Value] {
        items(&self.0["nodes"])
    }

    pub(crate) fn blockers(&self) -> impl Iterator<Item = &Value> {
        self.nodes()
            .iter()
            .flat_map(|node| items(&node["blockers"]))
    }

    pub(crate) fn answer(&self) -> Answer {
        let answer = |blocker: &Value| {
            if blocker["reason"] == "unknown" {
                Answer::Unknown
            } else {
                Answer::Blocked
            }
        };
        self.blockers()
            .map(answer)
            .min()
            .unwrap_or(Answer::Drainable)
    }
}

/// Writes what `kubectl get nodes,pods,pdb -A -o json` would have printed.
pub(crate) fn write_least(dump: &Value, path: &Path) {
    let is_kept = |item: &&Value| {
        ["Node", "Pod", "PodDisruptionBudget"]
            .iter()
            .any(|kind| item["kind"] == *kind)
    };
    let kept: Vec<_> = items(&dump["items"]).iter().filter(is_kept).collect();
    std::fs::write(
        path,
        serde_json::json!({"apiVersion": "v1", "kind": "List", "items": kept}).to_string(),
    )
    .unwrap();
}
