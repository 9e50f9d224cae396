//! What a launch template has that a pool need not say: how it is read, and put in a new template.

use aws_sdk_ec2::types::builders::RequestLaunchTemplateDataBuilder;
use aws_sdk_ec2::types::{self as sdk, ResponseLaunchTemplateData};
use remuda_model::api::Labels;
use remuda_model::cloud::ForeignSetting;
use serde::{Deserialize, Serialize};

use super::fields;
use super::group::setting;
use super::stated::{CAPACITY_TYPE, SNAPSHOT, is_capacity_block};
use crate::convert::non_empty;
use crate::kind::BackendKind;
use crate::tags;

/// See [`fields::unknown`].
const KNOWN: &[&str] = &[
    // What a pool says, or remuda chooses.
    "iam_instance_profile image_id instance_type key_name security_group_ids security_groups user_data
     metadata_options.state metadata_options.http_tokens metadata_options.http_put_response_hop_limit
     instance_market_options.market_type=Spot network_interfaces.groups network_interfaces.subnet_id
     placement.availability_zone placement.availability_zone_id block_device_mappings.device_name
     block_device_mappings.ebs.encrypted block_device_mappings.ebs.iops block_device_mappings.ebs.kms_key_id
     block_device_mappings.ebs.snapshot_id block_device_mappings.ebs.throughput block_device_mappings.ebs.volume_size block_device_mappings.ebs.volume_type",
    // What is read below.
    "capacity_reservation_specification cpu_options.core_count cpu_options.threads_per_core credit_specification
     instance_market_options.market_type=CapacityBlock
     ebs_optimized enclave_options instance_initiated_shutdown_behavior license_specifications maintenance_options
     metadata_options.http_protocol_ipv6 monitoring private_dns_name_options tag_specifications
     placement.group_id placement.group_name placement.host_resource_group_arn placement.partition_number
     placement.tenancy network_interfaces.associate_public_ip_address network_interfaces.delete_on_termination
     network_interfaces.description network_interfaces.device_index network_interfaces.interface_type
     network_interfaces.ipv4_prefix_count network_interfaces.ipv6_address_count network_interfaces.ipv6_prefix_count
     network_interfaces.network_card_index network_interfaces.secondary_private_ip_address_count",
    // What a new template has anyway.
    "block_device_mappings.ebs.delete_on_termination=true disable_api_stop=false disable_api_termination=false
     hibernation_options.configured=false instance_market_options.spot_options.spot_instance_type=OneTime
     instance_market_options.spot_options.instance_interruption_behavior=Terminate
     metadata_options.http_endpoint=Enabled metadata_options.instance_metadata_tags=Disabled
     network_interfaces.associate_carrier_ip_address=false network_interfaces.primary_ipv6=false
     network_performance_options.bandwidth_weighting=Default operator.managed=false operator.hidden_by_default=false",
];
const USUAL_ROOT_DEVICES: &[&str] = &["/dev/xvda", "/dev/sda1"];

