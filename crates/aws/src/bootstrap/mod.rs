//! The user data that joins a machine to the cluster.

mod formats;
#[cfg(test)]
mod tests;

use std::net::IpAddr;

use remuda_core::cloud::Launch;
use remuda_core::fleet::Os;
use remuda_core::model::{Labels, Taint};
use remuda_core::names;
use remuda_engine::Fault;

use crate::cluster::EksCluster;

/// EC2's limit, before base64.
const MOST_BYTES: usize = 16 * 1024;

/// The labels in Kubernetes' own namespaces that a kubelet may still set.
const KUBELET_LABELS: &[&str] = &[
    names::HOSTNAME,
    names::OS,
    names::ARCH,
    names::ZONE,
    names::REGION,
    names::LEGACY_ZONE,
    "failure-domain.beta.kubernetes.io/region",
    "beta.kubernetes.io/os",
    "beta.kubernetes.io/arch",
    "beta.kubernetes.io/instance-type",
];

/// What a kubelet starts with.
struct Bootstrap<'a> {
    cluster: &'a EksCluster,
    labels: Labels,
    taints: Vec<Taint>,
    max_pods: Option<u32>,
}

/// The user data for a launch, in the format of its OS.
pub fn user_data(cluster: &EksCluster, launch: &Launch) -> Result<String, Fault> {
    let spec = &launch.generation.spec;
    let mut labels = launch.node_labels();
    labels.retain(|key, _| kubelet_may_set(key));
    let mut taints = launch.settings.taints.clone();
    taints.sort();
    let mut bootstrap = Bootstrap { cluster, labels, taints, max_pods: spec.max_pods };
    bootstrap.check_words()?;

    let render = match spec.os {
        Os::Al2023 => formats::node_config,
        Os::Bottlerocket => formats::bottlerocket,
        Os::Al2 => formats::al2,
        Os::Windows => formats::windows,
    };
    if render(&bootstrap).len() > MOST_BYTES {
        // Labels can follow through the API. Taints cannot: pods would get there first.
        bootstrap.labels.retain(|key, _| !launch.settings.labels.contains_key(key));
    }
    match render(&bootstrap) {
        text if text.len() <= MOST_BYTES => Ok(text),
        text => Err(Fault::Fatal(format!(
            "pool {} needs {} bytes of user data, and EC2 takes {MOST_BYTES}; use fewer taints",
            launch.pool,
            text.len()
        ))),
    }
}

/// A kubelet that is given any other label does not start.
fn kubelet_may_set(key: &str) -> bool {
    let prefix = key.split_once('/').map_or("", |(prefix, _)| prefix);
    let within = |domain: &str| prefix.strip_suffix(domain).is_some_and(|rest| rest.is_empty() || rest.ends_with('.'));
    let is_reserved = within("kubernetes.io") || within("k8s.io");
    !is_reserved || within("node.kubernetes.io") || within("kubelet.kubernetes.io") || KUBELET_LABELS.contains(&key)
}

impl Bootstrap<'_> {
    /// The kubelet's flags have no way to quote a comma or a space. Kubernetes allows neither here.
    fn check_words(&self) -> Result<(), Fault> {
        let labels = self.labels.iter().flat_map(|(key, value)| [key, value]);
        let mut words = labels.chain(self.taints.iter().flat_map(|taint| [&taint.key, &taint.value]));
        match words.find(|word| !word.chars().all(|c| c.is_ascii_alphanumeric() || "-_./".contains(c))) {
            Some(word) => Err(Fault::Fatal(format!(
                "{word:?} cannot be part of a label or taint; use letters, digits, '-', '_' and '.'"
            ))),
            None => Ok(()),
        }
    }

    fn registration_flags(&self) -> Vec<String> {
        let labels: Vec<_> = self.labels.iter().map(|(key, value)| format!("{key}={value}")).collect();
        let taints: Vec<_> = self.taints.iter().map(ToString::to_string).collect();
        [("--node-labels", labels), ("--register-with-taints", taints)]
            .into_iter()
            .filter(|(_, items)| !items.is_empty())
            .map(|(flag, items)| format!("{flag}={}", items.join(",")))
            .collect()
    }

    /// For the scripts, which take all flags as one argument.
    fn kubelet_arguments(&self) -> String {
        let mut flags = self.registration_flags();
        flags.extend(self.max_pods.map(|count| format!("--max-pods={count}")));
        flags.join(" ")
    }

    /// EKS puts cluster DNS at the tenth address of the Service range.
    fn dns_address(&self) -> Option<String> {
        let address = match self.cluster.service_cidr.as_deref()?.split('/').next()?.parse().ok()? {
            IpAddr::V4(base) => IpAddr::V4(base.to_bits().checked_add(10)?.into()),
            IpAddr::V6(base) => IpAddr::V6(base.to_bits().checked_add(10)?.into()),
        };
        Some(address.to_string())
    }
}
