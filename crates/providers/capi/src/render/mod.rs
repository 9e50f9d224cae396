//! A pool's objects. `render capi` prints the very ones that `apply` would create.

mod aws;
mod bootstrap;
mod group;
mod metal;
mod scaling;
mod siting;

use remuda_aws::spec::AwsCluster;
use remuda_aws::spec::OnAws;
use remuda_aws::spec::Os;
use remuda_aws::{Aws, catalog};
use remuda_model::cloud::Abilities;
use remuda_model::cloud::{Launch, LookUp};
use remuda_model::fleet::{ClusterApi, Fleet, MachineSpec, Pool, Size};
use remuda_model::ids::ZoneSet;
use remuda_provider::Registry;
use remuda_tinkerbell::BARE_METAL;
use remuda_tinkerbell::Tinkerbell;
use serde_json::Value;

use crate::CoreVersion;
use crate::json::{name, namespace};
pub(crate) use group::{GroupToRender, Parts, Sizes};

/// The providers whose machines there are objects for.
pub(crate) static PARTS: Registry = Registry::new(&[&Aws::OFFLINE, &Tinkerbell]);

/// Pruning an earlier generation would delete all of its nodes at once.
const KEPT_BY_GITOPS: [(&str, &str); 2] = [
    ("argocd.argoproj.io/sync-options", "Prune=false"),
    ("kustomize.toolkit.fluxcd.io/prune", "disabled"),
];

/// A Fleet as objects.
#[derive(Debug, Default)]
pub struct Rendered {
    /// Each after all that it refers to.
    pub objects: Vec<Value>,
    /// What the user must still see to.
    pub notes: Vec<String>,
}

/// Whether a spec's groups are MachinePools, as against MachineDeployments.
pub fn is_machine_pool(spec: &MachineSpec) -> bool {
    matches!(spec.backend.as_str(), "eks" | "asg")
}

/// Whether a bootstrap provider writes a spec's user data, as against EKS.
pub(crate) fn has_own_bootstrap(spec: &MachineSpec) -> bool {
    spec.backend != "eks" || spec.aws().image.is_some()
}

/// What is known of a spec without a cluster. The provider looks images up, so only the user's own is pinned.
pub(crate) fn look_up(spec: &MachineSpec, region: &str) -> LookUp {
    let shape = catalog::shape(spec, &catalog::known_types(spec), region);
    let abilities = Abilities {
        picks_servers: spec.backend == BARE_METAL,
        ..catalog::abilities_through_cluster_api(spec)
    };
    let mut found = LookUp {
        shape,
        abilities,
        ..LookUp::default()
    };
    found.pins.image = PARTS
        .traits(spec)
        .named_image()
        .unwrap_or_default()
        .to_owned();
    found
        .pins
        .security_groups
        .clone_from(&spec.aws().security_groups);
    found
}

/// How a pool's machines are launched, as far as the file says.
pub(crate) fn launch_of(fleet: &Fleet, pool: &Pool) -> Launch {
    let found = look_up(
        &pool.machine,
        AwsCluster::of(fleet).map_or("", |aws| &aws.region),
    );
    let provider = PARTS.of(&pool.machine);
    let generation = provider.generation(pool.machine.clone(), found.pins.clone());
    let mut launch = provider.launch(
        &fleet.name,
        &pool.name,
        generation,
        pool.settings.clone(),
        &found,
    );
    launch.shape.allocatable.overlay(&pool.capacity);
    launch
}

/// Every pool's objects: a MachinePool over all of its zones, or a MachineDeployment in each.
pub fn fleet(fleet: &Fleet, api: &ClusterApi, version: CoreVersion) -> Rendered {
    let mut rendered = Rendered::default();
    for pool in &fleet.pools {
        let launch = launch_of(fleet, pool);
        let mut zones = pool.settings.zones.clone();
        zones.sort();
        let spans = if is_machine_pool(&pool.machine) || zones.is_empty() {
            vec![ZoneSet::of(&zones)]
        } else {
            zones.into_iter().map(ZoneSet::from).collect()
        };
        for (index, span) in spans.iter().enumerate() {
            let share = |total: u32| {
                total / spans.len() as u32 + u32::from((index as u32) < total % spans.len() as u32)
            };
            let sizes = match pool.settings.size {
                Size::Fixed(size) => Sizes {
                    replicas: Some(share(size)),
                    min: share(size),
                    max: share(size),
                },
                Size::Range { min, max } => Sizes {
                    replicas: None,
                    min: share(min),
                    max: share(max),
                },
            };
            let full_version = fleet.full_version.as_deref();
            let parts = GroupToRender {
                api,
                version,
                full_version,
                launch: &launch,
                span,
                sizes,
            }
            .parts();
            rendered.notes.extend(
                parts
                    .secret
                    .iter()
                    .filter(|_| index == 0)
                    .map(|secret| secret_note(pool, secret)),
            );
            for mut object in parts.without_secret() {
                KEPT_BY_GITOPS
                    .into_iter()
                    .for_each(|(key, value)| object["metadata"]["annotations"][key] = value.into());
                if !rendered.objects.contains(&object) {
                    rendered.objects.push(object);
                }
            }
        }
        rendered
            .notes
            .extend(gaps(pool).map(|gap| format!("pool {} {gap}", pool.name)));
    }
    rendered
}

fn secret_note(pool: &Pool, secret: &Value) -> String {
    let keys = Vec::from_iter(
        secret["stringData"]
            .as_object()
            .into_iter()
            .flat_map(|string_data| string_data.keys().cloned()),
    );
    format!(
        "pool {} reads its bootstrap commands from Secret {}/{}, which is not printed; create it with the keys {}",
        pool.name,
        namespace(secret),
        name(secret),
        keys.join(" and ")
    )
}

fn gaps(pool: &Pool) -> impl Iterator<Item = &'static str> {
    let spec = &pool.machine;
    let settings = &pool.settings;
    let is_in_one_zone =
        !is_machine_pool(spec) && spec.backend != BARE_METAL && settings.zones.is_empty();
    let is_shapeless = spec
        .aws()
        .instance_types
        .iter()
        .all(|instance_type| remuda_aws::catalog::instance_type(instance_type).is_none())
        && pool.capacity.cpu == 0;
    let gaps = [
        (
            is_machine_pool(spec),
            "is a MachinePool: lower its size with `remuda apply` before you sync that, or AWS picks the machines to end",
        ),
        (
            has_own_bootstrap(spec) && spec.backend != BARE_METAL && spec.aws().os == Os::Al2023,
            "takes its DNS address from the Cluster's `clusterNetwork.services`; `remuda plan` checks that before you sync",
        ),
        (
            spec.backend == "eks" && settings.taints.iter().any(|taint| taint.value.is_empty()),
            "has a taint with no value, which can keep the provider from ever resizing it; give it one",
        ),
        (
            is_in_one_zone,
            "names no zones, so its machines all land in one; name `zones`, or pass --zones",
        ),
        (
            spec.aws().ami_type.is_some() && spec.kubernetes_version.is_none(),
            "has no `kubernetesVersion`; state it, or `apply` will take these objects for an earlier generation",
        ),
        (
            is_shapeless && matches!(settings.size, Size::Range { .. }),
            "has no `capacity`, so it cannot be scaled from zero",
        ),
    ];
    gaps.into_iter()
        .filter_map(|(holds, gap)| holds.then_some(gap))
}
