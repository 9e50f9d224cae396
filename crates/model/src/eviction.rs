//! The API server's answer to an eviction.

use crate::api::Phase;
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
        let mut allowance = state.allowance(id);
        let taken = taken(id);
        if state.live {
            let status = state
                .budget(id)
                .budget
                .status
                .as_ref()
                .filter(|status| !status.stale);
            allowance.disruptions = allowance
                .disruptions
                .min(status.map_or(0, |status| status.disruptions_allowed));
            let intact = status.is_some_and(|status| {
                status.desired_healthy > 0
                    && status.current_healthy >= status.desired_healthy.saturating_add(taken)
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
pub fn judge(
    state: &ClusterState,
    pod: &PodEntry,
    allowance: impl FnOnce(BudgetId) -> Allowance,
) -> Verdict {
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
    } else if !pod.pod.ready
        && allowance.desired_healthy > 0
        && allowance.healthy >= allowance.desired_healthy
    {
        Verdict::Free
    } else if allowance.disruptions > 0 {
        Verdict::Spends(id)
    } else {
        Verdict::Wait(id)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::{BudgetLimit, BudgetStatus, OwnerKind, Selector};
    use crate::fixture::*;
    use crate::time::Time;

    /// Pods `web-N` under one budget, of which the first `unready` are not ready.
    fn web(
        replicas: usize,
        unready: usize,
        limit: Option<BudgetLimit>,
    ) -> (ClusterState, BudgetId) {
        let mut state = cluster(&["a1"]);
        state.deploy("web", &vec!["a1"; replicas], |_| ());
        (0..unready)
            .for_each(|index| state.edit_pod(&format!("web-{index}"), |pod| pod.ready = false));
        state.protect("web", limit, |_| ());
        let id = state.budgets().next().unwrap().0;
        (state, id)
    }

    fn of(state: &ClusterState, pod: &str, taken: u32) -> Verdict {
        verdict(state, state.named(pod), |_| taken)
    }

    #[test]
    fn percentages_round_up_on_both_sides() {
        let allowed = |limit| {
            let (state, _) = web(5, 0, limit);
            (0..)
                .take_while(|taken| of(&state, "web-0", *taken).allows())
                .count()
        };
        assert_eq!(
            [
                min_available("50%"),
                min_available("90%"),
                min_available("4")
            ]
            .map(allowed),
            [2, 0, 1]
        );
        assert_eq!(
            [
                max_unavailable("50%"),
                max_unavailable("1%"),
                max_unavailable("0")
            ]
            .map(allowed),
            [3, 1, 0]
        );
        assert_eq!(allowed(None), 0);
    }

    #[test]
    fn pending_finished_and_terminating_pods_pass_any_budget() {
        let (mut state, id) = web(4, 0, max_unavailable("0"));
        state.edit_pod("web-0", |pod| pod.phase = Phase::Pending);
        state.edit_pod("web-1", |pod| pod.phase = Phase::Failed);
        state.edit_pod("web-2", |pod| pod.deleted_by = Some(Time(1)));
        let verdicts = ["web-0", "web-1", "web-2", "web-3"].map(|pod| of(&state, pod, 0));
        assert_eq!(
            verdicts,
            [
                Verdict::Free,
                Verdict::Free,
                Verdict::Free,
                Verdict::Wait(id)
            ]
        );
    }

    #[test]
    fn an_unready_pod_may_go_while_its_budget_is_intact() {
        let (state, id) = web(2, 1, min_available("1"));
        assert_eq!(
            (of(&state, "web-0", 0), of(&state, "web-1", 0)),
            (Verdict::Free, Verdict::Wait(id))
        );
        let (state, id) = web(2, 1, min_available("0"));
        assert_eq!(of(&state, "web-0", 0), Verdict::Spends(id));
        let (state, id) = web(2, 2, min_available("0"));
        assert_eq!(of(&state, "web-0", 0), Verdict::Wait(id));
        let (mut state, id) = web(2, 2, min_available("1"));
        assert_eq!(of(&state, "web-0", 0), Verdict::Wait(id));
        state.protect("web", min_available("1"), |pdb| {
            pdb.always_allows_unhealthy = true
        });
        assert_eq!(of(&state, "web-0", 0), Verdict::Free);
    }

    #[test]
    fn an_empty_selector_selects_the_namespace_and_none_selects_nothing() {
        let (mut state, id) = web(3, 0, max_unavailable("1"));
        state.protect("none", max_unavailable("1"), |pdb| pdb.selector = None);
        state.protect("far", None, |pdb| {
            (pdb.namespace, pdb.selector) = ("other".into(), Some(Selector::default()))
        });
        assert_eq!(of(&state, "web-0", 0), Verdict::Spends(id));
        state.protect("all", max_unavailable("1"), |pdb| {
            pdb.selector = Some(Selector::default())
        });
        assert_eq!(of(&state, "web-0", 0), Verdict::Overlap);
    }

    #[test]
    fn the_expected_count_is_the_controllers_scale() {
        let (mut state, id) = web(3, 0, max_unavailable("1"));
        state.deploy("bare", &["a1"], |template| {
            (template.owner, template.labels) = (None, app("web").labels)
        });
        assert_eq!(
            (
                state.allowance(id).expected,
                state.allowance(id).disruptions
            ),
            (3, 2)
        );
        state.edit_workload("web-0", |object| object.replicas = Some(5));
        assert_eq!(of(&state, "web-0", 0), Verdict::Wait(id));
    }

    #[test]
    fn a_controller_with_no_scale_breaks_all_but_a_plain_minimum() {
        for (kind, mirror) in [
            (OwnerKind::Job, false),
            (OwnerKind::DaemonSet, false),
            (OwnerKind::ReplicaSet, true),
        ] {
            let (mut state, id) = web(3, 0, max_unavailable("2"));
            state.run(kind, "other", &["a1"], |template| {
                (template.labels, template.mirror) = (app("web").labels, mirror)
            });
            assert_eq!(of(&state, "web-0", 0), Verdict::Broken(id));
            state.protect("web", min_available("3"), |_| ());
            assert_eq!(of(&state, "web-0", 0), Verdict::Spends(id));
        }
    }

    #[test]
    fn live_the_status_and_the_pods_must_both_allow_it() {
        let allows = |unready, disruptions_allowed, stale| {
            let (mut state, _) = web(3, unready, None);
            let status = BudgetStatus {
                stale,
                disruptions_allowed,
                ..BudgetStatus::default()
            };
            state.protect("web", max_unavailable("1"), |pdb| pdb.status = Some(status));
            state.live = true;
            of(&state, "web-2", 0).allows()
        };
        assert!(allows(0, 1, false));
        assert!(!allows(0, 0, false) && !allows(0, 1, true) && !allows(1, 1, false));
    }
}
