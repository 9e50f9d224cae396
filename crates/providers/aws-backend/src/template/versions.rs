//! Reads the versions of any launch template.

use aws_sdk_ec2::types::{LaunchTemplateVersion, ResponseLaunchTemplateData};
use base64::prelude::{BASE64_STANDARD, Engine};
use remuda_model::api::Labels;
use remuda_provider::Fault;

use super::Template;
use crate::account::Account;
use crate::fault::Called;
use crate::tags;

const ACTION: &str = "ec2:DescribeLaunchTemplateVersions";

/// One version, with its content.
pub(crate) struct TemplateVersion {
    pub template: Template,
    pub name: String,
    pub number: u32,
    pub description: String,
    pub data: ResponseLaunchTemplateData,
}

impl TemplateVersion {
    /// `template` is an id or a name. `None` if either has been deleted, which a group outlives.
    pub(crate) async fn get(
        aws: &Account,
        template: &str,
        version: &str,
    ) -> Result<Option<TemplateVersion>, Fault> {
        let call = aws
            .ec2
            .describe_launch_template_versions()
            .versions(version);
        let call = if is_id(template) {
            call.launch_template_id(template)
        } else {
            call.launch_template_name(template)
        };
        let reply = call
            .send()
            .await
            .called_unless(ACTION, &["InvalidLaunchTemplate"])?;
        Ok(reply.and_then(|reply| TemplateVersion::read(reply.launch_template_versions?.pop()?)))
    }

    /// All the versions of the template with this id.
    pub(crate) async fn all(aws: &Account, id: &str) -> Result<Vec<TemplateVersion>, Fault> {
        let pages = aws
            .ec2
            .describe_launch_template_versions()
            .launch_template_id(id)
            .max_results(200);
        let all = pages
            .into_paginator()
            .items()
            .send()
            .try_collect()
            .await
            .called(ACTION)?;
        Ok(all.into_iter().filter_map(TemplateVersion::read).collect())
    }

    pub(super) fn read(version: LaunchTemplateVersion) -> Option<TemplateVersion> {
        let number = u32::try_from(version.version_number?).ok()?;
        Some(TemplateVersion {
            template: Template {
                id: version.launch_template_id?,
                version: number.to_string(),
            },
            name: version.launch_template_name.unwrap_or_default(),
            number,
            description: version.version_description.unwrap_or_default(),
            data: version
                .launch_template_data
                .unwrap_or_else(|| ResponseLaunchTemplateData::builder().build()),
        })
    }

    pub(crate) fn image(&self) -> Option<&str> {
        self.data.image_id().filter(|id| !id.is_empty())
    }

    pub(crate) fn instance_type(&self) -> Option<&str> {
        self.data
            .instance_type()
            .map(|name| name.as_str())
            .filter(|name| !name.is_empty())
    }

    pub(crate) fn key_pair(&self) -> Option<&str> {
        self.data.key_name().filter(|name| !name.is_empty())
    }

    /// The instance profile's name or ARN.
    pub(crate) fn profile(&self) -> Option<&str> {
        self.data
            .iam_instance_profile()
            .and_then(|profile| profile.name().or(profile.arn()))
    }

    /// Wherever it names them, sorted.
    pub(crate) fn security_groups(&self) -> Vec<String> {
        let on_interfaces = self
            .data
            .network_interfaces()
            .iter()
            .flat_map(|interface| interface.groups());
        let all = self
            .data
            .security_group_ids()
            .iter()
            .chain(self.data.security_groups())
            .chain(on_interfaces);
        std::collections::BTreeSet::from_iter(all)
            .into_iter()
            .cloned()
            .collect()
    }

    pub(crate) fn asks_for_spot(&self) -> bool {
        let market = self
            .data
            .instance_market_options()
            .and_then(|options| options.market_type());
        market.is_some_and(|market| market.as_str() == "spot")
    }

    /// The tags that it gives instances and their volumes.
    pub(crate) fn machine_tags(&self) -> Labels {
        let all = self.data.tag_specifications().iter();
        let all = all.filter(|specification| {
            specification.resource_type().is_some_and(|resource_type| {
                matches!(resource_type.as_str(), "instance" | "volume")
            })
        });
        all.flat_map(|specification| tags::from_ec2(specification.tags()))
            .collect()
    }

    pub(crate) fn has_user_data(&self) -> bool {
        self.data.user_data().is_some_and(|data| !data.is_empty())
    }

    /// Its user data, which often holds secrets.
    pub(crate) fn user_data_bytes(&self) -> Vec<u8> {
        let encoded = self
            .data
            .user_data()
            .unwrap_or_default()
            .replace(char::is_whitespace, "");
        BASE64_STANDARD
            .decode(&encoded)
            .unwrap_or_else(|_| encoded.into_bytes())
    }

    /// Its user data, if that is text. It often holds secrets.
    pub(crate) fn user_data(&self) -> Option<String> {
        String::from_utf8(BASE64_STANDARD.decode(self.data.user_data()?).ok()?).ok()
    }
}

fn is_id(template: &str) -> bool {
    template.starts_with("lt-")
}
