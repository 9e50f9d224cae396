//! Decodes a file's items on several cores, with the same result as on one.

use std::num::NonZero;
use std::sync::{Mutex, PoisonError};
use std::thread;

use remuda_model::api::Object;
use remuda_model::time::Time;

use super::items::Item;
use crate::decode::Decoder;
use crate::wire::Parsed;

/// How many items a thread takes at a time. Kinds differ in cost, so equal halves would leave one idle.
const SHARE: usize = 1024;
/// More would mostly wait for each other's templates.
const MOST_THREADS: usize = 4;

/// The objects in the order of their items and the newest time in them, or else the first fault.
pub(super) fn decode(decoder: &Decoder, items: &[Item]) -> Parsed<(Vec<Object>, Option<Time>)> {
    let mut slots: Vec<Option<Object>> = vec![None; items.len()];
    let shares = Mutex::new(items.chunks(SHARE).zip(slots.chunks_mut(SHARE)));
    let next_share = || shares.lock().unwrap_or_else(PoisonError::into_inner).next();
    let work = || -> Parsed<Option<Time>> {
        let mut batch = decoder.batch();
        while let Some((items, slots)) = next_share() {
            for (item, slot) in items.iter().zip(slots) {
                *slot = batch.object(item.kind, &item.api_version.text(), item.envelope)?;
            }
        }
        Ok(batch.newest)
    };
    let cores = thread::available_parallelism().map_or(1, NonZero::get);
    let threads = cores.min(MOST_THREADS).min(items.len().div_ceil(SHARE));
    let mut results = thread::scope(|scope| {
        // If a thread cannot start, the others do its part.
        let others: Vec<_> =
            (1..threads).filter_map(|_| thread::Builder::new().spawn_scoped(scope, work).ok()).collect();
        let mut results = vec![work()];
        results.extend(others.into_iter().map(|it| it.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))));
        results
    });
    results.sort_by_key(|result| result.as_ref().err().map(|fault| fault.address));
    let newest = results.into_iter().try_fold(None, |newest, result| result.map(|time| time.max(newest)))?;
    #[expect(clippy::filter_map_identity, reason = "unlike `flatten`, it reuses the allocation")]
    let objects = slots.into_iter().filter_map(|slot| slot).collect();
    Ok((objects, newest))
}
