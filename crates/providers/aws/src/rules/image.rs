//! Whether a pool's image suits its `os`, its instance types and its Kubernetes version.

use crate::catalog::{AMI_TYPES, AmiType, Arch, InstanceType, instance_type};
use crate::spec::Os;

use crate::pool::{AwsPool, Image};
use remuda_document::kubernetes::minor_version;
use remuda_document::problem::{Diagnostic, Problems};
use remuda_document::rule::blame;
use remuda_document::rule::word;
use remuda_document::shape::Item;

const LAST_MINOR_WITH_AL2: u16 = crate::catalog::LAST_WITH_AL2 as u16;

/// Checks a pool's image.
pub(super) fn check(pool: &AwsPool, problems: &mut Problems) {
    stated_os(pool, problems);
    architecture(pool, problems);
    amazon_linux_2(pool, problems);
    release(pool, problems);
}

fn release(pool: &AwsPool, problems: &mut Problems) {
    let Some(item) = pool
        .fields
        .get("releaseVersion")
        .filter(|_| pool.has_backend())
    else {
        return;
    };
    let Some(release) = item.as_text() else {
        return;
    };
    let (place, diagnostic) = match pool.image {
        Image::Unknown => return,
        Image::Own | Image::InTemplate => {
            let message = "`releaseVersion` picks an image of an `amiType`, and the pool has none";
            (
                blame(item, pool.fields.get("image")),
                Diagnostic::new(message, "remove it, or name an `amiType`"),
            )
        }
        Image::Stated(ami) | Image::Implied(ami) if !ami.is_release(release) => {
            let message = format!("`{release}` is no release of `{}`", ami.name);
            (
                &item.place,
                Diagnostic::new(
                    message,
                    format!("write it like `{}`", ami.release_example()),
                ),
            )
        }
        Image::Stated(ami) | Image::Implied(ami) => {
            let versions = ami
                .version_in(release)
                .zip(pool.fields.text("kubernetesVersion"));
            let Some((its, own)) = versions.filter(|(its, own)| its != own) else {
                return;
            };
            let message = format!("`{release}` is for Kubernetes {its}, and the pool runs {own}");
            (
                &item.place,
                Diagnostic::new(
                    message,
                    format!("name a release for {own}, or remove it for the newest"),
                ),
            )
        }
    };
    problems.error(place, diagnostic);
}

/// The plainest family with this OS for this architecture.
fn family(os: Os, arch: Arch) -> Option<&'static AmiType> {
    AMI_TYPES
        .iter()
        .find(|ami| ami.os == os && ami.arch == arch)
}

fn stated_os(pool: &AwsPool, problems: &mut Problems) {
    let (Some(ami), Some(item)) = (pool.ami_type(), pool.fields.get("os")) else {
        return;
    };
    let Some((name, os)) = item
        .as_text()
        .and_then(|name| Some((name, word::<Os>(name)?)))
    else {
        return;
    };
    if os == ami.os {
        return;
    }
    let wanted = family(os, ami.arch).map_or("an `amiType`".to_owned(), |ami| {
        format!("`amiType: {}`", ami.name)
    });
    let which = if matches!(pool.image, Image::Implied(_)) {
        "the default amiType"
    } else {
        "amiType"
    };
    let fix =
        format!("`os` describes an `image`; remove it, and write {wanted} if you want {name}");
    problems.error(
        &item.place,
        Diagnostic::new(
            format!("os `{name}` contradicts {which} `{}`", ami.name),
            fix,
        ),
    );
}

/// The first known instance type, unless the types disagree, which is reported elsewhere.
fn representative(fields: &Item) -> Option<(&'static InstanceType, &Item)> {
    let mut known = fields
        .texts("instanceTypes")
        .filter_map(|(name, item)| Some((instance_type(name)?, item)));
    known
        .next()
        .filter(|(first, _)| known.all(|(other, _)| other.arch == first.arch))
}

fn architecture(pool: &AwsPool, problems: &mut Problems) {
    let (Some((machine, item)), Some(os)) = (representative(pool.fields), pool.os()) else {
        return;
    };
    let (image, arch, stated) = match pool.image {
        Image::Stated(ami) => (
            format!("amiType `{}`", ami.name),
            ami.arch,
            pool.fields.get("amiType"),
        ),
        Image::Implied(ami) => (
            format!("the default amiType `{}`", ami.name),
            ami.arch,
            None,
        ),
        Image::Own | Image::InTemplate if os == Os::Windows => {
            ("Windows".to_owned(), Arch::Amd64, pool.fields.get("os"))
        }
        Image::Own | Image::InTemplate | Image::Unknown => return,
    };
    if machine.arch != arch {
        let other_image =
            family(os, machine.arch).map(|ami| format!("write `amiType: {}`, or ", ami.name));
        let fix = format!(
            "{}use {arch} instance types",
            other_image.unwrap_or_default()
        );
        let message = format!(
            "`{}` is {}, but {image} is for {arch}",
            machine.name, machine.arch
        );
        problems.error(blame(item, stated), Diagnostic::new(message, fix));
    }
}

fn amazon_linux_2(pool: &AwsPool, problems: &mut Problems) {
    let Some(version) = pool
        .fields
        .get("kubernetesVersion")
        .filter(|_| pool.os() == Some(Os::Al2))
    else {
        return;
    };
    let Some(minor) = version
        .as_text()
        .and_then(minor_version)
        .filter(|minor| *minor > LAST_MINOR_WITH_AL2)
    else {
        return;
    };
    let message = format!(
        "EKS has no Amazon Linux 2 image for Kubernetes 1.{minor}: the last is for 1.{LAST_MINOR_WITH_AL2}"
    );
    if let (Some(ami), Some(item)) = (pool.ami_type(), pool.fields.get("amiType")) {
        let successor = family(Os::Al2023, ami.arch).map_or("AL2023", |ami| ami.name);
        problems.error(
            blame(item, [version]),
            Diagnostic::new(message, format!("move to an amiType such as `{successor}`")),
        );
    } else if let Some(item) = pool.fields.get("os") {
        let fix = "check that `image` is one that you built for this version, or move to AL2023";
        problems.warning(blame(item, [version]), Diagnostic::new(message, fix));
    }
}
