//! The files that commands read and write.

use std::io::{self, Read};
use std::path::Path;

use remuda_config::{HardwareFile, Loaded, Manifests, Severity};
use remuda_core::fleet::Fleet;

use crate::console;
use crate::exit::{Failure, Result};

/// A file's name for messages, and its bytes. `-` is standard input.
pub fn read(path: &Path) -> Result<(String, Vec<u8>)> {
    let (name, bytes) = if path == Path::new("-") {
        let mut bytes = Vec::new();
        ("standard input".to_owned(), io::stdin().read_to_end(&mut bytes).map(|_| bytes))
    } else {
        (path.display().to_string(), std::fs::read(path))
    };
    bytes.map(|bytes| (name.clone(), bytes)).map_err(|error| Failure::invalid(format!("cannot read {name}: {error}")))
}

/// Reads a file that is to be YAML. A hardware.csv is turned away unparsed, as an error would show its passwords.
pub fn read_yaml(path: &Path) -> Result<(String, Vec<u8>)> {
    let (name, bytes) = read(path)?;
    if HardwareFile::is_one(&name, &bytes) {
        let uses =
            "`render hardware` turns it into objects, and `plan --snapshot FILE --hardware FILE` rehearses with it";
        return Err(Failure::invalid(format!("{name} lists servers; {uses}")));
    }
    Ok((name, bytes))
}

/// Reads a Fleet file that must be valid, and shows its problems.
pub fn fleet(path: &Path) -> Result<Fleet> {
    fleet_and_file(path).map(|(fleet, _)| fleet)
}

/// The same, with the file that it came from.
pub fn fleet_and_file(path: &Path) -> Result<(Fleet, Loaded)> {
    let mut loaded = read_yaml(path).map(|(name, bytes)| remuda_config::load(&name, &bytes))?;
    console::aside(&loaded.render(console::side_style().colour));
    let errors = loaded.count(Severity::Error);
    let plural = if errors == 1 { "" } else { "s" };
    let invalid = || Failure::invalid(format!("the file has {errors} error{plural}; nothing was changed"));
    Ok((loaded.fleet.take().ok_or_else(invalid)?, loaded))
}

/// Reads Kubernetes manifests.
pub fn manifests(path: &Path) -> Result<Manifests> {
    let (name, bytes) = read_yaml(path)?;
    Manifests::read(&name, &bytes).map_err(|problems| {
        problems.iter().for_each(|problem| console::error(problem));
        Failure::invalid(format!("cannot read {name}; nothing was changed"))
    })
}

/// Writes a file whole or not at all, so that it may be the very snapshot that was read. `-` is standard output.
pub fn write(path: &Path, contents: impl FnOnce(&mut dyn io::Write) -> io::Result<()>) -> Result<()> {
    let written = if path == Path::new("-") {
        contents(&mut io::stdout().lock())
            .or_else(|error| if error.kind() == io::ErrorKind::BrokenPipe { Ok(()) } else { Err(error) })
    } else if path.metadata().is_ok_and(|found| !found.is_file()) {
        std::fs::File::create(path).and_then(|mut device| contents(&mut device))
    } else {
        let target = path.canonicalize().unwrap_or_else(|_| path.to_owned());
        tempfile::NamedTempFile::new_in(folder_of(&target)).and_then(|mut file| {
            contents(file.as_file_mut())?;
            file.persist(&target).map(drop).map_err(|error| error.error)
        })
    };
    written.map_err(|error| Failure::failed(format!("cannot write {}: {error}", path.display())))
}

/// Refuses a path that [`write`] is sure to fail on, before any work is done.
pub fn check_writable(path: &Path) -> Result<()> {
    match (path.is_dir(), folder_of(path).is_dir()) {
        (true, _) => Err(Failure::invalid(format!("cannot write {}: it is a folder", path.display()))),
        (_, false) => Err(Failure::invalid(format!("cannot write {}: its folder does not exist", path.display()))),
        _ => Ok(()),
    }
}

fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}
