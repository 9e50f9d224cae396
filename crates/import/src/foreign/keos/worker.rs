//! One worker as a pool.

use remuda_aws::catalog::LAST_WITH_AL2;
use remuda_aws::catalog::{Arch, instance_type};
use remuda_model::version::minor_of;

use crate::foreign::cursor::Cursor;
use crate::foreign::unfilled;
use remuda_document::yaml::{Content, Node, placeholder_in};

/// The only `ami_type` that Keos takes, and its default.
pub(super) const AMI_TYPE: &str = "BOTTLEROCKET_x86_64";

/// An item of `worker_nodes`.
pub(super) struct Worker<'a> {
    pub fields: Cursor<'a>,
    /// The cluster's `spec`.
    pub spec: Cursor<'a>,
}

impl Worker<'_> {
    /// The pool of this name. Whatever it does not carry over is reported.
    pub(super) fn pool(&self, name: &str) -> Node {
        let fields = &self.fields;
        let mut pool = Node::map(self.fields.key_span);
        let own_name = fields
            .take_text("name")
            .filter(|node| node.as_text().and_then(placeholder_in).is_some());
        pool.set("name", own_name.unwrap_or_else(|| self.text(name)));
        let image = fields.take_text("node_image");
        pool.set(
            "backend",
            self.text(if image.is_some() { "ec2" } else { "eks" }),
        );
        pool.set("size", self.size());
        fields.take("zone_distribution");
        pool.set("zones", self.list(Vec::from_iter(fields.take_text("az"))));
        pool.set(
            "instanceTypes",
            self.list(vec![self.required("size", "m6i.xlarge", Cursor::take_text)]),
        );
        match image {
            Some(image) => self.own_image(image, &mut pool),
            None => self.managed(&mut pool),
        }
        pool.set("spot", fields.take_plain("spot"));
        pool.set("keyPair", fields.take_text("ssh_key"));
        self.disks(&mut pool);
        pool.set("labels", self.labels());
        pool.set("taints", self.list(fields.take_texts("taints")));
        fields.report_the_rest(|name| {
            let is_gkes = name.starts_with("additional_labels");
            is_gkes.then_some("it is for GKE; node labels go under `labels`")
        });
        pool
    }

    /// Text that Keos implies, placed at the worker.
    pub(super) fn text(&self, text: &str) -> Node {
        Node::text(self.fields.key_span, text)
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

    /// A field's number, if it is one.
    pub(super) fn count(&self, name: &str) -> Option<u32> {
        self.fields.peek(name)?.text()?.parse().ok()
    }

    fn required<'a>(
        &'a self,
        name: &str,
        example: &str,
        take: fn(&Cursor<'a>, &str) -> Option<Node>,
    ) -> Node {
        let lacks = || {
            self.fields.lacks(
                name,
                format!("`{name}` is missing"),
                format!("add it, as in `{name}: {example}`"),
            )
        };
        take(&self.fields, name).unwrap_or_else(lacks)
    }

    /// A `max_size` above zero hands the count to an autoscaler.
    fn size(&self) -> Node {
        let quantity = self.required("quantity", "3", Cursor::take_plain);
        let min = self.fields.take_plain("min_size");
        let max = self.fields.take_plain("max_size");
        let Some(max) = max.filter(|_| self.count("max_size") != Some(0)) else {
            if let Some(at) = self
                .fields
                .peek("min_size")
                .filter(|_| self.count("min_size") != Some(0))
            {
                at.warn(
                    "without `max_size`, the size is fixed and `min_size` has no effect",
                    "add `max_size`, or remove it",
                );
            }
            return quantity;
        };
        if let Some(at) = self
            .fields
            .peek("quantity")
            .filter(|at| min.as_ref().and_then(Node::as_text) != at.text())
        {
            match at.text().and_then(placeholder_in) {
                Some(variable) => {
                    _ = at.lacks("", unfilled(variable), "write the value in its place")
                }
                None => at.lose(
                    "quantity",
                    "between `min_size` and `max_size` an autoscaler owns the count",
                ),
            }
        }
        let mut range = Node::map(max.span);
        range.set("min", min.unwrap_or_else(|| Node::plain(max.span, 0)));
        range.set("max", max);
        range
    }

    /// Keos bootstraps an image as AL2. `os` is remuda's addition, which Keos ignores.
    fn own_image(&self, image: Node, pool: &mut Node) {
        self.fields.take("ami_type");
        let stated = self.fields.take_text("os");
        let minor = self
            .spec
            .peek("k8s_version")
            .and_then(|cursor| minor_of(cursor.text()?));
        if let (None, Some(at), true) = (
            &stated,
            self.fields.peek("node_image"),
            minor > Some(LAST_WITH_AL2),
        ) {
            let message = format!(
                "this image is bootstrapped as AL2, by an EKSConfigTemplate, and AL2 ends at 1.{LAST_WITH_AL2}"
            );
            at.warn(message, "for an AL2023 image add `os: al2023`, which needs the AWS provider at v2.11.0 or later");
        }
        pool.set(
            "os",
            stated.unwrap_or_else(|| Node::text(image.span, "al2")),
        );
        pool.set("image", image);
    }

    fn managed(&self, pool: &mut Node) {
        let size = self
            .fields
            .peek("size")
            .and_then(|cursor| instance_type(cursor.text()?));
        let usual = if size.is_some_and(|instance_type| instance_type.arch == Arch::Arm64) {
            "BOTTLEROCKET_ARM_64"
        } else {
            AMI_TYPE
        };
        pool.set(
            "amiType",
            self.fields
                .take_text("ami_type")
                .unwrap_or_else(|| self.text(usual)),
        );
        pool.set(
            "nodeRole",
            self.spec.take_text("control_plane.aws.mp_role_name"),
        );
        if let Some(at) = self
            .spec
            .peek("security.aws.create_iam")
            .filter(|cursor| cursor.text().and_then(remuda_document::yaml::boolean) != Some(false))
        {
            pool.set(
                "createRole.ebsCsi",
                at.text()
                    .map_or_else(|| at.node.clone(), |text| Node::plain(at.node.span, text)),
            );
        }
    }

    fn labels(&self) -> Option<Node> {
        let at = self.fields.take("labels")?;
        if !matches!(at.node.content, Content::Map(_)) {
            return Some(at.node.clone());
        }
        let mut labels = Node::map(at.node.span);
        at.entries()
            .into_iter()
            .for_each(|(key, value)| labels.insert(key, value.key_span, value.as_text_node()));
        Some(labels)
    }
}
