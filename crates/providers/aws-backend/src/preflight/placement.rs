//! Whether a pool's placement group, reservation, snapshots and adapters can take its new machines.

use aws_sdk_ec2::types::{
    CapacityReservation, CapacityReservationState as State, CapacityReservationType, IpPermission,
    PlacementGroup, PlacementStrategy, SecurityGroup, Snapshot, SnapshotState,
};
use remuda_aws::spec::{OnAws, Tenancy};
use remuda_model::cloud::Launch;
use remuda_model::prerequisite::Demand;
use remuda_provider::Fault;

use crate::account::Account;
use crate::adapters;
use crate::convert::unsigned;
use crate::fault::{Called, one_line};
use crate::finding::{About, Finding, Known};
use crate::instances::filter;

/// How many machines a spread placement group takes in one zone.
const SPREAD_PER_ZONE: u32 = 7;

/// Checks a pool that launches anything.
pub(crate) async fn check(aws: &Account, demand: &Demand) -> Vec<Finding> {
    let launch = &*demand.launch;
    let mut found = Vec::new();
    if demand.launches == 0 && demand.new_groups == 0 {
        return found;
    }
    let spec = &launch.generation.spec;
    let about = |subject: String| About::pool(&launch.pool, subject);
    if let Some(name) = &spec.aws().placement.group {
        let group = Box::pin(placement_group(
            aws,
            name,
            spec.aws().placement.names_group_by_id(),
        ))
        .await;
        found.extend(judged(
            &about(format!("placement group {name}")),
            group,
            |about, group| placement(about, launch, group),
        ));
    }
    if let Some(id) = &spec.aws().capacity_reservation.id {
        let reserved = Box::pin(capacity_reservation(aws, id)).await;
        found.extend(judged(
            &about(format!("capacity reservation {id}")),
            reserved,
            |about, read| reservation(about, demand, read),
        ));
    }
    let sizes = spec.aws().volumes.iter().map(|volume| volume.disk.size_gib);
    for (disk, size) in spec
        .aws()
        .disks()
        .zip([Some(spec.aws().root_gib())].into_iter().chain(sizes))
    {
        let Some(id) = &disk.snapshot else { continue };
        let read = Box::pin(snapshot(aws, id)).await;
        found.extend(judged(
            &about(format!("snapshot {id}")),
            read,
            |about, snapshot| volume(about, size, snapshot),
        ));
    }
    if spec.aws().efa {
        found.extend(
            Box::pin(check_efa(
                aws,
                &about(format!("EFA of pool {}", launch.pool)),
                launch,
            ))
            .await,
        );
    }
    found
}

fn judged<T>(
    about: &About,
    read: Known<Option<T>>,
    judge: impl Fn(&About, &T) -> Option<Finding>,
) -> Option<Finding> {
    match read {
        Ok(Some(found)) => judge(about, &found),
        Ok(None) => Some(about.blocks(
            "It does not exist in this region, or is not shared with this account.".into(),
        )),
        Err(fault) => Some(about.unverified("whether machines can launch with it", &fault)),
    }
}

async fn placement_group(aws: &Account, name: &str, is_id: bool) -> Known<Option<PlacementGroup>> {
    let call = aws.ec2.describe_placement_groups();
    let reply = if is_id {
        call.group_ids(name)
    } else {
        call.group_names(name)
    }
    .send()
    .await;
    let reply = reply.called_unless("ec2:DescribePlacementGroups", &["InvalidPlacementGroup"])?;
    Ok(reply.and_then(|reply| reply.placement_groups?.pop()))
}

async fn capacity_reservation(aws: &Account, id: &str) -> Known<Option<CapacityReservation>> {
    let reply = aws
        .ec2
        .describe_capacity_reservations()
        .capacity_reservation_ids(id)
        .send()
        .await;
    let reply = reply.called_unless(
        "ec2:DescribeCapacityReservations",
        &["InvalidCapacityReservationId"],
    )?;
    Ok(reply.and_then(|reply| reply.capacity_reservations?.pop()))
}

async fn snapshot(aws: &Account, id: &str) -> Known<Option<Snapshot>> {
    let reply = aws.ec2.describe_snapshots().snapshot_ids(id).send().await;
    Ok(reply
        .called_unless("ec2:DescribeSnapshots", &["InvalidSnapshot"])?
        .and_then(|reply| reply.snapshots?.pop()))
}

fn placement(about: &About, launch: &Launch, group: &PlacementGroup) -> Option<Finding> {
    let zones = &launch.settings.zones;
    let partition = launch.generation.spec.aws().placement.partition;
    let partitions = unsigned(group.partition_count());
    let partitions = partitions
        .filter(|_| group.strategy() == Some(&PlacementStrategy::Partition))
        .unwrap_or(0);
    let most = launch.settings.greatest_size().saturating_add(launch.surge);
    let room = SPREAD_PER_ZONE * zones.len() as u32;
    match group.strategy() {
        _ if partition.is_some_and(|number| number > partitions) => {
            Some(about.blocks(format!("It has {partitions} partitions. Change placement.partition, or remove it.")))
        }
        Some(PlacementStrategy::Cluster) if zones.len() > 1 => Some(about.blocks(format!(
            "A cluster placement group is in one zone, and the pool has {}. Name that one in `zones`.",
            zones.join(", ")
        ))),
        Some(PlacementStrategy::Spread) if most > room => Some(about.warns(format!(
            "A spread placement group takes {SPREAD_PER_ZONE} machines in a zone, so {room} here, and the pool may \
             need {most} with its surge. Add zones, or lower size or rollout.maxSurge."
        ))),
        _ => None,
    }
}

