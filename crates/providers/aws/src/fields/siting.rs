//! The fields that say which hardware a machine runs on: their tables, and their way to their types.

use crate::spec::{CapacityReservation, Placement};

use crate::rules::text;
use remuda_document::rule::word;
use remuda_document::shape::Shape::{Count, Flag, Text};
use remuda_document::shape::{Field, Item, TextFormat};

const TENANCY: TextFormat = TextFormat::one_of("tenancy", &["default", "dedicated", "host"]);
const PREFERENCE: TextFormat = TextFormat::one_of(
    "preference",
    &["open", "none", "capacity-reservations-only"],
);
const PLACEMENT_GROUP: TextFormat =
    TextFormat::new("training", text::placement_group).pattern("^[ -~]{1,255}$");
const RESERVATION: TextFormat = TextFormat::new("cr-0123456789abcdef0", |value| {
    text::id(value, "cr", "a capacity reservation")
})
.pattern("^cr-[a-z0-9]+$");
const RESOURCE_GROUP: TextFormat =
    TextFormat::new(text::RESOURCE_GROUP_EXAMPLE, text::resource_group).pattern("^arn:aws");

pub(crate) const PLACEMENT: &[Field] = &[
    Field::new(
        "group",
        Text(&PLACEMENT_GROUP),
        "A placement group that exists: its name, or the id of a shared one.",
    )
    .known_as(&[
        "groupName",
        "groupId",
        "placementGroup",
        "placementGroupName",
    ]),
    Field::new(
        "partition",
        Count(1, 7),
        "The partition of such a group. Default: EC2 spreads machines over them.",
    )
    .known_as(&["partitionNumber"]),
    Field::new(
        "tenancy",
        Text(&TENANCY),
        "Whether hosts are shared with other accounts. Default: default.",
    ),
    Field::new(
        "hostResourceGroup",
        Text(&RESOURCE_GROUP),
        "The ARN of a group of Dedicated Hosts, which `tenancy: host` needs on `eks` and `asg`.",
    )
    .known_as(&["hostResourceGroupArn"]),
];

pub(crate) const CAPACITY_RESERVATION: &[Field] = &[
    Field::new(
        "id",
        Text(&RESERVATION),
        "The one reservation to launch in.",
    )
    .known_as(&["capacityReservationId"]),
    Field::new(
        "resourceGroup",
        Text(&RESOURCE_GROUP),
        "The ARN of a group of reservations. Excludes `id`.",
    )
    .known_as(&["capacityReservationResourceGroupArn"]),
    Field::new(
        "preference",
        Text(&PREFERENCE),
        "Whether machines use any reservation that matches, none, or nothing else. Default: open.",
    )
    .known_as(&["capacityReservationPreference"]),
    Field::new(
        "block",
        Flag,
        "Whether `id` is a Capacity Block. Default: false.",
    )
    .known_as(&["capacityBlock"]),
];

pub(super) fn placement(pool: &Item) -> Placement {
    Placement {
        group: pool.string("placement.group"),
        partition: pool.count("placement.partition"),
        tenancy: pool
            .text("placement.tenancy")
            .and_then(word)
            .unwrap_or_default(),
        host_resource_group: pool.string("placement.hostResourceGroup"),
    }
}

pub(super) fn capacity_reservation(pool: &Item) -> CapacityReservation {
    CapacityReservation {
        id: pool.string("capacityReservation.id"),
        resource_group: pool.string("capacityReservation.resourceGroup"),
        preference: pool
            .text("capacityReservation.preference")
            .and_then(word)
            .unwrap_or_default(),
        block: pool.flag("capacityReservation.block").unwrap_or(false),
    }
}
