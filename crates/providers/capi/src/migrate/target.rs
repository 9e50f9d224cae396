//! The pool that takes a source's place.

use std::collections::BTreeSet;

use remuda_aws::catalog::{Arch, EBS_CSI_POLICY, instance_type};
use remuda_aws::spec::OnAws;
use remuda_aws::spec::{AwsCluster, Disk, Os, Spot};
use remuda_engine::{Fault, Objects};
use remuda_model::api::{Node, lasting};
use remuda_model::fleet::{Fleet, MachineSpec, Pool, Settings, Size};
use remuda_model::ids::ZoneSet;
use remuda_model::names;
use remuda_model::names::is_system_key;
use serde_json::{Value, json};

use super::{Journal, MigrationState};
use crate::json::{annotation, count, follow, text, title};
use crate::kinds::RefRole;
use crate::render::{self, GroupToRender, Sizes};
use crate::{cluster, keys};

/// The zones that Keos spreads a balanced worker over.
const KEOS_ZONES: u32 = 3;

/// The new pool, as a Fleet of that one.
#[derive(Debug, Clone)]
pub struct TargetPool {
    pub fleet: Fleet,
    /// How many nodes it starts with.
    pub size: u32,
    /// What it lacks of the source.
    pub notes: Vec<String>,
}

impl TargetPool {
    /// A pool that the user has described. If it is autoscaled, it starts as large as the source.
    pub fn stated(mut fleet: Fleet, migration_state: &MigrationState) -> Result<TargetPool, Fault> {
        let refusal = |why: String| Err(Fault::Fatal(why));
        fleet.pools.retain(|pool| {
            pool.name == migration_state.to && render::is_machine_pool(&pool.machine)
        });
        let size = match fleet.pools.first().map(|pool| pool.settings.size) {
            _ if migration_state.keos.is_some() => return refusal(
                "a KeosCluster makes this cluster's pools; add the worker there, or leave out -f to copy the source"
                    .into(),
            ),
            _ if fleet.cluster_api.as_ref() != Some(&migration_state.api) => {
                return refusal(format!("the file's `clusterApi` is not {}", title(&migration_state.cluster)));
            }
            None => return refusal(format!("the file has no pool {} with backend eks or asg", migration_state.to)),
            Some(Size::Fixed(size)) => size,
            Some(Size::Range { min, max }) => migration_state.source_size().min(max).max(min),
        };
        Ok(TargetPool {
            fleet,
            size,
            notes: Vec::new(),
        })
    }

