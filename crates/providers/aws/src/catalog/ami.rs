//! EKS's names for its images, and where their ids are published.

use crate::spec::Os;

use crate::catalog::Arch::{self, Amd64, Arm64};

/// The last minor version that an Amazon Linux 2 image is published for.
pub const LAST_WITH_AL2: u32 = 32;

/// One of the image families that EKS publishes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct AmiType {
    pub name: &'static str,
    pub os: Os,
    pub arch: Arch,
    /// The part of the SSM parameter's name that sets it apart within its OS.
    variant: &'static str,
}

/// How to find an image.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Published {
    /// An SSM parameter holds its id.
    Parameter(String),
    /// It is Amazon's image of this name.
    Named(String),
}

const fn ami(name: &'static str, os: Os, arch: Arch, variant: &'static str) -> AmiType {
    AmiType {
        name,
        os,
        arch,
        variant,
    }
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
    ami(
        "BOTTLEROCKET_x86_64_NVIDIA",
        Os::Bottlerocket,
        Amd64,
        "-nvidia",
    ),
    ami(
        "BOTTLEROCKET_x86_64_NVIDIA_FIPS",
        Os::Bottlerocket,
        Amd64,
        "-nvidia-fips",
    ),
    ami("BOTTLEROCKET_ARM_64", Os::Bottlerocket, Arm64, ""),
    ami("BOTTLEROCKET_ARM_64_FIPS", Os::Bottlerocket, Arm64, "-fips"),
    ami(
        "BOTTLEROCKET_ARM_64_NVIDIA",
        Os::Bottlerocket,
        Arm64,
        "-nvidia",
    ),
    ami(
        "BOTTLEROCKET_ARM_64_NVIDIA_FIPS",
        Os::Bottlerocket,
        Arm64,
        "-nvidia-fips",
    ),
    ami(
        "WINDOWS_CORE_2019_x86_64",
        Os::Windows,
        Amd64,
        "2019-English-Core",
    ),
    ami(
        "WINDOWS_FULL_2019_x86_64",
        Os::Windows,
        Amd64,
        "2019-English-Full",
    ),
    ami(
        "WINDOWS_CORE_2022_x86_64",
        Os::Windows,
        Amd64,
        "2022-English-Core",
    ),
    ami(
        "WINDOWS_FULL_2022_x86_64",
        Os::Windows,
        Amd64,
        "2022-English-Full",
    ),
    ami(
        "WINDOWS_CORE_2025_x86_64",
        Os::Windows,
        Amd64,
        "2025-English-Core",
    ),
    ami(
        "WINDOWS_FULL_2025_x86_64",
        Os::Windows,
        Amd64,
        "2025-English-Full",
    ),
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
    const BUILDS: [(&str, &str); 3] = [
        ("2019", "10.0.17763"),
        ("2022", "10.0.20348"),
        ("2025", "10.0.26100"),
    ];
    // A year that starts a date, as in 2025.03.12, is when the image was made.
    let is_release = |at: usize| {
        let ends_a_number = text[..at].ends_with(|c: char| c.is_ascii_digit());
        let rest = text[at + 4..]
            .trim_start_matches(['.', '-', '_', '/'])
            .as_bytes();
        let starts_a_date = matches!(rest, [b'0' | b'1', b'0'..=b'9', ..]);
        !ends_a_number
            && !starts_a_date
            && !text[at + 4..].starts_with(|c: char| c.is_ascii_digit())
    };
    let mut named = BUILDS
        .iter()
        .filter(|(year, _)| text.match_indices(year).any(|(at, _)| is_release(at)));
    named
        .next()
        .filter(|_| named.next().is_none())
        .map(|(_, build)| *build)
}

impl AmiType {
    /// The SSM parameter that holds the newest image's id for a Kubernetes version such as `1.34`.
    pub fn ssm_parameter(&self, version: &str) -> String {
        self.parameter_in(
            version,
            if self.os == Os::Bottlerocket {
                "latest"
            } else {
                "recommended"
            },
        )
    }

    /// Where the image of one release is published.
    pub fn release_at(&self, version: &str, release: &str) -> Published {
        let arch = self.arch;
        let variant = self.variant;
        let build = release.rsplit('-').next().unwrap_or(release);
        let folder = match self.os {
            Os::Al2023 => format!("amazon-eks-node-al2023-{arch}-{variant}-{version}-v{build}"),
            Os::Al2 => format!("amazon-eks{variant}-node-{version}-v{build}"),
            Os::Bottlerocket => release.to_owned(),
            Os::Windows => {
                return Published::Named(format!(
                    "Windows_Server-{variant}-EKS_Optimized-{release}"
                ));
            }
        };
        Published::Parameter(self.parameter_in(version, &folder))
    }

