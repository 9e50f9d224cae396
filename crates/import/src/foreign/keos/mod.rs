//! Stratio's KeosCluster descriptor. Each worker becomes a pool that Cluster API runs.

mod disks;
mod rules;
mod worker;

use super::cursor::Cursor;
use super::names::{fleet_name, pool_names};
use super::unfilled;
use remuda_document::kubernetes::full_version;
use remuda_document::problem::{Diagnostic, Place, Problems, listed, quoted};
use remuda_document::source::Span;
use remuda_document::yaml::{Content, Node, placeholder_in};
use remuda_objects::spelling::nearest;
use worker::Worker;

const GROUP: &str = "installer.stratio.com";
const KIND: &str = "KeosCluster";
/// The fields of `spec` that bear on workers.
const READ: [&str; 8] = [
    "worker_nodes",
    "infra_provider",
    "k8s_version",
    "region",
    "cluster_id",
    "control_plane",
    "security",
    "networks",
];

/// Early descriptors have no kind, and the earliest no `spec`.
fn spec_of(document: &Node) -> &Node {
    document.entry("spec").map_or(document, |spec| &spec.value)
}

fn is_cluster(document: &Node) -> bool {
    document
        .text_of("kind")
        .map_or(spec_of(document).entry("worker_nodes").is_some(), |kind| {
            kind == KIND
        })
}

/// Whether a document is part of a descriptor.
pub(crate) fn is_descriptor(document: &Node) -> bool {
    match document
        .text_of("apiVersion")
        .and_then(|version| version.split('/').next())
    {
        Some(GROUP) => true,
        Some("remuda.dev") => false,
        _ => is_cluster(document),
    }
}

/// The KeosCluster, unless it is for another cloud. The other documents are checked.
pub(super) fn choose<'a>(documents: &'a [Node], problems: &mut Problems) -> Option<&'a Node> {
    let chosen = documents.iter().find(|node| is_cluster(node));
    for other in documents
        .iter()
        .filter(|node| !chosen.is_some_and(|chosen| std::ptr::eq(*node, chosen)))
    {
        let place = other
            .entry("kind")
            .map_or(Place::new("", other.span), |kind| {
                Place::new("kind", kind.value.span)
            });
        match other.text_of("kind") {
            Some("ClusterConfig") if chosen.is_some() => rules::cluster_config(other, problems),
            Some(KIND) => problems.error(
                &place,
                Diagnostic::new(
                    "a second KeosCluster in one file",
                    "give each a file of its own",
                ),
            ),
            _ => {
                let message = "a descriptor holds one KeosCluster and at most a ClusterConfig";
                problems.error(
                    &place,
                    Diagnostic::new(
                        message,
                        "add the KeosCluster, or move this document to another file",
                    ),
                );
            }
        }
    }
    let provider = spec_of(chosen?)
        .entry("infra_provider")
        .map(|entry| &entry.value);
    if let Some((span, diagnostic)) =
        provider.and_then(|node| Some((node.span, other_cloud(node.as_text()?)?)))
    {
        problems.error(&Place::new("spec.infra_provider", span), diagnostic);
        return None;
    }
    chosen
}

fn other_cloud(provider: &str) -> Option<Diagnostic> {
    (!provider.is_empty() && provider != "aws" && placeholder_in(provider).is_none()).then(|| {
        let message = format!(
            "`infra_provider` is {}, and remuda supports no other cloud than `aws`",
            quoted(provider)
        );
        Diagnostic::new(message, "use a descriptor of an EKS cluster")
    })
}

/// Names another cloud, an excerpt and each unfilled variable, in a descriptor that is not YAML.
pub(crate) fn explain_unreadable(text: &str, problems: &mut Problems) {
    if !text.contains(GROUP) && !text.contains("worker_nodes:") {
        return;
    }
    let mut start = 0;
    for line in text.split_inclusive('\n') {
        let place = |part: &str| {
            let start = start + line.find(part).unwrap_or(0);
            Place::new(
                "",
                Span {
                    start,
                    end: start + part.len(),
                },
            )
        };
        let value = line.split_once(": ").map_or("", |(_, value)| {
            value.split(" #").next().unwrap_or(value).trim()
        });
        if let Some(diagnostic) = other_cloud(value.trim_matches(['"', '\'']))
            .filter(|_| line.trim().starts_with("infra_provider:"))
        {
            problems.error(&place(value), diagnostic);
        }
        if let Some(variable) = placeholder_in(value)
            .filter(|variable| variable.starts_with("${") && *variable == value)
        {
            let message = unfilled(variable);
            problems.error(
                &place(variable),
                Diagnostic::new(message, "render the template first"),
            );
        }
        if line.starts_with(' ') && line.trim_matches([' ', '-', '\n']) == "..." {
            problems.error(
                &place("..."),
                Diagnostic::new(
                    "`...` makes this an excerpt of a descriptor",
                    "use the whole file",
                ),
            );
        }
        start += line.len();
    }
}

