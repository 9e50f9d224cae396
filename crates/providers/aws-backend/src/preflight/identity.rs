//! Reads what the checks of roles, node access and Windows need to know, and has it judged.

use std::collections::{BTreeMap, BTreeSet};

use remuda_aws::iam::names::{name_in, policy_arn};
use remuda_aws::iam::nodes;
use remuda_aws::spec::OnAws;
use remuda_model::phrase::quote;
use remuda_provider::Fault;

use super::Preflight;
use super::windows::{self, ClusterRole};
use crate::access::judge::Facts;
use crate::cluster::Authentication;
use crate::finding::{About, Finding, Known};
use crate::needs::{GenerationUse, RoleNeeds};
use crate::role::judge::Policies;
use crate::role::users::{self, Users};
use crate::role::{self, Role};
use crate::{access, profile};

impl Preflight {
    /// All that `ensure` can see to, and what stands in its way.
    pub(super) async fn check_identities(&self) -> Vec<Finding> {
        let (mut findings, mut roles) = (
            Vec::new(),
            BTreeMap::<String, (Option<String>, Vec<&GenerationUse>)>::new(),
        );
        let may_be_unmapped = self.session.cluster.authentication != Authentication::Entries;
        for each in self
            .generations
            .uses()
            .filter(|each| each.is_active() || each.is_managed() && may_be_unmapped)
        {
            match self.role_of(each).await {
                Ok(Some((name, arn))) => {
                    let known = roles.entry(name).or_default();
                    known.0 = known.0.take().or(arn);
                    known.1.push(each);
                }
                Ok(None) => {}
                Err(fault) => findings
                    .push(About::pool(&each.pool, "node access").unverified("its role", &fault)),
            }
        }
        for (name, (arn, uses)) in roles {
            findings.extend(Box::pin(self.check_role(&RoleNeeds::of(&name, &uses), arn)).await);
        }
        findings.extend(Box::pin(self.check_windows()).await);
        findings
    }

    /// The name of a generation's role, and its ARN if that came with it.
    async fn role_of(&self, each: &GenerationUse) -> Known<Option<(String, Option<String>)>> {
        let Some(name) = each
            .spec
            .aws()
            .instance_profile
            .as_deref()
            .filter(|_| !each.is_managed())
        else {
            return Ok(role::name(&self.session, &each.spec).map(|name| (name, None)));
        };
        let profile = profile::get(&self.session.aws, name_in(name)).await?;
        Ok(profile
            .and_then(|mut profile| profile.roles.pop())
            .map(|role| (role.role_name, Some(role.arn))))
    }

    async fn check_role(&self, need: &RoleNeeds, arn: Option<String>) -> Vec<Finding> {
        let session = &*self.session;
        let mut findings = Vec::new();
        let role = role::get(session, &need.role).await;
        if let Some(more) = &need.creation {
            let wanted = nodes::policies(session.partition(), need.is_windows, more);
            findings.extend(role::judge::judge(
                need,
                &wanted,
                &self.read_policies(need, &role, &wanted).await,
            ));
            if session.cluster.is_ipv6() && role == Ok(None) {
                let message = "AWS's CNI policy covers only IPv4. Unless the CNI has a role of its own, \
                               add an IPv6 policy to createRole.policies.";
                findings.push(need.about("role").warns(message.to_owned()));
            }
        }
        let is_new = role == Ok(None);
        if is_new && need.creation.is_none() {
            return findings;
        }
        let role = role.ok().flatten();
        let arn = role
            .as_ref()
            .map(|role| role.arn.clone())
            .or(arn)
            .unwrap_or_else(|| role::plain_arn(session, &need.role));
        let admission = access::admission(session, &self.maps, &arn).await;
        let users = match access::judge::turns_on_users(need, &admission) {
            true => self.read_users(need).await,
            false => Ok(Users::default()),
        };
        let facts = Facts {
            cluster_flags: format!(
                "--region {} --cluster-name {}",
                quote(&session.aws.region),
                quote(&session.cluster.name)
            ),
            uses_entries: session.cluster.authentication.uses_entries(),
            arn,
            is_new,
            created: role.map(|role| role.created),
            admission,
            users,
        };
        findings.extend(access::judge::judge(need, &facts));
        findings
    }

    async fn read_policies(
        &self,
        need: &RoleNeeds,
        role: &Known<Option<Role>>,
        wanted: &BTreeSet<String>,
    ) -> Known<(Option<Role>, Policies)> {
        let aws = &self.session.aws;
        let role = role.clone()?;
        let mut policies = Policies::default();
        if role.is_some() {
            policies.attached = role::policies(aws, &need.role).await?.unwrap_or_default();
        }
        let arn = |name: &String| policy_arn(self.session.partition(), name);
        policies.boundaries = need
            .boundaries
            .iter()
            .map(|name| name.as_ref().map(arn))
            .collect();
        let is_new = |arn: &&String| {
            role.as_ref()
                .is_none_or(|role| role.boundary.as_ref() != Some(arn))
        };
        for arn in wanted
            .difference(&policies.attached)
            .chain(policies.boundaries.iter().flatten().filter(is_new))
        {
            if role::lacks_policy(aws, arn).await {
                policies.unknown.insert(arn.clone());
            }
        }
        Ok((role, policies))
    }

    async fn read_users(&self, need: &RoleNeeds) -> Known<Users> {
        let mut found = users::instances(&self.session, &need.role).await?;
        if need.is_windows {
            found
                .linux
                .splice(..0, users::linux_groups(&self.session, &need.role).await?);
        }
        Ok(found)
    }

    async fn check_windows(&self) -> Vec<Finding> {
        let pools: Vec<_> = self
            .generations
            .uses()
            .filter(|each| each.is_target && each.is_windows())
            .collect();
        let Some(first) = pools.first() else {
            return Vec::new();
        };
        let is_ipv6 = self.session.cluster.is_ipv6();
        let mut findings: Vec<_> = pools
            .iter()
            .flat_map(|each| windows::pool(each, is_ipv6))
            .collect();
        if !is_ipv6 {
            findings.extend(windows::ipam(&first.pool, &self.maps.get(windows::CNI_MAP)));
            findings.extend(windows::cluster_role(
                &first.pool,
                &self.read_cluster_role().await,
            ));
        }
        findings
    }

    async fn read_cluster_role(&self) -> Known<ClusterRole> {
        let aws = &self.session.aws;
        let arn = self.session.cluster.role.as_deref();
        let name = name_in(
            arn.ok_or_else(|| Fault::Fatal("EKS names no role for the cluster".to_owned()))?,
        );
        let attached = role::policies(aws, name).await?;
        let attached = attached.ok_or_else(|| Fault::Fatal(format!("IAM has no role {name}")))?;
        let policy = policy_arn(self.session.partition(), nodes::RESOURCE_CONTROLLER);
        let exists = attached.contains(&policy) || !role::lacks_policy(aws, &policy).await;
        Ok(ClusterRole {
            name: name.to_owned(),
            attached,
            controller: exists.then_some(policy),
        })
    }
}
