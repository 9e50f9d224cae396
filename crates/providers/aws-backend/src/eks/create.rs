//! Creates a node group, and deletes one.

use std::time::Instant;

use aws_sdk_eks::operation::create_nodegroup::builders::CreateNodegroupFluentBuilder;
use aws_sdk_eks::types::{CapacityTypes, LaunchTemplateSpecification, NodegroupScalingConfig};
use remuda_aws::catalog::capacity_type;
use remuda_aws::spec::{NodeRepair, OnAws};
use remuda_model::cloud::Launch;
use remuda_model::generation::digest;
use remuda_model::ids::ZoneSet;
use remuda_provider::Fault;
use serde_json::{Value, json};

use super::configure::{group_tags, note_boot_taints};
use super::look_up::role_arn;
use super::update::{self, IN_USE, is_rejected_for, tokens, tokens_exhausted};
use super::{Eks, ManagedGroup};
use crate::bootstrap::UserDataForm;
use crate::convert::signed;
use crate::facts::{self, LaunchPlace};
use crate::fault::{CallError, Called};
use crate::kind::nodegroup_name;
use crate::nodegroup::metadata::{NodeMetadata, takes_label};
use crate::nodegroup::{self, Nodegroup, NodegroupState, explain, is_own_name, repair};
use crate::owner::FleetOwner;
use crate::settings::group::GroupSetting;
use crate::settings::stated::is_capacity_block;
use crate::template::managed::{form, users_template};
use crate::template::{self, Template};
use crate::{asg, inherit, scaling_group, tags};

/// These keep a name within EKS's 63 characters.
const LONGEST_POOL: usize = 28;
const LONGEST_GENERATION: usize = 17;
/// A group's quota of nodes, unless AWS has raised it.
const MOST_NODES: u32 = 450;

/// The name of a generation's group in a span. A group keeps its name through EKS's own update, so a generation that
/// returns may find its first name `taken`.
fn name(
    owner: &FleetOwner,
    (pool, generation, span): (&str, &str, &str),
    taken: &[Nodegroup],
) -> String {
    let readable = |text: &str, most| -> String {
        text.chars()
            .take(most)
            .map(|c| if c.is_ascii_alphanumeric() { c } else { '-' })
            .collect()
    };
    let start = format!(
        "remuda-{}-{}",
        readable(pool, LONGEST_POOL),
        readable(generation, LONGEST_GENERATION)
    );
    let unique = owner.group_name(pool, generation, span);
    let mut names = (0..=taken.len())
        .map(|n| format!("{start}-{}", digest(format!("{unique}\n{n}").as_bytes(), 8)));
    names
        .find(|name| taken.iter().all(|group| group.name != *name))
        .unwrap_or(start.clone())
}

/// The launch that a group's user data is made from. That data cannot change without a new machine, so it has only
/// the pool's labels that EKS does not take.
pub(crate) fn at_boot(launch: &Launch) -> Launch {
    let mut launch = launch.clone();
    launch
        .settings
        .labels
        .retain(|key, value| !takes_label(key, value));
    launch
}

/// A template as EKS takes it.
pub(crate) fn specification(template: &Template) -> LaunchTemplateSpecification {
    LaunchTemplateSpecification::builder()
        .id(&template.id)
        .version(&template.version)
        .build()
}

/// EKS may not take the release that AWS published as the newest. Unless the pool chose that, the next best is what EKS
/// picked for the generation's other groups, and then whatever it picks now.
fn releases_to_try(launch: &Launch, own: &[Nodegroup]) -> Vec<Option<String>> {
    let mut releases = vec![launch.generation.pins.release.clone()];
    if launch.generation.spec.aws().release_version.is_none() {
        let sibling = own.iter().find(|nodegroup| {
            nodegroup.ami_type.is_some() && facts::holds(&nodegroup.owned(), launch)
        });
        releases.extend([
            sibling.and_then(|nodegroup| nodegroup.release.clone()),
            None,
        ]);
        releases.dedup();
    }
    releases
}

