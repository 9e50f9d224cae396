//! The synchronous face of the AWS backends.

use std::sync::Arc;
use std::time::Duration;

use aws_config::SdkConfig;
use remuda_aws::scaling_groups::{CloudGroup, GroupName, ScalingGroups};
use remuda_aws::spec::AwsCluster;
use remuda_model::adoption::{Candidate, Predecessor};
use remuda_model::cloud::{CloudStep, Identity, Inventory, Launch, LookUp, WorkingNode};
use remuda_model::fleet::MachineSpec;
use remuda_model::ids::{MachineId, PoolName};
use remuda_model::prerequisite::{Demand, Prerequisite};
use remuda_model::record::PoolRecord;
use remuda_model::record::Record;
use remuda_provider::{Backend, ConfigMaps, Fault, Fence};
use tokio::runtime::Runtime;

use crate::account::Account;
use crate::cache::WorkingNodes;
use crate::dispatch::Backends;
use crate::kind::BackendKind;
use crate::needs::GenerationIndex;
use crate::preflight::Preflight;
use crate::session::Session;
use crate::{inherit, login, role};

/// One Fleet's machines on AWS. It owns a runtime, so it must not be used from asynchronous code.
pub struct AwsBackend {
    session: Arc<Session>,
    backends: Backends,
    preflight: Preflight,
    runtime: Runtime,
    fence: Fence,
}

impl AwsBackend {
    /// Connects with the standard credential chain and `AWS_ENDPOINT_URL`, and reads the EKS cluster.
    ///
    /// `api_endpoint` is the kubeconfig's server. It is an error if that is plainly another EKS cluster.
    pub fn connect(
        aws: &AwsCluster,
        identity: Identity,
        api_endpoint: Option<String>,
    ) -> Result<AwsBackend, Fault> {
        login::check_profile()?;
        Self::open(
            Account::from_environment(&aws.region),
            aws,
            identity,
            api_endpoint,
        )
    }

    /// Connects with the caller's SDK settings, and reads none from the environment. They must name the same region.
    pub fn with_config(
        config: &SdkConfig,
        aws: &AwsCluster,
        identity: Identity,
        api_endpoint: Option<String>,
    ) -> Result<AwsBackend, Fault> {
        Self::open(
            async { Account::new(config, &aws.region) },
            aws,
            identity,
            api_endpoint,
        )
    }

    fn open(
        account: impl Future<Output = Account>,
        aws: &AwsCluster,
        identity: Identity,
        api_endpoint: Option<String>,
    ) -> Result<AwsBackend, Fault> {
        let runtime = runtime()?;
        let session = run(&runtime, async {
            Session::open(account.await, &aws.eks_cluster, identity).await
        })?;
        session.cluster.check_is_at(api_endpoint.as_deref())?;
        let session = Arc::new(session);
        Ok(AwsBackend {
            backends: Backends::new(session.clone()),
            preflight: Preflight::new(session.clone()),
            session,
            runtime,
            fence: Fence::default(),
        })
    }

    /// Names the backends that the Fleet's file and record use, where the default is all. It then calls another's
    /// service only once it meets a machine of that backend's.
    pub fn using<'a>(mut self, backends: impl IntoIterator<Item = &'a str>) -> AwsBackend {
        self.backends.used = backends
            .into_iter()
            .filter_map(BackendKind::named)
            .collect();
        self
    }

    /// Gives it the cluster's ConfigMaps, for node access, and the Fleet's record, for earlier generations' roles.
    pub fn in_cluster(mut self, maps: Box<dyn ConfigMaps>, record: &Record) -> AwsBackend {
        self.preflight.maps.0 = Some(maps);
        self.preflight.generations = GenerationIndex::of(record);
        record
            .deregistered
            .suspended
            .iter()
            .for_each(|group| self.session.suspensions.note(group, None));
        self
    }

    /// The id of the account that the credentials belong to.
    pub fn account(&self) -> &str {
        &self.session.account_id
    }

    /// The control plane's Kubernetes version, such as `1.34`.
    pub fn cluster_version(&self) -> Option<&str> {
        self.session.cluster.version.as_deref()
    }
}

impl Backend for AwsBackend {
    fn model_on(&mut self, nodes: &[WorkingNode]) {
        *self.session.working_nodes.lock() = WorkingNodes {
            nodes: nodes.to_vec(),
            read: None,
        };
    }

