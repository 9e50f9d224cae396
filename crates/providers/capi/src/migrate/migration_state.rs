//! The objects that a migration is about, as they are now.

use remuda_engine::{Fault, Objects};
use remuda_model::fleet::ClusterApi;
use remuda_model::names;
use remuda_model::state::ClusterState;
use serde_json::{Value, json};

use super::fit::nodes_of;
use super::{Journal, MigrationRequest};
use crate::cluster::{self, machines_of, members, name_in};
use crate::json::{
    edit, is_deleting, items, label, machine_id, name, namespace, remove, replicas, text,
};
use crate::keys::DEPLOYMENT_NAME;
use crate::kinds::{MACHINE_DEPLOYMENT, MACHINE_POOL, SCALING_POOL};
use crate::owners::{is_of_worker, keos_cluster, workers};

/// A source, a target and their Cluster.
#[derive(Debug, Clone)]
pub struct MigrationState {
    pub api: ClusterApi,
    pub from: String,
    pub to: String,
    pub(super) cluster: Value,
    /// The KeosCluster that owns the source.
    pub keos: Option<Value>,
    /// One MachineDeployment, or all of a worker's.
    pub sources: Vec<Value>,
    /// The ids of their machines.
    pub source_machines: Vec<String>,
    /// The MachinePools that there are so far.
    pub targets: Vec<Value>,
    pub journal: Option<Journal>,
}

fn is_target(pool: &Value, to: &str) -> bool {
    is_of_worker(pool, to)
        || [names::POOL, DEPLOYMENT_NAME]
            .iter()
            .any(|key| label(pool, key) == Some(to))
}

impl MigrationState {
    /// Finds the Cluster by the source or, once that is gone, by the target. `within` may be "" for any namespace.
    pub fn find(
        objects: &dyn Objects,
        within: &str,
        from: &str,
        to: &str,
    ) -> Result<MigrationState, Fault> {
        cluster::core_version(objects)?;
        let deployments = objects.list(MACHINE_DEPLOYMENT, within)?;
        let mut clues = Vec::from_iter(
            deployments
                .iter()
                .filter(|deployment| is_of_worker(deployment, from))
                .cloned(),
        );
        if clues.is_empty() {
            clues.extend(
                objects
                    .list(MACHINE_POOL, within)?
                    .into_iter()
                    .filter(|pool| is_target(pool, to)),
            );
        }
        let mut places = Vec::from_iter(clues.iter().map(|clue| ClusterApi {
            cluster: name_in(clue).to_owned(),
            namespace: namespace(clue).to_owned(),
        }));
        places.dedup();
        let missing = || {
            let known = Vec::from_iter(deployments.iter().map(name).take(20)).join(", ");
            Fault::Fatal(format!(
                "there is no MachineDeployment {from}; {}",
                if known.is_empty() {
                    "check the context".to_owned()
                } else {
                    format!("there are {known}")
                }
            ))
        };
        let migration_state = match &places[..] {
            [api] => MigrationState::read(objects, api, from, to)?,
            [] => return Err(missing()),
            _ => {
                return Err(Fault::Fatal(format!(
                    "more than one cluster has a {from}; choose one with --namespace"
                )));
            }
        };
        if migration_state.sources.is_empty() && migration_state.journal.is_none() {
            Err(missing())
        } else {
            Ok(migration_state)
        }
    }

    /// Reads it again.
    pub fn refresh(&mut self, objects: &dyn Objects) -> Result<(), Fault> {
        MigrationState::read(objects, &self.api, &self.from, &self.to)
            .map(|migration_state| *self = migration_state)
    }

    fn read(
        objects: &dyn Objects,
        api: &ClusterApi,
        from: &str,
        to: &str,
    ) -> Result<MigrationState, Fault> {
        let journal = Journal::read(objects, api, from)?;
        let deployments = members(objects, api, MACHINE_DEPLOYMENT)?;
        let mut keos = keos_cluster(objects, &api.namespace, &api.cluster)?;
        let names = Vec::from_iter(
            keos.iter()
                .flat_map(workers)
                .map(|worker| text(&worker["name"]).to_owned()),
        );
        let exact = deployments
            .iter()
            .find(|deployment| name(deployment) == from);
        if let Some(worker) = exact.and_then(|deployment| {
            names
                .iter()
                .find(|worker| *worker != from && is_of_worker(deployment, worker))
        }) {
            return Err(Fault::Fatal(format!(
                "{from} is part of the KeosCluster's worker {worker}, which moves as a whole; pass --from {worker}"
            )));
        }
        // Once the worker has been removed, its MachineDeployments are still on their way out.
        keos = keos.filter(|_| {
            names.iter().any(|worker| worker == from) || exact.is_none() && journal.is_some()
        });
        let sources = Vec::from_iter(
            deployments
                .iter()
                .filter(|deployment| {
                    name(deployment) == from || keos.is_some() && is_of_worker(deployment, from)
                })
                .cloned(),
        );
        let mut source_machines = Vec::new();
        for source in &sources {
            source_machines.extend(
                machines_of(objects, source)?
                    .iter()
                    .filter_map(|machine| machine_id(&machine["spec"]["providerID"]))
                    .map(str::to_owned),
            );
        }
        let targets = members(objects, api, MACHINE_POOL)?
            .into_iter()
            .filter(|pool| is_target(pool, to))
            .collect();
        let cluster = cluster::read(objects, api)?;
        let from = from.to_owned();
        let to = to.to_owned();
        Ok(MigrationState {
            api: api.clone(),
            from,
            to,
            cluster,
            keos,
            sources,
            source_machines,
            targets,
            journal,
        })
    }

