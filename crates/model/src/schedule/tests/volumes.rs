//! The filters on volumes, and what is assumed where none were listed.

use super::{NOWHERE, fitting};
use crate::api::*;
use crate::fixture::*;
use crate::names::{LEGACY_ZONE, ZONE};
use crate::schedule::{Placer, assume_missing, unmodelled};
use crate::state::ClusterState;

fn with_database() -> ClusterState {
    let mut state = cluster(&["a1", "a2", "b1", "c1"]);
    state.deploy("db", &["a1"], |_| ());
    state
}

fn add_class(state: &mut ClusterState, provisioner: &str, waits_for_pod: bool) {
    let name = "fast".to_owned();
    let allowed_topologies = vec![node_term(ZONE, "b")];
    let class = StorageClass {
        name,
        provisioner: provisioner.to_owned(),
        waits_for_pod,
        allowed_topologies,
    };
    state.put(Object::StorageClass(Box::new(class)));
}

#[test]
fn a_volume_is_reached_by_its_affinity() {
    let mut state = with_database();
    state.mount("db-0", "data", "ReadWriteOnce", |volume| {
        volume.node_affinity = Some(vec![node_term(ZONE, "a")])
    });
    assert_eq!(fitting(&state, "db-0"), ["a1", "a2"]);
    state.edit_claim("data", |claim| claim.deleting = true);
    assert_eq!(fitting(&state, "db-0"), NOWHERE);
}

#[test]
fn old_zone_labels_match_new_ones_and_spare_unlabelled_nodes() {
    let mut state = with_database();
    state.mount("db-0", "data", "ReadWriteOnce", |volume| {
        volume.labels = labels(&[(LEGACY_ZONE, "b__d")])
    });
    state.edit_node("a2", |node| _ = node.labels.remove(ZONE));
    assert_eq!(fitting(&state, "db-0"), ["a2", "b1"]);
}

#[test]
fn an_unbound_claim_follows_its_class() {
    let mut state = with_database();
    state.mount("db-0", "data", "ReadWriteOnce", |_| ());
    state.edit_claim("data", |claim| {
        (claim.volume, claim.storage_class) = (None, Some("fast".to_owned()))
    });
    add_class(&mut state, "disk", true);
    assert_eq!(fitting(&state, "db-0"), ["b1"]);
    add_class(&mut state, "disk", false);
    assert_eq!(fitting(&state, "db-0"), NOWHERE);
    add_class(&mut state, "kubernetes.io/no-provisioner", true);
    assert!(unmodelled(&state, state.named("db-0")).is_some());
}

#[test]
fn an_ephemeral_volume_is_made_where_its_class_allows() {
    let mut state = cluster(&["a1", "b1"]);
    add_class(&mut state, "disk", true);
    let volume = EphemeralVolume {
        name: "scratch".to_owned(),
        storage_class: Some("fast".to_owned()),
    };
    state.deploy("web", &["a1"], |template| {
        template.ephemeral_volumes.push(volume)
    });
    assert_eq!(fitting(&state, "web-0"), ["b1"]);
    add_class(&mut state, "kubernetes.io/no-provisioner", true);
    assert!(unmodelled(&state, state.named("web-0")).is_some());
}

#[test]
fn a_single_pod_claim_is_free_once_its_holder_has_gone() {
    let mut state = cluster(&["a1", "a2"]);
    state.deploy("db", &["a1", ""], |_| ());
    for pod in ["db-0", "db-1"] {
        state.mount(pod, "data", "ReadWriteOncePod", |_| ());
    }
    let mut placer = Placer::new(&state);
    assert_eq!(placer.best(state.named("db-1")), None);
    placer.vacate(state.named("db-0"));
    assert!(placer.best(state.named("db-1")).is_some());
    placer.assume(state.named("db-0"), state.id("a2"));
    assert_eq!(placer.best(state.named("db-1")), None);
}

#[test]
fn attach_limits_count_pods_and_attachments_but_a_shared_volume_once() {
    let mut state = with_database();
    state.deploy("other", &["a2", "b1", ""], |_| ());
    for (pod, volume) in [
        ("db-0", "data"),
        ("other-0", "theirs"),
        ("other-1", "data"),
        ("other-2", "left"),
    ] {
        state.mount(pod, volume, "ReadWriteMany", |_| ());
    }
    for node in ["a1", "a2", "b1", "c1"].map(str::to_owned) {
        state.put(Object::AttachLimits(AttachLimits {
            node,
            drivers: [("disk".to_owned(), Some(1))].into(),
        }));
    }
    assert_eq!(fitting(&state, "db-0"), ["a1", "b1", "c1"]);
    let node = "c1".to_owned();
    let volume = Some("left".to_owned());
    state.put(Object::Attachment(Attachment {
        name: "it".to_owned(),
        node,
        driver: "disk".to_owned(),
        volume,
    }));
    assert_eq!(fitting(&state, "db-0"), ["a1", "b1"]);
}

#[test]
fn an_unlisted_claim_ties_a_pod_to_its_zone_and_a_missing_one_is_unknown() {
    let mut state = with_database();
    assert_eq!(assume_missing(&mut state), NOWHERE);
    state.edit_pod("db-0", |pod| pod.claims.push("data".to_owned()));
    assert_eq!(fitting(&state, "db-0"), ["a1", "a2"]);
    assert_eq!(unmodelled(&state, state.named("db-0")), None);

    let mut complete = state.clone();
    complete.listed.insert(Kind::Claim);
    assert_eq!(assume_missing(&mut complete), NOWHERE);
    assert!(
        unmodelled(&complete, complete.named("db-0"))
            .unwrap()
            .message
            .contains("claim data was not found")
    );

    let assumed = assume_missing(&mut state);
    assert!(
        matches!(&assumed[..], [only] if only.contains("tied to its present zone")),
        "{assumed:?}"
    );
    state.edit_pod("db-0", |pod| pod.node = None);
    assert_eq!(fitting(&state, "db-0"), ["a1", "a2"]);
}

fn with_disk(state: &mut ClusterState, name: &str, node: &str, id: &str, exclusive: bool) {
    let disk = InlineDisk {
        id: id.to_owned(),
        driver: Some("disk".to_owned()),
        exclusive,
        ..InlineDisk::default()
    };
    state.deploy(name, &[node], |template| template.inline_disks.push(disk));
}

#[test]
fn an_inline_disk_counts_against_the_limit_and_is_shared_only_to_read() {
    let mut state = cluster(&["a1", "a2", "a3", "a4"]);
    with_disk(&mut state, "db", "a1", "one", false);
    with_disk(&mut state, "reader", "a2", "one", false);
    with_disk(&mut state, "writer", "a3", "one", true);
    with_disk(&mut state, "other", "a4", "two", true);
    assert_eq!(fitting(&state, "db-0"), ["a1", "a2", "a4"]);
    for node in ["a2", "a4"].map(str::to_owned) {
        state.put(Object::AttachLimits(AttachLimits {
            node,
            drivers: [("disk".to_owned(), Some(1))].into(),
        }));
    }
    assert_eq!(fitting(&state, "db-0"), ["a1", "a2"]);
}

#[test]
fn an_inline_disk_is_unknown_if_its_pod_can_leave_the_zone() {
    for (nodes, unknown) in [(["a1", "a2"], false), (["a1", "b1"], true)] {
        let mut state = cluster(&nodes);
        with_disk(&mut state, "db", "a1", "one", true);
        assert_eq!(unmodelled(&state, state.named("db-0")).is_some(), unknown);
    }
}
