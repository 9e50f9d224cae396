//! Tests of the public API, in one binary so that they link once.

mod decoding;
mod errors;
mod forms;
mod gaps;
mod mutations;
mod promises;
mod round_trip;
mod samples;
mod strategies;
mod writing;

use remuda_model::api::{Kind, Object, Pod};
use remuda_model::state::ClusterState;
use remuda_objects::{Decoder, DumpFile, Snapshot, SnapshotError, read_snapshot};
use serde_json::{Value, json};

use crate::promises::written;

fn try_read(bytes: impl Into<Vec<u8>>) -> Result<Snapshot, SnapshotError> {
    read_snapshot(vec![DumpFile {
        name: "dump".to_owned(),
        bytes: bytes.into(),
        is_in_tree: false,
    }])
}

fn read(bytes: impl Into<Vec<u8>>) -> Snapshot {
    try_read(bytes).unwrap_or_else(|error| panic!("{error}"))
}

/// A List of one node and these items.
fn dump(items: impl IntoIterator<Item = Value>) -> String {
    let node = json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": "a"}});
    let items: Vec<Value> = std::iter::once(node).chain(items).collect();
    json!({"apiVersion": "v1", "items": items, "kind": "List"}).to_string()
}

fn decode(kind: Kind, json: Value) -> Object {
    Decoder::default()
        .decode(kind, &json.to_string())
        .unwrap()
        .unwrap()
}

fn pod(json: Value) -> Pod {
    let Object::Pod(pod) = decode(Kind::Pod, json) else {
        panic!("not a pod")
    };
    pod
}

/// Everything in a state, in an order that does not depend on how it was built.
fn contents(state: &ClusterState) -> Vec<String> {
    let mut all = vec![
        format!(
            "{:?}",
            (
                &state.namespaces,
                &state.autoscalers,
                &state.services,
                &state.webhooks,
                &state.records
            )
        ),
        format!("{:?}", (&state.quotas, &state.limit_ranges)),
        format!(
            "{:?}",
            (&state.volumes, &state.claims, &state.storage_classes)
        ),
        format!(
            "{:?}",
            (&state.attach_limits, &state.attachments, &state.listed)
        ),
    ];
    all.extend(state.nodes().map(|(_, node)| format!("{node:?}")));
    all.extend(state.pods().map(|entry| format!("{:?}", entry.pod)));
    all.extend(
        state
            .budgets()
            .map(|(id, entry)| format!("{:?} {:?}", entry.budget, state.allowance(id))),
    );
    all.extend(
        state
            .workloads()
            .filter_map(|(_, entry)| entry.object.as_ref())
            .map(|workload| format!("{workload:?}")),
    );
    all.sort();
    all
}
