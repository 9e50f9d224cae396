//! moto in place of AWS, a front that fills its gaps, and nodes for its instances.

mod cache;
pub(crate) mod client;
pub(crate) mod front;
pub(crate) mod images;
pub(crate) mod inventory;
pub(crate) mod joiner;
pub(crate) mod moto;
pub(crate) mod node;
pub(crate) mod provider_front;
pub(crate) mod seed;
mod xml;
