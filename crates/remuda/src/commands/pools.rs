//! The names that `--pool` takes.

use std::collections::BTreeSet;

use remuda_model::fleet::Fleet;
use remuda_model::ids::PoolName;
use remuda_model::record::Record;

use crate::exit::{CommandError, Result};

/// Refuses a name that is neither in the file nor on record.
pub(crate) fn check_known(
    named: &[PoolName],
    file: Option<&Fleet>,
    record: Option<&Record>,
) -> Result<()> {
    let written = file
        .into_iter()
        .flat_map(|fleet| &fleet.pools)
        .map(|pool| &pool.name);
    let known = BTreeSet::from_iter(
        written
            .chain(record.into_iter().flat_map(|record| record.pools.keys()))
            .map(PoolName::as_str),
    );
    let Some(name) = named.iter().find(|name| !known.contains(name.as_str())) else {
        return Ok(());
    };
    let all = match Vec::from_iter(known.iter().copied().take(20)).join(", ") {
        names if names.is_empty() => "it has no pools".to_owned(),
        names => format!("pass --pool once for each that you want, such as {names}"),
    };
    Err(CommandError::invalid(format!(
        "the Fleet has no pool named `{name}`; {}",
        remuda_objects::spelling::suggest(name, known, all)
    )))
}
