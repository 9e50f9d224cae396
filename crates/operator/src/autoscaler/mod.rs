//! Cluster Autoscaler's `externalgrpc` provider.
//!
//! Reads are answered from the [`GroupCache`]. A change of size is stored as [orders](remuda_model::orders) in the Fleet's
//! record before it is confirmed, and whichever run holds the Fleet's Lease carries it out.

mod cache;
mod connection;
pub(crate) mod group;
mod prices;
pub(crate) mod requests;
mod service;
mod template;
mod tls;
mod view;

pub use cache::{GroupCache, Records};
pub use connection::serve;
pub use requests::Refusal;
pub use tls::{Tls, TlsFiles};

/// The protocol's messages, and a client for it.
#[allow(clippy::all)]
pub mod wire {
    tonic::include_proto!("clusterautoscaler.cloudprovider.v1.externalgrpc");
}
