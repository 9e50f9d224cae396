//! Reads a list page by page. A listing is whole or an error.

use std::convert::identity;
use std::time::Duration;

use http::Method;
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use crate::client::Client;
use crate::failure::Failure;
use crate::resource::{Metadata, Version, escape};

const PAGE_SIZE: u32 = 500;
/// The API server's own limit for a request.
const PAGE_PATIENCE: Duration = Duration::from_secs(60);
/// How often a listing may begin again because it outlived its version.
const RESTARTS: u32 = 5;

/// All objects of a kind, as of one version.
#[derive(Debug)]
pub(crate) struct Listing<T> {
    pub version: Version,
    pub items: Vec<T>,
}

#[derive(Deserialize)]
struct Page<'a> {
    metadata: Metadata,
    /// It may be null, but an answer without it is no list.
    #[serde(borrow, deserialize_with = "Option::deserialize")]
    items: Option<Vec<&'a RawValue>>,
}

/// `selection` is a path and the start of its query. Only a page with no token is the last, however short it is.
pub(crate) async fn read<T, E>(
    client: &Client,
    selection: &str,
    mut decode: impl FnMut(&str) -> Result<T, E>,
    failed: impl Fn(Failure) -> E,
) -> Result<Listing<T>, E> {
    let (mut items, mut token, mut restarts) = (Vec::new(), String::new(), 0);
    loop {
        let path = format!("{selection}limit={PAGE_SIZE}&continue={}", escape(&token));
        let text = match client.send_within(PAGE_PATIENCE, Method::GET, &path, &Value::Null).await {
            Ok(text) => text,
            // The answer holds a token to go on with, but its pages would be of another version.
            Err(Failure::Status { code: 410, .. }) if restarts < RESTARTS => {
                restarts += 1;
                items.clear();
                token.clear();
                tokio::time::sleep(Duration::from_millis(500) * restarts).await;
                continue;
            }
            Err(failure) => return Err(failed(failure)),
        };
        let page: Page = serde_json::from_str(&text).map_err(|_| failed(Failure::Garbled))?;
        for item in page.items.into_iter().flatten() {
            items.push(decode(item.get())?);
        }
        match page.metadata.r#continue {
            next if next.is_empty() => return Ok(Listing { version: page.metadata.resource_version, items }),
            // A proxy that drops the query would send this page for ever.
            next if next == token => return Err(failed(Failure::Garbled)),
            next => token = next,
        }
    }
}

/// A whole collection, as JSON objects.
pub(crate) async fn objects(client: &Client, collection: &str) -> Result<Listing<Value>, Failure> {
    read(client, &format!("{collection}?"), object, identity).await
}

/// An answer that must be a JSON object.
pub(crate) fn object(json: &str) -> Result<Value, Failure> {
    serde_json::from_str(json).ok().filter(Value::is_object).ok_or(Failure::Garbled)
}
