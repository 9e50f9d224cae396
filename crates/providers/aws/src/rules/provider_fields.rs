//! What Cluster API's AWS provider cannot do of a pool's siting, release, hooks, repair and boundary.

use crate::catalog::instance_type;
use crate::spec::Placement;

use crate::pool::AwsPool;
use remuda_document::problem::{Diagnostic, Problems};
use remuda_document::shape::Item;

const DIRECT: &str = "remove it, or manage the pool in a Fleet without `clusterApi`";
const SINGLE: &str = "use `backend: ec2`, or a Fleet without `clusterApi`";

/// Checks a pool of a Fleet that has `spec.clusterApi`.
pub(super) fn check(pool: &AwsPool, problems: &mut Problems) {
    let Some(backend) = pool.backend.filter(|_| pool.has_backend()) else {
        return;
    };
    let fields = pool.fields;
    let stated = |path: &str| {
        let is_default = matches!(fields.text(path), Some("default" | "open"))
            || fields.flag(path) == Some(false);
        fields
            .get(path)
            .filter(|item| item.is_valid() && !is_default)
    };
    let mut refuse = |item: Option<&Item>, lack: &str, fix: &str| {
        if let Some(item) = item.filter(|item| item.is_valid()) {
            problems.error(
                &item.key_place(),
                Diagnostic::new(format!("the Cluster API provider {lack}"), fix),
            );
        }
    };
    for disk in fields.get("disk").into_iter().chain(fields.list("volumes")) {
        refuse(
            disk.get("snapshot"),
            "makes no volume from a snapshot",
            DIRECT,
        );
    }
    refuse(
        stated("releaseVersion"),
        "creates every group with the newest release",
        "name an `image` instead",
    );
    refuse(
        stated("capacityReservation.resourceGroup"),
        "takes no group of reservations",
        DIRECT,
    );
    refuse(
        stated("placement.hostResourceGroup"),
        "takes no host resource group",
        DIRECT,
    );
    for path in [
        "nodeRepair.maxUnhealthy",
        "nodeRepair.maxParallel",
        "nodeRepair.overrides",
    ] {
        refuse(
            stated(path),
            "only turns repair on or off",
            "write `nodeRepair: true`",
        );
    }
    for hook in fields.list("lifecycleHooks") {
        refuse(
            hook.get("metadata"),
            "would show a hook's metadata to all who read its objects",
            DIRECT,
        );
    }
    if backend == "ec2" {
        let by_id = Placement {
            group: fields.text("placement.group").map(str::to_owned),
            ..Placement::default()
        };
        refuse(
            stated("placement.group").filter(|_| by_id.names_group_by_id()),
            "takes a group only by name",
            DIRECT,
        );
        let has_several = fields.texts("instanceTypes").any(|(text, _)| {
            instance_type(text).is_none_or(|instance_type| instance_type.efa_interfaces > 1)
        });
        refuse(
            stated("efa").filter(|_| has_several),
            "gives a machine one adapter, and this type may take more",
            DIRECT,
        );
    } else {
        for path in ["placement.group", "placement.tenancy", "efa"] {
            refuse(stated(path), "has this only for single machines", SINGLE);
        }
    }
    if backend == "eks" {
        for path in ["capacityReservation.id", "capacityReservation.preference"] {
            refuse(
                stated(path),
                "launches no managed group in a reservation",
                "use `backend: asg` or `ec2`",
            );
        }
        let hooks = fields
            .get("lifecycleHooks")
            .filter(|_| !fields.list("lifecycleHooks").is_empty());
        refuse(
            hooks,
            "puts no hooks on a managed group",
            "use `backend: asg`, or a Fleet without `clusterApi`",
        );
        if let Some(item) = stated("createRole.permissionsBoundary") {
            let message = "the Cluster API provider sets a boundary only as it creates a role";
            problems.warning(
                &item.key_place(),
                Diagnostic::new(message, "set it yourself on a role that exists"),
            );
        }
    }
}