/// One setting that a new template can be given. It is stored in users' accounts: rename nothing.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) enum MachineSetting {
    AutoRecovery(String),
    CapacityReservation {
        preference: Option<String>,
        id: Option<String>,
        resource_group: Option<String>,
    },
    Cpu {
        cores: Option<i32>,
        threads: Option<i32>,
    },
    CpuCredits(String),
    EbsOptimized,
    Enclave,
    Interfaces(Vec<Interface>),
    Licences(Vec<String>),
    MetadataOverIpv6,
    Monitoring,
    Placement(TemplatePlacement),
    PrivateDns {
        hostname: Option<String>,
        a_record: Option<bool>,
        aaaa_record: Option<bool>,
    },
    TerminatesOnShutdown,
    /// By the kind of resource, for those that a pool's `tags` do not reach.
    Tags(Vec<(String, Labels)>),
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct TemplatePlacement {
    pub(super) group_id: Option<String>,
    pub(super) group_name: Option<String>,
    pub(super) host_resource_group: Option<String>,
    pub(super) partition: Option<i32>,
    pub(super) tenancy: Option<String>,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Interface {
    pub(super) card: Option<i32>,
    pub(super) device: Option<i32>,
    pub(super) kind: Option<String>,
    pub(super) description: Option<String>,
    pub(super) has_public_address: Option<bool>,
    pub(super) outlives_machine: bool,
    pub(super) ipv4_prefixes: Option<i32>,
    pub(super) ipv6_addresses: Option<i32>,
    pub(super) ipv6_prefixes: Option<i32>,
    pub(super) secondary_addresses: Option<i32>,
}

fn name_of(value: Option<&impl AsRef<str>>) -> Option<String> {
    non_empty(value.map(AsRef::as_ref))
}

/// What a template sets: what a new one can be given, and what not.
pub(crate) fn read(
    data: &ResponseLaunchTemplateData,
) -> (Vec<MachineSetting>, Vec<ForeignSetting>) {
    use MachineSetting::*;
    let is_on = |flag: Option<bool>| flag == Some(true);
    let reservation = data
        .capacity_reservation_specification()
        .map(|reservation| {
            let target = reservation.capacity_reservation_target();
            let preference = name_of(reservation.capacity_reservation_preference())
                .filter(|name| name != "open");
            let id = non_empty(target.and_then(|target| target.capacity_reservation_id()));
            (
                preference,
                id,
                non_empty(
                    target.and_then(|target| target.capacity_reservation_resource_group_arn()),
                ),
            )
        });
    let cpu = data
        .cpu_options()
        .map(|options| (options.core_count(), options.threads_per_core()));
    let dns = data.private_dns_name_options().map(|options| {
        let records = [
            options.enable_resource_name_dns_a_record(),
            options.enable_resource_name_dns_aaaa_record(),
        ];
        (name_of(options.hostname_type()), records)
    });
    let licences = data
        .license_specifications()
        .iter()
        .filter_map(|configuration| non_empty(configuration.license_configuration_arn()));
    let licences = Vec::from_iter(licences);
    let interfaces = Vec::from_iter(data.network_interfaces().iter().map(interface));
    let over_ipv6 = name_of(
        data.metadata_options()
            .and_then(|options| options.http_protocol_ipv6()),
    );
    let other_tags = other_tags(data);
    let set = [
        name_of(
            data.maintenance_options()
                .and_then(|options| options.auto_recovery()),
        )
        .filter(|mode| mode != "default")
        .map(AutoRecovery),
        (reservation.filter(|reservation| *reservation != (None, None, None))).map(
            |(preference, id, resource_group)| CapacityReservation {
                preference,
                id,
                resource_group,
            },
        ),
        cpu.filter(|cpu| *cpu != (None, None))
            .map(|(cores, threads)| Cpu { cores, threads }),
        non_empty(
            data.credit_specification()
                .and_then(|specification| specification.cpu_credits()),
        )
        .map(CpuCredits),
        is_on(data.ebs_optimized()).then_some(EbsOptimized),
        is_on(data.enclave_options().and_then(|options| options.enabled())).then_some(Enclave),
        interfaces
            .iter()
            .any(|interface| *interface != Interface::default())
            .then_some(Interfaces(interfaces)),
        (!licences.is_empty()).then_some(Licences(licences)),
        (over_ipv6.as_deref() == Some("enabled")).then_some(MetadataOverIpv6),
        is_on(
            data.monitoring()
                .and_then(|monitoring| monitoring.enabled()),
        )
        .then_some(Monitoring),
        data.placement()
            .map(placement)
            .filter(|placement| *placement != self::TemplatePlacement::default())
            .map(Placement),
        (dns.filter(|options| *options != (None, [None, None]))).map(
            |(hostname, [a_record, aaaa_record])| PrivateDns {
                hostname,
                a_record,
                aaaa_record,
            },
        ),
        (data.instance_initiated_shutdown_behavior() == Some(&sdk::ShutdownBehavior::Terminate))
            .then_some(TerminatesOnShutdown),
        (!other_tags.is_empty()).then_some(Tags(other_tags)),
    ];
    let mut lost = fields::unknown(data, KNOWN);
    // A root disk's snapshot is that of the image, and a new image brings its own.
    let others = data
        .block_device_mappings()
        .iter()
        .filter(|mapping| !is_root_device(mapping.device_name()));
    lost.extend(
        others.filter_map(|mapping| {
            Some(setting(SNAPSHOT, non_empty(mapping.ebs()?.snapshot_id())?))
        }),
    );
    lost.extend(is_capacity_block(data).then(|| setting(CAPACITY_TYPE, "capacity block")));
    // This one is set by being present and empty.
    let suppressed = data
        .block_device_mappings()
        .iter()
        .filter(|mapping| mapping.no_device().is_some() && mapping.ebs().is_none());
    lost.extend(
        suppressed.filter_map(|mapping| Some(setting("suppressed device", mapping.device_name()?))),
    );
    // A pool has one list of security groups, and a group's subnets take the place of the first interface's.
    let mut all = data.network_interfaces().iter();
    let first = all
        .next()
        .map(|specification| specification.groups())
        .unwrap_or_default();
    let differs = all.any(|specification| {
        specification.groups() != first || non_empty(specification.subnet_id()).is_some()
    });
    lost.extend(differs.then(|| {
        setting(
            "network interfaces",
            "with their own subnets or security groups",
        )
    }));
    (set.into_iter().flatten().collect(), lost)
}

fn placement(it: &sdk::LaunchTemplatePlacement) -> TemplatePlacement {
    TemplatePlacement {
        group_id: non_empty(it.group_id()),
        group_name: non_empty(it.group_name()),
        host_resource_group: non_empty(it.host_resource_group_arn()),
        partition: it.partition_number(),
        tenancy: name_of(it.tenancy()).filter(|name| name != "default"),
    }
}

fn interface(it: &sdk::LaunchTemplateInstanceNetworkInterfaceSpecification) -> Interface {
    let above_zero = |count: Option<i32>| count.filter(|count| *count > 0);
    Interface {
        card: above_zero(it.network_card_index()),
        device: above_zero(it.device_index()),
        kind: non_empty(it.interface_type()).filter(|kind| kind != "interface"),
        description: non_empty(it.description()),
        has_public_address: it.associate_public_ip_address(),
        outlives_machine: it.delete_on_termination() == Some(false),
        ipv4_prefixes: above_zero(it.ipv4_prefix_count()),
        ipv6_addresses: above_zero(it.ipv6_address_count()),
        ipv6_prefixes: above_zero(it.ipv6_prefix_count()),
        secondary_addresses: above_zero(it.secondary_private_ip_address_count()),
    }
}

fn other_tags(data: &ResponseLaunchTemplateData) -> Vec<(String, Labels)> {
    let by_kind = data
        .tag_specifications()
        .iter()
        .filter_map(|specification| {
            let mut all = tags::from_ec2(specification.tags());
            all.retain(|key, _| !tags::is_system(key));
            Some((name_of(specification.resource_type())?, all))
        });
    by_kind
        .filter(|(kind, all)| !["instance", "volume"].contains(&kind.as_str()) && !all.is_empty())
        .collect()
}

impl MachineSetting {
    /// What it is, for a user. A template has one setting of each name.
    pub(crate) fn name(&self) -> &'static str {
        match self {
            Self::AutoRecovery(_) => "auto-recovery",
            Self::CapacityReservation { .. } => "capacity reservation",
            Self::Cpu { .. } => "CPU options",
            Self::CpuCredits(_) => "CPU credits",
            Self::EbsOptimized => "EBS optimization",
            Self::Enclave => "Nitro Enclaves",
            Self::Interfaces(_) => "network interfaces",
            Self::Licences(_) => "licences",
            Self::MetadataOverIpv6 => "instance metadata over IPv6",
            Self::Monitoring => "detailed monitoring",
            Self::Placement(_) => "placement",
            Self::PrivateDns { .. } => "private DNS names",
            Self::TerminatesOnShutdown => "shutdown behaviour",
            Self::Tags(_) => "tags on interfaces and spot requests",
        }
    }

    /// Whether a backend's templates can have it.
    pub(crate) fn suits(&self, backend: BackendKind) -> bool {
        // EKS refuses the one. A launch that names its subnet cannot have the other.
        !matches!(
            (self, backend),
            (Self::TerminatesOnShutdown, BackendKind::Eks)
                | (Self::Interfaces(_), BackendKind::Ec2)
        )
    }

    /// Adds it to a template that has all of the pool's own fields.
    pub(crate) fn add_to(
        &self,
        data: RequestLaunchTemplateDataBuilder,
    ) -> RequestLaunchTemplateDataBuilder {
        match self.clone() {
            Self::AutoRecovery(state) => data.maintenance_options(
                sdk::LaunchTemplateInstanceMaintenanceOptionsRequest::builder()
                    .auto_recovery((&*state).into())
                    .build(),
            ),
            Self::CapacityReservation {
                preference,
                id,
                resource_group,
            } => {
                let has_target = id.is_some() || resource_group.is_some();
                let target =
                    sdk::CapacityReservationTarget::builder().set_capacity_reservation_id(id);
                let target = target
                    .set_capacity_reservation_resource_group_arn(resource_group)
                    .build();
                let request = sdk::LaunchTemplateCapacityReservationSpecificationRequest::builder()
                    .set_capacity_reservation_preference(preference.as_deref().map(Into::into))
                    .set_capacity_reservation_target(has_target.then_some(target));
                data.capacity_reservation_specification(request.build())
            }
            Self::Cpu { cores, threads } => data.cpu_options(
                sdk::LaunchTemplateCpuOptionsRequest::builder()
                    .set_core_count(cores)
                    .set_threads_per_core(threads)
                    .build(),
            ),
            Self::CpuCredits(mode) => data.credit_specification(
                sdk::CreditSpecificationRequest::builder()
                    .cpu_credits(mode)
                    .build(),
            ),
            Self::EbsOptimized => data.ebs_optimized(true),
            Self::Enclave => data.enclave_options(
                sdk::LaunchTemplateEnclaveOptionsRequest::builder()
                    .enabled(true)
                    .build(),
            ),
            Self::Interfaces(all) => {
                // EC2 takes security groups on the interfaces or beside them, not both.
                let groups = data.get_security_group_ids().clone();
                let requests = all
                    .into_iter()
                    .map(|interface| interface.request(groups.clone()));
                data.set_security_group_ids(None)
                    .set_network_interfaces(Some(requests.collect()))
            }
            Self::Licences(arns) => arns.into_iter().fold(data, |data, arn| {
                let request = sdk::LaunchTemplateLicenseConfigurationRequest::builder()
                    .license_configuration_arn(arn);
                data.license_specifications(request.build())
            }),
            Self::MetadataOverIpv6 => {
                let mut options = data.get_metadata_options().clone();
                options
                    .iter_mut()
                    .for_each(|request| request.http_protocol_ipv6 = Some("enabled".into()));
                data.set_metadata_options(options)
            }
            Self::Monitoring => data.monitoring(
                sdk::LaunchTemplatesMonitoringRequest::builder()
                    .enabled(true)
                    .build(),
            ),
            Self::Placement(placement) => data.placement(placement.request()),
            Self::PrivateDns {
                hostname,
                a_record,
                aaaa_record,
            } => {
                let request = sdk::LaunchTemplatePrivateDnsNameOptionsRequest::builder()
                    .set_hostname_type(hostname.as_deref().map(Into::into))
                    .set_enable_resource_name_dns_a_record(a_record)
                    .set_enable_resource_name_dns_aaaa_record(aaaa_record);
                data.private_dns_name_options(request.build())
            }
            Self::TerminatesOnShutdown => {
                data.instance_initiated_shutdown_behavior(sdk::ShutdownBehavior::Terminate)
            }
            Self::Tags(all) => all.iter().fold(data, |data, (kind, all)| {
                let request = sdk::LaunchTemplateTagSpecificationRequest::builder()
                    .resource_type(kind.as_str().into());
                data.tag_specifications(request.set_tags(Some(tags::to_ec2(all))).build())
            }),
        }
    }
}

