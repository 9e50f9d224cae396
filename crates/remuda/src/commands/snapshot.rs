//! `snapshot`.

use std::path::Path;

use crate::args::ClusterArgs;
use crate::exit::{Code, Result};
use crate::{console, source};

pub(super) fn snapshot(cluster: &ClusterArgs) -> Result<Code> {
    let reading = source::read(cluster, source::connect(cluster)?.as_deref())?;
    reading.notes.iter().for_each(console::note);
    reading.write(cluster.save.as_deref().unwrap_or(Path::new("-")))?;
    Ok(Code::Done)
}
