//! AWS behind the provider's traits.

use remuda_document::problem::Problems;
use remuda_document::shape::Item;
use remuda_document::writer::Writer;
use remuda_model::adoption::{Adoption, Candidate, Succession};
use remuda_model::api::Kind;
use remuda_model::cloud::{ForeignSetting, Launch, LookUp};
use remuda_model::fleet::{Fleet, ImageSource, MachineSpec, MachineTraits, Pool, Settings};
use remuda_model::generation::{Fields, Generation, Pins, flatten};
use remuda_model::prerequisite::{Prerequisite, Remedy};
use remuda_model::record::PoolRecord;
use remuda_model::state::ClusterState;
use remuda_model::version::minor_of;
use remuda_objects::rights::Right;
use remuda_provider::node::Bootstrap;
use remuda_provider::{
    ConnectError, Connected, Equivalent, Evidence, Generations, ImpliedBackend, PoolFormat,
    Provider, Rights, StatedFleet, StatedPool, Tables, WorkloadCluster,
};

use crate::catalog::{LAST_WITH_AL2, is_managed};
use crate::pool::AwsPool;
use crate::spec::BACKENDS;
use crate::spec::{AwsMachine, AwsSettings, OnAws, Os};
use crate::{adoption, fields, hash, pool, rules, snapshot, succession};

/// The ConfigMaps that say which nodes may join, and whether Windows pods get addresses.
const CONFIG_MAPS: [&str; 2] = ["aws-auth", "amazon-vpc-cni"];

/// Opens the backend, which is in another crate because the SDK takes minutes to compile.
pub type ConnectAws =
    fn(&dyn WorkloadCluster, &Fleet, &ClusterState) -> Result<Connected, ConnectError>;

pub struct Aws {
    pub connect: Option<ConnectAws>,
}

impl Aws {
    /// All but the backend.
    pub const OFFLINE: Aws = Aws { connect: None };
    /// What a build without the backend says.
    pub const NO_BACKEND: &str = "this build has no AWS support; pass --snapshot FILE, or build it with its default features";
}

impl Provider for Aws {
    fn title(&self) -> &'static str {
        "AWS"
    }

    fn backends(&self) -> &'static [&'static str] {
        BACKENDS
    }

    fn estimate(&self, spec: &MachineSpec, zones: &[String], evidence: &Evidence) -> LookUp {
        snapshot::estimate(spec, zones, evidence)
    }

    fn candidates_in(&self, state: &ClusterState) -> Vec<Candidate> {
        snapshot::candidates::of_nodes(state)
    }

    fn rights(&self, _: &str) -> Rights {
        let on = |name: &str| {
            ["get", "patch"].map(|verb| Right {
                name: Some(name.to_owned()),
                ..Right::on(verb, Kind::Record)
            })
        };
        Rights {
            optional: CONFIG_MAPS.into_iter().flat_map(on).collect(),
            ..Rights::default()
        }
    }

    fn connect(
        &self,
        cluster: &dyn WorkloadCluster,
        fleet: &Fleet,
        state: &ClusterState,
    ) -> Result<Connected, ConnectError> {
        self.connect
            .ok_or_else(|| ConnectError::Usage(Aws::NO_BACKEND.to_owned()))?(
            cluster, fleet, state
        )
    }
}

impl PoolFormat for Aws {
    fn tables(&self) -> Tables {
        fields::TABLES
    }

    fn complete(
        &self,
        stated: &StatedPool,
        pool: &mut Pool,
        problems: &mut Problems,
    ) -> Option<()> {
        fields::complete(&AwsPool::of(stated), pool)?;
        rules::user_data::check(&stated.fields, pool, problems);
        Some(())
    }

    fn write(&self, pool: &Pool, out: &mut Writer) {
        fields::write(pool, out);
    }

    fn check_pool(&self, pool: &StatedPool, fleet: &StatedFleet<'_>, problems: &mut Problems) {
        rules::check_pool(&AwsPool::of(pool), fleet, problems);
    }

    fn check_fleet(&self, fleet: &StatedFleet<'_>, problems: &mut Problems) {
        rules::fleet::check(fleet, problems);
    }

    fn implied_backend(&self, pool: &Item) -> Option<ImpliedBackend> {
        Some(pool::implied_backend(pool))
    }

    fn overrides_default(&self, pool: &Item, name: &str) -> bool {
        pool::overrides_default(pool, name)
    }

    fn runs_under_cluster_api(&self) -> bool {
        true
    }
}

