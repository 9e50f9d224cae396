//! A Fleet file that may be edited while it is served.

use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::providers::PROVIDERS;
use remuda_model::fleet::Fleet;
use remuda_operator::Hub;
use remuda_operator::keeper::{Inbox, fleet_or_problem};

use crate::exit::Result;
use crate::files;

const READ_EVERY: Duration = Duration::from_millis(500);

/// A file's bytes, or why there are none.
type Contents = std::result::Result<Vec<u8>, String>;

pub struct FleetFile {
    path: PathBuf,
    /// From before the Fleet was read, so that no edit is missed. `None` for a pipe, which can be read only once.
    first: Option<Contents>,
}

fn contents(path: &Path) -> Contents {
    files::read(path).map(|(_, bytes)| bytes).map_err(|failure| failure.message)
}

impl FleetFile {
    pub fn read(path: &Path) -> Result<(FleetFile, Fleet)> {
        let first = (path != Path::new("-") && path.is_file()).then(|| contents(path));
        Ok((FleetFile { path: path.to_owned(), first }, files::fleet(path)?))
    }

    /// Posts each edit, until the server stops.
    pub fn follow(&self, name: &str, inbox: &Inbox, hub: &Hub) {
        let Some(mut posted) = self.first.clone() else { return };
        let (mut last_seen, mut revision) = (posted.clone(), 0);
        while !hub.is_stopping() {
            std::thread::sleep(READ_EVERY);
            let seen = contents(&self.path);
            // Half of a file can be a valid Fleet with fewer pools, so an edit counts once it has stood still.
            if seen == last_seen && seen != posted {
                (posted, revision) = (seen.clone(), revision + 1);
                inbox.post(revision, self.fleet(name, seen.clone()));
            }
            last_seen = seen;
        }
    }

    fn fleet(&self, name: &str, contents: Contents) -> std::result::Result<Fleet, String> {
        let fleet = fleet_or_problem(remuda_import::load(&PROVIDERS, &self.path.display().to_string(), &contents?))?;
        match fleet.name == name {
            true => Ok(fleet),
            false => Err(format!("the file now names Fleet {}; restore the name, or start again", fleet.name)),
        }
    }
}
