//! What every AWS backend works with: the account, the cluster and the owner.

use std::collections::BTreeMap;
use std::time::Instant;

use remuda_model::cloud::Identity;
use remuda_model::roll::ROLL;
use remuda_provider::Fault;

use crate::account::{Account, authority};
use crate::cache::{Cache, ImageStatus, Suspensions, WorkingNodes};
use crate::cluster::EksCluster;
use crate::fault::{CallCause, Called};
use crate::owner::FleetOwner;
use crate::settings::Inheritance;

/// A checked connection.
pub(crate) struct Session {
    pub aws: Account,
    pub account_id: String,
    pub cluster: EksCluster,
    pub owner: FleetOwner,
    /// What has been stored or read, by pool and generation. EC2 may be slow to list a new template.
    pub inherited: Cache<BTreeMap<(String, String), Inheritance>>,
    pub working_nodes: Cache<WorkingNodes>,
    /// The latest answers, by image.
    pub images: Cache<BTreeMap<String, (Instant, ImageStatus)>>,
    pub suspensions: Suspensions,
}

impl Session {
    /// Proves the credentials, and reads the cluster.
    pub(crate) async fn open(
        aws: Account,
        cluster: &str,
        identity: Identity,
    ) -> Result<Session, Fault> {
        let caller = match aws
            .sts
            .get_caller_identity()
            .send()
            .await
            .called("sts:GetCallerIdentity")
        {
            Err(failure) if failure.cause == CallCause::Unreachable => {
                return Err(unreachable(&aws));
            }
            reply => reply?,
        };
        let account_id = caller.account.unwrap_or_default();
        let cluster = EksCluster::describe(&aws, &account_id, cluster).await?;
        Ok(Session {
            account_id,
            cluster,
            owner: FleetOwner(identity),
            ..Session::without_cluster(aws)
        })
    }

    /// For groups that no Fleet owns, whose cluster need not be EKS's. It makes no call.
    pub(crate) fn without_cluster(aws: Account) -> Session {
        let nobody = Identity {
            fleet: ROLL.to_owned(),
            cluster_name: String::new(),
            cluster_uid: String::new(),
        };
        Session {
            aws,
            account_id: String::new(),
            cluster: EksCluster::default(),
            owner: FleetOwner(nobody),
            inherited: Cache::default(),
            working_nodes: Cache::default(),
            images: Cache::default(),
            suspensions: Suspensions::default(),
        }
    }

    /// The partition in the account's ARNs.
    pub(crate) fn partition(&self) -> &'static str {
        remuda_aws::iam::names::partition(&self.aws.region)
    }
}

fn unreachable(aws: &Account) -> Fault {
    Fault::Transient(match &aws.endpoint {
        Some(url) => format!(
            "cannot reach AWS at {}; check AWS_ENDPOINT_URL",
            authority(url)
        ),
        None => format!(
            "cannot reach AWS in {}; check spec.aws.region, the network and HTTPS_PROXY",
            aws.region
        ),
    })
}
