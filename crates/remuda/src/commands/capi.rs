//! `render capi`.

use remuda_aws::spec::AwsCluster;
use remuda_capi::render;
use remuda_model::fleet::{ClusterApi, Fleet};
use remuda_tinkerbell::BARE_METAL;

use super::output::print;
use crate::args::CapiArgs;
use crate::exit::{Code, CommandError, Result};
use crate::files;

/// Where a Fleet's Cluster API objects go.
pub(super) fn cluster_api(fleet: &Fleet) -> Result<ClusterApi> {
    fleet.cluster_api.clone().ok_or_else(|| {
        CommandError::invalid(
            "the Fleet has no `spec.clusterApi`; add it, as in `clusterApi: {cluster: shop, namespace: cluster-shop}`",
        )
    })
}

pub(super) fn render(args: &CapiArgs) -> Result<Code> {
    let mut fleet = files::fleet(&args.render.file)?;
    let api = cluster_api(&fleet)?;
    let region = AwsCluster::of(&fleet).map_or("", |aws| &aws.region);
    let is_sound = |(at, zone): (usize, &String)| {
        zone.len() > region.len() && zone.starts_with(region) && !args.zones[..at].contains(zone)
    };
    if !args.zones.iter().enumerate().all(is_sound) {
        return Err(CommandError::invalid(format!(
            "--zones takes each zone of {region} once, as in {region}a,{region}b"
        )));
    }
    for pool in fleet
        .pools
        .iter_mut()
        .filter(|pool| pool.settings.zones.is_empty() && pool.machine.backend != BARE_METAL)
    {
        pool.settings.zones.clone_from(&args.zones);
    }
    Ok(print(
        &render::fleet(&fleet, &api, args.api_version),
        args.render.output,
    ))
}
