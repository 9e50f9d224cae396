//! Snapshots, in JSON and YAML.
#![no_main]

#[path = "../../crates/objects/tests/objects/promises.rs"]
mod promises;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    promises::of_a_dump(bytes);
});
