//! What a launch template holds.

use aws_sdk_ec2::types::{
    LaunchTemplateBlockDeviceMappingRequest, LaunchTemplateEbsBlockDeviceRequest,
    LaunchTemplateHttpTokensState, LaunchTemplateIamInstanceProfileSpecificationRequest,
    LaunchTemplateInstanceMarketOptionsRequest, LaunchTemplateInstanceMetadataEndpointState,
    LaunchTemplateInstanceMetadataOptionsRequest, LaunchTemplateInstanceMetadataProtocolIpv6,
    LaunchTemplateInstanceMetadataTagsState, LaunchTemplateTagSpecificationRequest, MarketType,
    RequestLaunchTemplateData, ResourceType, VolumeType,
};
use base64::prelude::{BASE64_STANDARD, Engine};
use remuda_aws::bootstrap::Inherited;
use remuda_aws::spec::{Disk, DiskKind, ExtraVolume, InstanceMetadata, OnAws};
use remuda_model::api::Labels;
use remuda_model::cloud::Launch;
use remuda_model::fleet::MachineSpec;
use remuda_model::generation::digest;
use remuda_provider::Fault;
use serde::Serialize;

use super::{store, user_data};
use crate::bootstrap::UserDataForm;
use crate::convert::signed;
use crate::image::Ami;
use crate::session::Session;
use crate::settings::machine::MachineSetting;
use crate::settings::stated;
use crate::{adapters, tags};

/// A template's content as plain data, so that it can be hashed.
#[derive(Serialize)]
pub(crate) struct TemplateContent {
    image: Option<String>,
    /// The first. A group overrides it with the whole list.
    instance_type: Option<String>,
    profile: Option<String>,
    security_groups: Vec<String>,
    key_pair: Option<String>,
    volumes: Vec<ExtraVolume>,
    metadata: InstanceMetadata,
    ipv6: bool,
    user_data: Option<String>,
    pub tags: Labels,
    /// An adopted group's user data as it was, in base64, in place of `user_data`.
    #[serde(skip_serializing_if = "Option::is_none")]
    original_user_data: Option<String>,
    /// With the pool's placement, adapters and reservation laid over them. The name is part of the digest.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    inherited: Vec<MachineSetting>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    is_capacity_block: bool,
}

/// The tags of a launch's instances and volumes. A pool's own can replace `Name`, and no other.
pub(crate) fn machine_tags(session: &Session, launch: &Launch) -> Labels {
    let cluster = &session.cluster.name;
    let mut all = Labels::from([("Name".to_owned(), format!("{cluster}-{}", launch.pool))]);
    all.extend(launch.settings.tags.clone());
    all.extend(session.owner.tags(&launch.pool));
    all.insert(
        tags::GENERATION.to_owned(),
        launch.generation.name.to_string(),
    );
    all.insert(tags::of_cluster(cluster), "owned".to_owned());
    all
}

impl TemplateContent {
    /// The content for a launch, without what a managed node group states itself.
    pub(crate) async fn new(
        session: &Session,
        launch: &Launch,
        form: UserDataForm,
    ) -> Result<TemplateContent, Fault> {
        let spec = &launch.generation.spec;
        let pinned = &launch.generation.pins.image;
        let image = match form {
            UserDataForm::Whole => Ami::describe(&session.aws, pinned).await?,
            // EKS finds the image by its release, so only the layout of its disks matters here.
            UserDataForm::Additions if pinned.is_empty() => Ami::published_for(spec.aws().os),
            UserDataForm::Additions => Ami::find(&session.aws, pinned)
                .await?
                .unwrap_or(Ami::published_for(spec.aws().os)),
        };
        let inheritance = Box::pin(store::of_launch(session, launch)).await?;
        let original_user_data = inheritance
            .original_user_data(form)
            .map(|bytes| BASE64_STANDARD.encode(bytes));
        let user_data = match original_user_data {
            Some(_) => None,
            None => {
                Box::pin(user_data::of(
                    session,
                    launch,
                    form,
                    &Inherited::read(&inheritance.user_data),
                ))
                .await?
            }
        };
        let adapters = adapters::of(&session.aws, spec).await?;
        let is_capacity_block = spec.aws().capacity_reservation.block;
        Ok(TemplateContent {
            image: (form == UserDataForm::Whole).then(|| pinned.clone()),
            // EKS wants a block's type in the template.
            instance_type: spec
                .aws()
                .instance_types
                .first()
                .filter(|_| is_capacity_block)
                .cloned(),
            profile: None,
            security_groups: launch.generation.pins.security_groups.clone(),
            key_pair: spec.aws().key_pair.clone(),
            volumes: volumes(spec, &image),
            metadata: spec.aws().instance_metadata.clone(),
            ipv6: session.cluster.is_ipv6(),
            user_data,
            tags: machine_tags(session, launch),
            original_user_data,
            inherited: stated::lay_over(inheritance.machine, spec, &adapters),
            is_capacity_block,
        })
    }

