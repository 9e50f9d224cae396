//! Describes someone else's group as the pool that it would be, for `import` and for adoption. It only reads.

mod image;

use aws_sdk_ec2::types::LaunchTemplateEbsBlockDevice;
use remuda_aws::adoption::{PROTECTS, SUSPENDS_REBALANCING};
use remuda_aws::bootstrap::Inherited;
use remuda_aws::spec::{Disk, DiskKind, ExtraVolume, InstanceMetadata, LifecycleHook, OnAws, Os};
use remuda_model::adoption::{Candidate, Predecessor};
use remuda_model::cloud::ForeignSetting;
use remuda_model::fleet::Size;
use remuda_provider::Fault;

use crate::convert::unsigned;
use crate::image::Ami;
use crate::inherit::SourceGroup;
use crate::network::choose::zones_of;
use crate::scaling_group::{self, ScalingGroup, foreign, listing};
use crate::session::Session;
use crate::settings::group::{GroupSetting, WARM_POOL};
use crate::settings::stated;
use crate::template::TemplateVersion;
use crate::{clock, instances, registration, tags};

const FROM_TEMPLATE: &[&str] = &[
    "disk.type",
    "disk.encrypted",
    "instanceMetadata",
    "securityGroups",
];
const FROM_USER_DATA: &[&str] = &["bootstrap", "kubelet", "maxPods"];

/// A candidate in the making.
pub(crate) struct CandidateBuilder<'a> {
    session: &'a Session,
    found: Candidate,
}

/// Says why a group cannot be adopted.
pub(crate) fn refuse(found: &mut Candidate, why: &str) {
    found.adoptable = false;
    found
        .gaps
        .push(format!("It cannot be adopted, because {why}."));
}

/// A fault for adopting a group that is not a candidate.
pub(crate) fn not_free(group: &str) -> Fault {
    Fault::Fatal(format!(
        "group {group} is not a working group of this cluster's that no Fleet owns, so it is left alone"
    ))
}

impl<'a> CandidateBuilder<'a> {
    /// Starts with a group's name and where it launches.
    pub(crate) async fn of(
        session: &'a Session,
        name: &str,
        backend: &str,
        subnets: &[String],
    ) -> Result<Self, Fault> {
        let mut found = Candidate {
            name: name.to_owned(),
            adoptable: true,
            ..Candidate::default()
        };
        found.spec.backend = backend.to_owned();
        found.pins.subnets = zones_of(&session.aws, subnets).await?;
        found.pins.security_groups = session.cluster.security_groups.clone();
        found.settings.zones = found.pins.subnets.keys().cloned().collect();
        found.spec.aws_mut().subnets = found.pins.subnets.values().flatten().cloned().collect();
        if found.settings.zones.is_empty() {
            refuse(&mut found, "none of its subnets exists");
        }
        Ok(CandidateBuilder { session, found })
    }

    /// Adds what hangs on the group, and what a later generation could not inherit.
    pub(crate) async fn finish(self) -> Result<Candidate, Fault> {
        let mut found = self.found;
        let it = Predecessor {
            group: found.group.id.clone(),
            ..Predecessor::default()
        };
        let Some(source) = Box::pin(SourceGroup::read(self.session, "", &it)).await? else {
            return Ok(found);
        };
        // A hook's metadata may be a secret, so such a hook is left to be inherited.
        let can_be_stated = |hook: &LifecycleHook| {
            hook.metadata.is_none() && hook.role.is_some() == hook.notification_target.is_some()
        };
        found.settings.aws_mut().lifecycle_hooks =
            source.hooks.into_iter().filter(can_be_stated).collect();
        found
            .settings
            .aws_mut()
            .lifecycle_hooks
            .sort_by(|a, b| a.name.cmp(&b.name));
        found.settings.aws_mut().node_repair = source.node_repair;
        for setting in source.inheritance.group {
            if let GroupSetting::PlacementGroup(name) = setting {
                found.spec.aws_mut().placement.group = Some(name);
            }
        }
        if source.lost.iter().any(|setting| setting.field == WARM_POOL) {
            refuse(
                &mut found,
                "it has a warm pool, whose machines would keep remuda from ever deleting it",
            );
        }
        let lost = source
            .lost
            .iter()
            .filter(|setting| !stated::keeps(setting, &found.spec, &found.settings));
        let lost = lost.map(|ForeignSetting { field, value }| {
            format!("It has {field}: {value}, which its successor cannot; replacing it takes `--accept settings-lost`.")
        });
        let lost = Vec::from_iter(lost);
        found.gaps.splice(..0, lost);
        Ok(found)
    }

