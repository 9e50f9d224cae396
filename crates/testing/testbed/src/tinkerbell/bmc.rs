//! BMC Jobs.

use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::{JOB, Outcome, Quirk, State};
use crate::object::{items, name};

/// Long enough for a release that does not wait for it to show.
const JOB_TIME: Duration = Duration::from_millis(700);

impl State {
    pub(super) fn run_job(&mut self, job: &Value, hardware: &Value) -> Outcome {
        let server = self.server(name(hardware));
        if !job["status"]["conditions"].is_null()
            || server.job_began.get_or_insert_with(Instant::now).elapsed() < JOB_TIME
        {
            return Ok(());
        }
        server.job_began = None;
        if server.quirks.contains(&Quirk::DeadBmc) {
            let failed =
                json!({"type": "Failed", "status": "True", "message": "connection refused"});
            return self.set_status(JOB, job, json!({"conditions": [failed]}));
        }
        let mut from_network = false;
        for task in items(&job["spec"]["tasks"]) {
            from_network |= task["oneTimeBootDeviceAction"]["device"][0] == "pxe";
            match task["powerAction"].as_str() {
                Some("off") => self.switch_off(name(hardware)),
                Some("on") if from_network => self.netboot(hardware),
                _ => {}
            }
        }
        self.set_status(
            JOB,
            job,
            json!({"conditions": [{"type": "Completed", "status": "True"}]}),
        )
    }
}