    /// The KeosCluster's worker of this name.
    pub fn worker(&self, name: &str) -> Option<&Value> {
        self.keos
            .iter()
            .flat_map(workers)
            .find(|worker| worker["name"] == name)
    }

    /// Whether the target has been asked for.
    pub fn has_target(&self) -> bool {
        self.targets.iter().any(|pool| !is_deleting(pool)) || self.worker(&self.to).is_some()
    }

    /// How many nodes the source is to have.
    pub(crate) fn source_size(&self) -> u32 {
        self.sources.iter().map(replicas).sum()
    }

    /// How many nodes the target is to have.
    pub fn target_size(&self) -> u32 {
        self.targets.iter().map(replicas).sum()
    }

    /// The ids of the target's machines.
    pub(crate) fn target_machines(&self) -> Vec<String> {
        self.targets
            .iter()
            .flat_map(|pool| items(&pool["spec"]["providerIDList"]))
            .filter_map(machine_id)
            .map(str::to_owned)
            .collect()
    }

    /// The ids of the machines that go: the source's, or in a rollback the target's.
    pub(super) fn leaving_machines(&self, request: &MigrationRequest) -> Vec<String> {
        if request.rollback {
            self.target_machines()
        } else {
            self.source_machines.clone()
        }
    }

    /// The names of the source's cordoned nodes.
    pub(super) fn cordoned(&self, state: &ClusterState) -> Vec<String> {
        let nodes = nodes_of(state, &self.source_machines).into_iter();
        nodes
            .filter(|(_, node)| node.unschedulable)
            .map(|(_, node)| node.name.clone())
            .collect()
    }

    /// Creates what the journal holds and the cluster lacks.
    pub(crate) fn create_target(
        &self,
        objects: &dyn Objects,
        journal: &Journal,
    ) -> Result<(), Fault> {
        if let (Some(keos), Some(worker)) = (&self.keos, &journal.worker) {
            let lacks_it = |keos: &Value| {
                workers(keos)
                    .iter()
                    .all(|other| other["name"] != worker["name"])
            };
            edit(objects, keos, |keos| {
                lacks_it(keos).then(
                    || json!({"spec": {"worker_nodes": ([workers(keos), std::slice::from_ref(worker)].concat())}}),
                )
            })?;
        }
        for object in &journal.objects {
            if objects.stored(object)?.is_none() {
                objects.apply(object)?;
            }
        }
        if journal
            .objects
            .iter()
            .any(|object| object["kind"] == SCALING_POOL.name)
        {
            cluster::hasten_role_mapping(objects, &self.cluster);
        }
        Ok(())
    }

    fn remove_worker(objects: &dyn Objects, keos: &Value, name: &str) -> Result<(), Fault> {
        edit(objects, keos, |keos| {
            let kept = Vec::from_iter(workers(keos).iter().filter(|worker| worker["name"] != name));
            (kept.len() < workers(keos).len()).then(|| json!({"spec": {"worker_nodes": kept}}))
        })
    }

    /// Deletes the source, or has Keos do so.
    pub(crate) fn remove_source(&self, objects: &dyn Objects) -> Result<(), Fault> {
        match &self.keos {
            Some(keos) => MigrationState::remove_worker(objects, keos, &self.from),
            None => self
                .sources
                .iter()
                .try_for_each(|source| remove(objects, source)),
        }
    }

    /// Deletes what the migration created. A MachinePool takes its parts along, so those go only once it has.
    pub(crate) fn remove_target(
        &self,
        objects: &dyn Objects,
        journal: &Journal,
    ) -> Result<(), Fault> {
        if let (Some(keos), Some(_)) = (&self.keos, &journal.worker) {
            return MigrationState::remove_worker(objects, keos, &self.to);
        }
        let due = journal
            .objects
            .iter()
            .filter(|object| self.targets.is_empty() || object["kind"] == MACHINE_POOL.name);
        due.into_iter()
            .try_for_each(|object| remove(objects, object))
    }

    /// The commands that remove the source, for those who go by hand.
    pub(crate) fn removal_commands(&self) -> Vec<String> {
        match &self.keos {
            Some(keos) => vec![format!(
                "{}  # remove {} from worker_nodes",
                cluster::kubectl("edit", keos),
                remuda_model::phrase::quote(&self.from)
            )],
            None => self
                .sources
                .iter()
                .map(|source| cluster::kubectl("delete", source))
                .collect(),
        }
    }
}
