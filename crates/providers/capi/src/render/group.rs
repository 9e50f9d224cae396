//! One generation in one span of zones: a MachineDeployment or a MachinePool, and what it refers to.

use remuda_engine::ObjectKind;
use remuda_model::cloud::Launch;
use remuda_model::fleet::{ClusterApi, MachineSpec};
use remuda_model::ids::ZoneSet;
use remuda_model::names;
use remuda_tinkerbell::BARE_METAL;
use serde_json::{Value, json};

use super::{has_own_bootstrap, is_machine_pool};
use crate::fitness::version::TOPOLOGY_CHECK;
use crate::json::compact;
use crate::kinds::{CoreVersion, MACHINE_DEPLOYMENT, MACHINE_POOL};
use crate::{keys, naming};

/// A group's sizes. With no `replicas`, an autoscaler's count is left alone.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Sizes {
    pub replicas: Option<u32>,
    pub min: u32,
    pub max: u32,
}

/// A group to render.
#[derive(Debug, Clone, Copy)]
pub(crate) struct GroupToRender<'a> {
    pub api: &'a ClusterApi,
    pub version: CoreVersion,
    /// The Fleet's full Kubernetes version.
    pub full_version: Option<&'a str>,
    pub launch: &'a Launch,
    /// Empty for all of the cluster's zones.
    pub span: &'a ZoneSet,
    pub sizes: Sizes,
}

/// A group's objects.
#[derive(Debug, Clone)]
pub(crate) struct Parts {
    /// The user's bootstrap commands.
    pub secret: Option<Value>,
    pub bootstrap: Option<Value>,
    pub infrastructure: Value,
    pub owner: Value,
}

impl Parts {
    /// The objects that may be shown, each after those that it refers to.
    pub(crate) fn without_secret(self) -> impl Iterator<Item = Value> {
        self.bootstrap
            .into_iter()
            .chain([self.infrastructure, self.owner])
    }
}

impl GroupToRender<'_> {
    pub(crate) fn spec(&self) -> &MachineSpec {
        &self.launch.generation.spec
    }

    pub(crate) fn zones(&self) -> Vec<&str> {
        self.span.real_zones().collect()
    }

    /// How the names of all of its pool's objects start.
    pub(crate) fn stem(&self) -> String {
        format!("{}-{}", self.api.cluster, self.launch.pool)
    }

    /// An AWSMachinePool's is also its Auto Scaling group's, so it is unique within the account.
    pub(crate) fn name(&self) -> String {
        let Launch {
            fleet,
            pool,
            generation,
            ..
        } = self.launch;
        let zone = if let [only] = self.zones()[..] {
            only.rsplit('-').next().unwrap_or(only)
        } else {
            ""
        };
        naming::hashed(
            &format!("{}-{zone}", self.stem()),
            &json!([self.api, fleet, pool, generation.name, self.zones()]),
        )
    }

    /// An object of the pool's.
    pub(crate) fn object(
        &self,
        kind: ObjectKind<'_>,
        version: &str,
        name: &str,
        spec: Value,
    ) -> Value {
        let labels = json!({keys::CLUSTER_NAME: self.api.cluster, names::FLEET: self.launch.fleet, names::POOL: self.launch.pool});
        compact(json!({
            "apiVersion": format!("{}/{version}", kind.group).trim_start_matches('/'),
            "kind": kind.name,
            "metadata": {"name": name, "namespace": self.api.namespace, "labels": labels},
            "spec": spec,
        }))
    }

    /// A template of the pool's, named by its content.
    pub(crate) fn template(&self, kind: ObjectKind<'_>, version: &str, spec: Value) -> Value {
        let mut template = self.object(kind, version, "", json!({"template": {"spec": spec}}));
        template["metadata"]["name"] = naming::of_template(&self.stem(), &template).into();
        template
    }

    pub(crate) fn parts(&self) -> Parts {
        let (infrastructure, bootstrap) = match self.spec().backend.as_str() {
            BARE_METAL => (self.metal_template(), Some(self.kubeadm_template())),
            "eks" => (
                self.managed_pool(),
                has_own_bootstrap(self.spec()).then(|| self.amazon_linux()),
            ),
            "asg" => (self.scaling_pool(), Some(self.amazon_linux())),
            // `ec2` is all that is left of `BACKENDS`.
            _ => (self.machine_template(), Some(self.amazon_linux())),
        };
        let owner = self.owner(&infrastructure, bootstrap.as_ref());
        Parts {
            secret: bootstrap.as_ref().and_then(|_| self.scripts()),
            bootstrap,
            infrastructure,
            owner,
        }
    }

    fn kubernetes_version(&self) -> Option<String> {
        let stem = format!("v{}.", self.spec().kubernetes_version.as_ref()?);
        Some(
            self.full_version
                .filter(|full_version| full_version.starts_with(&stem))
                .map_or(format!("{stem}0"), str::to_owned),
        )
    }

    fn owner(&self, infrastructure: &Value, bootstrap: Option<&Value>) -> Value {
        let name = self.name();
        let launch = self.launch;
        let cluster = &self.api.cluster;
        let machine = json!({
            "clusterName": cluster,
            "version": self.kubernetes_version(),
            "infrastructureRef": self.version.reference(infrastructure),
            "bootstrap": match bootstrap {
                Some(config) => json!({"configRef": self.version.reference(config)}),
                None => json!({"dataSecretName": ""}),
            },
        });
        let mut spec = json!({"clusterName": cluster, "replicas": self.sizes.replicas, "template": {"spec": machine}});
        let kind = if is_machine_pool(self.spec()) {
            MACHINE_POOL
        } else {
            MACHINE_DEPLOYMENT
        };
        if kind == MACHINE_POOL {
            spec["failureDomains"] = json!(self.zones());
        } else {
            let labels = json!({keys::CLUSTER_NAME: cluster, keys::DEPLOYMENT_NAME: name});
            spec["selector"] = json!({"matchLabels": labels});
            spec["template"]["metadata"] = json!({"labels": labels});
            spec["template"]["spec"]["failureDomain"] =
                json!(self.zones().first().filter(|_| self.zones().len() == 1));
        }
        let mut owner = self.object(kind, self.version.name(), &name, spec);
        let metadata = &mut owner["metadata"];
        metadata["labels"][names::GENERATION] = json!(launch.generation.name);
        if launch.is_autoscaled() && kind == MACHINE_DEPLOYMENT {
            metadata["labels"][keys::AUTOSCALED] = json!(launch.fleet);
        }
        metadata["annotations"] = json!(self.autoscaler_annotations());
        if kind == MACHINE_DEPLOYMENT && self.version == CoreVersion::V1Beta2 {
            metadata["annotations"][keys::SKIP_CHECKS] = TOPOLOGY_CHECK.into();
        }
        let own = [
            (keys::BACKEND, self.spec().backend.clone()),
            (keys::ZONE, self.span.to_string()),
            (keys::IMAGE, launch.generation.pins.image.clone()),
            (keys::STAMP, launch.stamp()),
        ];
        own.into_iter()
            .filter(|(_, value)| !value.is_empty())
            .for_each(|(key, value)| metadata["annotations"][key] = value.into());
        owner
    }
}
