//! Reads what a Terraform or OpenTofu plan would do to node groups.
//!
//! Its values are not masked. So only addresses, the names of fields, and what nodes show anyway are taken from it.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use remuda_model::amount::Amount;
use remuda_model::api::{Effect, Labels, Taint};
use remuda_model::finding::Location;
use remuda_model::group_change::{GroupChange, Order, Reshaping, RollMethod};
use remuda_model::names;
use remuda_provider::json::{items, text};
use serde_json::Value;

use crate::catalog::instance_type;

const GROUP_LABEL: &str = "eks.amazonaws.com/nodegroup";
const LABEL_TAG: &str = "k8s.io/cluster-autoscaler/node-template/label/";
const GROUP_SIZES: [&str; 2] = [
    "/scaling_config/0/desired_size",
    "/scaling_config/0/max_size",
];
const SCALING_SIZES: [&str; 2] = ["/desired_capacity", "/max_size"];
const MIXED_TEMPLATE: &str =
    "/mixed_instances_policy/0/launch_template/0/launch_template_specification/0";

/// One of `resource_changes`.
#[derive(Clone, Copy)]
struct Resource<'a>(&'a Value);

impl<'a> Resource<'a> {
    fn side(self, side: &str, field: &str) -> &'a Value {
        self.0["change"][side]
            .pointer(field)
            .unwrap_or(&Value::Null)
    }

    fn before(self, field: &str) -> &'a Value {
        self.side("before", field)
    }

    fn after(self, field: &str) -> &'a Value {
        self.side("after", field)
    }

    /// A value that is known only after the apply may well be another.
    fn changes(self, field: &str) -> bool {
        fn has_unknown(value: &Value) -> bool {
            *value == true
                || items(value).iter().any(has_unknown)
                || value
                    .as_object()
                    .is_some_and(|fields| fields.values().any(has_unknown))
        }
        let mut parents = field.match_indices('/').map(|(at, _)| &field[..at]);
        self.before(field) != self.after(field)
            || has_unknown(self.side("after_unknown", field))
            || parents.any(|parent| *self.side("after_unknown", parent) == true)
    }

    /// Those of these fields that change, as Terraform's language names them.
    fn changed(self, fields: &[&str]) -> Vec<String> {
        let changed = fields.iter().filter(|field| self.changes(field));
        changed
            .map(|field| field[1..].replace("/0/", "."))
            .collect()
    }

    /// A value that the plan brings, fit to be shown.
    fn shown(self, field: &str) -> Option<&'a str> {
        let mut holders = field
            .match_indices('/')
            .map(|(at, _)| &field[..at])
            .chain([field]);
        let is_hidden = holders.any(|holder| *self.side("after_sensitive", holder) == true);
        let value = self.after(field).as_str()?;
        Some(if is_hidden && self.changes(field) {
            "sensitive"
        } else {
            value
        })
    }

    /// How many machines it keeps, if that is fewer than it has.
    fn shrinks(self, desired: &str, max: &str) -> Option<RollMethod> {
        let to = [desired, max]
            .into_iter()
            .filter_map(|field| self.after(field).as_u64())
            .min()?;
        (to < self.before(desired).as_u64()?).then_some(RollMethod::Shrink { to: to as usize })
    }

    /// When its successor is made, if it is deleted.
    fn deletion(self) -> Option<Order> {
        match Vec::from_iter(items(&self.0["change"]["actions"]).iter().map(text))[..] {
            ["create", "delete"] => Some(Order::Before),
            ["delete", "create"] => Some(Order::After),
            ["delete"] => Some(Order::Never),
            _ => None,
        }
    }

    fn replacing_fields(self) -> Vec<String> {
        items(&self.0["change"]["replace_paths"])
            .iter()
            .map(|path| text(&path[0]).to_owned())
            .collect()
    }
}

