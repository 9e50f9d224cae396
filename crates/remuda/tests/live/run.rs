//! One process of the binary, followed through its events.

use std::io::{BufRead, BufReader, Read};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::thread::{self, JoinHandle};
use std::time::Instant;

use remuda_testbed::{ControlPlane, Kind, PATIENCE};
use serde_json::{Value, json};

/// The binary with these space-separated arguments, as the cluster's admin. It inherits no settings.
pub(crate) fn remuda(plane: &ControlPlane, arguments: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_remuda"));
    command
        .env_clear()
        .env("HOME", plane.dir())
        .env("KUBECONFIG", plane.kubeconfig());
    command
        .env("AWS_EC2_METADATA_DISABLED", "true")
        .current_dir(plane.dir())
        .args(arguments.split_whitespace());
    command
}

/// Runs a command to its end.
#[track_caller]
pub(crate) fn run(command: &mut Command) -> Ended {
    Run::start(command).finish()
}

/// Cuts a dead writer's Lease from 15 s to 1 s, for the tests that are not about that wait.
pub(crate) fn shorten_lease(plane: &ControlPlane, name: &str) {
    plane.api().patch(
        Kind::LEASE,
        &format!("kube-system/{name}"),
        &json!({"spec": {"leaseDurationSeconds": 1}}),
    );
}

/// Sends a signal, such as `STOP`, to a process that the test has started.
pub(crate) fn signal(id: u32, name: &str) {
    let status = Command::new("/bin/sh")
        .args(["-c", r#"kill -"$1" "$0""#, &id.to_string(), name])
        .status();
    assert!(status.unwrap().success());
}

/// A running process. Dropping it kills it.
pub(crate) struct Run {
    child: Child,
    lines: Receiver<String>,
    stdout: String,
    stderr: Option<JoinHandle<String>>,
}

impl Run {
    pub(crate) fn start(command: &mut Command) -> Run {
        let mut child = command
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        eprintln!(
            "[{}] remuda {:?}",
            child.id(),
            command.get_args().collect::<Vec<_>>()
        );
        let stdout = child.stdout.take().unwrap();
        let mut stderr = child.stderr.take().unwrap();
        let (sender, lines) = mpsc::channel();
        thread::spawn(move || {
            BufReader::new(stdout)
                .lines()
                .map_while(Result::ok)
                .try_for_each(|text| sender.send(text))
        });
        let stderr = thread::spawn(move || {
            let mut text = String::new();
            stderr.read_to_string(&mut text).unwrap();
            text
        });
        Run {
            child,
            lines,
            stdout: String::new(),
            stderr: Some(stderr),
        }
    }

    pub(crate) fn id(&self) -> u32 {
        self.child.id()
    }

    /// Reads up to the next event of this name. `None` if the process ends first.
    #[track_caller]
    pub(crate) fn reach(&mut self, name: &str) -> Option<Value> {
        self.reach_any(&[name])
    }

    /// The same for the first of several.
    #[track_caller]
    pub(crate) fn reach_any(&mut self, names: &[&str]) -> Option<Value> {
        let deadline = Instant::now() + PATIENCE;
        loop {
            let line = match self
                .lines
                .recv_timeout(deadline.saturating_duration_since(Instant::now()))
            {
                Ok(line) => line,
                Err(RecvTimeoutError::Disconnected) => return None,
                Err(RecvTimeoutError::Timeout) => {
                    panic!("no event of {names:?}, and no end, within {PATIENCE:?}")
                }
            };
            self.stdout += &format!("{line}\n");
            if let Some(event) = event(&line) {
                eprintln!("[{}] {line}", self.id());
                if names.iter().any(|name| event["event"] == *name) {
                    return Some(event);
                }
            }
        }
    }

    /// Reads up to the next event of this name, which must come.
    #[track_caller]
    pub(crate) fn expect(&mut self, name: &str) -> Value {
        let Some(event) = self.reach(name) else {
            panic!("it ended before any event {name:?}")
        };
        event
    }

    pub(crate) fn has_ended(&mut self) -> bool {
        self.child.try_wait().unwrap().is_some()
    }

    /// Sends Ctrl-C.
    pub(crate) fn interrupt(&self) {
        signal(self.id(), "INT");
    }

    /// Sends SIGKILL.
    pub(crate) fn kill(mut self) -> Ended {
        self.child.kill().unwrap();
        self.finish()
    }

    #[track_caller]
    pub(crate) fn finish(mut self) -> Ended {
        self.reach("");
        let code = self.child.wait().unwrap().code();
        Ended {
            code,
            stdout: std::mem::take(&mut self.stdout),
            stderr: self.take_stderr(),
        }
    }

    fn take_stderr(&mut self) -> String {
        let text = self
            .stderr
            .take()
            .and_then(|reader| reader.join().ok())
            .unwrap_or_default();
        text.lines()
            .for_each(|line| eprintln!("[{}] {line}", self.id()));
        text
    }
}

impl Drop for Run {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
        self.take_stderr();
    }
}

/// What a process left behind.
pub(crate) struct Ended {
    /// `None` if a signal ended it.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Ended {
    #[track_caller]
    pub(crate) fn exits(self, code: i32) -> Ended {
        assert_eq!(self.code, Some(code), "{}\n{}", self.stdout, self.stderr);
        self
    }

    /// Asserts that standard error holds this text.
    #[track_caller]
    pub(crate) fn says(self, text: &str) -> Ended {
        let unwrapped =
            |text: &str| Vec::from_iter(text.replace("\\\n", "").split_whitespace()).join(" ");
        assert!(
            unwrapped(&self.stderr).contains(&unwrapped(text)),
            "{text:?} is not in:\n{}",
            self.stderr
        );
        self
    }

    #[track_caller]
    pub(crate) fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap()
    }

    /// The events of one name.
    pub(crate) fn events(&self, name: &str) -> Vec<Value> {
        self.stdout
            .lines()
            .filter_map(event)
            .filter(|event| event["event"] == name)
            .collect()
    }

    /// Why it was blocked, each reason once.
    pub(crate) fn reasons(&self) -> Vec<String> {
        let events = self.events("blocked");
        let blockers = events
            .iter()
            .flat_map(|event| event["blockers"].as_array().unwrap());
        let mut reasons: Vec<_> = blockers
            .map(|blocker| blocker["reason"].as_str().unwrap().to_owned())
            .collect();
        reasons.sort();
        reasons.dedup();
        reasons
    }
}

fn event(line: &str) -> Option<Value> {
    serde_json::from_str(line)
        .ok()
        .filter(|value: &Value| value["event"].is_string())
}
