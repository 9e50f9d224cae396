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
    pub const AL2023: Image = Image { family: Family::Al2023, arm: false, newer: false };

    /// The later release of the same image.
    pub fn newer(self) -> Image {
        Image { newer: true, ..self }
    }

    /// The AMI id.
    pub fn id(self) -> String {
        format!("ami-0123456789abcd{}{}{}", self.family as u8, u8::from(self.arm), u8::from(self.newer))
    }

    pub(super) fn release_date(self) -> &'static str {
        if self.newer { "20251201" } else { "20251101" }
    }

    /// All images, in the format of `MOTO_AMIS_PATH`. They replace moto's own long list, which
    /// takes seconds to load.
    pub(super) fn catalogue() -> Value {
        let families = [Family::Al2023, Family::Al2, Family::Bottlerocket, Family::Windows];
        families
            .into_iter()
            .flat_map(|family| [false, true].map(|arm| Image { family, arm, newer: false }))
            .filter(|image| !(image.arm && image.family == Family::Windows))
            .flat_map(|image| [image.describe(), image.newer().describe()])
            .collect()
    }

    fn describe(self) -> Value {
        let architecture = if self.arm { "arm64" } else { "x86_64" };
        let windows = self.family == Family::Windows;
        let name = format!("eks-node-{:?}-{architecture}-v{}", self.family, self.release_date());
        json!({
            "ami_id": self.id(),
            "name": name.to_lowercase(),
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
