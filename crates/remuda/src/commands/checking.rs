//! Gates, hooks, notices and `--skip-blocked`, from the command line to a run.

use remuda_calls::{CallRunner, Notifier, Urls, listed, read_secret};
use remuda_engine::Description;
use remuda_model::checks::{Action, Checks, HookStage, UrlSource};
use remuda_model::finding::Blocker;
use remuda_model::fleet::{Confidential, DrainPolicy};
use remuda_model::phrase::counted;
use remuda_model::roll::ROLL;
use remuda_planner::decide::Task;
use remuda_report::text::{self, Style};
use remuda_sim::RehearsedCommands;

use crate::args::{CheckingArgs, Format};
use crate::console;
use crate::exit::{CommandError, Result};
use crate::progress::Reporter;
use crate::source::Live;

fn url(flag: &str, text: &str) -> Result<UrlSource> {
    text.parse()
        .map_err(|why| CommandError::invalid(format!("{flag} is not a URL; {why}")))
}

/// An unset shell variable must not become a command that always succeeds.
pub(super) fn command(flag: &str, text: &str) -> Result<Confidential> {
    match text.trim().is_empty() {
        true => Err(CommandError::invalid(format!(
            "{flag} has no command; give it one"
        ))),
        false => Ok(Confidential::new(text)),
    }
}

impl CheckingArgs {
    /// Adds the flags to what a policy has from a file.
    pub(crate) fn add_to(&self, policy: &mut DrainPolicy) -> Result<()> {
        policy.skips_blocked = self.skip_blocked;
        let Checks {
            gates,
            gate_timeout,
            hooks,
            hook_timeout,
            ..
        } = &mut policy.checks;
        for text in &self.gate {
            gates.push(Action::Command(command("--gate", text)?));
        }
        for promql in &self.gate_query {
            if promql.trim().is_empty() {
                return Err(CommandError::invalid(
                    "--gate-query has no query; give it one",
                ));
            }
            let prometheus = url(
                "--prometheus",
                self.prometheus.as_deref().unwrap_or_default(),
            )?;
            gates.push(Action::Query {
                promql: promql.clone(),
                prometheus,
            });
        }
        for hook in &self.hook {
            let parts = hook
                .split_once('=')
                .and_then(|(stage, text)| Some((HookStage::named(stage.trim())?, text)));
            let (stage, text) = parts.ok_or_else(|| {
                CommandError::invalid(format!(
                    "--hook needs STAGE=COMMAND, where the stage is one of {}",
                    HookStage::NAMES.join(", ")
                ))
            })?;
            hooks.push((stage, Action::Command(command("--hook", text)?)));
        }
        *gate_timeout = self.gate_timeout.unwrap_or(*gate_timeout);
        *hook_timeout = self.hook_timeout.unwrap_or(*hook_timeout);
        Ok(())
    }

    pub(crate) fn notify(&self) -> Result<Vec<UrlSource>> {
        self.notify
            .iter()
            .map(|text| url("--notify", text))
            .collect()
    }
}

/// A run's calls, with their URLs looked up.
pub(super) struct Calls {
    pub listed: Vec<String>,
    notify: Vec<UrlSource>,
    fleet: Option<String>,
    /// With the cluster's name. `None` on a snapshot, where nothing is called.
    real: Option<(Urls, String)>,
}

impl Calls {
    pub(super) fn of(
        task: &Task,
        notify: Vec<UrlSource>,
        live: Option<&dyn Live>,
    ) -> Result<Calls> {
        if let Task::Apply(intent) = task
            && let Some(why) = intent
                .goals
                .iter()
                .find_map(|goal| goal.pool.unkept_checks())
        {
            return Err(CommandError::invalid(why));
        }
        let policies = task.policies();
        let checks = || policies.iter().map(|policy| &policy.checks);
        let look_up = |live: &dyn Live| {
            let mut urls = Urls::default();
            let mut add = |source| {
                urls.add(source, |namespace, name, key| {
                    read_secret(live.objects().as_ref(), namespace, name, key)
                })
            };
            checks()
                .flat_map(Checks::actions)
                .filter_map(Action::url)
                .try_for_each(&mut add)
                .map_err(CommandError::invalid)?;
            notify
                .iter()
                .filter_map(|source| add(source).err())
                .for_each(|fault| console::warn(format!("no notices are sent: {fault}")));
            Ok::<_, CommandError>((urls, live.context().to_owned()))
        };
        Ok(Calls {
            listed: listed(checks(), &notify),
            real: live.map(look_up).transpose()?,
            fleet: task
                .fleet()
                .filter(|fleet| *fleet != ROLL)
                .map(str::to_owned),
            notify,
        })
    }

    /// Starts to report a run, and sends its first notice.
    pub(super) fn reporter(self, format: Format, description: Description) -> Reporter {
        let reporter = Reporter::start(format);
        let Some((urls, cluster)) = self.real else {
            return reporter.with(description, Box::new(RehearsedCommands::default()), None);
        };
        let notifier = Notifier::start(
            &self.notify,
            &urls,
            format!("{} on {cluster}", description.what),
            console::warn,
        );
        reporter.with(
            description,
            Box::new(CallRunner::new(urls, self.fleet)),
            Some(notifier),
        )
    }
}

/// Rehearses a task. With `--skip-blocked` it passes over the nodes that are blocked, until the rest get through.
pub(super) fn rehearse_skipping<R>(
    task: &mut Task,
    rehearse: impl Fn(&Task) -> R,
    blockers: fn(&R) -> &[Blocker],
) -> R {
    let skips = task.policies().iter().any(|policy| policy.skips_blocked);
    console::busy("Rehearsing", || {
        loop {
            let rehearsal = rehearse(task);
            if !skips || task.skip(blockers(&rehearsal)).is_empty() {
                return rehearsal;
            }
        }
    })
}

/// Takes the nodes that a task passes over out of a plan's lists.
pub(super) fn leave_out_skipped(task: &Task, plan: &mut remuda_model::report::Plan) {
    for pool in &mut plan.pools {
        let count = pool.removes.len();
        pool.removes
            .retain(|name| !task.policies().iter().any(|policy| policy.skips(name)));
        pool.launches = pool
            .launches
            .saturating_sub((count - pool.removes.len()) as u32);
    }
}

/// The nodes that a task passes over, and why. Empty if there are none.
pub(super) fn skipped(task: &Task, style: Style) -> String {
    let mut nodes = Vec::from_iter(
        task.skipped()
            .iter()
            .filter_map(|blocker| Some((blocker.node.as_ref()?, &blocker.message))),
    );
    nodes.sort();
    nodes.dedup_by_key(|(node, _)| *node);
    let lines = Vec::from_iter(
        nodes
            .iter()
            .map(|(node, message)| format!("{node}: {message}")),
    );
    if lines.is_empty() {
        String::new()
    } else {
        text::sentences(
            &format!("Skips {}", counted(lines.len(), "node")),
            &lines,
            style,
        )
    }
}
