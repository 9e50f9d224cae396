//! The live cluster against a real control plane. The tests share one, and keep apart by the names that they use.

mod access;
mod admitting;
mod config_maps;
mod connecting;
mod evicting;
mod leasing;
mod proxy;
mod reading;
mod support;
mod troubles;
mod watching;
mod writing;
