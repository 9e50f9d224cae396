//! What a pool on AWS must state, and how much of it AWS takes.

use remuda_document::problem::{Diagnostic, Place, Problems, Severity, path_to, quoted};
use remuda_document::rule::blame;
use remuda_document::shape::Item;
use remuda_objects::spelling::nearest;
use remuda_provider::StatedFleet;

use super::text::known_instance_types;
use crate::catalog::instance_type;
use crate::pool::AwsPool;

const MAX_TAGS: usize = 50;
/// About how many the `asg` backend adds to a group. It has the exact count, and checks it.
const OWN_TAGS: usize = 15;
/// A quota, which AWS raises on request.
const NODES_IN_A_MANAGED_GROUP: u32 = 450;

/// Checks all but the image and the disks.
pub(super) fn check(pool: &AwsPool, fleet: &StatedFleet<'_>, problems: &mut Problems) {
    completeness(pool, fleet, problems);
    unknown_instance_types(pool.fields, problems);
    at_most(pool.fields, "tags", MAX_TAGS, "an AWS resource", problems);
    if let Some(item) = pool
        .fields
        .get("rollout.bootTimeout")
        .filter(|item| item.is_valid() && pool.has_backend())
    {
        let diagnostic = Diagnostic::new(
            "this is for bare metal, and the pool is on AWS",
            "remove it",
        );
        problems.error(blame(item, pool.fields.get("backend")), diagnostic);
    }
    match pool.backend {
        Some("eks") => managed_group(pool.fields, problems),
        Some("asg") => room_for_own_tags(pool.fields, problems),
        _ => {}
    }
}

fn completeness(pool: &AwsPool, fleet: &StatedFleet<'_>, problems: &mut Problems) {
    let fields = pool.fields;
    let lacks = |name: &str| fields.get(name).is_none() && !fleet.misplaced.contains(name);
    let place = |name: &str| Place::new(&path_to(&fields.place.path, name), fields.key_span);
    if !pool.has_backend() {
        return;
    }
    let has_template = !lacks("launchTemplate");
    if lacks("instanceTypes") && !has_template {
        let diagnostic = Diagnostic::new(
            "`instanceTypes` is missing",
            "add it, as in `instanceTypes: [m6i.xlarge]`",
        );
        problems.error(&place("instanceTypes"), diagnostic);
    }
    if let Some(types) = fields.get("instanceTypes").filter(|types| {
        !has_template && types.is_valid() && fields.list("instanceTypes").is_empty()
    }) {
        problems.error(
            &types.place,
            Diagnostic::new(
                "`instanceTypes` is empty",
                "name at least one, as in `[m6i.xlarge]`",
            ),
        );
    }
    // Cluster API's provider has a default.
    if !fleet.is_under_cluster_api
        && lacks("nodeRole")
        && lacks("instanceProfile")
        && pool.switched_on("createRole").is_none()
    {
        let message = "the pool has no `nodeRole` or `instanceProfile`, and its machines need one to join a real cluster";
        problems.warning(
            &place("nodeRole"),
            Diagnostic::new(
                message,
                "add `nodeRole`, with the name of the nodes' IAM role, or `createRole: true`",
            ),
        );
    }
}

fn unknown_instance_types(fields: &Item, problems: &mut Problems) {
    if fields.get("capacity.cpu").is_some() && fields.get("capacity.memory").is_some() {
        return;
    }
    for (name, item) in fields
        .texts("instanceTypes")
        .filter(|(name, _)| instance_type(name).is_none())
    {
        if problems.is_moot(Severity::Warning, item.place.span) {
            continue;
        }
        let question =
            nearest(name, known_instance_types()).map(|near| format!("did you mean `{near}`? "));
        let fix = question.unwrap_or_default()
            + "if the type is new, state what pods can use on it, as in `capacity: {cpu: 3920m, memory: 14Gi, pods: 58}`";
        problems.warning(
            &item.place,
            Diagnostic::new(
                format!("instance type {} is not in remuda's table", quoted(name)),
                fix,
            ),
        );
    }
}

fn at_most(fields: &Item, name: &str, limit: usize, holder: &str, problems: &mut Problems) {
    let count = fields.list(name).len() + fields.entries(name).count();
    if let Some(item) = fields.get(name).filter(|_| count > limit) {
        let message = format!("{count} {name} are too many: {holder} takes {limit}");
        problems.error(
            &item.key_place(),
            Diagnostic::new(message, format!("remove {}", count - limit)),
        );
    }
}

fn room_for_own_tags(fields: &Item, problems: &mut Problems) {
    let count = fields.entries("tags").count();
    let room = MAX_TAGS - OWN_TAGS;
    if let Some(tags) = fields
        .get("tags")
        .filter(|_| (room + 1..=MAX_TAGS).contains(&count))
    {
        let message = format!(
            "{count} tags leave too little room: remuda needs about {OWN_TAGS} of a group's {MAX_TAGS}"
        );
        problems.warning(
            &tags.key_place(),
            Diagnostic::new(message, format!("use {room} or fewer")),
        );
    }
}

/// EKS takes less than the Auto Scaling group under it.
fn managed_group(fields: &Item, problems: &mut Problems) {
    at_most(
        fields,
        "instanceTypes",
        20,
        "a managed node group",
        problems,
    );
    at_most(fields, "taints", 50, "a managed node group", problems);
    let is_plain = |text: &str| {
        text.chars()
            .all(|c| c.is_alphanumeric() || " +-=._:/@".contains(c))
    };
    for (key, item) in fields.entries("tags") {
        if item
            .as_text()
            .is_some_and(|value| !is_plain(key) || !is_plain(value))
        {
            let message = format!("the tag {} holds a character that EKS refuses", quoted(key));
            problems.error(
                &item.key_place(),
                Diagnostic::new(message, "use letters, digits, spaces and `+-=._:/@`"),
            );
        }
    }
    let mut mix = ["spot.onDemandBase", "spot.onDemandPercent"]
        .into_iter()
        .filter_map(|path| fields.get(path));
    if let Some(item) = mix.find(|item| item.as_count().is_some_and(|count| count > 0)) {
        let diagnostic = Diagnostic::new(
            "a managed node group is all spot or all on demand",
            "use `backend: asg` for a mix",
        );
        problems.error(blame(item, fields.get("backend")), diagnostic);
    }
    for name in ["maxPrice", "allocationStrategy"] {
        let is_a_choice = |item: &&Item| {
            item.as_text()
                .is_some_and(|text| text != "price-capacity-optimized")
        };
        if let Some(item) = fields
            .get("spot")
            .and_then(|spot| spot.get(name))
            .filter(is_a_choice)
        {
            let diagnostic = Diagnostic::new(
                format!("a managed node group takes no `{name}`"),
                "remove it, or use `backend: asg`",
            );
            problems.error(blame(item, fields.get("backend")), diagnostic);
        }
    }
    let mut sizes = ["size", "size.max"]
        .into_iter()
        .filter_map(|path| fields.get(path));
    if let Some(item) = sizes.find(|item| {
        item.as_count()
            .is_some_and(|count| count > NODES_IN_A_MANAGED_GROUP)
    }) {
        let message = format!(
            "a managed node group holds {NODES_IN_A_MANAGED_GROUP} nodes, unless its quota was raised"
        );
        problems.warning(
            &item.place,
            Diagnostic::new(
                message,
                "raise the quota, split the pool, or use `backend: asg`",
            ),
        );
    }
}
