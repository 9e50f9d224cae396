//! How many evictions a Job survives.

use super::meta::Condition;
use crate::wire::{Envelope, List, Parsed, Scalar, shapes};

const DEFAULT_BACKOFF_LIMIT: u32 = 6;
/// How a container ends on SIGKILL and on SIGTERM.
const EXIT_CODES: [&str; 2] = ["137", "143"];

shapes! {
    struct Spec<'a> {
        backoff_limit: Scalar<'a>,
        backoff_limit_per_index: Scalar<'a>,
        pod_failure_policy: Policy<'a>,
    }

    struct Policy<'a> {
        rules: List<Rule<'a>>,
    }

    struct Rule<'a> {
        action: Scalar<'a>,
        on_exit_codes: Option<ExitCodes<'a>>,
        on_pod_conditions: List<Condition<'a>>,
    }

    struct ExitCodes<'a> {
        operator: Scalar<'a>,
        values: List<Scalar<'a>>,
    }

    struct Status<'a> {
        failed: Scalar<'a>,
        uncounted_terminated_pods: Uncounted<'a>,
    }

    struct Uncounted<'a> {
        failed: List<Scalar<'a>>,
    }
}

/// `None` if evictions do not count against the Job.
pub(super) fn retries_left(envelope: &Envelope) -> Parsed<Option<u32>> {
    let spec: Spec = envelope.spec.parse()?;
    let status: Status = envelope.status.parse()?;
    // The pod may end with either code, and the worse outcome stands.
    let actions = EXIT_CODES.map(|code| {
        let rule = spec
            .pod_failure_policy
            .rules
            .iter()
            .find(|rule| rule.matches_eviction(code));
        rule.map(|rule| rule.action).unwrap_or_default()
    });
    if actions.iter().all(|action| action.is("Ignore")) {
        return Ok(None);
    }
    // A Job with a failed index fails in the end.
    if actions
        .iter()
        .any(|action| action.is("FailJob") || action.is("FailIndex"))
    {
        return Ok(Some(0));
    }
    let uncounted =
        u32::try_from(status.uncounted_terminated_pods.failed.len()).unwrap_or(u32::MAX);
    let failed = status
        .failed
        .number::<u32>()?
        .unwrap_or(0)
        .saturating_add(uncounted);
    // The status does not say which index had the failures, so one may have had them all.
    let limits = [
        spec.backoff_limit.number::<u32>()?,
        spec.backoff_limit_per_index.number()?,
    ];
    Ok(Some(
        limits
            .into_iter()
            .flatten()
            .min()
            .unwrap_or(DEFAULT_BACKOFF_LIMIT)
            .saturating_sub(failed),
    ))
}

impl Rule<'_> {
    fn matches_eviction(&self, exit_code: &str) -> bool {
        let is_disruption = |condition: &Condition| {
            condition.r#type.is("DisruptionTarget")
                && (condition.status.is_empty() || condition.status.is_true())
        };
        match &self.on_exit_codes {
            Some(codes) => {
                codes.values.iter().any(|code| code.is(exit_code)) != codes.operator.is("NotIn")
            }
            None => self.on_pod_conditions.iter().any(is_disruption),
        }
    }
}
