//! Machine images: which one a spec means, and whether it can boot.

pub(crate) mod release;

use aws_sdk_ec2::primitives::{DateTime, DateTimeFormat};
use aws_sdk_ec2::types::ImageState;
use remuda_aws::catalog::{AmiType, InstanceType, ami_type};
use remuda_aws::spec::{OnAws, Os};
use remuda_model::fleet::MachineSpec;
use remuda_model::time::Time;
use remuda_provider::Fault;

use crate::account::Account;
use crate::fault::Called;
use crate::session::Session;

/// Bottlerocket's root volume holds only the OS. Images and pods' files go here.
const BOTTLEROCKET_DATA_DEVICE: &str = "/dev/xvdb";

/// An AMI.
#[derive(Debug, Clone, Default)]
pub(crate) struct Ami {
    pub id: String,
    /// Its name, if it is public. Only then does that say which of EKS's images it is.
    pub public_name: Option<String>,
    pub root_device: String,
    pub is_windows: bool,
    pub created: Option<Time>,
    state: Option<ImageState>,
    /// As EC2 names it.
    architecture: Option<String>,
    /// The size of each snapshot in GiB, by device.
    snapshots: Vec<(String, u32)>,
}

/// The id of the spec's image, or of the newest of its `amiType`.
pub(crate) async fn resolve(session: &Session, spec: &MachineSpec) -> Result<String, Fault> {
    if let Some(image) = &spec.aws().image {
        return Ok(image.clone());
    }
    let (ami, version) = family(session, spec)?;
    if let Some(release) = &spec.aws().release_version {
        return Box::pin(release::resolve(&session.aws, ami, version, release)).await;
    }
    let name = ami.ssm_parameter(version);
    parameter(&session.aws, &name).await?.ok_or_else(|| {
        Fault::Fatal(format!(
            "AWS publishes no {} image for Kubernetes {version} in {} ({name}); change amiType or set image",
            ami.name, session.aws.region
        ))
    })
}

/// A spec's `amiType`, and its Kubernetes version or else the cluster's.
pub(crate) fn family<'a>(
    session: &'a Session,
    spec: &'a MachineSpec,
) -> Result<(&'static AmiType, &'a str), Fault> {
    let name = spec.aws().ami_type.as_ref();
    let name =
        name.ok_or_else(|| Fault::Fatal("the pool has no image; set amiType or image".to_owned()))?;
    let ami = ami_type(name)
        .ok_or_else(|| Fault::Fatal(format!("amiType {name} is not known; set image instead")))?;
    match spec
        .kubernetes_version
        .as_ref()
        .or(session.cluster.version.as_ref())
    {
        Some(version) => Ok((ami, version)),
        None => Err(Fault::Fatal(
            "EKS gives no version for the cluster; set kubernetesVersion".to_owned(),
        )),
    }
}

/// The value of an SSM parameter, if there is one.
pub(crate) async fn parameter(aws: &Account, name: &str) -> Result<Option<String>, Fault> {
    let reply = aws.ssm.get_parameter().name(name).send().await;
    Ok(reply
        .called_unless("ssm:GetParameter", &["ParameterNotFound"])?
        .and_then(|reply| reply.parameter?.value))
}

impl Ami {
    /// What all of EKS's images of an OS have in common.
    pub(crate) fn published_for(os: Os) -> Ami {
        let is_windows = os == Os::Windows;
        let root_device = if is_windows { "/dev/sda1" } else { "/dev/xvda" }.to_owned();
        Ami {
            root_device,
            is_windows,
            ..Ami::default()
        }
    }

    /// Reads an image. It is an error if machines cannot launch from it.
    pub(crate) async fn describe(aws: &Account, id: &str) -> Result<Ami, Fault> {
        let Some(image) = Ami::find(aws, id).await? else {
            return Err(Fault::Fatal(format!(
                "image {id} does not exist in {}, or is not shared with this account; check image",
                aws.region
            )));
        };
        match image
            .state
            .as_ref()
            .filter(|state| **state != ImageState::Available)
        {
            Some(state) => Err(Fault::Fatal(format!(
                "image {id} is {state}; machines need one that is available"
            ))),
            None => Ok(image),
        }
    }

    /// Reads an image, if this account can see it.
    pub(crate) async fn find(aws: &Account, id: &str) -> Result<Option<Ami>, Fault> {
        let reply = aws.ec2.describe_images().image_ids(id).send().await;
        let found = reply
            .called_unless("ec2:DescribeImages", &["InvalidAMIID"])?
            .and_then(|reply| reply.images);
        let Some(image) = found
            .into_iter()
            .flatten()
            .find(|image| image.image_id() == Some(id))
        else {
            return Ok(None);
        };
        let snapshots = image.block_device_mappings().iter().filter_map(|mapping| {
            Some((
                mapping.device_name()?.to_owned(),
                u32::try_from(mapping.ebs()?.volume_size()?).ok()?,
            ))
        });
        let created = image
            .creation_date()
            .and_then(|date| DateTime::from_str(date, DateTimeFormat::DateTime).ok());
        Ok(Some(Ami {
            state: image.state().cloned(),
            id: id.to_owned(),
            created: created.and_then(|time| time.to_millis().ok()).map(Time),
            public_name: image
                .name()
                .filter(|_| image.public() == Some(true))
                .map(str::to_owned),
            root_device: image.root_device_name().unwrap_or("/dev/xvda").to_owned(),
            is_windows: image
                .platform()
                .is_some_and(|platform| platform.as_str().eq_ignore_ascii_case("windows")),
            architecture: image.architecture().map(|arch| arch.as_str().to_owned()),
            snapshots: snapshots.collect(),
        }))
    }

    /// The device that a pool's `disk` describes: the one that holds pods' files.
    pub(crate) fn disk_device(&self, os: Os) -> &str {
        if os == Os::Bottlerocket {
            BOTTLEROCKET_DATA_DEVICE
        } else {
            &self.root_device
        }
    }

    /// The least size of a device, in GiB.
    pub(crate) fn snapshot_gib(&self, device: &str) -> Option<u32> {
        self.snapshots
            .iter()
            .find(|(name, _)| name == device)
            .map(|(_, size)| *size)
    }

    /// Refuses instance types and disks that the image cannot boot on.
    pub(crate) fn check_fits(
        &self,
        spec: &MachineSpec,
        types: &[InstanceType],
    ) -> Result<(), Fault> {
        let id = &self.id;
        let device = self.disk_device(spec.aws().os);
        if let Some(arch) = &self.architecture
            && let Some(other) = types
                .iter()
                .find(|instance_type| instance_type.arch.ec2_name() != arch)
        {
            return Err(Fault::Fatal(format!(
                "image {id} is for {arch}, but {} is {}; change instanceTypes or the image",
                other.name, other.arch
            )));
        }
        if let Some(least) = self
            .snapshot_gib(device)
            .filter(|least| *least > spec.aws().root_gib())
        {
            return Err(Fault::Fatal(format!(
                "image {id} needs a disk of {least} GiB or more; raise disk.sizeGiB"
            )));
        }
        match spec
            .aws()
            .volumes
            .iter()
            .find(|volume| volume.device == device || volume.device == self.root_device)
        {
            Some(volume) => Err(Fault::Fatal(format!(
                "image {id} uses {} itself; give the volume another device, or size this one with disk",
                volume.device
            ))),
            None => Ok(()),
        }
    }
}
