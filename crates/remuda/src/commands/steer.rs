//! `pause`, `resume` and `rollback`. They write a Fleet's record, and need no Lease.

use std::io::{IsTerminal, stdin};

use crate::providers::PROVIDERS;
use remuda_model::fleet::Fleet;
use remuda_model::generation::Generation;
use remuda_model::phrase::counted;
use remuda_model::record::Record;
use remuda_model::roll::ROLL;
use remuda_model::state::ClusterState;
use remuda_planner::steer::{Reversal, roll_back};
use remuda_report::text;

use super::gate::SIMULATED;
use super::pools;
use crate::args::{ClusterArgs, Format, RollbackArgs, SteerArgs, WhichFleet};
use crate::exit::{Code, CommandError, Result};
use crate::source::{Live, Reading};
use crate::{console, files, source};

impl WhichFleet {
    /// The file, if one was named.
    pub(crate) fn load(&self) -> Result<Option<Fleet>> {
        self.file.as_deref().map(files::fleet).transpose()
    }

    /// The name given, or else that of the cluster's only Fleet. It fails if that one's record is unreadable.
    pub(crate) fn name(&self, file: Option<&Fleet>, state: &ClusterState) -> Result<String> {
        let all = state
            .records
            .keys()
            .chain(state.unreadable_records.keys())
            .map(String::as_str);
        let (rolls, known): (Vec<&str>, Vec<&str>) = all.partition(|name| *name == ROLL);
        let name = match (file, &self.fleet, &known[..]) {
            _ if self.roll && rolls.is_empty() => Err(CommandError::failed(
                "no roll has been run on this cluster; check the context",
            )),
            (None, None, _) if self.roll || known.is_empty() && !rolls.is_empty() => {
                Ok(ROLL.to_owned())
            }
            (None, None, _) if remuda_planner::roll::unfinished(state).is_some() => {
                Err(CommandError::invalid(format!(
                    "this cluster has an unfinished roll beside Fleet {}; choose with --roll or --fleet",
                    known.join(", ")
                )))
            }
            (Some(fleet), _, _) => Ok(fleet.name.clone()),
            (_, Some(name), _) if known.contains(&name.as_str()) => Ok(name.clone()),
            (_, Some(name), _) => Err(never_applied(name)),
            (_, _, [only]) => Ok((*only).to_owned()),
            (_, _, []) => Err(CommandError::failed(
                "no Fleet has been applied to this cluster; check the context",
            )),
            _ => Err(CommandError::invalid(format!(
                "this cluster has the Fleets {}; choose one with --fleet",
                known.join(", ")
            ))),
        }?;
        state
            .unreadable_records
            .get(&name)
            .map_or(Ok(name), |record| Err(CommandError::failed(record)))
    }
}

fn never_applied(name: &str) -> CommandError {
    CommandError::failed(format!(
        "Fleet {name} has not been applied to this cluster; check the name and the context"
    ))
}

pub(super) fn set_paused(args: &SteerArgs, cluster: &ClusterArgs, paused: bool) -> Result<Code> {
    RecordEditor::open(args, cluster)?.steer(args, cluster, |record| {
        if record.fleet == ROLL {
            record.open_roll().ok_or_else(|| {
                CommandError::failed("the last roll is over, so there is none to steer")
            })?;
            record.paused = paused;
            return Ok(format!(
                "The roll is {}.",
                if paused { "paused" } else { "no longer paused" }
            ));
        }
        record.paused = paused;
        Ok(format!(
            "Fleet {} is {}.",
            record.fleet,
            if paused { "paused" } else { "no longer paused" }
        ))
    })
}

