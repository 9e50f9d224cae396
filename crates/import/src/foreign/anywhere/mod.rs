//! An EKS Anywhere file for bare metal. Each worker group becomes a pool.

mod group;
mod rules;

use super::cursor::Cursor;
use super::names::{fleet_name, pool_names};
use group::WorkerGroup;
use remuda_document::problem::{Diagnostic, Place, Problems, quoted};
use remuda_document::rule::repeats;
use remuda_document::source::Span;
use remuda_document::yaml::{Content, Node};
use remuda_objects::spelling::suggest;

const GROUP: &str = "anywhere.eks.amazonaws.com/";
const CLUSTER: &str = "Cluster";
const DATACENTER: &str = "TinkerbellDatacenterConfig";
const MACHINE: &str = "TinkerbellMachineConfig";
const TEMPLATE: &str = "TinkerbellTemplateConfig";

/// Whether a document is one of EKS Anywhere's.
pub(crate) fn is_config(document: &Node) -> bool {
    document
        .text_of("apiVersion")
        .is_some_and(|version| version.starts_with(GROUP))
}

/// Its documents as one tree, by kind and then by name. `None` unless it has one Cluster, and that is on bare metal.
pub(crate) fn gather(documents: &[Node], problems: &mut Problems) -> Option<Node> {
    let mut all = Node::map(Span::default());
    for document in documents.iter().filter(|node| is_config(node)) {
        let Some(kind) = document.entry("kind") else {
            continue;
        };
        let place = Place::new("kind", kind.value.span);
        let kind = kind.value.as_text().unwrap_or_default();
        let name = document
            .entry("metadata")
            .and_then(|entry| entry.value.text_of("name"))
            .unwrap_or_default();
        match all
            .entry(kind)
            .map(|entry| entry.value.entry(name).is_some())
        {
            None => all.insert(kind, place.span, Node::map(place.span)),
            Some(is_repeated) if is_repeated || kind == CLUSTER => {
                let message = format!("a second {} {} in one file", quoted(kind), quoted(name));
                problems.error(
                    &place,
                    Diagnostic::new(message, "remove it, or give it a file of its own"),
                );
                continue;
            }
            Some(_) => {}
        }
        all.value_mut(kind)
            .into_iter()
            .for_each(|node| node.insert(name, place.span, document.clone()));
    }
    let Some(cluster) = documents
        .iter()
        .find(|node| is_config(node) && node.text_of("kind") == Some(CLUSTER))
    else {
        let place = Place::new("", documents.iter().find(|node| is_config(node))?.span);
        problems.error(
            &place,
            Diagnostic::new(
                "this EKS Anywhere file has no `Cluster`",
                "use the cluster's whole file",
            ),
        );
        return None;
    };
    let provider = ["spec", "datacenterRef", "kind"]
        .iter()
        .try_fold(cluster, |at, key| Some(&at.entry(key)?.value));
    if let Some((node, kind)) = provider
        .and_then(|node| Some((node, node.as_text()?)))
        .filter(|(_, kind)| *kind != DATACENTER)
    {
        let message = format!(
            "the datacenter is a {}, and of EKS Anywhere's providers remuda supports only Tinkerbell",
            quoted(kind)
        );
        problems.error(
            &Place::new("spec.datacenterRef.kind", node.span),
            Diagnostic::new(message, "use the file of a bare metal cluster"),
        );
        return None;
    }
    Some(all)
}

/// The `spec` of each document of a kind, by name.
fn specs<'a>(root: &Cursor<'a>, kind: &str) -> Vec<(&'a str, Cursor<'a>)> {
    let named = root
        .peek(kind)
        .map(|cursor| cursor.entries())
        .unwrap_or_default();
    named
        .into_iter()
        .map(|(name, document)| (name, document.peek("spec").unwrap_or(document)))
        .collect()
}

/// The `spec` of the document that a reference names. One that dangles is reported.
fn follow<'a>(
    root: &Cursor<'a>,
    holder: &Cursor<'a>,
    reference: &str,
    kind: &str,
) -> Option<Cursor<'a>> {
    let name = holder.take(reference)?.peek("name")?;
    let all = specs(root, kind);
    let found = all
        .iter()
        .find(|(each, _)| Some(*each) == name.text())
        .map(|(_, spec)| spec.clone());
    if found.is_none() {
        let wanted = name.text().unwrap_or_default();
        let fix = suggest(
            wanted,
            all.iter().map(|(each, _)| *each),
            format!("add that {kind}, or correct the name"),
        );
        name.dangles(Diagnostic::new(
            format!(
                "`{reference}` names {kind} {}, which is not in the file",
                quoted(wanted)
            ),
            fix,
        ));
    }
    found.filter(|cursor| cursor.affords(cursor.node))
}

/// The Fleet document for a tree that [`gather`] made.
pub(crate) fn translate(root: &Cursor) -> Node {
    let (name, spec) = specs(root, CLUSTER)
        .pop()
        .unwrap_or_else(|| ("", root.clone()));
    let top = spec.key_span;
    if name.is_empty() {
        spec.refuse(
            "the Cluster has no `metadata.name`",
            "add it, as in `name: shop`",
        );
    } else if name.len() <= 63 && fleet_name(name) != name {
        // No stored Cluster can have it, so the file would pass for one that nothing owns.
        spec.refuse(
            format!("the Cluster's name {} is not valid", quoted(name)),
            "use lower-case letters, digits and `-`",
        );
    }
    if spec.peek("datacenterRef.name").is_none() {
        spec.refuse(
            "`datacenterRef` is missing",
            format!("add it, as in `datacenterRef: {{kind: {DATACENTER}, name: shop}}`"),
        );
    }
    let datacenter = follow(root, &spec, "datacenterRef", DATACENTER);
    rules::check(root, &spec, datacenter.as_ref());

    let (stated, groups): (Vec<_>, Vec<_>) = spec
        .items("workerNodeGroupConfigurations")
        .into_iter()
        .partition(|cursor| !matches!(cursor.node.content, Content::Map(_)));
    stated.iter().for_each(|cursor| {
        cursor.refuse(
            "this is not a worker group, and is skipped",
            "write a map, like `- name: md-0`",
        )
    });
    let name_of = |(at, cursor): (usize, &Cursor)| {
        cursor
            .take("name")
            .and_then(|cursor| cursor.text())
            .map_or(format!("md-{at}"), str::to_owned)
    };
    let names = Vec::from_iter(groups.iter().enumerate().map(name_of));
    for (name, group) in repeats(names.iter().zip(&groups)) {
        group.refuse(
            format!("duplicate worker group name {}", quoted(name)),
            "give each group its own name",
        );
    }
    let pool = |(fields, name): (Cursor, String)| {
        WorkerGroup::new(root, &spec, datacenter.as_ref(), fields).pool(&name)
    };
    let pools = groups
        .into_iter()
        .zip(pool_names(&Vec::from_iter(
            names.iter().map(String::as_str),
        )))
        .map(pool);

    let mut fields = Node::map(top);
    fields.set("kubernetesVersion", spec.take_text("kubernetesVersion"));
    fields.insert("pools", top, Node::list(Span::default(), pools));
    root.refuse_typos(&|_| false);
    super::fleet_of(top, Node::text(top, fleet_name(name)), fields)
}
