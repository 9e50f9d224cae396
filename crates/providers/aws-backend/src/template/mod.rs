//! Launch templates. Each is written once, and named after a digest of its content.
//!
//! EC2 keeps names unique, so no crash or stale read can make a second. Changed content is a new template.
//! Only EKS's own update, which cannot change a group's template, takes a new version.

mod configuration;
mod content;
pub(crate) mod managed;
pub(crate) mod store;
pub(crate) mod user_data;
mod versions;

use std::collections::{BTreeMap, BTreeSet};

use aws_sdk_ec2::types::{
    Filter, LaunchTemplate, RequestLaunchTemplateData, ResourceType, TagSpecification,
};
use remuda_model::api::Labels;
use remuda_model::cloud::Launch;
use remuda_model::ids::GenerationName;
use remuda_provider::Fault;

use crate::account::Account;
use crate::bootstrap::UserDataForm;
use crate::fault::Called;
use crate::instances::filter;
use crate::profile::{self, Profile};
use crate::session::Session;
use crate::tags;
use content::TemplateContent;
pub(crate) use content::machine_tags;
pub(crate) use versions::TemplateVersion;

/// The version that remuda writes. Groups pin it, so a version that someone adds reaches no machine.
pub(crate) const VERSION: &str = "1";

/// One version of a launch template.
#[derive(Debug, Clone, PartialEq, Eq, serde::Serialize)]
pub(crate) struct Template {
    pub id: String,
    pub version: String,
}

/// One of the Fleet's templates.
pub(crate) struct Own {
    pub id: String,
    pub tags: Labels,
}

/// Finds or makes the template for a launch, and its instance profile.
pub(crate) async fn ensure(session: &Session, launch: &Launch) -> Result<Template, Fault> {
    let profile = Profile::choose(session, &launch.generation.spec).await?;
    let name = profile.name(session, &launch.pool);
    let content = TemplateContent::new(session, launch, UserDataForm::Whole)
        .await?
        .self_managed(launch, name.clone());
    let made = matches!(profile, Profile::Made { .. }).then_some(name);
    let template = find_or_create(session, launch, &content, made).await?;
    // After the template, whose tag is how `delete_unused` finds the profile.
    profile.ensure(session, &launch.pool).await?;
    Ok(template)
}

/// Finds or makes the template for a managed node group, which has the instance types and the role itself.
pub(crate) async fn ensure_managed(
    session: &Session,
    launch: &Launch,
    form: UserDataForm,
) -> Result<Template, Fault> {
    find_or_create(
        session,
        launch,
        &TemplateContent::new(session, launch, form).await?,
        None,
    )
    .await
}

async fn find_or_create(
    session: &Session,
    launch: &Launch,
    content: &TemplateContent,
    made_profile: Option<String>,
) -> Result<Template, Fault> {
    let generation = &launch.generation;
    let name = format!(
        "{}-{}-{}",
        session.owner.prefix(&launch.pool),
        generation.name,
        content.digest()
    );
    let mut tags = content.tags.clone();
    tags.extend(made_profile.map(|name| (tags::INSTANCE_PROFILE.to_owned(), name)));
    let additions = user_data::tag(&generation.spec, content.form());
    tags.extend(additions.map(|form| (tags::ADDITIONS.to_owned(), form.to_owned())));
    find_or_create_named(
        session,
        &name,
        &tags,
        &content.digest(),
        content.to_request(),
    )
    .await
}

/// The template of this name, which must follow from its content.
pub(crate) async fn find_or_create_named(
    Session { aws, .. }: &Session,
    name: &str,
    tags: &Labels,
    description: &str,
    data: RequestLaunchTemplateData,
) -> Result<Template, Fault> {
    let template = match describe(aws, vec![filter("launch-template-name", [name])])
        .await?
        .pop()
    {
        Some(found) => Some(found),
        None => {
            let tags = TagSpecification::builder()
                .resource_type(ResourceType::LaunchTemplate)
                .set_tags(Some(tags::to_ec2(tags)));
            let call = aws
                .ec2
                .create_launch_template()
                .launch_template_name(name)
                .tag_specifications(tags.build());
            let call = call
                .version_description(description)
                .launch_template_data(data);
            call.send()
                .await
                .called("ec2:CreateLaunchTemplate")?
                .launch_template
        }
    };
    let id = template.and_then(|template| template.launch_template_id);
    let id = id
        .ok_or_else(|| Fault::Transient(format!("EC2 does not show launch template {name} yet")))?;
    Ok(Template {
        id,
        version: VERSION.to_owned(),
    })
}

