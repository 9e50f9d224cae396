//! `migrate`: what it finds, shows and asks before it starts.

mod fit;
mod stages;

use remuda_capi::json::title;
use remuda_capi::migrate::{GateChange, Journal, OperatorChange, Scene, Stage, Target};
use remuda_core::decide::Task;
use remuda_core::event::Event;
use remuda_core::explain::{counted, quote};
use remuda_core::finding::Blocker;
use remuda_core::model::{Node, NodeEdit};
use remuda_core::names;
use remuda_core::prerequisite::Prerequisite;
use remuda_engine::Objects;
use remuda_report::text::{self, Style};

use crate::args::{ClusterArgs, Format, MigrateArgs};
use crate::exit::{Code, Failure, Result};
use crate::follow::Follower;
use crate::source::{self, Reading};
use crate::{console, files};
use fit::{Fit, nodes_of};
use stages::Migration;

/// What is left to do, and whether it can be done.
struct Outlook {
    steps: Vec<String>,
    obstacles: Vec<Blocker>,
    /// The pool to create, if there is none yet.
    target: Option<Target>,
    operator: Option<OperatorChange>,
    fit: Option<Fit>,
}

pub fn migrate(args: &MigrateArgs, cluster: &ClusterArgs) -> Result<Code> {
    let to = args.to.as_ref().or(args.check_ready.as_ref()).map_or("", String::as_str);
    if !cluster.snapshot.is_empty() && !args.dry_run && args.check_ready.is_none() {
        return Err(Failure::invalid("a snapshot has no controllers to migrate with; pass --dry-run or --check-ready"));
    }
    let live = source::connect(cluster)?;
    let (objects, place) = source::management(cluster, live.as_deref())?;
    let scene = Scene::find(objects.as_ref(), args.namespace.as_deref().unwrap_or_default(), &args.from, to)?;
    let reading = source::read(cluster, live.as_deref())?;
    // A journal of a migration that has ended says nothing of a new source of the same name.
    let is_over = |it: &Journal| it.stage == Stage::RolledBack || it.stage == Stage::Done && !scene.sources.is_empty();
    let mut journal = scene.journal.clone().filter(|it| !is_over(it));
    // A rollback that is blocked must not shut the way forward, while the pool is still there.
    if let Some(journal) =
        journal.as_mut().filter(|it| it.stage == Stage::RollingBack && !args.rollback && scene.has_target())
    {
        journal.stage = Stage::Draining;
    }
    check_request(args, &scene, journal.as_ref(), &reading)?;
    if args.check_ready.is_some() {
        return check_ready(args, &scene, reading);
    }
    let version = live.as_ref().map(|it| it.version().to_owned()).or_else(|| reading.newest_kubelet());
    let outlook = console::busy("Rehearsing", || match (&journal, args.rollback) {
        (None, true) => Ok(Outlook::idle()),
        (Some(journal), true) => Outlook::of_rollback(args, &scene, journal, reading),
        (Some(journal), false) if journal.stage == Stage::Done => Ok(Outlook::idle()),
        (journal, false) => Outlook::of(args, objects.as_ref(), &scene, journal.as_ref(), (reading, version)),
    })?;
    args.run.show(|style| outlook.report(&scene, args.rollback, style));
    args.run.pass_unless_firmly(&outlook.obstacles, "the migration cannot start")?;
    outlook.fit.iter().try_for_each(|fit| args.run.pass(&fit.rehearsal))?;
    let Some(live) = live.filter(|_| !args.dry_run && !outlook.steps.is_empty()) else {
        outlook.steps.iter().for_each(|what| args.run.end_early(&Event::Step { step: "planned", what: what.clone() }));
        args.run.end_early(&Event::Finished { evictions: 0, launched: 0, removed: 0 });
        return Ok(Code::Done);
    };
    if let Some(change) = outlook.operator.as_ref().filter(|_| !args.operator_available) {
        let question =
            format!("Are the image and the chart of cluster operator {} available to the cluster?", change.to);
        console::confirm_or(&question, "--operator-available")?;
    }
    args.run.ask(
        &format!("{}, managed in {place}", live.description()),
        if args.rollback { "Roll back?" } else { "Migrate?" },
    )?;

    let workload = live.take_control(&Task::Drain(fit::drain(args, Vec::new())))?;
    if Scene::find(objects.as_ref(), &scene.api.namespace, &args.from, to)?.journal != scene.journal {
        return Err(Failure::failed("another run has moved this migration on, so nothing was done; run it again"));
    }
    let journal = journal.unwrap_or_else(|| Journal::new(&args.from, to));
    let (follower, nodes) = (Follower::start(args.run.output), live.objects());
    let mut migration =
        Migration { args, objects: objects.as_ref(), nodes: nodes.as_ref(), workload, scene, journal, follower };
    let result = match args.rollback {
        true => migration.roll_back(),
        false => migration.go_on(outlook.operator.as_ref(), outlook.target.as_ref().zip(outlook.fit.as_ref())),
    };
    Ok(migration.finish(result))
}

