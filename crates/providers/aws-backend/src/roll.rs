//! Anyone's Auto Scaling groups, for `roll`.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use remuda_model::api::Node;
use remuda_model::ids::{MachineId, ZoneSet};
use remuda_model::names;
use remuda_model::phrase::{comment, counted, quote};
use remuda_model::prerequisite::obstacle;
use remuda_model::roll::{BorrowedGroup, ForeignGroup};
use remuda_model::targets::TargetStep;
use remuda_provider::{Fault, Fence, GroupNow, Owner};
use serde_json::json;
use tokio::runtime::Runtime;

use crate::account::Account;
use crate::asg::{Asg, NAME, Original};
use crate::backend::{run, runtime, write};
use crate::instances::{self, Instance};
use crate::scaling_group::{self, GroupMember, ScalingGroup};
use crate::session::Session;
use crate::template::TemplateVersion;
use crate::{login, tags};

/// It connects once it meets a node of AWS's, in that node's region.
#[derive(Default)]
pub struct AutoScalingGroups {
    connection: Option<(Runtime, Arc<Session>, Asg)>,
    fence: Fence,
}

/// The region in a node's label, or else in its zone, which may be a local one such as `us-west-2-lax-1a`.
fn region_of(node: &Node) -> Option<String> {
    let zone = node
        .provider_id
        .as_deref()?
        .strip_prefix("aws://")?
        .rsplit('/')
        .nth(1)?;
    let end = zone.find(|c: char| c.is_ascii_digit()).map(|at| at + 1);
    node.label(names::REGION)
        .or(end.map(|end| &zone[..end]))
        .map(str::to_owned)
}

fn connection(runtime: Runtime, account: Account) -> (Runtime, Arc<Session>, Asg) {
    let session = Arc::new(Session::without_cluster(account));
    (runtime, Arc::clone(&session), Asg::new(session))
}

fn original_of(group: &BorrowedGroup) -> Original {
    Original {
        surge: group.asked.saturating_sub(group.removed.len() as u32),
        ..serde_json::from_value(group.details.clone()).unwrap_or_default()
    }
}

impl AutoScalingGroups {
    /// For groups in one region, with these settings in place of the environment's.
    pub fn with_config(
        config: &aws_config::SdkConfig,
        region: &str,
    ) -> Result<AutoScalingGroups, Fault> {
        let connection = Some(connection(runtime()?, Account::new(config, region)));
        Ok(AutoScalingGroups {
            connection,
            fence: Fence::default(),
        })
    }

    fn connect(&mut self, region: &str) -> Result<&mut (Runtime, Arc<Session>, Asg), Fault> {
        let connection = match self.connection.take() {
            Some(connection) => connection,
            None => {
                login::check_profile()?;
                let runtime = runtime()?;
                let account = run(&runtime, Account::from_environment(region));
                connection(runtime, account)
            }
        };
        Ok(self.connection.insert(connection))
    }

    fn write<T>(
        &mut self,
        group: &BorrowedGroup,
        work: impl AsyncFnOnce(&mut Asg, &Original) -> Result<T, Fault>,
    ) -> Result<T, Fault> {
        let (original, fence) = (original_of(group), self.fence.clone());
        let (runtime, _, asg) = self.connect(&original.region)?;
        write(runtime, &fence, work(asg, &original))
    }
}

/// Whether a member was launched from something else than the group now names. `None` if nothing says.
fn is_outdated(
    group: &ScalingGroup,
    targets: &[TemplateVersion],
    member: &GroupMember,
    instance: Option<&Instance>,
) -> Option<bool> {
    if group.setup.template.is_none() {
        return Some(member.launch_configuration != group.extras.launch_configuration);
    }
    let tag = |key: &str| instance.and_then(|instance| instance.tags.get(key));
    let Some(id) = tag(tags::TEMPLATE_ID).or(member.template_id.as_ref()) else {
        return member.launch_configuration.as_ref().map(|_| true);
    };
    let Some(target) = targets.iter().find(|target| target.template.id == *id) else {
        return Some(true);
    };
    let versions = tag(tags::LAUNCHED_VERSION)
        .into_iter()
        .chain(&member.template_version);
    Some(
        versions
            .filter_map(|version| version.parse::<u32>().ok())
            .next()?
            != target.number,
    )
}

