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

#[cfg(test)]
mod tests {
    use remuda_model::state::ClusterState;
    use remuda_model::step::ClusterStep;
    use remuda_model::time::Time;

    use super::*;

    #[derive(Default)]
    struct Unreachable {
        now: Time,
        state: ClusterState,
    }

    impl Cluster for Unreachable {
        fn now(&self) -> Time {
            self.now
        }

        fn refresh(&mut self) -> Result<(), Fault> {
            Err(Fault::Transient("503".into()))
        }

        fn state(&self) -> &ClusterState {
            &self.state
        }

        fn perform(&mut self, _: &[ClusterStep]) -> Vec<Result<(), Fault>> {
            Vec::new()
        }

        fn save(&mut self, _: &Record) -> Result<(), Fault> {
            self.refresh()
        }

        fn wait(&mut self, until: Time) {
            self.now = until;
        }
    }

    #[test]
    fn a_request_to_stop_ends_the_wait_for_an_unreachable_cluster() {
        for (wants_stop, waited) in [(false, PAUSE + PATIENCE), (true, PAUSE)] {
            let mut cluster = Unreachable::default();
            assert!(store(&mut cluster, &Record::new("shop"), &|| wants_stop).is_err());
            assert_eq!(cluster.now - Time::default(), waited);
        }
    }
}
