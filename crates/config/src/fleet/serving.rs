//! The fields for running unattended: their tables, and their way to the model's types.

use std::time::Duration;

use remuda_model::amount::Amount;
use remuda_model::fleet::{Autoscaler, Autoscaling, Operator, Repair, Upkeep, WEEKDAYS, Window};
use remuda_model::time::parse_duration;

use remuda_document::formats::{DEADLINE, SHARE};
use remuda_document::problem::Diagnostic;
use remuda_document::rule::expect;
use remuda_document::shape::Shape::{Count, Either, Flag, List, Map, Record, Text};
use remuda_document::shape::{Field, Item, TextFormat};
use remuda_objects::spelling::suggest;

pub(super) const AUTOSCALER: &[Field] = &[
    Field::new(
        "expanders",
        List(&Text(&EXPANDER)),
        "How it chooses a pool. Default: `least-waste`, after `priority` if a pool has one.",
    )
    .known_as(&["expander"]),
    Field::new(
        "options",
        Map(&OPTION, &OPTION_VALUE),
        "Its other flags, without the dashes.",
    )
    .known_as(&["extraArgs", "args", "flags"]),
];

pub(super) const OPERATOR: &[Field] = &[
    Field::new(
        "prune",
        Flag,
        "Whether a pool that leaves the Fleet is drained and deleted. Default: false.",
    ),
    Field::new(
        "deleteMachines",
        Flag,
        "Whether deleting the resource deletes its pools too. Default: false.",
    )
    .known_as(&["deletionPolicy"]),
    Field::new(
        "requireApproval",
        Flag,
        "Whether a change starts only with its plan's digest in `approvedDigest`. Default: false.",
    ),
    Field::new(
        "approvedDigest",
        Text(&DIGEST),
        "The digest of the plan that is approved, as `plan` and the Fleet's status show it.",
    ),
];

pub(crate) const AUTOSCALING: &[Field] = &[
    Field::new(
        "groupPerZone",
        Flag,
        "Whether each zone is a node group, as zonal volumes need. Default: false.",
    ),
    Field::new(
        "priority",
        Count(1, 1_000_000),
        "Of the pools that would fit a pod, the autoscaler grows the one with the highest.",
    ),
];

pub(crate) const UPKEEP: &[Field] = &[
    Field::new(
        "windows",
        List(&Record(&[WINDOW])),
        "When `serve` may disrupt pods. Default: always.",
    )
    .known_as(&["maintenanceWindows", "window"]),
    Field::new(
        "repair",
        Either(&Flag, &Record(&[REPAIR])),
        "Whether nodes that stay unready are replaced. Default: false.",
    ),
    Field::new(
        "maxNodeAge",
        Text(&AGE),
        "Nodes older than this, such as `720h`, are replaced.",
    )
    .known_as(&["maxAge", "expireAfter", "maxInstanceLifetime"]),
];

const WINDOW: &[Field] = &[
    Field::new(
        "start",
        Text(&CLOCK),
        "When it opens, on the 24-hour clock.",
    )
    .required(),
    Field::new("duration", Text(&LENGTH), "How long it stays open.").required(),
    Field::new(
        "days",
        List(&Text(&DAY)),
        "The days on which it opens. Default: all.",
    ),
    Field::new(
        "timeZone",
        Text(&TIME_ZONE),
        "An IANA time zone. Default: UTC.",
    )
    .known_as(&["tz", "zone"]),
];

const REPAIR: &[Field] = &[
    Field::new(
        "after",
        Text(&DEADLINE),
        "How long a node must have been unready. Default: 15m.",
    ),
    Field::new(
        "maxUnready",
        Text(&SHARE),
        "With more unready nodes than this, none is replaced. Default: 20%.",
    )
    .known_as(&["maxUnhealthy"]),
];

const EXPANDERS: [&str; 7] = [
    "least-waste",
    "priority",
    "price",
    "most-pods",
    "least-nodes",
    "random",
    "grpc",
];
/// The flags that connect an autoscaler to its provider and keep it apart from others.
const OWN_OPTIONS: [&str; 5] = [
    "cloud-provider",
    "cloud-config",
    "namespace",
    "leader-elect-resource-name",
    "status-config-map-name",
];
const HOUR: Duration = Duration::from_secs(3600);

pub(crate) const HOURLY_PRICE: TextFormat =
    TextFormat::new("0.192", price).types(&["string", "number"]);
const DIGEST: TextFormat = TextFormat::new("3f2a9c81d4e0", |_| Ok(()));
const EXPANDER: TextFormat = TextFormat::one_of("expander", &EXPANDERS);
const OPTION: TextFormat = TextFormat::new("scale-down-unneeded-time", option);
const OPTION_VALUE: TextFormat =
    TextFormat::new("5m", |_| Ok(())).types(&["string", "number", "boolean"]);
const DAY: TextFormat = TextFormat::new("Sat", day);
const CLOCK: TextFormat = TextFormat::new("02:00", clock);
const LENGTH: TextFormat = TextFormat::new("4h", length);
const TIME_ZONE: TextFormat = TextFormat::new("Europe/Berlin", time_zone);
const AGE: TextFormat = TextFormat::new("720h", age);

fn price(text: &str) -> Result<(), Diagnostic> {
    let holds = text
        .parse::<f64>()
        .is_ok_and(|price| (0.0..1e9).contains(&price));
    expect(
        holds,
        text,
        "a price",
        "write a number with no currency, like `0.192`",
    )
}

