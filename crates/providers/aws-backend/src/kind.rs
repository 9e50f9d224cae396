//! The three backends, and how the id of a group says whose it is.

use remuda_model::fleet::MachineSpec;
use remuda_provider::Fault;

/// One of the AWS backends.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum BackendKind {
    Asg,
    Ec2,
    Eks,
}

impl BackendKind {
    pub(crate) const ALL: [BackendKind; 3] = [BackendKind::Asg, BackendKind::Ec2, BackendKind::Eks];

    /// Its name in a Fleet, and in the backend tag.
    pub(crate) const fn name(self) -> &'static str {
        match self {
            BackendKind::Asg => "asg",
            BackendKind::Ec2 => "ec2",
            BackendKind::Eks => "eks",
        }
    }

    pub(crate) fn named(name: &str) -> Option<BackendKind> {
        BackendKind::ALL
            .into_iter()
            .find(|kind| kind.name() == name)
    }

    pub(crate) fn of_spec(spec: &MachineSpec) -> Result<BackendKind, Fault> {
        let name = &spec.backend;
        BackendKind::named(name).ok_or_else(|| {
            Fault::Fatal(format!("{name} is not an AWS backend; use eks, asg or ec2"))
        })
    }

    /// A group's id says whose it is, so that a step needs no listing before it.
    pub(crate) fn of_group(id: &str) -> BackendKind {
        match id.split_once('/') {
            Some(("ec2", _)) => BackendKind::Ec2,
            _ if id.starts_with(NODEGROUP_PREFIX) => BackendKind::Eks,
            _ => BackendKind::Asg,
        }
    }
}

/// How the id of a managed node group starts in a listing.
pub(crate) const NODEGROUP_PREFIX: &str = "nodegroup/";

/// The id of the managed node group of this name.
pub(crate) fn nodegroup_id(name: &str) -> String {
    format!("{NODEGROUP_PREFIX}{name}")
}

/// The name in such an id.
pub(crate) fn nodegroup_name(id: &str) -> &str {
    id.strip_prefix(NODEGROUP_PREFIX).unwrap_or(id)
}
