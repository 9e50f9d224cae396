//! Finds what a managed node group would launch, and refuses what EKS would. It only reads.

use remuda_aws::catalog::AmiType;
use remuda_aws::spec::{OnAws, Os, Spot};
use remuda_model::cloud::{Launch, LookUp};
use remuda_model::fleet::MachineSpec;
use remuda_model::ids::GenerationName;
use remuda_model::prerequisite::{Demand, Prerequisite, Remedy};
use remuda_provider::Fault;

use super::configure::group_tags;
use super::create;
use crate::bootstrap::UserDataForm;
use crate::facts::LaunchPlace;
use crate::fault::Called;
use crate::image::{self, Ami, release};
use crate::kind::nodegroup_name;
use crate::look_up::with_image;
use crate::nodegroup::metadata::NodeMetadata;
use crate::nodegroup::{self, explain};
use crate::role;
use crate::session::Session;
use crate::settings::stated;
use crate::template::managed::{form, only_at_cluster_version, users_template};
use crate::template::{TemplateVersion, store, user_data};

/// Looks up a spec of backend `eks`.
pub(crate) async fn look_up(
    session: &Session,
    spec: &MachineSpec,
    zones: &[String],
) -> Result<LookUp, Fault> {
    check_fields(spec)?;
    let theirs = users_template(
        session,
        spec,
        spec.aws()
            .launch_template
            .as_ref()
            .and_then(|template| template.version),
    )
    .await?;
    let mut effective = spec.clone();
    let mut notes = Vec::new();
    if let Some(theirs) = &theirs {
        check_template(spec, theirs)?;
        effective.aws_mut().image = theirs.image().map(str::to_owned);
        effective
            .aws_mut()
            .instance_types
            .extend(theirs.instance_type().map(str::to_owned));
        effective.aws_mut().security_groups = theirs.security_groups();
        stated::read_into(&mut effective, &theirs.data);
    }
    let (image, release) = match effective.aws().image.is_some() {
        true => (
            Ami::describe(&session.aws, &image::resolve(session, &effective).await?).await?,
            None,
        ),
        false => published(session, spec, &mut notes).await?,
    };
    if let Some(theirs) = &theirs {
        let device = image.disk_device(spec.aws().os);
        let disk = theirs
            .data
            .block_device_mappings()
            .iter()
            .find(|mapping| mapping.device_name() == Some(device));
        let size = disk.and_then(|disk| u32::try_from(disk.ebs()?.volume_size()?).ok());
        effective.aws_mut().disk.size_gib = size.or(image.snapshot_gib(device));
    }
    // A group that exists needs none of this, so only `obstacles` refuses it.
    match form(session, spec, theirs.as_ref()) {
        Err(why) => notes.push(format!("no new group can be made: {why}")),
        Ok(form) if !spec.aws().bootstrap.is_legible() => {
            _ = user_data::earlier(session, spec, form).await?
        }
        Ok(UserDataForm::Whole) if spec.aws().ami_type.is_some() => notes.push(format!(
            "{}, so a new group launches the pool's pinned image through its template",
            only_at_cluster_version(session)
        )),
        Ok(_) => {}
    }
    if !spec.aws().create_role {
        role_arn(session, spec).await?;
    }

    let mut found = with_image(session, &effective, zones, image).await?;
    found.pins.release = release;
    found.pins.template_version = theirs.map(|theirs| theirs.number);
    found.abilities = remuda_aws::catalog::abilities(spec);
    found.notes.extend(notes);
    Ok(found)
}

/// Why a pool's groups cannot be created or configured as its plan needs, with the pins that it has.
pub(crate) async fn obstacles(
    session: &Session,
    demand: &Demand,
) -> Result<Vec<Prerequisite>, Fault> {
    let launch = &demand.launch;
    if launch.generation.spec.backend != super::NAME {
        return Ok(Vec::new());
    }
    match check_launch(session, launch, demand.new_groups > 0).await {
        Ok(()) => Ok(Vec::new()),
        Err(Fault::Fatal(why)) => Ok(vec![Prerequisite {
            remedy: Remedy::Blocks,
            pool: Some(launch.pool.clone()),
            subject: "managed node group".to_owned(),
            message: format!(
                "EKS cannot run generation {}: {why}.",
                launch.generation.name
            ),
            fix: None,
        }]),
        Err(other) => Err(other),
    }
}

