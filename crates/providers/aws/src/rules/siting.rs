//! What EC2 demands of placement, EFA and reservations.

use crate::catalog::instance_type;

use crate::pool::AwsPool;
use remuda_document::problem::{Diagnostic, Problems};
use remuda_document::rule::blame;
use remuda_document::shape::Item;

/// Checks `placement`, `efa` and `capacityReservation` against the rest of the pool.
pub(super) fn check(pool: &AwsPool, problems: &mut Problems) {
    if pool.has_backend() {
        placement(pool, problems);
        efa(pool.fields, problems);
        reservation(pool, problems);
    }
}

fn valid<'a>(fields: &'a Item, path: &str) -> Option<&'a Item> {
    fields.get(path).filter(|item| item.is_valid())
}

fn placement(pool: &AwsPool, problems: &mut Problems) {
    let fields = pool.fields;
    if let Some(item) =
        valid(fields, "placement.partition").filter(|_| fields.get("placement.group").is_none())
    {
        problems.error(
            &item.key_place(),
            Diagnostic::new("`partition` needs a `group`", "name one, or remove this"),
        );
    }
    let tenancy = fields.get("placement.tenancy");
    let hosts = fields.get("placement.hostResourceGroup");
    let on_hosts = tenancy.filter(|item| item.as_text() == Some("host"));
    if let Some(item) = hosts
        .filter(|item| item.is_valid() && on_hosts.is_none() && tenancy.is_none_or(Item::is_valid))
    {
        let diagnostic = Diagnostic::new(
            "`hostResourceGroup` needs `tenancy: host`",
            "add that, or remove this",
        );
        problems.error(blame(item, tenancy), diagnostic);
    }
    let Some(item) = on_hosts else { return };
    if hosts.is_none() && pool.backend != Some("ec2") {
        let message = "Auto Scaling launches on Dedicated Hosts only through a host resource group";
        problems.error(
            &item.place,
            Diagnostic::new(message, "add `hostResourceGroup`, or use `backend: ec2`"),
        );
    }
    if let Some(spot) = pool.switched_on("spot").filter(|spot| spot.is_valid()) {
        problems.error(
            blame(item, [spot]),
            Diagnostic::new("a Dedicated Host runs no spot machines", "remove `spot`"),
        );
    }
}

fn efa(fields: &Item, problems: &mut Problems) {
    let Some(efa) = fields
        .get("efa")
        .filter(|_| fields.flag("efa") == Some(true))
    else {
        return;
    };
    for (name, item) in fields.texts("instanceTypes") {
        if instance_type(name).is_some_and(|known| known.efa_interfaces == 0) {
            let fix = "use a type that has one, such as `c6in.32xlarge` or `p5.48xlarge`, or remove `efa`";
            problems.error(
                blame(item, [efa]),
                Diagnostic::new(format!("`{name}` takes no Elastic Fabric Adapter"), fix),
            );
        }
    }
}

fn reservation(pool: &AwsPool, problems: &mut Problems) {
    let fields = pool.fields;
    let [id, group] = [
        "capacityReservation.id",
        "capacityReservation.resourceGroup",
    ]
    .map(|field| valid(fields, field));
    if let Some((id, group)) = id.zip(group) {
        problems.error(
            blame(group, [id]),
            Diagnostic::new("`id` and `resourceGroup` exclude each other", "remove one"),
        );
    }
    let preference = fields.get("capacityReservation.preference");
    let prefers = |word: &str| preference.filter(|item| item.as_text() == Some(word));
    if let Some((item, target)) = prefers("none").zip(id.or(group)) {
        let diagnostic = Diagnostic::new(
            "`preference: none` contradicts the reservation beside it",
            "remove one of them",
        );
        problems.error(blame(item, [target]), diagnostic);
    }
    let spot = pool.switched_on("spot").filter(|spot| spot.is_valid());
    let has_on_demand = ["spot.onDemandBase", "spot.onDemandPercent"]
        .iter()
        .any(|field| fields.count(field) > Some(0));
    let block = fields
        .get("capacityReservation.block")
        .filter(|_| fields.flag("capacityReservation.block") == Some(true));
    let wanted = id.or(group).or(prefers("capacity-reservations-only"));
    if let Some((item, spot)) = wanted
        .zip(spot)
        .filter(|_| block.is_some() || !has_on_demand)
    {
        let diagnostic = Diagnostic::new(
            "spot machines use no reservation",
            "remove `spot` or `capacityReservation`",
        );
        problems.error(blame(item, [spot]), diagnostic);
    }
    let Some(block) = block else { return };
    if fields.get("capacityReservation.id").is_none() {
        problems.error(
            &block.key_place(),
            Diagnostic::new("`block` needs an `id`", "add the id of the Capacity Block"),
        );
    }
    if let Some(second) = fields.list("instanceTypes").get(1) {
        problems.error(
            blame(second, [block]),
            Diagnostic::new("a Capacity Block has one instance type", "name only that"),
        );
    }
}
