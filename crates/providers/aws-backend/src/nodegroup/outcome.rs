//! How one of EKS's updates of a node group stands.

use aws_sdk_eks::types::{Update, UpdateStatus};
use remuda_provider::Fault;

use super::explain::{self, Issue};
use crate::fault::Called;
use crate::session::Session;

/// How an update stands.
#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) enum UpdateOutcome {
    #[default]
    Running,
    Succeeded,
    /// Why, and what to do, as sentences.
    Failed(String),
}

impl UpdateOutcome {
    pub(crate) fn of(update: &Update) -> UpdateOutcome {
        match update.status() {
            Some(UpdateStatus::Successful) => UpdateOutcome::Succeeded,
            Some(UpdateStatus::Cancelled) => {
                UpdateOutcome::Failed("The update was cancelled.".to_owned())
            }
            Some(UpdateStatus::Failed) => UpdateOutcome::Failed(explain::all(&Vec::from_iter(
                update.errors().iter().map(Issue::of_update),
            ))),
            _ => UpdateOutcome::Running,
        }
    }

    /// `None` if EKS no longer knows the update.
    pub(crate) async fn read(
        session: &Session,
        group: &str,
        id: &str,
    ) -> Result<Option<UpdateOutcome>, Fault> {
        let call = session
            .aws
            .eks
            .describe_update()
            .name(&session.cluster.name)
            .nodegroup_name(group)
            .update_id(id);
        let reply = call
            .send()
            .await
            .called_unless("eks:DescribeUpdate", &["ResourceNotFound"])?;
        Ok(reply
            .and_then(|reply| reply.update)
            .as_ref()
            .map(UpdateOutcome::of))
    }
}
