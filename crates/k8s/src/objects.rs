//! Objects of any kind, whose paths come from discovery.

use std::cell::RefCell;
use std::collections::HashMap;
use std::time::Duration;

use http::Method;
use remuda_engine::{Admission, Fault, Fence, ObjectKind, Objects};
use remuda_model::time::Time;
use serde_json::{Value, json};

use crate::failure::RequestError;
use crate::resource::{api_root, collection_at, escape};
use crate::{Connection, pages};

const APPLY_OPTIONS: &str = "fieldManager=remuda&force=true&fieldValidation=Strict";
/// The API server answers 500 to an object that does not fit its schema.
const MISFIT: &str = "failed to create typed patch object";

/// A cluster's objects. What it learns of a kind holds for as long as it lives.
#[derive(Debug)]
pub struct AnyObjects {
    connection: Connection,
    fence: RefCell<Fence>,
    served: RefCell<HashMap<(String, String), Option<ServedResource>>>,
}

#[derive(Debug, Clone)]
struct ServedResource {
    api_version: String,
    plural: String,
    namespaced: bool,
}

impl ServedResource {
    fn collection(&self, namespace: &str) -> String {
        collection_at(
            &self.api_version,
            if self.namespaced { namespace } else { "" },
            &self.plural,
        )
    }

    /// As `kubectl auth can-i` takes it.
    fn need(&self, verb: &str, namespace: &str) -> String {
        let group = self
            .api_version
            .rsplit_once('/')
            .map(|(group, _)| format!(".{group}"))
            .unwrap_or_default();
        let place = if namespace.is_empty() {
            String::new()
        } else {
            format!(" in {namespace}")
        };
        format!("{verb} {}{group}{place}", self.plural)
    }
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

impl Connection {
    /// Its objects of any kind.
    pub fn objects(&self) -> AnyObjects {
        AnyObjects {
            connection: self.clone(),
            fence: RefCell::default(),
            served: RefCell::default(),
        }
    }
}

impl AnyObjects {
    fn read(&self, path: &str) -> Result<Value, RequestError> {
        pages::object(&self.connection.block_on(self.connection.client.get(path))?)
    }

    /// The answer to a write, unless the fence closes before its last attempt.
    fn write(
        &self,
        call: impl Future<Output = Result<String, RequestError>>,
    ) -> Result<Result<Value, RequestError>, Fault> {
        let fence = self.fence.borrow().clone();
        self.connection.runtime().block_on(
            fence.around(async { Ok(call.await.and_then(|reply| pages::object(&reply))) }),
        )
    }

    fn served(&self, kind: ObjectKind<'_>) -> Result<Option<ServedResource>, Fault> {
        let key = (kind.group.to_owned(), kind.name.to_owned());
        if let Some(known) = self.served.borrow().get(&key) {
            return Ok(known.clone());
        }
        let fault =
            |failure: RequestError| failure.fault(format!("discover the API of {}", kind.name));
        let found = match self.discover(kind) {
            // A server that is starting, or a proxy, says the same of a group that exists.
            Err(failure)
                if failure.code() == Some(404) && self.has_group(kind.group).map_err(fault)? =>
            {
                return Err(Fault::Transient(format!(
                    "the API of {} is not ready",
                    kind.name
                )));
            }
            Err(failure) if failure.code() == Some(404) => None,
            reply => reply.map_err(fault)?,
        };
        self.served.borrow_mut().insert(key, found.clone());
        Ok(found)
    }

    fn has_group(&self, name: &str) -> Result<bool, RequestError> {
        let all = self.read("/apis")?;
        Ok(name.is_empty()
            || all["groups"]
                .as_array()
                .ok_or(RequestError::Malformed)?
                .iter()
                .any(|group| group["name"] == name))
    }

    /// A group lists its versions in the order that the server prefers.
    fn discover(&self, kind: ObjectKind<'_>) -> Result<Option<ServedResource>, RequestError> {
        let group = match kind.group {
            "" => json!({"versions": [{"groupVersion": "v1"}]}),
            group => self.read(&format!("/apis/{}", escape(group)))?,
        };
        for version in group["versions"]
            .as_array()
            .ok_or(RequestError::Malformed)?
        {
            let api_version = text(&version["groupVersion"]).to_owned();
            let resources = self.read(&api_root(&api_version))?;
            let mut resources = resources["resources"]
                .as_array()
                .ok_or(RequestError::Malformed)?
                .iter();
            if let Some(resource) = resources
                .find(|each| each["kind"] == kind.name && !text(&each["name"]).contains('/'))
            {
                return Ok(Some(ServedResource {
                    api_version,
                    plural: text(&resource["name"]).to_owned(),
                    namespaced: resource["namespaced"] == true,
                }));
            }
        }
        Ok(None)
    }

    /// An object's path, in its own version, and the right that a verb on it needs.
    fn locate(&self, object: &Value, verb: &str) -> Result<(String, String), Fault> {
        let api_version = text(&object["apiVersion"]);
        let name = text(&object["kind"]);
        let group = api_version.rsplit_once('/').map_or("", |(group, _)| group);
        let missing = || {
            Fault::Fatal(format!(
                "the cluster does not serve {name} in {api_version}; install its CRD"
            ))
        };
        let served = ServedResource {
            api_version: api_version.to_owned(),
            ..self
                .served(ObjectKind { group, name })?
                .ok_or_else(missing)?
        };
        let namespace = text(&object["metadata"]["namespace"]);
        let name = text(&object["metadata"]["name"]);
        Ok((
            format!("{}/{}", served.collection(namespace), escape(name)),
            served.need(verb, namespace),
        ))
    }