pub(super) fn rollback(args: &RollbackArgs, cluster: &ClusterArgs) -> Result<Code> {
    let editor = RecordEditor::open(&args.steer, cluster)?;
    if editor.name == ROLL {
        return Err(CommandError::invalid(
            "a roll has no earlier generation; stop it, then run `remuda roll --abort`",
        ));
    }
    let state = &editor.reading.state;
    let now = editor.reading.now;
    let reverse = |record: &mut Record| {
        pools::check_known(&args.pool, None, Some(record))?;
        let pools = roll_back(record, &args.pool, now).map_err(CommandError::failed)?;
        Ok::<_, CommandError>(Vec::from_iter(
            pools.iter().map(|pool| Reversal::of(pool, record)),
        ))
    };
    let shown = reverse(
        &mut state
            .records
            .get(&editor.name)
            .cloned()
            .ok_or_else(|| never_applied(&editor.name))?,
    )?;
    let report = |style| {
        let pool = |reversal: &Reversal| {
            text::lines(
                &format!("Pool {}", reversal.pool),
                &lines_of(reversal, &editor.name, state),
                style,
            )
        };
        text::joined(shown.iter().map(pool)) + "\n"
    };
    match args.steer.output {
        Format::Text => console::print(&report(console::style())),
        Format::Json => console::aside(&report(console::side_style())),
    }
    if !args.yes && stdin().is_terminal() {
        let place = editor
            .live
            .as_ref()
            .map_or(SIMULATED.to_owned(), |live| live.description());
        console::say(&format!("Target: {place}"));
        console::confirm("Roll back?")?;
    }
    editor.steer(&args.steer, cluster, |record| {
        if reverse(record)? != shown {
            return Err(CommandError::failed(
                "the Fleet has changed since it was read, so nothing was done; run this again",
            ));
        }
        let target = |Reversal { pool, to, .. }: &Reversal| match to {
            Some(generation) => format!(
                "Pool {pool} will roll back to generation {}.",
                generation.name
            ),
            None => format!("Pool {pool} will keep the nodes that it was taking over from."),
        };
        Ok(Vec::from_iter(shown.iter().map(target)).join(" "))
    })
}

/// What a rollback does to a pool.
fn lines_of(reversal: &Reversal, fleet: &str, state: &ClusterState) -> Vec<String> {
    let spell = |generation: &Option<Generation>| {
        let Some(generation) = generation else {
            return "the nodes that it was taking over from".to_owned();
        };
        let parts = [
            format!("generation {}", generation.name),
            generation.description(),
        ];
        Vec::from_iter(parts.into_iter().filter(|part| !part.is_empty())).join(", ")
    };
    let fields = reversal.fields(&PROVIDERS);
    let nodes = counted(reversal.nodes_to_replace(fleet, state), "node");
    let mut lines = vec![
        format!("From {}", spell(&reversal.from)),
        format!("To {}", spell(&reversal.to)),
    ];
    lines.extend((!fields.is_empty()).then(|| format!("They differ in {}.", fields.join(", "))));
    lines.push(match reversal.to {
        Some(_) => format!("That replaces {nodes}."),
        None => format!("That removes up to {nodes}."),
    });
    lines
}

/// A Fleet that is about to be steered, and its cluster as it was read.
struct RecordEditor {
    name: String,
    file: Option<Fleet>,
    live: Option<Box<dyn Live>>,
    reading: Reading,
}

impl RecordEditor {
    fn open(args: &SteerArgs, cluster: &ClusterArgs) -> Result<RecordEditor> {
        let file = args.which.load()?;
        let live = source::connect(cluster)?;
        let reading = source::read(cluster, live.as_deref())?;
        Ok(RecordEditor {
            name: args.which.name(file.as_ref(), &reading.state)?,
            file,
            live,
            reading,
        })
    }

    /// Changes the Fleet's record, and says what `change` did and who will act on it.
    fn steer(
        self,
        args: &SteerArgs,
        cluster: &ClusterArgs,
        change: impl Fn(&mut Record) -> Result<String>,
    ) -> Result<Code> {
        let RecordEditor {
            name,
            file,
            live,
            mut reading,
        } = self;
        let mut done = String::new();
        let mut edit = |stored: Option<Record>| {
            let mut record = stored.ok_or_else(|| never_applied(&name))?;
            done = change(&mut record)?;
            Ok(record)
        };
        let record = match &live {
            Some(live) => live.edit_record(&name, &mut edit)?,
            None => edit(reading.state.records.remove(&name))?,
        };
        reading.state.records.insert(name.clone(), record);
        reading.save(cluster)?;

        let status = remuda_planner::status::status(
            &name,
            file.as_ref(),
            &reading.state,
            live.and_then(|live| live.writer(&name)),
        );
        let next = match (&status.writer, status.paused) {
            (Some(writer), _) => format!("The rollout that {writer} is running will do so."),
            (None, true) => "Nothing is applied until `remuda resume`.".to_owned(),
            (None, false) if name == ROLL => {
                "No run is under way; the same `remuda roll` does what is left.".to_owned()
            }
            (None, false) => "No run is under way; `remuda apply` does what is left.".to_owned(),
        };
        match args.output {
            Format::Text => [done, next]
                .iter()
                .for_each(|sentence| console::tell(sentence)),
            Format::Json => console::print_json(&status),
        }
        Ok(Code::Done)
    }
}
