//! Registers a Node for each running instance, as its kubelet would.

use std::collections::HashMap;
use std::error::Error;
use std::sync::Arc;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::client::{AwsClient, AwsError};
use super::inventory::Instance;
use crate::poller::Poller;
use crate::{Api, Kind, build};

type InstancePredicate = Arc<dyn Fn(&Instance) -> bool + Send + Sync>;

/// How instances join. By default all do at once, with the labels and taints of their user data.
#[derive(Clone, Default)]
pub struct JoinerOptions {
    delay: Duration,
    bare: bool,
    minimal: bool,
    never_join: Option<InstancePredicate>,
    kubelet_version: Option<String>,
    labels: Vec<(String, String)>,
}

impl JoinerOptions {
    /// The least time from an instance's launch until its Node exists.
    pub fn delay(self, delay: Duration) -> Self {
        Self { delay, ..self }
    }

    /// Ignores user data, so that nodes have only the well-known labels.
    pub fn bare(self) -> Self {
        Self { bare: true, ..self }
    }

    /// Nodes have a provider id, room and a Ready condition, and no labels. They stay Ready when their instance ends.
    pub fn minimal(self) -> Self {
        Self {
            bare: true,
            minimal: true,
            ..self
        }
    }

    /// Instances stay out of the cluster for as long as they match.
    pub fn never_join(self, instance: impl Fn(&Instance) -> bool + Send + Sync + 'static) -> Self {
        Self {
            never_join: Some(Arc::new(instance)),
            ..self
        }
    }

    /// Every node has this label, whatever its user data says.
    pub fn label(mut self, key: &str, value: &str) -> Self {
        self.labels.push((key.to_owned(), value.to_owned()));
        self
    }

    /// The version that nodes report, such as `v1.33.5`.
    pub fn kubelet_version(self, version: &str) -> Self {
        Self {
            kubelet_version: Some(version.to_owned()),
            ..self
        }
    }
}

/// The running joiner. Each instance registers once, so a deleted Node stays deleted. When an
/// instance ends, its Node's Ready condition turns `Unknown`, and the Node remains.
#[must_use = "the joiner stops when it is dropped"]
pub struct Joiner {
    _poller: Poller,
}

impl Joiner {
    pub(super) fn start(aws: AwsClient, api: Api, options: JoinerOptions) -> Self {
        let mut state = State {
            aws,
            api,
            options,
            stages: HashMap::new(),
            shapes: HashMap::new(),
        };
        Self {
            _poller: Poller::start(move || state.poll()),
        }
    }
}

#[derive(Clone)]
enum Stage {
    Booting { since: Instant },
    Joined { node: String },
    Done,
}

struct State {
    aws: AwsClient,
    api: Api,
    options: JoinerOptions,
    stages: HashMap<String, Stage>,
    shapes: HashMap<String, Value>,
}

impl State {
    fn poll(&mut self) {
        for instance in self.aws.try_instances().unwrap_or_default() {
            match self.advance(&instance) {
                Ok(stage) => drop(self.stages.insert(instance.id, stage)),
                Err(error) => eprintln!("joiner: {}: {error}", instance.id),
            }
        }
    }

    fn advance(&mut self, instance: &Instance) -> Result<Stage, Box<dyn Error>> {
        let running = instance.state == "running";
        Ok(match self.stages.get(&instance.id).cloned() {
            // It never joins at first sight, as moto may still be tagging it.
            None => Stage::Booting {
                since: Instant::now(),
            },
            Some(Stage::Booting { since }) if running && self.may_join(instance, since) => {
                self.join(instance)?
            }
            Some(Stage::Joined { node }) if !running && !self.options.minimal => {
                let patch = json!({"status": {"conditions": [build::ready_condition("Unknown")]}});
                match self.api.try_patch_status(Kind::NODE, &node, &patch) {
                    Err(error) if error.status != Some(404) => return Err(error.into()),
                    _ => Stage::Done,
                }
            }
            Some(stage) => stage,
        })
    }

    fn may_join(&self, instance: &Instance, since: Instant) -> bool {
        let barred = self
            .options
            .never_join
            .as_ref()
            .is_some_and(|matches| matches(instance));
        !barred && since.elapsed() >= self.options.delay
    }

    fn join(&mut self, instance: &Instance) -> Result<Stage, Box<dyn Error>> {
        let user_data = match self.options.bare {
            true => String::new(),
            false => self.aws.try_user_data(&instance.id)?,
        };
        let shape = self.shape(&instance.instance_type)?;
        // moto draws addresses at random, so another instance's Node may have the usual name.
        for name in [&instance.private_dns_name, &instance.id] {
            let mut node = super::node::for_instance(name, instance, &shape, &user_data);
            for (key, value) in &self.options.labels {
                node["metadata"]["labels"][key] = value.as_str().into();
            }
            if let Some(version) = &self.options.kubelet_version {
                node["status"]["nodeInfo"]["kubeletVersion"] = version.as_str().into();
            }
            if self.options.minimal {
                let conditions = json!([{"type": "Ready", "status": "True"}]);
                node["metadata"] = json!({"name": name});
                node["status"] =
                    json!({"allocatable": node["status"]["allocatable"], "conditions": conditions});
            }
            match self.api.try_create(&node) {
                Ok(_) => {}
                Err(error) if error.status == Some(409) => {
                    let holder = self.api.send("GET", &Kind::NODE.path(name), &Value::Null)?;
                    if holder["spec"]["providerID"] != instance.provider_id() {
                        continue;
                    }
                }
                Err(error) if error.status == Some(422) => {
                    eprintln!("joiner: {} will never join: {error}", instance.id);
                    break;
                }
                Err(error) => return Err(error.into()),
            }
            return Ok(Stage::Joined { node: name.clone() });
        }
        Ok(Stage::Done)
    }

    fn shape(&mut self, instance_type: &str) -> Result<Value, AwsError> {
        if !self.shapes.contains_key(instance_type) {
            let params = [("InstanceType.1", instance_type)];
            let reply = self
                .aws
                .try_query("ec2", "DescribeInstanceTypes", &params)?;
            self.shapes.insert(
                instance_type.to_owned(),
                reply["instanceTypeSet"][0].clone(),
            );
        }
        Ok(self.shapes[instance_type].clone())
    }
}