impl Eks<'_> {
    /// Creates a group with no machines. None then launches before the group is guarded and in its target groups,
    /// and EKS's own deadline for joining cannot fail the group for good.
    pub(super) async fn create(
        &mut self,
        launch: &Launch,
        span: &ZoneSet,
        to: u32,
        own: &[Nodegroup],
    ) -> Result<(), Fault> {
        let session = self.session;
        let spec = &launch.generation.spec;
        let pins = &launch.generation.pins;
        let place = LaunchPlace::of(launch, span)?;
        let metadata = NodeMetadata::of(launch)?;
        let mut tags = group_tags(session, launch, &place, &metadata)?;
        tags.remove(tags::STAMP);
        let role = role_arn(session, spec).await?;
        let theirs = users_template(session, spec, pins.template_version).await?;
        let form = form(session, spec, theirs.as_ref())?;
        let inheritance = Box::pin(inherit::ensure(session, launch)).await?;
        let is_block = spec.aws().capacity_reservation.block
            || theirs
                .as_ref()
                .is_some_and(|version| is_capacity_block(&version.data));
        let template = match theirs {
            Some(version) => version.template,
            None => {
                note_boot_taints(&mut tags, launch, form);
                Box::pin(template::ensure_managed(session, &at_boot(launch), form)).await?
            }
        };
        // All that it may need, since EKS might write the size that it has stored along with a later change of bounds.
        let max = launch
            .settings
            .greatest_size()
            .saturating_add(launch.surge)
            .min(MOST_NODES)
            .max(to)
            .max(1);
        let sizes = NodegroupScalingConfig::builder()
            .min_size(0)
            .desired_size(0)
            .max_size(signed(max));
        let mut types = Vec::new();
        for name in spec
            .aws()
            .instance_types
            .iter()
            .filter(|_| !spec.aws().capacity_reservation.block)
        {
            types.extend((!types.contains(name)).then(|| name.clone()));
        }
        let capacity = if is_block {
            CapacityTypes::CapacityBlock
        } else {
            capacity_type(spec).into()
        };
        let inherited = inheritance.group.contains(&GroupSetting::NodeRepair);
        let inherited = inherited.then(|| NodeRepair {
            enabled: true,
            ..NodeRepair::default()
        });
        let repairs = launch
            .settings
            .aws()
            .node_repair
            .clone()
            .or(inherited)
            .filter(|repair| repair.enabled);

        let name = name(
            &session.owner,
            (&launch.pool, &launch.generation.name, span),
            own,
        );
        let request = json!([name, tags, template, role, max, types]);
        let mut call = (session
            .aws
            .eks
            .create_nodegroup()
            .cluster_name(&session.cluster.name)
            .nodegroup_name(&name))
        .node_role(role)
        .set_subnets(Some(place.subnet_ids()))
        .set_instance_types(Some(types).filter(|types| !types.is_empty()))
        .capacity_type(capacity)
        .launch_template(specification(&template))
        .scaling_config(sizes.build())
        .set_node_repair_config(repairs.as_ref().map(repair::config))
        .set_taints(metadata.sdk_taints())
        .set_labels(Some(metadata.labels.into_iter().collect()))
        .set_tags(Some(tags.into_iter().collect()));
        let mut releases = vec![None];
        if form == UserDataForm::Additions {
            call = call.set_ami_type(spec.aws().ami_type.as_deref().map(Into::into));
            call = call.set_version(spec.kubernetes_version.clone());
            releases = releases_to_try(launch, own);
        }
        let mut releases = releases.into_iter().peekable();
        while let Some(release) = releases.next() {
            let request = json!([request, release]);
            match Box::pin(self.send(call.clone().set_release_version(release), &name, request))
                .await?
            {
                Ok(()) => break,
                Err(failure)
                    if is_rejected_for(&failure, "release version")
                        && releases.peek().is_some() => {}
                // IAM takes some seconds to show a new role, and its policies, to EKS.
                Err(failure) if is_rejected_for(&failure, "role") && spec.aws().create_role => {
                    return Err(Fault::Transient(format!(
                        "EKS does not take the new role yet: {}",
                        failure.detail()
                    )));
                }
                Err(failure) => return Err(failure.into()),
            }
        }
        Ok(())
    }

    /// Sends a request for a group of this name, and returns EKS's refusal if there is one.
    async fn send(
        &mut self,
        call: CreateNodegroupFluentBuilder,
        name: &str,
        request: Value,
    ) -> Result<Result<(), CallError>, Fault> {
        let mut unseen = None;
        for token in tokens(request) {
            let reply = call.clone().client_request_token(token).send().await;
            let group = match reply.called_unless("eks:CreateNodegroup", IN_USE) {
                Err(failure) => return Ok(Err(failure)),
                // The name is taken: by the group that EKS was slow to show just now, or by an earlier run's.
                Ok(None) => unseen.ok_or_else(|| {
                    Fault::Transient(format!("EKS does not list group {name} yet"))
                })?,
                // EKS replays its answer for a day, also for a group that has been deleted since.
                Ok(Some(reply)) => match nodegroup::describe(self.session, name).await? {
                    Some(group) => group,
                    None => {
                        unseen = reply.nodegroup.as_ref().map(Nodegroup::read).transpose()?;
                        continue;
                    }
                },
            };
            self.recent.created(group, Instant::now());
            return Ok(Ok(()));
        }
        Err(tokens_exhausted(name))
    }

    /// A group that failed to be created or deleted takes no other change. It is deleted, for a later step to create
    /// again, unless this run has seen that fail. Returns whether the group was such a one.
    pub(super) async fn discard_if_failed(
        &mut self,
        managed: &ManagedGroup,
    ) -> Result<bool, Fault> {
        let group = &managed.group;
        if !matches!(
            group.status,
            NodegroupState::CreateFailed | NodegroupState::DeleteFailed
        ) {
            return Ok(false);
        }
        if group.status == NodegroupState::CreateFailed
            && (self.recent.has_created(group) || !managed.is_empty())
        {
            let id = group.id();
            let why = explain::all(&group.issues);
            return Err(Fault::Fatal(format!(
                "EKS failed to create group {id}; the next apply starts it anew. {why}"
            )));
        }
        self.delete(managed).await.map(|()| true)
    }

    pub(super) async fn delete_group(&mut self, id: &str) -> Result<(), Fault> {
        let Some(group) = self
            .read(nodegroup_name(id))
            .await?
            .filter(|nodegroup| nodegroup.status != NodegroupState::Deleting)
        else {
            return Ok(());
        };
        self.check_owned(&group)?;
        group.check_idle()?;
        let managed = self.with_scaling(group).await?;
        self.delete(&managed).await
    }

    /// EKS would delete a group that has machines, and give their pods five minutes.
    async fn delete(&mut self, managed: &ManagedGroup) -> Result<(), Fault> {
        let (ManagedGroup { group, scaling }, session) = (managed, self.session);
        if group.status == NodegroupState::DeleteFailed && self.recent.has_deleted(group) {
            let why = explain::all(&group.issues);
            return Err(Fault::Fatal(format!(
                "EKS failed to delete group {}. {why}",
                group.id()
            )));
        }
        let stand_in = scaling_group::ScalingGroup {
            name: group
                .scaling_group
                .clone()
                .unwrap_or_else(|| group.id().to_string()),
            size: if group.status == NodegroupState::Ready {
                group.stored
            } else {
                scaling_group::GroupSize::default()
            },
            ..scaling_group::ScalingGroup::default()
        };
        asg::check_empty(&session.aws, scaling.as_ref().unwrap_or(&stand_in)).await?;
        if !is_own_name(&group.name) && group.status == NodegroupState::Ready {
            Box::pin(inherit::preserve(session, &group.id(), &group.owned())).await?;
        }
        let call = session
            .aws
            .eks
            .delete_nodegroup()
            .cluster_name(&session.cluster.name)
            .nodegroup_name(&group.name);
        let reply = call
            .send()
            .await
            .called_unless("eks:DeleteNodegroup", IN_USE)?;
        reply.ok_or_else(|| update::in_use(group))?;
        self.recent.deleted(group);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use remuda_model::cloud::Identity;

    use super::*;

    fn owner() -> FleetOwner {
        FleetOwner(Identity {
            fleet: "shop".into(),
            cluster_name: "prod".into(),
            cluster_uid: "uid".into(),
        })
    }

    #[test]
    fn names_never_change() {
        let name = name(
            &owner(),
            ("general", "0123456789-abcdef", "eu-west-1a+eu-west-1b"),
            &[],
        );
        assert_eq!(name, "remuda-general-0123456789-abcdef-0fd2fe8d");
    }

    #[test]
    fn names_fit_and_differ() {
        let long = "p.".repeat(31);
        let mut taken = Vec::<Nodegroup>::new();
        for (pool, span) in [
            (&*long, "a"),
            (&*long, "a"),
            (&*long, "b"),
            (&long[..60], "a"),
        ] {
            let name = name(
                &owner(),
                (pool, "0123456789-abcdef", span),
                &taken[..taken.len().min(1)],
            );
            assert!(
                name.len() <= 63
                    && !name.contains('.')
                    && taken.iter().all(|nodegroup| nodegroup.name != name),
                "{name}"
            );
            taken.push(Nodegroup {
                name,
                ..Nodegroup::default()
            });
        }
    }
}
