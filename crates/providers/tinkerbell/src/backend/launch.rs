//! Claims servers, and keeps the user's texts for as long as a rollback may need them.

use crate::spec::OnMetal;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use remuda_model::cloud::{Launch, LookUp};
use remuda_model::fleet::{Confidential, MachineSpec};
use remuda_model::generation::Generation;
use remuda_model::ids::GenerationName;
use remuda_model::names;
use remuda_provider::Fault;
use remuda_provider::json::{label, name, remove};
use serde_json::{Value, json};

use super::MetalBackend;
use crate::Tinkerbell;
use crate::claim::{ClaimStage, ServerClaim};
use crate::hardware::provider_id;
use crate::kubeadm::{BootstrapToken, Discovery, KubeadmJoin, secret_text};
use crate::ledger::ServerGroup;
use crate::{CONFIG_MAP, SECRET, SYSTEM};
use remuda_provider::Generations;

pub(super) const NO_DISCOVERY: &str = "ConfigMap kube-public/cluster-info does not give the cluster's address and CA, which kubeadm needs to join it";
pub(super) const TEMPLATE_KEY: &str = "template";
const BEFORE_KEY: &str = "before";
/// How often a group looks again when others were quicker to claim.
const ROUNDS: u32 = 20;

/// The texts of a spec that its record has only as digests.
fn texts(spec: &MachineSpec) -> impl Iterator<Item = (&'static str, &Confidential)> {
    let all = [
        (TEMPLATE_KEY, &spec.metal().install.template),
        (BEFORE_KEY, &spec.metal().bootstrap.before),
    ];
    all.into_iter()
        .filter_map(|(key, value)| Some((key, value.as_ref()?)))
}

impl MetalBackend {
    pub(super) fn discovery(&self) -> Result<Option<Discovery>, Fault> {
        Ok(self
            .cluster
            .get(CONFIG_MAP, "kube-public", "cluster-info")?
            .as_ref()
            .and_then(Discovery::of))
    }

    pub(super) fn claim_on(&self, hardware: &Value, pool: &str) -> ServerClaim {
        let fleet = self.fleet.clone();
        let cluster_uid = self.cluster_uid.clone();
        ServerClaim {
            id: ServerClaim::id_for(hardware),
            cluster_uid,
            fleet,
            pool: pool.into(),
            since: self.cluster.now(),
            ..ServerClaim::default()
        }
    }

    /// Claims the servers that a group lacks, as far as there are any.
    pub(super) fn fill(&self, group: &str) -> Result<(), Fault> {
        for _ in 0..ROUNDS {
            let metal = self.read()?;
            let (Some(entry), Ok(best)) =
                (metal.ledger.groups.get(group), metal.next_servers(group))
            else {
                break;
            };
            let wanted = best.iter().take(metal.shortfall(group) as usize);
            let mut chosen = wanted.filter_map(|server| {
                metal
                    .hardware
                    .iter()
                    .find(|hardware| name(hardware) == server.id)
            });
            match chosen.try_for_each(|hardware| self.claim(hardware, entry)) {
                Err(Fault::Conflict(_)) => {}
                outcome => return outcome,
            }
        }
        Ok(())
    }

    /// One write, which fails if anyone has touched the Hardware since it was seen to be free.
    fn claim(&self, hardware: &Value, entry: &ServerGroup) -> Result<(), Fault> {
        let ServerGroup {
            pool,
            generation,
            settings,
            ..
        } = entry;
        let launch = Tinkerbell.launch(
            &self.fleet,
            pool,
            generation.clone(),
            settings.clone(),
            &LookUp::default(),
        );
        let token = BootstrapToken::random()
            .ok_or_else(|| Fault::Fatal("the system gives no random numbers".to_owned()))?;
        let before = self.kept_text(pool, generation, BEFORE_KEY)?;
        let join = KubeadmJoin {
            launch: &launch,
            discovery: &self
                .discovery()?
                .ok_or_else(|| Fault::Fatal(NO_DISCOVERY.to_owned()))?,
            token: &token,
            node: name(hardware),
            provider_id: &provider_id(hardware),
            before: before.as_deref(),
        };
        let generation = generation.name.clone();
        let token_id = token.id.clone();
        let claim = ServerClaim {
            generation,
            token_id,
            stage: ClaimStage::Claimed,
            ..self.claim_on(hardware, pool)
        };
        let mut patch = claim.take(hardware);
        patch["spec"]["userData"] = join.user_data().into();
        crate::hardware::allow_netboot(hardware, true, &mut patch);
        self.tinkerbell.patch(hardware, patch).map(drop)
    }

    fn texts_name(&self, pool: &str, generation: &str) -> String {
        format!("remuda.{}.{pool}.{generation}", self.fleet)
    }

    /// Stores a generation's texts, if they are at hand. An earlier generation's are stored already.
    pub(super) fn keep_texts(&self, launch: &Launch) -> Result<(), Fault> {
        let Launch {
            pool, generation, ..
        } = launch;
        let data = texts(&generation.spec)
            .map(|(key, confidential)| Some((key, STANDARD.encode(confidential.text()?))));
        let Some(data) = data
            .collect::<Option<Vec<_>>>()
            .filter(|items| !items.is_empty())
        else {
            return Ok(());
        };
        let labels = json!({names::FLEET: self.fleet, names::POOL: pool, names::GENERATION: generation.name});
        let metadata = json!({"name": self.texts_name(pool, &generation.name), "namespace": SYSTEM, "labels": labels});
        let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "data": Value::from_iter(data)});
        self.cluster.apply(&secret).map(drop)
    }

    /// One of a generation's texts. `None` if it has no such text.
    pub(super) fn kept_text(
        &self,
        pool: &str,
        generation: &Generation,
        key: &str,
    ) -> Result<Option<String>, Fault> {
        let Some((_, expected)) = texts(&generation.spec).find(|(each, _)| *each == key) else {
            return Ok(None);
        };
        let name = self.texts_name(pool, &generation.name);
        let text = self
            .cluster
            .get(SECRET, SYSTEM, &name)?
            .and_then(|cluster| secret_text(&cluster, key));
        let lost = || {
            Fault::Fatal(format!(
                "Secret {SYSTEM}/{name} is gone or changed; apply the file that made it"
            ))
        };
        text.filter(|text| Confidential::new(text) == *expected)
            .map(Some)
            .ok_or_else(lost)
    }

    /// Deletes the texts of the generations that no rollback can return to.
    pub(super) fn garbage_collect(
        &self,
        pool: &str,
        spare: &[GenerationName],
    ) -> Result<(), Fault> {
        let is_unused = |secret: &&Value| {
            let generation = label(secret, names::GENERATION).unwrap_or_default();
            name(secret) == self.texts_name(pool, generation)
                && spare.iter().all(|name| name != generation)
        };
        let secrets = self.cluster.list(SECRET, SYSTEM)?;
        secrets
            .iter()
            .filter(is_unused)
            .try_for_each(|secret| remove(self.cluster.as_ref(), secret))
    }
}
