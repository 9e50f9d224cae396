//! Launches instances, one call and one client token for each.

use std::time::{Duration, Instant};

use aws_sdk_ec2::types::{
    InstanceInterruptionBehavior, InstanceMarketOptionsRequest, LaunchTemplateSpecification,
    MarketType, ResourceType, SpotInstanceType, SpotMarketOptions, TagSpecification,
};
use remuda_aws::spec::OnAws;
use remuda_model::api::Labels;
use remuda_model::generation::digest;
use remuda_provider::Fault;

use super::groups::{alive, instance_tags, settings_tags};
use super::{Ec2, Order, choice};
use crate::adapters::{self, Adapter};
use crate::clock::now;
use crate::facts::LaunchPlace;
use crate::fault::{CallCause, Called};
use crate::instances::{Instance, Life};
use crate::template::{self, Template};
use crate::{inherit, tags};

/// After this long the engine gets its turn again, and the rest of the order waits.
const LONGEST_FILL: Duration = Duration::from_secs(10);

/// Another type, another subnet or a later try may work.
const NO_ROOM: &[&str] = &[
    "InstanceLimitExceeded",
    "InsufficientCapacity",
    "InsufficientFreeAddressesInSubnet",
    "InsufficientHostCapacity",
    "InsufficientInstanceCapacity",
    "InsufficientVolumeCapacity",
    "MaxSpotInstanceCountExceeded",
    "PendingVerification",
    "ReservationCapacityExceeded",
    "SpotMaxPriceTooLow",
    "UnfulfillableCapacity",
    "Unsupported",
    "VcpuLimitExceeded",
    "VolumeLimitExceeded",
];

/// All of a request but the instance type and the subnet.
struct RunRequest<'a> {
    order: &'a Order,
    template: &'a Template,
    tags: Labels,
    is_spot: bool,
    adapters: &'a [Adapter],
}

/// What EC2 made of a client token.
enum Answer {
    /// A new instance, or the one that an earlier run launched with it.
    Instance(Box<Instance>),
    /// Its instance has been terminated.
    Spent,
    /// It was used with other parameters.
    Taken,
    NoRoom(String),
    Throttled,
}

impl Ec2 {
    /// Launches until the group has the order's size, and returns whether it has. If not, the order says why.
    pub(super) async fn fill(
        &mut self,
        order: &mut Order,
        mut members: Vec<Instance>,
    ) -> Result<bool, Fault> {
        let session = self.session.clone();
        let launch = order.launch.clone();
        let began = Instant::now();
        let spec = &launch.generation.spec;
        let poll = session.aws.poll_interval();
        let place = LaunchPlace::of(&launch, &order.zone)?;
        let subnets = &place.subnet_ids();
        let tags = instance_tags(&session, &launch, &place)?;
        Box::pin(inherit::ensure(&session, &launch)).await?;
        let template = Box::pin(template::ensure(&session, &launch)).await?;
        let adapters = &adapters::of(&session.aws, spec).await?;
        let is_listing_whole =
            self.first_launch.get_or_insert(began).elapsed() >= self.longest_lag();
        let group = digest(
            session
                .owner
                .group_name(&launch.pool, &launch.generation.name, &order.zone)
                .as_bytes(),
            32,
        );

        if let Some(why) = self.recent.failures(&members) {
            order.error = Some(why);
            order.next_try = Instant::now() + poll * 4;
            return Ok(false);
        }

        let mut error = None;
        let mut pause = Duration::ZERO;
        for slot in choice::free_slots(&members, now()) {
            let token = format!("remuda-{group}-{slot}");
            if self.recent.spent.contains(&token) {
                continue;
            }
            if alive(&members) >= order.size {
                break;
            }
            let mut tags = tags.clone();
            tags.insert(tags::SLOT.to_owned(), slot.to_string());
            let request = RunRequest {
                order,
                template: &template,
                tags,
                is_spot: choice::is_spot(spec, &members),
                adapters,
            };
            match Box::pin(self.launch_one(
                &request,
                &token,
                &choice::candidates(spec, subnets, slot),
            ))
            .await?
            {
                // One that is listed under this token has merely lost its slot tag.
                Answer::Instance(instance)
                    if members.iter().all(|other| other.id != instance.id) =>
                {
                    self.recent.launched((*instance).clone(), Instant::now());
                    members.push(*instance);
                }
                Answer::Instance(_) | Answer::Spent => {}
                Answer::Taken if is_listing_whole => {}
                Answer::Taken => {
                    error = Some(
                        "an earlier run may have launched one that EC2 does not list yet".into(),
                    );
                    pause = poll;
                    break;
                }
                Answer::NoRoom(why) => {
                    error = Some(why);
                    pause = poll * 4;
                    break;
                }
                Answer::Throttled => {
                    error = Some("AWS is throttling ec2:RunInstances".to_owned());
                    pause = poll;
                    break;
                }
            }
            self.recent.spent.insert(token);
            if began.elapsed() >= LONGEST_FILL {
                break;
            }
        }
        order.error = error;
        order.next_try = Instant::now() + pause;
        Ok(alive(&members) >= order.size)
    }

