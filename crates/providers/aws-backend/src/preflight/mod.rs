//! What pools need beyond their own groups: roles, node access, a network, Windows support and room.
//!
//! Each check reads facts, any of which may be unknown, and hands them to a pure judge. `ensure` judges afresh
//! and makes the writes that the findings carry, so a plan and a run cannot disagree about what is to be done.

mod capacity;
mod identity;
mod launchable;
mod placement;
mod quotas;
mod settings;
mod windows;

use std::collections::BTreeSet;
use std::sync::Arc;

use remuda_aws::iam::names::name_in;
use remuda_aws::spec::OnAws;
use remuda_model::cloud::Launch;
use remuda_model::ids::{GenerationName, PoolName};
use remuda_model::prerequisite::{Demand, Prerequisite};
use remuda_provider::Fault;

use crate::access::{self, SystemMaps};
use crate::finding::{About, Finding, Fix};
use crate::needs::GenerationIndex;
use crate::role::{self, users};
use crate::session::Session;
use crate::{eks, network, pinned};

/// A new role can take this many polling intervals to show in EKS.
const MOST_ROUNDS: u32 = 12;
/// What still cannot be read after this many rounds is left unchecked.
const MOST_READS: u32 = 3;

/// The checks, and what they remember of the Fleet.
pub(crate) struct Preflight {
    session: Arc<Session>,
    pub maps: SystemMaps,
    pub generations: GenerationIndex,
    /// The pools that the last plan launches anything for. Without a plan, all do.
    launching: Option<BTreeSet<PoolName>>,
}

impl Preflight {
    pub(crate) fn new(session: Arc<Session>) -> Preflight {
        Preflight {
            session,
            maps: SystemMaps::default(),
            generations: GenerationIndex::default(),
            launching: None,
        }
    }

    /// Checks everything. What cannot be read is a warning, so it never fails.
    pub(crate) async fn check(&mut self, demands: &[Demand]) -> Vec<Prerequisite> {
        let launches = |demand: &Demand| demand.launches > 0 || demand.new_groups > 0;
        self.launching = Some(
            demands
                .iter()
                .filter(|demand| launches(demand))
                .map(|demand| demand.launch.pool.clone())
                .collect(),
        );
        self.generations.set_targets(
            demands
                .iter()
                .map(|demand| (&*demand.launch, launches(demand))),
        );
        let mut findings = Box::pin(self.check_identities()).await;
        findings.extend(
            demands
                .iter()
                .flat_map(|demand| settings::check(&self.session, &demand.launch)),
        );
        findings.extend(Box::pin(quotas::check(&self.session, demands)).await);
        for demand in demands {
            findings.extend(Box::pin(self.check_image(demand, launches(demand))).await);
            if launches(demand) {
                findings
                    .extend(Box::pin(network::check::check(&self.session, &demand.launch)).await);
                findings.extend(Box::pin(launchable::check(&self.session, &demand.launch)).await);
            }
            findings.extend(Box::pin(placement::check(&self.session.aws, demand)).await);
        }
        let mut found: Vec<_> = findings
            .into_iter()
            .map(|finding| finding.prerequisite)
            .collect();
        for demand in demands {
            let about = About::pool(&demand.launch.pool, "managed node group");
            let unverified = |fault| {
                vec![
                    about
                        .unverified("whether EKS can create it", &fault)
                        .prerequisite,
                ]
            };
            found.extend(
                Box::pin(eks::obstacles(&self.session, demand))
                    .await
                    .unwrap_or_else(unverified),
            );
        }
        found
    }

    /// EKS chooses an `amiType`'s image itself, and `eks::obstacles` judges any other when a group is to be made.
    async fn check_image(&self, Demand { launch, .. }: &Demand, launches: bool) -> Option<Finding> {
        let spec = &launch.generation.spec;
        let image = &launch.generation.pins.image;
        let is_managed = spec.backend == eks::NAME;
        if image.is_empty() || is_managed && (launches || spec.aws().ami_type.is_some()) {
            return None;
        }
        let is_needed = launches || !is_managed && self.generations.is_restamped(launch);
        launchable::check_image(
            launch,
            pinned::read(&self.session, image).await.ok()?,
            is_needed,
        )
    }

