//! What is left of a migration.

use remuda_aws::spec::OnAws;
use remuda_capi::json::title;
use remuda_capi::migrate::{GateChange, Journal, OperatorChange, Scene, Stage, Target};
use remuda_engine::Objects;
use remuda_model::api::{Node, NodeEdit};
use remuda_model::finding::Blocker;
use remuda_model::names;
use remuda_model::phrase::counted;
use remuda_model::prerequisite::Prerequisite;
use remuda_report::text::{self, Style};

use super::fit::{self, Fit, nodes_of};
use crate::args::MigrateArgs;
use crate::exit::{Failure, Result};
use crate::files;
use crate::source::{Live, Reading};

/// What is left to do, and whether it can be done.
pub struct Outlook {
    pub steps: Vec<String>,
    pub obstacles: Vec<Blocker>,
    /// The pool to create, if there is none yet.
    pub target: Option<Target>,
    pub operator: Option<OperatorChange>,
    pub fit: Option<Fit>,
}

impl Outlook {
    pub fn idle() -> Outlook {
        Outlook { steps: Vec::new(), obstacles: Vec::new(), target: None, operator: None, fit: None }
    }

    pub fn of_rollback(args: &MigrateArgs, scene: &Scene, journal: &Journal, mut reading: Reading) -> Result<Outlook> {
        let mut outlook = Outlook::idle();
        outlook.obstacles.extend(scene.pauses().iter().filter_map(Prerequisite::blocker));
        outlook.steps.push(format!("Lift the cordons on the nodes of {}.", scene.from));
        if journal.creates() {
            outlook.obstacles.extend(fit::losses(args, scene, &reading.state));
            let sources = nodes_of(&reading.state, &scene.source_machines).into_iter().map(|(_, node)| node.clone());
            let ours = Vec::from_iter(
                sources.filter(|it| journal.stage >= Stage::Draining && !journal.cordoned.contains(&it.name)),
            );
            for mut node in ours {
                node.apply(&NodeEdit::Release { keep_cordon: false });
                node.taints.retain(|it| it.key != names::UNSCHEDULABLE_TAINT);
                reading.state.put_node(Node { unschedulable: false, ..node });
            }
            outlook.steps.push(format!("Drain pool {}, and remove it.", scene.to));
            outlook.fit = Some(Fit::of(args, &scene.target_machines(), reading)?);
        }
        Ok(outlook)
    }

    pub fn of(
        args: &MigrateArgs,
        (objects, live): (&dyn Objects, Option<&dyn Live>),
        scene: &Scene,
        journal: Option<&Journal>,
        (reading, version): (Reading, Option<String>),
    ) -> Result<Outlook> {
        let (mut outlook, stage) = (Outlook::idle(), journal.map_or(Stage::Preparing, |it| it.stage));
        let moves_operator = args.cluster_operator_version.is_some();
        outlook.obstacles.extend(scene.preflight(objects, moves_operator)?.iter().filter_map(Prerequisite::blocker));
        if stage <= Stage::Draining {
            outlook.obstacles.extend(fit::losses(args, scene, &reading.state));
        }
        if stage == Stage::Preparing {
            let gates = GateChange::due(objects)?.into_iter().chain(journal.and_then(|it| it.unproven.clone()));
            let say = |it: GateChange| {
                format!(
                    "Turn on {} in {}/{}, and restore its arguments if it does not come back.",
                    it.gates.join(", "),
                    it.namespace,
                    it.name
                )
            };
            outlook.steps.extend(gates.map(say));
            outlook.steps.dedup();
            outlook.operator = args
                .cluster_operator_version
                .as_ref()
                .map(|it| OperatorChange::due(objects, scene, it))
                .transpose()?
                .flatten();
            outlook.steps.extend(
                outlook.operator.iter().map(|it| format!("Move the cluster operator from {} to {}.", it.from, it.to)),
            );
        }
        let by = scene.keos.as_ref().map(|it| format!(", by changing {}", title(it))).unwrap_or_default();
        if stage == Stage::Preparing && !scene.has_target() && outlook.obstacles.is_empty() {
            let nodes =
                Vec::from_iter(nodes_of(&reading.state, &scene.source_machines).into_iter().map(|(_, node)| node));
            let mut target = match &args.file {
                Some(file) => Target::stated(files::fleet(file)?, scene).map_err(Failure::invalid)?,
                None => Target::like_source(objects, scene, &nodes, args.node_role.as_deref())?,
            };
            for pool in &mut target.fleet.pools {
                pool.machine.kubernetes_version = pool.machine.kubernetes_version.take().or(version.clone());
                let types = pool.machine.aws().instance_types.join(", ");
                outlook.steps.push(format!(
                    "Create MachinePool {} with {} of {types}{by}.",
                    scene.to,
                    counted(target.size as usize, "node")
                ));
            }
            let (workload, cloud) =
                live.map(|it| (it.objects(), it.scaling_groups(&target.fleet, &reading.state))).unzip();
            let doubts = target.check(scene, workload.as_deref().unwrap_or(objects), cloud);
            outlook.obstacles.extend(doubts.iter().filter_map(Prerequisite::blocker));
            let mut fit = Fit::with_new_pool(args, scene, &target, reading)?;
            fit.warnings.extend(doubts.iter().filter_map(Prerequisite::warning));
            outlook.fit = Some(fit);
            outlook.target = Some(target);
        } else if stage <= Stage::Draining && fit::unready(scene, journal, &reading.state).is_none() {
            outlook.fit = Some(Fit::of(args, &scene.source_machines, reading)?);
        }
        if stage <= Stage::Draining {
            let count = counted(scene.source_machines.len(), "node");
            outlook.steps.push(format!(
                "Wait for pool {}, prove that the pods fit, and drain {count} of {}.",
                scene.to, scene.from
            ));
        }
        outlook.steps.extend(
            (!args.keep_source || stage > Stage::Draining)
                .then(|| format!("Remove {}{by}. Until then, --rollback undoes this.", scene.from)),
        );
        Ok(outlook)
    }

    pub fn report(&self, scene: &Scene, is_rollback: bool, style: Style) -> String {
        let heading = format!(
            "{} {} to {} in Cluster {}/{}",
            if is_rollback { "Rollback of the migration of" } else { "Migration of" },
            scene.from,
            scene.to,
            scene.api.namespace,
            scene.api.cluster
        );
        let idle = ["Nothing is left to do.".to_owned()];
        text::joined([
            text::blockers(&self.obstacles, style),
            text::sentences(&heading, if self.steps.is_empty() { &idle } else { &self.steps }, style),
            text::sentences("Notes", self.target.as_ref().map_or(&[], |it| &it.notes), style),
            self.fit.as_ref().map(|it| it.report(style)).unwrap_or_default(),
        ])
    }
}
