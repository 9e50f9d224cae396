//! Creates a node group, and deletes one.

use std::time::Instant;

use aws_sdk_eks::types::{CapacityTypes, LaunchTemplateSpecification, NodeRepairConfig, NodegroupScalingConfig};
use remuda_core::cloud::Launch;
use remuda_core::fleet::Size;
use remuda_core::generation::digest;
use remuda_engine::Fault;

use super::configure::{group_tags, note_boot_taints};
use super::group::{self, Nodegroup, Status};
use super::look_up::{form, role_arn, users_template};
use super::update::{IN_USE, only_replays, tokens};
use super::wear::{Wear, takes_label};
use super::{Eks, Managed, explain, name_in};
use crate::facts::Place;
use crate::fault::Called;
use crate::inherit::{self, GroupSetting};
use crate::owner::Owner;
use crate::template::{self, Form, Template, signed};
use crate::{asg, tags};

/// These keep a name within EKS's 63 characters.
const LONGEST_POOL: usize = 28;
const LONGEST_GENERATION: usize = 17;

/// The name of a generation's group in a span. A group keeps its name through EKS's own update, so a generation that
/// returns may find its first name `taken`.
fn name(owner: &Owner, (pool, generation, span): (&str, &str, &str), taken: &[Nodegroup]) -> String {
    let readable = |text: &str, most| -> String {
        text.chars().take(most).map(|c| if c.is_ascii_alphanumeric() { c } else { '-' }).collect()
    };
    let start = format!("remuda-{}-{}", readable(pool, LONGEST_POOL), readable(generation, LONGEST_GENERATION));
    let unique = owner.group_name(pool, generation, span);
    let mut names = (0..=taken.len()).map(|n| format!("{start}-{}", digest(format!("{unique}\n{n}").as_bytes(), 8)));
    names.find(|name| taken.iter().all(|group| group.name != *name)).unwrap_or(start.clone())
}

/// Whether a group's name is of the form that [`name`] gives, so that it was not adopted.
pub fn is_own_name(name: &str) -> bool {
    let digest = name.rsplit('-').next().unwrap_or_default();
    name.starts_with("remuda-") && digest.len() == 8 && digest.chars().all(|c| c.is_ascii_hexdigit())
}

/// The launch that a group's user data is made from. That data cannot change without a new machine, so it has only
/// the pool's labels that EKS does not take.
pub fn at_boot(launch: &Launch) -> Launch {
    let mut launch = launch.clone();
    launch.settings.labels.retain(|key, value| !takes_label(key, value));
    launch
}

/// A template as EKS takes it.
pub fn specification(template: &Template) -> LaunchTemplateSpecification {
    LaunchTemplateSpecification::builder().id(&template.id).version(&template.version).build()
}

