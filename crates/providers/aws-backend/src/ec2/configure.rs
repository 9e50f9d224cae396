//! Brings running instances to a launch's tags. Labels and taints reach their nodes through Kubernetes.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Instant;

use remuda_model::api::Labels;
use remuda_model::cloud::Launch;
use remuda_provider::Fault;

use super::groups::{group_id, instance_tags, settings_tags, stamp};
use super::{Ec2, check_settings};
use crate::facts::{self, LaunchPlace};
use crate::instances::{self, Instance, Life};
use crate::tags;

impl Ec2 {
    pub(super) async fn configure(&mut self, launch: &Arc<Launch>, id: &str) -> Result<(), Fault> {
        check_settings(launch)?;
        let Some(zone) = id.strip_prefix(&group_id(&launch.pool, &launch.generation.name, ""))
        else {
            return Err(Fault::Fatal(format!(
                "{id} does not hold generation {} of pool {}, so it is left alone",
                launch.generation.name, launch.pool
            )));
        };
        instance_tags(
            &self.session,
            launch,
            &LaunchPlace::of(launch, &zone.into())?,
        )?;
        let mut wanted = settings_tags(&self.session, launch);
        let new_stamp = launch.stamp();
        let mut behind = self.read(id).await?;
        behind.retain(|instance| instance.life == Life::Live && stamp(instance) != new_stamp);

        // The stamp goes first and comes back last, so that whatever is cut short is done again.
        let mut dropped = BTreeSet::from([tags::STAMP.to_owned()]);
        dropped.extend(
            behind
                .iter()
                .flat_map(|instance| dropped_keys(&instance.tags, &wanted)),
        );
        instances::retag(
            &self.session.aws,
            &behind,
            &wanted,
            &Vec::from_iter(dropped),
        )
        .await?;
        let stamped = Labels::from([(tags::STAMP.to_owned(), new_stamp.clone())]);
        let bare: Vec<_> = behind
            .into_iter()
            .map(|instance| Instance {
                own_volumes: Vec::new(),
                ..instance
            })
            .collect();
        instances::retag(&self.session.aws, &bare, &stamped, &[]).await?;

        wanted.extend(stamped);
        bare.iter().for_each(|instance| {
            self.recent
                .retagged(&instance.id, wanted.clone(), Instant::now())
        });
        self.recent.configured(id, new_stamp);
        self.orders
            .entry(id.to_owned())
            .and_modify(|order| order.launch = launch.clone());
        Ok(())
    }
}

/// The keys that the pool once set and sets no more. Others' tags stay.
fn dropped_keys(present: &Labels, wanted: &Labels) -> Vec<String> {
    let set_before = facts::marks(present);
    let was_set =
        |key: &&String| set_before.contains(&facts::mark(key)) || key.starts_with(tags::MANAGED);
    present
        .keys()
        .filter(|key| !wanted.contains_key(*key))
        .filter(was_set)
        .cloned()
        .collect()
}
