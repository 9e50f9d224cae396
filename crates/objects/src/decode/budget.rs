//! PodDisruptionBudgets.

use remuda_model::amount::Amount;
use remuda_model::api::{Budget, BudgetLimit, BudgetStatus};

use super::Batch;
use super::meta::{Condition, Meta};
use super::placement::{SelectorFields, selector};
use crate::wire::{Envelope, List, Parsed, Scalar, shapes, whole};

shapes! {
    struct Spec<'a> {
        selector: Option<SelectorFields<'a>>,
        min_available: Scalar<'a>,
        max_unavailable: Scalar<'a>,
        unhealthy_pod_eviction_policy: Scalar<'a>,
    }

    struct Status<'a> {
        observed_generation: Scalar<'a>,
        disruptions_allowed: Scalar<'a>,
        current_healthy: Scalar<'a>,
        desired_healthy: Scalar<'a>,
        expected_pods: Scalar<'a>,
        conditions: List<Condition<'a>>,
    }
}

impl Batch<'_, '_> {
    pub(super) fn budget(
        &mut self,
        meta: &Meta,
        is_beta: bool,
        envelope: &Envelope,
    ) -> Parsed<Budget> {
        let spec: Spec = envelope.spec.parse()?;
        let status: Option<Status> = envelope.status.parse()?;
        if let Some(status) = &status {
            self.note_times(&status.conditions)?;
        }
        let most = amount(spec.max_unavailable)?;
        let least = amount(spec.min_available)?;
        Ok(Budget {
            namespace: meta.namespace(),
            name: meta.name.string(),
            owner: meta.owner(),
            // In policy/v1beta1, an empty selector selects nothing.
            selector: selector(&spec.selector)?
                .filter(|selector| !(is_beta && selector.is_empty())),
            limit: most
                .map(BudgetLimit::MaxUnavailable)
                .or(least.map(BudgetLimit::MinAvailable)),
            always_allows_unhealthy: spec.unhealthy_pod_eviction_policy.is("AlwaysAllow"),
            status: status
                .map(|status| budget_status(meta, &status))
                .transpose()?,
        })
    }
}

fn amount(amount: Scalar) -> Parsed<Option<Amount>> {
    amount.parse("a count or a percentage, such as 2 or 25%", |text| {
        Amount::parse(&whole(text))
    })
}

fn budget_status(meta: &Meta, status: &Status) -> Parsed<BudgetStatus> {
    let count = |field: Scalar| {
        Ok(field
            .number::<i64>()?
            .unwrap_or(0)
            .clamp(0, u32::MAX.into()) as u32)
    };
    let generation = |field: Scalar| field.number::<i64>().map(Option::unwrap_or_default);
    Ok(BudgetStatus {
        stale: generation(status.observed_generation)? < generation(meta.generation)?,
        disruptions_allowed: count(status.disruptions_allowed)?,
        current_healthy: count(status.current_healthy)?,
        desired_healthy: count(status.desired_healthy)?,
        expected_pods: count(status.expected_pods)?,
        sync_failure: status
            .conditions
            .iter()
            .find(|condition| condition.reason.is("SyncFailed"))
            .map(|condition| condition.message.string()),
    })
}
