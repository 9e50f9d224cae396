//! The agent in a server's installer, whose calls grpcurl makes. It runs no action, and notes the image.

use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::{Mutex, Weak};
use std::thread::sleep;
use std::time::Duration;

use serde_json::{Value, json};

use super::super::server::Phase;
use super::super::{HARDWARE, NAMESPACE, Quirk, State};
use crate::Instance;
use crate::object::{items, text};
use crate::process::installed;

const PAUSE: Duration = Duration::from_millis(100);
/// How long the default template's last action waits before it restarts the server.
const RESTART_DELAY: Duration = Duration::from_secs(10);

/// One boot of one server.
pub(super) struct Agent {
    pub state: Weak<Mutex<State>>,
    pub server: String,
    pub mac: String,
    pub boot: u32,
    pub port: u16,
    /// It holds `agent.proto`.
    pub folder: PathBuf,
}

impl Agent {
    /// `None` once the server has been switched off.
    fn with<T>(&self, work: impl FnOnce(&mut State) -> T) -> Option<T> {
        let shared = self.state.upgrade()?;
        let mut state = shared.lock().ok()?;
        (state.server(&self.server).power_cuts == self.boot).then(|| work(&mut state))
    }

    /// Calls until there is an answer. The server itself holds a call for a while if it has no action.
    fn call(&self, method: &str, request: &Value) -> Option<Value> {
        loop {
            let mut command = Command::new(installed("clients/bin/grpcurl"));
            command
                .env_clear()
                .current_dir(&self.folder)
                .args(["-plaintext", "-proto=agent.proto"]);
            command.args([format!("-d={request}"), format!("127.0.0.1:{}", self.port)]);
            let mut child = command
                .arg(format!("proto.WorkflowService/{method}"))
                .stdout(Stdio::piped())
                .spawn()
                .ok()?;
            while child.try_wait().ok()?.is_none() {
                if self.with(|_| ()).is_none() {
                    _ = child.kill();
                }
                sleep(PAUSE);
            }
            let output = child.wait_with_output().ok()?;
            self.with(|_| ())?;
            if output.status.success() {
                return serde_json::from_slice(&output.stdout).ok();
            }
            sleep(PAUSE * 10);
        }
    }

    fn report(&self, action: &Value, outcome: &str) -> Option<Value> {
        let now = json!({"seconds": jiff::Timestamp::now().as_second()});
        let mut report = json!({"agent": self.mac, "outcome": outcome, "began": now, "ended": now});
        ["workflow", "task", "id", "name"]
            .into_iter()
            .for_each(|key| report[key] = action[key].clone());
        self.call("ReportActionStatus", &report)
    }

    pub(super) fn run(&self) -> Option<()> {
        loop {
            let action = self.call("GetAction", &json!({"agent": self.mac}))?;
            self.report(&action, "RUNNING")?;
            let variable = |key: &str| {
                items(&action["environment"])
                    .iter()
                    .find_map(|environment| text(environment).strip_prefix(key))
            };
            if let Some(image) = variable("IMG_URL=") {
                assert_eq!(
                    variable("DEST_DISK=").unwrap_or("/dev/sda"),
                    "/dev/sda",
                    "the template is rendered"
                );
                if self.with(|state| state.server(&self.server).quirks.contains(&Quirk::BadDisk))? {
                    return self.report(&action, "FAILED").map(drop);
                }
                self.with(|state| {
                    image.clone_into(&mut state.server(&self.server).image);
                    let id = self.server.clone();
                    let image = image.to_owned();
                    state.installs.push(Instance {
                        id,
                        image,
                        ..Instance::default()
                    });
                })?;
            }
            self.report(&action, "SUCCESS")?;
            if action["command"][0] == "reboot" {
                return self.restart();
            }
        }
    }

    /// A server that may still boot from the network does so, and never joins.
    fn restart(&self) -> Option<()> {
        for _ in 0..RESTART_DELAY.as_secs() {
            let hardware = self.with(|state| {
                state
                    .api
                    .get(HARDWARE, &format!("{NAMESPACE}/{}", self.server))
            })??;
            if hardware["spec"]["interfaces"][0]["netboot"]["allowPXE"] != true {
                return self.with(|state| state.server(&self.server).phase = Phase::Joining);
            }
            sleep(Duration::from_secs(1));
        }
        self.with(|state| {
            _ = state
                .violations
                .insert(format!("{} restarted into the installer", self.server))
        })
    }
}
