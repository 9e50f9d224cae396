//! The template of a managed node group: the user's own, and the form of its user data.

use remuda_aws::spec::OnAws;
use remuda_model::fleet::MachineSpec;
use remuda_provider::Fault;

use super::TemplateVersion;
use crate::bootstrap::UserDataForm;
use crate::session::Session;

/// The user's own template, if the spec names one. With no `version` it is the default one.
pub(crate) async fn users_template(
    session: &Session,
    spec: &MachineSpec,
    version: Option<u32>,
) -> Result<Option<TemplateVersion>, Fault> {
    let Some(name) = spec
        .aws()
        .launch_template
        .as_ref()
        .map(|template| &template.name)
    else {
        return Ok(None);
    };
    let version = version.map_or("$Default".to_owned(), |version| version.to_string());
    let missing = || {
        let region = &session.aws.region;
        Fault::Fatal(format!(
            "{region} has no launch template {name} with version {version}; check launchTemplate"
        ))
    };
    TemplateVersion::get(&session.aws, name, &version)
        .await?
        .map(Some)
        .ok_or_else(missing)
}

/// Whether a new group gets its image from EKS or from its template.
pub(crate) fn form(
    session: &Session,
    spec: &MachineSpec,
    theirs: Option<&TemplateVersion>,
) -> Result<UserDataForm, Fault> {
    let versions = spec
        .kubernetes_version
        .as_ref()
        .zip(session.cluster.version.as_ref());
    let is_behind = versions.is_some_and(|(pool, cluster)| pool != cluster);
    match theirs {
        _ if spec.aws().ami_type.is_none() => Ok(UserDataForm::Whole),
        _ if !is_behind => Ok(UserDataForm::Additions),
        None => Ok(UserDataForm::Whole),
        Some(theirs) => Err(Fault::Fatal(format!(
            "{}, and launch template {} names no image; raise kubernetesVersion, or put an image in the template",
            only_at_cluster_version(session),
            theirs.name
        ))),
    }
}

pub(crate) fn only_at_cluster_version(session: &Session) -> String {
    format!(
        "EKS creates groups only at the cluster's version, {}",
        session.cluster.version.as_deref().unwrap_or("?")
    )
}
