//! The backend through the real SDK, against moto. It is one binary because linking the SDK is slow.

use remuda_model::ids::MachineId;
mod configure;
mod connect;
mod ec2;
mod eks;
mod faults;
mod fields;
mod formats;
mod grow;
mod inherit;
mod launchable;
mod look_up;
mod network;
mod preflight;
mod remove;
mod storms;
mod take_over;
mod targets;
mod world;

fn machine_ids(instances: &[String]) -> Vec<MachineId> {
    instances.iter().cloned().map(MachineId::from).collect()
}
