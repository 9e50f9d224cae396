//! A real control plane, a client for it, and a stand-in for the kubelets.

pub mod api;
pub mod build;
pub mod control_plane;
pub mod gateway;
mod helpers;
pub mod kind;
pub mod kubelet;
pub mod object;
mod pod_status;
mod reset;
pub mod watch;