async fn check_launch(session: &Session, launch: &Launch, creates: bool) -> Result<(), Fault> {
    let spec = &launch.generation.spec;
    let pins = &launch.generation.pins;
    let metadata = NodeMetadata::of(launch)?;
    for span in &launch.spans {
        group_tags(session, launch, &LaunchPlace::of(launch, span)?, &metadata)?;
    }
    if launch.succession.keeps_groups {
        check_health(session, launch).await?;
    }
    if !creates {
        return Ok(());
    }
    let theirs = users_template(session, spec, pins.template_version).await?;
    let form = form(session, spec, theirs.as_ref())?;
    if form == UserDataForm::Whole && pins.image.is_empty() {
        return Err(Fault::Fatal(format!(
            "{}, and the pool has no pinned image",
            only_at_cluster_version(session)
        )));
    }
    if form == UserDataForm::Whole {
        Ami::describe(&session.aws, &pins.image).await?;
    }
    if theirs.is_none()
        && store::of_launch(session, launch)
            .await?
            .original_user_data(form)
            .is_none()
    {
        user_data::of(session, &create::at_boot(launch), form, &Default::default()).await?;
    }
    Ok(())
}

/// Refuses a degraded group that is yet to be given to EKS's own update.
async fn check_health(session: &Session, launch: &Launch) -> Result<(), Fault> {
    let is_old = |name: &GenerationName| *name != launch.generation.name;
    for old in launch
        .succession
        .predecessors
        .iter()
        .filter(|predecessor| predecessor.generation.as_ref().is_some_and(is_old))
    {
        let found = nodegroup::describe(session, nodegroup_name(&old.group))
            .await?
            .filter(|nodegroup| nodegroup.busy().is_none());
        let issues = Vec::from_iter(
            found
                .into_iter()
                .flat_map(|nodegroup| nodegroup.issues)
                .filter(|issue| issue.stops_updates()),
        );
        if !issues.is_empty() {
            return Err(Fault::Fatal(format!(
                "group {} is degraded, and EKS updates no such group. {} Or set `rollout.strategy: replace`",
                old.group,
                explain::all(&issues)
            )));
        }
    }
    Ok(())
}

/// The ARN of a spec's role, which may have a path.
pub(crate) async fn role_arn(session: &Session, spec: &MachineSpec) -> Result<String, Fault> {
    let Some(name) = role::name(session, spec) else {
        return Err(Fault::Fatal(
            "a managed node group needs an IAM role; set nodeRole or createRole".to_owned(),
        ));
    };
    let reply = session.aws.iam.get_role().role_name(&name).send().await;
    match reply
        .called_unless("iam:GetRole", &["NoSuchEntity"])?
        .and_then(|reply| reply.role)
    {
        Some(role) => Ok(role.arn),
        None if spec.aws().create_role => Err(Fault::Transient(format!(
            "IAM does not show role {name} yet"
        ))),
        None => Err(Fault::Fatal(format!(
            "IAM role {name} does not exist; check nodeRole"
        ))),
    }
}

/// The chosen or else the newest image of a spec's `amiType`, and its release.
async fn published(
    session: &Session,
    spec: &MachineSpec,
    notes: &mut Vec<String>,
) -> Result<(Ami, Option<String>), Fault> {
    let (aws, (ami, version)) = (&session.aws, image::family(session, spec)?);
    if let Some(release) = &spec.aws().release_version {
        let id = match ami.os {
            // AWS hides these after some months. EKS finds a release by itself, if it still has it.
            Os::Windows => Box::pin(release::find(aws, ami, version, release)).await?,
            _ => Some(Box::pin(release::resolve(aws, ami, version, release)).await?),
        };
        let Some(id) = id else {
            notes.push(format!("AWS shows no image of release {release}, so EKS may refuse it; check releaseVersion"));
            return Ok((Ami::published_for(ami.os), Some(release.clone())));
        };
        return Ok((Ami::describe(aws, &id).await?, Some(release.clone())));
    }
    let image = match image::parameter(aws, &ami.ssm_parameter(version)).await? {
        Some(id) => Ami::describe(aws, &id).await?,
        None if session.cluster.version.as_deref() == Some(version) && ami.os != Os::Al2 => {
            Ami::published_for(ami.os)
        }
        None => Ami::describe(aws, &image::resolve(session, spec).await?).await?,
    };
    let release = release(session, ami, version, &image).await?;
    if release.is_none() {
        notes.push(format!(
            "AWS does not say which release of {} is the newest, so EKS picks one for each group",
            ami.name
        ));
    }
    Ok((image, release))
}

