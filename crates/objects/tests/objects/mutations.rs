//! A seeded mutation loop over whole dumps. `REMUDA_MUTATIONS` sets how many are tried.

use remuda_core::state::ClusterState;
use remuda_objects::{Source, read_whole};

use crate::{contents, read, try_read, written};

const YAML: &str = r#"Warning: old
apiVersion: v1
items:
- apiVersion: v1
  kind: Node
  metadata:
    name: &node a
    labels: &labels {app: web, v: 1.30}
    annotations: {remuda.dev/state: '{"actor":"drain","stage":"draining","since":5}'}
  spec: {taints: [{key: a, effect: NoSchedule}]}
  status:
    allocatable: {cpu: 500m, memory: 1.5Gi}
- &pod
  kind: Pod
  metadata: {name: p, creationTimestamp: "2026-01-31T09:30:00Z", labels: {<<: *labels, x: y}}
  spec:
    nodeName: *node
    containers:
    - {name: c, args: [hunter2], resources: {requests: {cpu: 1}}, ports: [{hostPort: 80}]}
- {<<: *pod, metadata: {name: q}}
- {kind: PodDisruptionBudget, metadata: {name: b}, spec: {minAvailable: 50%, selector: {matchLabels: *labels}}}
- kind: ConfigMap
  metadata: {name: remuda-shop}
  data:
    record.json: |
      {"version": 1, "fleet": "shop", "pools": {"a": {"proven": []}}}
kind: List
"#;

#[rustfmt::skip]
const PIECES: &[&[u8]] = &[
    b"", b" ", b"\t", b"\n", b"\r", b"\n---\n", b"- ", b": ", b"? ", b",", b"[", b"]", b"{", b"}", b"{}", b"[]", b"'", b"\"",
    b"\\", b"\\ud800", b"#", b"|", b"&a ", b"*pod", b"*labels", b"<<: ", b"!!str ", b"null", b"-1", b"1e999", b"99999999999999999999",
    b"\0", b"\xff", b"\xef\xbb\xbf", b"\xf0\x9f\x90\x8e", b"\nerror: ", b"\napiVersion: v1\n", b"\"items\":",
];

fn mutated(original: &[u8], dice: &mut fastrand::Rng) -> Vec<u8> {
    let mut bytes = original.to_vec();
    for _ in 0..dice.usize(1..4) {
        let mut range = |length: usize| {
            let start = dice.usize(..=length);
            start..length.min(start + [0, 1, 4, 40][dice.usize(..4)])
        };
        let (target, copied) = (range(bytes.len()), range(original.len()));
        let piece = if dice.bool() { &original[copied] } else { PIECES[dice.usize(..PIECES.len())] };
        bytes.splice(target, piece.iter().copied());
    }
    bytes
}

fn saved_again(state: &ClusterState) -> ClusterState {
    read(written(state)).state
}

#[test]
fn a_damaged_dump_is_refused_without_its_text_or_can_be_saved_and_read_again() {
    let originals = [YAML.to_owned(), written(&read(YAML).state)];
    let count = std::env::var("REMUDA_MUTATIONS").map_or(4000, |it| it.parse().unwrap());
    let mut accepted = 0;
    for seed in 0..count {
        let bytes = mutated(originals[seed as usize % 2].as_bytes(), &mut fastrand::Rng::with_seed(seed));
        let outcome = std::panic::catch_unwind(|| {
            _ = read_whole(&Source { name: String::new(), bytes: bytes.clone() }, |_| true);
            let snapshot =
                try_read(bytes.clone()).inspect_err(|it| assert!(!it.to_string().contains("hunter2"))).ok()?;
            let once = saved_again(&snapshot.state);
            assert_eq!(contents(&saved_again(&once)), contents(&once));
            Some(())
        });
        let Ok(outcome) = outcome else { panic!("seed {seed}:\n{}", String::from_utf8_lossy(&bytes)) };
        accepted += u64::from(outcome.is_some());
    }
    assert!((count / 20..count / 2).contains(&accepted), "{accepted} of {count} were read");
}
