//! Sits out passing faults outside a run, which has patience of its own.

use std::time::Duration;

use remuda_model::record::Record;

use crate::{Cluster, Fault};

/// Long enough to list a large cluster again, or for its API server to restart.
const PATIENCE: Duration = Duration::from_secs(60);
const PAUSE: Duration = Duration::from_millis(200);
const SAVES: u32 = 6;

/// Refreshes until the state can be trusted. A watch that has expired or broken is being listed again meanwhile.
pub fn catch_up(cluster: &mut dyn Cluster) -> Result<(), Fault> {
    catch_up_within(cluster, PATIENCE)
}

/// The same, for a caller that cannot be away so long.
pub fn catch_up_within(cluster: &mut dyn Cluster, patience: Duration) -> Result<(), Fault> {
    catch_up_unless(cluster, patience, &|| false)
}

fn catch_up_unless(
    cluster: &mut dyn Cluster,
    patience: Duration,
    wants_stop: &dyn Fn() -> bool,
) -> Result<(), Fault> {
    let deadline = cluster.now() + patience;
    loop {
        match cluster.refresh() {
            Err(Fault::Transient(_)) if cluster.now() < deadline && !wants_stop() => {
                cluster.wait(cluster.now() + PAUSE)
            }
            outcome => return outcome,
        }
    }
}

/// Stores a record that was made from the one in the cluster's state, unless that one changes first.
pub fn store(
    cluster: &mut dyn Cluster,
    record: &Record,
    wants_stop: &dyn Fn() -> bool,
) -> Result<(), Fault> {
    let before = cluster.state().records.get(&record.fleet).cloned();
    for _ in 1..SAVES {
        let fault = match cluster.save(record) {
            Err(fault @ Fault::Transient(_)) => fault,
            outcome => return outcome,
        };
        cluster.wait(cluster.now() + PAUSE);
        catch_up_unless(cluster, PATIENCE, wants_stop)?;
        match cluster.state().records.get(&record.fleet) {
            stored if stored == Some(record) => return Ok(()),
            stored if stored == before.as_ref() => {}
            _ => return Err(fault),
        }
    }
    cluster.save(record)
}
