//! EKS's names for its images, and where their ids are published.

use remuda_core::fleet::Os;

use crate::Arch::{self, Amd64, Arm64};

/// One of the image families that EKS publishes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct AmiType {
    pub name: &'static str,
    pub os: Os,
    pub arch: Arch,
    /// The part of the SSM parameter's name that sets it apart within its OS.
    variant: &'static str,
}

const fn ami(name: &'static str, os: Os, arch: Arch, variant: &'static str) -> AmiType {
    AmiType { name, os, arch, variant }
}

/// Every `amiType` that names an image.
pub const AMI_TYPES: &[AmiType] = &[
    ami("AL2023_x86_64_STANDARD", Os::Al2023, Amd64, "standard"),
    ami("AL2023_x86_64_NVIDIA", Os::Al2023, Amd64, "nvidia"),
    ami("AL2023_x86_64_NEURON", Os::Al2023, Amd64, "neuron"),
    ami("AL2023_ARM_64_STANDARD", Os::Al2023, Arm64, "standard"),
    ami("AL2023_ARM_64_NVIDIA", Os::Al2023, Arm64, "nvidia"),
    ami("BOTTLEROCKET_x86_64", Os::Bottlerocket, Amd64, ""),
    ami("BOTTLEROCKET_x86_64_FIPS", Os::Bottlerocket, Amd64, "-fips"),
    ami("BOTTLEROCKET_x86_64_NVIDIA", Os::Bottlerocket, Amd64, "-nvidia"),
    ami("BOTTLEROCKET_x86_64_NVIDIA_FIPS", Os::Bottlerocket, Amd64, "-nvidia-fips"),
    ami("BOTTLEROCKET_ARM_64", Os::Bottlerocket, Arm64, ""),
    ami("BOTTLEROCKET_ARM_64_FIPS", Os::Bottlerocket, Arm64, "-fips"),
    ami("BOTTLEROCKET_ARM_64_NVIDIA", Os::Bottlerocket, Arm64, "-nvidia"),
    ami("BOTTLEROCKET_ARM_64_NVIDIA_FIPS", Os::Bottlerocket, Arm64, "-nvidia-fips"),
    ami("WINDOWS_CORE_2019_x86_64", Os::Windows, Amd64, "2019-English-Core"),
    ami("WINDOWS_FULL_2019_x86_64", Os::Windows, Amd64, "2019-English-Full"),
    ami("WINDOWS_CORE_2022_x86_64", Os::Windows, Amd64, "2022-English-Core"),
    ami("WINDOWS_FULL_2022_x86_64", Os::Windows, Amd64, "2022-English-Full"),
    ami("WINDOWS_CORE_2025_x86_64", Os::Windows, Amd64, "2025-English-Core"),
    ami("WINDOWS_FULL_2025_x86_64", Os::Windows, Amd64, "2025-English-Full"),
    ami("AL2_x86_64", Os::Al2, Amd64, ""),
    ami("AL2_x86_64_GPU", Os::Al2, Amd64, "-gpu"),
    ami("AL2_ARM_64", Os::Al2, Arm64, "-arm64"),
];

/// The AMI type of exactly this name.
pub fn ami_type(name: &str) -> Option<&'static AmiType> {
    AMI_TYPES.iter().find(|each| each.name == name)
}

/// The build of the Windows release that an image's name or description mentions, if it mentions just one.
pub fn windows_build_in(text: &str) -> Option<&'static str> {
    const BUILDS: [(&str, &str); 3] = [("2019", "10.0.17763"), ("2022", "10.0.20348"), ("2025", "10.0.26100")];
    // A year that starts a date, as in 2025.03.12, is when the image was made.
    let is_release = |at: usize| {
        let ends_a_number = text[..at].ends_with(|c: char| c.is_ascii_digit());
        let rest = text[at + 4..].trim_start_matches(['.', '-', '_', '/']).as_bytes();
        let starts_a_date = matches!(rest, [b'0' | b'1', b'0'..=b'9', ..]);
        !ends_a_number && !starts_a_date && !text[at + 4..].starts_with(|c: char| c.is_ascii_digit())
    };
    let mut named = BUILDS.iter().filter(|(year, _)| text.match_indices(year).any(|(at, _)| is_release(at)));
    named.next().filter(|_| named.next().is_none()).map(|(_, build)| *build)
}

impl AmiType {
    /// The SSM parameter that holds the newest image's id for a Kubernetes version such as `1.34`.
    pub fn ssm_parameter(&self, version: &str) -> String {
        let (arch, variant) = (self.arch, self.variant);
        let path = match self.os {
            Os::Al2023 => format!("eks/optimized-ami/{version}/amazon-linux-2023/{arch}/{variant}/recommended"),
            Os::Al2 => format!("eks/optimized-ami/{version}/amazon-linux-2{variant}/recommended"),
            Os::Bottlerocket => format!("bottlerocket/aws-k8s-{version}{variant}/{arch}/latest"),
            Os::Windows => format!("ami-windows-latest/Windows_Server-{variant}-EKS_Optimized-{version}"),
        };
        format!("/aws/service/{path}/image_id")
    }

    /// The value of its nodes' `node.kubernetes.io/windows-build` label.
    pub fn windows_build(&self) -> Option<&'static str> {
        windows_build_in(self.variant)
    }

    /// Whether it has NVIDIA's driver.
    pub fn drives_nvidia(&self) -> bool {
        self.variant.contains("nvidia") || self.variant == "-gpu"
    }

    /// Whether it has the Neuron driver.
    pub fn drives_neuron(&self) -> bool {
        matches!(self.variant, "neuron" | "-gpu") || (self.os == Os::Bottlerocket && !self.drives_nvidia())
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn an_images_name_tells_its_windows_build() {
        for (name, build) in [
            ("Windows_Server-2022-English-Core-EKS_Optimized-1.34-2025.11.15", Some("10.0.20348")),
            ("golden-win2019-20250301", Some("10.0.17763")),
            ("windows-2025-1.34", Some("10.0.26100")),
            ("golden-2025-03-01", None),
            ("from-2019-to-2022", None),
        ] {
            assert_eq!(windows_build_in(name), build, "{name}");
        }
    }

    #[test]
    fn each_family_has_its_own_parameter() {
        for (name, path) in [
            ("AL2023_ARM_64_NVIDIA", "eks/optimized-ami/1.32/amazon-linux-2023/arm64/nvidia/recommended"),
            ("AL2_x86_64_GPU", "eks/optimized-ami/1.32/amazon-linux-2-gpu/recommended"),
            ("BOTTLEROCKET_x86_64_FIPS", "bottlerocket/aws-k8s-1.32-fips/x86_64/latest"),
            ("WINDOWS_CORE_2022_x86_64", "ami-windows-latest/Windows_Server-2022-English-Core-EKS_Optimized-1.32"),
        ] {
            assert_eq!(ami_type(name).unwrap().ssm_parameter("1.32"), format!("/aws/service/{path}/image_id"));
        }
        let distinct: BTreeSet<_> = AMI_TYPES.iter().map(|each| each.ssm_parameter("1.32")).collect();
        assert_eq!(distinct.len(), AMI_TYPES.len());
        assert_eq!(ami_type("CUSTOM"), None);
    }
}
