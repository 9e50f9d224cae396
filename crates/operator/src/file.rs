//! A Fleet file that may be edited while it is served.

use std::path::{Path, PathBuf};
use std::thread;
use std::time::Duration;

use remuda_config::Loaded;
use remuda_model::fleet::Fleet;

use crate::SharedState;
use crate::reconciler::{FleetSite, Inbox, fleet_or_problem, reconcile};

const READ_EVERY: Duration = Duration::from_millis(500);

/// A file's bytes, or why there are none.
type Contents = Result<Vec<u8>, String>;

pub struct FleetFile {
    path: PathBuf,
    read: fn(&Path) -> Contents,
    load: fn(&str, &[u8]) -> Loaded,
    /// `None` for a pipe, which can be read only once.
    first: Option<Contents>,
}

impl FleetFile {
    /// Comes before the Fleet is read, so that no edit is missed.
    pub fn watch(
        path: &Path,
        read: fn(&Path) -> Contents,
        load: fn(&str, &[u8]) -> Loaded,
    ) -> FleetFile {
        let first = (path != Path::new("-") && path.is_file()).then(|| read(path));
        FleetFile {
            path: path.to_owned(),
            read,
            load,
            first,
        }
    }

    /// Reconciles the file's Fleet until the server stops. Only the Fleet's Lease keeps two such servers apart.
    pub fn serve(&self, fleet: Fleet, site: &mut dyn FleetSite, shared: &SharedState) {
        let name = fleet.name.clone();
        let inbox = Inbox::new(0, fleet, false);
        shared.set_leading(true);
        shared.run_beside(
            || self.follow(&name, &inbox, shared),
            || reconcile(&name, site, &inbox, shared),
        );
    }

    /// Posts each edit.
    fn follow(&self, name: &str, inbox: &Inbox, shared: &SharedState) {
        let Some(mut posted) = self.first.clone() else {
            return;
        };
        let mut last_seen = posted.clone();
        let mut revision = 0;
        while !shared.is_stopping() {
            thread::sleep(READ_EVERY);
            let seen = (self.read)(&self.path);
            // Half of a file can be a valid Fleet with fewer pools, so an edit counts once it has stood still.
            if seen == last_seen && seen != posted {
                posted.clone_from(&seen);
                revision += 1;
                inbox.post(revision, self.fleet(name, seen.clone()));
            }
            last_seen = seen;
        }
    }

    fn fleet(&self, name: &str, contents: Contents) -> Result<Fleet, String> {
        let fleet = fleet_or_problem((self.load)(&self.path.display().to_string(), &contents?))?;
        match fleet.name == name {
            true => Ok(fleet),
            false => Err(format!(
                "the file now names Fleet {}; restore the name, or start again",
                fleet.name
            )),
        }
    }
}
