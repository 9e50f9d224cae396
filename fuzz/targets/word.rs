//! Quantities, durations, amounts, versions and selectors.
#![no_main]

#[allow(dead_code)]
#[path = "../../crates/config/tests/fleet/promises.rs"]
mod promises;

libfuzzer_sys::fuzz_target!(|word: &str| promises::of_a_word(word));
