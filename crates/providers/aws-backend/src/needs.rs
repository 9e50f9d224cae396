//! Which generations use which roles, and what each role therefore needs. There is no I/O here.

use std::collections::{BTreeMap, BTreeSet};

use remuda_aws::spec::{OnAws, Os};
use remuda_model::cloud::{Inventory, Launch};
use remuda_model::fleet::MachineSpec;
use remuda_model::ids::{GenerationName, PoolName};
use remuda_model::record::Record;

use crate::finding::About;
use crate::kind::BackendKind;

/// Every generation that the record or this run knows of, by pool and name.
#[derive(Default)]
pub(crate) struct GenerationIndex(BTreeMap<(PoolName, GenerationName), GenerationUse>);

/// One generation of one pool.
#[derive(Debug, Clone, Default)]
pub(crate) struct GenerationUse {
    pub pool: PoolName,
    pub spec: MachineSpec,
    /// The pool's own policies for a role that remuda creates.
    pub policies: Vec<String>,
    pub boundary: Option<String>,
    pub is_target: bool,
    /// The plan launches machines or creates groups from it.
    pub launches: bool,
    pub has_machines: bool,
    /// The stamps of those of its groups whose template remuda writes.
    pub stamps: BTreeSet<String>,
    /// No rollback can return to it.
    pub is_retired: bool,
}

impl GenerationIndex {
    pub(crate) fn of(record: &Record) -> GenerationIndex {
        let mut generations = GenerationIndex::default();
        for (pool, entry) in &record.pools {
            let policies = entry
                .settled
                .as_ref()
                .map(|settled| settled.settings.aws().role_policies.clone())
                .unwrap_or_default();
            let boundary = entry
                .settled
                .as_ref()
                .and_then(|settled| settled.settings.aws().role_boundary.clone());
            for generation in entry.generations() {
                let spec = generation.spec.clone();
                let policies = policies.clone();
                let each = GenerationUse {
                    pool: pool.clone(),
                    spec,
                    policies,
                    boundary: boundary.clone(),
                    ..GenerationUse::default()
                };
                generations
                    .0
                    .insert((pool.clone(), generation.name.clone()), each);
            }
        }
        generations
    }

    /// Makes these the targets. Each comes with whether it launches anything.
    pub(crate) fn set_targets<'a>(
        &mut self,
        targets: impl IntoIterator<Item = (&'a Launch, bool)>,
    ) {
        self.0
            .values_mut()
            .for_each(|each| (each.is_target, each.launches) = (false, false));
        for (launch, launches) in targets {
            let each = self
                .0
                .entry((launch.pool.clone(), launch.generation.name.clone()))
                .or_default();
            each.pool = launch.pool.clone();
            each.spec = launch.generation.spec.clone();
            each.is_target = true;
            each.launches = launches;
            each.is_retired = false;
            each.policies = launch.settings.aws().role_policies.clone();
            each.boundary
                .clone_from(&launch.settings.aws().role_boundary);
        }
    }

    /// Notes which generations have machines.
    pub(crate) fn observe(&mut self, inventory: &Inventory) {
        let running = inventory
            .machines
            .iter()
            .filter(|machine| !machine.terminating)
            .filter_map(|machine| machine.group.as_ref());
        let running = BTreeSet::from_iter(running);
        let owned = inventory
            .groups
            .iter()
            .filter(|group| running.contains(&group.id))
            .filter_map(|group| group.owned.as_ref());
        let owned = BTreeSet::from_iter(owned.map(|owned| (&owned.pool, &owned.generation)));
        for ((pool, name), each) in &mut self.0 {
            let groups = inventory
                .groups
                .iter()
                .filter(|group| !group.keeps_template)
                .filter_map(|group| group.owned.as_ref());
            each.stamps = groups
                .filter(|owned| owned.pool == *pool && owned.generation == *name)
                .map(|owned| owned.stamp.clone())
                .collect();
            each.has_machines = owned.contains(&(pool, name));
        }
    }

    /// Whether a group of the launch's generation has other settings than the launch.
    pub(crate) fn is_restamped(&self, launch: &Launch) -> bool {
        let each = self
            .0
            .get(&(launch.pool.clone(), launch.generation.name.clone()));
        each.is_some_and(|each| each.stamps.iter().any(|stamp| *stamp != launch.stamp()))
    }

    /// Gives up a pool's generations but those in `spare`.
    pub(crate) fn retire(&mut self, pool: &str, spare: &[GenerationName]) {
        for (_, each) in self
            .0
            .iter_mut()
            .filter(|((of, name), _)| of == pool && !spare.contains(name))
        {
            each.is_retired = true;
            each.is_target = false;
        }
    }

    pub(crate) fn uses(&self) -> impl Iterator<Item = &GenerationUse> {
        self.0.values()
    }
}

impl GenerationUse {
    pub(crate) fn is_managed(&self) -> bool {
        self.spec.backend == BackendKind::Eks.name()
    }

    pub(crate) fn is_windows(&self) -> bool {
        self.spec.aws().os == Os::Windows
    }

    /// Whether nodes depend on it, or soon will.
    pub(crate) fn is_active(&self) -> bool {
        self.is_target || self.has_machines
    }
}

