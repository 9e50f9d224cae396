//! What a node offers to pods, after the OS and the EKS kubelet have taken their share.

use crate::spec::OnAws;
use crate::spec::Os;
use remuda_model::api::{Labels, Resources};
use remuda_model::cloud::NodeShape;
use remuda_model::fleet::MachineSpec;
use remuda_model::names::{self, WINDOWS_BUILD};

use crate::catalog::{AmiType, InstanceType, ami_type, is_managed};

const MIB: i64 = 1 << 20;
const GIB: i64 = 1 << 30;
/// Memory that the hypervisor and kernel keep. It varies by type; this errs high, as Karpenter's default does.
const UNSEEN_MEMORY_PER_MILLE: i64 = 75;
const EVICTION_MEMORY_MIB: i64 = 100;
/// Windows keeps this much for itself, beside the kubelet's share.
const WINDOWS_MEMORY_MIB: i64 = 1536;
/// The part of a disk that partitions and the file system use.
const UNSEEN_DISK_PERCENT: i64 = 1;
const EVICTION_DISK_PERCENT: i64 = 10;
const RESERVED_DISK: i64 = GIB;
/// EKS has each Windows pod ask for one of these.
const POD_ADDRESS: &str = "vpc.amazonaws.com/PrivateIPv4Address";
/// What a pod with security groups of its own asks for.
const POD_ENI: &str = "vpc.amazonaws.com/pod-eni";
const ADDRESSES_IN_A_PREFIX: u32 = 16;
/// The resource that the EFA device plugin offers.
pub const EFA: &str = "vpc.amazonaws.com/efa";
const HUGE_PAGES: &str = "hugepages-2Mi";
/// What EFA's driver takes out of a machine's memory as huge pages.
const EFA_HUGE_PAGES_MIB: i64 = 5128 * 2;
/// From this many vCPUs on, a managed node may have the larger number of pods.
const LARGE_VCPUS: u32 = 30;
const MANAGED_MAX_PODS: (u32, u32) = (110, 250);
/// Label: how the machines of a managed node group are bought.
pub const CAPACITY_TYPE: &str = "eks.amazonaws.com/capacityType";
const GROUP_KEYS: [&str; 2] = [
    "eks.amazonaws.com/nodegroup",
    "eks.amazonaws.com/nodegroup-image",
];

/// Those of a spec's instance types that the table has.
pub fn known_types(spec: &MachineSpec) -> Vec<InstanceType> {
    spec.aws()
        .instance_types
        .iter()
        .filter_map(|name| super::instance_type(name))
        .cloned()
        .collect()
}

/// What a new node of this spec looks like. `types` are the spec's instance types, in its order.
///
/// The cloud may launch any of them, so each resource is the least that one offers. The instance type label
/// is the first's. With no types, nothing is allocatable.
pub fn shape(spec: &MachineSpec, types: &[InstanceType], region: &str) -> NodeShape {
    let ami = spec.aws().ami_type.as_deref().and_then(ami_type);
    let allocatable = types
        .iter()
        .map(|each| allocatable(spec, ami, each))
        .reduce(least)
        .unwrap_or_default();
    let first = types.first();
    let labels = [
        (
            names::OS,
            Some(if spec.aws().os == Os::Windows {
                "windows"
            } else {
                "linux"
            }),
        ),
        (
            names::ARCH,
            first
                .map(|each| each.arch)
                .or(ami.map(|ami| ami.arch))
                .map(|arch| arch.label()),
        ),
        (
            names::INSTANCE_TYPE,
            first
                .map(|each| &each.name)
                .or(spec.aws().instance_types.first())
                .map(String::as_str),
        ),
        (
            names::REGION,
            Some(region).filter(|region| !region.is_empty()),
        ),
        (WINDOWS_BUILD, ami.and_then(AmiType::windows_build)),
        (CAPACITY_TYPE, is_managed(spec).then(|| capacity_type(spec))),
    ];
    let labels: Labels = labels
        .into_iter()
        .filter_map(|(key, value)| Some((key.to_owned(), value?.to_owned())))
        .collect();
    NodeShape {
        allocatable,
        labels,
        group_keys: is_managed(spec).then_some(GROUP_KEYS),
        optional: types
            .iter()
            .map(branch_interfaces)
            .min()
            .filter(|_| spec.aws().os != Os::Windows)
            .map(|count| (POD_ENI.to_owned(), count.into()))
            .into_iter()
            .collect(),
        ruled_out: ruled_out(spec, ami),
    }
}

