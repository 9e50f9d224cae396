//! A real cluster, and the backends that this build has.

mod backends;
mod served;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use remuda_capi::ConnectScalingGroups;
use remuda_engine::{Cluster, Objects};
use remuda_k8s::Connection;
use remuda_model::cloud::Inventory;
use remuda_model::finding::Blocker;
use remuda_model::fleet::{DrainPolicy, Fleet};
use remuda_model::record::{Record, config_map_name};
use remuda_model::state::{ClusterState, NodeId};
use remuda_operator::SharedState;
use remuda_planner::admission;
use remuda_planner::decide::Task;
use remuda_provider::Connected;

use crate::args::ClusterArgs;
use crate::console;
use crate::exit::{CommandError, Result};
use crate::source::{Live, OpenBackend, Reading, Unattended, described};

/// A workload cluster, and the way to its management cluster if that is another.
#[derive(Clone)]
struct ClusterAccess {
    cluster: Connection,
    management: Option<(Option<PathBuf>, Option<String>)>,
}

fn open(kubeconfig: Option<&Path>, context: Option<&str>) -> Result<Connection> {
    Connection::open(kubeconfig, context)
        .map(|connection| connection.checking_records_with(crate::providers::understand))
        .map_err(|error| {
            if error.is_usage() {
                CommandError::invalid(error)
            } else {
                CommandError::failed(error)
            }
        })
}

fn describe(connection: &Connection) -> String {
    format!("context {} ({})", connection.context(), connection.server())
}

pub(crate) fn connect(args: &ClusterArgs) -> Result<Box<dyn Live>> {
    let is_apart = args.management_kubeconfig.is_some() || args.management_context.is_some();
    let management = is_apart.then(|| {
        (
            args.management_kubeconfig
                .clone()
                .or(args.kubeconfig.clone()),
            args.management_context.clone(),
        )
    });
    Ok(Box::new(ClusterAccess {
        cluster: open(args.kubeconfig.as_deref(), args.context.as_deref())?,
        management,
    }))
}

impl ClusterAccess {
    /// Refuses a task that the user may not finish. Returns the name of its Lease.
    fn check_rights(&self, task: &Task) -> Result<String> {
        let lease = self.cluster.require_rights_for(task)?;
        if let Task::Apply(intent) = task {
            self.check_providers_rights(intent)?;
        }
        Ok(lease)
    }

    fn management_connection(&self) -> Result<Connection> {
        let apart = self
            .management
            .as_ref()
            .map(|(kubeconfig, context)| open(kubeconfig.as_deref(), context.as_deref()));
        Ok(apart.transpose()?.unwrap_or_else(|| self.cluster.clone()))
    }
}

impl Live for ClusterAccess {
    fn description(&self) -> String {
        describe(&self.cluster)
    }

    fn context(&self) -> &str {
        self.cluster.context()
    }

    fn version(&self) -> &str {
        self.cluster.version()
    }

    fn objects(&self) -> Box<dyn Objects> {
        Box::new(self.cluster.objects())
    }

    fn management(&self) -> Result<(Box<dyn Objects>, String)> {
        let connection = self.management_connection()?;
        Ok((Box::new(connection.objects()), describe(&connection)))
    }

    fn read(&self) -> Result<Reading> {
        let reading = self.cluster.read_settled()?;
        Ok(Reading {
            source: described(format!("context {}", self.context()), Some(reading.now)),
            state: reading.state,
            now: reading.now,
            notes: reading.notes,
            cloud: None,
        })
    }

    fn dry_run(
        &self,
        state: &ClusterState,
        nodes: &[NodeId],
        policy: &DrainPolicy,
    ) -> Vec<Blocker> {
        let answers = self
            .cluster
            .dry_run(&admission::samples(state, nodes, policy));
        admission::refused_by_server(state, nodes, policy, &answers)
    }

    fn provider(&self, fleet: &Fleet, state: &ClusterState) -> Result<OpenBackend> {
        let Connected {
            backend,
            description,
            version,
        } = self.connect_backend(fleet, state)?;
        Ok(OpenBackend {
            backend,
            description,
            version: version.unwrap_or_else(|| self.version().to_owned()),
        })
    }

    fn scaling_groups(&self, fleet: &Fleet, state: &ClusterState) -> ConnectScalingGroups {
        backends::scaling_groups(fleet, state)
    }

    fn servers(&self, fleet: &Fleet, state: &ClusterState) -> Result<Arc<Inventory>> {
        self.list_servers(fleet, state)
    }

    fn take_control(&self, task: &Task) -> Result<Box<dyn Cluster>> {
        let lease = self.check_rights(task)?;
        let mut notice = console::lease_notice();
        let lease = self.cluster.lease(&lease, |holder, left| {
            notice(holder, left);
            true
        })?;
        let mut cluster = self.cluster.watch()?;
        cluster.guard(lease);
        remuda_engine::catch_up(&mut cluster)?;
        Ok(Box::new(cluster))
    }

    fn writer(&self, fleet: &str) -> Option<String> {
        self.cluster
            .lease_holder(&config_map_name(fleet))
            .unwrap_or_else(|fault| {
                console::note(format!("cannot tell whether a run is under way: {fault}"));
                None
            })
    }

    fn drainer(&self) -> Option<String> {
        self.cluster
            .lease_holder(remuda_k8s::rights::DRAIN_LEASE)
            .ok()
            .flatten()
    }

    fn edit_record(
        &self,
        fleet: &str,
        change: &mut dyn FnMut(Option<Record>) -> Result<Record>,
    ) -> Result<Record> {
        self.cluster.edit_record(fleet, change)
    }

    fn unattended(&self, shared: &Arc<SharedState>) -> Arc<dyn Unattended> {
        Arc::new(served::ServedCluster {
            site: self.clone(),
            shared: Arc::clone(shared),
        })
    }
}
