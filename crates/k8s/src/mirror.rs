//! Joins what watches say with what our own writes showed, so that old news never undoes a write.

use std::collections::{BTreeMap, HashMap, HashSet};

use remuda_model::api::{Kind, Object};
use remuda_model::record::RecordCheck;
use remuda_model::state::ClusterState;
use remuda_model::time::Time;

use crate::pages::ObjectList;
use crate::resource::{Key, ResourceVersion, Stored};

/// What a request of ours showed, perhaps before any watch does.
#[derive(Debug)]
pub(crate) enum Confirmation {
    Stored(Box<Stored>),
    Gone {
        key: Key,
        uid: String,
    },
    /// A pod is being deleted. The Eviction API does not send the pod back.
    Terminating {
        uid: String,
        by: Time,
    },
}

impl Confirmation {
    pub(crate) fn stored(stored: Stored) -> Confirmation {
        Confirmation::Stored(Box::new(stored))
    }
}

struct MirroredObject {
    stored: Stored,
    /// It came from a reply, and the watch may not have got this far.
    ahead: bool,
}

/// The cluster's state, and the version of each object in it.
pub(crate) struct Mirror {
    state: ClusterState,
    entries: BTreeMap<Kind, HashMap<Key, MirroredObject>>,
    /// UIDs that are gone, until the watch says so too.
    gone: HashSet<String>,
    /// Pods that are being deleted, by UID, until the watch says so too.
    terminating: HashMap<String, Time>,
}

impl Mirror {
    pub(crate) fn new(listings: Vec<(Kind, ObjectList<Stored>)>) -> Mirror {
        let all = listings.iter().flat_map(|(_, listing)| &listing.items);
        let objects = all.filter_map(|stored| stored.object.clone()).collect();
        let mut state =
            ClusterState::from_objects(objects, listings.iter().map(|(kind, _)| *kind).collect());
        state.live = true;
        let entry = |stored: Stored| {
            (
                stored.key.clone(),
                MirroredObject {
                    stored,
                    ahead: false,
                },
            )
        };
        let entries = listings
            .into_iter()
            .map(|(kind, listing)| (kind, listing.items.into_iter().map(entry).collect()));
        Mirror {
            state,
            entries: entries.collect(),
            gone: HashSet::new(),
            terminating: HashMap::new(),
        }
    }

    pub(crate) fn check_records_with(&mut self, check: RecordCheck) {
        self.state.check_records_with(check);
    }

    pub(crate) fn state(&self) -> &ClusterState {
        &self.state
    }

    /// The newest known copy of an object.
    pub(crate) fn get(&self, key: &Key) -> Option<&Stored> {
        self.entry(key).map(|entry| &entry.stored)
    }

    /// Takes in a watch's copy.
    pub(crate) fn put(&mut self, stored: Stored) {
        self.store(stored, false);
    }

    /// Takes in a watch's deletion.
    pub(crate) fn delete(&mut self, key: &Key, uid: &str, version: &ResourceVersion) {
        self.gone.remove(uid);
        if !self.is_ahead_of(key, version) {
            self.remove(key);
        }
    }

    /// Replaces a whole kind, but for what we wrote after it was listed.
    pub(crate) fn replace(&mut self, kind: Kind, listing: ObjectList<Stored>) {
        let listed: HashSet<_> = listing.items.iter().map(|stored| &stored.key).collect();
        let known = self.entries.get(&kind).into_iter().flat_map(HashMap::keys);
        let is_lost =
            |key: &&Key| !listed.contains(key) && !self.is_ahead_of(key, &listing.version);
        for key in known.filter(is_lost).cloned().collect::<Vec<_>>() {
            self.remove(&key);
        }
        for stored in listing.items {
            self.put(stored);
        }
    }

    pub(crate) fn observe(&mut self, observed: Confirmation) {
        match observed {
            // Without a watch to keep it current, a kind stays unknown.
            Confirmation::Stored(stored) if !self.state.listed.contains(&stored.key.kind) => {}
            Confirmation::Stored(stored) => self.store(*stored, true),
            Confirmation::Gone { key, uid } => {
                if self.get(&key).is_some_and(|known| known.uid == uid) {
                    self.remove(&key);
                    self.gone.insert(uid);
                }
            }
            Confirmation::Terminating { uid, by } => {
                if let Some(id) = self.state.pod_id(&uid) {
                    self.state
                        .update_pod(id, |pod| _ = pod.deleted_by.get_or_insert(by));
                    self.terminating.entry(uid).or_insert(by);
                }
            }
        }
    }

    fn entry(&self, key: &Key) -> Option<&MirroredObject> {
        self.entries.get(&key.kind)?.get(key)
    }

    fn is_ahead_of(&self, key: &Key, version: &ResourceVersion) -> bool {
        self.entry(key)
            .is_some_and(|entry| entry.ahead && version.is_older_than(&entry.stored.version))
    }

