//! A small JSON client for the API server.

use std::fmt;
use std::io::Read;
use std::sync::Arc;

use serde_json::{Value, json};
use ureq::tls::{PemItem, RootCerts, TlsConfig};
use ureq::{Agent, Body, http};

use super::kind::Kind;
use super::object::{self, text};
use crate::PATIENCE;

/// A refused or failed request.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ApiError {
    /// The HTTP status, or `None` when no answer came.
    pub status: Option<u16>,
    pub message: String,
}

impl ApiError {
    fn unanswered(error: impl fmt::Display) -> Self {
        Self {
            status: None,
            message: error.to_string(),
        }
    }
}

impl fmt::Display for ApiError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.status {
            Some(status) => write!(f, "{status}: {}", self.message),
            None => f.write_str(&self.message),
        }
    }
}

impl std::error::Error for ApiError {}

/// A client for one user. Objects are named `namespace/name`, or `name` in `default`.
/// Methods that return no `Result` panic when the server refuses.
#[derive(Clone)]
pub struct Api {
    agent: Agent,
    url: String,
    token: String,
}

impl Api {
    pub(crate) fn new(url: &str, authority_pem: &[u8], token: &str) -> Self {
        let roots: Vec<_> = ureq::tls::parse_pem(authority_pem)
            .filter_map(|item| match item {
                Ok(PemItem::Certificate(certificate)) => Some(certificate),
                _ => None,
            })
            .collect();
        let crypto = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
        let tls = TlsConfig::builder()
            .unversioned_rustls_crypto_provider(crypto)
            .root_certs(RootCerts::new_with_certs(&roots));
        let config = Agent::config_builder()
            .tls_config(tls.build())
            .proxy(None)
            .http_status_as_error(false)
            .timeout_global(Some(PATIENCE))
            .max_idle_connections(32)
            .max_idle_connections_per_host(32);
        Self {
            agent: config.build().new_agent(),
            url: url.to_owned(),
            token: token.to_owned(),
        }
    }

    /// A client of the same server, with another bearer token.
    pub(crate) fn with_token(&self, token: &str) -> Api {
        Api {
            token: token.to_owned(),
            ..self.clone()
        }
    }

    /// Sends any request. A `PATCH` is a JSON merge patch; `Value::Null` sends no body.
    pub fn send(&self, method: &str, path: &str, body: &Value) -> Result<Value, ApiError> {
        let media = match method {
            "PATCH" => "application/merge-patch+json",
            _ => "application/json",
        };
        self.send_as(method, path, media, body)
    }

    /// Like [`Api::send`], with a content type of the caller's choice.
    pub fn send_as(
        &self,
        method: &str,
        path: &str,
        media: &str,
        body: &Value,
    ) -> Result<Value, ApiError> {
        read_json(self.open(method, path, media, body)?)
    }

    /// The same user at another API server.
    pub(crate) fn at(&self, url: &str) -> Api {
        Api {
            url: url.to_owned(),
            ..self.clone()
        }
    }

    /// The server's answer, whatever its status.
    pub(crate) fn relay(
        &self,
        method: &str,
        path: &str,
        media: &str,
        body: &Value,
    ) -> Result<http::Response<Body>, ApiError> {
        let request = http::Request::builder()
            .method(method)
            .uri(format!("{}{path}", self.url))
            .header("authorization", format!("Bearer {}", self.token))
            .header("content-type", media);
        let response = match body {
            Value::Null => request.body(()).map(|r| self.agent.run(r)),
            body => request.body(body.to_string()).map(|r| self.agent.run(r)),
        };
        response
            .map_err(ApiError::unanswered)?
            .map_err(ApiError::unanswered)
    }

    pub(crate) fn open(
        &self,
        method: &str,
        path: &str,
        media: &str,
        body: &Value,
    ) -> Result<Body, ApiError> {
        let response = self.relay(method, path, media, body)?;
        let status = response.status();
        if status.is_success() {
            return Ok(response.into_body());
        }
        let reply = read_json(response.into_body())?;
        Err(ApiError {
            status: Some(status.as_u16()),
            message: text(reply.get("message").unwrap_or(&reply)).to_owned(),
        })
    }

    /// One object, or `None` if it does not exist.
    #[track_caller]
    pub fn get(&self, kind: Kind, key: &str) -> Option<Value> {
        match self.send("GET", &kind.path(key), &Value::Null) {
            Err(error) if error.status == Some(404) => None,
            reply => Some(must(reply, "get", kind, key)),
        }
    }

