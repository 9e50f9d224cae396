//! The three backends, and how the id of a group says whose it is.

use remuda_model::fleet::MachineSpec;
use remuda_provider::Fault;

/// One of the AWS backends.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Kind {
    Asg,
    Ec2,
    Eks,
}

impl Kind {
    pub(crate) const ALL: [Kind; 3] = [Kind::Asg, Kind::Ec2, Kind::Eks];

    /// Its name in a Fleet, and in the backend tag.
    pub(crate) const fn name(self) -> &'static str {
        match self {
            Kind::Asg => "asg",
            Kind::Ec2 => "ec2",
            Kind::Eks => "eks",
        }
    }

    pub(crate) fn named(name: &str) -> Option<Kind> {
        Kind::ALL.into_iter().find(|kind| kind.name() == name)
    }

    pub(crate) fn of_spec(spec: &MachineSpec) -> Result<Kind, Fault> {
        let name = &spec.backend;
        Kind::named(name).ok_or_else(|| Fault::Fatal(format!("{name} is not an AWS backend; use eks, asg or ec2")))
    }

    /// A group's id says whose it is, so that a step needs no listing before it.
    pub(crate) fn of_group(id: &str) -> Kind {
        match id.split_once('/') {
            Some(("ec2", _)) => Kind::Ec2,
            _ if id.starts_with(NODEGROUP_PREFIX) => Kind::Eks,
            _ => Kind::Asg,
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