fn reservation(about: &About, demand: &Demand, reserved: &CapacityReservation) -> Option<Finding> {
    let spec = &demand.launch.generation.spec;
    let zones = &demand.launch.settings.zones;
    let kind = one_line(reserved.instance_type().unwrap_or_default());
    let zone = one_line(reserved.availability_zone().unwrap_or_default());
    let is_block = reserved.reservation_type() == Some(&CapacityReservationType::CapacityBlock);
    let is_dedicated = reserved
        .tenancy()
        .is_some_and(|tenancy| tenancy.as_str() == Tenancy::Dedicated.name());
    let state = one_line(reserved.state().map_or("active", State::as_str));
    let has_ended = matches!(
        reserved.state(),
        Some(State::Expired | State::Cancelled | State::Failed)
    );
    let free = unsigned(reserved.available_instance_count()).unwrap_or(0);
    let without_surge =
        "To replace nodes within it, set rollout.maxSurge to 0 and rollout.maxUnavailable to 1.";
    let obstacle = if is_block != spec.aws().capacity_reservation.block {
        let is = if is_block { "is" } else { "is not" };
        format!("It {is} a Capacity Block. Set capacityReservation.block to {is_block}.")
    } else if !spec.aws().instance_types.contains(&kind) {
        format!("It is for {kind}. Name that in instanceTypes.")
    } else if zones.iter().any(|other| *other != zone) {
        format!(
            "It is in {zone}, and the pool has {}. Name only that zone in `zones`.",
            zones.join(", ")
        )
    } else if is_dedicated != (spec.aws().placement.tenancy == Tenancy::Dedicated) {
        format!(
            "Set placement.tenancy to its own, which is {}.",
            if is_dedicated { "dedicated" } else { "default" }
        )
    } else if has_ended || state != "active" && demand.launches > 0 {
        format!("It is {state}, and machines launch only in one that is active.")
    } else if spec.aws().spot.is_none()
        && (free < demand.lasting_extra || free == 0 && demand.peak_extra > 0)
    {
        format!(
            "It has room for {free} more, and the pool needs {}. {without_surge}",
            demand.peak_extra
        )
    } else {
        let message = format!(
            "It has room for {free} more, and the pool may ask for {}.",
            demand.peak_extra
        );
        return (free < demand.peak_extra)
            .then(|| about.warns(format!("{message} Lower rollout.maxSurge.")));
    };
    Some(about.blocks(obstacle))
}

fn volume(about: &About, size: Option<u32>, snapshot: &Snapshot) -> Option<Finding> {
    let least = unsigned(snapshot.volume_size()).unwrap_or(0);
    match snapshot
        .state()
        .filter(|state| **state != SnapshotState::Completed)
    {
        Some(state) => Some(about.blocks(format!(
            "It is {}, and must be completed.",
            one_line(state.as_str())
        ))),
        None if size.is_some_and(|size| size < least) => Some(about.blocks(format!(
            "It needs a disk of {least} GiB or more. Raise sizeGiB."
        ))),
        None => None,
    }
}

async fn check_efa(aws: &Account, about: &About, launch: &Launch) -> Option<Finding> {
    match adapters::of(aws, &launch.generation.spec).await {
        Ok(_) => {}
        Err(Fault::Fatal(why)) => {
            return Some(about.blocks(format!("Its machines cannot launch: {why}.")));
        }
        Err(fault) => {
            return Some(about.unverified("whether its instance types take adapters", &fault));
        }
    }
    let ids = &launch.generation.pins.security_groups;
    let pages = aws
        .ec2
        .describe_security_groups()
        .filters(filter("group-id", ids))
        .into_paginator();
    match pages.items().send().try_collect().await.called("ec2:DescribeSecurityGroups") {
        Err(failure) => Some(about.unverified("whether its security groups pass EFA's traffic", &failure.into())),
        Ok(groups) if !groups.iter().any(passes_efa) => Some(about.warns(format!(
            "EFA needs a security group whose rules allow all traffic to and from itself, and none of {} has both. \
             A rule for 0.0.0.0/0 does not count. Add the rules, or list such a group in securityGroups.",
            ids.join(", ")
        ))),
        Ok(_) => (launch.settings.zones.len() > 1).then(|| {
            about.warns("EFA's traffic does not cross zones, and the pool has several. Name one in `zones`.".into())
        }),
    }
}

fn passes_efa(group: &SecurityGroup) -> bool {
    let is_to_itself = |rule: &IpPermission| {
        rule.ip_protocol() == Some("-1")
            && rule
                .user_id_group_pairs()
                .iter()
                .any(|pair| pair.group_id() == group.group_id())
    };
    group.ip_permissions().iter().any(is_to_itself)
        && group.ip_permissions_egress().iter().any(is_to_itself)
}