fn check_request(args: &MigrateArgs, scene: &Scene, journal: Option<&Journal>, reading: &Reading) -> Result<()> {
    let refuse = |why: String| Err(Failure::invalid(why));
    let longest = if scene.keos.is_some() { 3..=25 } else { 1..=63 };
    let is_plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-';
    let (to, stage) = (&scene.to, journal.map(|it| it.stage));
    let is_valid = longest.contains(&to.len())
        && to.chars().all(is_plain)
        && to.starts_with(char::is_alphabetic)
        && !to.ends_with('-');
    let is_here = scene
        .source_machines
        .iter()
        .chain(&scene.target_machines())
        .any(|id| reading.state.node_of_machine(id).is_some());
    match journal {
        _ if *to == scene.from => refuse("the source and the target must have different names".to_owned()),
        _ if !is_valid && !scene.has_target() => refuse(format!(
            "a pool's name has {} to {} lower-case letters, digits and `-`, and starts with a letter",
            longest.start(),
            longest.end()
        )),
        _ if scene.worker(to).is_some_and(|it| it["node_image"].is_string()) => {
            refuse(format!("worker {to} has a `node_image`, so it is no MachinePool"))
        }
        _ if !is_here && !scene.source_machines.is_empty() && stage < Some(Stage::Removing) => {
            Err(Failure::failed(format!(
                "no machine of {} is a node here; --context names the workload cluster, and --management-context the other",
                scene.from
            )))
        }
        _ if args.check_ready.is_some() => Ok(()),
        Some(journal) if journal.to != *to => {
            refuse(format!("{} is being migrated to {}; finish that, or roll it back", scene.from, journal.to))
        }
        _ if args.rollback && matches!(stage, Some(Stage::Removing | Stage::Done)) => Err(Failure::failed(format!(
            "the removal of {} has begun, so there is nothing to roll back to",
            scene.from
        ))),
        _ if !args.rollback && stage == Some(Stage::RollingBack) => {
            refuse("a rollback has begun; finish it with --rollback".to_owned())
        }
        _ => Ok(()),
    }
}

impl Outlook {
    fn idle() -> Outlook {
        Outlook { steps: Vec::new(), obstacles: Vec::new(), target: None, operator: None, fit: None }
    }

    fn of_rollback(args: &MigrateArgs, scene: &Scene, journal: &Journal, mut reading: Reading) -> Result<Outlook> {
        let mut outlook = Outlook::idle();
        outlook.obstacles.extend(scene.pauses().iter().filter_map(Prerequisite::blocker));
        outlook.steps.push(format!("Lift the cordons on the nodes of {}.", scene.from));
        if journal.creates() {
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

    fn of(
        args: &MigrateArgs,
        objects: &dyn Objects,
        scene: &Scene,
        journal: Option<&Journal>,
        (reading, version): (Reading, Option<String>),
    ) -> Result<Outlook> {
        let (mut outlook, stage) = (Outlook::idle(), journal.map_or(Stage::Preparing, |it| it.stage));
        outlook.obstacles.extend(scene.preflight(objects)?.iter().filter_map(Prerequisite::blocker));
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
                let types = pool.machine.instance_types.join(", ");
                outlook.steps.push(format!(
                    "Create MachinePool {} with {} of {types}{by}.",
                    scene.to,
                    counted(target.size as usize, "node")
                ));
            }
            outlook.fit = Some(Fit::with_new_pool(args, scene, &target, reading)?);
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

    fn report(&self, scene: &Scene, is_rollback: bool, style: Style) -> String {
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

fn check_ready(args: &MigrateArgs, scene: &Scene, reading: Reading) -> Result<Code> {
    if !scene.has_target() {
        return Err(Failure::failed(format!(
            "Cluster {}/{} has no MachinePool {}",
            scene.api.namespace, scene.api.cluster, scene.to
        )));
    }
    let names = Vec::from_iter(
        nodes_of(&reading.state, &scene.source_machines).iter().map(|(_, node)| quote(&node.name).into_owned()),
    );
    let unready = fit::unready(scene, None, &reading.state);
    let mut fit = console::busy("Rehearsing", || Fit::of(args, &scene.source_machines, reading))?;
    fit.rehearsal.blockers.splice(..0, unready.map(|it| fit::not_ready(&scene.to, &it)));
    fit.rehearsal.completes = fit.rehearsal.blockers.is_empty();
    // All are cordoned first, or a pod could move twice.
    let cordon = (!names.is_empty()).then(|| format!("kubectl cordon {}", names.join(" ")));
    let drains = names.iter().map(|name| {
        format!(
            "kubectl drain {name} --ignore-daemonsets --delete-emptydir-data{}",
            if args.force { " --force" } else { "" }
        )
    });
    let commands = Vec::from_iter(
        cordon.into_iter().chain(drains).chain(scene.removal_commands()).filter(|_| fit.rehearsal.completes),
    );
    match args.run.output {
        Format::Text => console::print(&text::joined([
            fit.report(console::style()),
            text::lines("Commands", &commands, console::style()),
        ])),
        Format::Json => console::print_json(
            &serde_json::json!({"ready": fit.rehearsal.completes, "rehearsal": fit.rehearsal, "commands": commands}),
        ),
    }
    Ok(if fit.rehearsal.completes { Code::Done } else { Code::Blocked })
}