/// What a spec's nodes cannot offer although their hardware could. Huge pages and Windows addresses follow from the spec.
fn ruled_out(spec: &MachineSpec, ami: Option<&AmiType>) -> Vec<&'static str> {
    let all = [
        ("nvidia.com", !ami.is_none_or(AmiType::drives_nvidia)),
        ("aws.amazon.com", !ami.is_none_or(AmiType::drives_neuron)),
        ("amd.com", ami.is_some()),
        (EFA, !spec.aws().efa),
        (POD_ADDRESS, true),
    ];
    all.into_iter()
        .filter_map(|(name, is_out)| is_out.then_some(name))
        .collect()
}

/// How many pods with security groups a type takes at least. No API tells, so these are the least of the VPC resource
/// controller's limits for each size. Burstable types and those from before Nitro have no trunk interface.
fn branch_interfaces(instance: &InstanceType) -> u32 {
    const NO_TRUNK: [&str; 21] = [
        "t1", "t2", "t3", "t3a", "t4g", "c1", "c3", "c4", "m1", "m2", "m3", "m4", "r3", "r4", "d2",
        "h1", "i2", "i3", "x1", "x1e", "p3",
    ];
    let family = instance.name.split('.').next().unwrap_or_default();
    if NO_TRUNK.contains(&family) || family.starts_with("u-") {
        return 0;
    }
    let is_common = family.starts_with(['c', 'm', 'r']) && !family.ends_with("-flex");
    match instance.vcpus {
        2 if is_common => 8,
        4 if is_common => 18,
        8 if is_common => 38,
        16.. if is_common => 50,
        vcpus => vcpus.min(50),
    }
}

/// How a managed node group's machines are bought, as EKS spells it.
pub fn capacity_type(spec: &MachineSpec) -> &'static str {
    match (spec.aws().capacity_reservation.block, &spec.aws().spot) {
        (true, _) => "CAPACITY_BLOCK",
        (false, Some(_)) => "SPOT",
        (false, None) => "ON_DEMAND",
    }
}

/// How many pods the VPC CNI has addresses for, without prefix delegation.
pub fn max_pods(os: Os, instance: &InstanceType) -> u32 {
    let per_interface = instance.addresses_per_interface.saturating_sub(1);
    match os {
        Os::Windows => per_interface,
        // The two are the CNI and kube-proxy, which use the host's network.
        _ => instance
            .interfaces
            .saturating_mul(per_interface)
            .saturating_add(2),
    }
}

/// The memory that EKS reserves for the kubelet and container runtime on a node with this pod limit.
pub fn reserved_memory_mib(max_pods: u32) -> i64 {
    255 + 11 * i64::from(max_pods)
}

/// 6% of the first core, 1% of the second, 0.5% of the next two and 0.25% of the rest.
fn reserved_millicores(vcpus: u32) -> i64 {
    let cores_within = |from: u32, to: u32| i64::from(vcpus.clamp(from, to) - from);
    cores_within(0, 1) * 60
        + cores_within(1, 2) * 10
        + cores_within(2, 4) * 5
        + cores_within(4, u32::MAX) * 5 / 2
}

