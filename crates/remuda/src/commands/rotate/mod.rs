//! `rotate`.

pub(super) mod delegated;

use remuda_capi::json::{name, text as text_of, title};
use remuda_capi::rotate::{self, Change, Pruned, Rotation, Switch};
use remuda_engine::{Fence, Objects};
use remuda_model::accept::Acceptances;
use remuda_model::event::Step;
use remuda_model::finding::{BlockReason, Blocker};
use remuda_model::prerequisite::Prerequisite;
use remuda_model::state::ClusterState;
use remuda_planner::check::check;
use remuda_report::text::{self, Style};

use super::gate::SIMULATED;
use super::output::print_objects;
use crate::args::{ClusterArgs, DocumentFormat, Format, RotateArgs};
use crate::exit::{Code, Failure, Result};
use crate::follow::{Follower, Halt, failed};
use crate::{console, files, source};
use delegated::DELEGATED;

const BLOCKED: &str = "the rotation is blocked";

pub fn rotate(args: &RotateArgs, cluster: &ClusterArgs) -> Result<Code> {
    let manifests = files::manifests(&args.file)?;
    let renamed = rotate::rename(&manifests.objects).map_err(Failure::invalid)?;
    if args.print {
        renamed.warnings.iter().for_each(console::warn);
        match args.run.output {
            Format::Text => console::print(&manifests.rewrite(&renamed.objects)),
            Format::Json => print_objects(&renamed.objects, DocumentFormat::Json),
        }
        return Ok(Code::Done);
    }
    if renamed.templates.is_empty() {
        return Err(Failure::invalid("these manifests hold no machine or bootstrap template"));
    }
    let live = source::connect(cluster)?;
    let (objects, place) = source::management(cluster, live.as_deref())?;
    let mut rotation = console::busy("Comparing", || rotate::plan(objects.as_ref(), &renamed, &args.namespace))?;
    if rotation.switches.is_empty() {
        return Err(Failure::failed(format!(
            "nothing in {place} uses these templates; check the context and --namespace"
        )));
    }
    let has_changes = rotation.switches.iter().any(|it| !it.moves.is_empty());
    let blockers_of = |rotation: &Rotation| {
        let mut blockers = Vec::from_iter(rotation.obstacles.iter().filter_map(Prerequisite::blocker));
        let changed = Vec::from_iter(rotation.switches.iter().filter(|it| !it.moves.is_empty()));
        if !changed.is_empty() {
            let mut state = source::read(cluster, live.as_deref())?.state;
            state.live = false;
            blockers.extend(changed.into_iter().flat_map(|it| drain_blockers(it, &state, &args.accept.all())));
        }
        Ok::<_, Failure>(blockers)
    };
    let blockers = blockers_of(&rotation)?;
    rotation.notes.extend(has_changes.then(|| DELEGATED.to_owned()));
    args.run.show(|style| report(&rotation, &blockers, style));
    delegated::pass(&args.run, &blockers, BLOCKED)?;
    if args.dry_run {
        let planned = rotation.switches.iter().flat_map(|switch| {
            lines_of(switch).into_iter().map(|line| format!("{}: {}", title(&switch.owner), line.trim()))
        });
        return Ok(args.run.end_idle(planned));
    }
    if has_changes {
        args.run.ask(if live.is_some() { &place } else { SIMULATED }, "Roll these machines?")?;
    }

    // Time has passed, at the question and at the Lease. What is done must still be what was agreed to.
    let leases = rotation.leases().into_iter().map(|name| delegated::lease(objects.as_ref(), &name));
    objects.guard(Fence::all(leases.collect::<Result<_>>()?));
    let fresh = rotate::plan(objects.as_ref(), &renamed, &args.namespace)?;
    if !fresh.stays_within(&rotation) {
        return Err(delegated::outdated());
    }
    let blockers = if live.is_some() { blockers_of(&fresh)? } else { blockers };
    delegated::pass(&args.run, &blockers, BLOCKED)
        .inspect_err(|_| args.run.show(|it| text::blockers(&blockers, it)))?;
    let mut follower = Follower::start(args.run.output);
    let result = carry_out(objects.as_ref(), &fresh, args, &mut follower);
    Ok(follower.finish(result))
}

