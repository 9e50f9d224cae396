//! Hands what no field of a pool says, such as user data and lifecycle hooks, from one generation to the next.
//!
//! A generation's heritage is worked out from the groups before it, and stored before its first group is made.
//! An adopted group's own is stored before it is deleted, for a rollback. `judge` blocks a plan on what is left over.

mod fields;
pub mod group;
mod judge;
mod machine;
mod source;
pub mod stated;
mod store;

use remuda_aws::bootstrap::Inherited;
use remuda_aws::spec::OnAws;
use remuda_model::adoption::Predecessor;
use remuda_model::cloud::{ForeignSetting, Launch, Owned};
use remuda_provider::Fault;
use serde::{Deserialize, Serialize};

use crate::dispatch::Kind;
use crate::session::Session;
use crate::template::Form;
use crate::{bootstrap, eks};
pub use group::GroupSetting;
pub use judge::{check, unstated};
pub use machine::MachineSetting;
use source::Origin;
pub use source::Source;
pub use store::{Known, SETTINGS};

/// What a generation's groups and templates have beyond their pool's fields. It may hold secrets.
///
/// This is a stored format: add fields with defaults, and rename none.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Heritage {
    /// The name of the group that it began with.
    pub from: String,
    pub group: Vec<GroupSetting>,
    pub machine: Vec<MachineSetting>,
    #[serde(skip)]
    pub user_data: Vec<u8>,
    /// Set if the generation is that of the adopted group itself.
    pub original: Option<Original>,
}

/// What else is known of an adopted group.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Original {
    /// EKS added its own bootstrap to the user data.
    is_merged: bool,
    /// See [`Source::lost`].
    lost: Vec<ForeignSetting>,
    /// See [`Source::stated`].
    stated: Vec<ForeignSetting>,
}

impl Heritage {
    fn is_empty(&self) -> bool {
        self.group.is_empty() && self.machine.is_empty() && self.user_data.is_empty()
    }

    /// The adopted group's user data byte for byte, if this is its generation and it is of the form that is needed.
    pub fn original_user_data(&self, form: Form) -> Option<&[u8]> {
        let is_of_form = self.original.as_ref()?.is_merged == (form == Form::Additions);
        (is_of_form && !self.user_data.is_empty()).then_some(&self.user_data)
    }

    /// Takes on what a launch can have of an earlier group's, unless that excludes something that it has.
    fn add(&mut self, session: &Session, launch: &Launch, earlier: &Heritage) {
        let (spec, was_empty) = (&launch.generation.spec, self.is_empty());
        let Some(backend) = Kind::named(&spec.backend) else { return };
        for setting in earlier.group.iter().filter(|it| it.suits(backend) && !stated::is_overruled(it, launch)) {
            self.group.extend(self.group.iter().all(|it| !it.excludes(setting)).then(|| setting.clone()));
        }
        for setting in earlier.machine.iter().filter(|it| it.suits(backend) && spec.aws().launch_template.is_none()) {
            let is_new = self.machine.iter().all(|it| it.name() != setting.name());
            self.machine.extend(stated::rest_of(setting, launch).filter(|_| is_new));
        }
        let user_data = Inherited::read(&earlier.user_data);
        if self.user_data.is_empty() && !user_data.is_empty() && objection(session, launch, &user_data).is_none() {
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
    let is_merged = spec.backend == eks::NAME && eks::form(session, spec, None) == Ok(Form::Additions);
    let refusal = match is_merged {
        true => remuda_aws::bootstrap::additions_with(spec, user_data).err(),
        false => remuda_aws::bootstrap::user_data_with(&bootstrap::facts_of(&session.cluster), launch, user_data).err(),
    };
    refusal.map(|refusal| refusal.message)
}

/// A launch's own groups, and those that it follows.
struct Lineage {
    /// What is settled for the generation, if anything is.
    own: Option<Heritage>,
    has_groups: bool,
    earlier: Vec<Source>,
}

impl Lineage {
    async fn read(session: &Session, launch: &Launch) -> Result<Lineage, Fault> {
        let (pool, generation, all) = (&launch.pool, &launch.generation.name, &launch.succession.predecessors);
        let own = store::load(session, pool, Some(generation)).await?;
        let mut lineage = Lineage { own, has_groups: false, earlier: Vec::new() };
        for predecessor in all {
            let is_sibling = predecessor.generation.as_ref() == Some(generation);
            match Box::pin(Source::read(session, pool, predecessor)).await? {
                Some(sibling) if is_sibling => lineage.add_sibling(sibling),
                source => lineage.earlier.extend(source),
            }
        }
        // A pool with no machines may have no group either.
        if all.is_empty()
            && launch.succession.has_history
            && lineage.own.is_none()
            && let Some(heritage) = store::load(session, pool, None).await?
        {
            lineage.earlier.push(Source::of(heritage));
        }
        Ok(lineage)
    }

    fn add_sibling(&mut self, sibling: Source) {
        match (&mut self.own, sibling.origin) {
            (_, Origin::Adopted) => self.own = Some(sibling.as_original()),
            (None, _) => self.own = Some(sibling.heritage),
            // A run that was killed may have left it without what is stored, which the next one adds.
            (Some(own), _) => {
                let more = Vec::from_iter(sibling.heritage.group.into_iter().filter(|it| !own.group.contains(it)));
                own.group.extend(more);
            }
        }
        self.has_groups = true;
    }

    /// What the generation has, or will have.
    fn heritage(&self, session: &Session, launch: &Launch) -> Heritage {
        self.own.clone().unwrap_or_else(|| {
            let mut heritage = Heritage::default();
            self.earlier.iter().for_each(|source| heritage.add(session, launch, &source.heritage));
            heritage
        })
    }
}

/// What a launch's generation has inherited.
pub async fn of(session: &Session, launch: &Launch) -> Result<Heritage, Fault> {
    Ok(store::load(session, &launch.pool, Some(&launch.generation.name)).await?.unwrap_or_default())
}

/// The same, for a generation that is about to get a group or a machine. What is not stored yet is stored now.
pub async fn settle(session: &Session, launch: &Launch) -> Result<Heritage, Fault> {
    let (pool, generation) = (&launch.pool, &launch.generation.name);
    if let Some(stored) = store::load(session, pool, Some(generation)).await? {
        return Ok(stored);
    }
    let heritage = Box::pin(Lineage::read(session, launch)).await?.heritage(session, launch);
    if !heritage.is_empty() {
        store::save(session, pool, generation, &heritage).await?;
    }
    Ok(heritage)
}

/// Stores all that an adopted group has, before it is deleted.
pub async fn preserve(session: &Session, group: &str, owned: &Owned) -> Result<(), Fault> {
    let it = Predecessor { group: group.to_owned(), generation: Some(owned.generation.clone()), settings: Vec::new() };
    let Some(source) = Box::pin(Source::read(session, &owned.pool, &it)).await? else { return Ok(()) };
    if source.heritage.is_empty() && source.lost.is_empty() && source.stated.iter().all(|it| it.field != "targetGroups")
    {
        return Ok(());
    }
    store::save(session, &owned.pool, &owned.generation, &source.as_original()).await
}