    /// What one of its releases looks like.
    pub(crate) fn release_example(&self) -> &'static str {
        match self.os {
            Os::Al2023 | Os::Al2 => "1.34.1-20251101",
            Os::Bottlerocket => "1.50.0-0123abcd",
            Os::Windows => "1.34-2025.11.11",
        }
    }

    /// Whether a text has the form of its releases.
    pub fn is_release(&self, text: &str) -> bool {
        let parts = |text: &str| {
            let (version, build) = text.split_once('-')?;
            let is_numbers = version.split('.').all(|part| part.parse::<u32>().is_ok());
            let is_hash = |c: char| self.os == Os::Bottlerocket && c.is_ascii_hexdigit();
            let is_build = build
                .chars()
                .all(|c| c.is_ascii_digit() || c == '.' || is_hash(c));
            (is_numbers && is_build).then(|| (version.split('.').count(), build.len()))
        };
        parts(text) == parts(self.release_example())
    }

    /// The Kubernetes version that a release is for. Bottlerocket's are for several.
    pub fn version_in(&self, release: &str) -> Option<String> {
        let numbers = Vec::from_iter(release.split(['.', '-']).take(2));
        (self.os != Os::Bottlerocket).then(|| numbers.join("."))
    }

    fn parameter_in(&self, version: &str, folder: &str) -> String {
        let arch = self.arch;
        let variant = self.variant;
        let path = match self.os {
            Os::Al2023 => {
                format!("eks/optimized-ami/{version}/amazon-linux-2023/{arch}/{variant}/{folder}")
            }
            Os::Al2 => format!("eks/optimized-ami/{version}/amazon-linux-2{variant}/{folder}"),
            Os::Bottlerocket => format!("bottlerocket/aws-k8s-{version}{variant}/{arch}/{folder}"),
            Os::Windows => {
                format!("ami-windows-latest/Windows_Server-{variant}-EKS_Optimized-{version}")
            }
        };
        format!("/aws/service/{path}/image_id")
    }

    /// The value of its nodes' `node.kubernetes.io/windows-build` label.
    pub(crate) fn windows_build(&self) -> Option<&'static str> {
        windows_build_in(self.variant)
    }

    /// Whether it has NVIDIA's driver.
    pub fn drives_nvidia(&self) -> bool {
        self.variant.contains("nvidia") || self.variant == "-gpu"
    }

    /// Whether it has the Neuron driver.
    pub fn drives_neuron(&self) -> bool {
        matches!(self.variant, "neuron" | "-gpu")
            || (self.os == Os::Bottlerocket && !self.drives_nvidia())
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn an_images_name_tells_its_windows_build() {
        for (name, build) in [
            (
                "Windows_Server-2022-English-Core-EKS_Optimized-1.34-2025.11.15",
                Some("10.0.20348"),
            ),
            ("golden-win2019-20250301", Some("10.0.17763")),
            ("windows-2025-1.34", Some("10.0.26100")),
            ("golden-2025-03-01", None),
            ("from-2019-to-2022", None),
        ] {
            assert_eq!(windows_build_in(name), build, "{name}");
        }
    }

    #[test]
    fn a_release_is_found_by_its_parameter_or_its_name() {
        for (name, release, folder) in [
            (
                "AL2023_x86_64_STANDARD",
                "1.29.3-20240605",
                "eks/optimized-ami/1.29/amazon-linux-2023/x86_64/standard/amazon-eks-node-al2023-x86_64-standard-1.29-v20240605",
            ),
            (
                "AL2_x86_64",
                "1.29.0-20240117",
                "eks/optimized-ami/1.29/amazon-linux-2/amazon-eks-node-1.29-v20240117",
            ),
            (
                "BOTTLEROCKET_x86_64_NVIDIA",
                "1.20.1-7c3e9198",
                "bottlerocket/aws-k8s-1.29-nvidia/x86_64/1.20.1-7c3e9198",
            ),
        ] {
            let ami = ami_type(name).unwrap();
            assert!(
                ami.is_release(release)
                    && !ami.is_release("1.29-2024.06.17")
                    && !ami.is_release("latest")
            );
            assert_eq!(
                ami.release_at("1.29", release),
                Published::Parameter(format!("/aws/service/{folder}/image_id"))
            );
        }
        let name = "Windows_Server-2022-English-Core-EKS_Optimized-1.29-2024.06.17".to_owned();
        let windows = ami_type("WINDOWS_CORE_2022_x86_64").unwrap();
        assert_eq!(
            windows.release_at("1.29", "1.29-2024.06.17"),
            Published::Named(name)
        );
    }

    #[test]
    fn each_family_has_its_own_parameter() {
        for (name, path) in [
            (
                "AL2023_ARM_64_NVIDIA",
                "eks/optimized-ami/1.32/amazon-linux-2023/arm64/nvidia/recommended",
            ),
            (
                "AL2_x86_64_GPU",
                "eks/optimized-ami/1.32/amazon-linux-2-gpu/recommended",
            ),
            (
                "BOTTLEROCKET_x86_64_FIPS",
                "bottlerocket/aws-k8s-1.32-fips/x86_64/latest",
            ),
            (
                "WINDOWS_CORE_2022_x86_64",
                "ami-windows-latest/Windows_Server-2022-English-Core-EKS_Optimized-1.32",
            ),
        ] {
            assert_eq!(
                ami_type(name).unwrap().ssm_parameter("1.32"),
                format!("/aws/service/{path}/image_id")
            );
        }
        let distinct: BTreeSet<_> = AMI_TYPES
            .iter()
            .map(|each| each.ssm_parameter("1.32"))
            .collect();
        assert_eq!(distinct.len(), AMI_TYPES.len());
        assert_eq!(ami_type("CUSTOM"), None);
    }
}
