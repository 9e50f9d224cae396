//! The image of a release that a pool has chosen.

use remuda_aws::catalog::{AmiType, Published};
use remuda_provider::Fault;

use super::parameter;
use crate::account::Account;
use crate::fault::Called;
use crate::instances::filter;

/// Its id, if AWS publishes it. It is an error if the release is for another Kubernetes version.
pub(crate) async fn find(
    aws: &Account,
    ami: &AmiType,
    version: &str,
    release: &str,
) -> Result<Option<String>, Fault> {
    if let Some(its) = ami.version_in(release).filter(|its| its != version) {
        return Err(Fault::Fatal(format!(
            "release {release} is for Kubernetes {its}, not {version}; change releaseVersion, or set kubernetesVersion"
        )));
    }
    match ami.release_at(version, release) {
        Published::Parameter(name) => parameter(aws, &name).await,
        Published::Named(name) => {
            // Anyone can publish an image of that name.
            let call = aws
                .ec2
                .describe_images()
                .owners("amazon")
                .include_deprecated(true);
            let reply = call
                .filters(filter("name", [name]))
                .send()
                .await
                .called("ec2:DescribeImages")?;
            Ok(reply
                .images
                .into_iter()
                .flatten()
                .find_map(|image| image.image_id))
        }
    }
}

/// The same, where there must be one.
pub(crate) async fn resolve(
    aws: &Account,
    ami: &AmiType,
    version: &str,
    release: &str,
) -> Result<String, Fault> {
    find(aws, ami, version, release).await?.ok_or_else(|| {
        Fault::Fatal(format!(
            "AWS publishes no release {release} of {} for Kubernetes {version} in {}; check releaseVersion",
            ami.name, aws.region
        ))
    })
}