/// The changes to node groups, or `None` if the text is not such a plan in JSON.
pub fn read_plan(file: &str, json: &str) -> Option<Vec<GroupChange>> {
    let plan: Value = serde_json::from_str(json).ok()?;
    if plan["errored"] == true
        || !plan["format_version"].is_string()
        || !plan["planned_values"].is_object() && !plan["resource_changes"].is_array()
    {
        return None;
    }
    let all = Vec::from_iter(
        items(&plan["resource_changes"])
            .iter()
            .filter(|each| each["mode"] != "data")
            .map(Resource),
    );
    let start = json.find("\"resource_changes\"").unwrap_or(0);
    let change = |resource: &Resource<'_>| {
        let blank = || {
            let at = json[start..]
                .find(&resource.0["address"].to_string())
                .map_or(0, |at| start + at);
            GroupChange {
                address: text(&resource.0["address"]).to_owned(),
                location: Location {
                    file: file.to_owned(),
                    line: json[..at].matches('\n').count() + 1,
                },
                name: String::new(),
                node_labels: Labels::new(),
                causes: resource.replacing_fields(),
                method: RollMethod::NotRolled,
                successor: Reshaping::default(),
            }
        };
        let exists =
            resource.before("").is_object() && resource.0["change"]["actions"][0] != "forget";
        let (change, [desired, max]) = match text(&resource.0["type"]) {
            "aws_eks_node_group" if exists => (node_group(*resource, &all, blank()), GROUP_SIZES),
            "aws_autoscaling_group" if exists => {
                (scaling_group(*resource, &all, blank()), SCALING_SIZES)
            }
            _ => return None,
        };
        match resource
            .shrinks(desired, max)
            .filter(|_| change.method == RollMethod::NotRolled)
        {
            Some(method) => Some(GroupChange { method, ..change }),
            None => (change.method != RollMethod::NotRolled || !change.causes.is_empty())
                .then_some(change),
        }
    };
    Some(all.iter().filter_map(change).collect())
}

fn template<'a>(all: &[Resource<'a>], id: &Value) -> Option<Resource<'a>> {
    all.iter().copied().find(|other| {
        other.0["type"] == "aws_launch_template" && id.is_string() && other.before("/id") == id
    })
}

/// The smallest of the new types against the smallest of the old.
fn resize(successor: &mut Reshaping, [old, new]: [Vec<&str>; 2]) {
    let smallest = |names: &[&str]| {
        names
            .iter()
            .filter_map(|name| instance_type(name))
            .min_by_key(|kind| (kind.vcpus, kind.memory_mib))
    };
    if let Some((old, new)) = smallest(&old)
        .zip(smallest(&new))
        .filter(|(old, new)| old.name != new.name)
    {
        successor.scale = Some([
            f64::from(new.vcpus) / f64::from(old.vcpus),
            f64::from(new.memory_mib) / f64::from(old.memory_mib),
        ]);
        successor
            .labels
            .push((names::INSTANCE_TYPE.to_owned(), Some(new.name.clone())));
        successor
            .labels
            .push((names::ARCH.to_owned(), Some(new.arch.label().to_owned())));
    }
}

fn node_group(group: Resource<'_>, all: &[Resource<'_>], mut change: GroupChange) -> GroupChange {
    change.name = text(group.before("/node_group_name")).to_owned();
    change
        .node_labels
        .insert(GROUP_LABEL.to_owned(), change.name.clone());
    let launches = template(all, group.before("/launch_template/0/id"));
    let types = |side: &str| {
        let own = items(group.side(side, "/instance_types")).iter();
        Vec::from_iter(
            own.chain(launches.map(|template| template.side(side, "/instance_type")))
                .filter_map(Value::as_str),
        )
    };
    resize(&mut change.successor, [types("before"), types("after")]);
    if group.after("/labels").is_object()
        || group.after("/labels").is_null() && *group.side("after_unknown", "/labels") != true
    {
        let keys = ["before", "after"]
            .into_iter()
            .filter_map(|side| group.side(side, "/labels").as_object())
            .flatten();
        change.successor.labels.extend(keys.map(|(key, _)| {
            (
                key.clone(),
                group
                    .shown(&format!("/labels/{}", key.replace('/', "~1")))
                    .map(str::to_owned),
            )
        }));
    }
    if group.before("/taint") != group.after("/taint") {
        change.successor.taints = Some(
            (0..items(group.after("/taint")).len())
                .map(|index| taint(group, index))
                .collect(),
        );
    }
    if let Some(successor) = group.deletion() {
        let name = group
            .after("/node_group_name")
            .as_str()
            .unwrap_or("known-after-apply");
        change
            .successor
            .labels
            .push((GROUP_LABEL.to_owned(), Some(name.to_owned())));
        change.successor.count = group
            .after("/scaling_config/0/desired_size")
            .as_u64()
            .map(|count| count as usize);
        return GroupChange {
            method: RollMethod::Deletion {
                is_drained: true,
                successor,
            },
            ..change
        };
    }
    change.causes = group.changed(&["/version", "/release_version", "/launch_template/0/version"]);
    if change.causes.is_empty() {
        return change;
    }
    let count = |field| {
        group
            .after(field)
            .as_u64()
            .filter(|count| *count > 0)
            .and_then(|count| u32::try_from(count).ok())
    };
    let share = count("/update_config/0/max_unavailable_percentage").map(Amount::Percent);
    change.method = RollMethod::ManagedUpdate {
        at_once: share
            .or(count("/update_config/0/max_unavailable").map(Amount::Count))
            .unwrap_or(Amount::Count(1)),
        surges: group.after("/update_config/0/update_strategy") != "MINIMAL",
        forces: *group.after("/force_update_version") == true,
    };
    change
}

