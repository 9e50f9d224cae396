//! Asks a pod to leave, and reads the answer.

use std::time::Duration;

use http::Method;
use remuda_engine::Fault;
use remuda_model::api::Kind;
use remuda_model::step::Eviction;
use serde_json::json;

use crate::failure::RequestError;
use crate::mirror::Confirmation;
use crate::resource::Key;
use crate::rights::Right;
use crate::writer::StepWriter;

/// Kubernetes' default for `terminationGracePeriodSeconds`.
const DEFAULT_GRACE: u32 = 30;

impl StepWriter<'_> {
    pub(crate) async fn evict(&self, eviction: &Eviction) -> Result<Confirmation, Fault> {
        let Eviction {
            namespace,
            name,
            uid,
            ..
        } = eviction;
        let key = Key::new(Kind::Pod, namespace, name);
        // Rounded up, because zero would not wait for the kubelet at all.
        let seconds = eviction
            .grace_period
            .map(|grace| grace.as_millis().div_ceil(1000));
        let seconds = seconds.map(|seconds| u32::try_from(seconds).unwrap_or(u32::MAX));
        let options = json!({"preconditions": {"uid": uid}, "gracePeriodSeconds": seconds});
        let (need, answer) = if eviction.bypass_budgets {
            (
                Right::on("delete", Kind::Pod),
                self.client
                    .send(Method::DELETE, &key.path(), &options)
                    .await,
            )
        } else {
            let body = json!({
                "apiVersion": "policy/v1",
                "kind": "Eviction",
                "metadata": {"namespace": namespace, "name": name},
                "deleteOptions": options,
            });
            let path = format!("{}/eviction", key.path());
            if eviction.only_if_refused {
                match self
                    .client
                    .send(Method::POST, &format!("{path}?dryRun=All"), &body)
                    .await
                {
                    Ok(_) => return Err(Fault::Refused(Eviction::UNOPPOSED.to_owned())),
                    Err(failure)
                        if failure.is_denied_by_admission()
                            || failure.code() == Some(429) && !failure.is_overload() => {}
                    Err(failure) if failure.is_gone("pods") || failure.is_other_uid() => {}
                    Err(failure) => return Err(fault(&failure, Right::EVICT)),
                }
            }
            (
                Right::EVICT,
                self.client.send(Method::POST, &path, &body).await,
            )
        };
        match answer {
            Ok(_) => {
                let state = self.mirror.state();
                let own = || state.pod(state.pod_id(uid)?)?.pod.template.grace_seconds;
                let grace =
                    Duration::from_secs(seconds.or_else(own).unwrap_or(DEFAULT_GRACE).into());
                Ok(Confirmation::Terminating {
                    uid: uid.clone(),
                    by: self.clock.now() + grace,
                })
            }
            Err(failure) if failure.is_gone("pods") || failure.is_other_uid() => {
                Ok(Confirmation::Gone {
                    key,
                    uid: uid.clone(),
                })
            }
            Err(failure) => Err(fault(&failure, need)),
        }
    }
}

fn fault(failure: &RequestError, need: Right) -> Fault {
    let refused = || Fault::Refused(failure.to_string());
    match failure.code() {
        _ if failure.is_denied_by_admission() => refused(),
        Some(429) if !failure.is_overload() => refused(),
        Some(500) if failure.says("more than one PodDisruptionBudget") => refused(),
        // A terminating namespace, or a PDB with too many evictions pending.
        Some(403) if !failure.lacks_right() => refused(),
        // The PDB was deleted while the server was charging it.
        Some(404) if failure.is_gone("poddisruptionbudgets") => {
            Fault::Conflict(failure.to_string())
        }
        _ => failure.fault(need),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn answer(code: u16, message: &str) -> Fault {
        fault(
            &RequestError::Status {
                code,
                message: message.to_owned(),
                about: String::new(),
            },
            Right::EVICT,
        )
    }

    #[test]
    fn a_webhook_refuses_with_any_code() {
        let denial = r#"admission webhook "db.example.com" denied the request: you cannot evict this resource now"#;
        for code in [400, 403, 429, 500] {
            assert_eq!(answer(code, denial), Fault::Refused(denial.to_owned()));
        }
    }

    #[test]
    fn trouble_on_the_way_is_no_refusal() {
        let unreachable =
            r#"Internal error occurred: failed calling webhook "db.example.com": timeout"#;
        let busy = answer(429, "the server answered 429 Too Many Requests");
        for fault in [
            busy,
            answer(500, unreachable),
            answer(504, "Timeout"),
            fault(&RequestError::TimedOut, Right::EVICT),
        ] {
            assert!(matches!(fault, Fault::Transient(_)), "{fault:?}");
        }
        assert!(matches!(
            answer(409, "the object has been modified"),
            Fault::Conflict(_)
        ));
    }
}
