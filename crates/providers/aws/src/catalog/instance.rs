//! The built-in table of instance types.

use std::fmt;
use std::sync::LazyLock;

const TABLE: &str = include_str!("../../data/instance-types.tsv");

/// A processor architecture.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Arch {
    Amd64,
    Arm64,
}

impl Arch {
    /// The value of the `kubernetes.io/arch` label.
    pub fn label(self) -> &'static str {
        match self {
            Arch::Amd64 => "amd64",
            Arch::Arm64 => "arm64",
        }
    }

    /// EC2's name for it.
    pub fn ec2_name(self) -> &'static str {
        match self {
            Arch::Amd64 => "x86_64",
            Arch::Arm64 => "arm64",
        }
    }

    /// Reads Kubernetes' name or EC2's.
    pub fn named(name: &str) -> Option<Arch> {
        [Arch::Amd64, Arch::Arm64]
            .into_iter()
            .find(|arch| arch.label() == name || arch.ec2_name() == name)
    }
}

/// As EC2 writes it.
impl fmt::Display for Arch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.ec2_name())
    }
}

/// What matters about an instance type to a node.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct InstanceType {
    pub name: String,
    pub arch: Arch,
    pub vcpus: u32,
    pub memory_mib: u32,
    /// Network interfaces on the default network card.
    pub interfaces: u32,
    /// IPv4 addresses.
    pub addresses_per_interface: u32,
    pub nvidia_gpus: u32,
    pub amd_gpus: u32,
    /// Inferentia and Trainium chips.
    pub neuron_devices: u32,
    pub network_cards: u32,
    /// Elastic Fabric Adapters. A card takes one at most.
    pub efa_interfaces: u32,
}

/// Every built-in instance type, sorted by name. AWS may have newer ones.
pub fn instance_types() -> &'static [InstanceType] {
    static TYPES: LazyLock<Vec<InstanceType>> =
        LazyLock::new(|| rows().filter_map(parse).collect());
    &TYPES
}

/// The built-in instance type of this name.
pub fn instance_type(name: &str) -> Option<&'static InstanceType> {
    let types = instance_types();
    types.get(
        types
            .binary_search_by(|each| each.name.as_str().cmp(name))
            .ok()?,
    )
}

fn rows() -> impl Iterator<Item = &'static str> {
    TABLE.lines().filter(|line| !line.starts_with('#'))
}

fn parse(row: &str) -> Option<InstanceType> {
    let mut columns = row.split('\t');
    let name = columns.next()?.to_owned();
    let arch = Arch::named(columns.next()?)?;
    let mut number = || columns.next()?.parse().ok();
    Some(InstanceType {
        name,
        arch,
        vcpus: number()?,
        memory_mib: number()?,
        interfaces: number()?,
        addresses_per_interface: number()?,
        nvidia_gpus: number()?,
        amd_gpus: number()?,
        neuron_devices: number()?,
        network_cards: number()?,
        efa_interfaces: number()?,
    })
}

/// The architecture of a type that the table lacks. Graviton families have a `g` after their generation.
pub fn likely_arch(instance_type: &str) -> Arch {
    let options = instance_type.trim_start_matches(|c: char| c.is_ascii_alphabetic());
    if options
        .trim_start_matches(|c: char| c.is_ascii_digit())
        .starts_with('g')
    {
        Arch::Arm64
    } else {
        Arch::Amd64
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_row_is_read_and_found_again() {
        assert_eq!(instance_types().len(), rows().count());
        for each in instance_types() {
            assert_eq!(instance_type(&each.name), Some(each));
            assert!(
                each.vcpus > 0 && each.memory_mib > 0 && each.interfaces > 0,
                "{each:?}"
            );
        }
    }

    #[test]
    fn known_types_have_their_published_sizes() {
        let facts = |name| {
            instance_type(name).map(|instance_type| {
                (
                    instance_type.arch,
                    instance_type.vcpus,
                    instance_type.memory_mib,
                    instance_type.nvidia_gpus,
                )
            })
        };
        assert_eq!(facts("m6i.xlarge"), Some((Arch::Amd64, 4, 16 << 10, 0)));
        assert_eq!(facts("c7g.2xlarge"), Some((Arch::Arm64, 8, 16 << 10, 0)));
        assert_eq!(facts("g5.12xlarge"), Some((Arch::Amd64, 48, 192 << 10, 4)));
        assert_eq!(facts("m6i.huge"), None);
    }
}
