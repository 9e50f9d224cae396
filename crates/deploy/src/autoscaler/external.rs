//! Cluster Autoscaler with `remuda serve` as its provider.

use std::collections::BTreeMap;

use remuda_capi::render::Rendered;
use remuda_model::fleet::Fleet;
use serde_json::{Value, json};

use super::autoscaled;
use super::instance::{Installation, Release};
use crate::Address;
use crate::certificates::{CLIENT_SECRET, CertificateSource};
use crate::workload::{mount, object};

const NAME: &str = "cluster-autoscaler-remuda";
/// The priority expander knows no other name.
const PRIORITIES: &str = "cluster-autoscaler-priority-expander";
const CONFIG: &str = "/etc/remuda/config";
const TLS: &str = "/etc/remuda/tls";

pub(super) fn render(
    fleet: &Fleet,
    release: &Release,
    address: &Address,
    certificates: &CertificateSource,
) -> Rendered {
    let mut settings = fleet.autoscaler.clone();
    let has_priorities = autoscaled(fleet).any(|pool| pool.autoscaling.priority.is_some());
    if settings.expanders.is_empty() {
        let usual = has_priorities
            .then_some("priority")
            .into_iter()
            .chain(["least-waste"]);
        settings.expanders = usual.map(str::to_owned).collect();
    }
    let uses = |expander: &str| settings.expanders.iter().any(|name| name == expander);

    let mut rendered = certificates.render(address);
    let config = format!(
        "address: \"{address}\"\ncert: {TLS}/tls.crt\nkey: {TLS}/tls.key\ncacert: {TLS}/ca.crt\ngrpc_timeout: 10s\n"
    );
    rendered
        .objects
        .push(config_map(NAME, "cloud-config", config));
    rendered
        .objects
        .extend(uses("priority").then(|| config_map(PRIORITIES, "priorities", priorities(fleet))));
    let instance = Installation {
        name: NAME,
        arguments: vec![
            "--cloud-provider=externalgrpc".to_owned(),
            format!("--cloud-config={CONFIG}/cloud-config"),
        ],
        mounts: json!([mount("config", CONFIG), mount("tls", TLS)]),
        volumes: json!([
            {"name": "config", "configMap": {"name": NAME}},
            {"name": "tls", "secret": {"secretName": CLIENT_SECRET}},
        ]),
        // It reads its cloud config only at the start, so another address must make another pod.
        pod_annotations: json!({"remuda.dev/provider": address.to_string()}),
        ..Installation::default()
    };
    rendered
        .objects
        .extend(instance.objects(release, &settings));

    let mut note = |holds: bool, note: &str| rendered.notes.extend(holds.then(|| note.to_owned()));
    note(
        has_priorities && !uses("priority"),
        "`autoscaling.priority` has no effect without the `priority` expander",
    );
    note(
        uses("price") && autoscaled(fleet).any(|pool| pool.hourly_price.is_none()),
        "the `price` expander never grows a pool that has no `hourlyPrice`",
    );
    note(
        *address == Address::default(),
        "its provider is the operator; install that with `render operator`",
    );
    rendered
}

fn config_map(name: &str, key: &str, text: String) -> Value {
    object("v1", "ConfigMap", name, json!({"data": {key: text}}))
}

/// The expander drops a group that matches no pattern, and does not anchor them.
fn priorities(fleet: &Fleet) -> String {
    let mut patterns = BTreeMap::from([(1, vec![".*".to_owned()])]);
    for (pool, priority) in autoscaled(fleet).filter_map(|pool| {
        Some((
            pool,
            pool.autoscaling.priority.filter(|priority| *priority > 1)?,
        ))
    }) {
        let id = format!("{}/{}", fleet.name, pool.name).replace('.', "[.]");
        patterns
            .entry(priority)
            .or_default()
            .push(format!("^{id}(/|$)"));
    }
    let level =
        |(priority, patterns): (&u32, &Vec<String>)| format!("{priority}: {}\n", json!(patterns));
    patterns.iter().rev().map(level).collect()
}
