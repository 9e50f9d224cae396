//! A finite supply of machines: servers that are taken, given back and taken again.

mod shape;

use std::cmp::Reverse;

use serde::{Deserialize, Serialize};

pub use shape::guess_shape;

use crate::api::Labels;
use crate::fleet::ServerSelector;
use crate::ids::{GenerationName, MachineId, PoolName};

/// How many servers may fail with a generation, with none in service, before no more are risked on it.
pub const MOST_FAILURES: usize = 3;

/// A server, in use or not. While it is a machine, that has its id.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Server {
    pub id: MachineId,
    pub labels: Labels,
    /// What has it, such as `pool general` or `node a`. `None` if nothing does.
    pub held_by: Option<String>,
    /// The Fleet's pool that has it, or that had it last.
    pub pool: Option<PoolName>,
    pub set_aside: Option<SetAside>,
    /// What is happening to it, as a phrase, while it is installed or released.
    pub step: Option<String>,
    /// Whether that step waits for a person.
    pub needs_hand: bool,
    /// It is being installed and has no Node. One that a lagging watch still shows is from its earlier life.
    pub awaits_node: bool,
    /// It is half installed or half released, and no run is seeing to it.
    #[serde(skip)]
    pub needs_reconcile: bool,
    /// Whether only a person can switch it on and off.
    pub is_manual: bool,
}

/// Why a server is not tried again.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct SetAside {
    /// A phrase, such as `action "stream the image" failed`.
    pub cause: String,
    /// The generation that it failed with, where that may be to blame. Others may then still take it, last of all.
    pub generation: Option<GenerationName>,
    /// A command that lets it be tried again.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub undo: String,
}

/// A generation, and the servers that it may take.
#[derive(Debug, Clone, Copy)]
pub struct ServerRequest<'a> {
    pub generation: &'a GenerationName,
    pub selector: &'a ServerSelector,
}

impl Server {
    /// Whether it failed in a way that may be this generation's fault.
    pub fn blames(&self, generation: &GenerationName) -> bool {
        self.set_aside
            .as_ref()
            .is_some_and(|set_aside| set_aside.generation.as_deref() == Some(generation))
    }

    /// Whether this generation could take it, were it not held.
    pub fn suits(&self, request: ServerRequest<'_>) -> bool {
        let is_barred = |set_aside: &SetAside| {
            set_aside
                .generation
                .as_ref()
                .is_none_or(|name| *name == request.generation)
        };
        request.selector.admits(&self.labels) && !self.set_aside.as_ref().is_some_and(is_barred)
    }
}

/// The servers that a pool may take now, best first. One that it has just given back comes before an untouched one,
/// so that a rollout erases as few disks as it can.
pub fn choose<'a>(
    servers: impl IntoIterator<Item = &'a Server>,
    pool: &PoolName,
    request: ServerRequest<'_>,
) -> Vec<&'a Server> {
    let mut free = Vec::from_iter(
        servers
            .into_iter()
            .filter(|server| server.held_by.is_none() && server.suits(request)),
    );
    free.sort_by_key(|server| {
        let weight = request.selector.affinity.weight(&server.labels);
        (
            server.set_aside.is_some(),
            Reverse(weight),
            server.pool.as_deref() != Some(pool),
            server.is_manual,
            &server.id,
        )
    });
    free
}

/// The servers that match a generation and are set aside from it, as sentences. Empty if there are none.
pub fn set_aside_from(servers: &[Server], request: ServerRequest<'_>) -> String {
    let barred = servers
        .iter()
        .filter(|server| request.selector.admits(&server.labels) && !server.suits(request));
    let told = barred.filter_map(|server| {
        Some(format!(
            " Server {} is set aside: {}.",
            server.id,
            server.set_aside.as_ref()?.cause
        ))
    });
    told.take(MOST_FAILURES).collect()
}

/// Why a launch cannot happen when [`choose`] finds nothing.
pub fn exhausted(servers: &[Server], request: ServerRequest<'_>) -> String {
    format!(
        "no matching server is free.{}",
        set_aside_from(servers, request)
    )
}
