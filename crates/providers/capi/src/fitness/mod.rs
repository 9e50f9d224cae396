//! What the controllers admit of a pool, and then get wrong or never do.

pub mod dns;
pub mod roles;
pub mod taints;
pub mod version;
