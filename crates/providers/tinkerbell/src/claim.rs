//! What remuda writes on a Hardware object. These are stored formats: add fields with defaults, and rename nothing.

use remuda_model::generation::digest;
use remuda_model::ids::{GenerationName, PoolName};
use remuda_model::supply::SetAside;
use remuda_model::time::Time;
use remuda_model::{format, names};
use remuda_provider::json::{annotation, items, label, name, title};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::hardware;

/// Cluster API's provider and EKS Anywhere leave Hardware with these labels alone.
pub(crate) const OWNER_NAME: &str = "v1alpha1.tinkerbell.org/ownerName";
pub(crate) const OWNER_NAMESPACE: &str = "v1alpha1.tinkerbell.org/ownerNamespace";
/// No namespace has a dot, so none of their machines can take the claim for its own.
const NO_NAMESPACE: &str = "remuda.dev";
const CLAIM: &str = "remuda.dev/claim";
pub(crate) const SET_ASIDE: &str = "remuda.dev/set-aside";
/// `FLEET/POOL`.
pub(crate) const LAST_POOL: &str = "remuda.dev/last-pool";
const FINALIZER: &str = "remuda.dev/server";

/// One machine's hold on a server.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct ServerClaim {
    /// Differs for each claim. The Template, the Workflow and the Jobs are named after it.
    pub id: String,
    pub cluster_uid: String,
    pub fleet: String,
    pub pool: PoolName,
    /// Empty for a server that is taken over only to be switched off.
    pub generation: GenerationName,
    pub since: Time,
    pub stage: ClaimStage,
    /// The public half of its join token.
    pub token_id: String,
}

/// How far a claim has come. It only moves forward, so no server is installed or rebooted twice.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum ClaimStage {
    /// Its BMC is told to boot it, and then its Workflow is written.
    Claimed,
    /// Tinkerbell has taken its Workflow up.
    Installing,
    #[default]
    Joined,
    Releasing,
}

impl ServerClaim {
    /// The claim on a Hardware object, whoever's it is.
    pub(crate) fn on(hardware: &Value) -> Option<ServerClaim> {
        ServerClaim::noted_on(hardware).filter(|claim| !claim.is_overwritten(hardware))
    }

    /// The claim that another owner has written over. Cluster API's provider does not compare before it writes.
    pub(crate) fn lost_on(hardware: &Value) -> Option<ServerClaim> {
        ServerClaim::noted_on(hardware).filter(|claim| claim.is_overwritten(hardware))
    }

    fn noted_on(hardware: &Value) -> Option<ServerClaim> {
        serde_json::from_str(annotation(hardware, CLAIM)?).ok()
    }

    fn is_overwritten(&self, hardware: &Value) -> bool {
        label(hardware, OWNER_NAME).is_some_and(|owner| owner != self.id)
    }

    /// Refuses Hardware that states a newer format.
    pub(crate) fn check_format(hardware: &Value) -> Result<(), String> {
        format::check(&title(hardware), annotation(hardware, names::FORMAT))
    }

    /// The id for a claim on this version of the object. Only one write to a version can succeed.
    pub(crate) fn id_for(hardware: &Value) -> String {
        let version = json!([
            hardware["metadata"]["uid"],
            hardware["metadata"]["resourceVersion"]
        ]);
        // Labels hold the names of Jobs, and so limit their length.
        let stem = String::from_iter(name(hardware).chars().take(30)).replace('.', "-");
        format!(
            "{}-{}",
            stem.trim_end_matches('-'),
            digest(version.to_string().as_bytes(), 10)
        )
    }

    /// The patch that takes a server.
    pub(crate) fn take(&self, hardware: &Value) -> Value {
        let mut patch = self.at(self.stage);
        let metadata = &mut patch["metadata"];
        metadata["labels"] = json!({
            OWNER_NAME: self.id, OWNER_NAMESPACE: NO_NAMESPACE,
            names::FLEET: self.fleet, names::POOL: self.pool, names::GENERATION: self.generation,
        });
        metadata["finalizers"] = other_finalizers(hardware)
            .chain([FINALIZER.into()])
            .collect();
        if self.stage == ClaimStage::Claimed {
            metadata["annotations"][SET_ASIDE] = Value::Null;
        }
        patch
    }

    /// The patch that moves it to a stage.
    pub(crate) fn at(&self, stage: ClaimStage) -> Value {
        json!({"metadata": {"annotations": {CLAIM: json!(ServerClaim { stage, ..self.clone() }).to_string()}}})
    }

    /// The patch that starts to release a server, and keeps it from being tried again.
    pub(crate) fn give_up(&self, why: &SetAside) -> Value {
        let mut patch = self.at(ClaimStage::Releasing);
        patch["metadata"]["annotations"][SET_ASIDE] = json!(why).to_string().into();
        patch
    }

    /// The patch that leaves a server, as it is, to the owner who has written over the claim.
    pub(crate) fn concede(hardware: &Value) -> Value {
        json!({"metadata": {
            "labels": {names::FLEET: null, names::POOL: null, names::GENERATION: null},
            "annotations": {CLAIM: null},
            "finalizers": Value::from_iter(other_finalizers(hardware)),
        }})
    }

    /// The patch that frees a server, and clears its user data.
    pub(crate) fn release(&self, hardware: &Value) -> Value {
        let labels = [
            OWNER_NAME,
            OWNER_NAMESPACE,
            names::FLEET,
            names::POOL,
            names::GENERATION,
        ];
        let mut patch = json!({"spec": {"userData": null}, "metadata": {
            "labels": Value::from_iter(labels.map(|key| (key, Value::Null))),
            "annotations": {CLAIM: null, LAST_POOL: format!("{}/{}", self.fleet, self.pool)},
            "finalizers": Value::from_iter(other_finalizers(hardware)),
        }});
        // Switched on by anyone, it must not come back as its old node.
        hardware::allow_netboot(hardware, true, &mut patch);
        patch
    }
}

fn other_finalizers(hardware: &Value) -> impl Iterator<Item = Value> {
    items(&hardware["metadata"]["finalizers"])
        .iter()
        .filter(|finalizer| *finalizer != FINALIZER)
        .cloned()
}
