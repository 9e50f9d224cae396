//! What lets a server join: the cluster's address and CA, a token, and the user data that holds them.

use std::time::Duration;

use crate::spec::OnMetal;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use remuda_model::cloud::Launch;
use remuda_model::generation::digest;
use remuda_model::names::kubelet_may_set;
use remuda_model::time::Time;
use remuda_model::version::minor_of;
use remuda_provider::json::{compact, text};
use serde_json::{Value, json};
use x509_cert::Certificate;
use x509_cert::der::Encode;

use crate::SYSTEM;

/// A token lasts this long. It is renewed, so a server may take longer.
const TOKEN_LIFE: Duration = Duration::from_secs(15 * 60);
const RENEWED_WITH: Duration = Duration::from_secs(10 * 60);
const FIRST_WITH_V1BETA4: u32 = 31;
const JOIN_CONFIG: &str = "/run/kubeadm/kubeadm-join-config.yaml";
const SCRIPT: &str = "/etc/remuda/before";

/// How a server finds the cluster, and knows that it is the right one.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Discovery {
    endpoint: String,
    ca_hashes: Vec<String>,
}

impl Discovery {
    /// Reads ConfigMap `kube-public/cluster-info`, which kubeadm itself checks the hashes against.
    pub(crate) fn of(cluster_info: &Value) -> Option<Discovery> {
        let kubeconfig: Value =
            serde_saphyr::from_str(text(&cluster_info["data"]["kubeconfig"])).ok()?;
        let cluster = &kubeconfig["clusters"][0]["cluster"];
        let host = text(&cluster["server"])
            .strip_prefix("https://")?
            .split('/')
            .next()?;
        let has_port = host
            .rsplit_once(':')
            .is_some_and(|(_, port)| port.parse::<u16>().is_ok());
        let pem = STANDARD
            .decode(text(&cluster["certificate-authority-data"]))
            .ok()?;
        let pem = pem.trim_ascii();
        let chain = Certificate::load_pem_chain(pem.starts_with(b"-----").then_some(pem)?).ok()?;
        let hash = |inner: &Certificate| {
            Some(format!(
                "sha256:{}",
                digest(
                    &inner
                        .tbs_certificate()
                        .subject_public_key_info()
                        .to_der()
                        .ok()?,
                    64
                )
            ))
        };
        Some(Discovery {
            endpoint: if has_port {
                host.to_owned()
            } else {
                format!("{host}:443")
            },
            ca_hashes: chain
                .iter()
                .map(hash)
                .collect::<Option<Vec<_>>>()
                .filter(|items| !items.is_empty())?,
        })
    }
}

/// A bootstrap token. It has no `Debug`, so that it cannot reach a log.
pub(crate) struct BootstrapToken {
    pub id: String,
    secret: String,
}

impl BootstrapToken {
    /// `None` if the system has no randomness to give.
    pub(crate) fn random() -> Option<BootstrapToken> {
        const ALPHABET: &[u8; 32] = b"abcdefghijklmnopqrstuvwxyz234567";
        let mut bytes = [0; 22];
        getrandom::fill(&mut bytes).ok()?;
        let letters = String::from_iter(
            bytes.map(|byte| char::from(ALPHABET[usize::from(byte) % ALPHABET.len()])),
        );
        Some(BootstrapToken {
            id: letters[..6].to_owned(),
            secret: letters[6..].to_owned(),
        })
    }

    /// The one with this id in a server's user data.
    pub(crate) fn in_user_data(id: &str, user_data: &str) -> Option<BootstrapToken> {
        let secret = user_data.split_once(&format!("{id}."))?.1.get(..16)?;
        Some(BootstrapToken {
            id: id.to_owned(),
            secret: secret.to_owned(),
        })
    }

    pub(crate) fn secret_name(id: &str) -> String {
        format!("bootstrap-token-{id}")
    }

    /// Its Secret, good for a while from now.
    pub(crate) fn as_secret(&self, server: &str, now: Time) -> Value {
        let expiration =
            jiff::Timestamp::from_second((now + TOKEN_LIFE).0 / 1000).unwrap_or_default();
        let data = [
            ("token-id", &*self.id),
            ("token-secret", &self.secret),
            ("expiration", &expiration.to_string()),
            (
                "description",
                &format!("Lets server {server} join. remuda removes it then."),
            ),
            ("usage-bootstrap-authentication", "true"),
            ("usage-bootstrap-signing", "true"),
            (
                "auth-extra-groups",
                "system:bootstrappers:kubeadm:default-node-token",
            ),
        ];
        json!({
            "apiVersion": "v1", "kind": "Secret", "type": "bootstrap.kubernetes.io/token",
            "metadata": {"name": BootstrapToken::secret_name(&self.id), "namespace": SYSTEM},
            "data": Value::from_iter(data.map(|(key, value)| (key, STANDARD.encode(value)))),
        })
    }

