//! The binary on snapshots, as a user runs it.

mod accept;
mod adopt;
mod apply;
mod deploy;
mod desk;
mod drain;
mod fields;
mod guides;
mod import;
mod keos;
mod layers;
mod limits;
mod manners;
mod metal;
mod owners;
mod plan;
mod render;
mod reports;
mod rotate;
mod saving;
mod secrets;
mod stored;
mod text;
mod usage;
