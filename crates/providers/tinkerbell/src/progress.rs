//! What is due for a claimed server, from what its objects say. There is no I/O here.

use std::time::Duration;

use remuda_model::supply::SetAside;
use remuda_model::time::{Time, spell};
use remuda_provider::json::{items, text};
use serde_json::Value;

use crate::claim::{ClaimStage, ServerClaim};

/// Tinkerbell reports a Template as missing until its cache has it, and then tries again.
const RENDERING_GRACE: Duration = Duration::from_secs(30);

/// A claim, and all that bears on it.
#[derive(Debug, Clone, Copy)]
pub(crate) struct ObservedClaim<'a> {
    pub claim: &'a ServerClaim,
    pub has_bmc: bool,
    /// Tinkerbell then tells the BMC itself.
    pub boots_from_iso: bool,
    pub workflow: Option<&'a Value>,
    pub netboot: Option<&'a Value>,
    pub power_off: Option<&'a Value>,
    pub node: Option<&'a Value>,
    pub boot_timeout: Duration,
    pub now: Time,
}

/// The next thing to do.
#[derive(Debug, Clone, PartialEq)]
pub(crate) enum NextAction {
    Nothing,
    /// Have its BMC restart it from the network.
    Boot,
    WriteWorkflow,
    /// Delete its Workflow, which failed only because someone else wrote to the Hardware.
    WithdrawWorkflow,
    /// Tinkerbell has taken its Workflow up.
    Begin,
    /// Keep its token good. Once the image is `written`, it must boot from its disk.
    Wait {
        written: bool,
    },
    /// Its node is Ready.
    Finish,
    GiveUp(SetAside),
    /// Stop its Workflow, and tell its BMC, again if that has failed.
    PowerOff,
    /// It is off.
    Free,
}

/// What is due, and how to tell a person.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct ClaimProgress {
    pub due: NextAction,
    pub step: Option<String>,
    pub needs_hand: bool,
}

fn doing(due: NextAction, step: impl Into<String>) -> ClaimProgress {
    ClaimProgress {
        due,
        step: Some(step.into()),
        needs_hand: false,
    }
}

fn asking(due: NextAction, step: impl Into<String>) -> ClaimProgress {
    ClaimProgress {
        needs_hand: true,
        ..doing(due, step)
    }
}

/// The message of a condition, if it holds.
pub(crate) fn condition(object: Option<&Value>, kind: &str) -> Option<String> {
    let found = items(&object?["status"]["conditions"])
        .iter()
        .find(|condition| condition["type"] == kind && condition["status"] == "True")?;
    Some(detail(&found["message"]))
}

/// A controller's message, short and on one line, to follow a phrase.
fn detail(message: &Value) -> String {
    let words = Vec::from_iter(text(message).split_whitespace().take(30)).join(" ");
    if words.is_empty() {
        words
    } else {
        format!(" ({words})")
    }
}

/// The state of a Workflow or an action. Early versions have a prefix, and call an action's its `status`.
pub(crate) fn state_of(holder: &Value) -> &str {
    holder["state"]
        .as_str()
        .unwrap_or(text(&holder["status"]))
        .trim_start_matches("STATE_")
}

/// Whether Tinkerbell is done with a Workflow.
pub(crate) fn has_ended(workflow: &Value) -> bool {
    ["SUCCESS", "FAILED", "TIMEOUT"].contains(&state_of(&workflow["status"]))
}

/// What Tinkerbell last said of a Workflow.
fn last_word(status: &Value) -> &Value {
    items(&status["conditions"])
        .last()
        .map_or(&Value::Null, |object| &object["message"])
}

/// A Workflow's actions, in order.
pub(crate) struct Actions<'a>(Vec<&'a Value>);

