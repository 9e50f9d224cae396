//! The DNS address of AL2023 nodes. The provider gives nodeadm the Cluster's service range, and does not ask EKS.

use std::net::IpAddr;

use remuda_aws::spec::OnAws;
use remuda_aws::spec::Os;
use remuda_engine::Objects;
use remuda_model::fleet::MachineSpec;
use remuda_model::prerequisite::{Prerequisite, obstacle};
use serde_json::Value;

use crate::cluster::kubectl;
use crate::json::{name, text, title};
use crate::kinds::SERVICE;
use crate::render::has_own_bootstrap;

/// What the provider writes where the Cluster states none.
const DEFAULT_RANGE: &str = "172.20.0.0/16";

/// Where a workload cluster's DNS is, if that can be read.
pub fn address(workload: &dyn Objects) -> Option<IpAddr> {
    let services = workload.list(SERVICE, "kube-system").ok()?;
    text(
        &services
            .iter()
            .find(|service| name(service) == "kube-dns")?["spec"]["clusterIP"],
    )
    .parse()
    .ok()
}

/// The tenth address, which nodeadm takes for DNS.
fn tenth_of(range: &str) -> Option<IpAddr> {
    Some(match range.split('/').next()?.parse().ok()? {
        IpAddr::V4(first) => IpAddr::V4(((first.to_bits() & !0xff) | 10).into()),
        IpAddr::V6(first) => IpAddr::V6((first.to_bits() | 10).into()),
    })
}

/// Says so if a pool's pods would resolve no name.
pub(crate) fn check(
    cluster: &Value,
    pool: &str,
    spec: &MachineSpec,
    dns: Option<IpAddr>,
) -> Option<Prerequisite> {
    let is_stated = spec.aws().kubelet.config.contains_key("clusterDNS")
        || spec
            .aws()
            .kubelet
            .flags
            .iter()
            .any(|flag| flag.starts_with("--cluster-dns"));
    if !has_own_bootstrap(spec)
        || !remuda_aws::spec::is_on_aws(spec)
        || spec.aws().os != Os::Al2023
        || is_stated
    {
        return None;
    }
    let stated = cluster["spec"]["clusterNetwork"]["services"]["cidrBlocks"][0].as_str();
    let dns = dns?;
    let assumed = tenth_of(stated.unwrap_or(DEFAULT_RANGE))?;
    (dns != assumed).then(|| {
        let why = stated.map_or("states no service range".to_owned(), |text| format!("has the service range {text}"));
        let message = format!(
            "{} {why}, so the pods of pool {pool} would ask {assumed} for names. Service kube-dns is at {dns}.",
            title(cluster)
        );
        let fix = format!(
            "{}  # set spec.clusterNetwork.services.cidrBlocks, or give the pool kubelet.config.clusterDNS: [\"{dns}\"]",
            kubectl("edit", cluster)
        );
        obstacle(format!("DNS address of pool {pool}"), message, fix)
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn is_blocked(range: Option<&str>, spec: &MachineSpec, dns: &str) -> bool {
        let cluster = json!({"spec": {"clusterNetwork": {"services": {"cidrBlocks": [range]}}}});
        check(&cluster, "web", spec, dns.parse().ok()).is_some()
    }

    #[test]
    fn the_address_that_nodeadm_would_take_must_be_the_services() {
        let spec = MachineSpec {
            backend: "asg".into(),
            ..MachineSpec::default()
        }
        .with_aws(|aws| aws.os = Os::Al2023);
        for (range, dns, blocks) in [
            (None, "172.20.0.10", false),
            (None, "10.100.0.10", true),
            (None, "", false),
            (Some("10.100.0.0/16"), "10.100.0.10", false),
            (Some("10.96.0.0/12"), "10.100.0.10", true),
            (Some("fd00:1::/108"), "fd00:1::a", false),
            (None, "fd00:1::a", true),
        ] {
            assert_eq!(is_blocked(range, &spec, dns), blocks, "{range:?} {dns}");
        }
    }

    #[test]
    fn a_pool_whose_address_comes_from_elsewhere_passes() {
        let spec = MachineSpec {
            backend: "ec2".into(),
            ..MachineSpec::default()
        }
        .with_aws(|aws| aws.os = Os::Al2023);
        let mut stated = spec.clone();
        stated
            .aws_mut()
            .kubelet
            .config
            .insert("clusterDNS".into(), json!(["10.100.0.10"]));
        let managed = MachineSpec {
            backend: "eks".into(),
            ..spec.clone()
        };
        let with_image = managed
            .clone()
            .with_aws(|aws| aws.image = Some("ami-0aaa".into()));
        let specs = [
            stated,
            managed,
            spec.with_aws(|aws| aws.os = Os::Al2),
            with_image,
        ];
        assert_eq!(
            specs.map(|spec| is_blocked(None, &spec, "10.100.0.10")),
            [false, false, false, true]
        );
    }
}
