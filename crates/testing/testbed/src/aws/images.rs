//! The machine images that moto is started with.

use serde_json::{Value, json};

/// An operating system that EKS publishes images for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Family {
    Al2023 = 1,
    Al2,
    Bottlerocket,
    Windows,
}

/// An image that moto knows. Each comes in two releases, so that a test can upgrade.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Image {
    pub family: Family,
    pub arm: bool,
    pub newer: bool,
}

impl Image {
    /// The older x86-64 release of Amazon Linux 2023.
    pub const AL2023: Image = Image {
        family: Family::Al2023,
        arm: false,
        newer: false,
    };

    /// The later release of the same image.
    pub fn newer(self) -> Image {
        Image {
            newer: true,
            ..self
        }
    }

    /// The AMI id.
    pub fn id(self) -> String {
        format!(
            "ami-0123456789abcd{}{}{}",
            self.family as u8,
            u8::from(self.arm),
            u8::from(self.newer)
        )
    }

    /// The `releaseVersion` that EKS knows it by, at a Kubernetes version.
    pub fn release(self, version: &str) -> String {
        match self.family {
            Family::Al2023 | Family::Al2 => format!("{version}.0-{}", self.release_date()),
            Family::Bottlerocket => format!("1.5{}.0-0123abcd", u8::from(self.newer)),
            Family::Windows => format!("{version}-2025.1{}.01", 1 + u8::from(self.newer)),
        }
    }

    fn release_date(self) -> &'static str {
        if self.newer { "20251201" } else { "20251101" }
    }

    /// All images, in the format of `MOTO_AMIS_PATH`. They replace moto's own long list, which
    /// takes seconds to load.
    pub(super) fn catalogue() -> Value {
        let families = [
            Family::Al2023,
            Family::Al2,
            Family::Bottlerocket,
            Family::Windows,
        ];
        families
            .into_iter()
            .flat_map(|family| {
                [false, true].map(|arm| Image {
                    family,
                    arm,
                    newer: false,
                })
            })
            .filter(|image| !(image.arm && image.family == Family::Windows))
            .flat_map(|image| [image.describe(), image.newer().describe()])
            .collect()
    }

    fn describe(self) -> Value {
        let architecture = if self.arm { "arm64" } else { "x86_64" };
        let windows = self.family == Family::Windows;
        let name = match windows {
            true => format!(
                "Windows_Server-2022-English-Core-EKS_Optimized-{}",
                self.release("1.34")
            ),
            false => format!(
                "eks-node-{:?}-{architecture}-v{}",
                self.family,
                self.release_date()
            )
            .to_lowercase(),
        };
        json!({
            "ami_id": self.id(),
            "name": name,
            "owner_id": "602401143452",
            "public": true,
            "architecture": architecture,
            "platform": windows.then_some("windows"),
            "virtualization_type": "hvm",
            "root_device_type": "ebs",
            "root_device_name": if windows { "/dev/sda1" } else { "/dev/xvda" },
        })
    }
}
