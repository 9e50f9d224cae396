//! Tells the budget that guards a primary from one that only paces a workload.

use crate::explain::commands::PRIMARY_ROLES;
use remuda_model::api::{Operator, OwnerKind};
use remuda_model::state::{BudgetId, ClusterState};

/// Operators put these in a label's key, as in `spilo-role` and `vault-active`.
const ROLE_KEYS: [&str; 5] = ["role", "leader", "master", "primary", "active"];

/// Whether a budget picks its pods by the role that they have at the moment.
pub(super) fn guards_a_primary(state: &ClusterState, id: BudgetId) -> bool {
    let entry = state.budget(id);
    let Some(selector) = &entry.budget.selector else {
        return false;
    };
    let mut workloads = entry.workloads().map(|id| state.workload(id));
    let is_stateful = workloads.any(|workload| {
        matches!(
            workload.key.kind,
            OwnerKind::StatefulSet | OwnerKind::Other { .. }
        )
    });
    let mut siblings = entry.workloads().flat_map(|id| &state.workload(id).classes);
    let selects_a_part = siblings
        .any(|class| !entry.classes.contains(class) && !state.class(*class).pods.is_empty());
    let listed = selector
        .expressions
        .iter()
        .filter(|requirement| requirement.operator == Operator::In);
    let listed = listed.flat_map(|requirement| {
        requirement
            .values
            .iter()
            .map(|value| (&requirement.key, value))
    });
    selector.labels.iter().chain(listed).any(|(key, value)| {
        let names_a_role = ROLE_KEYS
            .iter()
            .any(|role_key| key.to_lowercase().contains(role_key));
        let is_primary = PRIMARY_ROLES
            .iter()
            .any(|primary_role| value.to_lowercase().contains(primary_role));
        (selects_a_part && (names_a_role || is_primary))
            || ((is_stateful || names_a_role) && is_primary)
    })
}
