//! eksctl's ClusterConfig. Each node group becomes a pool, with what eksctl would have filled in.

mod advice;
mod bootstrap;
mod disks;
mod group;
mod iam;
mod image;
mod instances;
mod network;
mod repair;
mod siting;

use super::cursor::Cursor;
use super::names::{fleet_name, pool_names};
use group::EksctlGroup;
use remuda_document::problem::{Diagnostic, Place, Problems, listed, quoted};
use remuda_document::source::Span;
use remuda_document::yaml::{Content, Node};
use remuda_objects::spelling::nearest;

/// The lists of node groups, and whether EKS manages those in each.
const LISTS: [(&str, bool); 2] = [("nodeGroups", false), ("managedNodeGroups", true)];

/// Whether a document is eksctl's, also if its first lines were lost.
pub(crate) fn is_config(document: &Node) -> bool {
    let has_groups = LISTS.iter().any(|(list, _)| document.entry(list).is_some());
    match document
        .text_of("apiVersion")
        .and_then(|version| version.split('/').next())
    {
        Some("eksctl.io") => true,
        Some("remuda.dev") => false,
        _ => {
            has_groups
                && document
                    .text_of("kind")
                    .is_none_or(|kind| kind == "ClusterConfig")
        }
    }
}

/// The one document to translate. The others are reported.
pub(super) fn choose<'a>(documents: &'a [Node], problems: &mut Problems) -> Option<&'a Node> {
    let has_groups = |document: &Node| {
        let is_filled =
            |list: &Node| matches!(&list.content, Content::List(items) if !items.is_empty());
        LISTS
            .iter()
            .filter_map(|(list, _)| document.entry(list))
            .any(|list| is_filled(&list.value))
    };
    let chosen = documents
        .iter()
        .filter(|each| is_config(each))
        .min_by_key(|each| !has_groups(each))?;
    for other in documents
        .iter()
        .filter(|other| !std::ptr::eq(*other, chosen))
    {
        let place = Place::new("", other.span);
        if is_config(other) {
            let message = "this ClusterConfig is not read: a Fleet comes from only one";
            problems.error(
                &place,
                Diagnostic::new(
                    message,
                    "give each a file of its own, or join their node groups",
                ),
            );
        } else {
            let diagnostic = Diagnostic::new(
                "this document is ignored: it is no ClusterConfig",
                "move it to another file",
            );
            problems.warning(&place, diagnostic);
        }
    }
    Some(chosen)
}

/// The Fleet document for a ClusterConfig.
pub(crate) fn translate(config: &Cursor) -> Node {
    let top = config.node.span;
    header(config);
    let metadata = config.peek("metadata").unwrap_or_else(|| config.clone());
    let needed = |name: &str, example: &str| {
        config
            .take_text(&format!("metadata.{name}"))
            .unwrap_or_else(|| {
                metadata.lacks(
                    name,
                    format!("`metadata.{name}` is missing"),
                    format!("add it, as in `{name}: {example}`"),
                )
            })
    };
    let cluster = needed("name", "shop");
    let region = needed("region", "eu-west-1");
    let mut spec = Node::map(top);
    let is_a_number =
        |version: &Node| !matches!(version.as_text(), Some("auto" | "default" | "latest"));
    spec.set(
        "kubernetesVersion",
        config.take_text("metadata.version").filter(is_a_number),
    );
    spec.set("aws.region", region);
    spec.set("aws.eksCluster", cluster.clone());
    spec.insert(
        "pools",
        top,
        Node::list(Span::default(), pools(config, &cluster)),
    );
    config.refuse_typos(&|_| false);
    cluster_settings(config);

    super::fleet_of(
        top,
        Node::text(
            cluster.span,
            fleet_name(cluster.as_text().unwrap_or_default()),
        ),
        spec,
    )
}

fn header(config: &Cursor) {
    const CURRENT: &str = "eksctl.io/v1alpha5";
    let version = config.peek("apiVersion");
    if version.as_ref().and_then(Cursor::text) != Some(CURRENT) {
        let message = format!("this file is read as `{CURRENT}`, with today's defaults");
        version.as_ref().unwrap_or(config).warn(
            message,
            "check the pools' images and disks against the nodes",
        );
    }
}

