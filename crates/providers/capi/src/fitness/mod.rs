//! What the controllers admit of a pool, and then get wrong or never do.

pub(crate) mod dns;
pub(crate) mod roles;
pub(crate) mod taints;
pub(crate) mod version;
