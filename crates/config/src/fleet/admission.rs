//! What is settled before a Fleet's fields are read: where it is, whether its format is known, and that it is not vast.

use remuda_model::fleet::{Fleet, Size};

use super::is_fleet;
use remuda_document::limits;
use remuda_document::problem::{Diagnostic, Place, Problems, quoted};
use remuda_document::yaml::{Content, Node};

/// The documents, with the items of a `List` of Fleets in its place, as `kubectl get fleets -o yaml` prints one.
pub(crate) fn unwrapped(documents: Vec<Node>) -> Vec<Node> {
    let holds_fleets = |document: &Node| {
        let items = document.entry("items").map(|entry| &entry.value.content);
        matches!(items, Some(Content::List(items)) if !items.is_empty() && items.iter().all(is_fleet))
    };
    documents
        .into_iter()
        .flat_map(|node| {
            if holds_fleets(&node) {
                node.into_items()
            } else {
                vec![node]
            }
        })
        .collect()
}

/// Whether a Fleet's document may be read. If not, the one reason is reported, and stops `import` too.
pub(super) fn admits(document: &Node, problems: &mut Problems) -> bool {
    let refusal = newer_format(document).or_else(|| too_many_pools(document));
    refusal
        .map(|(place, diagnostic)| problems.dangling(&place, diagnostic))
        .is_none()
}

fn newer_format(document: &Node) -> Option<(Place, Diagnostic)> {
    let version = &document.entry("apiVersion")?.value;
    let text = version.as_text()?;
    let major: u32 = text
        .strip_prefix("remuda.dev/v")?
        .split(|c: char| !c.is_ascii_digit())
        .next()?
        .parse()
        .ok()?;
    let message = format!(
        "{} is a newer format than this release reads, which is `remuda.dev/v1`",
        quoted(text)
    );
    (major > 1).then(|| {
        (
            Place::new("apiVersion", version.span),
            Diagnostic::new(message, "upgrade remuda"),
        )
    })
}

fn too_many_pools(document: &Node) -> Option<(Place, Diagnostic)> {
    let spec = &document.entry("spec")?.value;
    let entry = spec.entry("pools")?;
    let Content::List(pools) = &entry.value.content else {
        return None;
    };
    let message = if pools.len() > limits::POOLS {
        format!("there are more than {} pools", limits::POOLS)
    } else if spec.entry("defaults")?.value.measure().0 * pools.len() > limits::COPIED {
        format!(
            "`defaults` copies more than {} values into the pools",
            limits::COPIED
        )
    } else {
        return None;
    };
    Some((
        Place::new("spec.pools", entry.key_span),
        Diagnostic::new(message, "split the pools between several Fleets"),
    ))
}

/// Reports a Fleet that asks for more nodes than any cluster has, all of which a rehearsal would launch.
pub(crate) fn check_total(document: &Node, fleet: &Fleet, problems: &mut Problems) {
    let least = |size| match size {
        Size::Fixed(count) | Size::Range { min: count, .. } => u64::from(count),
    };
    if fleet
        .pools
        .iter()
        .map(|pool| least(pool.settings.size))
        .sum::<u64>()
        > limits::NODES.into()
    {
        let span = document
            .entry("spec")
            .and_then(|spec| spec.value.entry("pools"))
            .map(|entry| entry.key_span);
        let diagnostic = Diagnostic::new(
            format!("the pools add up to more than {} nodes", limits::NODES),
            "check their sizes",
        );
        problems.error(
            &Place::new("spec.pools", span.unwrap_or_default()),
            diagnostic,
        );
    }
}