    fn apply_with(&self, object: &Value, options: &str) -> Result<Value, Fault> {
        let (path, need) = self.locate(object, "patch")?;
        let path = format!("{path}?{APPLY_OPTIONS}{options}");
        self.write(self.connection.client.apply(&path, object))?
            .map_err(|failure| match failure {
                _ if failure.says(MISFIT) => Fault::Fatal(format!("cannot {need}: {failure}")),
                _ => failure.fault(need),
            })
    }
}

impl Objects for AnyObjects {
    fn version(&self, kind: ObjectKind<'_>) -> Result<Option<String>, Fault> {
        Ok(self
            .served(kind)?
            .and_then(|served| served.api_version.rsplit('/').next().map(str::to_owned)))
    }

    fn list(&self, kind: ObjectKind<'_>, namespace: &str) -> Result<Vec<Value>, Fault> {
        let Some(served) = self.served(kind)? else {
            return Ok(Vec::new());
        };
        let client = &self.connection.client;
        let listing = self
            .connection
            .block_on(pages::objects(client, &served.collection(namespace)));
        let mut all = listing
            .map_err(|failure| failure.fault(served.need("list", namespace)))?
            .items;
        for item in &mut all {
            item["apiVersion"] = served.api_version.as_str().into();
            item["kind"] = kind.name.into();
        }
        Ok(all)
    }

    fn get(
        &self,
        kind: ObjectKind<'_>,
        namespace: &str,
        name: &str,
    ) -> Result<Option<Value>, Fault> {
        let Some(served) = self.served(kind)?.filter(|_| !name.is_empty()) else {
            return Ok(None);
        };
        match self.read(&format!(
            "{}/{}",
            served.collection(namespace),
            escape(name)
        )) {
            Err(failure) if failure.is_gone(&served.plural) => Ok(None),
            reply => reply
                .map(Some)
                .map_err(|failure| failure.fault(served.need("get", namespace))),
        }
    }

    fn stored(&self, like: &Value) -> Result<Option<Value>, Fault> {
        let (path, need) = self.locate(like, "get")?;
        match self.read(&path) {
            Err(failure) if failure.is_any_gone() => Ok(None),
            reply => reply.map(Some).map_err(|failure| failure.fault(need)),
        }
    }

    fn apply(&self, object: &Value) -> Result<Value, Fault> {
        self.apply_with(object, "")
    }

    fn try_apply(&self, object: &Value) -> Result<Value, Fault> {
        self.apply_with(object, "&dryRun=All")
    }

    fn admission(&self, object: &Value, patch: Option<&Value>) -> Result<Admission, Fault> {
        let (path, need) = self.locate(object, "patch")?;
        let client = &self.connection.client;
        let reply = match patch {
            Some(patch) => self.write(client.send(
                Method::PATCH,
                &format!("{path}?fieldValidation=Strict&dryRun=All"),
                patch,
            ))?,
            None => {
                self.write(client.apply(&format!("{path}?{APPLY_OPTIONS}&dryRun=All"), object))?
            }
        };
        let Err(failure) = reply else {
            return Ok(Admission::Admitted);
        };
        if failure.lacks_right() {
            Ok(Admission::Unknown)
        } else if failure.is_denied_by_admission()
            || failure.says(MISFIT)
            || matches!(failure.code(), Some(400 | 422))
        {
            Ok(Admission::Refused(failure.to_string()))
        } else {
            Err(failure.fault(need))
        }
    }

    fn patch(&self, object: &Value, mut patch: Value) -> Result<Value, Fault> {
        let (path, need) = self.locate(object, "patch")?;
        patch["metadata"]["resourceVersion"] = object["metadata"]["resourceVersion"].clone();
        self.write(self.connection.client.send(Method::PATCH, &path, &patch))?
            .map_err(|failure| match failure.code() {
                Some(404) => Fault::Conflict(format!("cannot {need}: {failure}")),
                _ => failure.fault(need),
            })
    }

    fn now(&self) -> Time {
        self.connection.now()
    }

    fn guard(&self, fence: Fence) {
        self.fence.replace(fence);
    }

    fn lease(&self, name: &str, on_wait: &mut dyn FnMut(&str, Duration)) -> Result<Fence, Fault> {
        self.connection.lease_as_fence(name, on_wait)
    }

    fn delete(&self, object: &Value) -> Result<(), Fault> {
        let (path, need) = self.locate(object, "delete")?;
        let seen = &object["metadata"];
        let options = json!({"preconditions": {"uid": seen["uid"], "resourceVersion": seen["resourceVersion"]}});
        match self.write(self.connection.client.send(Method::DELETE, &path, &options))? {
            Err(failure) if failure.is_any_gone() => Ok(()),
            reply => reply.map(drop).map_err(|failure| failure.fault(need)),
        }
    }
}
