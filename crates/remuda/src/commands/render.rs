//! `render capi` and `render autoscaler`.

use remuda_capi::autoscaler::{self, Options};
use remuda_capi::render::{self, Rendered};
use remuda_catalog::BARE_METAL;
use remuda_core::fleet::{ClusterApi, Fleet};
use remuda_core::version::minor_of;
use serde_json::{Value, json};

use crate::args::{AutoscalerArgs, CapiArgs, DocumentFormat, RenderArgs};
use crate::exit::{Code, Failure, Result};
use crate::{console, files};

impl RenderArgs {
    fn fleet(&self) -> Result<(Fleet, ClusterApi)> {
        let fleet = files::fleet(&self.file)?;
        let missing = || {
            Failure::invalid(
                "the Fleet has no `spec.clusterApi`; add it, as in `clusterApi: {cluster: shop, namespace: cluster-shop}`",
            )
        };
        fleet.cluster_api.clone().ok_or_else(missing).map(|api| (fleet, api))
    }

    fn print(&self, rendered: &Rendered) -> Code {
        rendered.notes.iter().for_each(|note| console::say(&format!("note: {note}")));
        match self.output {
            DocumentFormat::Yaml => console::print(&remuda_config::to_yaml_stream(&rendered.objects)),
            DocumentFormat::Json => print_list(&rendered.objects),
        }
        Code::Done
    }
}

/// Prints objects as a List in JSON.
pub fn print_list(objects: &[Value]) {
    console::print_json(&json!({"apiVersion": "v1", "kind": "List", "items": objects}));
}

pub fn capi(args: &CapiArgs) -> Result<Code> {
    let (mut fleet, api) = args.render.fleet()?;
    let region = fleet.aws.as_ref().map_or("", |aws| &aws.region);
    let is_sound = |(at, zone): (usize, &String)| {
        zone.len() > region.len() && zone.starts_with(region) && !args.zones[..at].contains(zone)
    };
    if !args.zones.iter().enumerate().all(is_sound) {
        return Err(Failure::invalid(format!("--zones takes each zone of {region} once, as in {region}a,{region}b")));
    }
    for pool in fleet.pools.iter_mut().filter(|it| it.settings.zones.is_empty() && it.machine.backend != BARE_METAL) {
        pool.settings.zones.clone_from(&args.zones);
    }
    Ok(args.render.print(&render::fleet(&fleet, &api, args.api_version)))
}

pub fn autoscaler(args: &AutoscalerArgs) -> Result<Code> {
    let (fleet, api) = args.render.fleet()?;
    let newest =
        fleet.pools.iter().filter_map(|it| it.machine.kubernetes_version.clone()).max_by_key(|it| minor_of(it));
    let unknown = || {
        Failure::invalid(
            "the image depends on the cluster's version; set `kubernetesVersion`, or pass --kubernetes-version",
        )
    };
    let version = args.kubernetes_version.clone().or(newest).ok_or_else(unknown)?;
    let options = Options { version, role: args.role_arn.clone(), management_secret: args.management_secret.clone() };
    Ok(args.render.print(&autoscaler::render(&fleet, &api, &options).map_err(Failure::invalid)?))
}