    pub(crate) fn set_id(&mut self, id: String) {
        self.found.group.id = id.into();
    }

    pub(crate) fn set_size(
        &mut self,
        scaling_group::GroupSize { min, desired, max }: scaling_group::GroupSize,
    ) {
        let Candidate {
            group, settings, ..
        } = &mut self.found;
        group.min = min;
        group.desired = desired;
        group.max = max;
        settings.size = if min == max {
            Size::Fixed(desired)
        } else {
            Size::Range { min, max }
        };
    }

    pub(crate) fn set_ami_type(&mut self, name: &str, version: Option<String>) {
        let spec = &mut self.found.spec;
        spec.aws_mut().ami_type = Some(name.to_owned());
        spec.kubernetes_version = version;
        match remuda_aws::catalog::ami_type(name) {
            Some(ami) => spec.aws_mut().os = ami.os,
            None => refuse(&mut self.found, "this release does not know its amiType"),
        }
    }

    /// Adds an Auto Scaling group's sizes, machines and settings. Returns the template that it launches from.
    pub(crate) async fn add_group(
        &mut self,
        group: &ScalingGroup,
    ) -> Result<Option<TemplateVersion>, Fault> {
        let aws = &self.session.aws;
        self.found.group = listing::outline(group);
        self.set_size(group.size);
        let ids: Vec<&str> = group
            .members
            .iter()
            .map(|member| member.id.as_str())
            .collect();
        let instances = instances::by_id(aws, &ids)
            .await?
            .into_iter()
            .map(|instance| (instance.id.clone(), instance))
            .collect();
        self.found.machines =
            listing::machines(std::slice::from_ref(group), &[], &instances, clock::now());

        let is_exposed = !group.setup.protects_new_members || !group.exposed().is_empty();
        let is_managed = group.setup.tags.contains_key(tags::NODEGROUP);
        let guards = [
            (group.setup.rebalances, SUSPENDS_REBALANCING),
            (is_exposed && !is_managed, PROTECTS),
        ];
        self.found.guards = guards
            .into_iter()
            .filter(|(is_due, _)| *is_due)
            .map(|(_, text)| text.to_owned())
            .collect();
        let discovery = tags::discovery_tags(&self.session.cluster.name)
            .into_iter()
            .map(|(key, _)| key);
        self.found.discovery_tags = discovery
            .filter(|key| group.setup.tags.contains_key(key))
            .collect();

        self.found.autoscaler_tags.clone_from(&group.setup.tags);
        self.found
            .autoscaler_tags
            .retain(|key, _| key.starts_with(tags::AUTOSCALER));

        let template = group.version(aws).await?;
        self.add_template(template.as_ref()).await?;
        let Candidate {
            spec,
            settings,
            gaps,
            ..
        } = &mut self.found;
        let types: Vec<_> = group
            .setup
            .overrides()
            .iter()
            .filter_map(|overrides| overrides.instance_type())
            .collect();
        if !types.is_empty() {
            spec.aws_mut().instance_types = types.into_iter().map(str::to_owned).collect();
        }
        registration::add_from_tags(settings, &group.setup.tags);
        for setting in Box::pin(foreign::stated(aws, group, None)).await? {
            match (setting.field.as_str(), setting.field.strip_prefix("tags.")) {
                (_, Some(key)) => _ = settings.tags.insert(key.to_owned(), setting.value),
                ("targetGroups", _) => settings.target_groups.push(setting.value),
                _ => {}
            }
        }
        if let Some(stack) = group.setup.tags.get("aws:cloudformation:stack-name") {
            gaps.push(format!("CloudFormation stack {stack} made it, and deleting the stack deletes it, undrained."));
        }
        Ok(template)
    }

