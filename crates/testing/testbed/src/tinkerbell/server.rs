//! One server: its power, its disk, and its way into the cluster.

use std::collections::BTreeSet;
use std::time::Instant;

use serde_json::{Value, json};

use super::{OWNER, Outcome, Quirk, State};
use crate::object::{items, key, label, name, text};
use crate::observer::replay::moves_with_a_drain;
use crate::{Kind, build};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Phase {
    #[default]
    Off,
    /// It is on, and has found nothing to boot.
    Lost,
    Installer,
    Joining,
    Running,
}

#[derive(Default)]
pub(super) struct Server {
    pub phase: Phase,
    pub image: String,
    pub quirks: BTreeSet<Quirk>,
    pub power_cuts: u32,
    pub job_began: Option<Instant>,
    /// Who owned it when its BMC switched it on.
    booted_for: Option<String>,
}

impl State {
    pub(super) fn switch_off(&mut self, name: &str) {
        if self.server(name).phase == Phase::Running {
            let pods = self
                .cluster
                .pods_on(name)
                .into_iter()
                .filter(moves_with_a_drain);
            self.violations
                .extend(pods.map(|pod| format!("{name} was switched off with {}", key(&pod))));
            match self.cluster.get(Kind::NODE, name) {
                Some(_) => self.cluster.set_node_ready(name, "Unknown"),
                None => {
                    _ = self
                        .violations
                        .insert(format!("the Node of {name} was deleted while it ran"))
                }
            }
        }
        let server = self.server(name);
        (server.phase, server.booted_for, server.power_cuts) =
            (Phase::Off, None, server.power_cuts + 1);
    }

    pub(super) fn netboot(&mut self, hardware: &Value) {
        let spec = &hardware["spec"];
        let server = self.server(name(hardware));
        let boots = spec["interfaces"][0]["netboot"]["allowPXE"] == true
            && !server.quirks.contains(&Quirk::NeverBoots);
        server.phase = if boots { Phase::Installer } else { Phase::Lost };
        server.booted_for = label(hardware, OWNER)
            .filter(|_| spec["bmcRef"].is_object())
            .map(str::to_owned);
    }

    pub(super) fn check_owner(&mut self, hardware: &Value) {
        if self
            .server(name(hardware))
            .booted_for
            .as_deref()
            .is_some_and(|text| Some(text) != label(hardware, OWNER))
        {
            self.violations
                .insert(format!("{} changed hands while it was on", name(hardware)));
        }
    }

    pub(super) fn join(&mut self, hardware: &Value) -> Outcome {
        if self.server(name(hardware)).phase != Phase::Joining {
            return Ok(());
        }
        // The metadata service finds it by the one, and cloud-init waits for the other.
        for field in [
            "/spec/interfaces/0/dhcp/ip/address",
            "/spec/metadata/instance/id",
        ] {
            hardware.pointer(field).ok_or("no user data is served")?;
        }
        self.run_cloud_init(name(hardware), text(&hardware["spec"]["userData"]))
    }

    /// What cloud-init and kubeadm do. With a token that does not work, they try again.
    pub(super) fn run_cloud_init(&mut self, host: &str, user_data: &str) -> Outcome {
        let user_data = user_data.trim_start_matches("## template: jinja\n");
        let cloud_config = user_data
            .strip_prefix("#cloud-config\n")
            .ok_or("no cloud-config")?;
        let cloud_config: Value = serde_saphyr::from_str(cloud_config)?;
        let join = items(&cloud_config["runcmd"])
            .iter()
            .find_map(|runcmd| text(runcmd).split_once("kubeadm join --config "));
        let path = join
            .and_then(|(_, rest)| rest.split(' ').next())
            .ok_or("no kubeadm join")?;
        let file = items(&cloud_config["write_files"])
            .iter()
            .find(|file| file["path"] == path)
            .ok_or("no join configuration")?;
        let config: Value = serde_saphyr::from_str(text(&file["content"]))?;

        let joiner = self
            .cluster
            .with_token(text(&config["discovery"]["bootstrapToken"]["token"]));
        let review = joiner.send(
            "POST",
            "/apis/authentication.k8s.io/v1/selfsubjectreviews",
            &json!({}),
        )?;
        let groups = items(&review["status"]["userInfo"]["groups"]);
        groups
            .iter()
            .find(|group| *group == "system:bootstrappers:kubeadm:default-node-token")
            .ok_or("the token is not for nodes")?;

        let registration = &config["nodeRegistration"];
        let server = self.server(host);
        let arguments = &registration["kubeletExtraArgs"];
        let argument = |name: &str| {
            text(
                items(arguments)
                    .iter()
                    .find(|object| object["name"] == name)
                    .map_or(&arguments[name], |object| &object["value"]),
            )
        };
        let labels = argument("node-labels")
            .split(',')
            .filter_map(|pair| pair.split_once('='));
        let mut node = labels.fold(
            build::node(registration["name"].as_str().unwrap_or(host)),
            |node, (key, value)| node.label(key, value),
        );
        if !server.quirks.contains(&Quirk::NoProviderId) {
            node = node.provider_id(argument("provider-id"));
        }
        let mut node = node.build();
        node["spec"]["taints"] = registration["taints"].clone();
        self.cluster.try_create(&node)?;
        self.server(host).phase = Phase::Running;
        Ok(())
    }
}