impl Eks<'_> {
    /// Creates a group with no machines. None then launches before the group is guarded and in its target groups,
    /// and EKS's own deadline for joining cannot fail the group for good.
    pub(super) async fn create(
        &mut self,
        launch: &Launch,
        span: &str,
        to: u32,
        own: &[Nodegroup],
    ) -> Result<(), Fault> {
        let (session, spec, pins) = (self.session, &launch.generation.spec, &launch.generation.pins);
        let (place, wear) = (Place::of(launch, span)?, Wear::of(launch)?);
        let mut tags = group_tags(session, launch, &place, &wear)?;
        tags.remove(tags::STAMP);
        let role = role_arn(session, spec).await?;
        let theirs = users_template(session, spec, pins.template_version).await?;
        let form = form(session, spec, theirs.as_ref())?;
        let heritage = Box::pin(inherit::settle(session, launch)).await?;
        let template = match theirs {
            Some(version) => version.template,
            None => {
                note_boot_taints(&mut tags, launch, form);
                Box::pin(template::ensure_managed(session, &at_boot(launch), form)).await?
            }
        };
        let max = match launch.settings.size {
            Size::Fixed(size) => size.max(to),
            Size::Range { .. } => to,
        };
        let sizes = NodegroupScalingConfig::builder().min_size(0).desired_size(0).max_size(signed(max.max(1)));
        let mut types = Vec::new();
        for name in &spec.instance_types {
            types.extend((!types.contains(name)).then(|| name.clone()));
        }

        let name = name(&session.owner, (&launch.pool, &launch.generation.name, span), own);
        let request = format!("{name} {tags:?} {template:?} {role} {max} {types:?}");
        let mut call = (session.aws.eks.create_nodegroup().cluster_name(&session.cluster.name).nodegroup_name(&name))
            .node_role(role)
            .set_subnets(Some(place.subnet_ids()))
            .set_instance_types(Some(types).filter(|types| !types.is_empty()))
            .capacity_type(if spec.spot.is_some() { CapacityTypes::Spot } else { CapacityTypes::OnDemand })
            .launch_template(specification(&template))
            .scaling_config(sizes.build())
            .set_taints(wear.sdk_taints())
            .set_labels(Some(wear.labels.into_iter().collect()))
            .set_tags(Some(tags.into_iter().collect()));
        if heritage.group.contains(&GroupSetting::NodeRepair) {
            call = call.node_repair_config(NodeRepairConfig::builder().enabled(true).build());
        }
        if form == Form::Additions {
            call = call.set_ami_type(spec.ami_type.as_deref().map(Into::into));
            call = call.set_version(spec.kubernetes_version.clone()).set_release_version(pins.release.clone());
        }

        let mut unseen = None;
        for token in tokens(request) {
            let reply = call.clone().client_request_token(token).send().await;
            let Some(reply) = reply.called_unless("eks:CreateNodegroup", IN_USE)? else {
                // The name is taken: by the group that EKS was slow to show just now, or by an earlier run's.
                let group = unseen.ok_or_else(|| Fault::Transient(format!("EKS does not list group {name} yet")))?;
                self.recent.created(group, Instant::now());
                return Ok(());
            };
            // EKS replays its answer for a day, also for a group that has been deleted since.
            if let Some(group) = group::describe(session, &name).await? {
                self.recent.created(group, Instant::now());
                return Ok(());
            }
            unseen = reply.nodegroup.as_ref().map(Nodegroup::read).transpose()?;
        }
        Err(only_replays(&name))
    }

    /// A group that failed to be created or deleted takes no other change. It is deleted, for a later step to create
    /// again, unless this run has seen that fail. Returns whether the group was such a one.
    pub(super) async fn discard_if_failed(&mut self, managed: &Managed) -> Result<bool, Fault> {
        let group = &managed.group;
        if !matches!(group.status, Status::CreateFailed | Status::DeleteFailed) {
            return Ok(false);
        }
        if group.status == Status::CreateFailed && (self.recent.has_created(group) || !managed.is_empty()) {
            let (id, why) = (group.id(), explain::all(&group.issues));
            return Err(Fault::Fatal(format!("EKS failed to create group {id}; the next apply starts it anew. {why}")));
        }
        self.delete(managed).await.map(|()| true)
    }

    pub(super) async fn delete_group(&mut self, id: &str) -> Result<(), Fault> {
        let Some(group) = self.read(name_in(id)).await?.filter(|it| it.status != Status::Deleting) else {
            return Ok(());
        };
        self.check_owned(&group)?;
        group.check_idle()?;
        let managed = self.with_scaling(group).await?;
        self.delete(&managed).await
    }

    /// EKS would delete a group that has machines, and give their pods five minutes.
    async fn delete(&mut self, managed: &Managed) -> Result<(), Fault> {
        let (Managed { group, scaling }, session) = (managed, self.session);
        if group.status == Status::DeleteFailed && self.recent.has_deleted(group) {
            let why = explain::all(&group.issues);
            return Err(Fault::Fatal(format!("EKS failed to delete group {}. {why}", group.id())));
        }
        let stand_in = asg::Group {
            name: group.scaling_group.clone().unwrap_or_else(|| group.id()),
            size: if group.status == Status::Ready { group.stored } else { asg::Size::default() },
            ..asg::Group::default()
        };
        asg::check_empty(&session.aws, scaling.as_ref().unwrap_or(&stand_in)).await?;
        if !is_own_name(&group.name) && group.status == Status::Ready {
            Box::pin(inherit::preserve(session, &group.id(), &group.owned())).await?;
        }
        let call = session.aws.eks.delete_nodegroup().cluster_name(&session.cluster.name).nodegroup_name(&group.name);
        let reply = call.send().await.called_unless("eks:DeleteNodegroup", IN_USE)?;
        reply.ok_or_else(|| super::update::in_use(group))?;
        self.recent.deleted(group);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use remuda_core::cloud::Identity;

    use super::*;

    fn owner() -> Owner {
        Owner(Identity { fleet: "shop".into(), cluster_name: "prod".into(), cluster_uid: "uid".into() })
    }

    #[test]
    fn names_never_change() {
        let name = name(&owner(), ("general", "0123456789-abcdef", "eu-west-1a+eu-west-1b"), &[]);
        assert_eq!(name, "remuda-general-0123456789-abcdef-0fd2fe8d");
    }

    #[test]
    fn names_fit_and_differ() {
        let (long, mut taken) = ("p.".repeat(31), Vec::<Nodegroup>::new());
        for (pool, span) in [(&*long, "a"), (&*long, "a"), (&*long, "b"), (&long[..60], "a")] {
            let name = name(&owner(), (pool, "0123456789-abcdef", span), &taken[..taken.len().min(1)]);
            assert!(name.len() <= 63 && !name.contains('.') && taken.iter().all(|it| it.name != name), "{name}");
            taken.push(Nodegroup { name, ..Nodegroup::default() });
        }
    }
}
