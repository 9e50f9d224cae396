//! The descriptor's own rules. Those that it shares with a Fleet are checked on the translation.

use std::collections::HashSet;
use std::net::Ipv4Addr;

use super::worker::{AMI_TYPE, Worker};
use crate::foreign::cursor::Cursor;
use crate::foreign::unfilled;
use remuda_aws::rules::text as aws;
use remuda_document::kubernetes;
use remuda_document::problem::one_of;
use remuda_document::problem::{Diagnostic, Place, Problems, quoted};
use remuda_document::yaml::{Node, boolean, placeholder_in};

/// Keos spreads a balanced worker over this many zones.
const ZONES: u32 = 3;
/// EKS takes a second range for pods only within these.
const POD_RANGES: [(Ipv4Addr, u32); 2] = [
    (Ipv4Addr::new(100, 64, 0, 0), 10),
    (Ipv4Addr::new(198, 19, 0, 0), 16),
];

/// A field's text, unless it is a placeholder, of which nothing can be said.
fn filled<'a>(at: &Cursor<'a>, path: &str) -> Option<(Cursor<'a>, &'a str)> {
    let found = at.peek(path)?;
    found
        .text()
        .filter(|text| placeholder_in(text).is_none())
        .map(|text| (found, text))
}

fn demand(at: &Cursor, outcome: Result<(), Diagnostic>) {
    if let Err(Diagnostic { message, fix }) = outcome {
        at.lacks("", message, fix);
    }
}

/// Checks all but the workers.
pub(super) fn cluster(root: &Cursor, spec: &Cursor) {
    if let Some((at, _)) = filled(root, "metadata.name").filter(|(_, name)| name.len() < 3) {
        at.lacks(
            "",
            "a cluster's name has at least 3 characters",
            "choose a longer one",
        );
    }
    let managed = spec.peek("control_plane.managed");
    match managed.as_ref().and_then(Cursor::text).map(|text| (boolean(text), placeholder_in(text))) {
        Some((Some(true), _)) => {}
        Some((_, Some(variable))) => {
            let message = unfilled(variable);
            managed.as_ref().unwrap_or(spec).lacks("", message, "write `true`");
        }
        _ => managed.or(spec.peek("control_plane")).as_ref().unwrap_or(spec).refuse(
            "this cluster is not managed by EKS, and remuda cannot join AWS machines to it",
            "for an EKS cluster write `control_plane: {managed: true}`; on an unmanaged one, use `remuda rotate`",
        ),
    }
    spec.peek("networks").iter().for_each(networks);
}

fn networks(at: &Cursor) {
    let has = |name: &str| {
        at.peek(name)
            .is_some_and(|cursor| !cursor.node.is_empty_collection())
    };
    let needs = [
        ("vpc_id", "subnets"),
        ("subnets", "vpc_id"),
        ("pods_subnets", "vpc_id"),
    ];
    for (name, other) in needs
        .into_iter()
        .filter(|(name, other)| has(name) && !has(other))
    {
        at.peek(name).iter().for_each(|cursor| {
            cursor.refuse(
                format!("`{name}` needs `{other}`"),
                "add that, or remove this",
            )
        });
    }
    let excludes = [("vpc_cidr", "vpc_id"), ("pods_cidr", "pods_subnets")];
    for (name, other) in excludes
        .into_iter()
        .filter(|(name, other)| has(name) && has(other))
    {
        at.peek(name).iter().for_each(|cursor| {
            cursor.refuse(
                format!("`{name}` and `{other}` exclude each other"),
                "remove one",
            )
        });
    }
    if let Some(list) = at
        .peek("subnets")
        .filter(|_| (1..ZONES as usize).contains(&at.items("subnets").len()))
    {
        list.refuse(
            format!("Keos needs private subnets in {ZONES} zones"),
            "list one for each",
        );
    }
    if let Some((field, text)) =
        filled(at, "vpc_cidr").filter(|(_, text)| cidr(text).is_none_or(|(_, bits)| bits > 24))
    {
        field.lacks(
            "",
            format!("{} is not a range of /24 or larger", quoted(text)),
            "write it like `10.0.0.0/16`",
        );
    }
    let is_for_pods = |(address, bits): (Ipv4Addr, u32)| {
        let is_within = |(base, width): &(Ipv4Addr, u32)| {
            (address.to_bits() ^ base.to_bits()) >> (32 - width) == 0
        };
        (16..=28).contains(&bits) && POD_RANGES.iter().any(is_within)
    };
    if let Some((field, text)) =
        filled(at, "pods_cidr").filter(|(_, text)| !cidr(text).is_some_and(is_for_pods))
    {
        let fix = "write a /16 to /28 within 100.64.0.0/10 or 198.19.0.0/16";
        field.lacks(
            "",
            format!("EKS does not take {} for pods", quoted(text)),
            fix,
        );
    }
}

fn cidr(text: &str) -> Option<(Ipv4Addr, u32)> {
    let (address, bits) = text.split_once('/')?;
    Some((address.parse().ok()?, bits.parse().ok()?))
}

