//! What AWS demands of a Fleet.
//!
//! `text` judges one text at a time. The other modules relate fields to each other. Their messages never name the
//! pool, so that a mistake in the defaults reads the same for all and is told once.

mod cluster_api;
mod disk;
pub(crate) mod fleet;
mod image;
pub(crate) mod lifecycle;
mod node;
mod pool;
mod provider_fields;
mod siting;
pub mod text;
pub(crate) mod user_data;

use remuda_document::problem::Problems;
use remuda_provider::StatedFleet;

use crate::pool::AwsPool;

pub(crate) fn check_pool(stated: &AwsPool, fleet: &StatedFleet<'_>, problems: &mut Problems) {
    if fleet.is_under_cluster_api {
        cluster_api::check(stated, problems);
        provider_fields::check(stated, problems);
    }
    pool::check(stated, fleet, problems);
    image::check(stated, problems);
    disk::check(stated, problems);
    node::check(stated, problems);
    siting::check(stated, problems);
    lifecycle::check(stated, problems);
}
