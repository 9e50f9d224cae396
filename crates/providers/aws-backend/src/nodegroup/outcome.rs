//! How one of EKS's updates of a node group stands.

use aws_sdk_eks::types::{Update, UpdateStatus};
use remuda_provider::Fault;

use super::explain::{self, Issue};
use crate::fault::Called;
use crate::session::Session;

/// How an update stands.
#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) enum Outcome {
    #[default]
    Running,
    Succeeded,
    /// Why, and what to do, as sentences.
    Failed(String),
}

impl Outcome {
    pub(crate) fn of(update: &Update) -> Outcome {
        match update.status() {
            Some(UpdateStatus::Successful) => Outcome::Succeeded,
            Some(UpdateStatus::Cancelled) => Outcome::Failed("The update was cancelled.".to_owned()),
            Some(UpdateStatus::Failed) => {
                Outcome::Failed(explain::all(&Vec::from_iter(update.errors().iter().map(Issue::of_update))))
            }
            _ => Outcome::Running,
        }
    }

    /// `None` if EKS no longer knows the update.
    pub(crate) async fn read(session: &Session, group: &str, id: &str) -> Result<Option<Outcome>, Fault> {
        let call = session.aws.eks.describe_update().name(&session.cluster.name).nodegroup_name(group).update_id(id);
        let reply = call.send().await.called_unless("eks:DescribeUpdate", &["ResourceNotFound"])?;
        Ok(reply.and_then(|reply| reply.update).as_ref().map(Outcome::of))
    }
}
