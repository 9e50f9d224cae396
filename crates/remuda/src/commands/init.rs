//! `init`.

use std::fs::{self, File};
use std::io::{ErrorKind, Write};
use std::path::Path;

use remuda_model::phrase::quote;

use crate::args::InitArgs;
use crate::console;
use crate::exit::{Code, CommandError, Result};

const STARTER: &str = include_str!("starter.yaml");

pub(super) fn init(args: &InitArgs) -> Result<Code> {
    if args.file == Path::new("-") {
        console::print(STARTER);
        return Ok(Code::Done);
    }
    let name = args.file.display().to_string();
    let mut file = File::create_new(&args.file).map_err(|error| match error.kind() {
        ErrorKind::AlreadyExists => CommandError::invalid(format!(
            "{name} exists, and is kept; name a new file with -f"
        )),
        _ => CommandError::invalid(format!("cannot create {name}: {error}")),
    })?;
    file.write_all(STARTER.as_bytes()).map_err(|error| {
        _ = fs::remove_file(&args.file);
        CommandError::failed(format!("cannot write {name}: {error}"))
    })?;
    console::tell(&format!(
        "Wrote {name}. Name your cluster in it, then run `remuda plan -f {}`.",
        quote(&name)
    ));
    Ok(Code::Done)
}
