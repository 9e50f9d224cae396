//! What a foreign group sets that a pool would lose by taking its nodes over.

use remuda_aws::iam::names::name_in;
use remuda_model::api::Labels;
use remuda_model::cloud::ForeignSetting;
use remuda_provider::Fault;

use super::{GroupCreator, ScalingGroup};
use crate::account::Account;
use crate::settings::group::{self, GroupSetting};
use crate::settings::machine::is_root_device;
use crate::tags;
use crate::template::TemplateVersion;

#[derive(Default)]
struct ForeignSettings(Vec<ForeignSetting>);

/// Reads a group's settings. `root_device` is that of one of its machines.
pub(crate) async fn settings(
    aws: &Account,
    group: &ScalingGroup,
    root_device: Option<&str>,
) -> Result<Vec<ForeignSetting>, Fault> {
    let reading = Box::pin(group::read(aws, &group.name)).await?;
    let carried = reading
        .carried
        .iter()
        .filter(|setting| !setting.is_irrelevant_elsewhere())
        .map(GroupSetting::outline);
    let mut all = Vec::from_iter(carried.chain(reading.lost.iter().cloned()));
    all.extend(stated(aws, group, root_device).await?);
    Ok(sorted(all))
}

/// Those of them that a pool's fields speak of.
pub(crate) async fn stated(
    aws: &Account,
    group: &ScalingGroup,
    root_device: Option<&str>,
) -> Result<Vec<ForeignSetting>, Fault> {
    let mut settings = ForeignSettings::default();
    settings.add_group(group);
    if let Some(version) = group.version(aws).await? {
        settings.add_template(
            &version,
            root_device,
            group.origin() == GroupCreator::Managed,
        );
    }
    Ok(sorted(settings.0))
}

fn sorted(mut all: Vec<ForeignSetting>) -> Vec<ForeignSetting> {
    all.sort_by(|a, b| (&a.field, &a.value).cmp(&(&b.field, &b.value)));
    all.dedup();
    all
}

impl ForeignSettings {
    fn add(&mut self, field: &str, values: impl IntoIterator<Item = impl ToString>) {
        let setting = |value: String| ForeignSetting {
            field: field.to_owned(),
            value,
        };
        self.0
            .extend(values.into_iter().map(|value| setting(value.to_string())));
    }

    fn add_tags(&mut self, tags: &Labels) {
        for (key, value) in tags.iter().filter(|(key, _)| !tags::is_system(key)) {
            self.add(&format!("tags.{key}"), [value]);
        }
    }

    fn add_group(&mut self, ScalingGroup { setup, .. }: &ScalingGroup) {
        self.add_tags(&setup.tags);
        self.add("targetGroups", &setup.target_groups);
        if let Some(mix) = setup
            .mix
            .as_ref()
            .and_then(|mix| mix.instances_distribution())
            && let Some(percent) = mix
                .on_demand_percentage_above_base_capacity()
                .filter(|percent| *percent < 100)
        {
            let base = mix.on_demand_base_capacity().unwrap_or(0);
            self.add(
                "spot",
                [format!(
                    "{{onDemandBase: {base}, onDemandPercent: {percent}}}"
                )],
            );
        }
    }

    /// A managed node group's template is EKS's copy, with a profile and user data of EKS's own.
    fn add_template(
        &mut self,
        version: &TemplateVersion,
        root_device: Option<&str>,
        is_managed: bool,
    ) {
        self.add_tags(&version.machine_tags());
        self.add("keyPair", version.key_pair());
        self.add("securityGroups", version.security_groups());
        self.add(
            "instanceProfile",
            version.profile().filter(|_| !is_managed).map(name_in),
        );
        let devices = version
            .data
            .block_device_mappings()
            .iter()
            .filter(|mapping| mapping.ebs().is_some());
        let devices = devices.filter_map(|mapping| mapping.device_name());
        self.add(
            "volumes",
            devices.filter(|device| Some(*device) != root_device && !is_root_device(Some(device))),
        );
        self.add(
            "spot",
            version.asks_for_spot().then_some("{onDemandPercent: 0}"),
        );
        let user_data = if is_managed {
            "EKS's, and any in its launch template"
        } else {
            "present"
        };
        self.add("user data", version.has_user_data().then_some(user_data));
    }
}
