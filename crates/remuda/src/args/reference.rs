//! Keeps `docs/reference/commands.md` what the parser says.

use std::{env, fs};

use clap::{Arg, Command};

use super::help;

const PAGE: &str = concat!(
    env!("CARGO_MANIFEST_DIR"),
    "/../../docs/reference/commands.md"
);
const HEAD: &str = "<!-- Made from crates/remuda/src/args. To rewrite it: REMUDA_REWRITE=1 scripts/test reference -->

# Command reference

[Output](../reference/output.md) has the exit codes, the events and the environment.
";

/// The page under `docs/` that explains a command.
fn page_of(path: &str) -> Option<&'static str> {
    Some(match path {
        "check" => "reference/check.md",
        "drain" => "concepts.md#drain",
        "roll" => "reference/roll.md",
        "history" => "reference/gates.md#history-and-events",
        "release" => "providers/aws-adoption.md#release",
        "init" | "validate" | "render schema" => "reference/fleet-file.md",
        "import" => "providers/aws-adoption.md#import",
        "plan" => "concepts.md#plans",
        "apply" => "concepts.md#rollouts",
        "status" | "pause" | "resume" | "rollback" => "concepts.md#pause-resume-and-rollback",
        "snapshot" => "reference/snapshots.md",
        "rotate" => "providers/cluster-api.md#rotating-templates",
        "migrate" => "providers/cluster-api.md#migrating-to-machine-pools",
        "serve" => "operator.md",
        "certify" => "operator.md#tls",
        "render iam" => "reference/iam.md",
        "render hardware" => "providers/bare-metal.md#hardwarecsv",
        "render capi" => "providers/cluster-api.md#gitops",
        "render autoscaler" => "operator.md#cluster-autoscaler",
        "render operator" => "operator.md#installing",
        _ => return None,
    })
}

fn row(arg: &Arg) -> String {
    let value = arg
        .get_value_names()
        .and_then(<[_]>::first)
        .filter(|_| arg.get_action().takes_values());
    let long = arg.get_long().map(|long| match value {
        Some(value) if arg.is_require_equals_set() => format!("--{long}[={value}]"),
        Some(value) => format!("--{long} {value}"),
        None => format!("--{long}"),
    });
    let aliases = arg
        .get_visible_aliases()
        .into_iter()
        .flatten()
        .map(|alias| format!("--{alias}"));
    let name = long.or(value.map(ToString::to_string));
    let names = arg
        .get_short()
        .map(|short| format!("-{short}"))
        .into_iter()
        .chain(name)
        .chain(aliases);
    let quoted = |items: &mut dyn Iterator<Item = String>| {
        Vec::from_iter(items.map(|item| format!("`{item}`"))).join(", ")
    };

    let help = arg.get_help().unwrap().to_string();
    let (about, stated) = help.split_once(" [default: ").unwrap_or((&help, ""));
    let choices = arg
        .get_possible_values()
        .into_iter()
        .filter(|_| value.is_some() && !arg.is_hide_possible_values_set());
    let choices = quoted(&mut choices.map(|choice| choice.get_name().to_owned()));
    let choices = if choices.is_empty() {
        choices
    } else {
        format!(" Values: {choices}.")
    };
    let default = match arg.get_default_values() {
        _ if arg.is_required_set() => "required".to_owned(),
        [default] if value.is_some() => format!("`{}`", default.display()),
        _ => stated
            .trim_end_matches(']')
            .replace('$', "\\$")
            .replace('~', "\\~"),
    };
    let cells = [
        quoted(&mut { names }),
        default,
        format!("{about}.{choices}"),
    ];
    format!(
        "| {} |\n",
        cells.map(|cell| cell.replace('|', "\\|")).join(" | ")
    )
}

fn table<'a>(args: impl Iterator<Item = &'a Arg>) -> String {
    let is_shown =
        |arg: &&Arg| !arg.is_hide_set() && !["help", "version"].contains(&arg.get_id().as_str());
    let rows = String::from_iter(args.filter(is_shown).map(row));
    if rows.is_empty() {
        rows
    } else {
        format!("\n| Argument | Default | Meaning |\n|---|---|---|\n{rows}")
    }
}

fn section(path: &str, command: &Command) -> String {
    let about = command
        .get_long_about()
        .or(command.get_about())
        .unwrap()
        .to_string()
        .replace("\n\n", ". ");
    let aliases = String::from_iter(
        command
            .get_visible_aliases()
            .map(|alias| format!(" It is also called `{alias}`.")),
    );
    let more = page_of(path)
        .map(|page| format!(" [More](../{page})."))
        .unwrap_or_default();
    let flags = table(command.get_arguments().filter(|arg| !arg.is_global_set()));
    let about = about.trim_end_matches('.');
    let script = help::script(path, "remuda");
    format!("\n## {path}\n\n{about}.{aliases}{more}\n\n```sh\n{script}\n```\n{flags}")
}

#[test]
fn the_reference_is_current() {
    let commands = help::commands();
    let ((_, program), commands) = commands.split_first().unwrap();
    let links = commands
        .iter()
        .map(|(path, _)| format!("[`{path}`](#{})", path.replace(' ', "-")));
    let mut page = format!("{HEAD}\n{}\n", Vec::from_iter(links).join(",\n"));
    page += &format!(
        "\n## Flags of every command\n{}",
        table(program.get_arguments())
    );
    page.extend(
        commands
            .iter()
            .map(|(path, command)| section(path, command)),
    );
    if env::var_os("REMUDA_REWRITE").is_some() {
        fs::write(PAGE, &page).unwrap();
    }
    assert!(
        fs::read_to_string(PAGE).unwrap() == page,
        "run: REMUDA_REWRITE=1 scripts/test reference"
    );
}
