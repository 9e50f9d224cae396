//! Properties of writing and reading random clusters.

use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::RngSeed;
use remuda_model::api::Object;
use remuda_model::state::ClusterState;
use remuda_objects::ALL_KINDS;
use serde_json::Value;

use crate::strategies::objects;
use crate::{contents, read, try_read, written};

fn state_of(objects: Vec<Object>, live: bool) -> ClusterState {
    let mut state = ClusterState::from_objects(objects, ALL_KINDS.into());
    state.live = live;
    state
}

/// The JSON pointer of every value inside `value`.
fn pointers(value: &Value, at: &str) -> Vec<String> {
    let children: Vec<(String, &Value)> = match value {
        Value::Object(map) => map
            .iter()
            .map(|(key, object)| (key.replace('~', "~0").replace('/', "~1"), object))
            .collect(),
        Value::Array(list) => list
            .iter()
            .enumerate()
            .map(|(index, object)| (index.to_string(), object))
            .collect(),
        _ => Vec::new(),
    };
    children
        .iter()
        .flat_map(|(key, child)| pointers(child, &format!("{at}/{key}")))
        .chain([at.to_owned()])
        .collect()
}

proptest! {
    #![proptest_config(ProptestConfig { failure_persistence: None, rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn what_is_written_reads_back_equal(objects in objects()) {
        let state = state_of(objects, true);
        let text = written(&state);
        prop_assert_eq!(contents(&read(text.clone()).state), contents(&state));
        // JSON is YAML too, and a directive sends it down that path.
        prop_assert_eq!(contents(&read(format!("%YAML 1.2\n---\n{text}")).state), contents(&state));
    }

    #[test]
    fn saving_again_changes_nothing(objects in objects()) {
        let text = written(&state_of(objects, false));
        prop_assert_eq!(written(&read(text.clone()).state), text);
    }

    #[test]
    fn null_is_absent_and_no_value_is_quoted(objects in objects(), place in any::<Index>()) {
        let list: Value = serde_json::from_str(&written(&state_of(objects, true))).unwrap();
        let pointer = place.get(&pointers(&list, "")).clone();
        let with = |value: Value| {
            let mut list = list.clone();
            *list.pointer_mut(&pointer).unwrap() = value;
            try_read(list.to_string()).err().map(|error| error.to_string()).unwrap_or_default()
        };
        let message = with(Value::Null);
        let essential = ["metadata.name", "`kind`", "no nodes", "the operator In", "an effect", "newer release"];
        prop_assert!(message.is_empty() || essential.iter().any(|essential| message.contains(essential)), "{pointer}: {message}");
        for value in ["hunter2".into(), Value::from(["hunter2"]), Value::from_iter([("hunter2", "hunter2")])] {
            prop_assert!(!with(value).contains("hunter2"));
        }
    }
}
