//! Files that kubectl or remuda wrote, to a cluster's state.

mod documents;
mod items;
mod yaml;

use std::collections::BTreeSet;
use std::num::NonZero;
use std::thread;

use remuda_core::model::{Kind, Object};
use remuda_core::state::ClusterState;
use remuda_core::time::Time;

use self::documents::Json;
use self::items::{Header, Item, Items};
use crate::decode::Decoder;
use crate::error::{Problem, SnapshotError};
use crate::text;
use crate::wire::Parsed;

/// Fewer items than this are not worth a thread.
const ITEMS_PER_THREAD: usize = 2000;

/// One file.
#[derive(Clone)]
pub struct Source {
    /// What to call it in messages.
    pub name: String,
    pub bytes: Vec<u8>,
}

/// A cluster, as one or more files describe it.
#[derive(Debug, Clone)]
pub struct Snapshot {
    pub state: ClusterState,
    /// The time in remuda's header, or else the newest timestamp.
    pub taken_at: Option<Time>,
    /// What the simulator saved beside the cluster.
    pub simulation: Option<serde_json::Value>,
    /// Signs that the files are incomplete or overlap.
    pub notes: Vec<String>,
}

/// Reads what `kubectl get -o json` or `-o yaml` prints. Where files overlap, the later one wins.
pub fn read_snapshot(sources: Vec<Source>) -> Result<Snapshot, SnapshotError> {
    let names: Vec<String> = sources.iter().map(|source| source.name.clone()).collect();
    let mut reader = Reader::default();
    // Each file's bytes are freed before the next is parsed and before the state is built.
    for source in sources {
        reader.read(&source)?;
    }
    let saved_by_remuda = reader.header.is_some() && reader.listed.contains(&Kind::Node);
    if !saved_by_remuda && !reader.objects.iter().any(|object| matches!(object, Object::Node(_))) {
        let file = if names.is_empty() { "snapshot".to_owned() } else { names.join(", ") };
        return Err(SnapshotError { file, position: None, problem: Problem::NoNodes });
    }
    Ok(reader.finish())
}

#[derive(Default)]
struct Reader {
    decoder: Decoder,
    objects: Vec<Object>,
    listed: BTreeSet<Kind>,
    header: Option<Header>,
    newest: Option<Time>,
    notes: Vec<String>,
}

impl Reader {
    fn read(&mut self, source: &Source) -> Result<(), SnapshotError> {
        let failed = |position, problem| SnapshotError { file: source.name.clone(), position: Some(position), problem };
        let text =
            text::decode(&source.bytes).map_err(|it| failed((it.line, it.column), Problem::Encoding(it.encoding)))?;
        let json = Json::new(&text).map_err(|(position, problem)| failed(position, problem))?;
        self.read_json(&source.name, &json).map_err(|fault| failed(json.position_of(&fault), fault.problem))
    }

    fn read_json(&mut self, file: &str, json: &Json) -> Parsed<()> {
        let documents = json.documents()?;
        let found = Items::find(&documents.values, json.is_from_yaml())?;
        self.decode(&found.items)?;
        let doubts = [
            (documents.kubectl_failed || found.has_failure, "holds an error from kubectl, so objects may be missing"),
            (found.is_one_page, "holds one page of a longer list, so objects may be missing"),
            (found.listed.is_empty() && found.header.is_none(), "holds no objects of the kinds that remuda reads"),
        ];
        self.notes.extend(doubts.iter().filter(|(applies, _)| *applies).map(|(_, doubt)| format!("{file} {doubt}")));
        self.listed.extend(found.listed);
        self.header = found.header.or(self.header.take());
        Ok(())
    }

    fn decode(&mut self, items: &[Item]) -> Parsed<()> {
        let cores = thread::available_parallelism().map_or(1, NonZero::get);
        let mut shares = items.chunks(items.len().div_ceil(cores).max(ITEMS_PER_THREAD));
        let (decoder, own) = (&self.decoder, shares.next().unwrap_or_default());
        self.objects.reserve(items.len());
        let (objects, newest) = (&mut self.objects, &mut self.newest);
        thread::scope(|scope| {
            let start = |share| {
                scope.spawn(move || {
                    let mut objects = Vec::new();
                    decode_share(decoder, share, &mut objects).map(|newest| (objects, newest))
                })
            };
            let others: Vec<_> = shares.map(start).collect();
            *newest = decode_share(decoder, own, objects)?.max(*newest);
            for other in others {
                let (more, time) = other.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?;
                objects.extend(more);
                *newest = time.max(*newest);
            }
            Ok(())
        })
    }

    fn finish(self) -> Snapshot {
        let Reader { decoder, objects, listed, header, newest, mut notes } = self;
        drop(decoder);
        let pods = objects.iter().filter(|object| matches!(object, Object::Pod(_))).count();
        let state = ClusterState::from_objects(objects, listed);
        let repeated = pods - state.pods().count();
        if repeated > 0 {
            notes.push(format!(
                "{} the UID of an earlier one, and replaced it",
                counted(repeated, "pod has", "pods have")
            ));
        }
        let homeless = state.pods().filter(|it| it.node.is_some_and(|node| state.node(node).is_none())).count();
        if homeless > 0 {
            notes.push(format!("{} on nodes that are not in the snapshot", counted(homeless, "pod is", "pods are")));
        }
        let Header { taken_at, simulation } = header.unwrap_or_default();
        Snapshot { state, taken_at: taken_at.or(newest), simulation, notes }
    }
}

/// Adds the items to `objects`, and returns the newest time in them.
fn decode_share(decoder: &Decoder, items: &[Item], objects: &mut Vec<Object>) -> Parsed<Option<Time>> {
    let mut batch = decoder.batch();
    objects.reserve(items.len());
    for item in items {
        objects.extend(batch.object(item.kind, &item.api_version.text(), item.envelope)?);
    }
    Ok(batch.newest)
}

fn counted(count: usize, one: &str, many: &str) -> String {
    format!("{count} {}", if count == 1 { one } else { many })
}
