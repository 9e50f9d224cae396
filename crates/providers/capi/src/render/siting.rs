//! A pool's placement, reservation, hooks, repair and boundary, in the AWS provider's objects.
//!
//! A field that the pool does not state is left out, so that its objects stay as they are.

use remuda_aws::iam::names::policy_arn;
use remuda_aws::spec::AwsMachine;
use remuda_aws::spec::OnAws;
use remuda_aws::spec::{HookResult, LifecycleHook, ReservationPreference, Tenancy, Transition};
use remuda_model::fleet::{MachineSpec, Settings};
use serde_json::{Value, json};

fn set<const N: usize>(object: &mut Value, fields: [(&str, Value); N]) {
    fields
        .into_iter()
        .filter(|(_, value)| !value.is_null())
        .for_each(|(name, value)| object[name] = value);
}

/// Adds to a machine's spec or a launch template.
pub(super) fn reserve(machine: &mut Value, spec: &MachineSpec) {
    let reserved = &spec.aws().capacity_reservation;
    let preference = match reserved.preference {
        ReservationPreference::Open => None,
        ReservationPreference::None => Some("None"),
        ReservationPreference::CapacityReservationsOnly => Some("CapacityReservationsOnly"),
    };
    let fields = [
        ("capacityReservationId", json!(reserved.id)),
        ("capacityReservationPreference", json!(preference)),
        (
            "marketType",
            json!(reserved.block.then_some("CapacityBlock")),
        ),
    ];
    set(machine, fields);
}

/// Adds to a machine's spec.
pub(super) fn place(machine: &mut Value, spec: &MachineSpec) {
    let AwsMachine { placement, efa, .. } = spec.aws();
    let fields = [
        ("placementGroupName", json!(placement.group)),
        ("placementGroupPartition", json!(placement.partition)),
        (
            "tenancy",
            json!(Some(placement.tenancy).filter(|tenancy| *tenancy != Tenancy::Default)),
        ),
        ("networkInterfaceType", json!(efa.then_some("efa"))),
    ];
    set(machine, fields);
}

/// Adds to an AWSMachinePool's spec.
pub(super) fn hook(pool: &mut Value, settings: &Settings) {
    let hook = |hook: &LifecycleHook| {
        let launches = hook.transition == Transition::Launching;
        let seconds = hook.timeout_seconds;
        json!({
            "name": hook.name,
            "lifecycleTransition": format!("autoscaling:EC2_INSTANCE_{}", if launches { "LAUNCHING" } else { "TERMINATING" }),
            "heartbeatTimeout": format!("{seconds}s"),
            "defaultResult": if hook.default_result == HookResult::Continue { "CONTINUE" } else { "ABANDON" },
            "notificationTargetARN": hook.notification_target,
            "roleARN": hook.role,
        })
    };
    let hooks = Some(Vec::from_iter(
        settings.aws().lifecycle_hooks.iter().map(hook),
    ))
    .filter(|all| !all.is_empty());
    set(pool, [("lifecycleHooks", json!(hooks))]);
}

/// Adds to an AWSManagedMachinePool's spec.
pub(crate) fn manage(pool: &mut Value, settings: &Settings, partition: &str) {
    let fields = [
        (
            "nodeRepairConfig",
            json!(
                settings
                    .aws()
                    .node_repair
                    .as_ref()
                    .map(|repair| json!({"enabled": repair.enabled}))
            ),
        ),
        (
            "rolePermissionsBoundary",
            json!(
                settings
                    .aws()
                    .role_boundary
                    .as_ref()
                    .map(|role_boundary| policy_arn(partition, role_boundary))
            ),
        ),
    ];
    set(pool, fields);
}
