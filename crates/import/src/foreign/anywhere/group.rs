//! One worker group as a pool.

use remuda_tinkerbell::BARE_METAL;
use remuda_tinkerbell::workflow::image_in;

use super::{MACHINE, TEMPLATE, follow};
use crate::foreign::cursor::Cursor;
use remuda_document::source::Span;
use remuda_document::yaml::{Content, Node};

/// Where current releases of EKS Anywhere serve metadata, and the installer's ISO.
const METADATA_PORT: u16 = 7172;
const ISO_PORT: u16 = 7171;

/// An item of `workerNodeGroupConfigurations`, and the documents that it leads to.
pub(super) struct WorkerGroup<'a> {
    fields: Cursor<'a>,
    cluster: Cursor<'a>,
    datacenter: Option<Cursor<'a>>,
    machine: Option<Cursor<'a>>,
    template: Option<Cursor<'a>>,
}

impl<'a> WorkerGroup<'a> {
    /// `fields` may also be the control plane's.
    pub(super) fn new(
        root: &Cursor<'a>,
        cluster: &Cursor<'a>,
        datacenter: Option<&Cursor<'a>>,
        fields: Cursor<'a>,
    ) -> WorkerGroup<'a> {
        if fields.peek("machineGroupRef.name").is_none() {
            fields.refuse(
                "`machineGroupRef` is missing",
                format!("add it, as in `machineGroupRef: {{kind: {MACHINE}, name: shop}}`"),
            );
        }
        let machine = follow(root, &fields, "machineGroupRef", MACHINE);
        let config = machine
            .as_ref()
            .and_then(|cursor| follow(root, cursor, "templateRef", TEMPLATE));
        let template = config.as_ref().and_then(|cursor| cursor.peek("template"));
        if let (Some(config), None) = (&config, &template) {
            config.refuse(
                "the template config has no `template`",
                "add it, or remove the `templateRef`",
            );
        }
        WorkerGroup {
            fields,
            cluster: cluster.clone(),
            datacenter: datacenter.cloned(),
            machine,
            template,
        }
    }

    /// The pool of this name. Whatever it does not carry over is reported.
    pub(super) fn pool(&self, name: &str) -> Node {
        let fields = &self.fields;
        let at = self.fields.key_span;
        let mut pool = Node::map(at);
        pool.set("name", Node::text(at, name));
        pool.set("backend", Node::text(at, BARE_METAL));
        pool.set("size", self.size());
        pool.set("kubernetesVersion", fields.take_text("kubernetesVersion"));
        pool.set("image", self.image());
        self.machine
            .iter()
            .for_each(|machine| self.server(machine, &mut pool));
        // What a broken reference would have led to is missing for that one reason, which is reported already.
        if let Some(at) = self.broken_reference() {
            pool.set("image", Node::text(at, "<osImageURL>"));
            if self.machine.is_none() {
                pool.set("hardwareSelector.type", Node::text(at, "<label>"));
            }
        }
        pool.set(
            "labels",
            fields.take("labels").map(|cursor| cursor.node.clone()),
        );
        let taint = |cursor: &Cursor| {
            let mut taint = Node::map(cursor.node.span);
            ["key", "value", "effect"]
                .into_iter()
                .for_each(|key| taint.set(key, cursor.take_text(key)));
            taint
        };
        pool.set(
            "taints",
            Node::list(at, fields.items("taints").iter().map(taint)),
        );
        pool.set("rollout", self.rollout());
        fields.report_the_rest(|name| {
            let is_theirs = ["kubeletConfiguration", "machineHealthCheck"]
                .iter()
                .any(|prefix| name.starts_with(prefix));
            is_theirs.then_some("it holds only where EKS Anywhere launches the machines")
        });
        pool
    }

    /// Where a reference to its machine config or its template is missing, or leads nowhere.
    fn broken_reference(&self) -> Option<Span> {
        let Some(machine) = &self.machine else {
            return Some(
                self.fields
                    .peek("machineGroupRef.name")
                    .map_or(self.fields.key_span, |cursor| cursor.node.span),
            );
        };
        machine
            .peek("templateRef.name")
            .filter(|_| self.template.is_none())
            .map(|cursor| cursor.node.span)
    }

    fn size(&self) -> Node {
        let fields = &self.fields;
        let count = self.fields.take_plain("count");
        let Some(range) = fields.peek("autoscalingConfiguration") else {
            return count.unwrap_or_else(|| Node::plain(fields.key_span, 1));
        };
        let mut size = Node::map(range.node.span);
        size.set(
            "min",
            range
                .take_plain("minCount")
                .unwrap_or_else(|| Node::plain(range.key_span, 0)),
        );
        size.set("max", range.take_plain("maxCount"));
        size
    }

    fn rollout(&self) -> Node {
        let fields = &self.fields;
        let mut rollout = Node::map(self.fields.key_span);
        let kind = fields.take("upgradeRolloutStrategy.type");
        let (surge, unavailable) = match kind
            .as_ref()
            .map(|cursor| (cursor, cursor.text().unwrap_or_default()))
        {
            Some((at, "InPlace")) => {
                let message = "`InPlace` swaps Kubernetes' binaries and never reimages, so a new image does not arrive";
                at.warn(message, "to reimage with no spare, use `RollingUpdate` with `maxSurge: 0`, as this pool does");
                (0, 1)
            }
            Some((at, other)) if other != "RollingUpdate" => {
                at.refuse(
                    "this is not a rollout strategy",
                    "write `RollingUpdate` or `InPlace`",
                );
                (1, 0)
            }
            // Where the block is there, what it leaves out is zero.
            _ if fields
                .peek("upgradeRolloutStrategy.rollingUpdate.maxUnavailable")
                .and_then(|cursor| cursor.text())
                .is_some_and(|text| text != "0") =>
            {
                (0, 0)
            }
            _ => (1, 0),
        };
        for (name, default) in [("maxSurge", surge), ("maxUnavailable", unavailable)] {
            let stated = fields.take_plain(&format!("upgradeRolloutStrategy.rollingUpdate.{name}"));
            rollout.set(
                name,
                stated.unwrap_or_else(|| Node::plain(fields.key_span, default)),
            );
        }
        rollout
    }

    /// Reports what is amiss with its `osImageURL`, if it has one.
    pub(super) fn check_image(&self) {
        if [&self.machine, &self.datacenter]
            .into_iter()
            .flatten()
            .any(|cursor| cursor.peek("osImageURL").is_some())
        {
            self.image();
        }
    }

    /// The `osImageURL` that counts, unless the template has its own.
    fn image(&self) -> Option<Node> {
        let [own, shared] =
            [&self.machine, &self.datacenter].map(|value| value.as_ref()?.peek("osImageURL"));
        if let (Some(own), Some(_)) = (&own, &shared) {
            own.refuse(
                "`osImageURL` is also on the datacenter config",
                "keep it there, or on every machine config",
            );
        }
        let Some(stated) = own.or(shared) else {
            let machine = self
                .machine
                .as_ref()
                .filter(|cursor| cursor.peek("templateRef.name").is_none());
            let fix = "add it, as in `osImageURL: https://images.example.com/ubuntu-1.34.gz`";
            return machine.map(|cursor| {
                cursor.lacks(
                    "osImageURL",
                    "the machine config has no `osImageURL` and no template",
                    fix,
                )
            });
        };
        let version = self
            .fields
            .peek("kubernetesVersion")
            .or_else(|| self.cluster.peek("kubernetesVersion"));
        if let Some((url, version)) = stated.text().zip(version.and_then(|cursor| cursor.text()))
            && [".", "-", "_", ""]
                .iter()
                .all(|joiner| !url.contains(&version.replace('.', joiner)))
        {
            stated.warn(
                "this URL does not hold the Kubernetes version, so EKS Anywhere refuses it",
                "rename the image, as in `ubuntu-1.34.gz`",
            );
        }
        let in_template = self
            .template
            .as_ref()
            .map(|cursor| image_in(&cursor.node.to_json().to_string()));
        match in_template {
            Some(url) if url.as_deref() != stated.text() => {
                let is_empty = url.is_some_and(|url| url.is_empty());
                let message = "`osImageURL` will not reach the workflow: with a `templateRef`, EKS Anywhere uses only the template's own `IMG_URL`";
                stated.warn(
                    message,
                    if is_empty {
                        "that is empty; write the URL there"
                    } else {
                        "change `IMG_URL` in the template"
                    },
                );
                is_empty.then(|| stated.as_text_node())
            }
            _ => Some(stated.as_text_node()),
        }
    }

    fn server(&self, machine: &Cursor<'a>, pool: &mut Node) {
        let copy = |name: &str| {
            machine
                .peek(name)
                .map(|cursor| cursor.node.clone())
                .filter(|node| !node.is_empty_collection())
        };
        let mut selector = copy("hardwareSelector");
        let affinity = copy("hardwareAffinity");
        if selector.is_none() && affinity.is_none() {
            let mut labels = Node::map(machine.node.span);
            let message = "the machine config has no `hardwareSelector` or `hardwareAffinity`";
            labels.set(
                "type",
                machine.lacks(
                    "label",
                    message,
                    "add one, as in `hardwareSelector: {type: worker}`",
                ),
            );
            selector = Some(labels);
        }
        pool.set("hardwareSelector", selector);
        pool.set("hardwareAffinity", affinity);
        let family = machine.peek("osFamily");
        let is = |name: &str| family.as_ref().filter(|cursor| cursor.text() == Some(name));
        pool.set("os", is("bottlerocket").map(Cursor::as_text_node));
        pool.set(
            "install.users",
            copy("users").filter(|node| matches!(node.content, Content::List(_))),
        );
        pool.set(
            "install.template",
            self.template.as_ref().map(|cursor| cursor.node.clone()),
        );

        let Some((datacenter, address)) = self
            .datacenter
            .as_ref()
            .and_then(|cursor| Some((cursor, cursor.peek("tinkerbellIP")?)))
        else {
            return;
        };
        let host = address.text().map(|host| {
            if host.contains(':') {
                format!("[{host}]")
            } else {
                host.to_owned()
            }
        });
        let url = |rest: String| {
            host.as_ref()
                .map(|host| Node::text(address.node.span, format!("http://{host}:{rest}")))
        };
        if self.template.is_none() {
            pool.set("install.metadataUrl", url(METADATA_PORT.to_string()));
            pool.set(
                "install.rootPartition",
                is("ubuntu").map(|cursor| Node::plain(cursor.node.span, 2)),
            );
        }
        if datacenter.take_flag("isoBoot") == Some(true) {
            pool.set(
                "install.isoUrl",
                url(format!("{ISO_PORT}/iso/:macAddress/hook.iso")),
            );
        }
    }
}
