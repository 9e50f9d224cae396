//! Sorts a NodePool's nodes into groups of like machines, and says which have drifted.

use std::collections::BTreeMap;

use remuda_model::api::{Node, format_quantity};
use remuda_model::names;
use remuda_model::phrase::{comment, quote};
use remuda_model::prerequisite::obstacle;
use remuda_model::roll::{BorrowedGroup, ForeignGroup};
use remuda_provider::json::{is_deleting, items, label, machine_id, name, text};
use serde_json::{Value, json};

use crate::claim::{Like, requirements};
use crate::{CAPACITY_TYPE, POOL_LABEL, WAY};

pub(crate) fn condition<'a>(claim: &'a Value, kind: &str) -> &'a Value {
    items(&claim["status"]["conditions"])
        .iter()
        .find(|condition| condition["type"] == kind)
        .unwrap_or(&Value::Null)
}

pub(crate) fn groups(nodes: &[&Node], claims: &[Value], pools: &[Value]) -> Vec<ForeignGroup> {
    let nodes = BTreeMap::from_iter(
        nodes
            .iter()
            .filter_map(|node| Some((node.machine_id()?, *node))),
    );
    let mut groups = BTreeMap::new();
    for claim in claims.iter().filter(|claim| !is_deleting(claim)) {
        let node =
            machine_id(&claim["status"]["providerID"]).and_then(|id| nodes.get_key_value(id));
        let pool = pools
            .iter()
            .find(|pool| Some(name(pool)) == label(claim, POOL_LABEL));
        let Some(((id, node), pool)) = node.zip(pool) else {
            continue;
        };
        let like = like(node, pool);
        let group = groups
            .entry((name(pool), like.labels.clone()))
            .or_insert_with(|| group(node, pool, &like));
        group.group.others.insert((*id).into());
        group
            .outdated
            .extend((condition(claim, "Drifted")["status"] == "True").then(|| (*id).into()));
    }
    // Like machines that differ in a label of the user's are pools of their own.
    let mut all = Vec::<ForeignGroup>::new();
    for mut group in groups.into_values() {
        while all
            .iter()
            .any(|other| (&other.pool, &other.group.span) == (&group.pool, &group.group.span))
        {
            group.pool = format!("{}-too", group.pool).into();
        }
        all.push(group);
    }
    all
}

fn like(node: &Node, pool: &Value) -> Like {
    let required = requirements(pool)
        .iter()
        .map(|requirement| text(&requirement["key"]));
    let keys = required.chain([names::INSTANCE_TYPE, names::ZONE, CAPACITY_TYPE]);
    let is_asked = |name: &str| ["cpu", "memory"].contains(&name) || name.ends_with("/gpu");
    let offered = node
        .allocatable
        .iter()
        .filter(|(name, amount)| is_asked(name) && *amount > 0);
    Like {
        node_pool: name(pool).to_owned(),
        labels: keys
            .filter_map(|key| Some((key.to_owned(), node.label(key)?.to_owned())))
            .collect(),
        requests: offered
            .map(|(name, amount)| (name.to_owned(), format_quantity(name, amount)))
            .collect(),
    }
}

fn group(node: &Node, pool: &Value, like: &Like) -> ForeignGroup {
    let title = format!("NodePool {}", name(pool));
    let spot = node
        .label(CAPACITY_TYPE)
        .filter(|kind| *kind != "on-demand");
    let parts = [Some(name(pool)), node.label(names::INSTANCE_TYPE), spot];
    let refusals = [
        (
            pool["spec"]["replicas"].is_number(),
            "has fixed replicas, so Karpenter would take a surge node away again",
        ),
        (is_deleting(pool), "is being deleted"),
        (
            condition(pool, "NodeClassReady")["status"] == "False",
            "has a NodeClass that is not ready",
        ),
    ];
    let describe =
        format!("kubectl describe nodepool {}", quote(name(pool))) + &comment("see what it says");
    let refuse = |(_, why): (bool, &str)| {
        obstacle(title.clone(), format!("{title} {why}."), describe.clone())
    };
    ForeignGroup {
        pool: Vec::from_iter(parts.into_iter().flatten()).join("-").into(),
        group: BorrowedGroup {
            way: WAY.to_owned(),
            title: title.clone(),
            span: node.zone().unwrap_or_default().into(),
            details: json!(like),
            ..BorrowedGroup::default()
        },
        outdated: Default::default(),
        target: format!("the template of {title}"),
        labels: like.own_labels(pool),
        taints: Some(
            serde_json::from_value(pool["spec"]["template"]["spec"]["taints"].clone())
                .unwrap_or_default(),
        ),
        needs_holding: true,
        refusals: refusals
            .into_iter()
            .filter(|(applies, _)| *applies)
            .map(refuse)
            .collect(),
        notes: notes(pool, like, &title),
    }
}

fn notes(pool: &Value, like: &Like, title: &str) -> Vec<String> {
    let stops_drift = |budget: &Value| {
        let reasons = items(&budget["reasons"]);
        ["0", "0%"].contains(&text(&budget["nodes"]))
            && budget["schedule"].is_null()
            && (reasons.is_empty() || reasons.contains(&json!("Drifted")))
    };
    let mut notes = vec![
        "Karpenter is asked not to disrupt these nodes meanwhile. That cannot hold back expiry (expireAfter), an \
         interruption or a repair, and a node that it adds for Pending pods gets the new template at once."
            .to_owned(),
    ];
    if !items(&pool["spec"]["disruption"]["budgets"])
        .iter()
        .any(stops_drift)
    {
        notes.push(format!(
            "{title} has no budget of 0 nodes for Drifted, so Karpenter replaces drifted nodes by itself until the roll begins."
        ));
    }
    if pool["spec"]["limits"].is_object() {
        notes.push(format!("The surge is not held to the limits of {title}."));
    }
    if !like.keeps_type(pool) {
        notes.push(format!(
            "{title} no longer admits these machines, so Karpenter picks others that are as large."
        ));
    }
    notes
}