async fn release(
    session: &Session,
    ami: &AmiType,
    version: &str,
    image: &Ami,
) -> Result<Option<String>, Fault> {
    let leaf = match ami.os {
        Os::Al2023 | Os::Al2 => "release_version",
        Os::Bottlerocket => "image_version",
        // It has no such parameter. Its releases read `1.34-2025.11.11`, and so do the ends of its images' names.
        Os::Windows => {
            let date = image
                .public_name
                .as_deref()
                .and_then(|name| name.split_once("EKS_Optimized-")?.1.split_once('-'));
            return Ok(date.map(|(_, date)| format!("{version}-{date}")));
        }
    };
    image::parameter(
        &session.aws,
        &ami.ssm_parameter(version).replace("image_id", leaf),
    )
    .await
}

fn check_fields(spec: &MachineSpec) -> Result<(), Fault> {
    let problem = if spec.aws().instance_profile.is_some()
        && spec.aws().node_role.is_none()
        && !spec.aws().create_role
    {
        "a managed node group makes its own instance profile; set nodeRole, or use `backend: asg`"
    } else if spec
        .aws()
        .spot
        .as_ref()
        .is_some_and(|spot| *spot != Spot::default())
    {
        "a managed node group is all spot, at a price and by a strategy of EKS's; use `spot: true` or `backend: asg`"
    } else {
        return Ok(());
    };
    Err(Fault::Fatal(problem.to_owned()))
}

/// Refuses a template that EKS does not take, or that says what the pool says too.
fn check_template(spec: &MachineSpec, theirs: &TemplateVersion) -> Result<(), Fault> {
    let data = &theirs.data;
    let has_image = theirs.image().is_some();
    let has_type = theirs.instance_type().is_some();
    let rules = [
        (
            data.network_interfaces()
                .iter()
                .any(|specification| specification.subnet_id().is_some()),
            "names a subnet; use the pool's subnets",
        ),
        (
            theirs.profile().is_some(),
            "names an instance profile; use the pool's nodeRole",
        ),
        (
            stated::is_capacity_block(data) && (spec.aws().spot.is_some() || !has_type),
            "is for a Capacity Block; name the instance type there, and remove the pool's spot",
        ),
        (
            theirs.asks_for_spot(),
            "asks for spot machines; use the pool's spot",
        ),
        (
            data.hibernation_options()
                .is_some_and(|options| options.configured() == Some(true)),
            "turns hibernation on; remove that",
        ),
        (
            data.instance_initiated_shutdown_behavior().is_some(),
            "sets a shutdown behaviour; remove that",
        ),
        (
            spec.aws().image.is_some(),
            "is where a managed node group's image goes; move the pool's image there",
        ),
        (
            has_image && spec.aws().ami_type.is_some(),
            "names an image; remove the pool's amiType",
        ),
        (
            !has_image && spec.aws().ami_type.is_none(),
            "names no image; add amiType to the pool",
        ),
        (
            has_type && !spec.aws().instance_types.is_empty(),
            "names an instance type; remove the pool's instanceTypes",
        ),
        (
            !has_type && spec.aws().instance_types.is_empty(),
            "names no instance type; add instanceTypes to the pool",
        ),
    ];
    match rules.iter().find(|(is_broken, _)| *is_broken) {
        None => Ok(()),
        Some((_, rule)) => Err(Fault::Fatal(format!(
            "version {} of launch template {} {rule}",
            theirs.number, theirs.name
        ))),
    }
}
