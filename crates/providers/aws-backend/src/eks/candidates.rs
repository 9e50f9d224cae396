//! Describes the managed node groups that no Fleet owns as the pools that they would be.

use aws_sdk_eks::types::{self as sdk, CapacityTypes};
use remuda_aws::iam::names::name_in;
use remuda_aws::spec::{AwsMachine, LaunchTemplate, OnAws, Spot};
use remuda_model::adoption::Candidate;
use remuda_provider::Fault;

use super::{Eks, list};
use crate::candidate::{self, CandidateBuilder};
use crate::convert::unsigned;
use crate::nodegroup::{self, Nodegroup, NodegroupState};
use crate::template::TemplateVersion;
use crate::{registration, scaling_group, tags};

/// EKS puts it on a group's nodes.
const NAME_LABEL: &str = "eks.amazonaws.com/nodegroup";
/// How the names of the templates start that eksctl makes from a group's fields.
const EKSCTL_TEMPLATES: &str = "eksctl-";

impl Eks<'_> {
    /// The cluster's managed node groups that no Fleet owns: all, or the one of this name.
    pub(crate) async fn candidates(&self, name: Option<&str>) -> Result<Vec<Candidate>, Fault> {
        let mut found = Vec::new();
        for each in nodegroup::names(self.session)
            .await?
            .iter()
            .filter(|each| name.is_none_or(|name| name == *each))
        {
            let Some(full) = nodegroup::describe_in_full(self.session, each).await? else {
                continue;
            };
            let group = Nodegroup::read(&full)?;
            if !group.tags.contains_key(tags::FLEET) && group.status != NodegroupState::Deleting {
                found.push(Box::pin(self.candidate(&group, &full)).await?);
            }
        }
        Ok(found)
    }

    async fn candidate(
        &self,
        group: &Nodegroup,
        full: &sdk::Nodegroup,
    ) -> Result<Candidate, Fault> {
        let aws = &self.session.aws;
        let theirs = match &group.template {
            Some(template) => TemplateVersion::get(aws, &template.id, &template.version).await?,
            None => None,
        };
        let mut builder =
            CandidateBuilder::of(self.session, &group.name, super::NAME, full.subnets()).await?;
        builder.set_size(group.stored);
        if let Some(ami_type) = &group.ami_type {
            builder.set_ami_type(ami_type, group.version.clone());
        }
        // The group underneath launches from EKS's copy of the template, which also has what EKS chose.
        match scaling_group::by_name(aws, &Vec::from_iter(group.scaling_group.as_deref()))
            .await?
            .pop()
        {
            Some(scaling) => _ = builder.add_group(&scaling).await?,
            None => builder.add_template(theirs.as_ref()).await?,
        }
        let keeps_template = theirs
            .as_ref()
            .filter(|theirs| !theirs.name.starts_with(EKSCTL_TEMPLATES));
        if keeps_template.is_none() {
            builder.add_user_data(theirs.as_ref());
        }

        builder.set_id(group.id().to_string());
        let mut found = builder.finish().await?;
        found.group.busy = group.busy().map(str::to_owned);
        found.group.health = list::health(group);
        found
            .node_labels
            .insert(NAME_LABEL.to_owned(), group.name.clone());
        found.pins.release = group.release.clone().filter(|_| group.ami_type.is_some());
        add_own_fields(&mut found, group, full);
        if let Some(theirs) = keeps_template {
            defer_to_template(&mut found, theirs, group.ami_type.is_some());
        }
        add_gaps(&mut found, group, full);
        Ok(found)
    }
}

fn add_own_fields(found: &mut Candidate, group: &Nodegroup, full: &sdk::Nodegroup) {
    let Candidate { spec, settings, .. } = found;
    if !full.instance_types().is_empty() {
        spec.aws_mut().instance_types = full.instance_types().to_vec();
    }
    spec.aws_mut().node_role = full.node_role().map(|arn| name_in(arn).to_owned());
    spec.aws_mut().spot = (full.capacity_type() == Some(&CapacityTypes::Spot)).then(Spot::default);
    if group.template.is_none() {
        spec.aws_mut().disk.size_gib = unsigned(full.disk_size()).or(spec.aws().disk.size_gib);
        spec.aws_mut().key_pair = full
            .remote_access()
            .and_then(|access| access.ec2_ssh_key())
            .map(str::to_owned);
    }
    settings.labels.extend(
        group
            .labels
            .clone()
            .into_iter()
            .filter(|(key, _)| !registration::is_system_label(key)),
    );
    settings
        .taints
        .retain(|taint| group.taints.iter().all(|other| !other.collides_with(taint)));
    settings.taints.extend(group.taints.iter().cloned());
    settings.tags.extend(
        group
            .tags
            .clone()
            .into_iter()
            .filter(|(key, _)| !tags::is_system(key)),
    );
}

/// Names a user's own template instead of what is in it, which keeps its user data too.
fn defer_to_template(found: &mut Candidate, theirs: &TemplateVersion, has_ami_type: bool) {
    let stated = found.spec.aws().clone();
    let machine = AwsMachine {
        instance_types: if theirs.instance_type().is_some() {
            Vec::new()
        } else {
            stated.instance_types
        },
        ami_type: stated.ami_type.filter(|_| has_ami_type),
        os: stated.os,
        node_role: stated.node_role,
        spot: stated.spot,
        subnets: stated.subnets,
        launch_template: Some(LaunchTemplate {
            name: theirs.name.clone(),
            version: Some(theirs.number),
        }),
        ..AwsMachine::default()
    };
    found.spec = machine.on(
        &found.spec.backend,
        found
            .spec
            .kubernetes_version
            .as_deref()
            .filter(|_| has_ami_type),
    );
    found.pins.template_version = Some(theirs.number);
    found.unknown.retain(|field| field == "os");
}

fn add_gaps(found: &mut Candidate, group: &Nodegroup, full: &sdk::Nodegroup) {
    if full
        .resources()
        .is_some_and(|resources| resources.remote_access_security_group().is_some())
    {
        found.gaps.push(
            "It has a security group for remote access, which EKS deletes with it.".to_owned(),
        );
    }
    if !matches!(
        group.status,
        NodegroupState::Ready | NodegroupState::Updating
    ) {
        candidate::refuse(found, "EKS has not finished creating or deleting it");
    }
}
