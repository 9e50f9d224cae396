//! An API server in memory, whose controllers may act between any two calls.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Duration;

use fastrand::Rng;
use remuda_model::api::{Namespace, Object};
use remuda_model::state::ClusterState;
use remuda_model::time::Time;
use remuda_provider::json::{kind_of, name, namespace, text, title};
use remuda_provider::{Fault, ObjectKind, Objects};
use serde_json::{Value, json};

use crate::{Mishap, Weather};

/// How many turns the controllers get while a run waits, or while a stale reply is on its way.
const TURNS: u32 = 4;

/// A cluster whose `kube-system` has the UID `uid-1`.
pub fn workload() -> ClusterState {
    let system = Namespace {
        name: "kube-system".into(),
        uid: "uid-1".into(),
        labels: Default::default(),
    };
    ClusterState::from_objects(vec![Object::Namespace(system)], Default::default())
}

/// What acts on the objects besides the backend, and the machines behind that.
pub trait Controllers: 'static {
    /// Does some of what is due.
    fn turn(&mut self, shelf: &mut Shelf, rng: &mut Rng);
}

/// The stored objects, as controllers and tests reach them: with no faults and no conditions.
#[derive(Default)]
pub struct Shelf {
    /// By kind, name and namespace.
    objects: BTreeMap<[String; 3], Value>,
    revision: u64,
}

fn key(object: &Value) -> [String; 3] {
    [text(&object["kind"]), name(object), namespace(object)].map(str::to_owned)
}

impl Shelf {
    /// All objects of a kind, by name.
    pub fn all(&self, kind: &str) -> Vec<Value> {
        self.iter()
            .filter(|object| object["kind"] == kind)
            .cloned()
            .collect()
    }

    /// The object of this kind and name.
    pub fn named(&self, kind: &str, wanted: &str) -> Option<Value> {
        self.iter()
            .find(|object| object["kind"] == kind && name(object) == wanted)
            .cloned()
    }

    /// Every object.
    pub fn iter(&self) -> impl Iterator<Item = &Value> {
        self.objects.values()
    }

    /// Creates an object, or merges this into it.
    pub fn put(&mut self, object: &Value) -> Value {
        self.merge(object, object)
    }

    /// Merges a patch into an object. Its version moves only if that changes it.
    pub fn merge(&mut self, object: &Value, patch: &Value) -> Value {
        self.revision += 1;
        let blank = || json!({"metadata": {"uid": format!("uid-{}", self.revision)}});
        let stored = self.objects.entry(key(object)).or_insert_with(blank);
        let before = stored.clone();
        json_patch::merge(stored, patch);
        if *stored != before {
            stored["metadata"]["resourceVersion"] = self.revision.to_string().into();
        }
        stored.clone()
    }

    /// Deletes an object at once.
    pub fn remove(&mut self, object: &Value) {
        self.objects.remove(&key(object));
    }

    /// Is a conflict if the object states a version that is not the stored one.
    fn check_version(&self, object: &Value) -> Result<(), Fault> {
        let stated = &object["metadata"]["resourceVersion"];
        let stored = self.objects.get(&key(object));
        let is_current = stated.is_null()
            || stored.is_some_and(|object| object["metadata"]["resourceVersion"] == *stated);
        is_current
            .then_some(())
            .ok_or_else(|| Fault::Conflict(format!("{} has changed", title(object))))
    }
}

type Effect<C> = Box<dyn FnOnce(&mut Shelf, &mut C)>;

struct Inner<C> {
    shelf: Shelf,
    controllers: C,
    rng: Rng,
    now: Time,
    /// Writes that timed out, each with the number of calls that will overtake it.
    late: Vec<(u32, Effect<C>)>,
}

impl<C: Controllers> Inner<C> {
    fn turns(&mut self, count: u32) {
        for _ in 0..count {
            self.now = self.now + Duration::from_millis(250);
            self.controllers.turn(&mut self.shelf, &mut self.rng);
        }
    }

    fn land_late_writes(&mut self, calls: u32) {
        self.late
            .iter_mut()
            .for_each(|(left, _)| *left = left.saturating_sub(calls));
        for (_, effect) in self.late.extract_if(.., |(left, _)| *left == 0) {
            effect(&mut self.shelf, &mut self.controllers);
        }
    }
}

/// The server. Its clones are connections to it.
pub struct Store<C> {
    inner: Rc<RefCell<Inner<C>>>,
    weather: Weather,
    version: &'static str,
}

impl<C> Clone for Store<C> {
    fn clone(&self) -> Store<C> {
        Store {
            inner: self.inner.clone(),
            weather: self.weather.clone(),
            version: self.version,
        }
    }
}