    /// Adds what a machine needs outside a managed node group.
    pub(crate) fn self_managed(self, launch: &Launch, profile: String) -> TemplateContent {
        TemplateContent {
            instance_type: launch.generation.spec.aws().instance_types.first().cloned(),
            profile: Some(profile),
            ..self
        }
    }

    pub(crate) fn form(&self) -> UserDataForm {
        if self.image.is_some() {
            UserDataForm::Whole
        } else {
            UserDataForm::Additions
        }
    }

    /// Changes whenever the content does.
    pub(crate) fn digest(&self) -> String {
        digest(&serde_json::to_vec(self).unwrap_or_default(), 12)
    }

    /// As EC2 takes it.
    pub(crate) fn to_request(&self) -> RequestLaunchTemplateData {
        let tokens = match self.metadata.require_tokens {
            true => LaunchTemplateHttpTokensState::Required,
            false => LaunchTemplateHttpTokensState::Optional,
        };
        let metadata = LaunchTemplateInstanceMetadataOptionsRequest::builder()
            .http_endpoint(LaunchTemplateInstanceMetadataEndpointState::Enabled)
            .http_tokens(tokens)
            // Where an account turns them on by default, a tag with a `/` in its key fails the launch.
            .instance_metadata_tags(LaunchTemplateInstanceMetadataTagsState::Disabled)
            .http_put_response_hop_limit(signed(self.metadata.hop_limit))
            .set_http_protocol_ipv6(
                self.ipv6
                    .then_some(LaunchTemplateInstanceMetadataProtocolIpv6::Enabled),
            );
        let tag_specifications = [ResourceType::Instance, ResourceType::Volume].map(|resource| {
            let tags = Some(tags::to_ec2(&self.tags));
            LaunchTemplateTagSpecificationRequest::builder()
                .resource_type(resource)
                .set_tags(tags)
                .build()
        });
        let profile = |name| {
            LaunchTemplateIamInstanceProfileSpecificationRequest::builder()
                .name(name)
                .build()
        };
        let rendered = self
            .user_data
            .as_ref()
            .map(|text| BASE64_STANDARD.encode(text));
        let block = LaunchTemplateInstanceMarketOptionsRequest::builder()
            .market_type(MarketType::CapacityBlock);
        let own = RequestLaunchTemplateData::builder()
            .set_image_id(self.image.clone())
            .set_instance_type(self.instance_type.as_deref().map(Into::into))
            .set_iam_instance_profile(self.profile.as_ref().map(profile))
            .set_security_group_ids(
                Some(self.security_groups.clone()).filter(|groups| !groups.is_empty()),
            )
            .set_key_name(self.key_pair.clone())
            .set_block_device_mappings(Some(self.volumes.iter().map(mapping).collect()))
            .metadata_options(metadata.build())
            .set_instance_market_options(self.is_capacity_block.then(|| block.build()))
            .set_user_data(self.original_user_data.clone().or(rendered))
            .set_tag_specifications(Some(tag_specifications.into()));
        self.inherited
            .iter()
            .fold(own, |data, setting| setting.add_to(data))
            .build()
    }
}

