//! `rollback`, as a change to the record. Whoever holds the Lease follows it.

use crate::record::{Failure, PoolRecord, Record};
use crate::time::Time;

/// Why a rollback cannot be done.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum RollbackError {
    #[error("the Fleet has no pool named {0}; `remuda status` lists its pools")]
    NoSuchPool(String),
    #[error("pool {0} has no earlier generation to return to; edit the file and apply it instead")]
    NothingEarlier(String),
    #[error("pool {0} is already rolled back; `remuda apply` finishes that, and `--retry` undoes it")]
    AlreadyRolledBack(String),
    #[error("the Fleet has no pools to roll back")]
    NoPools,
}

/// Rolls back the named pools, or else those that the latest apply changed. Returns their names.
pub fn roll_back(record: &mut Record, named: &[String], now: Time) -> Result<Vec<String>, RollbackError> {
    let latest = record.pools.values().map(|entry| entry.revision).max();
    let implied = record.pools.iter().filter(|(_, entry)| Some(entry.revision) == latest);
    let candidates = if named.is_empty() { implied.map(|(name, _)| name.clone()).collect() } else { named.to_vec() };
    let (mut changed, mut rolled, mut refusal) = (record.clone(), Vec::new(), RollbackError::NoPools);
    for name in candidates {
        let entry = changed.pools.get_mut(&name).ok_or_else(|| RollbackError::NoSuchPool(name.clone()))?;
        match roll_back_pool(&name, entry, now) {
            Ok(()) => rolled.push(name),
            Err(error) if named.is_empty() => refusal = error,
            Err(error) => return Err(error),
        }
    }
    if rolled.is_empty() {
        return Err(refusal);
    }
    *record = Record { paused: false, accepted: None, ..changed };
    Ok(rolled)
}

/// Swaps a pool's target for its previous generation.
/// An unfinished first rollout has none, and returns to the nodes that it was taking over from.
pub(crate) fn roll_back_pool(name: &str, entry: &mut PoolRecord, now: Time) -> Result<(), RollbackError> {
    let previous = entry.previous.clone();
    let turned_back = previous.as_ref().is_some_and(|it| entry.failure_of(&it.name).is_some());
    let Some(current) = entry.current.clone().filter(|_| !turned_back) else {
        return Err(RollbackError::AlreadyRolledBack(name.to_owned()));
    };
    if previous.is_none() && entry.settled.is_some() {
        return Err(RollbackError::NothingEarlier(name.to_owned()));
    }
    if entry.failure_of(&current.name).is_none() {
        entry.fail(Failure { generation: current.name.clone(), at: now, cause: None });
    }
    entry.retarget(previous, Some(current));
    Ok(())
}