async fn describe(
    session: &Session,
    asg: &Asg,
    group: &ScalingGroup,
) -> Result<ForeignGroup, Fault> {
    let (aws, name) = (&session.aws, &group.name);
    let title = format!("Auto Scaling group {name}");
    let own = group
        .setup
        .template
        .iter()
        .map(|template| (template.id.as_str(), template.version.as_str()));
    let overrides = group
        .setup
        .overrides()
        .iter()
        .filter_map(|each| each.launch_template_specification());
    let overrides = overrides.filter_map(|each| {
        Some((
            each.launch_template_id()?,
            each.version().unwrap_or("$Default"),
        ))
    });
    let mut targets = Vec::new();
    for (id, version) in own.chain(overrides) {
        targets.extend(TemplateVersion::get(aws, id, version).await?);
    }
    let instances = instances::of_group(aws, name).await?;
    let instances = BTreeMap::from_iter(instances.iter().map(|instance| (&instance.id, instance)));
    let live = || group.members.iter().filter(|member| member.is_live());
    let judged = || {
        live().map(|member| {
            (
                member,
                is_outdated(group, &targets, member, instances.get(&member.id).copied()),
            )
        })
    };
    let is_suspended = |process: &str| group.extras.suspended.iter().any(|own| own == process);
    let refusals = [
        (
            asg.is_refreshing(name).await?,
            "has an instance refresh running",
            "describe-instance-refreshes --auto-scaling-group-name",
            "let it finish, or cancel it",
        ),
        (
            group.setup.template.is_some() && targets.is_empty(),
            "names a launch template version that is gone",
            DESCRIBE,
            "give it one that exists",
        ),
        (
            is_suspended("Launch") || is_suspended("Terminate"),
            "has its process Launch or Terminate suspended",
            DESCRIBE,
            "resume that first",
        ),
        (
            live().any(|member| member.weight != 1),
            "has instance types with weights, and remuda counts machines",
            DESCRIBE,
            "use --exec, or an instance refresh",
        ),
        (
            group.setup.tags.contains_key(tags::FLEET),
            "belongs to a Fleet",
            DESCRIBE,
            "change it with remuda apply",
        ),
    ];
    let refuse = |(_, what, verb, advice): (bool, &str, &str, &str)| {
        obstacle(
            title.clone(),
            format!("{title} {what}."),
            format!("aws autoscaling {verb} {}{}", quote(name), comment(advice)),
        )
    };
    let unknown = judged().filter(|(_, verdict)| verdict.is_none()).count();
    let zones = Vec::from_iter(live().map(|member| member.zone.clone()));
    Ok(ForeignGroup {
        pool: group
            .setup
            .tags
            .get(tags::NODEGROUP)
            .unwrap_or(name)
            .as_str()
            .into(),
        group: BorrowedGroup {
            way: NAME.to_owned(),
            title: title.clone(),
            span: ZoneSet::of(&zones),
            details: json!(Original::of(&aws.region, group)),
            others: group
                .members
                .iter()
                .map(|member| member.id.as_str().into())
                .collect(),
            ..BorrowedGroup::default()
        },
        outdated: judged()
            .filter(|(_, verdict)| *verdict == Some(true))
            .map(|(member, _)| member.id.as_str().into())
            .collect(),
        target: match targets.first() {
            Some(target) => format!(
                "version {} of launch template {}",
                target.number, target.name
            ),
            None => format!(
                "launch configuration {}",
                group
                    .extras
                    .launch_configuration
                    .as_deref()
                    .unwrap_or_default()
            ),
        },
        refusals: refusals
            .into_iter()
            .filter(|(applies, ..)| *applies)
            .map(refuse)
            .collect(),
        notes: Vec::from_iter((unknown > 0).then(|| {
            format!(
                "Nothing says what {} of {name} came from, so only --all replaces those.",
                counted(unknown, "machine")
            )
        })),
        ..ForeignGroup::default()
    })
}

const DESCRIBE: &str = "describe-auto-scaling-groups --auto-scaling-group-names";

impl Owner for AutoScalingGroups {
    fn way(&self) -> &'static str {
        NAME
    }

    fn find(&mut self, nodes: &[&Node]) -> Result<Vec<ForeignGroup>, Fault> {
        // Cluster API would set such a group's size back.
        let own = nodes.iter().filter(|node| {
            node.machine_owner.is_none() && node.machine_id().is_some_and(|id| id.starts_with("i-"))
        });
        let own =
            Vec::from_iter(own.filter_map(|node| Some((region_of(node)?, node.machine_id()?))));
        let Some((region, _)) = own.first() else {
            return Ok(Vec::new());
        };
        let (runtime, session, asg) = self.connect(region)?;
        run(runtime, async {
            let instances =
                instances::by_id(&session.aws, &Vec::from_iter(own.iter().map(|(_, id)| *id)))
                    .await?;
            let names = Vec::from_iter(BTreeSet::from_iter(
                instances.iter().filter_map(Instance::group),
            ));
            let mut found = Vec::new();
            for group in scaling_group::by_name(&session.aws, &names).await? {
                found.push(Box::pin(describe(session, asg, &group)).await?);
            }
            Ok(found)
        })
    }

    fn read(&mut self, group: &BorrowedGroup) -> Result<GroupNow, Fault> {
        let original = original_of(group);
        let (runtime, _, asg) = self.connect(&original.region)?;
        run(runtime, asg.read_borrowed(&original))
    }

    fn resize(&mut self, group: &BorrowedGroup, from: u32, to: u32) -> Result<(), Fault> {
        self.write(group, async |asg, original| {
            asg.resize_borrowed(original, from, to).await
        })
    }

    fn remove(&mut self, group: &BorrowedGroup, machine: &MachineId) -> Result<(), Fault> {
        self.write(group, async |asg, original| {
            asg.remove_borrowed(original, machine).await
        })
    }

    fn retarget(&mut self, step: &TargetStep) -> Result<(), Fault> {
        self.connection
            .as_mut()
            .map_or(Ok(()), |(runtime, _, asg)| {
                write(runtime, &self.fence, asg.retarget(step))
            })
    }

    fn restore(&mut self, group: &BorrowedGroup) -> Result<Vec<String>, Fault> {
        self.write(group, async |asg, original| asg.restore(original).await)
    }

    fn guard(&mut self, fence: Fence) {
        self.fence = fence;
    }

    fn poll_interval(&self) -> Duration {
        self.connection
            .as_ref()
            .map_or(Duration::ZERO, |(_, session, _)| {
                session.aws.poll_interval()
            })
    }
}
