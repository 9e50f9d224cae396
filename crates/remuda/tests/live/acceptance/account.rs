//! An AWS account with a cluster, and all that the test has made there.

use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::Duration;

use serde_json::{Value, json};

/// Dropping it deletes what the test has made, also after a failure.
pub(super) struct Account {
    pub cluster: String,
    pub region: String,
    /// Of the Fleet, and of all else that is made.
    pub name: String,
    /// How long EKS gets to copy a size.
    pub patience: Duration,
    /// The AWS CLI and kubectl.
    pub programs: [PathBuf; 2],
    /// Points a command at the account and the cluster.
    pub configure: Box<dyn Fn(&mut Command)>,
    pub dir: tempfile::TempDir,
    /// AWS CLI commands, the last to run first.
    pub undo: Vec<String>,
}

impl Account {
    /// Runs the AWS CLI with these space-separated arguments. A refusal is its message.
    pub(super) fn try_aws(&self, arguments: &str) -> Result<Value, String> {
        let mut command = self.command(&self.programs[0], arguments);
        let output = command
            .args(["--region", &self.region, "--output", "json"])
            .output()
            .expect("run the AWS CLI");
        match output.status.success() {
            true => Ok(serde_json::from_slice(&output.stdout).unwrap_or_default()),
            false => Err(String::from_utf8_lossy(&output.stderr).trim().to_owned()),
        }
    }

    #[track_caller]
    pub(super) fn aws(&self, arguments: &str) -> Value {
        self.try_aws(arguments)
            .unwrap_or_else(|error| panic!("aws {arguments}: {error}"))
    }

    pub(super) fn remuda(&self, arguments: &str) -> Command {
        self.command(&env!("CARGO_BIN_EXE_remuda").into(), arguments)
    }

    /// Makes these the Fleet's pools, and returns whether that worked. It takes as long as machines do.
    pub(super) fn apply(&self, pools: &[Value]) -> bool {
        let spec =
            json!({"aws": {"region": self.region, "eksCluster": self.cluster}, "pools": pools});
        let fleet = json!({"apiVersion": "remuda.dev/v1", "kind": "Fleet", "metadata": {"name": self.name}, "spec": spec});
        std::fs::write(self.dir.path().join("fleet.json"), fleet.to_string()).unwrap();
        self.remuda("apply -f fleet.json --yes --prune")
            .status()
            .is_ok_and(|status| status.success())
    }

    /// The running instances of one of the Fleet's pools.
    pub(super) fn instances(&self, pool: &str) -> Vec<Value> {
        let tags = format!(
            "Name=tag:remuda.dev/fleet,Values={} Name=tag:remuda.dev/pool,Values={pool}",
            self.name
        );
        let filters = format!("--filters {tags} Name=instance-state-name,Values=running");
        let found = self.aws(&format!(
            "ec2 describe-instances {filters} --query Reservations[].Instances[]"
        ));
        found.as_array().cloned().unwrap_or_default()
    }

    /// The list of one of the Fleet's pools' Nodes.
    pub(super) fn nodes(&self, pool: &str) -> Value {
        let arguments = format!(
            "get nodes -o json -l remuda.dev/fleet={},remuda.dev/pool={pool}",
            self.name
        );
        let output = self
            .command(&self.programs[1], &arguments)
            .output()
            .expect("run kubectl");
        serde_json::from_slice(&output.stdout).unwrap_or_default()
    }

    fn command(&self, program: &PathBuf, arguments: &str) -> Command {
        let mut command = Command::new(program);
        (self.configure)(&mut command);
        command
            .args(arguments.split_whitespace())
            .current_dir(self.dir.path())
            .stdin(Stdio::null());
        command
    }
}

impl Drop for Account {
    fn drop(&mut self) {
        let mut left = Vec::new();
        if self.dir.path().join("fleet.json").exists() {
            let forget = format!(
                "-n kube-system delete --ignore-not-found configmap,lease remuda-{}",
                self.name
            );
            if !self.apply(&[])
                || !self
                    .command(&self.programs[1], &forget)
                    .status()
                    .is_ok_and(|status| status.success())
            {
                self.dir.disable_cleanup(true);
                left.push(format!(
                    "remuda apply --prune -f {}",
                    self.dir.path().join("fleet.json").display()
                ));
            }
        }
        left.extend(
            self.undo
                .iter()
                .rev()
                .filter(|undo| self.try_aws(undo).is_err())
                .map(|undo| format!("aws {undo}")),
        );
        if !left.is_empty() {
            eprintln!("Not all was cleaned up. Run:\n  {}", left.join("\n  "));
            assert!(std::thread::panicking(), "not all was cleaned up");
        }
    }
}