    /// A managed group that is like the source, whose `nodes` show its labels, taints and zones.
    pub(crate) fn like_source(
        objects: &dyn Objects,
        migration_state: &MigrationState,
        nodes: &[&Node],
        role: Option<&str>,
    ) -> Result<TargetPool, Fault> {
        let source = migration_state.sources.first().unwrap_or(&Value::Null);
        let template =
            follow(objects, source, RefRole::Infrastructure.of(source))?.unwrap_or_default();
        let old = &template["spec"]["template"]["spec"];
        let unknown = || {
            Fault::Fatal(format!(
                "{} has no AWSMachineTemplate to copy; describe the pool with -f",
                title(source)
            ))
        };
        let kind = old["instanceType"].as_str().ok_or_else(unknown)?;
        let (arch, gpus) = instance_type(kind).map_or((Arch::Amd64, 0), |instance_type| {
            (instance_type.arch, instance_type.nvidia_gpus)
        });
        let refusal = match &migration_state.keos {
            Some(_) if arch == Arch::Arm64 => {
                Some(format!("Keos's pools run only BOTTLEROCKET_x86_64, and {kind} is Arm"))
            }
            Some(_) => role.map(|_| {
                "under Keos, the role is the KeosCluster's control_plane.aws.mp_role_name; leave out --node-role"
                    .to_owned()
            }),
            None => nodes.is_empty().then(|| {
                format!("{} has no node to copy labels and taints from; describe the pool with -f", title(source))
            }),
        };
        refusal.map_or(Ok(()), |why| Err(Fault::Fatal(why)))?;
        // Keos has no image with a GPU's driver.
        let has_driver = gpus > 0 && migration_state.keos.is_none();
        let machine = MachineSpec {
            backend: "eks".to_owned(),
            ..MachineSpec::default()
        }
        .with_aws(|aws| {
            aws.instance_types = vec![kind.to_owned()];
            aws.ami_type = Some(format!(
                "BOTTLEROCKET_{}{}",
                if arch == Arch::Arm64 {
                    "ARM_64"
                } else {
                    "x86_64"
                },
                if has_driver { "_NVIDIA" } else { "" }
            ));
            aws.os = Os::Bottlerocket;
            aws.node_role = role.map(str::to_owned);
            aws.create_role = role.is_none();
            aws.disk = Disk {
                size_gib: count(&old["rootVolume"]["size"]),
                ..Disk::default()
            };
            aws.spot = old["spotMarketOptions"].is_object().then(Spot::default);
            aws.key_pair = old["sshKeyName"]
                .as_str()
                .filter(|ssh_key_name| !ssh_key_name.is_empty())
                .map(str::to_owned);
        });
        let mut settings = settings_like(migration_state, nodes);
        settings.tags = serde_json::from_value(old["additionalTags"].clone()).unwrap_or_default();
        settings
            .aws_mut()
            .role_policies
            .extend(role.is_none().then(|| EBS_CSI_POLICY.to_owned()));
        let plane = follow(
            objects,
            &migration_state.cluster,
            &migration_state.cluster["spec"]["controlPlaneRef"],
        )?
        .unwrap_or_default();
        let region = plane["spec"]["region"]
            .as_str()
            .or_else(|| nodes.first()?.label(names::REGION))
            .unwrap_or_default();
        let aws = AwsCluster {
            region: region.to_owned(),
            eks_cluster: plane["spec"]["eksClusterName"]
                .as_str()
                .unwrap_or(&migration_state.api.cluster)
                .to_owned(),
        };
        let is_autoscaled = matches!(settings.size, Size::Range { .. });
        let pool = Pool {
            name: migration_state.to.clone().into(),
            machine,
            settings,
            ..Pool::default()
        };
        let lost = [
            "nonRootVolumes",
            "additionalSecurityGroups",
            "subnet",
            "instanceMetadataOptions",
        ]
        .into_iter()
        .filter(|field| !old[field].is_null());
        let lost = Vec::from_iter(
            lost.chain((old["rootVolume"]["encrypted"] == true).then_some("rootVolume.encrypted")),
        );
        let mut notes = vec![
            "The new nodes run Bottlerocket. The source's image and bootstrap commands are not carried over."
                .to_owned(),
        ];
        notes.extend(
            (!lost.is_empty() && migration_state.keos.is_none()).then(|| {
                format!(
                    "Nor are {}; to keep those, describe the pool with -f.",
                    lost.join(", ")
                )
            }),
        );
        notes.extend(old["iamInstanceProfile"].as_str().filter(|_| role.is_none()).map(|profile| {
            let fix = if migration_state.keos.is_some() { "set mp_role_name" } else { "pass --node-role" };
            format!("The new nodes do not get the role of profile {profile}. If pods rely on that, {fix}.")
        }));
        notes.extend(is_autoscaled.then(|| {
            "The pool keeps its range, but needs Cluster Autoscaler's aws provider: the clusterapi one cannot remove its nodes.".to_owned()
        }));
        let fleet = Fleet {
            name: migration_state.api.cluster.clone(),
            sections: aws.into_sections(),
            cluster_api: Some(migration_state.api.clone()),
            max_parallel_pools: 1,
            pools: vec![Pool {
                traits: render::PARTS.traits(&pool.machine),
                ..pool
            }],
            ..Fleet::default()
        };
        Ok(TargetPool {
            fleet,
            size: migration_state.source_size(),
            notes,
        })
    }