    fn look_up(&mut self, spec: &MachineSpec, zones: &[String]) -> Result<LookUp, Fault> {
        run(&self.runtime, self.backends.look_up(spec, zones))
    }

    fn list(&mut self, foreign: &[MachineId]) -> Result<Arc<Inventory>, Fault> {
        let inventory = run(&self.runtime, self.backends.list(foreign))?;
        self.preflight.generations.observe(&inventory);
        Ok(Arc::new(inventory))
    }

    fn perform(&mut self, step: &CloudStep) -> Result<(), Fault> {
        write(&self.runtime, &self.fence, self.backends.perform(step))?;
        match step {
            CloudStep::GarbageCollect { pool, spare } => write(
                &self.runtime,
                &self.fence,
                self.preflight.release(pool, spare),
            ),
            _ => Ok(()),
        }
    }

    fn guard(&mut self, fence: Fence) {
        self.fence = fence;
    }

    fn release(&mut self, pool: &PoolName, entry: &PoolRecord) -> Result<Vec<String>, Fault> {
        write(
            &self.runtime,
            &self.fence,
            self.backends.release(pool, entry.before_adoption.as_ref()),
        )
    }

    fn relaunch(&mut self) -> Result<(), Fault> {
        write(&self.runtime, &self.fence, self.backends.ec2.relaunch())
    }

    fn candidates(&mut self, name: Option<&str>) -> Result<Vec<Candidate>, Fault> {
        run(&self.runtime, self.backends.candidates(name))
    }

    fn preflight(&mut self, demands: &[Demand]) -> Result<Vec<Prerequisite>, Fault> {
        let mut found = run(&self.runtime, inherit::check(&self.session, demands))?;
        found.extend(run(&self.runtime, self.preflight.check(demands)));
        Ok(found)
    }

    fn unstated(&mut self, pool: &PoolName, groups: &[Predecessor]) -> Result<Vec<String>, Fault> {
        run(
            &self.runtime,
            inherit::unstated(&self.session, pool, groups),
        )
    }

    fn ensure_prerequisites(&mut self, launches: &[Arc<Launch>]) -> Result<Vec<String>, Fault> {
        write(&self.runtime, &self.fence, self.preflight.ensure(launches))
    }

    fn poll_interval(&self) -> Option<Duration> {
        Some(self.session.aws.poll_interval())
    }
}

impl ScalingGroups for AwsBackend {
    fn read(&mut self, name: &GroupName) -> Result<Option<CloudGroup>, Fault> {
        run(&self.runtime, self.backends.asg.read_external(name))
    }

    fn guard(&mut self, fence: Fence) {
        self.fence = fence;
    }

    fn role_tags(&mut self, role: &str) -> Result<Option<remuda_model::api::Labels>, Fault> {
        run(&self.runtime, role::read_tags(&self.session, role))
    }

    fn resize(&mut self, name: &GroupName, from: u32, to: u32) -> Result<(), Fault> {
        write(
            &self.runtime,
            &self.fence,
            self.backends.asg.resize_external(name, from, to),
        )
    }

    fn terminate(&mut self, name: &GroupName, machine: &str) -> Result<(), Fault> {
        write(
            &self.runtime,
            &self.fence,
            self.backends.asg.terminate_external(name, machine),
        )
    }
}

pub(crate) fn runtime() -> Result<Runtime, Fault> {
    // A worker notices connections that close while the engine is elsewhere.
    tokio::runtime::Builder::new_multi_thread()
        .worker_threads(1)
        .enable_all()
        .build()
        .map_err(|error| Fault::Fatal(format!("cannot start the AWS client: {error}")))
}

/// The SDK's futures are too large for a small stack.
pub(crate) fn run<T>(runtime: &Runtime, work: impl Future<Output = T>) -> T {
    runtime.block_on(Box::pin(work))
}

/// AWS has no conditional writes, so only the fence keeps one from following a read that is long past.
pub(crate) fn write<T>(
    runtime: &Runtime,
    fence: &Fence,
    work: impl Future<Output = Result<T, Fault>>,
) -> Result<T, Fault> {
    runtime.block_on(fence.around(Box::pin(work)))
}