/// The Fleet document for a KeosCluster.
pub(crate) fn translate(root: &Cursor) -> Node {
    let top = root.node.span;
    let spec = root.peek("spec").unwrap_or_else(|| root.clone());
    let needed = |found: Option<Node>, name: &str, example: &str| {
        found.unwrap_or_else(|| {
            spec.lacks(
                example.split(':').next().unwrap_or(name),
                format!("`{name}` is missing"),
                format!("add it, as in `{example}`"),
            )
        })
    };
    let cluster = needed(
        root.take_text("metadata.name")
            .or(spec.take_text("cluster_id")),
        "metadata.name",
        "name: shop",
    );
    let provider = needed(
        spec.take_text("infra_provider"),
        "infra_provider",
        "infra_provider: aws",
    );
    if let (Some(at), Some(variable)) = (
        spec.peek("infra_provider"),
        provider.as_text().and_then(placeholder_in),
    ) {
        at.lacks("", unfilled(variable), "write `aws`");
    }
    let name = cluster.as_text().unwrap_or_default();
    let named = |text: String| Node::text(cluster.span, text);
    let mut fields = Node::map(top);
    fields.set("kubernetesVersion", version(&spec));
    fields.set(
        "aws.region",
        needed(spec.take_text("region"), "region", "region: eu-west-1"),
    );
    fields.set("aws.eksCluster", cluster.clone());
    fields.set("clusterApi.cluster", named(fleet_name(name)));
    fields.set(
        "clusterApi.namespace",
        named(format!("cluster-{}", fleet_name(name))),
    );
    let full = spec.peek("k8s_version").filter(|at| {
        at.text()
            .is_some_and(|version| full_version(version).is_ok())
    });
    fields.set("clusterApi.version", full.map(|at| at.as_text_node()));
    fields.insert("pools", top, Node::list(Span::default(), pools(&spec)));
    rules::cluster(root, &spec);
    root.refuse_typos(&|_| false);
    cluster_settings(&spec);

    super::fleet_of(top, named(fleet_name(name)), fields)
}

/// The minor version of one like `v1.34.2`.
fn version(spec: &Cursor) -> Option<Node> {
    let Some(at) = spec.take("k8s_version") else {
        spec.refuse(
            "`k8s_version` is missing",
            "add it, as in `k8s_version: v1.34.2`",
        );
        return None;
    };
    let Some(text) = at.text().filter(|text| placeholder_in(text).is_none()) else {
        return Some(at.as_text_node());
    };
    let parts = Vec::from_iter(text.trim_start_matches('v').split('.'));
    let is_number = |part: &&str| part.parse::<u16>().is_ok();
    let minor = parts
        .get(..2)
        .filter(|parts| parts.iter().all(is_number))
        .map(|parts| parts.join("."));
    if !text.starts_with('v') || parts.len() != 3 || !parts.iter().all(is_number) {
        let fix = format!(
            "write all three numbers, as in `v{}.0`",
            minor.as_deref().unwrap_or("1.34")
        );
        at.lacks(
            "",
            format!("{} is not a full Kubernetes version", quoted(text)),
            fix,
        );
    }
    minor.map(|minor| Node::text(at.node.span, minor))
}

fn pools(spec: &Cursor) -> Vec<Node> {
    let misspelt = spec
        .entries()
        .into_iter()
        .find(|(key, _)| nearest(key, ["worker_nodes"]).is_some());
    match misspelt {
        _ if spec.peek("worker_nodes").is_some() => {}
        Some((key, at)) if key != "worker_nodes" => at.refuse(
            format!("Keos reads no {}", quoted(key)),
            "write `worker_nodes`",
        ),
        _ => spec.refuse(
            "`worker_nodes` is missing or empty",
            "list at least one worker",
        ),
    }
    let mut workers = Vec::new();
    for fields in spec.items("worker_nodes") {
        match fields.node.content {
            Content::Map(_) => workers.push(Worker {
                fields,
                spec: spec.clone(),
            }),
            _ => fields.refuse(
                "this is not a worker, and is skipped",
                "write a map, like `- name: workers`",
            ),
        }
    }
    rules::workers(spec, &workers);
    let names = workers.iter().map(|worker| {
        worker
            .fields
            .peek("name")
            .and_then(|name| name.text())
            .unwrap_or_default()
    });
    workers
        .iter()
        .zip(pool_names(&Vec::from_iter(names)))
        .map(|(worker, name)| worker.pool(&name))
        .collect()
}

/// One note for all that does not bear on workers.
fn cluster_settings(spec: &Cursor) {
    let is_read =
        |key: &str| READ.contains(&key) || ["apiVersion", "kind", "metadata"].contains(&key);
    let rest = Vec::from_iter(
        spec.entries()
            .into_iter()
            .filter(|(key, at)| !is_read(key) && !at.is_settled()),
    );
    if let Some((_, first)) = rest.first() {
        let names = listed(rest.iter().map(|(key, _)| key));
        let message = format!("settings for the cluster itself are left to Keos: {names}");
        first.warn(
            message,
            "nothing to do: remuda changes only node pools, and reads no credentials from a file",
        );
    }
}