fn volumes(spec: &MachineSpec, image: &Ami) -> Vec<ExtraVolume> {
    let device = image.disk_device(spec.aws().os);
    let mut volumes = Vec::new();
    if device != image.root_device {
        // The OS has a small volume of its own, which should be no less encrypted than the pods'.
        let encrypted = spec.aws().disk.encrypted;
        let kms_key = spec.aws().disk.kms_key.clone();
        let disk = Disk {
            size_gib: image.snapshot_gib(&image.root_device),
            encrypted,
            kms_key,
            ..Disk::default()
        };
        volumes.push(ExtraVolume {
            device: image.root_device.clone(),
            disk,
        });
    }
    let disk = Disk {
        size_gib: Some(spec.aws().root_gib()),
        ..spec.aws().disk.clone()
    };
    volumes.push(ExtraVolume {
        device: device.to_owned(),
        disk,
    });
    volumes.extend(spec.aws().volumes.iter().cloned());
    volumes
}

fn mapping(ExtraVolume { device, disk }: &ExtraVolume) -> LaunchTemplateBlockDeviceMappingRequest {
    let kind = match disk.kind {
        DiskKind::Gp2 => VolumeType::Gp2,
        DiskKind::Gp3 => VolumeType::Gp3,
        DiskKind::Io1 => VolumeType::Io1,
        DiskKind::Io2 => VolumeType::Io2,
        DiskKind::St1 => VolumeType::St1,
        DiskKind::Sc1 => VolumeType::Sc1,
        DiskKind::Standard => VolumeType::Standard,
    };
    let ebs = LaunchTemplateEbsBlockDeviceRequest::builder()
        .volume_type(kind)
        .set_volume_size(disk.size_gib.map(signed))
        .set_iops(disk.iops.map(signed))
        .set_throughput(disk.throughput.map(signed))
        // An explicit `false` is an error where the snapshot is encrypted.
        .set_encrypted(disk.encrypted.then_some(true))
        .set_kms_key_id(disk.kms_key.clone())
        .set_snapshot_id(disk.snapshot.clone())
        .delete_on_termination(true);
    LaunchTemplateBlockDeviceMappingRequest::builder()
        .device_name(device)
        .ebs(ebs.build())
        .build()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A template is found by its digest. With another, every unchanged group would be given a new template.
    #[test]
    fn the_digest_covers_no_field_at_its_default_and_not_the_metadata_tags() {
        let (image, instance_type, profile, key_pair, user_data, original_user_data) =
            Default::default();
        let (security_groups, metadata, ipv6, tags, is_capacity_block) = Default::default();
        let content = TemplateContent {
            image,
            instance_type,
            profile,
            security_groups,
            key_pair,
            volumes: vec![ExtraVolume::default()],
            metadata,
            ipv6,
            user_data,
            tags,
            original_user_data,
            inherited: stated::lay_over(Vec::new(), &MachineSpec::default(), &[]),
            is_capacity_block,
        };
        let released = concat!(
            r#"{"image":null,"instance_type":null,"profile":null,"security_groups":[],"key_pair":null,"volumes":["#,
            r#"{"device":"","sizeGiB":null,"type":"gp3","iops":null,"throughput":null,"encrypted":true,"kmsKey":null}],"#,
            r#""metadata":{"requireTokens":true,"hopLimit":2},"ipv6":false,"user_data":null,"tags":{}}"#
        );
        assert_eq!(content.digest(), digest(released.as_bytes(), 12));
        let in_metadata = content
            .to_request()
            .metadata_options
            .and_then(|request| request.instance_metadata_tags);
        assert_eq!(
            in_metadata,
            Some(LaunchTemplateInstanceMetadataTagsState::Disabled)
        );
    }
}
