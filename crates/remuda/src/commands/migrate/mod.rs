//! `migrate`: what it checks and asks before it starts.

mod by_hand;
mod fit;
mod outlook;
mod stages;
mod whole;

use remuda_capi::migrate::{Journal, Scene, Stage};
use remuda_planner::decide::Task;

use crate::args::{ClusterArgs, MigrateArgs};
use crate::console;
use crate::exit::{Code, Failure, Result};
use crate::follow::Follower;
use crate::source::{self, Reading};
use by_hand::check_ready;
use outlook::Outlook;
use stages::Migration;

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
        (journal, false) => {
            Outlook::of(args, (objects.as_ref(), live.as_deref()), &scene, journal.as_ref(), (reading, version))
        }
    })?;
    args.run.show(|style| outlook.report(&scene, args.rollback, style));
    args.run.pass_unless_firmly(&outlook.obstacles, "the migration cannot start")?;
    outlook.fit.iter().try_for_each(|fit| args.run.pass(&fit.rehearsal))?;
    let Some(live) = live.filter(|_| !args.dry_run && !outlook.steps.is_empty()) else {
        return Ok(args.run.end_idle(outlook.steps));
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
    let nodes = live.objects();
    [&objects, &nodes].into_iter().for_each(|it| it.guard(workload.fence()));
    if Scene::find(objects.as_ref(), &scene.api.namespace, &args.from, to)?.journal != scene.journal {
        return Err(Failure::failed("another run has moved this migration on, so nothing was done; run it again"));
    }
    let journal = journal.unwrap_or_else(|| Journal::new(&args.from, to));
    let follower = Follower::start(args.run.output);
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