impl TemplatePlacement {
    fn request(self) -> sdk::LaunchTemplatePlacementRequest {
        // A request names the group only once.
        let id = self.group_id.filter(|_| self.group_name.is_none());
        (sdk::LaunchTemplatePlacementRequest::builder()
            .set_group_id(id)
            .set_group_name(self.group_name))
        .set_host_resource_group_arn(self.host_resource_group)
        .set_partition_number(self.partition)
        .set_tenancy(self.tenancy.as_deref().map(Into::into))
        .build()
    }
}

impl Interface {
    fn request(
        self,
        groups: Option<Vec<String>>,
    ) -> sdk::LaunchTemplateInstanceNetworkInterfaceSpecificationRequest {
        sdk::LaunchTemplateInstanceNetworkInterfaceSpecificationRequest::builder()
            .set_groups(groups)
            .set_network_card_index(self.card)
            .device_index(self.device.unwrap_or(0))
            .set_interface_type(self.kind)
            .set_description(self.description)
            .set_associate_public_ip_address(self.has_public_address)
            .delete_on_termination(!self.outlives_machine)
            .set_ipv4_prefix_count(self.ipv4_prefixes)
            .set_ipv6_address_count(self.ipv6_addresses)
            .set_ipv6_prefix_count(self.ipv6_prefixes)
            .set_secondary_private_ip_address_count(self.secondary_addresses)
            .build()
    }
}

/// Whether a pool's `disk` may stand for a device: a root device, or Bottlerocket's data volume.
pub(crate) fn is_main_disk(device: Option<&str>) -> bool {
    is_root_device(device) || device == Some("/dev/xvdb")
}

pub(crate) fn is_root_device(device: Option<&str>) -> bool {
    device.is_some_and(|device| USUAL_ROOT_DEVICES.contains(&device))
}
