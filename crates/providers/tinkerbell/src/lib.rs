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
pub const HARDWARE: Kind = Kind::new("tinkerbell.org", "Hardware");
const TEMPLATE: Kind = Kind::new("tinkerbell.org", "Template");
const WORKFLOW: Kind = Kind::new("tinkerbell.org", "Workflow");
const JOB: Kind = Kind::new("bmc.tinkerbell.org", "Job");
/// The Nodes of the cluster that servers join.
pub const NODE: Kind = Kind::new("", "Node");
const SECRET: Kind = Kind::new("", "Secret");
const CONFIG_MAP: Kind = Kind::new("", "ConfigMap");

/// Where the ledger and the join tokens are, in the cluster that servers join.
const SYSTEM: &str = "kube-system";