fn taint(group: Resource<'_>, index: usize) -> Taint {
    let shown = |field: &str| {
        group
            .shown(&format!("/taint/{index}/{field}"))
            .unwrap_or_default()
            .to_owned()
    };
    let effect = match text(&group.after("/taint")[index]["effect"]) {
        "NO_EXECUTE" => Effect::NoExecute,
        "PREFER_NO_SCHEDULE" => Effect::PreferNoSchedule,
        _ => Effect::NoSchedule,
    };
    Taint {
        key: shown("key"),
        value: shown("value"),
        effect,
    }
}

fn scaling_group(
    group: Resource<'_>,
    all: &[Resource<'_>],
    mut change: GroupChange,
) -> GroupChange {
    change.name = text(group.before("/name")).to_owned();
    let (mixed_id, mixed_version) = (
        format!("{MIXED_TEMPLATE}/launch_template_id"),
        format!("{MIXED_TEMPLATE}/version"),
    );
    let launches = ["/launch_template/0/id", &mixed_id]
        .into_iter()
        .find_map(|field| template(all, group.before(field)));
    change.node_labels = node_labels(group, launches);
    let types = |side: &str| {
        let overrides =
            items(group.side(side, "/mixed_instances_policy/0/launch_template/0/override"));
        let own = Vec::from_iter(
            overrides
                .iter()
                .filter_map(|each| each["instance_type"].as_str()),
        );
        if own.is_empty() {
            Vec::from_iter(
                launches.and_then(|template| template.side(side, "/instance_type").as_str()),
            )
        } else {
            own
        }
    };
    resize(&mut change.successor, [types("before"), types("after")]);
    if let Some(successor) = group.deletion() {
        return GroupChange {
            method: RollMethod::Deletion {
                is_drained: false,
                successor,
            },
            ..change
        };
    }
    change.causes = group.changed(&[
        "/launch_configuration",
        "/launch_template",
        "/mixed_instances_policy",
    ]);
    let refresh = group.after("/instance_refresh/0");
    let triggers = Vec::from_iter(
        items(&refresh["triggers"])
            .iter()
            .map(|field| format!("/{}", text(field))),
    );
    change
        .causes
        .extend(group.changed(&Vec::from_iter(triggers.iter().map(String::as_str))));
    change.causes.sort();
    change.causes.dedup();
    if refresh.is_object() && !change.causes.is_empty() {
        let percent = |field: &str, usual: u32| {
            refresh["preferences"][0][field]
                .as_u64()
                .map_or(usual, |share| share.min(200) as u32)
        };
        let (least, most) = (
            percent("min_healthy_percentage", 90),
            percent("max_healthy_percentage", 100).max(100),
        );
        change.method = RollMethod::Refresh {
            at_once: Amount::Percent(most.saturating_sub(least).clamp(1, 100)),
            surges: most > 100 || least >= 100,
        };
    } else if let Some(template) = launches.filter(|_| change.causes.is_empty()) {
        let follows = |alias: &str| {
            ["/launch_template/0/version", &mixed_version]
                .into_iter()
                .any(|field| group.after(field) == alias)
        };
        let is_moved = follows("$Latest") && template.changes("/latest_version")
            || follows("$Default") && template.changes("/default_version");
        change
            .causes
            .extend(is_moved.then(|| "the launch template that it follows".to_owned()));
    }
    change
}

/// A node does not name its group. Its labels may be in the group's tags for Cluster Autoscaler, or in its user data.
fn node_labels(group: Resource<'_>, template: Option<Resource<'_>>) -> Labels {
    let tagged = |tag: &Value| {
        let key = text(&tag["key"]);
        let label = key
            .strip_prefix(LABEL_TAG)
            .or((key == "alpha.eksctl.io/nodegroup-name").then_some(key))?;
        Some((label.to_owned(), text(&tag["value"]).to_owned()))
    };
    let mut labels = Labels::from_iter(items(group.before("/tag")).iter().filter_map(tagged));
    let data = template
        .and_then(|template| {
            BASE64_STANDARD
                .decode(text(template.before("/user_data")))
                .ok()
        })
        .unwrap_or_default();
    for stated in String::from_utf8_lossy(&data)
        .split("--node-labels=")
        .skip(1)
    {
        let list = stated
            .trim_start_matches(['"', '\''])
            .split(|c: char| c.is_whitespace() || "\"'".contains(c))
            .next();
        let pairs = list
            .unwrap_or_default()
            .split(',')
            .filter(|pair| !pair.contains(['$', '`']))
            .filter_map(|pair| pair.split_once('='));
        labels.extend(pairs.map(|(key, value)| (key.to_owned(), value.to_owned())));
    }
    labels
}