    /// Makes the writes that the checks offer, and says what it did.
    pub(crate) async fn ensure(&mut self, launches: &[Arc<Launch>]) -> Result<Vec<String>, Fault> {
        // Only before the first step is anything held back for a launch's sake. From then on, nodes depend on it.
        let launching = self.launching.replace(BTreeSet::new());
        let is_launching = |launch: &Launch| {
            launching
                .as_ref()
                .is_none_or(|pools| pools.contains(&launch.pool))
        };
        self.generations.set_targets(
            launches
                .iter()
                .map(|launch| (&**launch, is_launching(launch))),
        );
        let mut done = Vec::new();
        let mut round = 0;
        loop {
            round += 1;
            let findings = Box::pin(self.check_identities()).await;
            let is_unsure =
                round < MOST_READS && findings.iter().any(|finding| finding.is_transient);
            let fixes = findings
                .into_iter()
                .flat_map(|finding| finding.fixes)
                .collect();
            match Box::pin(self.write_all(fixes, &mut done)).await {
                Ok(()) if !is_unsure => return Ok(done),
                Err(Fault::Conflict(_) | Fault::Transient(_)) | Ok(()) if round < MOST_ROUNDS => {}
                other => return other.map(|()| done),
            }
            tokio::time::sleep(self.session.aws.poll_interval()).await;
        }
    }

    /// Deletes the roles that remuda created for a pool's given-up generations, unless anything still uses them.
    pub(crate) async fn release(
        &mut self,
        pool: &str,
        spare: &[GenerationName],
    ) -> Result<(), Fault> {
        self.generations.retire(pool, spare);
        let session = &*self.session;
        let given_up = self
            .generations
            .uses()
            .filter(|each| each.pool == pool && each.is_retired && each.spec.aws().create_role);
        let mut names: BTreeSet<_> = given_up
            .filter_map(|each| role::name(session, &each.spec))
            .collect();
        for name in self
            .generations
            .uses()
            .filter(|each| !each.is_retired)
            .filter_map(|usage| role::name(session, &usage.spec))
        {
            names.remove(&name);
        }
        for name in names {
            let Some(role) = role::get(session, &name).await?.filter(|role| role.is_ours) else {
                continue;
            };
            if users::profiles(&session.aws, &name).await?.is_empty() {
                // Access goes first: once the role is gone, nothing would lead a later run to it.
                access::revoke(session, &self.maps, &role.arn).await?;
                role::delete(&session.aws, &name).await?;
            }
        }
        Ok(())
    }

    async fn write_all(&self, fixes: BTreeSet<Fix>, done: &mut Vec<String>) -> Result<(), Fault> {
        for fix in &fixes {
            let phrase = Box::pin(self.write(fix)).await?;
            done.extend(phrase.filter(|phrase| !done.contains(phrase)));
        }
        Ok(())
    }

    async fn write(&self, fix: &Fix) -> Result<Option<String>, Fault> {
        let session = &*self.session;
        let aws = &self.session.aws;
        let os = |is_windows: &bool| if *is_windows { "Windows" } else { "Linux" };
        Ok(Some(match fix {
            Fix::DeleteStaleEntry { arn } => {
                access::delete_entry(session, arn).await?;
                format!("deleted the stale access entry of role {}", name_in(arn))
            }
            Fix::CreateRole { role, boundary } => {
                role::create(session, role, boundary.as_deref()).await?;
                format!("created role {role}")
            }
            Fix::Detach { role, policy } => {
                role::detach(aws, role, policy).await?;
                format!("detached {} from role {role}", name_in(policy))
            }
            Fix::Unbound { role } => {
                role::boundary::remove(aws, role).await?;
                format!("removed the permissions boundary of role {role}")
            }
            Fix::Bound { role, boundary } => {
                role::boundary::put(aws, role, boundary).await?;
                format!("bounded role {role} by {}", name_in(boundary))
            }
            Fix::Mark { role, marks } => {
                return role::write_marks(aws, role, marks).await.map(|()| None);
            }
            Fix::Attach { role, policy } => {
                role::attach(aws, role, policy).await?;
                format!("attached {} to role {role}", name_in(policy))
            }
            Fix::CreateEntry {
                arn,
                is_windows,
                replaces,
            } => {
                access::create_entry(session, arn, *is_windows, *replaces).await?;
                format!(
                    "gave role {} an access entry for {} nodes",
                    name_in(arn),
                    os(is_windows)
                )
            }
            Fix::Map { arn, is_windows } => {
                access::map(&self.maps, arn, *is_windows)?;
                format!(
                    "mapped role {} in aws-auth for {} nodes",
                    name_in(arn),
                    os(is_windows)
                )
            }
            Fix::EnableWindowsIpam => {
                self.maps.edit(windows::CNI_MAP, windows::IPAM_KEY, |_| {
                    Ok("true".to_owned())
                })?;
                "turned Windows IPAM on".to_owned()
            }
        }))
    }
}
