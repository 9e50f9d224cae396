//! `completions` and `man`: the command line, described to other programs.

use std::path::Path;
use std::{fs, io};

use clap::Command;
use clap_complete::Shell;
use clap_mangen::Man;
use clap_mangen::roff::{Roff, roman};
use remuda_model::phrase::counted;

use crate::args::help;
use crate::exit::{Code, CommandError, Result};
use crate::{console, files};

pub(crate) fn completions(shell: Shell) -> Code {
    // The generator would panic on a closed pipe.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut help::bare(), "remuda", &mut script);
    console::print(&String::from_utf8_lossy(&script));
    Code::Done
}

pub(crate) fn man(folder: &Path) -> Result<Code> {
    fs::create_dir_all(folder).map_err(|error| {
        CommandError::invalid(format!(
            "cannot make the folder {}: {error}",
            folder.display()
        ))
    })?;
    let commands = help::commands();
    for (path, command) in &commands {
        let man = page(command);
        files::write(&folder.join(man.get_filename()), |out| {
            man.render(out).and_then(|()| write_rest(path, out))
        })?;
    }
    console::tell(&format!(
        "Wrote {} to {}.",
        counted(commands.len(), "page"),
        folder.display()
    ));
    Ok(Code::Done)
}

fn page(command: &Command) -> Man {
    Man::new(command.clone())
        .source(concat!("remuda ", env!("CARGO_PKG_VERSION")))
        .manual("remuda manual")
}

/// As part of the help, the examples would be run together into one paragraph.
fn write_rest(path: &str, out: &mut dyn io::Write) -> io::Result<()> {
    let mut roff = Roff::new();
    roff.control("SH", ["EXAMPLES"]).control("nf", []);
    for line in help::script(path, "remuda").lines() {
        roff.text([roman(line)]);
    }
    roff.control("fi", [])
        .control("SH", ["EXIT STATUS"])
        .text([roman(help::EXIT_CODES)]);
    roff.to_writer(out)
}
