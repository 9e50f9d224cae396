//! moto in place of AWS, a front that fills its gaps, and nodes for its instances.

pub mod client;
pub mod front;
pub mod images;
pub mod inventory;
pub mod joiner;
pub mod moto;
pub(crate) mod node;
pub(crate) mod provider_front;
pub mod seed;
mod xml;