    /// Adds what a template says of a machine, apart from its user data and its role.
    pub(crate) async fn add_template(
        &mut self,
        template: Option<&TemplateVersion>,
    ) -> Result<(), Fault> {
        let Some(template) = template else {
            self.found
                .unknown
                .extend(FROM_TEMPLATE.iter().map(|field| (*field).to_owned()));
            return Ok(());
        };
        let image = self.add_image(template.image()).await?;
        let Candidate { spec, pins, .. } = &mut self.found;
        spec.aws_mut()
            .instance_types
            .extend(template.instance_type().map(str::to_owned));
        spec.aws_mut().key_pair = template.key_pair().map(str::to_owned);
        stated::read_into(spec, &template.data);
        let groups = template.security_groups();
        if !groups.is_empty() && groups != pins.security_groups {
            spec.aws_mut().security_groups.clone_from(&groups);
            pins.security_groups = groups;
        }
        let metadata = template.data.metadata_options();
        spec.aws_mut().instance_metadata = InstanceMetadata {
            require_tokens: metadata
                .and_then(|options| options.http_tokens())
                .is_some_and(|state| state.as_str() == "required"),
            hop_limit: metadata
                .and_then(|options| u32::try_from(options.http_put_response_hop_limit()?).ok())
                .unwrap_or(1),
        };

        let own = image.disk_device(spec.aws().os);
        spec.aws_mut().disk = Disk {
            encrypted: false,
            ..Disk::default()
        };
        for mapping in template.data.block_device_mappings() {
            match mapping.device_name().zip(mapping.ebs()) {
                Some((device, ebs)) if device == own => spec.aws_mut().disk = disk(ebs),
                Some((device, ebs)) if device != image.root_device => {
                    spec.aws_mut().volumes.push(ExtraVolume {
                        device: device.to_owned(),
                        disk: disk(ebs),
                    });
                }
                _ => {}
            }
        }
        // A root disk's snapshot is that of the image.
        spec.aws_mut()
            .disk
            .snapshot
            .take_if(|_| own == image.root_device);
        spec.aws_mut().disk.size_gib = spec.aws().disk.size_gib.or(image.snapshot_gib(own));
        Ok(())
    }

    async fn add_image(&mut self, id: Option<&str>) -> Result<Ami, Fault> {
        let image = match id {
            Some(id) => Ami::find(&self.session.aws, id).await?,
            None => None,
        };
        self.found.pins.image = id.unwrap_or_default().to_owned();
        let name = image
            .as_ref()
            .and_then(|image| image.public_name.as_deref());
        let build = name
            .filter(|name| image::published_as(name).is_some())
            .and_then(|name| name.rsplit('-').next());
        self.found.build = build.map(|build| build.trim_start_matches('v').to_owned());
        if self.found.spec.aws().ami_type.is_some() {
            // EKS has said which it is.
        } else if let Some((ami, version)) = name.and_then(image::published_as) {
            self.set_ami_type(ami.name, Some(version.to_owned()));
        } else {
            self.found.spec.aws_mut().image = id.map(str::to_owned);
            match image
                .as_ref()
                .and_then(|ami| ami.is_windows.then_some(Os::Windows))
                .or(name.and_then(image::os_in))
            {
                Some(os) => self.found.spec.aws_mut().os = os,
                None => self.found.unknown.push("os".to_owned()),
            }
        }
        Ok(image.unwrap_or_else(|| Ami::published_for(self.found.spec.aws().os)))
    }

    /// Adds the labels and taints that a template's user data plainly registers. The rest of it is never shown.
    pub(crate) fn add_user_data(&mut self, template: Option<&TemplateVersion>) {
        let Some(template) = template.filter(|template| template.has_user_data()) else {
            return;
        };
        let found = &mut self.found;
        let user_data = Inherited::read(&template.user_data_bytes());
        registration::add_from_user_data(&mut found.settings, &user_data);
        found.spec.aws_mut().os = user_data
            .os()
            .filter(|_| found.unknown.iter().any(|unknown| unknown == "os"))
            .unwrap_or(found.spec.aws().os);
        found
            .unknown
            .extend(FROM_USER_DATA.iter().map(|field| (*field).to_owned()));
        let gap = "It has user data, which later generations inherit. If one cannot, its plan is blocked.";
        found
            .gaps
            .extend((!user_data.is_empty()).then(|| gap.to_owned()));
    }
}

fn disk(ebs: &LaunchTemplateEbsBlockDevice) -> Disk {
    let kind = ebs
        .volume_type()
        .and_then(|kind| serde_json::from_value(kind.as_str().into()).ok());
    Disk {
        size_gib: unsigned(ebs.volume_size()),
        // EC2's default.
        kind: kind.unwrap_or(DiskKind::Gp2),
        iops: unsigned(ebs.iops()),
        throughput: unsigned(ebs.throughput()),
        encrypted: ebs.encrypted() == Some(true),
        kms_key: ebs.kms_key_id().map(str::to_owned),
        snapshot: ebs
            .snapshot_id()
            .filter(|id| !id.is_empty())
            .map(str::to_owned),
    }
}