    /// Every candidate gets the same token, so that at most one launches whichever an earlier run chose.
    async fn launch_one(
        &self,
        request: &RunRequest<'_>,
        token: &str,
        candidates: &[(&str, &str)],
    ) -> Result<Answer, Fault> {
        let mut refusal = None;
        let mut untried = Vec::new();
        for (index, candidate) in candidates.iter().enumerate() {
            match self.run(request, token, *candidate).await? {
                Answer::NoRoom(why) => _ = refusal.get_or_insert(why),
                Answer::Taken => untried.push((index, *candidate)),
                answer => return Ok(answer),
            }
        }
        let Some(refusal) = refusal else {
            return Ok(Answer::Taken);
        };
        // EC2 can bind a token to a request that it refused. Then it has no instance, and the others need their own.
        for (index, candidate) in untried {
            match self
                .run(request, &format!("{token}-{index}"), candidate)
                .await?
            {
                Answer::NoRoom(_) => {}
                answer => return Ok(answer),
            }
        }
        Ok(Answer::NoRoom(refusal))
    }

    async fn run(
        &self,
        request: &RunRequest<'_>,
        token: &str,
        (kind, subnet): (&str, &str),
    ) -> Result<Answer, Fault> {
        let RunRequest {
            order: Order { launch, zone, .. },
            template,
            tags,
            is_spot,
            adapters,
        } = request;
        let template = LaunchTemplateSpecification::builder()
            .launch_template_id(&template.id)
            .version(&template.version);
        let tagged = |resource, tags| {
            TagSpecification::builder()
                .resource_type(resource)
                .set_tags(Some(tags::to_ec2(tags)))
                .build()
        };
        let volume_tags = settings_tags(&self.session, launch);
        let spot = launch
            .generation
            .spec
            .aws()
            .spot
            .as_ref()
            .filter(|_| *is_spot)
            .map(|spot| {
                let options = SpotMarketOptions::builder()
                    .spot_instance_type(SpotInstanceType::OneTime)
                    .instance_interruption_behavior(InstanceInterruptionBehavior::Terminate)
                    .set_max_price(spot.max_price.clone());
                InstanceMarketOptionsRequest::builder()
                    .market_type(MarketType::Spot)
                    .spot_options(options.build())
                    .build()
            });
        // Never repeated unseen: the listing is read first, in case the token is not honoured.
        let call = adapters::place(
            self.session.aws.ec2_once.run_instances(),
            adapters,
            launch,
            subnet,
        )
        .client_token(token)
        .launch_template(template.build())
        .instance_type(kind.into())
        .set_instance_market_options(spot)
        .min_count(1)
        .max_count(1)
        .tag_specifications(tagged(ResourceType::Instance, tags))
        .tag_specifications(tagged(ResourceType::Volume, &volume_tags));
        let reply = match call.send().await.called("ec2:RunInstances") {
            Ok(reply) => reply,
            Err(failure) => {
                return match failure.code() {
                    "IdempotentInstanceTerminated" => Ok(Answer::Spent),
                    "IdempotentParameterMismatch" => Ok(Answer::Taken),
                    code if NO_ROOM.contains(&code) => Ok(Answer::NoRoom(failure.detail())),
                    _ if failure.cause == CallCause::Throttled => Ok(Answer::Throttled),
                    _ => Err(failure.into()),
                };
            }
        };
        match reply.instances().first().and_then(Instance::read) {
            Some(instance) if instance.life != Life::Live => Ok(Answer::Spent),
            Some(instance) => Ok(Answer::Instance(Box::new(Instance {
                tags: tags.clone(),
                zone: zone.to_string(),
                ..instance
            }))),
            None => Err(Fault::Transient(
                "EC2 did not say which instance it launched".to_owned(),
            )),
        }
    }
}
