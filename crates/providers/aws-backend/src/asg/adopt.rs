//! Finds the cluster's self-managed groups, and makes one a pool's own.

use remuda_aws::iam::names::name_in;
use remuda_aws::spec::{OnAws, Spot, SpotStrategy};
use remuda_model::adoption::Candidate;
use remuda_model::cloud::Launch;
use remuda_model::ids::ZoneSet;
use remuda_provider::Fault;

use super::Asg;
use super::configure::write_tags;
use crate::candidate::{self, CandidateBuilder};
use crate::convert::unsigned;
use crate::facts::{self, LaunchPlace, gone};
use crate::profile;
use crate::scaling_group::{self, ScalingGroup};
use crate::tags::{self, EKSCTL_NAME};

impl Asg {
    /// The cluster's self-managed groups that no Fleet owns: all, or those of this name.
    pub(crate) async fn candidates(&self, name: Option<&str>) -> Result<Vec<Candidate>, Fault> {
        let mut found = Vec::new();
        for group in scaling_group::of_cluster(&self.session)
            .await?
            .iter()
            .filter(|group| self.is_free(group))
        {
            let known_as = group.setup.tags.get(EKSCTL_NAME).unwrap_or(&group.name);
            if name.is_none_or(|name| name == known_as || name == group.name) {
                found.push(Box::pin(self.candidate(group, name.unwrap_or(known_as))).await?);
            }
        }
        Ok(found)
    }

    fn is_free(&self, group: &ScalingGroup) -> bool {
        let has = |key: &str| group.setup.tags.contains_key(key);
        has(&tags::of_cluster(&self.session.cluster.name))
            && !has(tags::FLEET)
            && !has(tags::NODEGROUP)
            && !group.is_deleting
    }

    async fn candidate(&self, group: &ScalingGroup, name: &str) -> Result<Candidate, Fault> {
        let mut builder =
            CandidateBuilder::of(&self.session, name, super::NAME, &group.extras.subnets).await?;
        let template = builder.add_group(group).await?;
        builder.add_user_data(template.as_ref());
        let mut found = builder.finish().await?;

        let label = group.setup.tags.get_key_value(EKSCTL_NAME);
        found
            .node_labels
            .extend(label.map(|(key, value)| (key.clone(), value.clone())));
        if let Some(name) = template
            .as_ref()
            .and_then(|template| template.profile())
            .map(name_in)
        {
            found.spec.aws_mut().node_role = profile::role_in(&self.session.aws, name).await?;
            found.spec.aws_mut().instance_profile = found
                .spec
                .aws()
                .node_role
                .is_none()
                .then(|| name.to_owned());
        }
        found.spec.aws_mut().spot = spot(group).or_else(|| {
            template
                .as_ref()
                .filter(|version| version.asks_for_spot())
                .map(|_| Spot::default())
        });

        if template.is_none() {
            candidate::refuse(&mut found, "its launch template no longer exists");
        }
        let overrides = group.setup.overrides();
        if overrides.iter().any(|overrides| {
            overrides
                .weighted_capacity()
                .is_some_and(|weight| weight != "1")
        }) {
            candidate::refuse(
                &mut found,
                "its instance types have weights, and remuda counts machines",
            );
        }
        if overrides.iter().any(|overrides| {
            overrides.instance_type().is_none()
                || overrides.launch_template_specification().is_some()
        }) {
            candidate::refuse(
                &mut found,
                "it does not launch a plain list of instance types from one template",
            );
        }
        Ok(found)
    }

    pub(super) async fn adopt(
        &mut self,
        launch: &Launch,
        name: &str,
        span: &ZoneSet,
    ) -> Result<(), Fault> {
        let mut group = self
            .read(name)
            .await?
            .filter(|group| !group.is_deleting)
            .ok_or_else(|| gone(name))?;
        if self.owns(&group) {
            return facts::check_holds(name, &facts::owned(&group.setup.tags, ""), launch);
        }
        if !self.is_free(&group) {
            return Err(candidate::not_free(name));
        }
        let mut all = group.setup.tags.clone();
        all.extend(facts::claim(
            &self.session.owner,
            launch,
            &LaunchPlace::of(launch, span)?,
        ));
        all.insert(tags::ADOPTED.to_owned(), "true".to_owned());
        facts::check_count(&all, launch, "tags")?;
        write_tags(&self.session, &mut group, launch, all).await?;
        self.recent.claimed(&group, std::time::Instant::now());
        Ok(())
    }
}

/// The mix of a group that launches some spot machines.
fn spot(group: &ScalingGroup) -> Option<Spot> {
    let mix = group.setup.mix.as_ref()?.instances_distribution()?;
    Some(Spot {
        on_demand_percent: unsigned(mix.on_demand_percentage_above_base_capacity())
            .filter(|percent| *percent < 100)?,
        on_demand_base: unsigned(mix.on_demand_base_capacity()).unwrap_or(0),
        max_price: mix
            .spot_max_price()
            .filter(|price| !price.is_empty())
            .map(str::to_owned),
        // AWS's default is the lowest price.
        allocation_strategy: (mix.spot_allocation_strategy())
            .and_then(|name| serde_json::from_value(name.into()).ok())
            .unwrap_or(SpotStrategy::LowestPrice),
    })
}
