//! Decodes a file's items on several cores, with the same result as on one.

use std::sync::LazyLock;

use rayon::prelude::*;
use rayon::{ThreadPool, ThreadPoolBuildError, ThreadPoolBuilder};
use remuda_model::api::Object;
use remuda_model::time::Time;

use super::items::DumpItem;
use crate::decode::Decoder;
use crate::wire::Parsed;

/// How many items a thread takes at a time.
const CHUNK: usize = 1024;

/// The caller works too, in the memory that it has freed. More threads would mostly wait for each other's templates.
static POOL: LazyLock<Result<ThreadPool, ThreadPoolBuildError>> = LazyLock::new(|| {
    let threads = std::thread::available_parallelism().map_or(2, |cores| cores.get().clamp(2, 4));
    ThreadPoolBuilder::new()
        .num_threads(threads)
        .use_current_thread()
        .build()
});

/// The objects in the order of their items and the newest time in them, or else the first fault.
pub(super) fn decode(decoder: &Decoder, items: &[DumpItem]) -> Parsed<(Vec<Object>, Option<Time>)> {
    let decode_chunk = |(items, slots): (&[DumpItem], &mut [Option<Object>])| {
        let mut batch = decoder.batch();
        for (item, slot) in items.iter().zip(slots) {
            *slot = batch.object(item.kind, &item.api_version.text(), item.envelope)?;
        }
        Ok(batch.newest)
    };
    let mut slots = vec![None; items.len()];
    let results: Vec<Parsed<_>> = match (items.len() > CHUNK).then(|| &*POOL) {
        Some(Ok(pool)) => pool.install(|| {
            items
                .par_chunks(CHUNK)
                .zip(slots.par_chunks_mut(CHUNK))
                .map(decode_chunk)
                .collect()
        }),
        _ => vec![decode_chunk((items, &mut slots))],
    };
    let newest = results
        .into_iter()
        .try_fold(None, |newest, result| result.map(|time| time.max(newest)))?;
    #[expect(
        clippy::filter_map_identity,
        reason = "unlike `flatten`, it reuses the allocation"
    )]
    let objects = slots.into_iter().filter_map(|slot| slot).collect();
    Ok((objects, newest))
}
