//! What EKS says about the cluster.

use remuda_provider::Fault;

use crate::account::{Account, host};
use crate::convert::non_empty;
use crate::fault::Called;

/// An EKS cluster. A mock may leave out anything but the name.
#[derive(Debug, Clone, Default)]
pub(crate) struct EksCluster {
    pub name: String,
    pub version: Option<String>,
    pub endpoint: Option<String>,
    /// In base64.
    pub certificate: Option<String>,
    pub service_cidr: Option<String>,
    pub vpc: Option<String>,
    pub subnets: Vec<String>,
    /// The cluster security group, or else those of the control plane.
    pub security_groups: Vec<String>,
    /// The ARN of its own role.
    pub role: Option<String>,
    pub authentication: Authentication,
}

/// Where a cluster looks up who a role is.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Authentication {
    Entries,
    EntriesAndAwsAuth,
    AwsAuth,
    #[default]
    Unstated,
}

impl Authentication {
    pub(crate) fn uses_entries(self) -> bool {
        matches!(
            self,
            Authentication::Entries | Authentication::EntriesAndAwsAuth
        )
    }
}

impl EksCluster {
    /// Reads the cluster.
    pub(crate) async fn describe(
        aws: &Account,
        account_id: &str,
        name: &str,
    ) -> Result<EksCluster, Fault> {
        let reply = aws.eks.describe_cluster().name(name).send().await;
        let reply = reply.called_unless("eks:DescribeCluster", &["ResourceNotFound"])?;
        let Some(cluster) = reply.and_then(|reply| reply.cluster) else {
            return Err(Fault::Fatal(format!(
                "account {account_id} has no EKS cluster {name} in {}; check spec.aws and AWS_PROFILE",
                aws.region
            )));
        };
        let vpc = cluster.resources_vpc_config();
        let network = cluster.kubernetes_network_config();
        Ok(EksCluster {
            name: name.to_owned(),
            version: non_empty(cluster.version()),
            endpoint: non_empty(cluster.endpoint()),
            certificate: non_empty(
                cluster
                    .certificate_authority()
                    .and_then(|authority| authority.data()),
            ),
            service_cidr: network.and_then(|config| {
                non_empty(config.service_ipv6_cidr()).or(non_empty(config.service_ipv4_cidr()))
            }),
            vpc: non_empty(vpc.and_then(|vpc| vpc.vpc_id())),
            subnets: vpc.map(|vpc| vpc.subnet_ids().to_vec()).unwrap_or_default(),
            security_groups: match non_empty(vpc.and_then(|vpc| vpc.cluster_security_group_id())) {
                Some(group) => vec![group],
                None => vpc
                    .map(|vpc| vpc.security_group_ids().to_vec())
                    .unwrap_or_default(),
            },
            role: non_empty(cluster.role_arn()),
            authentication: match cluster
                .access_config()
                .and_then(|config| config.authentication_mode())
                .map(|mode| mode.as_str())
            {
                Some("API") => Authentication::Entries,
                Some("API_AND_CONFIG_MAP") => Authentication::EntriesAndAwsAuth,
                Some("CONFIG_MAP") => Authentication::AwsAuth,
                _ => Authentication::Unstated,
            },
        })
    }

    /// Refuses a kubeconfig's server that is another EKS cluster. A tunnel or proxy cannot be judged, and passes.
    pub(crate) fn check_is_at(&self, api_endpoint: Option<&str>) -> Result<(), Fault> {
        let eks_host = |url: Option<&str>| url.map(host).filter(|host| is_endpoint(host));
        let id = |host: &str| host.split('.').next().map(str::to_owned);
        match (eks_host(api_endpoint), eks_host(self.endpoint.as_deref())) {
            (Some(theirs), Some(ours)) if id(&theirs) != id(&ours) => Err(Fault::Fatal(format!(
                "wrong context: the kubeconfig points to {theirs}, but EKS cluster {} is at {ours}; \
                 check --context and spec.aws",
                self.name
            ))),
            _ => Ok(()),
        }
    }

    /// Whether its Services have IPv6 addresses.
    pub(crate) fn is_ipv6(&self) -> bool {
        self.service_cidr
            .as_deref()
            .is_some_and(|cidr| cidr.contains(':'))
    }
}

/// Whether a host is a cluster's own, in any partition and for either IP family. It starts with the cluster's id.
fn is_endpoint(host: &str) -> bool {
    const DOMAINS: [&str; 5] = [
        ".amazonaws.com",
        ".amazonaws.com.cn",
        ".amazonaws.eu",
        ".api.aws",
        ".api.amazonwebservices.com.cn",
    ];
    let names_eks = host
        .split('.')
        .skip(1)
        .any(|label| label == "eks" || label == "eks-cluster");
    // The form for IPv6 may name no service: `ID.gr7.REGION.api.aws`.
    let has_id = host
        .split('.')
        .next()
        .is_some_and(|id| id.len() == 32 && id.chars().all(|c| c.is_ascii_hexdigit()));
    (names_eks || has_id && host.contains(".api."))
        && DOMAINS.iter().any(|domain| host.ends_with(domain))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_two_different_eks_hosts_are_refused() {
        let endpoint = Some("https://AB12.gr7.eu-west-1.eks.amazonaws.com".to_owned());
        let cluster = EksCluster {
            endpoint,
            ..EksCluster::default()
        };
        let other = Some("https://CD34.gr7.eu-west-1.eks.amazonaws.com");
        assert!(cluster.check_is_at(other).is_err());
        assert!(
            cluster
                .check_is_at(Some("https://ab12.gr7.eu-west-1.eks.amazonaws.com:443/"))
                .is_ok()
        );
        assert!(cluster.check_is_at(Some("https://127.0.0.1:6443")).is_ok());
        assert!(cluster.check_is_at(None).is_ok());
        assert!(EksCluster::default().check_is_at(other).is_ok());
    }

    #[test]
    fn every_form_of_an_endpoint_is_judged_by_its_id() {
        let [ours, theirs] = ["ab", "cd"].map(|digits| digits.repeat(16));
        let domains = [
            "gr7.eu-west-1.eks.amazonaws.com",
            "gr7.eks-cluster.eu-west-1.api.aws",
            "gr7.eu-west-1.api.aws",
            "yl4.cn-north-1.eks.amazonaws.com.cn",
            "yl4.eks-cluster.cn-north-1.api.amazonwebservices.com.cn",
        ];
        for own in domains {
            let cluster = EksCluster {
                endpoint: Some(format!("https://{ours}.{own}")),
                ..EksCluster::default()
            };
            let is_at = |id: &str, domain: &str| {
                cluster
                    .check_is_at(Some(&format!("https://{id}.{domain}")))
                    .is_ok()
            };
            assert!(
                domains
                    .iter()
                    .all(|domain| is_at(&ours, domain) && !is_at(&theirs, domain)),
                "{own}"
            );
            assert!(
                is_at(&theirs, "elb.eu-west-1.amazonaws.com") && is_at(&theirs, "eks.example.com")
            );
        }
    }
}