fn allocatable(spec: &MachineSpec, ami: Option<&AmiType>, instance: &InstanceType) -> Resources {
    let by_addresses = max_pods(spec.aws().os, instance);
    let cap = match is_managed(spec) && spec.aws().ami_type.is_some() {
        true if instance.vcpus < LARGE_VCPUS => MANAGED_MAX_PODS.0,
        true => MANAGED_MAX_PODS.1,
        false => u32::MAX,
    };
    let pods = spec.aws().max_pods.unwrap_or(by_addresses.min(cap));
    let reserved_mib = match spec.aws().os {
        Os::Bottlerocket => reserved_memory_mib(pods),
        // nodeadm does not hear of EKS's cap.
        Os::Al2023 => reserved_memory_mib(spec.aws().max_pods.unwrap_or(by_addresses)),
        // Its bootstrap script reserves before it reads the kubelet's flags.
        Os::Al2 => reserved_memory_mib(by_addresses),
        Os::Windows => reserved_memory_mib(pods) + WINDOWS_MEMORY_MIB,
    };
    let seen_mib = i64::from(instance.memory_mib) * (1000 - UNSEEN_MEMORY_PER_MILLE) / 1000;
    let seen_disk = i64::from(spec.aws().root_gib()) * 1024 * (100 - UNSEEN_DISK_PERCENT) / 100;
    // A user's own image is assumed to have the drivers for its hardware.
    let devices = [
        // Only prefix delegation makes sense of a pod limit above the interface's addresses.
        (
            POD_ADDRESS,
            pods.clamp(
                by_addresses,
                by_addresses.saturating_mul(ADDRESSES_IN_A_PREFIX),
            ),
            spec.aws().os == Os::Windows,
        ),
        (
            "nvidia.com/gpu",
            instance.nvidia_gpus,
            ami.is_none_or(AmiType::drives_nvidia),
        ),
        ("amd.com/gpu", instance.amd_gpus, ami.is_none()),
        (
            "aws.amazon.com/neuron",
            instance.neuron_devices,
            ami.is_none_or(AmiType::drives_neuron),
        ),
        (EFA, instance.efa_interfaces, spec.aws().efa),
    ];
    let has_efa_driver = ami.is_some_and(|ami_type| {
        ami_type.os != Os::Bottlerocket && (ami_type.drives_nvidia() || ami_type.drives_neuron())
    });
    let huge_pages = (spec.aws().efa && has_efa_driver).then_some(EFA_HUGE_PAGES_MIB * MIB);
    let left = |resource: &str, seen: i64, reserved: i64, eviction: i64| {
        let stated = |setting: Setting| stated_share(spec, setting, resource, seen);
        let kept = [
            stated(KUBE_RESERVED).or(Some(reserved)),
            stated(SYSTEM_RESERVED),
            stated(EVICTION).or(Some(eviction)),
        ];
        kept.into_iter()
            .flatten()
            .fold(seen, i64::saturating_sub)
            .max(0)
    };
    let disk_eviction = (seen_disk - seen_disk * (100 - EVICTION_DISK_PERCENT) / 100) * MIB;
    Resources {
        cpu: left(
            "cpu",
            i64::from(instance.vcpus) * 1000,
            reserved_millicores(instance.vcpus),
            0,
        ),
        memory: left(
            "memory",
            seen_mib * MIB,
            reserved_mib * MIB,
            EVICTION_MEMORY_MIB * MIB,
        )
        .saturating_sub(huge_pages.unwrap_or(0))
        .max(0),
        ephemeral_storage: left(
            "ephemeral-storage",
            seen_disk * MIB,
            RESERVED_DISK,
            disk_eviction,
        ),
        pods: pods.into(),
        other: devices
            .into_iter()
            .filter(|(_, count, driven)| *count > 0 && *driven)
            .map(|(name, count, _)| (name.to_owned(), count.into()))
            .chain(huge_pages.map(|bytes| (HUGE_PAGES.to_owned(), bytes)))
            .collect(),
    }
}

/// A field of the kubelet's configuration, and the flag that overrides it.
type Setting = (&'static str, &'static str);
const KUBE_RESERVED: Setting = ("kubeReserved", "--kube-reserved=");
const SYSTEM_RESERVED: Setting = ("systemReserved", "--system-reserved=");
const EVICTION: Setting = ("evictionHard", "--eviction-hard=");

/// How much of a resource the spec's kubelet keeps from pods by a setting, out of `total`.
fn stated_share(spec: &MachineSpec, setting: Setting, resource: &str, total: i64) -> Option<i64> {
    let key = match (setting, resource) {
        (EVICTION, "memory") => "memory.available",
        (EVICTION, "ephemeral-storage") => "nodefs.available",
        _ => resource,
    };
    let flags = spec
        .aws()
        .kubelet
        .flags
        .iter()
        .filter_map(|flag| flag.strip_prefix(setting.1));
    let mut by_flag = flags
        .flat_map(|pairs| pairs.split(','))
        .filter_map(|pair| pair.strip_prefix(key)?.strip_prefix(['=', '<']));
    let text = by_flag
        .next_back()
        .or_else(|| spec.aws().kubelet.config.get(setting.0)?.get(key)?.as_str())?;
    if let Some(percent) = text.strip_suffix('%') {
        return Some((total as f64 * percent.parse::<f64>().ok()? / 100.0) as i64);
    }
    let mut amount = Resources::default();
    amount.set(resource, text).map(|()| amount.get(resource))
}

