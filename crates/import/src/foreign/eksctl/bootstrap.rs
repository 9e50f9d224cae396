//! A node group's commands, kubelet settings and Bottlerocket settings.

use remuda_aws::spec::Os;
use serde_json::{Value, json};

use super::group::EksctlGroup;
use crate::foreign::cursor::Cursor;
use remuda_document::yaml::{Content, Node};

impl EksctlGroup<'_> {
    /// Sets `maxPods`, `kubelet` and `bootstrap`, as far as the OS takes them.
    pub(super) fn bootstrap(&self, os: Os, pool: &mut Node) {
        let fields = &self.fields;
        // EKS starts the kubelet on its own Windows images.
        if !(os == Os::Windows && self.managed && pool.entry("image").is_none()) {
            let limit = fields
                .take_plain("maxPodsPerNode")
                .filter(|limit| limit.as_text() != Some("0"));
            pool.set(
                "maxPods",
                limit.or_else(|| fields.take_plain("kubeletExtraConfig.maxPods")),
            );
            self.kubelet(os, pool);
        }
        if os == Os::Bottlerocket {
            self.bottlerocket(pool);
        } else {
            pool.set("bootstrap.before", self.commands(os));
            if let Some(settings) = fields
                .peek("bottlerocket")
                .filter(|cursor| !cursor.node.is_empty_collection())
            {
                settings.lose("bottlerocket", "it takes `amiFamily: Bottlerocket`");
            }
        }
        match fields.take("overrideBootstrapCommand") {
            Some(config) if os == Os::Al2023 && config.text().is_some_and(|text| text.contains("NodeConfig")) => {
                pool.set("bootstrap.settings", config.as_text_node());
            }
            Some(command) => command.lose(
                "overrideBootstrapCommand",
                "remuda joins nodes itself; move whatever else it does to the pool's `kubelet` and `bootstrap`",
            ),
            None => {}
        }
    }

    fn kubelet(&self, os: Os, pool: &mut Node) {
        let dns = self.fields.take("clusterDNS");
        if os == Os::Windows {
            let flag = |dns: Cursor| {
                Node::text(
                    dns.node.span,
                    format!("--cluster-dns={}", dns.text().unwrap_or_default()),
                )
            };
            return pool.set("kubelet.flags", self.list(Vec::from_iter(dns.map(flag))));
        }
        let mut config = Node::map(self.fields.key_span);
        let extra = self
            .fields
            .peek("kubeletExtraConfig")
            .map(|cursor| cursor.entries())
            .unwrap_or_default();
        // eksctl gives Bottlerocket none of these.
        for (key, value) in extra
            .into_iter()
            .filter(|(key, _)| os != Os::Bottlerocket && *key != "maxPods")
        {
            value.settle();
            if !["apiVersion", "kind"].contains(&key) {
                config.insert(key, value.key_span, value.node.clone());
            }
        }
        config.set(
            "clusterDNS",
            self.list(Vec::from_iter(dns.map(|dns| dns.as_text_node()))),
        );
        pool.set("kubelet.config", config);
    }

    fn commands(&self, os: Os) -> Option<Node> {
        let items = self.fields.items("preBootstrapCommands");
        let script = |item: &Cursor| {
            let command = item.text().inspect(|_| item.settle()).map(str::trim_end);
            if command.is_none() {
                item.lose(
                    "preBootstrapCommands",
                    "this item is not text; put it in quotes",
                );
            }
            // On Linux eksctl runs each in a shell of its own, so one that exits does not stop the next.
            let is_apart =
                |command: &str| os != Os::Windows && items.len() > 1 && affects_its_shell(command);
            command.map(|command| {
                if is_apart(command) {
                    format!("(\n{command}\n)")
                } else {
                    command.to_owned()
                }
            })
        };
        Some(Node::text(
            items.first()?.node.span,
            Vec::from_iter(items.iter().filter_map(script)).join("\n"),
        ))
    }

    fn bottlerocket(&self, pool: &mut Node) {
        let fields = &self.fields;
        let stated = fields
            .peek("bottlerocket.settings")
            .filter(|cursor| matches!(cursor.node.content, Content::Map(_)));
        let mut settings = stated
            .as_ref()
            .inspect(|cursor| cursor.settle())
            .map_or(json!({}), |cursor| cursor.node.to_json());
        if let Some(limit) = settings
            .get_mut("kubernetes")
            .and_then(|object| object.as_object_mut()?.remove("max-pods"))
        {
            pool.set(
                "maxPods",
                pool.entry("maxPods").is_none().then(|| self.plain(limit)),
            );
        }
        let has_key = ["publicKeyName", "publicKeyPath", "publicKey"]
            .iter()
            .any(|field| fields.peek(&format!("ssh.{field}")).is_some());
        let allows_ssh = fields
            .peek("ssh.allow")
            .map_or(has_key, |allow| allow.node.to_json() == true);
        if let Some(enabled) = fields
            .take_flag("bottlerocket.enableAdminContainer")
            .or(allows_ssh.then_some(true))
        {
            set_if_absent(
                &mut settings,
                &["host-containers", "admin", "enabled"],
                enabled.into(),
            );
        }
        if settings == json!({}) || settings == json!({"kubernetes": {}}) {
            return;
        }
        let at = stated.as_ref().unwrap_or(fields);
        match remuda_aws::bootstrap::settings_as_toml(&settings) {
            Some(text) => pool.set("bootstrap.settings", Node::text(at.key_span, text)),
            None => at.lose(
                "bottlerocket.settings",
                "TOML has no null; give every setting a value",
            ),
        }
    }
}

fn affects_its_shell(command: &str) -> bool {
    let code = command
        .lines()
        .filter(|line| !line.trim_start().starts_with('#'));
    let mut words =
        code.flat_map(|line| line.split(|c: char| c.is_whitespace() || ";&|".contains(c)));
    words.any(|word| ["exit", "exec", "set", "cd", "umask", "trap"].contains(&word))
}

fn set_if_absent(value: &mut Value, path: &[&str], leaf: Value) {
    match (value.as_object_mut(), path) {
        (Some(map), [key]) => _ = map.entry(*key).or_insert(leaf),
        (Some(map), [key, rest @ ..]) => {
            set_if_absent(map.entry(*key).or_insert(json!({})), rest, leaf)
        }
        _ => {}
    }
}
