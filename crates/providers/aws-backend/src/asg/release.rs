//! Hands a pool's Auto Scaling groups back.

use remuda_aws::adoption::{PROTECTS, SUSPENDS_REBALANCING};
use remuda_model::adoption::BeforeAdoption;
use remuda_provider::Fault;

use super::Asg;
use super::configure::{protect, resume, set_tags};
use crate::fault::Called;
use crate::release::released_tags;
use crate::scaling_group::{GroupCreator, ScalingGroup};
use crate::settings::group::REBALANCE;
use crate::tags;

impl Asg {
    /// Returns what stays as remuda has made it.
    pub(crate) async fn release(
        &mut self,
        pool: &str,
        before: Option<&BeforeAdoption>,
    ) -> Result<Vec<String>, Fault> {
        let mut left = Vec::new();
        for mut group in self
            .read_own()
            .await?
            .into_iter()
            .filter(|group| group.tag(tags::POOL) == pool && !group.is_deleting)
        {
            let before = before.filter(|before| before.group == group.id());
            let name = group.name.clone();
            let is_unknown = before.is_none() && group.origin() == GroupCreator::Adopted;
            let undoes = |guard: &str| {
                before.map_or(!is_unknown, |before| {
                    before.guards.iter().any(|own| own == guard)
                })
            };
            if undoes(PROTECTS) && group.origin() != GroupCreator::Managed {
                self.unprotect(&group).await?;
            }
            // EKS keeps it suspended itself.
            if undoes(SUSPENDS_REBALANCING)
                && (before.is_some() || group.origin() != GroupCreator::Managed)
            {
                resume(&self.session.aws, &group, REBALANCE).await?;
            }
            match (before, group.origin()) {
                (Some(_), GroupCreator::Managed) => {}
                (Some(before), _) => left.extend(self.restore_range(&mut group, before.min, before.max).await?),
                (None, GroupCreator::Adopted) => left.push(format!(
                    "Nothing records how group {name} was before its adoption, so AZRebalance and scale-in protection stay as they are."
                )),
                (None, _) => left.push(format!(
                    "Group {name} launches from a template of remuda's, which gives new machines remuda's tags and labels. Give it one of its new owner's."
                )),
            }
            if !group.setup.target_groups.is_empty() {
                left.push(format!(
                    "The target groups of {name} stay attached, as they may carry traffic."
                ));
            }
            let wanted = released_tags(&group.setup.tags, before);
            let propagated = before.map(|before| before.tags.clone()).unwrap_or_default();
            // The tags by which it is found go last.
            let mut first = wanted.clone();
            first.extend(self.session.owner.tags(pool));
            set_tags(&self.session.aws, &mut group, first, &propagated).await?;
            set_tags(&self.session.aws, &mut group, wanted, &propagated).await?;
        }
        Ok(left)
    }

    async fn unprotect(&self, group: &ScalingGroup) -> Result<(), Fault> {
        let aws = &self.session.aws;
        if group.setup.protects_new_members {
            let call = aws
                .scaling
                .update_auto_scaling_group()
                .auto_scaling_group_name(&group.name);
            call.new_instances_protected_from_scale_in(false)
                .send()
                .await
                .called("autoscaling:UpdateAutoScalingGroup")?;
        }
        let protected = group
            .members
            .iter()
            .filter(|member| member.is_protected && member.is_live());
        protect(
            aws,
            &group.name,
            &Vec::from_iter(protected.map(|member| member.id.clone())),
            false,
        )
        .await
    }
}
