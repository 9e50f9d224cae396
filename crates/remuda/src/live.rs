//! A real cluster, and the backends that this build has.

use std::time::{SystemTime, UNIX_EPOCH};

use remuda_core::decide::Task;
use remuda_core::fleet::Fleet;
use remuda_core::record::{Record, config_map_name};
use remuda_core::state::ClusterState;
use remuda_core::time::{Time, spell};
use remuda_engine::Cluster;
use remuda_k8s::{Connection, rights};

use crate::args::ClusterArgs;
use crate::console;
use crate::exit::{Failure, Result};
use crate::source::{Live, Provider, Reading};

/// A Fleet's Lease is named like its ConfigMap, which has a dash here.
const DRAIN_LEASE: &str = "remuda.drain";

pub fn connect(args: &ClusterArgs) -> Result<Box<dyn Live>> {
    match Connection::open(args.kubeconfig.as_deref(), args.context.as_deref()) {
        Ok(connection) => Ok(Box::new(connection)),
        Err(error) if error.is_usage() => Err(Failure::invalid(error)),
        Err(error) => Err(Failure::failed(error)),
    }
}

impl Live for Connection {
    fn description(&self) -> String {
        format!("context {} ({})", self.context(), self.server())
    }

    fn context(&self) -> &str {
        Connection::context(self)
    }

    fn read(&self) -> Result<Reading> {
        let reading = Connection::read(self)?;
        let now = Time(0) + SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
        Ok(Reading { state: reading.state, now, notes: reading.notes, cloud: None })
    }

    #[cfg(feature = "aws")]
    fn provider(&self, fleet: &Fleet, state: &ClusterState) -> Result<Provider> {
        let aws =
            fleet.aws.as_ref().ok_or_else(|| Failure::invalid("the Fleet needs `spec.aws` to find its machines"))?;
        let unknown = || Failure::failed("cannot tell which cluster this is; grant `list` on namespaces");
        let identity = remuda_core::cloud::Identity {
            fleet: fleet.name.clone(),
            cluster_name: aws.eks_cluster.clone(),
            cluster_uid: state.cluster_uid().ok_or_else(unknown)?.to_owned(),
        };
        let backend = remuda_aws::AwsBackend::connect(aws, identity, Some(self.server().to_owned()))?;
        let recorded = state.records.get(&fleet.name).into_iter().flat_map(|record| record.pools.values());
        let recorded = recorded.flat_map(|pool| [&pool.current, &pool.previous]).flatten().map(|it| &it.spec);
        let specs = fleet.pools.iter().map(|pool| &pool.machine).chain(recorded);
        let backend = backend.using(specs.map(|spec| spec.backend.as_str()));
        let record = state.records.get(&fleet.name).cloned().unwrap_or_default();
        let backend = backend.in_cluster(Box::new(self.clone()), &record);
        let description = format!("AWS account {}, region {}", backend.account(), aws.region);
        // EKS judges a managed group by the version that it has on file.
        let on_file = fleet.pools.iter().any(|pool| crate::source::is_managed(&pool.machine));
        let version = backend.cluster_version().filter(|_| on_file).unwrap_or(self.version()).to_owned();
        Ok(Provider { backend: Box::new(backend), description, version })
    }

    #[cfg(not(feature = "aws"))]
    fn provider(&self, _: &Fleet, _: &ClusterState) -> Result<Provider> {
        Err(Failure::invalid(
            "this build has no AWS support; pass --snapshot FILE, or build it with its default features",
        ))
    }

    fn take_control(&self, task: &Task) -> Result<Box<dyn Cluster>> {
        let (lease, mut needs, policies) = match task {
            Task::Drain(request) => (DRAIN_LEASE.to_owned(), rights::drain(), vec![&request.policy]),
            Task::Apply(intent) => {
                let policies = intent.goals.iter().map(|goal| &goal.pool.rollout.drain).collect();
                (config_map_name(&intent.fleet), rights::apply(&intent.fleet), policies)
            }
        };
        if policies.iter().any(|policy| policy.surge_lone_replicas) {
            needs.extend(rights::surge());
        }
        if policies.iter().any(|policy| policy.disable_eviction) {
            needs.extend(rights::bypass_budgets());
        }
        let missing = self.missing_rights(&needs)?;
        if !missing.is_empty() {
            return Err(Failure::failed(format!("you may not {}; nothing was changed", missing.join(", "))));
        }
        let mut announced = false;
        let lease = self.lease(&lease, |holder, left| {
            if !std::mem::replace(&mut announced, true) {
                console::say(&format!(
                    "{holder} holds the Lease. If that run is dead, it lapses within {}.",
                    spell(left)
                ));
            }
            true
        })?;
        let mut cluster = self.watch()?;
        cluster.guard(lease);
        cluster.refresh()?;
        Ok(Box::new(cluster))
    }

    fn writer(&self, fleet: &str) -> Option<String> {
        self.lease_holder(&config_map_name(fleet)).unwrap_or_else(|fault| {
            console::say(&format!("note: cannot tell whether a run is under way: {fault}"));
            None
        })
    }

    fn edit_record(&self, fleet: &str, change: &mut dyn FnMut(Option<Record>) -> Result<Record>) -> Result<Record> {
        Connection::edit_record(self, fleet, change)
    }
}