    /// Notes in the journal what is to be created: a worker, or else a group of each size in each span of zones.
    /// Returns the Secret of the pool's bootstrap commands, which no journal may hold.
    pub fn describe(
        &self,
        objects: &dyn Objects,
        migration_state: &MigrationState,
        groups: &[(ZoneSet, u32)],
        journal: &mut Journal,
    ) -> Result<Option<Value>, Fault> {
        journal.size = self.size;
        if let Some(source) = migration_state.worker(&migration_state.from) {
            journal.worker = Some(worker_like(source, &migration_state.to, self.size));
            return Ok(None);
        }
        let version = cluster::core_version(objects)?;
        let mut secret = None;
        for pool in &self.fleet.pools {
            let launch = render::launch_of(&self.fleet, pool);
            let mut ranges = [0, 0].map(|_| Vec::from_iter(groups.iter().map(|(_, size)| *size)));
            if let Size::Range { min, max } = pool.settings.size {
                ranges
                    .iter_mut()
                    .zip([min, max])
                    .for_each(|(shares, total)| remuda_planner::pool::level(shares, total, |_| 0));
            }
            for (index, (span, size)) in groups.iter().enumerate() {
                let sizes = Sizes {
                    replicas: Some(*size),
                    min: ranges[0][index],
                    max: ranges[1][index],
                };
                let full_version = self.fleet.full_version.as_deref();
                let mut parts = GroupToRender {
                    api: &migration_state.api,
                    version,
                    full_version,
                    launch: &launch,
                    span,
                    sizes,
                }
                .parts();
                secret = parts.secret.take();
                journal.objects.extend(parts.without_secret());
            }
        }
        Ok(secret)
    }
}

fn settings_like(migration_state: &MigrationState, nodes: &[&Node]) -> Settings {
    let total = |key| {
        migration_state
            .sources
            .iter()
            .map(|source| annotation(source, key)?.parse::<u32>().ok())
            .sum::<Option<u32>>()
    };
    let size = migration_state.source_size();
    let range = total(keys::MIN_SIZE)
        .zip(total(keys::MAX_SIZE))
        .map(|(min, max)| Size::Range {
            min: min.min(size),
            max: max.max(size),
        });
    let stated = migration_state
        .sources
        .iter()
        .filter_map(|source| source["spec"]["template"]["spec"]["failureDomain"].as_str());
    let zones = BTreeSet::from_iter(
        stated
            .chain(nodes.iter().filter_map(|node| node.zone()))
            .map(str::to_owned),
    );
    let mut settings = Settings {
        size: range.unwrap_or(Size::Fixed(size)),
        zones: zones.into_iter().collect(),
        ..Settings::default()
    };
    if let Some(first) = nodes.first() {
        let labels = first.labels.iter().filter(|(key, value)| {
            !is_system_key(key)
                && nodes
                    .iter()
                    .all(|node| node.labels.get(*key) == Some(value))
        });
        settings.labels = labels
            .map(|(key, value)| (key.clone(), value.clone()))
            .collect();
        let is_passing = |key: &str| is_system_key(key) || key.ends_with("ClusterAutoscaler");
        settings.taints = lasting(&first.taints)
            .into_iter()
            .filter(|taint| {
                !is_passing(&taint.key) && nodes.iter().all(|node| node.taints.contains(taint))
            })
            .collect();
    }
    settings
}

/// Without `node_image`, Keos makes MachinePools of a worker.
fn worker_like(source: &Value, name: &str, size: u32) -> Value {
    let mut worker = source.as_object().cloned().unwrap_or_default();
    worker.retain(|key, _| key != "node_image");
    let is_balanced = text(&source["az"]).is_empty() && source["zone_distribution"] != "unbalanced";
    if is_balanced && !size.is_multiple_of(KEOS_ZONES) {
        worker.insert("zone_distribution".to_owned(), json!("unbalanced"));
    }
    worker.extend([
        ("name".to_owned(), json!(name)),
        ("quantity".to_owned(), json!(size)),
    ]);
    worker.into()
}