    fn store(&mut self, mut stored: Stored, ahead: bool) {
        if self.gone.contains(&stored.uid) || self.is_ahead_of(&stored.key, &stored.version) {
            return;
        }
        if stored.object.is_none()
            || self
                .get(&stored.key)
                .is_some_and(|known| known.uid != stored.uid)
        {
            self.remove(&stored.key);
        }
        if let Some(Object::Pod(pod)) = &mut stored.object {
            match pod.deleted_by {
                Some(_) => _ = self.terminating.remove(&stored.uid),
                None => pod.deleted_by = self.terminating.get(&stored.uid).copied(),
            }
        }
        if let Some(object) = &stored.object {
            self.state.put(object.clone());
        }
        self.entries
            .entry(stored.key.kind)
            .or_default()
            .insert(stored.key.clone(), MirroredObject { stored, ahead });
    }

    fn remove(&mut self, key: &Key) {
        let Some(entry) = self
            .entries
            .get_mut(&key.kind)
            .and_then(|entries| entries.remove(key))
        else {
            return;
        };
        self.terminating.remove(&entry.stored.uid);
        if let Some(object) = &entry.stored.object {
            self.state.remove(object);
        }
    }
}

#[cfg(test)]
mod tests {
    use remuda_model::api::{Node, Pod};

    use super::*;

    fn version(number: u32) -> ResourceVersion {
        ResourceVersion(number.to_string())
    }

    fn stored(kind: Kind, name: &str, uid: &str, number: u32, object: Object) -> Stored {
        let key = Key::new(kind, "", name);
        let uid = uid.to_owned();
        Stored {
            key,
            uid,
            version: version(number),
            object: Some(object),
            taints: Vec::new(),
        }
    }

    /// Each version has its number as its provider id.
    fn node(name: &str, uid: &str, number: u32) -> Stored {
        let node = Node {
            name: name.into(),
            uid: uid.into(),
            provider_id: Some(number.to_string()),
            ..Node::default()
        };
        stored(Kind::Node, name, uid, number, Object::Node(Box::new(node)))
    }

    fn pod(uid: &str, number: u32, deleted_by: Option<Time>) -> Stored {
        stored(
            Kind::Pod,
            "db-0",
            uid,
            number,
            Object::Pod(Pod {
                uid: uid.into(),
                deleted_by,
                ..Pod::default()
            }),
        )
    }

    fn listing(number: u32, items: &[Stored]) -> ObjectList<Stored> {
        ObjectList {
            version: version(number),
            items: items.to_vec(),
        }
    }

    fn nodes(mirror: &Mirror) -> Vec<String> {
        mirror
            .state
            .nodes()
            .map(|(_, node)| format!("{}@{}", node.name, node.machine_id().unwrap()))
            .collect()
    }

    fn pods(mirror: &Mirror) -> Vec<(&str, Option<Time>)> {
        mirror
            .state
            .pods()
            .map(|entry| (entry.pod.uid.as_str(), entry.pod.deleted_by))
            .collect()
    }

    #[test]
    fn old_news_does_not_undo_a_reply() {
        let mut mirror = Mirror::new(vec![(Kind::Node, listing(7, &[node("a", "u1", 7)]))]);
        mirror.observe(Confirmation::stored(node("a", "u2", 11)));
        mirror.put(node("a", "u1", 8));
        mirror.delete(&Key::new(Kind::Node, "", "a"), "u1", &version(9));
        mirror.replace(Kind::Node, listing(9, &[]));
        mirror.replace(Kind::Node, listing(10, &[node("a", "u2", 10)]));
        assert_eq!(nodes(&mirror), ["a@11"]);
        mirror.put(node("a", "u2", 12));
        assert_eq!(nodes(&mirror), ["a@12"]);
    }

    #[test]
    fn a_listing_replaces_its_kind() {
        let mut mirror = Mirror::new(vec![(
            Kind::Node,
            listing(2, &[node("a", "a", 1), node("b", "b", 2)]),
        )]);
        mirror.observe(Confirmation::stored(node("b", "b", 3)));
        mirror.replace(Kind::Node, listing(9, &[node("c", "c", 8)]));
        assert_eq!(nodes(&mirror), ["c@8"]);
    }

    #[test]
    fn what_we_deleted_stays_gone_but_its_name_is_free() {
        let mut mirror = Mirror::new(vec![(Kind::Node, listing(1, &[node("a", "u1", 1)]))]);
        mirror.observe(Confirmation::Gone {
            key: Key::new(Kind::Node, "", "a"),
            uid: "u1".into(),
        });
        mirror.put(node("a", "u1", 2));
        mirror.replace(Kind::Node, listing(3, &[node("a", "u1", 2)]));
        assert!(nodes(&mirror).is_empty());
        mirror.put(node("a", "u2", 5));
        assert_eq!(nodes(&mirror), ["a@5"]);
    }

    #[test]
    fn an_evicted_pod_is_terminating_until_its_successor_comes() {
        let mut mirror = Mirror::new(vec![(Kind::Pod, listing(1, &[pod("u1", 1, None)]))]);
        mirror.observe(Confirmation::Terminating {
            uid: "u1".into(),
            by: Time(30),
        });
        assert_eq!(pods(&mirror), [("u1", Some(Time(30)))]);
        mirror.put(pod("u1", 2, None));
        assert_eq!(pods(&mirror), [("u1", Some(Time(30)))]);
        mirror.put(pod("u1", 3, Some(Time(31))));
        assert_eq!(pods(&mirror), [("u1", Some(Time(31)))]);
        mirror.replace(Kind::Pod, listing(9, &[pod("u2", 8, None)]));
        assert_eq!(pods(&mirror), [("u2", None)]);
    }
}
