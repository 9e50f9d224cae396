//! Launch templates. Each is written once, and named after a digest of its content.
//!
//! EC2 keeps names unique, so no crash or stale read can make a second. Changed content is a new template,
//! not a new version: moto 5.2 cannot launch from a later version that has user data.

mod content;

use std::collections::BTreeSet;

use aws_sdk_ec2::types::{Filter, LaunchTemplate, ResourceType, TagSpecification};
use remuda_core::cloud::Launch;
use remuda_engine::Fault;

use crate::account::Account;
use crate::fault::Called;
use crate::instances::filter;
use crate::look_up::image::Image;
use crate::profile::{self, Profile};
use crate::session::Session;
use crate::tags;
use content::Content;
pub use content::{machine_tags, signed};

/// The version that remuda writes. Groups pin it, so a version that someone adds reaches no machine.
const VERSION: &str = "1";

/// One version of a launch template.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Template {
    pub id: String,
    pub version: String,
}

/// Finds or makes the template for a launch, and its instance profile.
pub async fn ensure(session: &Session, launch: &Launch) -> Result<Template, Fault> {
    let (aws, pool, generation) = (&session.aws, &launch.pool, &launch.generation);
    let image = Image::describe(aws, &generation.pins.image).await?;
    let profile = Profile::choose(session, &generation.spec).await?;
    let content = Content::new(session, launch, &image, profile.name(session, pool))?;
    let name = format!("{}-{}-{}", session.owner.prefix(pool), generation.name, content.digest());

    let template = match describe(aws, vec![filter("launch-template-name", [&name])]).await?.pop() {
        Some(found) => Some(found),
        None => {
            let mut tags = content.tags.clone();
            if matches!(profile, Profile::Made { .. }) {
                tags.insert(tags::INSTANCE_PROFILE.to_owned(), profile.name(session, pool));
            }
            let tags = TagSpecification::builder()
                .resource_type(ResourceType::LaunchTemplate)
                .set_tags(Some(tags::to_ec2(&tags)));
            let call = aws.ec2.create_launch_template().launch_template_name(&name).tag_specifications(tags.build());
            let call = call.version_description(content.digest()).launch_template_data(content.to_request());
            call.send().await.called("ec2:CreateLaunchTemplate")?.launch_template
        }
    };
    let id = template.and_then(|template| template.launch_template_id);
    let id = id.ok_or_else(|| Fault::Transient(format!("EC2 does not show launch template {name} yet")))?;
    // After the template, whose tag is how `delete_unused` finds the profile.
    profile.ensure(session, pool).await?;
    Ok(Template { id, version: VERSION.to_owned() })
}

/// Deletes a pool's templates but those with these ids, and the instance profiles that only they needed.
pub async fn delete_unused(session: &Session, pool: &str, used: &BTreeSet<String>) -> Result<(), Fault> {
    let filters = session.owner.filters().map(|(name, value)| filter(name, [value]));
    let all = describe(&session.aws, filters.into()).await?;
    let (kept, unused): (Vec<_>, Vec<_>) = all
        .iter()
        .filter_map(|template| Some((template.launch_template_id()?, tags::from_ec2(template.tags()))))
        .filter(|(_, tags)| session.owner.owns(tags) && tags::value(tags, tags::POOL) == pool)
        .partition(|(id, _)| used.contains(*id));
    for (id, tags) in unused {
        if let Some(name) = tags.get(tags::INSTANCE_PROFILE)
            && kept.iter().all(|(_, tags)| tags.get(tags::INSTANCE_PROFILE) != Some(name))
        {
            profile::delete(session, pool, name).await?;
        }
        let reply = session.aws.ec2.delete_launch_template().launch_template_id(id).send().await;
        reply.called_unless("ec2:DeleteLaunchTemplate", &["InvalidLaunchTemplate"])?;
    }
    Ok(())
}

async fn describe(aws: &Account, filters: Vec<Filter>) -> Result<Vec<LaunchTemplate>, Fault> {
    let pages = aws.ec2.describe_launch_templates().set_filters(Some(filters)).max_results(200).into_paginator();
    Ok(pages.items().send().try_collect().await.called("ec2:DescribeLaunchTemplates")?)
}
