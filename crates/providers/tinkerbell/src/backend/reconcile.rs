//! Does what is due for each claimed server. Every part is safe to repeat, and the claim changes its stage last.

use std::time::{Duration, Instant};

use crate::spec::OnMetal;
use crate::workflow;
use remuda_provider::Fault;
use remuda_provider::json::{edit, name, remove, text};
use serde_json::{Value, json};

use super::MetalBackend;
use super::launch::TEMPLATE_KEY;
use super::metal::MetalState;
use crate::claim::{ClaimStage, ServerClaim};
use crate::hardware::{NodeIndex, allow_netboot, may_netboot, provider_id};
use crate::kubeadm::BootstrapToken;
use crate::orders::ClaimObjects;
use crate::progress::{NextAction, ObservedClaim, condition};
use crate::{SECRET, SYSTEM};

/// How long a BMC that has failed is left in peace.
const BMC_PAUSE: Duration = Duration::from_secs(30);

impl MetalBackend {
    /// Returns whether a claim may have changed.
    pub(super) fn reconcile(&mut self, metal: &MetalState) -> Result<bool, Fault> {
        let nodes = NodeIndex::new(&metal.nodes);
        let mut changed = false;
        for (claim, hardware) in &metal.claims {
            let orders = ClaimObjects { hardware, claim };
            changed |= match self.advance(metal, &orders, self.sight(metal, &nodes, &orders)) {
                // Someone else was quicker. The next listing decides again.
                Err(Fault::Conflict(_)) => true,
                outcome => outcome?,
            };
        }
        for (claim, hardware) in &metal.lost {
            self.call_off(&ClaimObjects { hardware, claim })?;
            edit(self.tinkerbell.as_ref(), hardware, |object| {
                ServerClaim::lost_on(object).map(|_| ServerClaim::concede(object))
            })?;
        }
        Ok(changed)
    }

    fn advance(
        &mut self,
        metal: &MetalState,
        orders: &ClaimObjects<'_>,
        sight: ObservedClaim<'_>,
    ) -> Result<bool, Fault> {
        let ClaimObjects { hardware, claim } = orders;
        // So far only the ledger says so, and its entry goes with the group.
        if claim.stage == ClaimStage::Releasing
            && ServerClaim::on(hardware).is_some_and(|claim| claim.stage != ClaimStage::Releasing)
        {
            return self
                .tinkerbell
                .patch(hardware, claim.at(ClaimStage::Releasing))
                .map(|_| true);
        }
        if let Some(node) = sight
            .node
            .filter(|node| text(&node["spec"]["providerID"]).is_empty())
        {
            let patch = json!({"spec": {"providerID": provider_id(hardware)}});
            edit(self.cluster.as_ref(), node, |object| {
                text(&object["spec"]["providerID"])
                    .is_empty()
                    .then(|| patch.clone())
            })?;
        }
        let (mut patch, netboots) = match sight.progress().due {
            NextAction::Nothing => (json!({}), false),
            due @ (NextAction::Boot | NextAction::WriteWorkflow) => {
                return self.start(metal, orders, &due).map(|()| true);
            }
            NextAction::WithdrawWorkflow => {
                return sight
                    .workflow
                    .map_or(Ok(()), |object| self.tinkerbell.delete(object))
                    .map(|()| true);
            }
            // A Workflow that a killed run wrote may have ended since, and switched that off for the reboot.
            NextAction::Begin => (
                self.renew_token(orders)
                    .map(|()| self.afresh(claim, ClaimStage::Installing))?,
                may_netboot(hardware),
            ),
            NextAction::Wait { written } => {
                (self.renew_token(orders).map(|()| json!({}))?, !written)
            }
            NextAction::Finish => (
                self.delete_token(orders)
                    .map(|()| claim.at(ClaimStage::Joined))?,
                false,
            ),
            NextAction::GiveUp(why) => (claim.give_up(&why), true),
            NextAction::PowerOff => (self.power_off(orders, sight).map(|()| json!({}))?, true),
            NextAction::Free => return self.free(orders, sight).map(|()| true),
        };
        if may_netboot(hardware) != netboots {
            allow_netboot(hardware, netboots, &mut patch);
        }
        if patch == json!({}) {
            Ok(false)
        } else {
            self.tinkerbell.patch(hardware, patch).map(|_| true)
        }
    }

    /// The patch that gives a claim its time to boot from now, however long ago a killed run left it.
    fn afresh(&self, claim: &ServerClaim, stage: ClaimStage) -> Value {
        ServerClaim {
            since: self.cluster.now(),
            ..claim.clone()
        }
        .at(stage)
    }

