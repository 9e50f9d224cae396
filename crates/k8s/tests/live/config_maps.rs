use remuda_engine::{ConfigMap, ConfigMaps, Fault};
use serde_json::{Value, json};

use crate::support::bed;

#[test]
fn a_config_map_is_written_only_at_the_version_that_was_read() {
    let bed = bed();
    let maps = bed.connect();
    let path = "/api/v1/namespaces/default/configmaps/swapped";
    let read = || maps.get("default", "swapped").unwrap();
    let is_conflict =
        |map: &ConfigMap| matches!(maps.put("default", "swapped", map), Err(Fault::Conflict(_)));
    assert_eq!(read(), ConfigMap::default());
    let first = ConfigMap {
        data: [("a".into(), "1".into()), ("b".into(), "2".into())].into(),
        version: None,
    };
    maps.put("default", "swapped", &first).unwrap();
    assert!(is_conflict(&first));

    let stale = read();
    bed.api()
        .send(
            "PATCH",
            path,
            &json!({"metadata": {"labels": {"team": "ops"}}}),
        )
        .unwrap();
    assert!(is_conflict(&stale));
    maps.put(
        "default",
        "swapped",
        &ConfigMap {
            data: [("a".into(), "3".into())].into(),
            ..read()
        },
    )
    .unwrap();
    let stored = bed.api().send("GET", path, &Value::Null).unwrap();
    assert_eq!(
        (&stored["data"], &stored["metadata"]["labels"]),
        (&json!({"a": "3"}), &json!({"team": "ops"}))
    );
}
