//! Cluster Autoscaler for a Fleet.

mod cluster_api;
mod external;
mod instance;

use remuda_capi::render::Rendered;
use remuda_model::fleet::{ClusterApi, Fleet, Pool, Size};

use crate::Address;
use crate::certificates::CertificateSource;
use instance::Release;

/// Who tells the autoscaler about the pools, and what it needs that a Fleet does not say.
#[derive(Debug, Clone)]
pub enum CloudProviderKind {
    Remuda {
        address: Address,
        certificates: CertificateSource,
    },
    ClusterApi {
        api: ClusterApi,
        /// The IAM role of the autoscaler that scales MachinePools.
        role: Option<String>,
        /// A Secret whose key `value` is a kubeconfig for the management cluster, if that is another.
        management_secret: Option<String>,
    },
}

/// Every object, for a cluster of this minor version. An error says why no autoscaler would start.
pub fn render(
    fleet: &Fleet,
    version: &str,
    provider: &CloudProviderKind,
) -> Result<Rendered, String> {
    let release = Release::of(version)?;
    if release.minor < 31
        && fleet
            .autoscaler
            .expanders
            .iter()
            .any(|name| name == "least-nodes")
    {
        return Err(format!(
            "Cluster Autoscaler {version} has no `least-nodes` expander; use `least-waste`"
        ));
    }
    let mut rendered = match provider {
        CloudProviderKind::Remuda {
            address,
            certificates,
        } => external::render(fleet, &release, address, certificates),
        CloudProviderKind::ClusterApi {
            api,
            role,
            management_secret,
        } => cluster_api::render(
            fleet,
            &release,
            api,
            role.as_deref(),
            management_secret.as_deref(),
        ),
    };
    if autoscaled(fleet).next().is_none() {
        rendered.notes.push(
            "no pool has a `size` with `min` and `max`, so there is nothing to scale yet"
                .to_owned(),
        );
    }
    Ok(rendered)
}

fn autoscaled(fleet: &Fleet) -> impl Iterator<Item = &Pool> {
    fleet
        .pools
        .iter()
        .filter(|pool| matches!(pool.settings.size, Size::Range { .. }))
}