fn option(text: &str) -> Result<(), Diagnostic> {
    let is_name = text.starts_with(|c: char| c.is_ascii_lowercase())
        && text
            .chars()
            .all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || "-_".contains(c));
    expect(
        is_name,
        text,
        "a flag's name",
        "write it without the dashes, as in `scale-down-unneeded-time: 5m`",
    )?;
    expect(
        text != "expander",
        text,
        "an option here",
        "use `expanders`",
    )?;
    expect(
        !OWN_OPTIONS.contains(&text),
        text,
        "yours to set",
        "remove it; `render autoscaler` sets it",
    )
}

/// `Sat`, `sat` and `Saturday` are one day.
fn day_of(text: &str) -> Option<usize> {
    let names = [
        "monday",
        "tuesday",
        "wednesday",
        "thursday",
        "friday",
        "saturday",
        "sunday",
    ];
    names
        .iter()
        .position(|name| text.len() >= 3 && name.starts_with(&text.to_ascii_lowercase()))
}

fn day(text: &str) -> Result<(), Diagnostic> {
    expect(
        day_of(text).is_some(),
        text,
        "a day",
        &format!("list each of {}", WEEKDAYS.join(", ")),
    )
}

fn clock_of(text: &str) -> Option<(u8, u8)> {
    let (hour, minute) = text
        .split_once(':')
        .filter(|(_, minute)| minute.len() == 2)?;
    Some((hour.parse().ok()?, minute.parse().ok()?))
        .filter(|(hour, minute)| *hour < 24 && *minute < 60)
}

fn clock(text: &str) -> Result<(), Diagnostic> {
    expect(
        clock_of(text).is_some(),
        text,
        "a time of day",
        "write it in quotes, from `\"00:00\"` to `\"23:59\"`",
    )
}

fn length(text: &str) -> Result<(), Diagnostic> {
    let holds = parse_duration(text).is_some_and(|span| (HOUR / 60..=HOUR * 168).contains(&span));
    expect(
        holds,
        text,
        "a window's length",
        "write one from `1m` to `168h`, like `4h`",
    )
}

fn time_zone(text: &str) -> Result<(), Diagnostic> {
    let zones = jiff::tz::db();
    if zones.get(text).is_ok() {
        return Ok(());
    }
    let known: Vec<String> = zones.available().map(|name| name.to_string()).collect();
    let usual = "write an IANA name, like `Europe/Berlin` or `UTC`".to_owned();
    expect(
        false,
        text,
        "a time zone",
        &suggest(text, known.iter().map(String::as_str), usual),
    )
}

fn age(text: &str) -> Result<(), Diagnostic> {
    let days = text
        .strip_suffix('d')
        .and_then(|days| days.parse::<u16>().ok())
        .filter(|days| *days > 0);
    let fix = days.map_or("write `1h` or more, like `720h`".to_owned(), |days| {
        format!("write `{}h`", u32::from(days) * 24)
    });
    expect(
        parse_duration(text).is_some_and(|span| span >= HOUR),
        text,
        "a node's greatest age",
        &fix,
    )
}

pub(super) fn autoscaler(root: &Item) -> Autoscaler {
    let expanders = root
        .texts("spec.autoscaler.expanders")
        .map(|(name, _)| name.to_owned())
        .collect();
    Autoscaler {
        expanders,
        options: root.pairs("spec.autoscaler.options"),
    }
}

pub(super) fn operator(root: &Item) -> Operator {
    let is_on = |path| root.flag(path) == Some(true);
    Operator {
        prune: is_on("spec.operator.prune"),
        delete_machines: is_on("spec.operator.deleteMachines"),
        require_approval: is_on("spec.operator.requireApproval"),
        approved_digest: root
            .text("spec.operator.approvedDigest")
            .map(|digest| digest.trim().to_owned()),
    }
}

pub(super) fn autoscaling(pool: &Item) -> Autoscaling {
    let group_per_zone = pool.flag("autoscaling.groupPerZone") == Some(true);
    Autoscaling {
        group_per_zone,
        priority: pool.count("autoscaling.priority"),
    }
}

pub(super) fn upkeep(pool: &Item) -> Upkeep {
    let repair = pool
        .get("upkeep.repair")
        .filter(|_| pool.flag("upkeep.repair") != Some(false));
    let usual = Repair::default();
    Upkeep {
        windows: pool
            .list("upkeep.windows")
            .iter()
            .filter_map(window)
            .collect(),
        repair: repair.map(|repair| Repair {
            after: repair
                .text("after")
                .and_then(parse_duration)
                .unwrap_or(usual.after),
            max_unready: repair
                .text("maxUnready")
                .and_then(Amount::parse)
                .unwrap_or(usual.max_unready),
        }),
        max_node_age: pool.text("upkeep.maxNodeAge").and_then(parse_duration),
    }
}

fn window(fields: &Item) -> Option<Window> {
    Some(Window {
        days: fields
            .texts("days")
            .filter_map(|(name, _)| day_of(name))
            .collect(),
        start: clock_of(fields.text("start")?)?,
        duration: parse_duration(fields.text("duration")?)?,
        time_zone: fields.text("timeZone").unwrap_or("UTC").to_owned(),
    })
}
