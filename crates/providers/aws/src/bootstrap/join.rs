//! What only the whole form says: which cluster to join, and as what node.

use std::net::IpAddr;

use crate::spec::OnAws;
use remuda_model::api::{Labels, Taint};
use remuda_model::fleet::MachineSpec;
use remuda_model::names::{self, kubelet_may_set};

use crate::bootstrap::{BootstrapError, Part};

/// What a machine must know of its cluster. What is `None` is left out.
#[derive(Debug, Clone, Default)]
pub struct ClusterFacts {
    pub name: String,
    pub endpoint: Option<String>,
    /// In base64.
    pub certificate: Option<String>,
    pub service_cidr: Option<String>,
}

impl ClusterFacts {
    /// One whose facts are a little longer than real ones.
    pub(crate) fn typical() -> ClusterFacts {
        ClusterFacts {
            name: "x".repeat(100),
            endpoint: Some("x".repeat(100)),
            certificate: Some("x".repeat(1600)),
            service_cidr: Some("fd00:ffff:ffff::/108".to_owned()),
        }
    }

    /// EKS puts cluster DNS at the tenth address of the Service range.
    pub(crate) fn dns_address(&self) -> Option<String> {
        let address = match self
            .service_cidr
            .as_deref()?
            .split('/')
            .next()?
            .parse()
            .ok()?
        {
            IpAddr::V4(base) => IpAddr::V4(base.to_bits().checked_add(10)?.into()),
            IpAddr::V6(base) => IpAddr::V6(base.to_bits().checked_add(10)?.into()),
        };
        Some(address.to_string())
    }
}

/// remuda's own labels, at their longest.
pub(crate) fn longest_own_labels() -> Labels {
    [names::FLEET, names::POOL, names::GENERATION]
        .map(|key| (key.to_owned(), "x".repeat(63)))
        .into()
}

/// A cluster, and what a kubelet registers with.
pub(crate) struct Join<'a> {
    pub cluster: &'a ClusterFacts,
    pub labels: Labels,
    /// Sorted.
    pub taints: Vec<Taint>,
}

impl<'a> Join<'a> {
    /// Leaves out the labels that a kubelet may not set.
    pub(crate) fn new(
        cluster: &'a ClusterFacts,
        mut labels: Labels,
        taints: &[Taint],
    ) -> Result<Join<'a>, BootstrapError> {
        labels.retain(|key, _| kubelet_may_set(key));
        let mut taints = taints.to_vec();
        taints.sort();
        // The kubelet's flags have no way to quote a comma or a space. Kubernetes allows neither here.
        let is_plain = |word: &str| {
            word.chars()
                .all(|c| c.is_ascii_alphanumeric() || "-_./".contains(c))
        };
        let pairs = labels
            .iter()
            .chain(taints.iter().map(|taint| (&taint.key, &taint.value)));
        if let Some(word) = pairs
            .flat_map(|(key, value)| [key, value])
            .find(|word| !is_plain(word))
        {
            let message = format!("{word:?} cannot be part of a label or taint");
            return Err(BootstrapError::new(
                Part::Registration,
                message,
                "use letters, digits, '-', '_' and '.'",
            ));
        }
        Ok(Join {
            cluster,
            labels,
            taints,
        })
    }

    fn flags(&self) -> impl Iterator<Item = String> {
        let labels: Vec<_> = self
            .labels
            .iter()
            .map(|(key, value)| format!("{key}={value}"))
            .collect();
        let taints: Vec<_> = self.taints.iter().map(ToString::to_string).collect();
        [
            ("--node-labels", labels),
            ("--register-with-taints", taints),
        ]
        .into_iter()
        .filter(|(_, items)| !items.is_empty())
        .map(|(flag, items)| format!("{flag}={}", items.join(",")))
    }
}

/// The kubelet's flags: remuda's, then the user's.
pub(super) fn flags(spec: &MachineSpec, join: Option<&Join>) -> Vec<String> {
    join.into_iter()
        .flat_map(Join::flags)
        .chain(spec.aws().kubelet.flags.iter().cloned())
        .collect()
}

/// For the bootstrap scripts, which take all flags as one argument, the pod limit among them.
pub(super) fn kubelet_arguments(spec: &MachineSpec, join: Option<&Join>) -> String {
    let mut flags = flags(spec, join);
    flags.extend(
        spec.aws()
            .max_pods
            .map(|count| format!("--max-pods={count}")),
    );
    flags.join(" ")
}

/// The pairs that have a value.
pub(super) fn stated<'a, const N: usize>(
    pairs: [(&'a str, Option<&'a String>); N],
) -> impl Iterator<Item = (&'a str, &'a str)> {
    pairs
        .into_iter()
        .filter_map(|(key, value)| Some((key, value?.as_str())))
}
