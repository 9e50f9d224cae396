//! What every AWS backend works with: the account, the cluster and the owner.

use remuda_model::cloud::Identity;
use remuda_provider::Fault;

use crate::account::{Account, authority};
use crate::cluster::EksCluster;
use crate::fault::{Called, Cause};
use crate::inherit::Known;
use crate::network::working::Model;
use crate::owner::Owner;
use crate::pinned::Standings;
use crate::targets::Suspensions;

/// A checked connection.
pub struct Session {
    pub aws: Account,
    pub account_id: String,
    pub cluster: EksCluster,
    pub owner: Owner,
    pub inherited: Known,
    pub model: Model,
    pub images: Standings,
    pub suspensions: Suspensions,
}

impl Session {
    /// Proves the credentials, and reads the cluster.
    pub async fn open(aws: Account, cluster: &str, identity: Identity) -> Result<Session, Fault> {
        let caller = match aws.sts.get_caller_identity().send().await.called("sts:GetCallerIdentity") {
            Err(failure) if failure.cause == Cause::Unreachable => return Err(unreachable(&aws)),
            reply => reply?,
        };
        let account_id = caller.account.unwrap_or_default();
        let cluster = EksCluster::describe(&aws, &account_id, cluster).await?;
        let (inherited, model, images, suspensions) = Default::default();
        Ok(Session { aws, account_id, cluster, owner: Owner(identity), inherited, model, images, suspensions })
    }

    /// The partition in the account's ARNs.
    pub fn partition(&self) -> &'static str {
        remuda_aws::iam::names::partition(&self.aws.region)
    }
}

fn unreachable(aws: &Account) -> Fault {
    Fault::Transient(match &aws.endpoint {
        Some(url) => format!("cannot reach AWS at {}; check AWS_ENDPOINT_URL", authority(url)),
        None => format!("cannot reach AWS in {}; check spec.aws.region, the network and HTTPS_PROXY", aws.region),
    })
}
