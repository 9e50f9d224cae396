//! Hands what no field of a pool says, such as user data and lifecycle hooks, from one generation to the next.
//!
//! A generation's inheritance is worked out from the groups before it, and stored before its first group is made.
//! An adopted group's own is stored before it is deleted, for a rollback. `judge` blocks a plan on what is left over.

mod judge;
mod source;

use remuda_aws::bootstrap::Inherited;
use remuda_aws::spec::OnAws;
use remuda_model::adoption::Predecessor;
use remuda_model::cloud::{Launch, Owned};
use remuda_provider::Fault;

use crate::bootstrap::{self, UserDataForm};
use crate::kind::BackendKind;
use crate::session::Session;
use crate::settings::{Inheritance, stated};
use crate::template::{managed, store};
pub(crate) use judge::{check, unstated};
use source::Ancestry;
pub(crate) use source::SourceGroup;

impl Inheritance {
    /// Takes on what a launch can have of an earlier group's, unless that excludes something that it has.
    fn add(&mut self, session: &Session, launch: &Launch, earlier: &Inheritance) {
        let spec = &launch.generation.spec;
        let was_empty = self.is_empty();
        let Some(backend) = BackendKind::named(&spec.backend) else {
            return;
        };
        for setting in earlier
            .group
            .iter()
            .filter(|setting| setting.suits(backend) && !stated::is_overruled(setting, launch))
        {
            self.group.extend(
                self.group
                    .iter()
                    .all(|group_setting| !group_setting.excludes(setting))
                    .then(|| setting.clone()),
            );
        }
        for setting in earlier
            .machine
            .iter()
            .filter(|setting| setting.suits(backend) && spec.aws().launch_template.is_none())
        {
            let is_new = self
                .machine
                .iter()
                .all(|machine_setting| machine_setting.name() != setting.name());
            self.machine
                .extend(stated::rest_of(setting, launch).filter(|_| is_new));
        }
        let user_data = Inherited::read(&earlier.user_data);
        if self.user_data.is_empty()
            && !user_data.is_empty()
            && objection(session, launch, &user_data).is_none()
        {
            self.user_data.clone_from(&earlier.user_data);
        }
        if was_empty {
            self.from.clone_from(&earlier.from);
        }
    }
}

/// Why a launch's machines cannot have this user data, as a phrase.
fn objection(session: &Session, launch: &Launch, user_data: &Inherited) -> Option<String> {
    let spec = &launch.generation.spec;
    if spec.aws().launch_template.is_some() {
        return Some("remuda never changes the pool's launchTemplate".to_owned());
    }
    let is_merged = spec.backend == BackendKind::Eks.name()
        && managed::form(session, spec, None) == Ok(UserDataForm::Additions);
    let refusal = match is_merged {
        true => remuda_aws::bootstrap::additions_with(spec, user_data).err(),
        false => remuda_aws::bootstrap::user_data_with(
            &bootstrap::facts_of(&session.cluster),
            launch,
            user_data,
        )
        .err(),
    };
    refusal.map(|refusal| refusal.message)
}

/// A launch's own groups, and those that it follows.
struct Lineage {
    /// What is settled for the generation, if anything is.
    own: Option<Inheritance>,
    has_groups: bool,
    earlier: Vec<SourceGroup>,
}

impl Lineage {
    async fn read(session: &Session, launch: &Launch) -> Result<Lineage, Fault> {
        let pool = &launch.pool;
        let generation = &launch.generation.name;
        let all = &launch.succession.predecessors;
        let own = store::load(session, pool, Some(generation)).await?;
        let mut lineage = Lineage {
            own,
            has_groups: false,
            earlier: Vec::new(),
        };
        for predecessor in all {
            let is_sibling = predecessor.generation.as_ref() == Some(generation);
            match Box::pin(SourceGroup::read(session, pool, predecessor)).await? {
                Some(sibling) if is_sibling => lineage.add_sibling(sibling),
                source => lineage.earlier.extend(source),
            }
        }
        // A pool with no machines may have no group either.
        if all.is_empty()
            && launch.succession.has_history
            && lineage.own.is_none()
            && let Some(inheritance) = store::load(session, pool, None).await?
        {
            lineage.earlier.push(SourceGroup::of(inheritance));
        }
        Ok(lineage)
    }

    fn add_sibling(&mut self, sibling: SourceGroup) {
        match (&mut self.own, sibling.origin) {
            (_, Ancestry::Adopted) => self.own = Some(sibling.as_original()),
            (None, _) => self.own = Some(sibling.inheritance),
            // A run that was killed may have left it without what is stored, which the next one adds.
            (Some(own), _) => {
                let more = Vec::from_iter(
                    sibling
                        .inheritance
                        .group
                        .into_iter()
                        .filter(|setting| !own.group.contains(setting)),
                );
                own.group.extend(more);
            }
        }
        self.has_groups = true;
    }

    /// What the generation has, or will have.
    fn inheritance(&self, session: &Session, launch: &Launch) -> Inheritance {
        self.own.clone().unwrap_or_else(|| {
            let mut inheritance = Inheritance::default();
            self.earlier
                .iter()
                .for_each(|source| inheritance.add(session, launch, &source.inheritance));
            inheritance
        })
    }
}

/// The same, for a generation that is about to get a group or a machine. What is not stored yet is stored now.
pub(crate) async fn ensure(session: &Session, launch: &Launch) -> Result<Inheritance, Fault> {
    let pool = &launch.pool;
    let generation = &launch.generation.name;
    if let Some(stored) = store::load(session, pool, Some(generation)).await? {
        return Ok(stored);
    }
    let inheritance = Box::pin(Lineage::read(session, launch))
        .await?
        .inheritance(session, launch);
    if !inheritance.is_empty() {
        store::save(session, pool, generation, &inheritance).await?;
    }
    Ok(inheritance)
}

/// Stores all that an adopted group has, before it is deleted.
pub(crate) async fn preserve(session: &Session, group: &str, owned: &Owned) -> Result<(), Fault> {
    let it = Predecessor {
        group: group.into(),
        generation: Some(owned.generation.clone()),
        settings: Vec::new(),
    };
    let Some(source) = Box::pin(SourceGroup::read(session, &owned.pool, &it)).await? else {
        return Ok(());
    };
    if source.inheritance.is_empty()
        && source.lost.is_empty()
        && source
            .stated
            .iter()
            .all(|setting| setting.field != "targetGroups")
    {
        return Ok(());
    }
    store::save(
        session,
        &owned.pool,
        &owned.generation,
        &source.as_original(),
    )
    .await
}
