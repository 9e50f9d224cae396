//! `validate`.

use crate::providers::PROVIDERS;
use remuda_document::problem::Severity;
use remuda_model::phrase::counted;
use remuda_tinkerbell::HardwareFile;
use serde_json::{Value, json};

use crate::args::{Format, ValidateArgs};
use crate::exit::{Code, Result};
use crate::{console, files};

/// What was found in a file of either kind.
struct Findings {
    /// The start of the verdict, if the file is valid.
    valid: Option<String>,
    severities: Vec<Severity>,
    problems: Value,
    rendered: String,
}

pub(crate) fn validate(args: &ValidateArgs) -> Result<Code> {
    let (name, bytes) = files::read(&args.file)?;
    let found = if HardwareFile::is_one(&name, &bytes) {
        of_hardware(&name, &bytes)
    } else {
        of_fleet(&name, &bytes)
    };
    let count = |severity, noun| {
        counted(
            found
                .severities
                .iter()
                .filter(|other| **other == severity)
                .count(),
            noun,
        )
    };
    match args.output {
        Format::Json => console::print_json(
            &json!({"valid": found.valid.is_some(), "problems": found.problems}),
        ),
        Format::Text => {
            let invalid = format!("The file is not valid: {}", count(Severity::Error, "error"));
            let verdict = found.valid.as_ref().unwrap_or(&invalid);
            console::print(&found.rendered);
            console::tell(&format!(
                "{verdict}, {}.",
                count(Severity::Warning, "warning")
            ));
        }
    }
    Ok(if found.valid.is_some() {
        Code::Done
    } else {
        Code::Invalid
    })
}

fn of_fleet(name: &str, bytes: &[u8]) -> Findings {
    let file = remuda_import::load(&PROVIDERS, name, bytes);
    Findings {
        valid: file.fleet.as_ref().map(|fleet| {
            format!(
                "Fleet {} is valid: {}",
                fleet.name,
                counted(fleet.pools.len(), "pool")
            )
        }),
        severities: file
            .problems
            .iter()
            .map(|problem| problem.severity)
            .collect(),
        problems: json!(file.problems),
        rendered: file.render(console::style().colour),
    }
}

fn of_hardware(name: &str, bytes: &[u8]) -> Findings {
    let file = HardwareFile::read(bytes);
    Findings {
        valid: file
            .count()
            .map(|count| format!("The file is valid: {}", counted(count, "server"))),
        severities: file
            .problems
            .iter()
            .map(|problem| problem.severity)
            .collect(),
        problems: json!(file.problems),
        rendered: file.render(name),
    }
}
