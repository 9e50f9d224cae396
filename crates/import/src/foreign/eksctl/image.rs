//! A node group's `ami` and `amiFamily`.

use remuda_aws::catalog::{AMI_TYPES, AmiType, Arch, instance_type};
use remuda_aws::spec::Os;

use super::group::EksctlGroup;
use remuda_aws::catalog::likely_arch;
use remuda_document::problem::quoted;
use remuda_document::yaml::{Content, Node};

const DEFAULT_FAMILY: &str = "AmazonLinux2023";

/// An image family of eksctl's.
#[derive(Clone, Copy)]
pub(super) struct Family {
    pub os: Os,
    /// What the names of its AMI types hold. `None` if EKS publishes none.
    mark: Option<&'static str>,
    fips: bool,
}

fn family(name: &str) -> Option<Family> {
    let name = name.to_ascii_lowercase();
    let (os, mark) = match name.as_str() {
        "amazonlinux2023" => (Os::Al2023, Some("AL2023_")),
        "amazonlinux2" => (Os::Al2, Some("AL2_")),
        "bottlerocket" | "bottlerocketfips" => (Os::Bottlerocket, Some("BOTTLEROCKET_")),
        "windowsserver2019corecontainer" => (Os::Windows, Some("CORE_2019")),
        "windowsserver2019fullcontainer" => (Os::Windows, Some("FULL_2019")),
        "windowsserver2022corecontainer" => (Os::Windows, Some("CORE_2022")),
        "windowsserver2022fullcontainer" => (Os::Windows, Some("FULL_2022")),
        "windowsserver2025corecontainer" => (Os::Windows, Some("CORE_2025")),
        "windowsserver2025fullcontainer" => (Os::Windows, Some("FULL_2025")),
        _ if name.starts_with("windows") => (Os::Windows, None),
        // Canonical's images join through a bootstrap script like AL2's.
        _ if name.starts_with("ubuntu") => (Os::Al2, None),
        _ => return None,
    };
    Some(Family {
        os,
        mark,
        fips: name.ends_with("fips"),
    })
}

impl EksctlGroup<'_> {
    /// Sets `amiType`, or `image` and `os`. The pool has its instance types already.
    pub(super) fn image(&self, pool: &mut Node) -> Family {
        let stated = self.fields.take("amiFamily");
        let name = stated
            .as_ref()
            .map_or(Some(DEFAULT_FAMILY), |cursor| cursor.text());
        let at = stated.as_ref().unwrap_or(&self.fields);
        let Some(family) = name.and_then(family) else {
            let fix = "use one such as `AmazonLinux2023`, `Bottlerocket` or `WindowsServer2022CoreContainer`";
            let message = format!("unknown amiFamily {}", quoted(name.unwrap_or_default()));
            pool.set("amiType", at.lacks("AMI type", message, fix));
            return Family {
                os: Os::default(),
                mark: None,
                fips: false,
            };
        };
        // The other words ask eksctl to look the image up, as an `amiType` does.
        let own = if self.has_template() {
            None
        } else {
            self.fields.take_text("ami")
        };
        let own = own.filter(|ami| !matches!(ami.as_text(), Some("auto" | "auto-ssm" | "static")));
        let os = Node {
            span: at.node.span,
            ..Node::of_json(&serde_json::json!(family.os))
        };
        match (own, ami_type(family, pool)) {
            (Some(image), _) => {
                pool.set("image", image);
                pool.set("os", os);
            }
            (None, Some(ami)) if stated.is_some() || !self.has_template() => {
                pool.set("amiType", Node::text(at.node.span, ami.name));
                pool.set("releaseVersion", self.release(ami));
            }
            (None, _) if self.has_template() => {
                pool.set("os", os);
                let message = "the launch template is assumed to name the image, since `amiFamily` names none of EKS's";
                let fix = "if it names no image, add `amiFamily: AmazonLinux2023`, or the family that the group runs";
                self.fields
                    .peek("launchTemplate")
                    .as_ref()
                    .unwrap_or(at)
                    .warn(message, fix);
            }
            (None, _) => {
                let message = format!(
                    "EKS publishes no {} image for this group",
                    quoted(name.unwrap_or_default())
                );
                pool.set(
                    "image",
                    at.lacks(
                        "AMI id",
                        message,
                        "add `ami`, with the id of the image to run",
                    ),
                );
                pool.set("os", os);
            }
        }
        family
    }

    /// A file keeps the release that its group was created with, while its version or the cluster's moves on.
    fn release(&self, ami: &AmiType) -> Option<Node> {
        let release = self
            .fields
            .peek("releaseVersion")
            .filter(|_| self.managed)?;
        let text = release.text().filter(|text| ami.is_release(text))?;
        let version = self
            .config
            .peek("metadata.version")
            .and_then(|cursor| cursor.text());
        let is_current = ami
            .version_in(text)
            .is_none_or(|its| Some(its.as_str()) == version);
        is_current.then(|| self.fields.take_text("releaseVersion"))?
    }
}

pub(super) fn instance_types(pool: &Node) -> Vec<&str> {
    match pool
        .entry("instanceTypes")
        .map(|entry| &entry.value.content)
    {
        Some(Content::List(items)) => items.iter().filter_map(Node::as_text).collect(),
        _ => Vec::new(),
    }
}

/// The family's image for the pool's architecture, with the drivers for its accelerators if there is one.
fn ami_type(family: Family, pool: &Node) -> Option<&'static AmiType> {
    let names = instance_types(pool);
    let known: Vec<_> = names
        .iter()
        .filter_map(|name| instance_type(name))
        .collect();
    let arch = known
        .first()
        .map(|instance_type| instance_type.arch)
        .or(names.first().map(|name| likely_arch(name)))
        .unwrap_or(Arch::Amd64);
    let nvidia = known
        .iter()
        .any(|instance_type| instance_type.nvidia_gpus > 0);
    let neuron = known
        .iter()
        .any(|instance_type| instance_type.neuron_devices > 0);
    let mark = family.mark?;
    let members = AMI_TYPES
        .iter()
        .filter(|ami| ami.name.contains(mark) && ami.name.ends_with("FIPS") == family.fips);
    // Of several that are as good, the first is the plainest.
    members.min_by_key(|ami| {
        (
            ami.arch != arch,
            nvidia && !ami.drives_nvidia(),
            neuron && !ami.drives_neuron(),
        )
    })
}
