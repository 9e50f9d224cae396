//! `history`.

use remuda_model::history::PastRun;
use remuda_report::text;
use serde_json::json;

use crate::args::{ClusterArgs, Format, HistoryArgs};
use crate::exit::{Code, Result};
use crate::{console, source};

pub(super) fn history(args: &HistoryArgs, cluster: &ClusterArgs) -> Result<Code> {
    let live = source::connect(cluster)?;
    let reading = source::read(cluster, live.as_deref())?;
    reading.notes.iter().for_each(console::note);
    let is_running = |run: &PastRun| {
        let holder = || {
            live.as_ref().and_then(|live| {
                run.fleet
                    .as_ref()
                    .map_or_else(|| live.drainer(), |fleet| live.writer(fleet))
            })
        };
        run.outcome.is_none() && holder().as_ref() == Some(&run.who)
    };
    let runs = reading
        .state
        .timings
        .iter()
        .flat_map(|timings| &timings.runs)
        .rev();
    let runs = Vec::from_iter(runs.map(|run| (run, source::spelled(run.started), is_running(run))));
    match args.output {
        Format::Text => console::print(&text::history(&runs, console::style())),
        Format::Json => {
            let entry = |(run, _, is_running): &(&PastRun, String, bool)| {
                let mut entry = json!(run);
                entry["started"] = jiff::Timestamp::from_millisecond(run.started.0)
                    .unwrap_or_default()
                    .to_string()
                    .into();
                if run.outcome.is_none() {
                    entry["outcome"] = if *is_running { "running" } else { "killed" }.into();
                }
                entry
            };
            console::print_json(&json!({"runs": Vec::from_iter(runs.iter().map(entry))}));
        }
    }
    reading.save(cluster)?;
    Ok(Code::Done)
}
