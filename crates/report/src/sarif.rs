//! A check in SARIF 2.1.0, for code scanning to show at the lines of a pull request.

use std::collections::BTreeMap;

use remuda_model::finding::{Location, reason_name};
use remuda_model::report::Check;
use serde_json::{Value, json};

use crate::causes::{block_title, warn_title};
use crate::words::harmless;

struct Finding<'a> {
    level: &'static str,
    rule: String,
    title: &'static str,
    cause: &'a str,
    message: &'a str,
    fix: Option<&'a str>,
    location: Option<&'a Location>,
}

/// One result for each reason, cause and place, however many nodes have it.
pub fn check(check: &Check) -> Value {
    let blockers = check
        .nodes
        .iter()
        .flat_map(|node| &node.blockers)
        .map(|found| Finding {
            level: "error",
            rule: reason_name(found.reason),
            title: block_title(found.reason),
            cause: &found.cause,
            message: &found.message,
            fix: Some(&found.fix),
            location: found.context.location.as_deref(),
        });
    let warnings = check
        .nodes
        .iter()
        .flat_map(|node| &node.warnings)
        .map(|found| Finding {
            level: "warning",
            rule: reason_name(found.reason),
            title: warn_title(found.reason),
            cause: &found.cause,
            message: &found.message,
            fix: found.fix.as_deref(),
            location: found.location.as_deref(),
        });
    let (mut rules, mut results) = (BTreeMap::new(), BTreeMap::new());
    for found in blockers.chain(warnings) {
        rules.entry(found.rule.clone()).or_insert_with(
            || json!({"id": found.rule, "shortDescription": {"text": found.title}}),
        );
        let key = (
            found.level,
            found.rule.clone(),
            found.cause,
            found.location.map(ToString::to_string),
        );
        results.entry(key).or_insert_with(|| result(&found));
    }
    let driver = json!({"name": "remuda", "version": env!("CARGO_PKG_VERSION"), "rules": Vec::from_iter(rules.into_values())});
    json!({
        "$schema": "https://json.schemastore.org/sarif-2.1.0.json",
        "version": "2.1.0",
        "runs": [{"tool": {"driver": driver}, "results": Vec::from_iter(results.into_values())}],
    })
}

fn result(found: &Finding<'_>) -> Value {
    let fix = found
        .fix
        .map(|fix| format!(" Fix: {fix}"))
        .unwrap_or_default();
    // Square brackets would make a link.
    let text = harmless(&format!("{}{fix}", found.message))
        .replace('\\', r"\\")
        .replace('[', r"\[")
        .replace(']', r"\]");
    let mut location = json!({"logicalLocations": [{"fullyQualifiedName": found.cause}]});
    if let Some(Location { file, line }) = found.location {
        location["physicalLocation"] =
            json!({"artifactLocation": {"uri": uri(file)}, "region": {"startLine": line}});
    }
    json!({
        "ruleId": found.rule,
        "level": found.level,
        "message": {"text": text},
        "locations": [location],
        "partialFingerprints": {"cause/v1": format!("{} {}", found.rule, found.cause)},
    })
}

fn uri(path: &str) -> String {
    const RESERVED: &percent_encoding::AsciiSet = &percent_encoding::NON_ALPHANUMERIC
        .remove(b'/')
        .remove(b'-')
        .remove(b'.')
        .remove(b'_');
    percent_encoding::utf8_percent_encode(path.trim_start_matches("./"), RESERVED).to_string()
}
