//! A pool's life on each backend, with faults at the front.

use remuda_aws::spec::Disk;
use remuda_aws::spec::OnAws;
use remuda_aws_backend::AwsBackend;
use remuda_conformance::{Mishap, Site, Truth, Weather, for_seeds, live};
use remuda_model::fleet::MachineSpec;
use remuda_provider::{Backend, Fault};
use remuda_testbed::{Call, Fault as Injected};

use crate::world::*;

/// A role with no instance profile, so that the pool makes its own.
const ROLE: &str = "bare";

struct Account {
    world: World,
    backend: &'static str,
}

/// A call, without the tokens that the SDK draws at random.
fn request(call: &Call) -> String {
    let params = call
        .params
        .iter()
        .filter(|(key, _)| !key.ends_with("Token") && *key != "Version");
    format!(
        "{} {}",
        call.action,
        Vec::from_iter(params.map(|(_, value)| value.as_str())).join(" ")
    )
}

impl Account {
    fn new(backend: &'static str) -> Account {
        let world = World::new();
        world.bare_role(ROLE);
        world.front.hold_nodegroups(true);
        Account { world, backend }
    }

    fn live_in(&mut self, weather: Weather) {
        let shared = weather.clone();
        self.world.front.choose_faults(move |call| {
            Some(match shared.meet(&request(call), call.is_write())? {
                Mishap::CrashBefore | Mishap::Throttled => Injected::Throttle,
                Mishap::CrashAfter | Mishap::LostReply | Mishap::Late => Injected::FailAfterEffect,
                Mishap::Stale => Injected::Stale,
            })
        });
        live(self, &weather);
    }
}

impl Site for Account {
    fn start(&mut self) -> Result<Box<dyn Backend>, Fault> {
        let backend = AwsBackend::with_config(
            &mock_config(self.world.front.url()),
            &cluster("shop"),
            identity(),
            None,
        )?;
        Ok(Box::new(backend.using([self.backend])))
    }

    fn specs(&self) -> [MachineSpec; 2] {
        [40, 80].map(|size| {
            MachineSpec {
                backend: self.backend.into(),
                ..self.world.spec()
            }
            .with_aws(|aws| {
                aws.node_role = Some(ROLE.into());
                aws.disk = Disk {
                    size_gib: Some(size),
                    ..Disk::default()
                };
            })
        })
    }

    fn span(&self) -> &str {
        ZONE
    }

    fn pass_time(&mut self) {
        self.world.front.settle_nodegroups();
    }

    fn truth(&self) -> Truth {
        let all = self.world.aws.instances();
        Truth {
            launched: all.len(),
            running: all
                .into_iter()
                .filter(|instance| instance.is_live())
                .map(|instance| instance.id.into())
                .collect(),
        }
    }

    fn leftovers(&self) -> Vec<String> {
        let World { aws, front, .. } = &self.world;
        let groups = aws.groups().into_iter().map(|group| group.name);
        let nodegroups = front
            .nodegroups()
            .into_iter()
            .map(|nodegroup| nodegroup["nodegroupName"].to_string());
        let profiles = self
            .world
            .profiles()
            .into_iter()
            .map(|profile| profile["InstanceProfileName"].to_string());
        let own_profiles = profiles.filter(|name| name.contains("remuda"));
        groups
            .chain(nodegroups)
            .chain(own_profiles)
            .chain(self.world.templates())
            .chain(front.forced_removals())
            .collect()
    }
}

fn weather_all(backend: &'static str) {
    for_seeds(0..1, |seed| {
        Account::new(backend).live_in(Weather::random(seed))
    });
}

#[test]
fn asg_survives_a_crash_before_and_after_each_write() {
    Account::new("asg").live_in(Weather::crashing());
}

#[test]
fn ec2_survives_a_crash_before_and_after_each_write() {
    Account::new("ec2").live_in(Weather::crashing());
}

#[test]
fn eks_survives_a_crash_before_and_after_each_write() {
    Account::new("eks").live_in(Weather::crashing());
}

#[test]
fn asg_survives_random_faults() {
    weather_all("asg");
}

#[test]
fn ec2_survives_random_faults() {
    weather_all("ec2");
}

#[test]
fn eks_survives_random_faults() {
    weather_all("eks");
}