/// The lists of node groups in file order, and whether each is managed. One that is misspelt or indented too far
/// is an error, and is read all the same.
fn lists<'a>(config: &Cursor<'a>) -> Vec<(Cursor<'a>, bool)> {
    let mut found = Vec::from_iter(
        LISTS
            .iter()
            .filter_map(|(name, managed)| Some((config.peek(name)?, *managed))),
    );
    let outer = config.entries();
    let inner = outer.iter().flat_map(|(_, parent)| parent.entries());
    for (key, at) in outer.iter().cloned().chain(inner) {
        let meant = nearest(key, LISTS.map(|(name, _)| name));
        let is_new = found.iter().all(|(list, _)| list.node.span != at.node.span);
        let is_list = matches!(&at.node.content, Content::List(items) if items.iter().any(|node| node.entry("name").is_some()));
        if let Some(meant) = meant.filter(|_| is_new && is_list) {
            at.refuse(
                format!("eksctl reads no {} here", quoted(key)),
                format!("write `{meant}:` at the start of a line"),
            );
            found.push((at, LISTS.contains(&(meant, true))));
        }
    }
    found.sort_by_key(|(list, _)| list.key_span);
    found
}

fn pools(config: &Cursor, cluster: &Node) -> Vec<Node> {
    let mut groups = Vec::new();
    for (list, managed) in lists(config) {
        let items = match list.node.content {
            Content::List(_) => list
                .own_items()
                .filter(|item| !matches!(item.node.content, Content::Null))
                .collect(),
            // A list whose only item lacks its dash is a map.
            Content::Map(_) if list.peek("name").is_some() => vec![list],
            _ if list.node.is_empty_collection() => Vec::new(),
            _ => {
                list.refuse(
                    "this is not a list of node groups, and is skipped",
                    "start each group with `- name:`",
                );
                Vec::new()
            }
        };
        for fields in items {
            match fields.node.content {
                Content::Map(_) if !config.affords(cluster) => {}
                Content::Map(_) => groups.push(EksctlGroup {
                    fields,
                    managed,
                    config: config.clone(),
                    cluster: cluster.clone(),
                }),
                _ => fields.refuse(
                    "this is not a node group, and is skipped",
                    "write a map, like `- name: workers`",
                ),
            }
        }
    }
    if groups.is_empty() {
        config.warn(
            "the file has no node groups, so the Fleet has no pools",
            "add `managedNodeGroups` or `nodeGroups`",
        );
    }
    let names = groups.iter().map(|group| {
        group
            .fields
            .peek("name")
            .and_then(|name| name.text())
            .unwrap_or_default()
    });
    groups
        .iter()
        .zip(pool_names(&Vec::from_iter(names)))
        .map(|(group, name)| group.pool(&name))
        .collect()
}

/// One note for all that is not a node group.
fn cluster_settings(config: &Cursor) {
    let is_among =
        |key: &str, known: &[&str]| known.iter().any(|name| name.eq_ignore_ascii_case(key));
    let is_read = |key| {
        is_among(key, &["apiVersion", "kind", "metadata"])
            || nearest(key, LISTS.map(|list| list.0)).is_some()
    };
    let outer = config
        .entries()
        .into_iter()
        .filter(|(key, _)| !is_read(key));
    let inner = config
        .peek("metadata")
        .map(|metadata| metadata.entries())
        .unwrap_or_default();
    let inner = inner
        .into_iter()
        .filter(|(key, _)| !is_among(key, &["name", "region", "version", "tags"]));
    let rest: Vec<_> = outer
        .map(|(key, at)| (key.to_owned(), at))
        .chain(inner.map(|(key, at)| (format!("metadata.{key}"), at)))
        .filter(|(_, at)| !at.is_settled())
        .collect();
    if let Some((_, first)) = rest.first() {
        let names = listed(rest.iter().map(|(key, _)| key));
        let message = format!("settings for the cluster itself are left to eksctl: {names}");
        first.warn(message, "nothing to do: remuda changes only node pools");
    }
}
