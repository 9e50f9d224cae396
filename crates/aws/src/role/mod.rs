//! The IAM role of a pool's machines.

use remuda_core::fleet::{MachineSpec, Os};

use crate::profile::name_in;
use crate::session::Session;

/// The name of the role that a spec names, or that remuda creates for it. `None` if it names only a profile.
pub fn name(session: &Session, spec: &MachineSpec) -> Option<String> {
    match &spec.node_role {
        Some(role) => Some(name_in(role).to_owned()),
        None => spec.create_role.then(|| session.owner.role_name(spec.os == Os::Windows)),
    }
}
