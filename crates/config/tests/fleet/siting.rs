//! Placement, EFA, reservations, snapshots and releases.

use remuda_aws::spec::*;
use remuda_conformance::Hashed;
use remuda_model::fleet::*;

use crate::importing::survives_import;
use crate::rules::refuses;
use crate::{file, pool, valid};

const GROUP: &str = "arn:aws:resource-groups:eu-west-1:111122223333:group/a";
const GPUS: &str = "instanceTypes: [p5.48xlarge]";

/// An eksctl file with one managed group.
pub(crate) fn eksctl(fields: &str) -> String {
    format!(
        "apiVersion: eksctl.io/v1alpha5\nkind: ClusterConfig\nmetadata: {{name: shop, region: eu-west-1, version: '1.34'}}\n\
         managedNodeGroups:\n- {{name: a, {fields}}}\n"
    )
}

#[test]
fn each_field_changes_the_hash_and_its_default_does_not() {
    let hash = |fields: &str| pool(GPUS, &format!("{GPUS}, {fields}")).machine.hash();
    assert_eq!(
        hash(""),
        hash(
            "efa: false, placement: {tenancy: default}, capacityReservation: {preference: open, block: false}"
        )
    );
    let edits = [
        "",
        "efa: true",
        "placement: {group: a}",
        "placement: {group: a, partition: 2}",
        "placement: {tenancy: dedicated}",
        &format!("placement: {{tenancy: host, hostResourceGroup: '{GROUP}'}}"),
        "capacityReservation: {id: cr-0a}",
        "capacityReservation: {id: cr-0a, block: true}",
        &format!("capacityReservation: {{resourceGroup: '{GROUP}'}}"),
        "capacityReservation: {preference: none}",
        "disk: {snapshot: snap-0a}",
        "volumes: [{device: /dev/xvdf, snapshot: snap-0a}]",
        "volumes: [{device: /dev/xvdf, snapshot: snap-0b}]",
        "releaseVersion: 1.50.0-0123abcd",
    ];
    assert_eq!(
        std::collections::BTreeSet::from_iter(edits.map(hash)).len(),
        edits.len()
    );
    edits
        .iter()
        .for_each(|fields| _ = survives_import(&file("", &[&format!("{GPUS}, {fields}")])));
}

#[test]
fn what_ec2_would_refuse_is_refused() {
    refuses(&[
        (
            "efa: true",
            "instanceTypes[0]",
            "takes no Elastic Fabric Adapter",
        ),
        (
            "placement: {partition: 1}",
            "placement.partition",
            "needs a `group`",
        ),
        (
            "placement: {tenancy: host}",
            "placement.tenancy",
            "add `hostResourceGroup`",
        ),
        (
            "backend: ec2, spot: true, placement: {tenancy: host}",
            "placement.tenancy",
            "no spot machines",
        ),
        (
            &format!("placement: {{hostResourceGroup: '{GROUP}'}}"),
            "placement.hostResourceGroup",
            "`tenancy: host`",
        ),
        (
            "capacityReservation: {block: true}",
            "capacityReservation.block",
            "needs an `id`",
        ),
        (
            "capacityReservation: {id: cr-0a, preference: none}",
            "capacityReservation.preference",
            "contradicts",
        ),
        (
            "capacityReservation: {id: cr-0a}, spot: true",
            "capacityReservation.id",
            "use no reservation",
        ),
        (
            &format!("capacityReservation: {{id: cr-0a, resourceGroup: '{GROUP}'}}"),
            "capacityReservation.resourceGroup",
            "exclude each other",
        ),
        (
            "capacityReservation: {id: cr-0a, block: true}, instanceTypes: [p5.48xlarge, p4d.24xlarge]",
            "instanceTypes[1]",
            "one instance type",
        ),
        (
            "backend: asg, disk: {snapshot: snap-0a}",
            "disk.snapshot",
            "under `volumes`",
        ),
        (
            "launchTemplate: nodes, placement: {group: a}",
            "placement",
            "exclude each other",
        ),
        ("releaseVersion: latest", "releaseVersion", "write it like"),
        (
            "backend: asg, releaseVersion: 1.50.0-0123abcd",
            "releaseVersion",
            "no release of `AL2023",
        ),
        (
            "image: ami-0a, releaseVersion: 1.34.1-20251101",
            "releaseVersion",
            "the pool has none",
        ),
        (
            "backend: asg, kubernetesVersion: 1.33, releaseVersion: 1.34.1-20251101",
            "releaseVersion",
            "for Kubernetes 1.34",
        ),
    ]);
}

#[test]
fn cluster_api_refuses_what_its_provider_would_drop() {
    let hook = "lifecycleHooks: [{name: a, transition: launching}]";
    for (fields, path, words) in [
        (
            "releaseVersion: 1.50.0-0123abcd",
            "releaseVersion",
            "newest release",
        ),
        ("placement: {group: a}", "placement.group", "`backend: ec2`"),
        (
            "capacityReservation: {id: cr-0a}",
            "capacityReservation.id",
            "no managed group",
        ),
        (
            "nodeRepair: {maxParallel: 1}",
            "nodeRepair.maxParallel",
            "on or off",
        ),
        (hook, "lifecycleHooks", "no hooks on a managed group"),
        (
            "backend: asg, volumes: [{device: /dev/xvdf, snapshot: snap-0a}]",
            "volumes[0].snapshot",
            "no volume",
        ),
        (
            "backend: ec2, efa: true, instanceTypes: [c6in.32xlarge]",
            "efa",
            "one adapter",
        ),
    ] {
        crate::error(
            &(file("", &[fields]) + "  clusterApi: {cluster: shop}"),
            &format!("spec.pools[0].{path}"),
            words,
        );
    }
}

#[test]
fn an_eksctl_group_keeps_them() {
    let text = eksctl(
        "instanceType: p5.48xlarge, efaEnabled: true, placement: {groupName: training}, releaseVersion: 1.34.1-20251101, \
         capacityReservation: {capacityReservationTarget: {capacityReservationID: cr-0a}}, \
         instanceMarketOptions: {marketType: capacity-block}, additionalVolumes: [{volumeName: /dev/sdf, snapshotID: snap-0a}]",
    );
    let Pool {
        machine,
        is_translated,
        ..
    } = valid(&text).pools.remove(0);
    assert!(is_translated && machine.aws().efa);
    assert_eq!(
        machine.aws().placement,
        Placement {
            group: Some("training".into()),
            ..Placement::default()
        }
    );
    let reserved = CapacityReservation {
        id: Some("cr-0a".into()),
        block: true,
        ..CapacityReservation::default()
    };
    assert_eq!(machine.aws().capacity_reservation, reserved);
    assert_eq!(
        machine.aws().release_version.as_deref(),
        Some("1.34.1-20251101")
    );
    assert_eq!(
        machine.aws().volumes[0].disk.snapshot.as_deref(),
        Some("snap-0a")
    );
    survives_import(&text);

    let unversioned = eksctl("releaseVersion: 1.34.1-20251101").replace(", version: '1.34'", "");
    crate::warning(
        &unversioned,
        "managedNodeGroups[0].releaseVersion",
        "metadata.version",
    );
    crate::warning(
        &eksctl("releaseVersion: 1.33.1-20250101"),
        "managedNodeGroups[0].releaseVersion",
        "metadata.version",
    );
    crate::warning(
        &eksctl("instanceType: p5.48xlarge, efaEnabled: true"),
        "managedNodeGroups[0].efaEnabled",
        "makes none",
    );
}
