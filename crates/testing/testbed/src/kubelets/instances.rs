//! Turns moto's instances into real nodes.

use std::collections::{HashMap, HashSet};

use super::node::{Boot, Node, Starter};
use crate::aws::node::flag_values;
use crate::poller::Poller;
use crate::{AwsClient, Instance};

/// Starts a node for each running instance, named by its id, with the labels and taints in its user data.
/// The node is killed when the instance ends, and its Node object remains.
#[must_use = "the nodes end when it is dropped"]
pub struct Instances {
    _poller: Poller,
}

impl Instances {
    pub(super) fn start(
        aws: &AwsClient,
        starter: Starter,
        has_volume_driver: fn(&Instance) -> bool,
    ) -> Self {
        let mut state = State {
            aws: aws.clone(),
            starter,
            has_volume_driver,
            seen: HashSet::new(),
            nodes: HashMap::new(),
        };
        Self {
            _poller: Poller::start(move || state.poll()),
        }
    }
}

struct State {
    aws: AwsClient,
    starter: Starter,
    has_volume_driver: fn(&Instance) -> bool,
    seen: HashSet<String>,
    nodes: HashMap<String, Node>,
}

impl State {
    fn poll(&mut self) {
        for instance in self.aws.try_instances().unwrap_or_default() {
            // moto may still be filling in an instance that is listed for the first time.
            let is_new = self.seen.insert(instance.id.clone());
            if instance.state != "running" {
                self.nodes.remove(&instance.id);
            } else if let Some(node) = self.nodes.get_mut(&instance.id) {
                node.assert_running();
            } else if !is_new && let Ok(user_data) = self.aws.try_user_data(&instance.id) {
                let node = self.starter.start(Boot {
                    name: instance.id.clone(),
                    kubelet_flags: kubelet_flags(&instance, &user_data),
                    has_volume_driver: (self.has_volume_driver)(&instance),
                });
                self.nodes.insert(instance.id, node);
            }
        }
    }
}

/// What the user data asks for, and what the cloud's controller would add.
fn kubelet_flags(instance: &Instance, user_data: &str) -> Vec<String> {
    let region = instance.zone.trim_end_matches(char::is_alphabetic);
    let mut flags = vec![
        format!("--provider-id={}", instance.provider_id()),
        format!(
            "--node-labels=topology.kubernetes.io/zone={}",
            instance.zone
        ),
        format!("--node-labels=topology.kubernetes.io/region={region}"),
        format!(
            "--node-labels=node.kubernetes.io/instance-type={}",
            instance.instance_type
        ),
    ];
    for flag in ["--node-labels=", "--register-with-taints="] {
        let values: Vec<_> = flag_values(user_data, flag).collect();
        if !values.is_empty() {
            flags.push(format!("{flag}{}", values.join(",")));
        }
    }
    flags
}