    /// Gives the next order that installs a server. The write before it fails if the claim no longer stands.
    fn start(
        &self,
        metal: &MetalState,
        orders: &ClaimObjects<'_>,
        due: &NextAction,
    ) -> Result<(), Fault> {
        let ClaimObjects { hardware, claim } = orders;
        let Some(entry) = metal.entry_of(claim) else {
            return self
                .tinkerbell
                .patch(hardware, claim.at(ClaimStage::Releasing))
                .map(drop);
        };
        let spec = &entry.generation.spec;
        let own = self.kept_text(&claim.pool, &entry.generation, TEMPLATE_KEY)?;
        let mut patch = self.afresh(claim, ClaimStage::Claimed);
        allow_netboot(hardware, true, &mut patch);
        self.tinkerbell.patch(hardware, patch)?;
        self.renew_token(orders)?;
        self.tinkerbell
            .apply(&orders.template(&workflow::template(spec, own.as_deref())))?;
        if *due == NextAction::Boot {
            return orders
                .netboot()
                .map_or(Ok(()), |job| self.tinkerbell.apply(&job).map(drop));
        }
        let iso = spec.metal().install.iso_url.as_deref();
        let mut order = orders.workflow(iso);
        match self.tinkerbell.apply(&order) {
            // Up to v0.10, tink has no boot options.
            Err(Fault::Fatal(why)) if iso.is_none() && why.contains("bootOptions") => {
                order["spec"]
                    .as_object_mut()
                    .map(|fields| fields.remove("bootOptions"));
                self.tinkerbell.apply(&order).map(drop)
            }
            outcome => outcome.map(drop),
        }
    }

    /// The user data has the token, so one that has expired and been cleaned up is made again.
    fn renew_token(
        &self,
        ClaimObjects { hardware, claim }: &ClaimObjects<'_>,
    ) -> Result<(), Fault> {
        let stored = self.cluster.get(
            SECRET,
            SYSTEM,
            &BootstrapToken::secret_name(&claim.token_id),
        )?;
        match BootstrapToken::in_user_data(&claim.token_id, text(&hardware["spec"]["userData"])) {
            Some(token)
                if !stored.is_some_and(|object| {
                    BootstrapToken::is_fresh(&object, self.cluster.now())
                }) =>
            {
                self.cluster
                    .apply(&token.as_secret(name(hardware), self.cluster.now()))
                    .map(drop)
            }
            _ => Ok(()),
        }
    }

    fn delete_token(&self, orders: &ClaimObjects<'_>) -> Result<(), Fault> {
        let stored = self.cluster.get(
            SECRET,
            SYSTEM,
            &BootstrapToken::secret_name(&orders.claim.token_id),
        )?;
        stored.map_or(Ok(()), |object| self.cluster.delete(&object))
    }

    /// Withdraws all that could still install the server, boot it or let it join.
    fn call_off(&self, orders: &ClaimObjects<'_>) -> Result<(), Fault> {
        self.delete_token(orders)?;
        let mut objects = orders
            .netboot()
            .into_iter()
            .chain([orders.workflow(None), orders.template("")]);
        objects.try_for_each(|object| remove(self.tinkerbell.as_ref(), &object))
    }

    fn power_off(
        &mut self,
        orders: &ClaimObjects<'_>,
        sight: ObservedClaim<'_>,
    ) -> Result<(), Fault> {
        let told = self.told_off.get(&orders.claim.id);
        match sight.power_off {
            Some(job)
                if condition(Some(job), "Failed").is_some()
                    && told.is_none_or(|at| at.elapsed() > BMC_PAUSE) =>
            {
                self.tinkerbell.delete(job)
            }
            None if sight.has_bmc || told.is_none() => {
                self.call_off(orders)?;
                self.told_off
                    .insert(orders.claim.id.clone(), Instant::now());
                orders
                    .power_off()
                    .map_or(Ok(()), |job| self.tinkerbell.apply(&job).map(drop))
            }
            _ => Ok(()),
        }
    }

    /// The Node goes before the claim does, as the next machine on this server has the same providerID.
    fn free(&mut self, orders: &ClaimObjects<'_>, sight: ObservedClaim<'_>) -> Result<(), Fault> {
        self.call_off(orders)?;
        sight
            .node
            .map_or(Ok(()), |node| remove(self.cluster.as_ref(), node))?;
        sight
            .power_off
            .map_or(Ok(()), |job| remove(self.tinkerbell.as_ref(), job))?;
        self.told_off.remove(&orders.claim.id);
        self.tinkerbell
            .patch(orders.hardware, orders.claim.release(orders.hardware))
            .map(drop)
    }
}
