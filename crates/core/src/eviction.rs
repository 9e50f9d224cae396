//! The API server's answer to an eviction.

use crate::model::Phase;
use crate::state::{Allowance, BudgetId, ClusterState, PodEntry};

/// What would come of evicting a pod now.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Verdict {
    /// Allowed, without using up a disruption.
    Free,
    /// Allowed, for one of this budget's disruptions.
    Spends(BudgetId),
    /// Refused until this budget has room.
    Wait(BudgetId),
    /// Refused, because more than one budget selects the pod.
    Overlap,
    /// Refused, because the disruption controller cannot work this budget out.
    Broken(BudgetId),
}

impl Verdict {
    /// Whether the API server would accept the eviction.
    pub fn allows(self) -> bool {
        matches!(self, Verdict::Free | Verdict::Spends(_))
    }
}

/// Judges an eviction. `taken` says how many of a budget's healthy pods the caller has already decided to evict.
///
/// On a live cluster both the budget's status and the pods themselves must allow it, since either may lag.
pub fn verdict(state: &ClusterState, pod: &PodEntry, taken: impl Fn(BudgetId) -> u32) -> Verdict {
    judge(state, pod, |id| {
        let (mut allowance, taken) = (state.allowance(id), taken(id));
        if state.live {
            let status = state.budget(id).budget.status.as_ref().filter(|status| !status.stale);
            allowance.disruptions = allowance.disruptions.min(status.map_or(0, |it| it.disruptions_allowed));
            let intact = status.is_some_and(|it| {
                it.desired_healthy > 0 && it.current_healthy >= it.desired_healthy.saturating_add(taken)
            });
            if !intact {
                allowance.healthy = 0;
            }
        }
        allowance.healthy = allowance.healthy.saturating_sub(taken);
        allowance.disruptions = allowance.disruptions.saturating_sub(taken);
        allowance
    })
}

/// The eviction handler, given what each budget allows.
pub(crate) fn judge(state: &ClusterState, pod: &PodEntry, allowance: impl FnOnce(BudgetId) -> Allowance) -> Verdict {
    if !pod.pod.is_active() || pod.pod.phase == Phase::Pending {
        return Verdict::Free;
    }
    let id = match state.class(pod.class).budgets[..] {
        [] => return Verdict::Free,
        [id] => id,
        _ => return Verdict::Overlap,
    };
    if !pod.pod.ready && state.budget(id).budget.always_allows_unhealthy {
        return Verdict::Free;
    }
    let allowance = allowance(id);
    if allowance.broken {
        Verdict::Broken(id)
    } else if !pod.pod.ready && allowance.desired_healthy > 0 && allowance.healthy >= allowance.desired_healthy {
        Verdict::Free
    } else if allowance.disruptions > 0 {
        Verdict::Spends(id)
    } else {
        Verdict::Wait(id)
    }
}
