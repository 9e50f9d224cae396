//! Whether EC2 can launch a generation's machines: their types in each zone, their image, and their disks' key.

use remuda_aws::spec::OnAws;
use remuda_model::cloud::Launch;
use remuda_provider::Fault;

use crate::cache::ImageStatus;
use crate::ec2;
use crate::fault::Called;
use crate::finding::{About, Finding};
use crate::look_up::types::zones_offering;
use crate::session::Session;

/// How EC2 names the key that every account has, and that anyone in it may use.
const AWS_KEY: &str = "alias/aws/ebs";

/// For a pool that is about to launch machines.
pub(crate) async fn check(session: &Session, launch: &Launch) -> Vec<Finding> {
    let about = |what: &str| About::pool(&launch.pool, format!("{what} of pool {}", launch.pool));
    let types = about("instance types");
    let disks = about("disks");
    let offered = check_zones(session, launch, &types).await;
    let key = check_key(session, launch, &disks).await;
    let offered = offered
        .unwrap_or_else(|fault| Some(types.unverified("whether each zone has them", &fault)));
    let key = key.unwrap_or_else(|fault| {
        Some(disks.unverified("which key the account encrypts them with", &fault))
    });
    offered.into_iter().chain(key).collect()
}

/// `is_needed` says that the plan writes a launch template with the image, or launches from one.
pub(crate) fn check_image(
    launch: &Launch,
    status: ImageStatus,
    is_needed: bool,
) -> Option<Finding> {
    let about = About {
        matters_now: is_needed,
        ..About::pool(&launch.pool, format!("image of pool {}", launch.pool))
    };
    let message = status.sentence(&launch.generation.pins.image)?;
    let finding = if status == ImageStatus::Gone {
        about.blocks(message)
    } else {
        about.warns(message)
    };
    Some(
        finding.with_command(match launch.generation.spec.aws().image {
            Some(_) => "# set image to a newer one".to_owned(),
            None => "# apply with --update-images".to_owned(),
        }),
    )
}

async fn check_zones(
    session: &Session,
    launch: &Launch,
    about: &About,
) -> Result<Option<Finding>, Fault> {
    let types = &launch.generation.spec.aws().instance_types;
    let Some(offering) = zones_offering(&session.aws, types).await? else {
        return Ok(None);
    };
    let lacking = Vec::from_iter(
        launch
            .settings
            .zones
            .iter()
            .filter(|zone| !offering.contains(*zone))
            .map(String::as_str),
    );
    Ok((!lacking.is_empty()).then(|| {
        let offering = Vec::from_iter(offering).join(", ");
        let message = format!(
            "EC2 has no {} in {}.",
            types.join(" or "),
            lacking.join(", ")
        );
        about.blocks(message).with_command(format!(
            "# add a type to instanceTypes, or choose zones from [{offering}]"
        ))
    }))
}

/// A launch with a key that may not be used succeeds, and its machine ends at once.
async fn check_key(
    session: &Session,
    launch: &Launch,
    about: &About,
) -> Result<Option<Finding>, Fault> {
    let spec = &launch.generation.spec;
    let name = &launch.generation.name;
    let mut disks = spec
        .aws()
        .volumes
        .iter()
        .map(|volume| &volume.disk)
        .chain([&spec.aws().disk]);
    let has_launched = launch
        .succession
        .predecessors
        .iter()
        .any(|predecessor| predecessor.generation.as_ref() == Some(name));
    if has_launched
        || spec.aws().launch_template.is_some()
        || !disks.any(|disk| disk.encrypted && disk.kms_key.is_none())
    {
        return Ok(None);
    }
    let reply = session
        .aws
        .ec2
        .get_ebs_default_kms_key_id()
        .send()
        .await
        .called("ec2:GetEbsDefaultKmsKeyId")?;
    Ok(reply.kms_key_id().filter(|key| !key.is_empty() && !key.ends_with(AWS_KEY)).map(|key| {
        let (user, fix) = match spec.backend == ec2::NAME {
            true => ("remuda's own role", format!("# set disk.kmsKey: {key}, and attach `remuda render iam` again")),
            false => ("Auto Scaling's service-linked role", format!("aws kms get-key-policy --key-id {key}")),
        };
        about
            .warns(format!("The account encrypts them with {key}. Machines end at once unless {user} may use it."))
            .with_command(fix)
    }))
}
