//! The Tinkerbell provider: bare metal.
//!
//! A machine is a claim on a Hardware object, which says how far its server has come. Each group's size is in a ledger.
//! `progress` decides what is due for a claim, and `backend` does that whenever it lists, so no step depends on the
//! memory of the process that took the one before.

mod backend;
mod claim;
mod csv_file;
mod fields;
pub mod hardware;
mod kubeadm;
mod ledger;
mod orders;
mod progress;
mod provider;
mod rules;
pub mod spec;
mod text;
pub mod workflow;

pub use backend::MetalBackend;
pub use csv_file::HardwareFile;
pub use provider::Tinkerbell;

use remuda_provider::ObjectKind;

/// The name of its one backend.
pub const BARE_METAL: &str = "tinkerbell";

type Kind = ObjectKind<'static>;

/// Tinkerbell's record of a server.
pub const HARDWARE: Kind = ObjectKind {
    group: "tinkerbell.org",
    name: "Hardware",
};
const TEMPLATE: Kind = ObjectKind {
    group: "tinkerbell.org",
    name: "Template",
};
const WORKFLOW: Kind = ObjectKind {
    group: "tinkerbell.org",
    name: "Workflow",
};
const JOB: Kind = ObjectKind {
    group: "bmc.tinkerbell.org",
    name: "Job",
};
/// The Nodes of the cluster that servers join.
pub const NODE: Kind = ObjectKind {
    group: "",
    name: "Node",
};
const SECRET: Kind = ObjectKind {
    group: "",
    name: "Secret",
};
const CONFIG_MAP: Kind = ObjectKind {
    group: "",
    name: "ConfigMap",
};

/// Where the ledger and the join tokens are, in the cluster that servers join.
const SYSTEM: &str = "kube-system";