/// What would hang an owner's drains, or be lost in them. With a surge, room is no concern: a new node is there first.
fn drain_blockers(switch: &Switch, state: &ClusterState, accept: &Acceptances) -> Vec<Blocker> {
    let nodes = Vec::from_iter(switch.machines.iter().filter_map(|id| Some(state.node_of_machine(id)?.0)));
    let policy = delegated::policy(accept);
    let mut found: Vec<Blocker> = match switch.surge {
        0 => check(state, &nodes, false, &policy).nodes.into_iter().flat_map(|node| node.blockers).collect(),
        _ => remuda_planner::explain::standing_blockers(state, &nodes, &policy),
    };
    found.retain(|it| it.reason != BlockReason::PodReturns && !it.is_waited_for());
    found.extend(delegated::harms(state, &nodes, accept));
    found.extend(delegated::unseen(&title(&switch.owner), &switch.machines, state, accept));
    found
}

/// What changes for an owner.
fn lines_of(switch: &Switch) -> Vec<String> {
    let spell = |Change { field, from, to }: &Change| match (from, to) {
        (Some(from), Some(to)) => format!("  ~ {field}: {from} -> {to}"),
        (None, to) => format!("  + {field}: {}", to.as_deref().unwrap_or_default()),
        (Some(from), None) => format!("  - {field}: {from}"),
    };
    let moves = switch.moves.iter().flat_map(|it| {
        let head = format!("{} {} -> {}", text_of(&it.template["kind"]), it.from, name(&it.template));
        std::iter::once(head).chain(it.changes.iter().map(spell))
    });
    moves.chain(switch.version.iter().map(|it| spell(it).trim_start().to_owned())).collect()
}

fn report(rotation: &Rotation, blockers: &[Blocker], style: Style) -> String {
    let owners = rotation.switches.iter().map(|switch| {
        let mut lines = lines_of(switch);
        lines.extend(lines.is_empty().then(|| "No changes: its templates are the same, so nothing rolls.".to_owned()));
        text::lines(&title(&switch.owner), &lines, style)
    });
    let warnings = Vec::from_iter(rotation.obstacles.iter().filter_map(Prerequisite::warning));
    let rest = [text::warnings(&warnings, style), text::sentences("Notes", &rotation.notes, style)];
    text::joined(std::iter::once(text::blockers(blockers, style)).chain(owners).chain(rest))
}

/// One owner at a time, as they may share spare servers. A run that resumes waits for those that have begun.
fn carry_out(
    objects: &dyn Objects,
    rotation: &Rotation,
    args: &RotateArgs,
    follower: &mut Follower,
) -> std::result::Result<(), Halt> {
    for switch in &rotation.switches {
        if !switch.moves.is_empty() {
            rotate::start(objects, switch).map_err(failed)?;
            follower.step(Step::Switched, format!("Pointed {} at its new templates", title(&switch.owner)));
        }
        if !args.no_wait {
            let fix = "kubectl get machines.cluster.x-k8s.io -A  # the rollout goes on; run this again to keep waiting";
            follower.wait(args.timeout, fix, || rotate::unfinished(objects, &switch.owner))?;
        }
    }
    // Controllers have yet to act on a switch that was only just made.
    if args.no_wait && rotation.switches.iter().any(|it| !it.moves.is_empty()) {
        return Ok(());
    }
    for outcome in rotate::prune(objects, &rotation.templates).map_err(failed)? {
        match outcome {
            Pruned::Deleted(template) => follower.step(Step::Pruned, format!("Deleted {template}")),
            Pruned::Kept(template, holder) => {
                follower.step(Step::Kept, format!("Kept {template}, which {holder} refers to"))
            }
        }
    }
    Ok(())
}