    /// Whether a stored Secret has long enough left.
    pub(crate) fn is_fresh(secret: &Value, now: Time) -> bool {
        let expiration =
            secret_text(secret, "expiration").and_then(|text| text.parse::<jiff::Timestamp>().ok());
        expiration.is_some_and(|timestamp| Time(timestamp.as_millisecond()) > now + RENEWED_WITH)
    }
}

/// One of a Secret's values.
pub(crate) fn secret_text(secret: &Value, key: &str) -> Option<String> {
    String::from_utf8(STANDARD.decode(secret["data"][key].as_str()?).ok()?).ok()
}

/// One server's way into the cluster.
pub(crate) struct KubeadmJoin<'a> {
    pub launch: &'a Launch,
    pub discovery: &'a Discovery,
    pub token: &'a BootstrapToken,
    pub node: &'a str,
    pub provider_id: &'a str,
    /// The text of `bootstrap.before`.
    pub before: Option<&'a str>,
}

impl KubeadmJoin<'_> {
    /// A cloud-config. All below its first line is JSON, so no text of the user's can change its structure.
    pub(crate) fn user_data(&self) -> String {
        let config = json!({"path": JOIN_CONFIG, "permissions": "0640", "content": self.configuration().to_string()});
        let script = self.before.map(|text| {
            let head = if text.starts_with("#!") {
                ""
            } else {
                "#!/bin/bash\nset -eu\n"
            };
            let content = STANDARD.encode(format!("{head}{text}\n"));
            json!({"path": SCRIPT, "permissions": "0700", "encoding": "b64", "content": content})
        });
        let first = if script.is_some() {
            format!("{SCRIPT} && ")
        } else {
            String::new()
        };
        let users = self.launch.generation.spec.metal().install.users.iter().map(|user| {
            let keys = &user.ssh_authorized_keys;
            json!({"name": user.name, "sudo": "ALL=(ALL) NOPASSWD:ALL", "shell": "/bin/bash", "ssh_authorized_keys": keys})
        });
        let document = json!({
            "write_files": Value::from_iter([config].into_iter().chain(script)),
            "users": Value::from_iter(users),
            "runcmd": [format!("{first}kubeadm join --config {JOIN_CONFIG}")],
        });
        format!("#cloud-config\n{:#}\n", compact(document))
    }

    fn configuration(&self) -> Value {
        let spec = &self.launch.generation.spec;
        let labels = self
            .launch
            .node_labels()
            .into_iter()
            .filter(|(key, _)| kubelet_may_set(key));
        let labels = Vec::from_iter(labels.map(|(key, value)| format!("{key}={value}"))).join(",");
        let stated = spec.metal().kubelet.flags.iter().map(|flag| {
            let (name, value) = flag.split_once('=').unwrap_or((flag, "true"));
            (name.trim_start_matches('-'), value.to_owned())
        });
        let own = [
            ("node-labels", labels),
            ("provider-id", self.provider_id.to_owned()),
        ];
        let arguments = stated
            .chain(
                spec.metal()
                    .max_pods
                    .map(|pods| ("max-pods", pods.to_string())),
            )
            .chain(own);
        let is_old = spec
            .kubernetes_version
            .as_deref()
            .and_then(minor_of)
            .is_some_and(|minor| minor < FIRST_WITH_V1BETA4);
        let (version, arguments) = match is_old {
            true => ("v1beta3", Value::from_iter(arguments)),
            false => (
                "v1beta4",
                arguments
                    .map(|(name, value)| json!({"name": name, "value": value}))
                    .collect(),
            ),
        };
        let KubeadmJoin {
            discovery, token, ..
        } = self;
        json!({
            "apiVersion": format!("kubeadm.k8s.io/{version}"),
            "kind": "JoinConfiguration",
            "discovery": {"bootstrapToken": {
                "apiServerEndpoint": discovery.endpoint,
                "token": format!("{}.{}", token.id, token.secret),
                "caCertHashes": discovery.ca_hashes,
            }},
            "nodeRegistration": {"name": self.node, "taints": self.launch.settings.taints, "kubeletExtraArgs": arguments},
        })
    }
}