impl Actions<'_> {
    pub(crate) fn of(status: &Value) -> Actions<'_> {
        Actions(
            items(&status["tasks"])
                .iter()
                .flat_map(|task| items(&task["actions"]))
                .collect(),
        )
    }

    /// The first that has not succeeded.
    pub(crate) fn open(&self) -> Option<usize> {
        self.0
            .iter()
            .position(|object| state_of(object) != "SUCCESS")
    }

    /// Whether it is the last of several, which restarts the server. That may then never report.
    pub(crate) fn is_last(&self, at: usize) -> bool {
        at > 0 && at + 1 == self.0.len()
    }

    pub(crate) fn named(&self, at: usize) -> String {
        format!(
            "action {} of {}, {}",
            at + 1,
            self.0.len(),
            self.0[at]["name"]
        )
    }
}

impl ObservedClaim<'_> {
    pub(crate) fn progress(&self) -> ClaimProgress {
        let is_ready = condition(self.node, "Ready").is_some();
        match self.claim.stage {
            ClaimStage::Releasing => self.release(is_ready),
            ClaimStage::Joined => ClaimProgress {
                due: NextAction::Nothing,
                step: None,
                needs_hand: false,
            },
            // A node outranks its Workflow, which never ends if its last action is a kexec.
            _ if is_ready => ClaimProgress {
                due: NextAction::Finish,
                step: None,
                needs_hand: false,
            },
            _ if self.node.is_some() => doing(
                NextAction::Wait { written: true },
                "joined, and not Ready yet",
            ),
            ClaimStage::Claimed => self.prepare(),
            ClaimStage::Installing => self.install(),
        }
    }

    fn release(&self, is_ready: bool) -> ClaimProgress {
        match (self.has_bmc, condition(self.power_off, "Failed")) {
            (false, _) if is_ready => asking(
                NextAction::PowerOff,
                "it has no BMC: reboot it from the network, or switch it off",
            ),
            (false, _) => doing(NextAction::Free, "released"),
            _ if condition(self.power_off, "Completed").is_some() => {
                doing(NextAction::Free, "released")
            }
            (_, Some(why)) => asking(
                NextAction::PowerOff,
                format!("its BMC cannot switch it off{why}"),
            ),
            (_, None) => doing(NextAction::PowerOff, "switching off"),
        }
    }

    fn give_up(&self, cause: String, may_be_the_image: bool) -> ClaimProgress {
        let generation = may_be_the_image.then(|| self.claim.generation.clone());
        doing(
            NextAction::GiveUp(SetAside {
                cause: cause.clone(),
                generation,
                ..SetAside::default()
            }),
            cause,
        )
    }

    /// The Workflow follows the restart, as a server that waits in the installer would begin it and be cut short.
    /// The claim then stays as it is while Tinkerbell writes to the Hardware.
    fn prepare(&self) -> ClaimProgress {
        if self.has_bmc && !self.boots_from_iso {
            if self.netboot.is_none() {
                return doing(NextAction::Boot, "claimed");
            }
            if condition(self.netboot, "Completed").is_none() {
                return self.boot("restarting from the network");
            }
        }
        let Some(status) = self.workflow.map(|workflow| &workflow["status"]) else {
            return doing(NextAction::WriteWorkflow, "writing its Workflow");
        };
        let lost_a_race = text(last_word(status)).contains("the object has been modified");
        match state_of(status) {
            "" | "PREPARING" => self.install(),
            "FAILED" if lost_a_race && Actions::of(status).open() == Some(0) => {
                doing(NextAction::WithdrawWorkflow, "writing its Workflow")
            }
            _ => ClaimProgress {
                due: NextAction::Begin,
                ..self.install()
            },
        }
    }

    fn boot(&self, step: &str) -> ClaimProgress {
        match condition(self.netboot, "Failed") {
            Some(why) => self.give_up(format!("its BMC could not boot it{why}"), false),
            None if self.claim.since + self.boot_timeout <= self.now => self.give_up(
                format!("it did not boot within {}", spell(self.boot_timeout)),
                false,
            ),
            None => doing(NextAction::Wait { written: false }, step),
        }
    }

    fn install(&self) -> ClaimProgress {
        let Some(status) = self.workflow.map(|workflow| &workflow["status"]) else {
            return self.give_up("its Workflow was deleted".to_owned(), true);
        };
        let all = Actions::of(status);
        let actions = &all.0;
        let open = all.open();
        let named = |at: usize| all.named(at);
        let waiting = NextAction::Wait { written: false };
        let joining = || doing(NextAction::Wait { written: true }, "installed, and joining");
        let is_unrendered = ["templateRendering", "templateRending"]
            .iter()
            .any(|key| status[key] == "failed");
        if is_unrendered && self.claim.since + RENDERING_GRACE <= self.now {
            return self.give_up(
                format!("its template does not render{}", detail(last_word(status))),
                true,
            );
        }
        match (state_of(status), open) {
            ("SUCCESS" | "POST", _) => joining(),
            // Only Tinkerbell's own garbage collection has failed.
            ("FAILED" | "TIMEOUT", None) if !actions.is_empty() => joining(),
            ("FAILED", Some(0)) if state_of(actions[0]) == "PENDING" => self.give_up(
                format!("Tinkerbell could not boot it{}", detail(last_word(status))),
                false,
            ),
            ("TIMEOUT", Some(at)) if all.is_last(at) => joining(),
            ("TIMEOUT", Some(at)) => self.give_up(format!("{}, timed out", named(at)), true),
            ("FAILED", Some(at)) if state_of(actions[at]) == "FAILED" => self.give_up(
                format!("{}, failed{}", named(at), detail(&actions[at]["message"])),
                true,
            ),
            ("FAILED" | "TIMEOUT", _) => self.give_up("its Workflow failed".to_owned(), true),
            ("RUNNING", Some(at)) => doing(
                NextAction::Wait {
                    written: all.is_last(at),
                },
                named(at),
            ),
            ("RUNNING", None) => joining(),
            _ if !self.has_bmc => asking(
                waiting,
                "it has no BMC: reboot it from the network, unless it waits there",
            ),
            _ => self.boot("booting the installer"),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn sight(claim: &ServerClaim, minutes: u64) -> ObservedClaim<'_> {
        let boot_timeout = Duration::from_secs(600);
        let now = Time(0) + Duration::from_secs(60 * minutes);
        let workflow = None;
        let netboot = None;
        let power_off = None;
        let node = None;
        ObservedClaim {
            claim,
            has_bmc: true,
            boots_from_iso: false,
            workflow,
            netboot,
            power_off,
            node,
            boot_timeout,
            now,
        }
    }

    fn progress(status: Value, has_bmc: bool, minutes: u64) -> ClaimProgress {
        let claim = ServerClaim {
            stage: ClaimStage::Installing,
            generation: "g".into(),
            ..ServerClaim::default()
        };
        ObservedClaim {
            has_bmc,
            workflow: Some(&json!({"status": status})),
            ..sight(&claim, minutes)
        }
        .progress()
    }

    #[test]
    fn the_workflow_follows_the_restart_and_the_claim_follows_the_workflow() {
        let claim = ServerClaim {
            stage: ClaimStage::Claimed,
            ..ServerClaim::default()
        };
        let job =
            |kind: &str| json!({"status": {"conditions": [{"type": kind, "status": "True"}]}});
        let workflow = |state: &str, message: &str| {
            let tasks = json!([{"actions": [{"state": "PENDING"}]}]);
            json!({"status": {"state": state, "tasks": tasks, "conditions": [{"message": message}]}})
        };
        let done = Some(job("Completed"));
        let waiting = NextAction::Wait { written: false };
        for (netboot, workflow, due) in [
            (None, None, NextAction::Boot),
            (Some(job("Running")), None, waiting.clone()),
            (done.clone(), None, NextAction::WriteWorkflow),
            (done.clone(), Some(workflow("PREPARING", "")), waiting),
            (
                done.clone(),
                Some(workflow("FAILED", "x: the object has been modified; y")),
                NextAction::WithdrawWorkflow,
            ),
            (done, Some(workflow("PENDING", "")), NextAction::Begin),
        ] {
            let seen = ObservedClaim {
                netboot: netboot.as_ref(),
                workflow: workflow.as_ref(),
                ..sight(&claim, 1)
            };
            assert_eq!(seen.progress().due, due);
        }
        assert_eq!(
            ObservedClaim {
                boots_from_iso: true,
                ..sight(&claim, 1)
            }
            .progress()
            .due,
            NextAction::WriteWorkflow
        );
        for (netboot, minutes) in [(job("Failed"), 1), (job("Running"), 10)] {
            let due = ObservedClaim {
                netboot: Some(&netboot),
                ..sight(&claim, minutes)
            }
            .progress()
            .due;
            assert!(
                matches!(
                    due,
                    NextAction::GiveUp(SetAside {
                        generation: None,
                        ..
                    })
                ),
                "{due:?}"
            );
        }
    }

    #[test]
    fn old_and_new_states_mean_the_same() {
        for (key, prefix) in [("state", ""), ("status", "STATE_")] {
            let step = |state: &str, first: &str, last: &str| {
                let actions = [("write", first), ("kexec", last)]
                    .map(|(name, text)| json!({"name": name, key: format!("{prefix}{text}")}));
                let found = progress(
                    json!({"state": format!("{prefix}{state}"), "tasks": [{"actions": actions}]}),
                    true,
                    1,
                );
                (
                    found.step.unwrap(),
                    matches!(found.due, NextAction::GiveUp(_)),
                )
            };
            for (states, expected) in [
                (
                    ["PREPARING", "PENDING", "PENDING"],
                    ("booting the installer", false),
                ),
                (
                    ["PENDING", "PENDING", "PENDING"],
                    ("booting the installer", false),
                ),
                (
                    ["RUNNING", "RUNNING", "PENDING"],
                    ("action 1 of 2, \"write\"", false),
                ),
                (
                    ["FAILED", "FAILED", "PENDING"],
                    ("action 1 of 2, \"write\", failed", true),
                ),
                (
                    ["TIMEOUT", "RUNNING", "PENDING"],
                    ("action 1 of 2, \"write\", timed out", true),
                ),
                (
                    ["TIMEOUT", "SUCCESS", "RUNNING"],
                    ("installed, and joining", false),
                ),
                (
                    ["FAILED", "PENDING", "PENDING"],
                    ("Tinkerbell could not boot it", true),
                ),
                (
                    ["FAILED", "SUCCESS", "SUCCESS"],
                    ("installed, and joining", false),
                ),
                (
                    ["POST", "SUCCESS", "SUCCESS"],
                    ("installed, and joining", false),
                ),
                (
                    ["SUCCESS", "SUCCESS", "SUCCESS"],
                    ("installed, and joining", false),
                ),
            ] {
                assert_eq!(
                    step(states[0], states[1], states[2]),
                    (expected.0.to_owned(), expected.1)
                );
            }
        }
    }

    #[test]
    fn a_server_that_never_boots_is_given_up_unless_a_person_has_to_boot_it() {
        let NextAction::GiveUp(why) = progress(json!({"state": "PENDING"}), true, 10).due else {
            panic!()
        };
        assert_eq!(
            (why.cause.as_str(), why.generation),
            ("it did not boot within 10m", None)
        );
        assert!(progress(json!({"state": "PENDING"}), false, 100).needs_hand);
    }

    #[test]
    fn a_template_gets_a_moment_to_render() {
        let due = |minutes| progress(json!({"templateRendering": "failed"}), true, minutes).due;
        assert_eq!(due(0), NextAction::Wait { written: false });
        let NextAction::GiveUp(why) = due(1) else {
            panic!()
        };
        assert_eq!(why.generation.as_deref(), Some("g"));
    }
}