/// What the Fleet asks of one role.
#[derive(Debug, Clone, Default)]
pub(crate) struct RoleNeeds {
    pub role: String,
    /// The pool to name: one that launches, if any does.
    pub pool: PoolName,
    pub launches: bool,
    pub is_windows: bool,
    /// remuda sees to its access. EKS does for managed Linux nodes.
    pub needs_access: bool,
    /// A managed Windows group is to be created with it, for which EKS may make a Linux entry.
    pub gets_managed_windows: bool,
    /// The pool whose managed groups are the Fleet's last with it, and are no longer wanted.
    pub last_managed: Option<PoolName>,
    /// The Fleet's pools that run Linux as it.
    pub linux_pools: Vec<String>,
    /// The pools' own policies, if remuda is to create it.
    pub creation: Option<Vec<String>>,
    /// The permissions boundary that each of those pools asks for.
    pub boundaries: BTreeSet<Option<String>>,
}

impl RoleNeeds {
    /// Sums up a role's uses. A managed group that is gone still counts, as EKS unmaps its role.
    pub(crate) fn of(role: &str, uses: &[&GenerationUse]) -> RoleNeeds {
        let active = || uses.iter().filter(|each| each.is_active());
        let is_windows = active().any(|each| each.is_windows());
        let named = uses.iter().max_by_key(|each| {
            (
                each.is_windows() == is_windows,
                each.launches,
                each.is_target,
            )
        });
        // A pool's older machines follow its present policies, if it still uses the role.
        let is_superseded = |each: &GenerationUse| {
            !each.is_target
                && uses
                    .iter()
                    .any(|usage| usage.is_target && usage.pool == each.pool)
        };
        let asking = active().filter(|each| each.spec.aws().create_role && !is_superseded(each));
        RoleNeeds {
            role: role.to_owned(),
            pool: named.map(|each| each.pool.clone()).unwrap_or_default(),
            launches: named.is_some_and(|each| each.launches),
            is_windows,
            needs_access: is_windows || active().any(|each| !each.is_managed()),
            gets_managed_windows: uses
                .iter()
                .any(|each| each.launches && each.is_managed() && each.is_windows()),
            last_managed: (active()
                .find(|each| each.is_managed())
                .map(|each| each.pool.clone()))
            .filter(|_| !uses.iter().any(|each| each.is_managed() && each.is_target)),
            linux_pools: active()
                .filter(|each| !each.is_windows())
                .map(|each| format!("pool {}", each.pool))
                .collect(),
            boundaries: asking.clone().map(|each| each.boundary.clone()).collect(),
            creation: (uses
                .iter()
                .any(|each| each.is_target && each.spec.aws().create_role))
            .then(|| asking.flat_map(|each| each.policies.clone()).collect()),
        }
    }

    /// `what` comes before the role's name.
    pub(crate) fn about(&self, what: &str) -> About {
        About {
            matters_now: self.launches,
            ..About::pool(&self.pool, format!("{what} {}", self.role))
        }
    }
}

#[cfg(test)]
mod tests {
    use remuda_aws::Aws;
    use remuda_model::cloud::{Group, LookUp, Owned};
    use remuda_model::generation::Pins;
    use remuda_provider::Generations;

    use super::*;

    #[test]
    fn new_settings_need_a_new_template_only_where_remuda_writes_that() {
        let generation = Aws::OFFLINE.generation(MachineSpec::default(), Pins::default());
        let owned = Owned {
            pool: "web".into(),
            generation: generation.name.clone(),
            ..Owned::default()
        };
        let launch = Aws::OFFLINE.launch(
            "shop",
            &"web".into(),
            generation,
            Default::default(),
            &LookUp::default(),
        );
        let mut generations = GenerationIndex::default();
        generations.set_targets([(&launch, false)]);
        for keeps_template in [true, false] {
            let group = Group {
                owned: Some(owned.clone()),
                keeps_template,
                ..Group::default()
            };
            generations.observe(&Inventory {
                groups: vec![group],
                ..Inventory::default()
            });
            assert_eq!(generations.is_restamped(&launch), !keeps_template);
        }
    }

    fn asking(pool: &str, policy: &str, is_target: bool, has_machines: bool) -> GenerationUse {
        let spec = MachineSpec {
            backend: "eks".into(),
            ..MachineSpec::default()
        }
        .with_aws(|aws| aws.create_role = true);
        GenerationUse {
            pool: pool.into(),
            spec,
            policies: vec![policy.into()],
            is_target,
            has_machines,
            ..GenerationUse::default()
        }
    }

    #[test]
    fn a_role_keeps_the_policies_of_a_pool_that_left_the_file_but_still_runs() {
        let uses = [
            asking("web", "now", true, false),
            asking("web", "before", false, true),
            asking("unlisted", "theirs", false, true),
            asking("gone", "nobodys", false, false),
        ];
        let need = RoleNeeds::of("r", &Vec::from_iter(&uses));
        assert_eq!(
            (need.creation.unwrap(), need.needs_access),
            (vec!["now".to_owned(), "theirs".to_owned()], false)
        );
        assert_eq!(RoleNeeds::of("r", &[&uses[2]]).creation, None);
    }
}
