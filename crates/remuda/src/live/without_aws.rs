//! What a build with no AWS support says instead.

use remuda_capi::Connect;
use remuda_engine::Fault;
use remuda_k8s::Connection;
use remuda_model::fleet::Fleet;
use remuda_model::state::ClusterState;

use crate::exit::{Failure, Result};
use crate::source::Provider;

const MISSING: &str = "this build has no AWS support; pass --snapshot FILE, or build it with its default features";

pub fn provider(_: &Connection, _: &Fleet, _: &ClusterState) -> Result<Provider> {
    Err(Failure::invalid(MISSING))
}

pub fn scaling_groups(_: &Fleet, _: &ClusterState) -> Connect {
    Box::new(|| Err(Fault::Fatal(MISSING.to_owned())))
}
