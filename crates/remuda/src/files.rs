//! The files that commands read and write.

use std::io::{self, Read};
use std::path::Path;

use remuda_config::{Loaded, Manifests, Severity};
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

/// Reads a Fleet file, valid or not.
pub fn load(path: &Path) -> Result<Loaded> {
    read(path).map(|(name, bytes)| remuda_config::load(&name, &bytes))
}

/// Reads a Fleet file that must be valid, and shows its problems.
pub fn fleet(path: &Path) -> Result<Fleet> {
    let loaded = load(path)?;
    console::aside(&loaded.render(console::side_style().colour));
    let errors = loaded.count(Severity::Error);
    let plural = if errors == 1 { "" } else { "s" };
    loaded.fleet.ok_or_else(|| Failure::invalid(format!("the file has {errors} error{plural}; nothing was changed")))
}

/// Reads Kubernetes manifests.
pub fn manifests(path: &Path) -> Result<Manifests> {
    let (name, bytes) = read(path)?;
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