impl<C: Controllers> Store<C> {
    /// It serves every kind in one version. The seed decides when the controllers act.
    pub fn new(controllers: C, version: &'static str, weather: &Weather, seed: u64) -> Store<C> {
        let rng = Rng::with_seed(!seed);
        let now = Time(1_800_000_000_000);
        let inner = Inner {
            shelf: Shelf::default(),
            controllers,
            rng,
            now,
            late: Vec::new(),
        };
        Store {
            inner: Rc::new(RefCell::new(inner)),
            weather: weather.clone(),
            version,
        }
    }

    /// Reads or changes the world, with no faults.
    pub fn with<T>(&self, work: impl FnOnce(&mut Shelf, &mut C) -> T) -> T {
        let inner = &mut *self.inner.borrow_mut();
        work(&mut inner.shelf, &mut inner.controllers)
    }

    /// Lands all late writes, and gives the controllers some turns.
    pub fn pass_time(&self) {
        let mut inner = self.inner.borrow_mut();
        inner.land_late_writes(u32::MAX);
        inner.turns(TURNS);
    }

    /// Makes one call of a backend's, in the weather.
    pub fn call<T>(
        &self,
        (what, is_write): (&str, bool),
        effect: impl FnOnce(&mut Shelf, &mut C) -> Result<T, Fault> + 'static,
    ) -> Result<T, Fault> {
        let inner = &mut *self.inner.borrow_mut();
        inner.land_late_writes(1);
        let turns = u32::from(inner.rng.u8(..8) == 0);
        inner.turns(turns);
        let mishap = self.weather.meet(what, is_write);
        let failed = || Fault::Transient(format!("{what} failed"));
        match mishap {
            Some(Mishap::CrashBefore | Mishap::Throttled) => Err(failed()),
            Some(Mishap::Late) => {
                inner.late.push((
                    inner.rng.u32(1..8),
                    Box::new(|shelf, controllers| _ = effect(shelf, controllers)),
                ));
                Err(failed())
            }
            Some(Mishap::CrashAfter | Mishap::LostReply) => {
                _ = effect(&mut inner.shelf, &mut inner.controllers);
                Err(failed())
            }
            Some(Mishap::Stale) | None => {
                let reply = effect(&mut inner.shelf, &mut inner.controllers);
                inner.turns(if mishap.is_some() { 3 * TURNS } else { 0 });
                reply
            }
        }
    }
}

impl<C: Controllers> Objects for Store<C> {
    fn version(&self, _: ObjectKind<'_>) -> Result<Option<String>, Fault> {
        Ok(Some(self.version.to_owned()))
    }

    fn list(&self, kind: ObjectKind<'_>, within: &str) -> Result<Vec<Value>, Fault> {
        let [group, kind, within] = [kind.group, kind.name, within].map(str::to_owned);
        self.call((&format!("read {kind}"), false), move |shelf, _| {
            let is_asked_for = |object: &Value| {
                kind_of(object).group == group && [namespace(object), ""].contains(&&*within)
            };
            Ok(shelf.all(&kind).into_iter().filter(is_asked_for).collect())
        })
    }

    fn get(
        &self,
        kind: ObjectKind<'_>,
        within: &str,
        wanted: &str,
    ) -> Result<Option<Value>, Fault> {
        Ok(self
            .list(kind, within)?
            .into_iter()
            .find(|object| name(object) == wanted))
    }

    fn stored(&self, like: &Value) -> Result<Option<Value>, Fault> {
        self.get(kind_of(like), namespace(like), name(like))
    }

    /// Unlike a real one, it keeps the fields that an earlier apply set and this one leaves out.
    fn apply(&self, object: &Value) -> Result<Value, Fault> {
        let what = format!("apply {}", title(object));
        let object = object.clone();
        self.call((&what, true), move |shelf, _| {
            shelf.check_version(&object).map(|()| shelf.put(&object))
        })
    }

    fn try_apply(&self, object: &Value) -> Result<Value, Fault> {
        Ok(object.clone())
    }

    fn patch(&self, object: &Value, patch: Value) -> Result<Value, Fault> {
        let what = format!("patch {} {patch}", title(object));
        let object = object.clone();
        self.call((&what, true), move |shelf, _| {
            shelf
                .check_version(&object)
                .map(|()| shelf.merge(&object, &patch))
        })
    }

    fn delete(&self, object: &Value) -> Result<(), Fault> {
        let what = format!("delete {}", title(object));
        let object = object.clone();
        self.call((&what, true), move |shelf, _| {
            match shelf.objects.get(&key(&object)) {
                Some(stored) if stored["metadata"]["finalizers"][0].is_string() => {
                    let deleting =
                        json!({"metadata": {"deletionTimestamp": "2027-01-15T08:00:00Z"}});
                    shelf
                        .check_version(&object)
                        .map(|()| _ = shelf.merge(&object, &deleting))
                }
                Some(_) => shelf.check_version(&object).map(|()| shelf.remove(&object)),
                None => Ok(()),
            }
        })
    }

    fn now(&self) -> Time {
        self.inner.borrow().now
    }
}
