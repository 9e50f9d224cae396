//! Tells the budget that guards a primary from one that only paces a workload.

use crate::explain::commands::PRIMARY_ROLES;
use remuda_model::api::{Operator, OwnerKind};
use remuda_model::state::{BudgetId, ClusterState};

/// Operators put these in a label's key, as in `spilo-role` and `vault-active`.
const ROLE_KEYS: [&str; 5] = ["role", "leader", "master", "primary", "active"];

/// Whether a budget picks its pods by the role that they have at the moment.
pub(super) fn guards_a_primary(state: &ClusterState, id: BudgetId) -> bool {
    let entry = state.budget(id);
    let Some(selector) = &entry.budget.selector else { return false };
    let mut workloads = entry.workloads().map(|it| state.workload(it));
    let is_stateful = workloads.any(|it| matches!(it.key.kind, OwnerKind::StatefulSet | OwnerKind::Other { .. }));
    let mut siblings = entry.workloads().flat_map(|it| &state.workload(it).classes);
    let selects_a_part = siblings.any(|it| !entry.classes.contains(it) && !state.class(*it).pods.is_empty());
    let listed = selector.expressions.iter().filter(|it| it.operator == Operator::In);
    let listed = listed.flat_map(|it| it.values.iter().map(|value| (&it.key, value)));
    selector.labels.iter().chain(listed).any(|(key, value)| {
        let names_a_role = ROLE_KEYS.iter().any(|it| key.to_lowercase().contains(it));
        let is_primary = PRIMARY_ROLES.iter().any(|it| value.to_lowercase().contains(it));
        (selects_a_part && (names_a_role || is_primary)) || ((is_stateful || names_a_role) && is_primary)
    })
}
