//! One node group as a pool.

use super::advice::advice;
use super::image::Family;
use crate::foreign::cursor::Cursor;
use remuda_aws::rules::text as aws;
use remuda_document::problem::{Diagnostic, quoted};
use remuda_document::yaml::{Content, Node, placeholder_in};
use remuda_document::{kubernetes, reserved};

const CLUSTER_LABEL: &str = "alpha.eksctl.io/cluster-name";
const GROUP_LABEL: &str = "alpha.eksctl.io/nodegroup-name";
const MANAGED_GROUP_LABEL: &str = "eks.amazonaws.com/nodegroup";
const DEFAULT_SIZE: u32 = 2;

/// An item of `nodeGroups` or `managedNodeGroups`.
pub(super) struct EksctlGroup<'a> {
    pub fields: Cursor<'a>,
    pub managed: bool,
    /// The whole file.
    pub config: Cursor<'a>,
    /// The cluster's name.
    pub cluster: Node,
}

impl EksctlGroup<'_> {
    /// The pool of this name. Whatever it does not carry over is reported.
    pub(super) fn pool(&self, name: &str) -> Node {
        let mut pool = Node::map(self.fields.key_span);
        let own_name = self.fields.take_text("name");
        pool.set("name", self.text(name));
        pool.set(
            "backend",
            self.text(if self.managed { "eks" } else { "asg" }),
        );
        pool.set("size", self.size());
        self.placement(&mut pool);
        self.instances(&mut pool);
        let family = self.image(&mut pool);
        self.role(&mut pool);
        if !self.launch_template(&mut pool) {
            self.machine(family, &mut pool);
        }
        self.node_repair(&mut pool);
        pool.set("labels", self.labels(own_name.as_ref()));
        pool.set("taints", self.taints());
        pool.set("tags", self.tags(own_name.as_ref()));
        pool.set("rollout.maxUnavailable", self.max_unavailable());
        self.succession(name, own_name, &mut pool);
        self.fields.report_the_rest(advice);
        pool
    }

    /// Text that eksctl implies, placed at the group.
    pub(super) fn text(&self, text: &str) -> Node {
        Node::text(self.fields.key_span, text)
    }

    /// A number or a boolean that eksctl implies, placed at the group.
    pub(super) fn plain(&self, value: impl ToString) -> Node {
        Node::plain(self.fields.key_span, value)
    }

    /// A list, placed at its first item.
    pub(super) fn list(&self, items: Vec<Node>) -> Node {
        Node::list(
            items
                .first()
                .map_or(self.fields.key_span, |first| first.span),
            items,
        )
    }

    /// Whether the group has a template of its own.
    fn launch_template(&self, pool: &mut Node) -> bool {
        if self.has_template() {
            pool.set(
                "launchTemplate.id",
                self.fields.take_text("launchTemplate.id"),
            );
            let version = self.fields.take_text("launchTemplate.version");
            pool.set(
                "launchTemplate.version",
                version.filter(|version| version.as_text() != Some("$Default")),
            );
        }
        self.has_template()
    }

    /// Whether `launchTemplate` applies.
    pub(super) fn has_template(&self) -> bool {
        self.managed && self.fields.peek("launchTemplate.id").is_some()
    }

    /// What eksctl puts in the launch template that it makes.
    fn machine(&self, family: Family, pool: &mut Node) {
        self.security_groups(pool);
        self.disks(family.os, pool);
        self.siting(pool);
        // `sshPublicKeyName` is from before v1alpha5.
        pool.set(
            "keyPair",
            ["ssh.publicKeyName", "sshPublicKeyName"]
                .into_iter()
                .find_map(|field| self.fields.take_text(field)),
        );
        let without_v1 = self.fields.take_flag("disableIMDSv1");
        let without_pods = self.fields.take_flag("disablePodIMDS");
        if without_pods == Some(true) {
            pool.set("instanceMetadata.hopLimit", self.plain(1));
        } else if without_v1 == Some(false) {
            pool.set("instanceMetadata.requireTokens", self.plain(false));
        }
        self.bootstrap(family.os, pool);
    }

    /// A range where eksctl's minimum and maximum differ, and else the one size that they allow.
    fn size(&self) -> Node {
        let [min, max] = ["minSize", "maxSize"].map(|name| self.fields.take_plain(name));
        let desired = self.fields.take_plain("desiredCapacity");
        let count = |node: &Node| node.as_text()?.parse::<u32>().ok();
        let usual = || {
            self.plain(
                max.as_ref()
                    .and_then(count)
                    .map_or(DEFAULT_SIZE, |max| max.min(DEFAULT_SIZE)),
            )
        };
        let min = min.or(desired.clone()).unwrap_or_else(usual);
        let max = max.or(desired.clone()).unwrap_or(min.clone());
        if let (Some(desired), Some(at)) = (&desired, self.fields.peek("desiredCapacity")) {
            match (count(&min), count(desired), count(&max)) {
                (Some(min), Some(desired), Some(max)) if min <= max && !(min..=max).contains(&desired) => {
                    at.lacks(
                        "size",
                        format!("{desired} is not from {min} to {max}"),
                        "change it, `minSize` or `maxSize`",
                    );
                }
                _ if desired.as_text() == min.as_text() => {}
                _ => at.lose(
                    "desiredCapacity",
                    "between `minSize` and `maxSize` an autoscaler owns the count; for a fixed size, remove those two",
                ),
            }
        }
        if min.as_text() == max.as_text() {
            return min;
        }
        let mut range = Node::map(min.span);
        range.set("min", min);
        range.set("max", max);
        range
    }

    /// With the two that eksctl adds, since workloads may select on them.
    fn labels(&self, name: Option<&Node>) -> Node {
        let mut labels = Node::map(self.fields.key_span);
        copy_pairs(
            self.fields.peek("labels"),
            reserved::not_reserved_label,
            &mut labels,
        );
        for (key, value) in [(CLUSTER_LABEL, Some(&self.cluster)), (GROUP_LABEL, name)] {
            // A cluster's name may be too long for a label.
            let fits =
                |text| kubernetes::label_value(text).is_ok() || placeholder_in(text).is_some();
            if let Some(value) = value.filter(|value| value.as_text().is_some_and(fits)) {
                labels.insert(key, value.span, value.clone());
            }
        }
        labels
    }

    fn tags(&self, name: Option<&Node>) -> Node {
        let mut tags = Node::map(self.fields.key_span);
        let prefix = self.fields.take_text("instancePrefix");
        let stated = self.fields.take_text("instanceName");
        if let Some(at) = stated.as_ref().or(prefix.as_ref()) {
            let text = |node: Option<&Node>| node.and_then(Node::as_text).map(str::to_owned);
            let usual = || {
                Some(format!(
                    "{}-{}-Node",
                    self.cluster.as_text()?,
                    name?.as_text()?
                ))
            };
            let words = [text(prefix.as_ref()), text(stated.as_ref()).or_else(usual)];
            tags.insert(
                "Name",
                at.span,
                Node::text(
                    at.span,
                    Vec::from_iter(words.into_iter().flatten()).join("-"),
                ),
            );
        }
        for source in [self.config.peek("metadata.tags"), self.fields.peek("tags")] {
            copy_pairs(source, aws::tag_key, &mut tags);
        }
        tags
    }

    /// eksctl takes a list of records, or a map from each key to `value:Effect`.
    fn taints(&self) -> Node {
        let by_key = self
            .fields
            .peek("taints")
            .map(|taints| taints.entries())
            .unwrap_or_default();
        let by_key = by_key.into_iter().filter_map(|(key, at)| {
            let text = at.text().inspect(|_| at.settle())?;
            let (value, effect) = text.rsplit_once(':').unwrap_or(("", text));
            Some(Node::text(at.node.span, format!("{key}={value}:{effect}")))
        });
        let listed = self.fields.items("taints").into_iter().map(|item| {
            if !matches!(item.node.content, Content::Map(_)) {
                item.settle();
                return item.as_text_node();
            }
            let mut taint = Node::map(item.node.span);
            ["key", "value", "effect"]
                .into_iter()
                .for_each(|name| taint.set(name, item.take_text(name)));
            // An empty value is carried over as none.
            item.entries()
                .iter()
                .filter(|(key, _)| *key == "value")
                .for_each(|(_, value)| value.settle());
            taint
        });
        self.list(by_key.chain(listed).collect())
    }

    fn max_unavailable(&self) -> Option<Node> {
        self.fields
            .take_plain("updateConfig.maxUnavailable")
            .or_else(|| {
                let share = self.fields.take("updateConfig.maxUnavailablePercentage")?;
                Some(share.text().map_or_else(
                    || share.node.clone(),
                    |text| Node::text(share.node.span, format!("{text}%")),
                ))
            })
    }

    /// Has the pool adopt the group that eksctl made, or else take over its nodes.
    fn succession(&self, name: &str, own_name: Option<Node>, pool: &mut Node) {
        let (Some(own_name), Some(at)) = (own_name, self.fields.peek("name")) else {
            let message =
                format!("the group has no `name`, so pool `{name}` takes over no existing nodes");
            return self
                .fields
                .warn(message, "add the name that `eksctl get nodegroup` shows");
        };
        if let Some(text) = at
            .text()
            .filter(|text| *text != name && placeholder_in(text).is_none())
        {
            let fix = "nothing to do: a pool's name is unique, and has only lower-case letters, digits and `-`";
            at.warn(
                format!("the pool of group {} is named `{name}`", quoted(text)),
                fix,
            );
        }
        let mut replaces = Node::map(own_name.span);
        replaces.insert(
            if self.managed {
                MANAGED_GROUP_LABEL
            } else {
                GROUP_LABEL
            },
            own_name.span,
            own_name.clone(),
        );
        pool.set("adopts", own_name);
        pool.set("replaces", replaces);
    }
}

/// Copies a map of text, and reports the keys that a pool may not set.
fn copy_pairs(source: Option<Cursor>, check: fn(&str) -> Result<(), Diagnostic>, into: &mut Node) {
    for (key, value) in source.iter().flat_map(Cursor::entries) {
        value.settle();
        match check(key) {
            Ok(()) => into.insert(key, value.key_span, value.as_text_node()),
            Err(diagnostic) => value.lose(key, diagnostic.message),
        }
    }
}
