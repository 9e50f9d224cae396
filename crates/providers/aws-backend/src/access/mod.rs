//! How the cluster admits nodes: by access entry, or by a mapping in `aws-auth`.

mod aws_auth;
pub(crate) mod judge;

use remuda_model::time::Time;
use remuda_provider::{ConfigMap, ConfigMaps, Fault};

use crate::cluster::Authentication;
use crate::fault::{CallCause, Called};
use crate::session::Session;
use aws_auth::MapRoles;

const NAMESPACE: &str = "kube-system";
const LINUX_ENTRY: &str = "EC2_LINUX";
const WINDOWS_ENTRY: &str = "EC2_WINDOWS";
const NOT_FOUND: &[&str] = &["ResourceNotFound"];

/// What admits a role. An entry wins over a mapping.
#[derive(Debug, Clone, PartialEq)]
pub(crate) enum NodeAccess {
    Entry { kind: String, created: Option<Time> },
    Mapping { groups: Vec<String> },
    None,
}

/// The ConfigMaps in `kube-system`, for asynchronous code.
#[derive(Default)]
pub(crate) struct SystemMaps(pub Option<Box<dyn ConfigMaps>>);

impl SystemMaps {
    pub(crate) fn get(&self, name: &str) -> Result<ConfigMap, Fault> {
        self.call(|maps| maps.get(NAMESPACE, name))
    }

    /// Changes one key, by compare-and-swap. After a conflict, the caller starts again.
    pub(crate) fn edit(
        &self,
        name: &str,
        key: &str,
        change: impl FnOnce(&str) -> Result<String, Fault>,
    ) -> Result<(), Fault> {
        let mut map = self.get(name)?;
        let before = map.data.get(key).map_or("", String::as_str);
        let after = change(before)?;
        if after == before {
            return Ok(());
        }
        map.data.insert(key.to_owned(), after);
        self.call(|maps| maps.put(NAMESPACE, name, &map))
    }

    /// The port blocks, perhaps on a runtime of its own.
    fn call<T>(&self, call: impl FnOnce(&dyn ConfigMaps) -> Result<T, Fault>) -> Result<T, Fault> {
        let maps = self
            .0
            .as_deref()
            .ok_or_else(|| Fault::Fatal("there is no connection to the cluster".to_owned()))?;
        tokio::task::block_in_place(|| call(maps))
    }
}

fn entry_type(is_windows: bool) -> &'static str {
    if is_windows {
        WINDOWS_ENTRY
    } else {
        LINUX_ENTRY
    }
}

/// Reads what admits a role.
pub(crate) async fn admission(
    session: &Session,
    maps: &SystemMaps,
    arn: &str,
) -> Result<NodeAccess, Fault> {
    let mode = session.cluster.authentication;
    if mode.uses_entries() {
        let call = session
            .aws
            .eks
            .describe_access_entry()
            .cluster_name(&session.cluster.name)
            .principal_arn(arn);
        let reply = call
            .send()
            .await
            .called_unless("eks:DescribeAccessEntry", NOT_FOUND)?;
        if let Some(entry) = reply.and_then(|reply| reply.access_entry) {
            let created = entry
                .created_at()
                .and_then(|time| time.to_millis().ok())
                .map(Time);
            return Ok(NodeAccess::Entry {
                kind: entry.r#type.unwrap_or_else(|| "STANDARD".to_owned()),
                created,
            });
        }
    }
    if mode == Authentication::Entries {
        return Ok(NodeAccess::None);
    }
    let map = maps.get(aws_auth::NAME)?;
    if mode == Authentication::Unstated && map.version.is_none() {
        return Err(Fault::Fatal(
            "EKS gives no authentication mode, and there is no aws-auth".to_owned(),
        ));
    }
    let roles = MapRoles::parse(map.data.get(aws_auth::KEY).map_or("", String::as_str))?;
    Ok(roles
        .groups_of(arn)
        .map_or(NodeAccess::None, |groups| NodeAccess::Mapping { groups }))
}

/// Gives a role an access entry, in place of the one that it has if it `replaces`.
pub(crate) async fn create_entry(
    session: &Session,
    arn: &str,
    is_windows: bool,
    replaces: bool,
) -> Result<(), Fault> {
    // An entry is deleted only once EKS has shown, by calling it a duplicate, that a new one is allowed.
    if !try_create_entry(session, arn, is_windows).await? && replaces {
        delete_entry(session, arn).await?;
        if !try_create_entry(session, arn, is_windows).await? {
            return Err(Fault::Transient(format!(
                "EKS has not deleted the access entry of {arn} yet"
            )));
        }
    }
    Ok(())
}

/// Returns whether the role had none.
async fn try_create_entry(session: &Session, arn: &str, is_windows: bool) -> Result<bool, Fault> {
    let all = session.owner.fleet_tags();
    let call = (session
        .aws
        .eks
        .create_access_entry()
        .cluster_name(&session.cluster.name))
    .principal_arn(arn)
    .r#type(entry_type(is_windows))
    .set_tags(Some(all.into_iter().collect()));
    match call
        .send()
        .await
        .called_unless("eks:CreateAccessEntry", &["ResourceInUse"])
    {
        Err(failure)
            if failure.cause == CallCause::Invalid
                && failure.detail().contains("invalid principal") =>
        {
            Err(Fault::Transient(format!(
                "EKS does not know role {arn} yet"
            )))
        }
        reply => Ok(reply?.is_some()),
    }
}

pub(crate) async fn delete_entry(session: &Session, arn: &str) -> Result<(), Fault> {
    let call = session
        .aws
        .eks
        .delete_access_entry()
        .cluster_name(&session.cluster.name)
        .principal_arn(arn);
    call.send()
        .await
        .called_unless("eks:DeleteAccessEntry", NOT_FOUND)?;
    Ok(())
}

/// Maps a role in `aws-auth` as a node's.
pub(crate) fn map(maps: &SystemMaps, arn: &str, is_windows: bool) -> Result<(), Fault> {
    maps.edit(aws_auth::NAME, aws_auth::KEY, |text| {
        Ok(MapRoles::parse(text)?.with_node_role(arn, is_windows))
    })
}

/// Takes away all that admits a role. An `aws-auth` that may not be edited keeps a mapping that admits nobody.
pub(crate) async fn revoke(session: &Session, maps: &SystemMaps, arn: &str) -> Result<(), Fault> {
    let mode = session.cluster.authentication;
    if mode.uses_entries() {
        delete_entry(session, arn).await?;
    }
    if mode == Authentication::Entries {
        return Ok(());
    }
    match maps.edit(aws_auth::NAME, aws_auth::KEY, |text| {
        Ok(MapRoles::parse(text)?.without(arn))
    }) {
        Err(Fault::Fatal(_)) => Ok(()),
        edited => edited,
    }
}
