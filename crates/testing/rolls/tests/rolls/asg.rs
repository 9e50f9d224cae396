//! An Auto Scaling group on moto, with faults at the front.

use std::time::Duration;

use aws_config::retry::RetryConfig;
use aws_config::{BehaviorVersion, Region, SdkConfig};
use aws_sdk_ec2::config::{Credentials, SharedCredentialsProvider};
use remuda_aws_backend::AutoScalingGroups;
use remuda_conformance::{Mishap, Weather, for_seeds};
use remuda_engine::Owner;
use remuda_testbed::object::items;
use remuda_testbed::{Aws, Fault, ForeignGroup, Front, build};
use serde_json::{Value, json};

use crate::cluster::Machines;
use crate::suite::{Group, Plot, play};

const NAME: (&str, &str) = ("AutoScalingGroupName", "web");

struct Account {
    front: Front,
    aws: Aws,
}

/// A group of two, at its maximum unless it is autoscaled.
fn account(weather: &Weather, plot: Plot) -> Account {
    let aws = Aws::start();
    let (front, seeded) = (aws.front(), aws.seed("shop", "1.34"));
    let subnets = &seeded.network.private_subnets[..1];
    aws.seed_group(
        &seeded,
        &ForeignGroup {
            name: NAME.1,
            size: 2,
            subnets,
            labels: "",
        },
    );
    let image = ("LaunchTemplateData.ImageId", seeded.image.as_str());
    let version = [
        ("LaunchTemplateName", NAME.1),
        image,
        ("LaunchTemplateData.InstanceType", "m7i.xlarge"),
    ];
    aws.query("ec2", "CreateLaunchTemplateVersion", &version);
    // moto launches the default version, whichever a group names.
    let default = [("LaunchTemplateName", "web"), ("SetDefaultVersion", "2")];
    aws.query("ec2", "ModifyLaunchTemplate", &default);
    let max = ("MaxSize", if plot == Plot::Autoscaled { "5" } else { "2" });
    let update = [
        NAME,
        max,
        ("LaunchTemplate.LaunchTemplateName", NAME.1),
        ("LaunchTemplate.Version", "2"),
    ];
    aws.query("autoscaling", "UpdateAutoScalingGroup", &update);
    let weather = weather.clone();
    front.choose_faults(move |call| {
        Some(
            match weather.meet(
                &format!("{} {:?}", call.action, call.params.values()),
                call.is_write(),
            )? {
                Mishap::CrashBefore | Mishap::Throttled => Fault::Throttle,
                Mishap::CrashAfter | Mishap::LostReply | Mishap::Late => Fault::FailAfterEffect,
                Mishap::Stale => Fault::Stale,
            },
        )
    });
    Account { front, aws }
}

impl Account {
    fn described(&self) -> Value {
        self.aws
            .query("autoscaling", "DescribeAutoScalingGroups", &[])["AutoScalingGroups"][0]
            .take()
    }
}

impl Machines for Account {
    fn nodes(&self) -> Vec<Value> {
        let instances = self.aws.live_instances().into_iter();
        instances
            .map(|each| {
                build::node(&each.id)
                    .zone(&each.zone)
                    .provider_id(&each.provider_id())
                    .build()
            })
            .collect()
    }
}

impl Group for Account {
    fn owner(&self) -> Box<dyn Owner> {
        let region = self.aws.region();
        let config = SdkConfig::builder()
            .behavior_version(BehaviorVersion::latest())
            .region(Region::new(region.to_owned()))
            .endpoint_url(self.front.url())
            .credentials_provider(SharedCredentialsProvider::new(Credentials::new(
                "testing", "testing", None, None, "mock",
            )))
            .retry_config(RetryConfig::standard().with_initial_backoff(Duration::from_millis(10)));
        Box::new(AutoScalingGroups::with_config(&config.build(), region).unwrap())
    }

    fn settings(&self) -> Value {
        let mut group = self.described();
        let size: u32 = group["DesiredCapacity"]
            .take()
            .as_str()
            .unwrap()
            .parse()
            .unwrap();
        let members = group["Instances"].take();
        let is_protected = items(&members)
            .iter()
            .any(|member| member["ProtectedFromScaleIn"] == "true");
        json!({"size": size, "group": group, "protected": is_protected, "forced": self.front.forced_removals()})
    }

    fn scale_up(&mut self) {
        let size = (self.settings()["size"].as_u64().unwrap() + 1).to_string();
        self.aws.query(
            "autoscaling",
            "SetDesiredCapacity",
            &[NAME, ("DesiredCapacity", &size)],
        );
    }
}

#[test]
fn a_group_conforms_with_a_crash_before_and_after_each_write() {
    for plot in Plot::ALL {
        let weather = Weather::crashing();
        play(account(&weather, plot), &weather, plot, 1);
    }
}

#[test]
fn a_group_weathers_storms() {
    for_seeds(0..3, |seed| {
        let (weather, plot) = (Weather::random(seed), Plot::ALL[seed as usize % 3]);
        play(account(&weather, plot), &weather, plot, 1 + seed as u32 % 2);
    });
}
