//! Hands a group over to EKS's own update.

use remuda_aws::Aws;
use remuda_aws::spec::OnAws;
use remuda_model::cloud::Launch;
use remuda_model::fleet::MachineSpec;
use remuda_model::generation::hash_in;
use remuda_provider::{Fault, Generations};

use super::Eks;
use super::create::{at_boot, specification};
use super::update::{ConfigChange, IN_USE, in_use, is_rejected_for, tokens, tokens_exhausted};
use crate::bootstrap::UserDataForm;
use crate::fault::Called;
use crate::nodegroup::backend_update::RequestedUpdate;
use crate::nodegroup::outcome::UpdateOutcome;
use crate::nodegroup::{Nodegroup, Pace};
use crate::session::Session;
use crate::template::managed::users_template;
use crate::template::{self, Template};
use crate::{clock, inherit, tags};

impl Eks<'_> {
    /// If EKS has to be told the pace first, a later call starts the update.
    pub(super) async fn delegate(
        &mut self,
        launch: &Launch,
        id: &str,
        pace: Pace,
    ) -> Result<(), Fault> {
        let session = self.session;
        let generation = &launch.generation;
        let mut group = self.read_idle(id).await?.group;
        let owned = group.owned();
        if owned.pool != launch.pool {
            return Err(Fault::Fatal(format!(
                "group {id} is not pool {}'s, so it is left alone",
                launch.pool
            )));
        }
        if owned.generation == generation.name {
            return Ok(());
        }
        // Without a version, EKS would take the group to the cluster's.
        let version = generation
            .spec
            .kubernetes_version
            .as_ref()
            .or(group.version.as_ref());
        let version = version.filter(|_| group.ami_type.is_some()).cloned();
        if version.as_ref().is_some_and(|version| {
            ![&group.version, &session.cluster.version].contains(&&Some(version.clone()))
        }) {
            return Err(cannot(
                id,
                "it takes a group only to the cluster's Kubernetes version",
            ));
        }
        let template = Box::pin(next_template(session, &group, launch)).await?;
        let earlier = group.backend_update.take().map(|earlier| earlier.update);
        let mut all = group.tags.clone();
        // The earlier update's tag may be all that says which generation the group holds.
        if all.remove(tags::HANDOVER).is_some() {
            all.extend([
                (tags::GENERATION.to_owned(), owned.generation.to_string()),
                (tags::IMAGE.to_owned(), owned.pins.image),
            ]);
        }
        if group.pace != Some(pace) {
            self.write_tags(&mut group, all).await?;
            return self.update(&group, ConfigChange::Pace(pace)).await;
        }

        let release = generation.pins.release.clone();
        let mut backend_update = RequestedUpdate {
            generation: generation.name.clone(),
            image: generation.pins.image.clone(),
            release: release.clone().unwrap_or_default(),
            version: version.clone().unwrap_or_default(),
            template: template
                .as_ref()
                .map(|template| template.version.clone())
                .unwrap_or_default(),
            started: clock::now().0.to_string(),
            ..RequestedUpdate::default()
        };
        let request = serde_json::json!([
            group.arn,
            group.modified,
            generation.name,
            template,
            earlier
        ]);
        backend_update.write(&mut all);
        self.write_tags(&mut group, all.clone()).await?;

        let call = (session
            .aws
            .eks
            .update_nodegroup_version()
            .cluster_name(&session.cluster.name))
        .nodegroup_name(&group.name)
        .set_launch_template(
            template
                .as_ref()
                .or(group.template.as_ref())
                .map(specification),
        );
        let mut release = release.filter(|_| version.is_some());
        for token in tokens(request) {
            let call = call
                .clone()
                .set_version(version.clone())
                .set_release_version(release.clone());
            let reply = match call
                .client_request_token(token)
                .send()
                .await
                .called_unless("eks:UpdateNodegroupVersion", IN_USE)
            {
                // EKS may not take the release that AWS published as the newest. Unless the pool chose that, EKS picks.
                Err(failure)
                    if is_rejected_for(&failure, "release version")
                        && generation.spec.aws().release_version.is_none() =>
                {
                    release.take().ok_or(failure)?;
                    backend_update.release.clear();
                    continue;
                }
                reply => reply?.ok_or_else(|| in_use(&group))?,
            };
            if let Some(update) = reply
                .update
                .filter(|update| !matches!(UpdateOutcome::of(update), UpdateOutcome::Failed(_)))
            {
                backend_update.update = update.id.unwrap_or_default();
                backend_update.write(&mut all);
                return self.write_tags(&mut group, all).await;
            }
        }
        Err(tokens_exhausted(id))
    }
}

/// The version of a group's template that holds a launch. `None` if the group keeps the one that it has.
async fn next_template(
    session: &Session,
    group: &Nodegroup,
    launch: &Launch,
) -> Result<Option<Template>, Fault> {
    let spec = &launch.generation.spec;
    let pins = &launch.generation.pins;
    if let Some(theirs) = users_template(session, spec, pins.template_version).await? {
        return Ok(Some(theirs.template));
    }
    let form = if group.ami_type.is_some() {
        UserDataForm::Additions
    } else {
        UserDataForm::Whole
    };
    if let Some(template) = &group.template
        && template::own(session)
            .await?
            .iter()
            .any(|own| own.id == template.id)
    {
        let launch = at_boot(launch);
        Box::pin(inherit::ensure(session, &launch)).await?;
        return template::ensure_version(session, &launch, &template.id, form)
            .await
            .map(Some);
    }
    let as_before = |release_version| {
        let before = MachineSpec {
            kubernetes_version: group.version.clone(),
            ..spec.clone()
        }
        .with_aws(|aws| aws.release_version = release_version);
        Aws::OFFLINE.hash(&before)
    };
    let generation = group.owned().generation;
    if form == UserDataForm::Additions
        && [None, group.release.clone()]
            .map(as_before)
            .iter()
            .any(|hash| hash == hash_in(&generation))
    {
        return Ok(None);
    }
    Err(cannot(
        &group.id(),
        "this change needs a launch template that remuda made, and the group has none",
    ))
}

fn cannot(group: &str, why: &str) -> Fault {
    Fault::Fatal(format!(
        "EKS cannot update group {group}: {why}; set `rollout.strategy: replace`"
    ))
}
