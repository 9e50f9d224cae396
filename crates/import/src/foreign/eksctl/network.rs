//! A node group's zones, subnets and security groups.

use remuda_aws::spec::CLUSTER_GROUPS;

use super::group::EksctlGroup;
use crate::foreign::cursor::Cursor;
use remuda_aws::rules::text as aws;
use remuda_document::problem::{Diagnostic, quoted};
use remuda_document::yaml::{Node, placeholder_in};
use remuda_objects::spelling::suggest;

impl<'a> EksctlGroup<'a> {
    /// Sets `zones`, `subnets` and `targetGroups`.
    pub(super) fn placement(&self, pool: &mut Node) {
        let fields = &self.fields;
        let mut zones = [
            fields.take_texts("availabilityZones"),
            fields.take_texts("localZones"),
        ]
        .concat();
        let private = fields.take_flag("privateNetworking");
        let named = fields.items("subnets");
        let subnets = if named.is_empty() {
            self.implied_subnets(private, &zones)
        } else {
            named
                .iter()
                .filter_map(|name| self.subnet(name, &mut zones))
                .collect()
        };
        pool.set("zones", self.list(zones));
        pool.set("subnets", self.list(subnets));
        pool.set(
            "targetGroups",
            self.list(fields.take_texts("targetGroupARNs")),
        );
    }

    /// eksctl adds `attachIDs` to groups that let nodes reach the cluster.
    pub(super) fn security_groups(&self, pool: &mut Node) {
        let fields = &self.fields;
        // Before v1alpha4 it was a list.
        let mut groups = [
            fields.take_texts("securityGroups.attachIDs"),
            fields.take_texts("securityGroups"),
        ]
        .concat();
        let [shared, local] = ["withShared", "withLocal"]
            .map(|field| fields.take_flag(&format!("securityGroups.{field}")));
        if !groups.is_empty() && (self.managed || shared != Some(false) || local != Some(false)) {
            groups.insert(0, self.text(CLUSTER_GROUPS));
        }
        pool.set("securityGroups", self.list(groups));
    }

    /// The subnets of one kind that `vpc` lists, by name.
    fn defined_subnets(&self, kind: &str) -> Vec<(&'a str, Cursor<'a>)> {
        self.config
            .peek(&format!("vpc.subnets.{kind}"))
            .map(|subnets| subnets.entries())
            .unwrap_or_default()
    }

    /// Those that eksctl would use, if the file gives all their ids.
    fn implied_subnets(&self, private: Option<bool>, zones: &[Node]) -> Vec<Node> {
        let defined = self.defined_subnets(if private == Some(true) {
            "private"
        } else {
            "public"
        });
        let may_be_used = |(name, subnet): &&(&str, Cursor)| {
            let zone = zone_of(name, subnet);
            zones.is_empty() || zone.is_none() || zones.iter().any(|node| node.as_text() == zone)
        };
        let ids: Option<Vec<Node>> = defined
            .iter()
            .filter(may_be_used)
            .map(|(_, subnet)| id_of(subnet))
            .collect();
        let ids = ids.unwrap_or_default();
        if let Some(stated) = self
            .fields
            .peek("privateNetworking")
            .filter(|_| ids.is_empty() && private == Some(false))
        {
            stated.lose(
                "privateNetworking",
                "remuda prefers the cluster's private subnets; list public ones in `subnets`",
            );
        }
        ids
    }

    /// The id of an item of `subnets`. One that is known only by its zone adds to `zones`.
    fn subnet(&self, item: &Cursor, zones: &mut Vec<Node>) -> Option<Node> {
        item.settle();
        let Some(name) = item.text() else {
            return Some(item.node.clone());
        };
        let defined = [
            self.defined_subnets("private"),
            self.defined_subnets("public"),
        ];
        // A zone's name may stand for one subnet of each kind.
        let is_private = self.fields.take_flag("privateNetworking") == Some(true);
        let mut defined = if is_private {
            defined.concat()
        } else {
            defined.into_iter().rev().flatten().collect()
        };
        let is_meant_as_id = name.starts_with("subnet")
            || placeholder_in(name).is_some()
            || !name.contains(char::is_lowercase);
        let subnet = match defined.iter().position(|(key, _)| *key == name) {
            Some(index) => defined.swap_remove(index).1,
            None if is_meant_as_id => return Some(item.as_text_node()),
            None if defined.is_empty() => {
                let message = format!("the subnet {} has no id in this file", quoted(name));
                return Some(item.lacks(
                    "subnet id",
                    message,
                    "write its id, or define it under `vpc.subnets`",
                ));
            }
            None => {
                let fix = suggest(
                    name,
                    defined.iter().map(|(key, _)| *key),
                    "define it there, or write its id",
                );
                item.dangles(Diagnostic::new(
                    format!("`vpc.subnets` has no subnet {}", quoted(name)),
                    fix,
                ));
                return None;
            }
        };
        let id = id_of(&subnet);
        if id.is_none() {
            let message = format!(
                "the subnet {} is not carried over: the file does not give its id",
                quoted(name)
            );
            item.warn(message, "add its `id` under `vpc.subnets`");
            // A zone alone would narrow a pool that also has subnets elsewhere.
            let is_alone = self.fields.items("subnets").len() == 1 && zones.is_empty();
            zones.extend(
                zone_of(name, &subnet)
                    .filter(|_| is_alone)
                    .map(|zone| Node::text(item.node.span, zone)),
            );
        }
        id
    }
}

fn id_of(subnet: &Cursor) -> Option<Node> {
    subnet.peek("id").map(|id| id.as_text_node())
}

fn zone_of<'a>(name: &'a str, subnet: &Cursor<'a>) -> Option<&'a str> {
    let is_zone =
        |name: &&str| aws::zone(name).is_ok() && aws::region(&name[..name.len() - 1]).is_ok();
    subnet
        .peek("az")
        .and_then(|zone| zone.text())
        .or(Some(name).filter(is_zone))
}
