//! The fields for gates, hooks and notices: their tables, and their way to the model's types and back.

use remuda_document::problem::Diagnostic;
use remuda_document::shape::Shape::{Record, Refused, Text};
use remuda_document::shape::{Field, Item, Shape, TextFormat};
use remuda_document::writer::Writer;
use remuda_model::checks::{Action, Checks, HookStage, UrlSource, UrlSourceError};
use remuda_model::time::parse_duration;

/// A mistake in one is not quoted, as it may hold a secret.
pub(super) const URL: TextFormat = TextFormat::new("env:SLACK_WEBHOOK", |text| {
    let refuse = |why: UrlSourceError| {
        Diagnostic::new(
            "this is not a URL, nor says where to find one",
            why.to_string(),
        )
    };
    text.parse::<UrlSource>().map(drop).map_err(refuse)
});
const STAGE: TextFormat = TextFormat::one_of("stage", &HookStage::NAMES);
const QUERY: TextFormat = TextFormat::new("ALERTS{alertstate=\"firing\"}", |_| Ok(()));

const NO_COMMAND: Field =
    Field::new("command", Refused(no_command), "Not allowed.").known_as(&["exec", "run", "script"]);

fn no_command() -> Diagnostic {
    Diagnostic::new(
        "a file never runs a command",
        "use `url`, or pass --hook or --gate to apply",
    )
}

pub(super) const HOOK: Shape = Record(&[&[
    Field::new("stage", Text(&STAGE), "When it is called.").required(),
    Field::new("url", Text(&URL), "It gets a POST in JSON, and must answer with 2xx. A URL, `env:VARIABLE` or `secret:NAMESPACE/NAME/KEY`.").required(),
    NO_COMMAND,
]]);

pub(super) const GATE: Shape = Record(&[&[
    Field::new(
        "url",
        Text(&URL),
        "It passes while a GET gets 2xx. A URL, `env:VARIABLE` or `secret:NAMESPACE/NAME/KEY`.",
    ),
    Field::new(
        "query",
        Text(&QUERY),
        "PromQL, in place of `url`. It passes while it returns nothing.",
    )
    .known_as(&["promql", "expr"]),
    Field::new(
        "prometheus",
        Text(&URL),
        "Where to send `query`, written like `url`.",
    ),
    NO_COMMAND,
]]);

fn url(item: &Item, field: &str) -> Option<UrlSource> {
    item.text(field)?.parse().ok()
}

/// `None` unless it has a `url` alone, or a `query` and its `prometheus`.
pub(crate) fn gate(item: &Item) -> Option<Action> {
    match (
        url(item, "url"),
        item.string("query"),
        url(item, "prometheus"),
    ) {
        (Some(url), None, None) => Some(Action::Http(url)),
        (None, Some(promql), Some(prometheus)) if !promql.trim().is_empty() => {
            Some(Action::Query { promql, prometheus })
        }
        _ => None,
    }
}

pub(super) fn read(rollout: &Item) -> Checks {
    let usual = Checks::default();
    let duration = |name| rollout.text(name).and_then(parse_duration);
    let hook = |item: &Item| {
        Some((
            HookStage::named(item.text("stage")?)?,
            Action::Http(url(item, "url")?),
        ))
    };
    Checks {
        gates: rollout.list("gates").iter().filter_map(gate).collect(),
        gate_timeout: duration("gateTimeout").unwrap_or(usual.gate_timeout),
        hooks: rollout.list("hooks").iter().filter_map(hook).collect(),
        hook_timeout: duration("hookTimeout").unwrap_or(usual.hook_timeout),
        pause_after_canary: rollout.flag("pauseAfterCanary") == Some(true),
    }
}

pub(super) fn write(checks: &Checks, out: &mut Writer) {
    let entry = |stage: Option<HookStage>, action: &Action| {
        let mut out = Writer::default();
        out.put("stage", stage.map(HookStage::name));
        let field = match action {
            Action::Query { promql, .. } => {
                out.put("query", promql);
                "prometheus"
            }
            _ => "url",
        };
        out.put(field, action.url().map(UrlSource::as_written));
        out
    };
    out.put_list("gates", checks.gates.iter().map(|gate| entry(None, gate)));
    out.put_list(
        "hooks",
        checks
            .hooks
            .iter()
            .map(|(stage, hook)| entry(Some(*stage), hook)),
    );
}
