//! `validate`.

use remuda_config::{HardwareFile, Severity};
use remuda_core::explain::counted;

use crate::args::{Format, ValidateArgs};
use crate::exit::{Code, Result};
use crate::{console, files};

pub fn validate(args: &ValidateArgs) -> Result<Code> {
    let (name, bytes) = files::read(&args.file)?;
    if HardwareFile::is_one(&name, &bytes) {
        return Ok(super::hardware::validate(&name, &bytes, args.output));
    }
    let loaded = remuda_config::load(&name, &bytes);
    match args.output {
        Format::Json => {
            console::print_json(&serde_json::json!({"valid": loaded.fleet.is_some(), "problems": loaded.problems}))
        }
        Format::Text => {
            let warnings = counted(loaded.count(Severity::Warning), "warning");
            let verdict = match &loaded.fleet {
                Some(fleet) => {
                    format!("Fleet {} is valid: {}, {warnings}.", fleet.name, counted(fleet.pools.len(), "pool"))
                }
                None => {
                    format!("The file is not valid: {}, {warnings}.", counted(loaded.count(Severity::Error), "error"))
                }
            };
            console::print(&format!("{}{verdict}\n", loaded.render(console::style().colour)));
        }
    }
    Ok(if loaded.fleet.is_some() { Code::Done } else { Code::Invalid })
}
