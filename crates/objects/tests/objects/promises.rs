//! What holds for any dump. The seeded tests and the fuzzer in `fuzz/` both assert it.

use remuda_model::state::ClusterState;
use remuda_model::time::Time;
use remuda_objects::{DumpFile, read_snapshot, read_whole, write_snapshot};

/// The state as a snapshot.
pub(crate) fn written(state: &ClusterState) -> String {
    let mut out = Vec::new();
    write_snapshot(&mut out, state, Time(0), None).unwrap();
    String::from_utf8(out).unwrap()
}

/// A dump is refused without its text, or can be saved and read again. Returns whether it was read.
pub(crate) fn of_a_dump(bytes: &[u8]) -> bool {
    let source = |bytes: &[u8]| DumpFile {
        name: "dump".to_owned(),
        bytes: bytes.to_vec(),
        is_in_tree: false,
    };
    let saved =
        |bytes: &[u8]| read_snapshot(vec![source(bytes)]).map(|snapshot| written(&snapshot.state));
    _ = read_whole(&source(bytes), |_| true);
    let Ok(first) =
        saved(bytes).inspect_err(|error| assert!(!error.to_string().contains("hunter2")))
    else {
        return false;
    };
    let second = saved(first.as_bytes()).unwrap();
    assert_eq!(saved(second.as_bytes()).unwrap(), second);
    true
}
