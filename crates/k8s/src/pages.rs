//! Reads a list page by page. A listing is whole or an error.

use std::convert::identity;
use std::time::Duration;

use kube::core::params::ListParams;
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use crate::backoff;
use crate::client::Client;
use crate::failure::RequestError;
use crate::resource::{Metadata, ResourceVersion};

const PAGE_SIZE: u32 = 500;
/// The API server's own limit for a request.
const PAGE_TIMEOUT: Duration = Duration::from_secs(60);
/// How often a listing may begin again because it outlived its version.
const RESTARTS: usize = 5;

/// All objects of a kind, as of one version.
#[derive(Debug)]
pub(crate) struct ObjectList<T> {
    pub version: ResourceVersion,
    pub items: Vec<T>,
}

#[derive(Deserialize)]
struct Page<'a> {
    metadata: Metadata,
    /// It may be null, but an answer without it is no list.
    #[serde(borrow, deserialize_with = "Option::deserialize")]
    items: Option<Vec<&'a RawValue>>,
}

/// Only a page with no token is the last, however short it is.
pub(crate) async fn read<T, E>(
    client: &Client,
    collection: &str,
    params: ListParams,
    mut decode: impl FnMut(&str) -> Result<T, E>,
    failed: impl Fn(RequestError) -> E,
) -> Result<ObjectList<T>, E> {
    let mut params = params.limit(PAGE_SIZE);
    let mut items = Vec::new();
    let mut restarts = backoff::after_failure().take(RESTARTS);
    loop {
        let text = match client.within(PAGE_TIMEOUT).list(collection, &params).await {
            Ok(text) => text,
            // The answer holds a token to go on with, but its pages would be of another version.
            Err(RequestError::Status { code: 410, .. }) if let Some(pause) = restarts.next() => {
                items.clear();
                params.continue_token = None;
                tokio::time::sleep(pause).await;
                continue;
            }
            Err(failure) => return Err(failed(failure)),
        };
        let page: Page =
            serde_json::from_str(&text).map_err(|_| failed(RequestError::Malformed))?;
        for item in page.items.into_iter().flatten() {
            items.push(decode(item.get())?);
        }
        match page.metadata.r#continue {
            next if next.is_empty() => {
                return Ok(ObjectList {
                    version: page.metadata.resource_version,
                    items,
                });
            }
            // A proxy that drops the query would send this page for ever.
            next if params.continue_token.as_ref() == Some(&next) => {
                return Err(failed(RequestError::Malformed));
            }
            next => params.continue_token = Some(next),
        }
    }
}

/// A whole collection, as JSON objects.
pub(crate) async fn objects(
    client: &Client,
    collection: &str,
) -> Result<ObjectList<Value>, RequestError> {
    read(client, collection, ListParams::default(), object, identity).await
}

/// The first page of the objects with these fields. It is empty after any failure, so it can only add to what is known.
pub(crate) async fn best_effort(client: &Client, collection: &str, fields: &str) -> Vec<Value> {
    let reply = client
        .list(
            collection,
            &ListParams::default().fields(fields).limit(PAGE_SIZE),
        )
        .await;
    let page = reply.and_then(|text| object(&text)).unwrap_or_default();
    page["items"].as_array().cloned().unwrap_or_default()
}

/// An answer that must be a JSON object.
pub(crate) fn object(json: &str) -> Result<Value, RequestError> {
    serde_json::from_str(json)
        .ok()
        .filter(Value::is_object)
        .ok_or(RequestError::Malformed)
}
