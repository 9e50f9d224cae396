//! The tags that a resource keeps when its pool is released.

use remuda_model::adoption::BeforeAdoption;
use remuda_model::api::Labels;
use remuda_provider::Fault;

use crate::facts::{mark, marks};
use crate::instances::{self, Life};
use crate::session::Session;
use crate::tags;

fn is_own(key: &str) -> bool {
    key.starts_with("remuda.dev/")
}

/// A group's tags without remuda's. One that was adopted also gets back those that the pool has set or removed.
pub(crate) fn released_tags(present: &Labels, before: Option<&BeforeAdoption>) -> Labels {
    let mut all = present.clone();
    if let Some(before) = before {
        let set = marks(present);
        // Others need these to find the group, and it had them before.
        let is_needed = |key: &str| tags::is_system(key) && !key.starts_with(tags::AUTOSCALER);
        let is_set = |key: &str| {
            key == "Name" || key.starts_with(tags::AUTOSCALER) || set.contains(&mark(key))
        };
        all.retain(|key, _| is_needed(key) || !is_set(key));
        all.extend(before.tags.clone());
        all.extend(before.autoscaler_tags.clone());
    }
    all.retain(|key, _| !is_own(key) && !key.contains("/label/remuda.dev/"));
    all
}

/// Takes remuda's tags off a pool's machines and their volumes.
pub(crate) async fn untag_machines(
    session: &Session,
    pool: &str,
    before: Option<&BeforeAdoption>,
) -> Result<(), Fault> {
    let mut machines = instances::owned(session).await?;
    machines.retain(|machine| {
        machine.life == Life::Live && tags::value(&machine.tags, tags::POOL) == pool
    });
    let dropped = |machine: &instances::Instance| {
        let kept = released_tags(&machine.tags, before);
        Vec::from_iter(
            machine
                .tags
                .keys()
                .filter(|key| !kept.contains_key(*key) && (is_own(key) || !tags::is_system(key)))
                .cloned(),
        )
    };
    let mut own = Vec::from_iter(machines.iter().flat_map(dropped));
    own.sort();
    own.dedup();
    let restored = before.map(|before| before.tags.clone()).unwrap_or_default();
    // The policy lets remuda tag only what still has its own tags.
    instances::retag(&session.aws, &machines, &restored, &[]).await?;
    instances::retag(&session.aws, &machines, &Labels::new(), &own).await
}
