//! Runs this program again, in namespaces of its own.

use std::io::{self, BufRead, BufReader};
use std::os::unix::process::{CommandExt, parent_id};
use std::path::Path;
use std::process::{self, Command, ExitStatus, Stdio};
use std::sync::{Mutex, PoisonError};
use std::{env, thread};

use remuda_skip::{Need, skip};

use super::Cluster;

const ISOLATED: &str = "REMUDA_ISOLATED";

/// Why this machine cannot run real kubelets, if it cannot.
pub fn obstacle() -> Option<String> {
    let probe = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../scripts/can-run-kubelets");
    let output = Command::new(probe).output().expect("run scripts/can-run-kubelets");
    let said = String::from_utf8_lossy(&output.stdout);
    let reason = match output.status.code() {
        Some(0) => return None,
        Some(1) => said.trim().to_owned(),
        Some(2) => format!("they need these Debian packages: {}", said.trim()),
        _ => panic!("scripts/can-run-kubelets failed: {output:?}"),
    };
    Some(format!("real kubelets cannot run here, as {reason}"))
}

/// Whether this process was started by [`rerun_isolated`].
pub fn is_isolated() -> bool {
    env::var_os(ISOLATED).is_some() && parent_id() == 1
}

/// Runs this program with other arguments, and hands over each line that it prints.
/// Afterwards no process, mount or cgroup of it is left.
pub fn rerun_isolated(arguments: &[&str], each_line: impl FnMut(String)) -> ExitStatus {
    let (output, writer) = io::pipe().expect("make a pipe");
    let mut child = script("isolate.sh")
        .arg(env::current_exe().expect("find this program"))
        .args(arguments)
        .env(ISOLATED, "1")
        // Ctrl-C must not reach the script, which has to outlive this process to clean up.
        .process_group(0)
        .stdin(Stdio::piped())
        .stdout(writer.try_clone().expect("share the pipe"))
        .stderr(writer)
        .spawn()
        .expect("start isolate.sh");
    BufReader::new(output).lines().map_while(Result::ok).for_each(each_line);
    child.wait().expect("wait for isolate.sh")
}

/// Ends this isolated process when the one that started it has gone, even if that was killed.
pub(super) fn end_with_starter() {
    thread::spawn(|| {
        _ = io::copy(&mut io::stdin(), &mut io::sink());
        process::exit(1);
    });
}

/// Runs the body of a `#[test]` on a new cluster, or skips it if the machine cannot.
pub fn test(body: impl FnOnce(&Cluster)) {
    if is_isolated() {
        return body(&Cluster::start());
    }
    if let Some(reason) = obstacle() {
        return skip(Need::Kubelets, &reason);
    }
    // A cluster that starts takes every core, which would starve another's kube-proxy.
    static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());
    let _turn = ONE_AT_A_TIME.lock().unwrap_or_else(PoisonError::into_inner);

    let thread = thread::current();
    let name = thread.name().expect("the harness names a test's thread after it");
    let mut has_passed = false;
    let status = rerun_isolated(&["--exact", name, "--include-ignored", "--nocapture", "--color=never"], |line| {
        has_passed |= line.starts_with("test result: ok. 1 passed");
        eprintln!("| {line}");
    });
    assert!(status.success() && has_passed, "{name} did not pass in its namespaces ({status})");
}

/// One of the scripts beside this file.
pub(super) fn script(name: &str) -> Command {
    let mut command = Command::new("bash");
    command.arg(Path::new(env!("CARGO_MANIFEST_DIR")).join("src/kubelets/scripts").join(name));
    command.env("PATH", search_path());
    command
}

pub(super) fn search_path() -> String {
    format!("{}:/usr/sbin:/sbin", env::var("PATH").unwrap_or_default())
}