/// Finds or adds the version of a managed node group's template that holds a launch.
pub(crate) async fn ensure_version(
    session: &Session,
    launch: &Launch,
    id: &str,
    form: UserDataForm,
) -> Result<Template, Fault> {
    let aws = &session.aws;
    let content = TemplateContent::new(session, launch, form).await?;
    let digest = content.digest();
    let version = match TemplateVersion::all(aws, id)
        .await?
        .into_iter()
        .find(|version| version.description == digest)
    {
        Some(found) => Some(found),
        None => {
            let call = aws
                .ec2
                .create_launch_template_version()
                .launch_template_id(id)
                .version_description(&digest);
            let call = call
                .client_token(format!("{id}-{digest}"))
                .launch_template_data(content.to_request());
            call.send()
                .await
                .called("ec2:CreateLaunchTemplateVersion")?
                .launch_template_version
                .and_then(TemplateVersion::read)
        }
    };
    let unseen = || {
        Fault::Transient(format!(
            "EC2 does not show the new version of launch template {id} yet"
        ))
    };
    Ok(version.ok_or_else(unseen)?.template)
}

/// Deletes a pool's templates, and the instance profiles that only they needed. It keeps those whose ids are `used`,
/// and for each `spare` generation what it inherits and the newest that holds a user's additions, which the record
/// does not.
pub(crate) async fn delete_unused(
    session: &Session,
    pool: &str,
    used: &BTreeSet<String>,
    spare: &[GenerationName],
) -> Result<(), Fault> {
    let mut all = own(session).await?;
    all.retain(|template| tags::value(&template.tags, tags::POOL) == pool);
    let with_additions = all
        .iter()
        .filter(|template| template.tags.contains_key(tags::ADDITIONS));
    let newest: BTreeMap<_, _> = with_additions
        .map(|own| (tags::value(&own.tags, tags::GENERATION), &own.id))
        .collect();
    let is_spared = |id: &String| {
        spare
            .iter()
            .any(|generation| newest.get(generation.as_str()) == Some(&id))
    };
    let inheritor = |own: &Own| {
        own.tags
            .get(tags::INHERITED)
            .and(own.tags.get(tags::GENERATION))
            .cloned()
            .map(GenerationName::from)
    };
    let mut inheritors = spare.to_vec();
    // A pool with no group has nothing else to inherit from, however many generations it goes through.
    if !spare.is_empty() && all.iter().all(|template| !used.contains(&template.id)) {
        inheritors.extend(all.iter().rev().find_map(inheritor));
    }
    let is_needed = |own: &&Own| {
        used.contains(&own.id)
            || is_spared(&own.id)
            || inheritor(own).is_some_and(|name| inheritors.contains(&name))
    };
    let (kept, mut unused): (Vec<_>, Vec<_>) = all.iter().partition(is_needed);
    // Inherited settings name their user data, which is older, and must not outlive it.
    unused.sort_by_key(|own| tags::value(&own.tags, tags::INHERITED) != store::SETTINGS);
    session.inherited.lock().clear();
    for Own { id, tags } in unused {
        if let Some(name) = tags.get(tags::INSTANCE_PROFILE)
            && kept
                .iter()
                .all(|template| template.tags.get(tags::INSTANCE_PROFILE) != Some(name))
        {
            profile::delete(session, pool, name).await?;
        }
        let reply = session
            .aws
            .ec2
            .delete_launch_template()
            .launch_template_id(id)
            .send()
            .await;
        reply.called_unless("ec2:DeleteLaunchTemplate", &["InvalidLaunchTemplate"])?;
    }
    Ok(())
}

/// The Fleet's templates, oldest first.
pub(crate) async fn own(session: &Session) -> Result<Vec<Own>, Fault> {
    let filters = session
        .owner
        .filters()
        .map(|(name, value)| filter(name, [value]));
    let mut all = describe(&session.aws, filters.into()).await?;
    all.sort_by_key(|template| template.create_time);
    let all = all.into_iter().filter_map(|template| {
        Some(Own {
            tags: tags::from_ec2(template.tags()),
            id: template.launch_template_id?,
        })
    });
    Ok(all
        .filter(|template| session.owner.owns(&template.tags))
        .collect())
}

async fn describe(aws: &Account, filters: Vec<Filter>) -> Result<Vec<LaunchTemplate>, Fault> {
    let pages = aws
        .ec2
        .describe_launch_templates()
        .set_filters(Some(filters))
        .max_results(200)
        .into_paginator();
    Ok(pages
        .items()
        .send()
        .try_collect()
        .await
        .called("ec2:DescribeLaunchTemplates")?)
}

/// Whether the policy forbids listing launch templates.
pub(crate) async fn is_listing_denied(session: &Session) -> bool {
    let reply = session
        .aws
        .ec2
        .describe_launch_templates()
        .max_results(5)
        .send()
        .await;
    reply
        .called("ec2:DescribeLaunchTemplates")
        .is_err_and(|error| error.cause == crate::fault::CallCause::Denied)
}