impl Generations for Aws {
    fn traits(&self, spec: &MachineSpec) -> MachineTraits {
        let machine = spec.aws();
        MachineTraits {
            is_windows: machine.os == Os::Windows,
            image: match (&machine.ami_type, &machine.image) {
                (Some(_), _) => ImageSource::ByVersion,
                (None, Some(image)) => ImageSource::Named(image.clone()),
                (None, None) => ImageSource::Behind("launchTemplate"),
            },
            release: machine.release_version.clone(),
            instance_types: machine.instance_types.clone(),
            max_pods: machine.max_pods,
            reports_health: is_managed(spec),
            stamped: &[("lifecycleHooks", "[]"), ("nodeRepair", "null")],
            scheme: Some("aws"),
            ..MachineTraits::default()
        }
    }

    fn understands(&self, spec: &MachineSpec) -> bool {
        spec.config.fits::<AwsMachine>(&[])
    }

    fn understands_settings(&self, settings: &Settings) -> bool {
        settings.config.fits::<AwsSettings>(&[])
    }

    fn fields(&self, spec: &MachineSpec) -> Fields {
        hash::fields(spec)
    }

    fn default_fields(&self) -> Fields {
        hash::defaults()
    }

    fn hash(&self, spec: &MachineSpec) -> String {
        hash::hash(spec)
    }

    fn setting_fields(&self, settings: &Settings) -> Fields {
        let mut settings = settings.aws().clone();
        settings.role_policies.sort();
        let hooks = std::mem::take(&mut settings.lifecycle_hooks);
        let mut fields = flatten("", &settings);
        for hook in hooks {
            let prefix = format!("lifecycleHooks[{}]", hook.name);
            fields.extend(flatten(&prefix, &hook));
            fields.remove(&format!("{prefix}.name"));
        }
        fields
    }

    fn bootstrap<'a>(&self, spec: &'a MachineSpec) -> Option<&'a Bootstrap> {
        Some(&spec.aws().bootstrap)
    }

    fn refresh(&self, stored: &mut MachineSpec, _: &MachineSpec, bootstrap: Option<&Bootstrap>) {
        if let Some(same) = bootstrap.filter(|written| **written == stored.aws().bootstrap) {
            stored.aws_mut().bootstrap.clone_from(same);
        }
    }

    fn drop_stale(
        &self,
        pool: &mut Pool,
        current: Option<&Generation>,
        running: &Pins,
    ) -> Option<String> {
        succession::drop_stale_release(pool, current, running)
    }

    fn equivalents(
        &self,
        pool: &Pool,
        spec: &MachineSpec,
        running: &Pins,
        update_images: bool,
    ) -> Vec<Equivalent> {
        succession::equivalents(pool, spec, running, update_images)
    }

    fn inherit_pins(
        &self,
        from: &Succession,
        pool: &Pool,
        entry: &PoolRecord,
        new: &mut Generation,
    ) -> Vec<String> {
        succession::keep_network(from, pool, entry, new)
    }

    fn adopt(&self, candidate: &Candidate, pool: &Pool) -> Result<Adoption, String> {
        adoption::adopt(candidate, pool)
    }

    fn describes_machine(&self, setting: &ForeignSetting) -> bool {
        setting.field != "targetGroups" && succession::has_field(setting)
    }

    fn keeps(&self, launch: &Launch, setting: &ForeignSetting) -> bool {
        succession::keeps(launch, setting)
    }

    fn takeover_effects(&self) -> Vec<String> {
        vec![adoption::SUSPENDS_REBALANCING.to_owned()]
    }

    fn obstacles(&self, launch: &Launch) -> Vec<Prerequisite> {
        let spec = &launch.generation.spec;
        let needs_al2 = spec.aws().os == Os::Al2 && spec.aws().ami_type.is_some();
        let minor = spec.kubernetes_version.as_deref().and_then(minor_of);
        Vec::from_iter(
            minor
                .filter(|minor| needs_al2 && *minor > LAST_WITH_AL2)
                .map(|minor| Prerequisite {
                    remedy: Remedy::Blocks,
                    pool: Some(launch.pool.clone()),
                    subject: format!("image of pool {}", launch.pool),
                    message: format!(
                        "No Amazon Linux 2 image is published for Kubernetes 1.{minor}."
                    ),
                    fix: Some("# set amiType to an AL2023 or Bottlerocket one".to_owned()),
                }),
        )
    }
}
