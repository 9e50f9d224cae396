//! The binary on snapshots, as a user runs it.

mod adopt;
mod apply;
mod deploy;
mod desk;
mod drain;
mod import;
mod keos;
mod limits;
mod metal;
mod plan;
mod render;
mod rotate;
mod saving;
mod secrets;
mod stored;
mod text;
mod usage;
