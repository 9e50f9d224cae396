//! Runs this program again under a wrapper that gives it namespaces of its own.

use std::io::{self, BufRead, BufReader};
use std::os::unix::process::{CommandExt, parent_id};
use std::process::{self, Command, ExitStatus, Stdio};
use std::sync::{Mutex, PoisonError};
use std::{env, thread};

const ISOLATED: &str = "REMUDA_ISOLATED";

/// Whether this process is such a second run.
pub fn is_isolated() -> bool {
    env::var_os(ISOLATED).is_some() && parent_id() == 1
}

/// Runs this program with other arguments, and hands over each line that it prints.
pub(crate) fn program(
    mut wrapper: Command,
    arguments: &[&str],
    each_line: impl FnMut(String),
) -> ExitStatus {
    let (output, writer) = io::pipe().expect("make a pipe");
    let mut child = wrapper
        .arg(env::current_exe().expect("find this program"))
        .args(arguments)
        .env(ISOLATED, "1")
        // Ctrl-C must not reach the wrapper, which has to outlive this process to clean up.
        .process_group(0)
        .stdin(Stdio::piped())
        .stdout(writer.try_clone().expect("share the pipe"))
        .stderr(writer)
        .spawn()
        .expect("start the wrapper");
    // It holds the pipe's other end, which would never close.
    drop(wrapper);
    BufReader::new(output)
        .lines()
        .map_while(Result::ok)
        .for_each(each_line);
    child.wait().expect("wait for the wrapper")
}

/// Runs the calling `#[test]` again, and fails unless it passes there.
pub(crate) fn test(wrapper: Command) {
    // A cluster that starts takes every core, which would starve another.
    static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());
    let _turn = ONE_AT_A_TIME.lock().unwrap_or_else(PoisonError::into_inner);

    let thread = thread::current();
    let name = thread
        .name()
        .expect("the harness names a test's thread after it");
    let mut has_passed = false;
    let status = program(
        wrapper,
        &[
            "--exact",
            name,
            "--include-ignored",
            "--nocapture",
            "--color=never",
        ],
        |line| {
            has_passed |= line.starts_with("test result: ok. 1 passed");
            eprintln!("| {line}");
        },
    );
    assert!(
        status.success() && has_passed,
        "{name} did not pass in its namespaces ({status})"
    );
}

/// Ends this isolated process when the one that started it has gone, even if that was killed.
pub(crate) fn end_with_starter() {
    thread::spawn(|| {
        _ = io::copy(&mut io::stdin(), &mut io::sink());
        process::exit(1);
    });
}

/// `PATH`, with the folders that hold `ip`.
pub(crate) fn search_path() -> String {
    format!("{}:/usr/sbin:/sbin", env::var("PATH").unwrap_or_default())
}
