//! The objects that a bootstrap provider writes user data from.

use std::collections::BTreeMap;

use remuda_aws::spec::OnAws;
use remuda_aws::spec::Os;
use remuda_engine::ObjectKind;
use remuda_model::api::{Labels, Taint};
use remuda_model::fleet::Confidential;
use remuda_model::names::kubelet_may_set;
use remuda_provider::node::{Bootstrap, Kubelet};
use remuda_tinkerbell::BARE_METAL;
use remuda_tinkerbell::spec::OnMetal;
use remuda_tinkerbell::spec::User;
use serde_json::{Value, json};

use super::{GroupToRender, aws, is_machine_pool};
use crate::kinds::*;
use crate::naming;

const SCRIPTS: &str = "/etc/remuda";

impl GroupToRender<'_> {
    /// The pool's `maxPods`, `kubelet` and `bootstrap`, which both providers have.
    fn node_fields(&self) -> (Option<u32>, &Kubelet, &Bootstrap) {
        if self.spec().backend == BARE_METAL {
            let machine = self.spec().metal();
            (machine.max_pods, &machine.kubelet, &machine.bootstrap)
        } else {
            let machine = self.spec().aws();
            (machine.max_pods, &machine.kubelet, &machine.bootstrap)
        }
    }

    /// The labels that a node may register with. `apply` puts on the rest.
    pub(crate) fn registered_labels(&self) -> Labels {
        self.launch
            .node_labels()
            .into_iter()
            .filter(|(key, _)| kubelet_may_set(key))
            .collect()
    }

    /// As kubectl writes them, sorted.
    pub(crate) fn taints(&self, taints: &[Taint]) -> Vec<String> {
        let mut taints = Vec::from_iter(taints.iter().map(ToString::to_string));
        taints.sort();
        taints
    }

    /// By name, without dashes. A flag with no value is a switch.
    fn kubelet_arguments(&self) -> BTreeMap<String, String> {
        let mut labels = self.registered_labels();
        let mut taints = self.taints(&self.launch.settings.taints);
        if self.spec().backend == "eks" {
            // The group carries these. Here, a change to them would make a new template version, which rolls it.
            labels.retain(|key, _| !self.launch.settings.labels.contains_key(key));
            taints.clear();
        }
        let labels = Vec::from_iter(labels.iter().map(|(key, value)| format!("{key}={value}")));
        let own = [
            ("node-labels", labels.join(",")),
            ("register-with-taints", taints.join(",")),
        ];
        let (max_pods, kubelet, _) = self.node_fields();
        let own = own
            .into_iter()
            .chain(max_pods.map(|count| ("max-pods", count.to_string())));
        let stated = kubelet.flags.iter().map(|flag| {
            let flag = flag.trim_start_matches('-');
            flag.split_once('=')
                .map_or((flag, "true".to_owned()), |(name, value)| {
                    (name, value.to_owned())
                })
        });
        own.filter(|(_, value)| !value.is_empty())
            .chain(stated)
            .map(|(name, value)| (name.to_owned(), value))
            .collect()
    }

    fn commands(&self) -> impl Iterator<Item = (&'static str, &Confidential)> {
        let (.., bootstrap) = self.node_fields();
        [("before", &bootstrap.before), ("after", &bootstrap.after)]
            .into_iter()
            .filter_map(|(key, value)| Some((key, value.as_ref()?)))
    }

    fn secret_name(&self) -> String {
        let (.., bootstrap) = self.node_fields();
        naming::hashed(
            &format!("{}-commands", self.stem()),
            &json!([self.launch.fleet, self.launch.pool, bootstrap]),
        )
    }

    /// The user's commands may hold credentials, so they travel in a Secret. An earlier generation's is there already.
    pub(crate) fn scripts(&self) -> Option<Value> {
        let script = |text: &str| {
            format!(
                "{}{text}\n",
                if text.starts_with("#!") {
                    ""
                } else {
                    "#!/bin/bash\nset -eu\n"
                }
            )
        };
        let data: BTreeMap<_, _> = self
            .commands()
            .map(|(key, confidential)| Some((key, script(confidential.text()?))))
            .collect::<Option<_>>()?;
        let mut secret = self.object(
            ObjectKind {
                group: "",
                name: "Secret",
            },
            "v1",
            &self.secret_name(),
            Value::Null,
        );
        secret["stringData"] = json!(data);
        (!data.is_empty()).then_some(secret)
    }

    fn files(&self) -> Value {
        let source = |key| json!({"secret": {"name": self.secret_name(), "key": key}});
        let file = |key| json!({"path": format!("{SCRIPTS}/{key}"), "permissions": "0700", "contentFrom": source(key)});
        self.commands().map(|(key, _)| file(key)).collect()
    }

    fn run(&self, key: &str) -> Value {
        self.commands()
            .filter(|(own, _)| *own == key)
            .map(|_| format!("{SCRIPTS}/{key}"))
            .collect()
    }

    /// A MachinePool refers to a config, and a MachineDeployment to a template of one.
    pub(crate) fn amazon_linux(&self) -> Value {
        let spec = self.spec();
        let arguments = self.kubelet_arguments();
        let (kinds, config) = if spec.aws().os == Os::Al2 {
            let config = json!({
                "kubeletExtraArgs": arguments, "useMaxPods": spec.aws().max_pods.map(|_| false), "files": self.files(),
                "preBootstrapCommands": self.run("before"), "postBootstrapCommands": self.run("after"),
            });
            ((EKS_CONFIG, EKS_CONFIG_TEMPLATE), config)
        } else {
            let flags = Value::from_iter(
                arguments
                    .iter()
                    .map(|(name, value)| format!("--{name}={value}")),
            );
            let kubelet = json!({"flags": flags, "config": Some(&spec.aws().kubelet.config).filter(|entries| !entries.is_empty())});
            let config = json!({"kubelet": kubelet, "files": self.files(), "preNodeadmCommands": self.run("before")});
            ((NODEADM_CONFIG, NODEADM_CONFIG_TEMPLATE), config)
        };
        match is_machine_pool(spec) {
            true => self.object(kinds.0, aws::VERSION, &self.name(), config),
            false => self.template(kinds.1, aws::VERSION, config),
        }
    }

    pub(crate) fn kubeadm_template(&self) -> Value {
        let mut arguments = self.kubelet_arguments();
        // The Tinkerbell provider puts the server's own in its place.
        arguments.insert("provider-id".to_owned(), "PROVIDER_ID".to_owned());
        let arguments = match self.version {
            CoreVersion::V1Beta1 => json!(arguments),
            CoreVersion::V1Beta2 => arguments
                .iter()
                .map(|(name, value)| json!({"name": name, "value": value}))
                .collect(),
        };
        let join = json!({"nodeRegistration": {"kubeletExtraArgs": arguments}});
        let user = |user: &User| json!({"name": user.name, "sudo": "ALL=(ALL) NOPASSWD:ALL", "sshAuthorizedKeys": user.ssh_authorized_keys});
        let users = Value::from_iter(self.spec().metal().install.users.iter().map(user));
        let config = json!({"joinConfiguration": join, "users": users, "files": self.files(), "preKubeadmCommands": self.run("before")});
        self.template(KUBEADM_CONFIG_TEMPLATE, self.version.name(), config)
    }
}
