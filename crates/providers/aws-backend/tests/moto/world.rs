//! An account with a cluster, and short ways to act on it.

use remuda_aws::spec::OnAws;
use remuda_provider::Generations;
use std::sync::Arc;
use std::time::Duration;

use aws_config::retry::RetryConfig;
use aws_config::timeout::TimeoutConfig;
use aws_config::{BehaviorVersion, Region, SdkConfig};
use aws_credential_types::Credentials;
use aws_credential_types::provider::SharedCredentialsProvider;
use remuda_aws::spec::AwsCluster;
use remuda_aws_backend::AwsBackend;
use remuda_model::api::Labels;
use remuda_model::cloud::{CloudStep, Identity, Inventory, Launch};
use remuda_model::fleet::{MachineSpec, Settings};
use remuda_model::prerequisite::{Demand, Remedy};
use remuda_provider::{Backend, Fault};
use remuda_testbed::object::{items, text};
use remuda_testbed::{Aws, Front, Group, Seeded};
use serde_json::Value;

const REGION: &str = "eu-west-1";
pub(crate) const ZONE: &str = "eu-west-1a";

pub(crate) struct World {
    pub backend: AwsBackend,
    pub front: Front,
    pub aws: Aws,
    pub seeded: Seeded,
}

pub(crate) fn identity() -> Identity {
    Identity {
        fleet: "shop".into(),
        cluster_name: "shop".into(),
        cluster_uid: "uid-1".into(),
    }
}

pub(crate) fn cluster(name: &str) -> AwsCluster {
    AwsCluster {
        region: REGION.into(),
        eks_cluster: name.into(),
    }
}

/// Built by hand, so that no AWS setting is read and no provider of the default chain exists.
pub(crate) fn mock_config(url: &str) -> SdkConfig {
    let keys = Credentials::new("testing", "testing", None, None, "mock");
    SdkConfig::builder()
        .behavior_version(BehaviorVersion::latest())
        .region(Region::new(REGION))
        .endpoint_url(url)
        .credentials_provider(SharedCredentialsProvider::new(keys))
        .retry_config(RetryConfig::standard().with_initial_backoff(Duration::from_millis(10)))
        .timeout_config(
            TimeoutConfig::builder()
                .operation_attempt_timeout(Duration::from_secs(30))
                .build(),
        )
        .build()
}

pub(crate) fn connect(url: &str, identity: Identity) -> AwsBackend {
    AwsBackend::with_config(
        &mock_config(url),
        &cluster(&identity.cluster_name),
        identity,
        None,
    )
    .unwrap()
}

pub(crate) fn labels(pairs: &[(&str, &str)]) -> Labels {
    pairs
        .iter()
        .map(|(key, value)| ((*key).to_owned(), (*value).to_owned()))
        .collect()
}

pub(crate) fn grow(launch: &Arc<Launch>, from: u32, to: u32) -> CloudStep {
    CloudStep::Grow {
        launch: launch.clone(),
        zone: ZONE.into(),
        from,
        to,
    }
}

pub(crate) fn remove(machine: &str, group: &str) -> CloudStep {
    CloudStep::Remove {
        machine: machine.into(),
        group: Some(group.into()),
    }
}

pub(crate) fn garbage_collect() -> CloudStep {
    CloudStep::GarbageCollect {
        pool: "web".into(),
        spare: Vec::new(),
    }
}

/// The text of a fault that must be fatal.
#[track_caller]
pub(crate) fn fatal<T>(result: Result<T, Fault>) -> String {
    match result.err() {
        Some(Fault::Fatal(text)) => text,
        other => panic!("expected a fatal fault, got {other:?}"),
    }
}

impl World {
    /// The backend goes through the front.
    pub(crate) fn new() -> World {
        let aws = Aws::start();
        let seeded = aws.seed("shop", "1.34");
        let front = aws.front();
        World {
            backend: connect(front.url(), identity()),
            front,
            aws,
            seeded,
        }
    }

    /// Forgets all that the backend remembers, as a crash does.
    pub(crate) fn restart(&mut self) {
        self.backend = connect(self.front.url(), identity());
    }

    pub(crate) fn spec(&self) -> MachineSpec {
        MachineSpec {
            backend: "asg".into(),
            ..MachineSpec::default()
        }
        .with_aws(|aws| {
            aws.instance_types = vec!["m6i.xlarge".into()];
            aws.image = Some(self.seeded.image.clone());
            aws.node_role = Some(self.seeded.node_role.clone());
        })
    }

    pub(crate) fn launch(&mut self, spec: MachineSpec, settings: Settings) -> Arc<Launch> {
        let found = self.backend.look_up(&spec, &settings.zones).unwrap();
        let generation = remuda_aws::Aws::OFFLINE.generation(spec, found.pins.clone());
        Arc::new(remuda_aws::Aws::OFFLINE.launch(
            "shop",
            &"web".into(),
            generation,
            settings,
            &found,
        ))
    }

    pub(crate) fn plain_launch(&mut self) -> Arc<Launch> {
        self.launch(self.spec(), Settings::default())
    }

    #[track_caller]
    pub(crate) fn perform(&mut self, step: CloudStep) {
        self.backend.perform(&step).unwrap();
    }

    #[track_caller]
    pub(crate) fn list(&mut self) -> Arc<Inventory> {
        self.backend.list(&[]).unwrap()
    }

    /// What a plan that launches one machine says of these subjects.
    pub(crate) fn said_of(
        &mut self,
        launch: &Arc<Launch>,
        subjects: &[&str],
    ) -> Vec<(Remedy, String)> {
        let demand = Demand {
            launch: launch.clone(),
            new_groups: 1,
            launches: 1,
            peak_extra: 1,
            lasting_extra: 1,
        };
        let found = self.backend.preflight(&[demand]).unwrap().into_iter();
        let found = found.filter(|prerequisite| {
            subjects
                .iter()
                .any(|subject| prerequisite.subject.starts_with(subject))
        });
        found
            .map(|prerequisite| (prerequisite.remedy, prerequisite.message))
            .collect()
    }

    /// The account's only group.
    #[track_caller]
    pub(crate) fn group(&self) -> Group {
        let mut groups = self.aws.groups();
        assert_eq!(groups.len(), 1);
        groups.remove(0)
    }

    /// Acts on a group from outside.
    #[track_caller]
    pub(crate) fn scaling(&self, action: &str, group: &str, params: &[(&str, &str)]) -> Value {
        self.aws.query(
            "autoscaling",
            action,
            &[params, &[("AutoScalingGroupName", group)]].concat(),
        )
    }

    /// The account's first group, in full.
    pub(crate) fn described_group(&self) -> Value {
        self.aws
            .query("autoscaling", "DescribeAutoScalingGroups", &[])["AutoScalingGroups"][0]
            .take()
    }

    pub(crate) fn templates(&self) -> Vec<String> {
        let reply = self.aws.query("ec2", "DescribeLaunchTemplates", &[]);
        items(&reply["launchTemplates"])
            .iter()
            .map(|template| text(&template["launchTemplateId"]).to_owned())
            .collect()
    }

    pub(crate) fn profiles(&self) -> Vec<Value> {
        items(&self.aws.query("iam", "ListInstanceProfiles", &[])["InstanceProfiles"]).to_vec()
    }

    pub(crate) fn bare_role(&self, name: &str) {
        self.aws.query(
            "iam",
            "CreateRole",
            &[("RoleName", name), ("AssumeRolePolicyDocument", "{}")],
        );
    }

    pub(crate) fn target_group(&self, name: &str) -> String {
        self.aws.seed_target_group(&self.seeded.network.vpc, name)
    }
}
