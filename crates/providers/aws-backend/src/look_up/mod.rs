//! Finds what a new generation would pin, and refuses a spec that could never launch. It only reads.

pub(crate) mod types;

use remuda_aws::spec::{OnAws, Os};
use remuda_model::cloud::LookUp;
use remuda_model::fleet::MachineSpec;
use remuda_model::generation::Pins;
use remuda_provider::Fault;

use crate::account::Account;
use crate::bootstrap::UserDataForm;
use crate::fault::Called;
use crate::image::{self, Ami};
use crate::instances::filter;
use crate::network::choose;
use crate::profile::Profile;
use crate::session::Session;
use crate::template::user_data;

/// Looks up a spec whose machines remuda launches itself.
pub(crate) async fn look_up(
    session: &Session,
    spec: &MachineSpec,
    zones: &[String],
) -> Result<LookUp, Fault> {
    if spec.aws().launch_template.is_some() {
        return Err(Fault::Fatal(
            "only backend eks takes a launchTemplate; set `backend: eks`".to_owned(),
        ));
    }
    if !spec.aws().bootstrap.is_legible() {
        user_data::earlier(session, spec, UserDataForm::Whole).await?;
    }
    let image = Ami::describe(&session.aws, &image::resolve(session, spec).await?).await?;
    let mut found = with_image(session, spec, zones, image).await?;
    if let Profile::Made { role } = Profile::choose(session, spec).await?
        && !spec.aws().create_role
    {
        found.notes.push(format!(
            "role {role} has no instance profile that the pool can rely on, so remuda keeps one"
        ));
    }
    Ok(found)
}

/// Looks up a spec's instance types and network, and checks them against its image.
pub(crate) async fn with_image(
    session: &Session,
    spec: &MachineSpec,
    zones: &[String],
    image: Ami,
) -> Result<LookUp, Fault> {
    let Session { aws, cluster, .. } = session;
    let mut notes = Vec::new();

    let types = types::describe(aws, &spec.aws().instance_types).await?;
    image.check_fits(spec, &types)?;
    if image.is_windows != (spec.aws().os == Os::Windows) {
        let is = if image.is_windows { "is" } else { "is not" };
        notes.push(format!(
            "image {} {is} a Windows image, so its machines may not join; check os",
            image.id
        ));
    }

    let mut subnets = choose::subnets(session, spec, zones).await?;
    // A pool that leaves its zones open goes where its types are. If that cannot be read, the plan warns of it.
    if spec.aws().subnets.is_empty()
        && zones.is_empty()
        && let Ok(Some(offering)) = types::zones_offering(aws, &spec.aws().instance_types).await
        && subnets.keys().any(|zone| offering.contains(zone))
    {
        subnets.retain(|zone, _| offering.contains(zone));
    }
    let security_groups = choose::security_groups(session, spec).await?;
    if security_groups.is_empty() {
        notes.push(format!(
            "cluster {} has no security group, so machines get the VPC's default",
            cluster.name
        ));
    }
    if let Some(name) = &spec.aws().key_pair {
        check_key_pair(aws, name).await?;
    }
    if cluster.endpoint.is_none() || cluster.certificate.is_none() {
        notes.push(format!(
            "EKS gives no endpoint or certificate for {}, so machines may not join",
            cluster.name
        ));
    }

    let shape = remuda_aws::catalog::shape(spec, &types, &aws.region);
    let pins = Pins {
        image: image.id,
        subnets,
        security_groups,
        ..Pins::default()
    };
    Ok(LookUp {
        pins,
        shape,
        abilities: remuda_aws::catalog::abilities(spec),
        notes,
    })
}

async fn check_key_pair(aws: &Account, name: &str) -> Result<(), Fault> {
    let reply = aws
        .ec2
        .describe_key_pairs()
        .filters(filter("key-name", [name]))
        .send()
        .await;
    if reply
        .called("ec2:DescribeKeyPairs")?
        .key_pairs()
        .iter()
        .any(|pair| pair.key_name() == Some(name))
    {
        return Ok(());
    }
    Err(Fault::Fatal(format!(
        "key pair {name} does not exist in {}; check keyPair",
        aws.region
    )))
}
