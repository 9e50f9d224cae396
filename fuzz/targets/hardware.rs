//! `hardware.csv`.
#![no_main]

#[allow(dead_code)]
#[path = "../../crates/config/tests/fleet/promises.rs"]
mod promises;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| promises::of_a_hardware_file(bytes));
