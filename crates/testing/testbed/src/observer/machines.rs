//! Samples of the instances.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::error::Error;

use serde_json::Value;

use super::replay::moves_with_a_drain;
use super::report::{Report, Undrained};
use crate::object::{key, node_of};
use crate::{Api, AwsClient, Instance, Kind};

pub(super) struct Machines {
    api: Api,
    aws: AwsClient,
    at_start: HashSet<String>,
    latest: Vec<Instance>,
    peak: usize,
    /// For each terminated instance, the cluster's pods when it was first seen so.
    ended: BTreeMap<String, Vec<Value>>,
}

impl Machines {
    pub(super) fn new(api: &Api, aws: &AwsClient) -> Self {
        let latest = aws.instances();
        let (live, ended): (Vec<_>, Vec<_>) =
            latest.iter().partition(|instance| instance.is_live());
        Self {
            api: api.clone(),
            aws: aws.clone(),
            at_start: latest.iter().map(|instance| instance.id.clone()).collect(),
            peak: live.len(),
            ended: ended
                .iter()
                .map(|instance| (instance.id.clone(), Vec::new()))
                .collect(),
            latest,
        }
    }

    pub(super) fn sample(&mut self) -> Result<(), Box<dyn Error>> {
        self.latest = self.aws.try_instances()?;
        let (live, mut ended): (Vec<_>, Vec<_>) =
            self.latest.iter().partition(|instance| instance.is_live());
        self.peak = self.peak.max(live.len());
        ended.retain(|instance| !self.ended.contains_key(&instance.id));
        if !ended.is_empty() {
            let (mut pods, _) = self.api.list_at(Kind::POD, "")?;
            pods.retain(moves_with_a_drain);
            self.ended.extend(
                ended
                    .iter()
                    .map(|instance| (instance.id.clone(), pods.clone())),
            );
        }
        Ok(())
    }

    pub(super) fn add_to(&self, report: &mut Report, nodes_by_instance: &HashMap<String, String>) {
        report.peak_live_instances = self.peak;
        let launched = self
            .latest
            .iter()
            .filter(|instance| !self.at_start.contains(&instance.id));
        report.launched = launched.cloned().collect();
        for (instance, pods) in &self.ended {
            let Some(node) = nodes_by_instance.get(instance) else {
                continue;
            };
            let pods: Vec<_> = pods
                .iter()
                .filter(|pod| node_of(pod) == Some(node))
                .map(key)
                .collect();
            if !pods.is_empty() {
                report.undrained.push(Undrained {
                    instance: instance.clone(),
                    node: node.clone(),
                    pods,
                });
            }
        }
    }
}