/// Checks each worker, and what the cluster needs of all of them.
pub(super) fn workers(spec: &Cursor, workers: &[Worker]) {
    let mut names = HashSet::new();
    for worker in workers {
        match filled(&worker.fields, "name") {
            Some((at, name)) if !names.insert(name) => at.refuse(
                format!("duplicate worker name {}", quoted(name)),
                "give each its own",
            ),
            Some((at, name)) if !(3..=25).contains(&name.len()) => {
                at.refuse(
                    format!(
                        "a worker's name has 3 to 25 characters, and {} has {}",
                        quoted(name),
                        name.len()
                    ),
                    "rename it",
                );
            }
            Some((at, name)) if name.starts_with(|c: char| c.is_ascii_digit()) => {
                at.refuse(
                    format!("{} does not start with a letter", quoted(name)),
                    "rename it",
                );
            }
            Some((at, name)) => demand(&at, kubernetes::pool_name(name)),
            None if worker.fields.peek("name").is_none() => worker
                .fields
                .refuse("`name` is missing", "add it, as in `name: workers`"),
            None => {}
        }
        counts(worker);
        zones(worker);
        image(worker);
    }
    let Some(list) = spec.peek("worker_nodes").filter(|_| !workers.is_empty()) else {
        return;
    };
    let has_nodes = |worker: &&Worker| worker.count("quantity") != Some(0);
    let is_open = |worker: &Worker| {
        let is_spot = worker
            .fields
            .peek("spot")
            .and_then(|cursor| boolean(cursor.text()?))
            == Some(true);
        !is_spot && worker.fields.items("taints").is_empty()
    };
    if !workers.iter().any(|worker| has_nodes(&worker)) {
        list.refuse("every worker has `quantity: 0`", "give one of them nodes");
    } else if !workers.iter().any(is_open) {
        list.refuse(
            "every worker is tainted or spot, so the system's pods have nowhere to stay",
            "add one that is neither",
        );
    } else if !workers.iter().filter(has_nodes).any(is_open) {
        list.warn(
            "no worker that is untainted and on demand has any nodes",
            "give one a `quantity`",
        );
    }
}

fn counts(worker: &Worker) {
    let Some((at, text)) = filled(&worker.fields, "quantity") else {
        return;
    };
    let Some(quantity) = worker.count("quantity") else {
        at.lacks(
            "",
            format!("{} is not a count of nodes", quoted(text)),
            "write a whole number, such as `3`",
        );
        return;
    };
    if let Some(min) = worker.count("min_size").filter(|min| quantity < *min) {
        at.refuse(
            format!("`quantity` {quantity} is below `min_size` {min}"),
            "raise it, or lower `min_size`",
        );
    }
    if let Some(max) = worker
        .count("max_size")
        .filter(|max| *max > 0 && quantity > *max)
    {
        at.refuse(
            format!("`quantity` {quantity} is above `max_size` {max}"),
            "lower it, or raise `max_size`",
        );
    }
    let distribution = worker
        .fields
        .peek("zone_distribution")
        .and_then(|cursor| cursor.text());
    if worker.fields.peek("az").is_none()
        && distribution.is_none_or(|distribution| distribution == "balanced")
        && quantity % ZONES != 0
    {
        let message = format!("`quantity` {quantity} cannot be balanced over {ZONES} zones");
        at.refuse(
            message,
            format!("use a multiple of {ZONES}, or `zone_distribution: unbalanced`"),
        );
    }
}

fn zones(worker: &Worker) {
    let Some((at, text)) = filled(&worker.fields, "zone_distribution") else {
        return;
    };
    demand(
        &at,
        one_of(text, "zone_distribution", &["balanced", "unbalanced"]),
    );
    if worker.fields.peek("az").is_some() {
        at.refuse(
            "`az` and `zone_distribution` exclude each other",
            "remove one",
        );
    }
}

fn image(worker: &Worker) {
    if let Some((at, text)) = filled(&worker.fields, "node_image") {
        demand(&at, aws::id(text, "ami", "an image"));
    }
    let Some((at, text)) = filled(&worker.fields, "ami_type") else {
        return;
    };
    demand(&at, one_of(text, "ami_type", &[AMI_TYPE]));
    if worker.fields.peek("node_image").is_some() {
        let fix = "keep `ami_type` for a MachinePool, or `node_image` for a MachineDeployment";
        at.refuse("`ami_type` and `node_image` exclude each other", fix);
    }
}

/// Checks a ClusterConfig. Nothing in it is carried over.
pub(crate) fn cluster_config(document: &Node, problems: &mut Problems) {
    let path = "spec.workers_config.max_unhealthy";
    let Some(share) = path
        .split('.')
        .try_fold(document, |node, key| Some(&node.entry(key)?.value))
    else {
        return;
    };
    let place = Place::new(path, share.span);
    match share.as_text().and_then(|text| text.parse::<u32>().ok()) {
        Some(0..=100) => problems.warning(
            &place,
            Diagnostic::new(
                "`max_unhealthy` is not carried over",
                "remuda makes no MachineHealthCheck; keep your own",
            ),
        ),
        _ => problems.error(
            &place,
            Diagnostic::new(
                "`max_unhealthy` is a percentage",
                "write a whole number from 0 to 100",
            ),
        ),
    }
}