fn least(a: Resources, b: Resources) -> Resources {
    let in_both = |(name, amount): (String, i64)| {
        b.other
            .get(&name)
            .map(|other| amount.min(*other))
            .map(|n| (name, n))
    };
    Resources {
        cpu: a.cpu.min(b.cpu),
        memory: a.memory.min(b.memory),
        ephemeral_storage: a.ephemeral_storage.min(b.ephemeral_storage),
        pods: a.pods.min(b.pods),
        other: a.other.into_iter().filter_map(in_both).collect(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::catalog::instance_type;

    fn shape_of(spec: &MachineSpec, names: &[&str]) -> NodeShape {
        let types: Vec<_> = names
            .iter()
            .map(|name| instance_type(name).unwrap().clone())
            .collect();
        shape(spec, &types, "eu-west-1")
    }

    fn with_ami(name: &str) -> MachineSpec {
        MachineSpec {
            backend: "asg".into(),
            ..MachineSpec::default()
        }
        .with_aws(|aws| {
            aws.ami_type = Some(name.to_owned());
            aws.os = ami_type(name).unwrap().os;
        })
    }

    #[test]
    fn cpu_and_pods_are_those_of_eks_nodes() {
        for (name, cpu, pods) in [
            ("t3.medium", 1930, 17),
            ("m5.xlarge", 3920, 58),
            ("m5.2xlarge", 7910, 58),
            ("c5.4xlarge", 15890, 234),
            ("p4d.24xlarge", 95690, 737),
        ] {
            let offered = shape_of(&MachineSpec::default(), &[name]).allocatable;
            assert_eq!((offered.cpu, offered.pods), (cpu, pods), "{name}");
        }
    }

    #[test]
    fn a_managed_group_caps_its_pods_unless_the_pool_has_its_own_limit_or_image() {
        let managed = |ami| MachineSpec {
            backend: "eks".into(),
            ..with_ami(ami)
        };
        let offered = |spec: &MachineSpec, name| shape_of(spec, &[name]).allocatable;
        let al2023 = managed("AL2023_x86_64_STANDARD");
        let bottlerocket = managed("BOTTLEROCKET_x86_64");
        let pods = ["m5.xlarge", "m5.4xlarge", "m5.8xlarge", "p4d.24xlarge"]
            .map(|name| offered(&al2023, name).pods);
        assert_eq!(pods, [58, 110, 234, 250]);
        assert_eq!(
            offered(
                &al2023.clone().with_aws(|aws| aws.max_pods = Some(200)),
                "m5.4xlarge"
            )
            .pods,
            200
        );
        assert_eq!(
            offered(
                &al2023.clone().with_aws(|aws| aws.ami_type = None),
                "m5.4xlarge"
            )
            .pods,
            234
        );

        let uncapped = offered(&MachineSpec::default(), "m5.4xlarge").memory;
        assert_eq!(offered(&al2023, "m5.4xlarge").memory, uncapped);
        assert_eq!(
            offered(&bottlerocket, "m5.4xlarge").memory - uncapped,
            11 * (234 - 110) * MIB
        );
    }

    #[test]
    fn a_managed_node_says_how_it_was_bought() {
        let label =
            |spec: &MachineSpec| shape_of(spec, &["m5.xlarge"]).labels.remove(CAPACITY_TYPE);
        let mut spec = MachineSpec {
            backend: "eks".into(),
            ..MachineSpec::default()
        };
        assert_eq!(label(&spec).unwrap(), "ON_DEMAND");
        assert_eq!(
            label(
                &spec
                    .clone()
                    .with_aws(|aws| aws.spot = Some(Default::default()))
            )
            .unwrap(),
            "SPOT"
        );
        spec.aws_mut().capacity_reservation.block = true;
        assert_eq!(label(&spec).unwrap(), "CAPACITY_BLOCK");
        assert_eq!(
            label(&MachineSpec {
                backend: "asg".into(),
                ..spec
            }),
            None
        );
    }

    #[test]
    fn efa_brings_its_devices_and_with_its_driver_huge_pages() {
        let plain = with_ami("AL2023_x86_64_NVIDIA");
        let offered = |spec: &MachineSpec, names: &[&str]| shape_of(spec, names).allocatable;
        let without = offered(&plain, &["p5.48xlarge"]);
        let spec = plain.with_aws(|aws| aws.efa = true);
        let with = offered(&spec, &["p5.48xlarge"]);
        assert_eq!(
            (without.get(EFA), with.get(EFA), with.get(HUGE_PAGES)),
            (0, 32, 10_256 * MIB)
        );
        assert_eq!(without.memory - with.memory, with.get(HUGE_PAGES));
        assert_eq!(offered(&spec, &["p5.48xlarge", "p4d.24xlarge"]).get(EFA), 4);
    }

    #[test]
    fn memory_and_disk_err_a_little_low() {
        let offered = shape_of(&MachineSpec::default(), &["m5.xlarge"]).allocatable;
        assert_eq!(offered.memory / MIB, 15_155 - 893 - 100);
        assert!((16 * GIB..17 * GIB).contains(&offered.ephemeral_storage));
        assert_eq!(
            shape_of(&MachineSpec::default(), &["t3.nano"])
                .allocatable
                .memory
                / MIB,
            74
        );
    }

    #[test]
    fn max_pods_sets_the_limit_and_the_reserved_memory() {
        let usual = shape_of(&MachineSpec::default(), &["m5.xlarge"]).allocatable;
        let dense = shape_of(
            &MachineSpec {
                backend: "asg".into(),
                ..MachineSpec::default()
            }
            .with_aws(|aws| aws.max_pods = Some(110)),
            &["m5.xlarge"],
        )
        .allocatable;
        assert_eq!(
            (dense.pods, usual.memory - dense.memory),
            (110, 11 * (110 - 58) * MIB)
        );
    }

    #[test]
    fn several_types_offer_the_least_of_each_resource() {
        let offered = |names| shape_of(&MachineSpec::default(), names).allocatable;
        let mixed = offered(&["g5.2xlarge", "r5.xlarge", "c5.2xlarge"]);
        assert_eq!(
            (mixed.cpu, mixed.memory),
            (offered(&["r5.xlarge"]).cpu, offered(&["c5.2xlarge"]).memory)
        );
        assert!(mixed.other.is_empty());
        assert_eq!(
            offered(&["g5.12xlarge", "g5.xlarge"]).get("nvidia.com/gpu"),
            1
        );
        assert_eq!(offered(&[]), Resources::default());
    }

    #[test]
    fn devices_count_only_where_the_image_drives_them() {
        let count =
            |ami, name, resource| shape_of(&with_ami(ami), &[name]).allocatable.get(resource);
        assert_eq!(
            count("AL2023_x86_64_NVIDIA", "g5.12xlarge", "nvidia.com/gpu"),
            4
        );
        assert_eq!(
            count("AL2023_x86_64_STANDARD", "g5.12xlarge", "nvidia.com/gpu"),
            0
        );
        assert_eq!(
            count(
                "AL2023_x86_64_NEURON",
                "inf2.24xlarge",
                "aws.amazon.com/neuron"
            ),
            6
        );
    }

    #[test]
    fn labels_follow_the_os_and_the_type() {
        let arm = shape_of(&MachineSpec::default(), &["m7g.large", "m6g.large"]).labels;
        let values = [names::OS, names::ARCH, names::INSTANCE_TYPE, names::REGION]
            .map(|key| arm[key].as_str());
        assert_eq!(
            (values, arm.len()),
            (["linux", "arm64", "m7g.large", "eu-west-1"], 4)
        );

        let windows = shape_of(&with_ami("WINDOWS_CORE_2022_x86_64"), &["m5.xlarge"]);
        assert_eq!(
            (&*windows.labels[names::OS], &*windows.labels[WINDOWS_BUILD]),
            ("windows", "10.0.20348")
        );
        assert_eq!(
            (
                windows.allocatable.pods,
                windows.allocatable.get(POD_ADDRESS)
            ),
            (14, 14)
        );

        let own = shape_of(
            &MachineSpec {
                backend: "asg".into(),
                ..MachineSpec::default()
            }
            .with_aws(|aws| {
                aws.os = Os::Windows;
                aws.max_pods = Some(110);
            }),
            &["m5.xlarge"],
        );
        assert_eq!(
            (&*own.labels[names::OS], own.allocatable.get(POD_ADDRESS)),
            ("windows", 110)
        );
    }

    #[test]
    fn the_kubelets_own_reservations_count() {
        let mut spec = MachineSpec {
            backend: "asg".into(),
            ..MachineSpec::default()
        };
        spec.aws_mut().kubelet.config.insert(
            "kubeReserved".into(),
            [("cpu", "1"), ("memory", "9Gi")].into_iter().collect(),
        );
        spec.aws_mut().kubelet.flags = [
            "--kube-reserved=memory=1Gi",
            "--system-reserved=cpu=100m",
            "--eviction-hard=memory.available<20%",
        ]
        .map(Into::into)
        .into();
        let offered = shape_of(&spec, &["m5.xlarge"]).allocatable;
        assert_eq!(
            (offered.cpu, offered.memory / MIB),
            (2900, 15_155 - 1024 - 3031)
        );
    }
}
