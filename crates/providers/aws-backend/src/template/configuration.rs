//! Reads a launch configuration as the template that would launch the same machines.

use aws_sdk_autoscaling::types::{BlockDeviceMapping, LaunchConfiguration};
use aws_sdk_ec2::types as sdk;
use remuda_provider::Fault;

use super::{Template, TemplateVersion};
use crate::account::Account;
use crate::fault::Called;

impl TemplateVersion {
    /// `None` if there is no such launch configuration.
    pub(crate) async fn of_configuration(
        aws: &Account,
        name: &str,
    ) -> Result<Option<TemplateVersion>, Fault> {
        let reply = aws
            .scaling
            .describe_launch_configurations()
            .launch_configuration_names(name)
            .send()
            .await;
        let found = reply
            .called("autoscaling:DescribeLaunchConfigurations")?
            .launch_configurations;
        Ok(found
            .and_then(|mut all| all.pop())
            .map(|configuration| TemplateVersion {
                template: Template {
                    id: name.to_owned(),
                    version: String::new(),
                },
                name: name.to_owned(),
                number: 0,
                description: String::new(),
                data: as_template(configuration),
            }))
    }
}

/// AWS adds no field to launch configurations any more, and ClassicLink has ended.
fn as_template(it: LaunchConfiguration) -> sdk::ResponseLaunchTemplateData {
    let profile = |name| {
        sdk::LaunchTemplateIamInstanceProfileSpecification::builder()
            .name(name)
            .build()
    };
    let market = |price| {
        let options = sdk::LaunchTemplateSpotMarketOptions::builder()
            .max_price(price)
            .build();
        sdk::LaunchTemplateInstanceMarketOptions::builder()
            .market_type(sdk::MarketType::Spot)
            .spot_options(options)
            .build()
    };
    let interface = |is_public| {
        let interface = sdk::LaunchTemplateInstanceNetworkInterfaceSpecification::builder();
        vec![interface.associate_public_ip_address(is_public).build()]
    };
    let metadata = it.metadata_options.map(|options| {
        sdk::LaunchTemplateInstanceMetadataOptions::builder()
            .set_http_tokens(options.http_tokens.map(|state| state.as_str().into()))
            .set_http_endpoint(options.http_endpoint.map(|state| state.as_str().into()))
            .set_http_put_response_hop_limit(options.http_put_response_hop_limit)
            .build()
    });
    let monitoring = sdk::LaunchTemplatesMonitoring::builder().set_enabled(
        it.instance_monitoring
            .and_then(|monitoring| monitoring.enabled),
    );
    let placement = sdk::LaunchTemplatePlacement::builder()
        .set_tenancy(it.placement_tenancy.as_deref().map(Into::into));
    sdk::ResponseLaunchTemplateData::builder()
        .set_image_id(it.image_id)
        .set_instance_type(it.instance_type.as_deref().map(Into::into))
        .set_key_name(it.key_name)
        .set_security_group_ids(it.security_groups)
        .set_user_data(it.user_data)
        .set_kernel_id(it.kernel_id)
        .set_ram_disk_id(it.ramdisk_id)
        .set_ebs_optimized(it.ebs_optimized)
        .set_iam_instance_profile(it.iam_instance_profile.map(profile))
        .set_instance_market_options(it.spot_price.filter(|price| !price.is_empty()).map(market))
        .set_network_interfaces(it.associate_public_ip_address.map(interface))
        .set_block_device_mappings(
            it.block_device_mappings
                .map(|all| all.into_iter().map(mapping).collect()),
        )
        .set_metadata_options(metadata)
        .monitoring(monitoring.build())
        .placement(placement.build())
        .build()
}

fn mapping(it: BlockDeviceMapping) -> sdk::LaunchTemplateBlockDeviceMapping {
    let ebs = it.ebs.map(|ebs| {
        sdk::LaunchTemplateEbsBlockDevice::builder()
            .set_snapshot_id(ebs.snapshot_id)
            .set_volume_size(ebs.volume_size)
            .set_volume_type(ebs.volume_type.as_deref().map(Into::into))
            .set_delete_on_termination(ebs.delete_on_termination)
            .set_iops(ebs.iops)
            .set_encrypted(ebs.encrypted)
            .set_throughput(ebs.throughput)
            .build()
    });
    sdk::LaunchTemplateBlockDeviceMapping::builder()
        .set_device_name(it.device_name)
        .set_virtual_name(it.virtual_name)
        .set_no_device((it.no_device == Some(true)).then(String::new))
        .set_ebs(ebs)
        .build()
}
