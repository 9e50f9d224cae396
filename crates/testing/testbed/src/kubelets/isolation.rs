//! Runs this program again, on a bridge and in cgroups of its own.

use std::path::Path;
use std::process::{Command, ExitStatus};

use remuda_skip::{Need, skip};

use super::Cluster;
use crate::rerun::{self, is_isolated, search_path};

/// Why this machine cannot run real kubelets, if it cannot.
pub fn obstacle() -> Option<String> {
    let probe = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../../scripts/can-run-kubelets");
    let output = Command::new(probe)
        .output()
        .expect("run scripts/can-run-kubelets");
    let said = String::from_utf8_lossy(&output.stdout);
    let reason = match output.status.code() {
        Some(0) => return None,
        Some(1) => said.trim().to_owned(),
        Some(2) => format!("they need these Debian packages: {}", said.trim()),
        _ => panic!("scripts/can-run-kubelets failed: {output:?}"),
    };
    Some(format!("real kubelets cannot run here, as {reason}"))
}

/// Runs this program with other arguments, and hands over each line that it prints.
/// Afterwards no process, mount or cgroup of it is left.
pub fn rerun_isolated(arguments: &[&str], each_line: impl FnMut(String)) -> ExitStatus {
    rerun::program(script("isolate.sh"), arguments, each_line)
}

/// Runs the body of a `#[test]` on a new cluster, or skips it if the machine cannot.
pub fn test(body: impl FnOnce(&Cluster)) {
    if is_isolated() {
        return body(&Cluster::start());
    }
    if let Some(reason) = obstacle() {
        return skip(Need::Kubelets, &reason);
    }
    rerun::test(script("isolate.sh"));
}

/// One of the scripts beside this file.
pub(super) fn script(name: &str) -> Command {
    let mut command = Command::new("bash");
    command.arg(
        Path::new(env!("CARGO_MANIFEST_DIR"))
            .join("src/kubelets/scripts")
            .join(name),
    );
    command.env("PATH", search_path());
    command
}
