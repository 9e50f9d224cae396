//! Machine images: which one a spec means, and whether it can boot.

use aws_sdk_ec2::types::ImageState;
use remuda_catalog::{InstanceType, ami_type};
use remuda_core::fleet::{MachineSpec, Os};
use remuda_engine::Fault;

use crate::account::Account;
use crate::fault::Called;
use crate::session::Session;

/// Bottlerocket's root volume holds only the OS. Images and pods' files go here.
const BOTTLEROCKET_DATA_DEVICE: &str = "/dev/xvdb";

/// An AMI.
#[derive(Debug, Clone, Default)]
pub struct Image {
    pub id: String,
    pub root_device: String,
    pub is_windows: bool,
    /// As EC2 names it.
    architecture: Option<String>,
    /// The size of each snapshot in GiB, by device.
    snapshots: Vec<(String, u32)>,
}

/// The id of the spec's image, or of the newest of its `amiType`.
pub async fn resolve(session: &Session, spec: &MachineSpec) -> Result<String, Fault> {
    let name = match (&spec.image, &spec.ami_type) {
        (Some(image), _) => return Ok(image.clone()),
        (None, Some(name)) => name,
        (None, None) => return Err(Fault::Fatal("the pool has no image; set amiType or image".to_owned())),
    };
    let ami = ami_type(name).ok_or_else(|| Fault::Fatal(format!("amiType {name} is not known; set image instead")))?;
    let Some(version) = spec.kubernetes_version.as_ref().or(session.cluster.version.as_ref()) else {
        return Err(Fault::Fatal("EKS gives no version for the cluster; set kubernetesVersion".to_owned()));
    };
    let parameter = ami.ssm_parameter(version);
    let reply = session.aws.ssm.get_parameter().name(&parameter).send().await;
    let found = reply.called_unless("ssm:GetParameter", &["ParameterNotFound"])?;
    found.and_then(|reply| reply.parameter?.value).ok_or_else(|| {
        Fault::Fatal(format!(
            "AWS publishes no {name} image for Kubernetes {version} in {} ({parameter}); change amiType or set image",
            session.aws.region
        ))
    })
}

impl Image {
    /// Reads an image. It is an error if machines cannot launch from it.
    pub async fn describe(aws: &Account, id: &str) -> Result<Image, Fault> {
        let reply = aws.ec2.describe_images().image_ids(id).send().await;
        let found = reply.called_unless("ec2:DescribeImages", &["InvalidAMIID"])?.and_then(|reply| reply.images);
        let Some(image) = found.into_iter().flatten().find(|image| image.image_id() == Some(id)) else {
            return Err(Fault::Fatal(format!(
                "image {id} does not exist in {}, or is not shared with this account; check image",
                aws.region
            )));
        };
        if let Some(state) = image.state().filter(|state| **state != ImageState::Available) {
            return Err(Fault::Fatal(format!("image {id} is {state}; machines need one that is available")));
        }
        let snapshots = image.block_device_mappings().iter().filter_map(|mapping| {
            Some((mapping.device_name()?.to_owned(), u32::try_from(mapping.ebs()?.volume_size()?).ok()?))
        });
        Ok(Image {
            id: id.to_owned(),
            root_device: image.root_device_name().unwrap_or("/dev/xvda").to_owned(),
            is_windows: image.platform().is_some_and(|platform| platform.as_str().eq_ignore_ascii_case("windows")),
            architecture: image.architecture().map(|arch| arch.as_str().to_owned()),
            snapshots: snapshots.collect(),
        })
    }

    /// The device that a pool's `disk` describes: the one that holds pods' files.
    pub fn disk_device(&self, os: Os) -> &str {
        if os == Os::Bottlerocket { BOTTLEROCKET_DATA_DEVICE } else { &self.root_device }
    }

    /// The least size of a device, in GiB.
    pub fn snapshot_gib(&self, device: &str) -> Option<u32> {
        self.snapshots.iter().find(|(name, _)| name == device).map(|(_, size)| *size)
    }

    /// Refuses instance types and disks that the image cannot boot on.
    pub fn check_fits(&self, spec: &MachineSpec, types: &[InstanceType]) -> Result<(), Fault> {
        let (id, device) = (&self.id, self.disk_device(spec.os));
        if let Some(arch) = &self.architecture
            && let Some(other) = types.iter().find(|it| it.arch.ec2_name() != arch)
        {
            return Err(Fault::Fatal(format!(
                "image {id} is for {arch}, but {} is {}; change instanceTypes or the image",
                other.name, other.arch
            )));
        }
        if let Some(least) = self.snapshot_gib(device).filter(|least| *least > spec.root_gib()) {
            return Err(Fault::Fatal(format!("image {id} needs a disk of {least} GiB or more; raise disk.sizeGiB")));
        }
        match spec.volumes.iter().find(|volume| volume.device == device || volume.device == self.root_device) {
            Some(volume) => Err(Fault::Fatal(format!(
                "image {id} uses {} itself; give the volume another device, or size this one with disk",
                volume.device
            ))),
            None => Ok(()),
        }
    }
}