    /// All objects of a kind, in all namespaces.
    #[track_caller]
    pub fn list(&self, kind: Kind) -> Vec<Value> {
        self.select(kind, "")
    }

    /// The objects of a kind that a label selector matches, in all namespaces.
    #[track_caller]
    pub fn select(&self, kind: Kind, selector: &str) -> Vec<Value> {
        must(self.list_at(kind, selector), "list", kind, selector).0
    }

    /// The objects, and the revision that they were read at.
    pub(crate) fn list_at(
        &self,
        kind: Kind,
        selector: &str,
    ) -> Result<(Vec<Value>, u64), ApiError> {
        let path = format!(
            "{}?labelSelector={}",
            kind.collection(None),
            crate::form::escape(selector)
        );
        let mut list = self.send("GET", &path, &Value::Null)?;
        let mut items = match list["items"].take() {
            Value::Array(items) => items,
            _ => Vec::new(),
        };
        for item in &mut items {
            item["apiVersion"] = kind.api_version.into();
            item["kind"] = kind.name.into();
        }
        Ok((items, object::revision(&list)))
    }

    /// Creates an object, and returns it as stored.
    #[track_caller]
    pub fn create(&self, object: &Value) -> Value {
        must(
            self.try_create(object),
            "create",
            Kind::of(object),
            &object::key(object),
        )
    }

    /// Creates an object, or says why not.
    pub fn try_create(&self, object: &Value) -> Result<Value, ApiError> {
        let namespace = object::namespace(object).unwrap_or("default");
        self.send(
            "POST",
            &Kind::of(object).collection(Some(namespace)),
            object,
        )
    }

    /// Creates or updates an object, by server-side apply.
    #[track_caller]
    pub fn apply(&self, object: &Value) -> Value {
        let kind = Kind::of(object);
        let key = object::key(object);
        let path = format!("{}?fieldManager=testbed&force=true", kind.path(&key));
        let reply = self.send_as("PATCH", &path, "application/apply-patch+yaml", object);
        must(reply, "apply", kind, &key)
    }

    /// Applies a JSON merge patch.
    #[track_caller]
    pub fn patch(&self, kind: Kind, key: &str, patch: &Value) -> Value {
        must(
            self.send("PATCH", &kind.path(key), patch),
            "patch",
            kind,
            key,
        )
    }

    /// Merges fields into an object's `status`. Conditions merge by their type.
    #[track_caller]
    pub fn patch_status(&self, kind: Kind, key: &str, status: &Value) -> Value {
        let reply = self.try_patch_status(kind, key, &json!({"status": status}));
        must(reply, "patch the status of", kind, key)
    }

    pub(crate) fn try_patch_status(
        &self,
        kind: Kind,
        key: &str,
        patch: &Value,
    ) -> Result<Value, ApiError> {
        let path = format!("{}/status", kind.path(key));
        self.send_as(
            "PATCH",
            &path,
            "application/strategic-merge-patch+json",
            patch,
        )
    }

    /// Deletes an object, with its usual grace period. It may be gone already.
    #[track_caller]
    pub fn delete(&self, kind: Kind, key: &str) {
        match self.send("DELETE", &kind.path(key), &Value::Null) {
            Err(error) if error.status == Some(404) => {}
            reply => drop(must(reply, "delete", kind, key)),
        }
    }

    /// Asks the Eviction API to remove a pod. A budget refuses with status 429.
    pub fn evict(&self, key: &str) -> Result<(), ApiError> {
        let name = key.rsplit('/').next();
        let body =
            json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name}});
        self.send("POST", &format!("{}/eviction", Kind::POD.path(key)), &body)
            .map(drop)
    }
}

/// Reads a body as JSON, or as one string if it is none.
fn read_json(body: Body) -> Result<Value, ApiError> {
    let mut bytes = Vec::new();
    body.into_reader()
        .read_to_end(&mut bytes)
        .map_err(ApiError::unanswered)?;
    Ok(serde_json::from_slice(&bytes).unwrap_or_else(|_| String::from_utf8_lossy(&bytes).into()))
}

#[track_caller]
fn must<T>(reply: Result<T, ApiError>, verb: &str, kind: Kind, key: &str) -> T {
    match reply {
        Ok(value) => value,
        Err(error) => panic!("cannot {verb} {} {key}: {error}", kind.name),
    }
}
