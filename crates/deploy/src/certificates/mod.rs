//! The two Secrets of mutual TLS between an autoscaler and the operator, and who makes them.

mod issue;

use remuda_capi::render::Rendered;
use serde_json::{Value, json};

use crate::rbac::{account, grant, named, rule};
use crate::workload::{object, pod};
use crate::{Address, NAMESPACE};
pub use issue::{Certified, certify};

pub(crate) const SERVER_SECRET: &str = "remuda-tls";
pub(crate) const CLIENT_SECRET: &str = "cluster-autoscaler-remuda-tls";
/// An autoscaler reads its certificate only at the start, and an expired one would silently end all scaling.
const LIFETIME_HOURS: u64 = 10 * 365 * 24;
const CLIENT_NAME: &str = "cluster-autoscaler";

/// Who makes the Secrets. No manifest ever holds a key.
#[derive(Debug, Clone)]
pub enum CertificateSource {
    /// A Job that runs [`certify`] from remuda's image.
    Job {
        image: String,
    },
    CertManager,
    /// The user.
    Existing,
}

impl CertificateSource {
    pub(crate) fn render(&self, address: &Address) -> Rendered {
        let (objects, note) = match self {
            CertificateSource::Job { image } => (job(image, address), None),
            CertificateSource::CertManager => (for_cert_manager(address), None),
            CertificateSource::Existing => {
                let note = format!(
                    "make the Secrets {SERVER_SECRET} (for {}) and {CLIENT_SECRET} in {NAMESPACE}, each with tls.crt, \
                     tls.key and ca.crt; `remuda certify` does",
                    address.host
                );
                (Vec::new(), Some(note))
            }
        };
        Rendered {
            objects,
            notes: note.into_iter().collect(),
        }
    }
}

fn job(image: &str, address: &Address) -> Vec<Value> {
    let name = "remuda-certify";
    // A server-side apply names its object, so even `create` can be narrowed.
    let rules = vec![named(
        rule("", "secrets", &["get", "create", "patch"]),
        &[SERVER_SECRET, CLIENT_SECRET],
    )];
    let container = json!({"name": "certify", "image": image, "args": ["certify", format!("--address={address}")]});
    let mut pod = pod(name, container, Value::Null);
    pod["restartPolicy"] = "OnFailure".into();
    // A Job cannot be edited, so it goes once it is done.
    let spec = json!({"ttlSecondsAfterFinished": 60, "template": {"spec": pod}});
    let [role, binding] = grant(name, name, Some(NAMESPACE), rules);
    vec![
        account(name, None),
        role,
        binding,
        object("batch/v1", "Job", name, json!({"spec": spec})),
    ]
}

fn for_cert_manager(address: &Address) -> Vec<Value> {
    let root = "remuda-self-signed";
    let authority = "remuda-authority";
    let of_kind = |kind: &str, name: &str, spec: Value| {
        object("cert-manager.io/v1", kind, name, json!({"spec": spec}))
    };
    let certificate = |name: &str, issuer: &str, mut spec: Value| {
        spec["secretName"] = name.into();
        spec["duration"] = format!("{LIFETIME_HOURS}h").into();
        spec["issuerRef"] = json!({"name": issuer});
        spec["privateKey"] = json!({"algorithm": "ECDSA"});
        of_kind("Certificate", name, spec)
    };
    let hosts = if address.ip().is_some() {
        "ipAddresses"
    } else {
        "dnsNames"
    };
    let usages = |side: &str| json!(["digital signature", format!("{side} auth")]);
    vec![
        of_kind("Issuer", root, json!({"selfSigned": {}})),
        certificate(
            authority,
            root,
            json!({"isCA": true, "commonName": authority}),
        ),
        of_kind(
            "Issuer",
            authority,
            json!({"ca": {"secretName": authority}}),
        ),
        certificate(
            SERVER_SECRET,
            authority,
            json!({hosts: [address.host], "usages": usages("server")}),
        ),
        certificate(
            CLIENT_SECRET,
            authority,
            json!({"commonName": CLIENT_NAME, "usages": usages("client")}),
        ),
    ]
}
