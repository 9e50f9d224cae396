//! `render iam`.

use remuda_iam::{Access, policy};

use crate::args::IamArgs;
use crate::exit::{Code, Failure, Result};
use crate::{console, files};

pub fn render(args: &IamArgs) -> Result<Code> {
    let fleets = args.file.iter().map(|path| files::fleet(path)).collect::<Result<Vec<_>>>()?;
    let Some((name, aws)) = fleets.first().and_then(|fleet| Some((&fleet.name, fleet.aws.as_ref()?))) else {
        return Err(Failure::invalid("the Fleet has no `spec.aws`, so it needs no IAM policy"));
    };
    if fleets.iter().any(|fleet| fleet.name != *name || fleet.aws.as_ref() != Some(aws)) {
        return Err(Failure::invalid("the files must be versions of one Fleet, with the same name and `spec.aws`"));
    }
    let pools: Vec<_> = fleets.iter().flat_map(|fleet| fleet.pools.clone()).collect();
    let policy = policy(name, aws, &pools, if args.read_only { Access::Read } else { Access::Write });
    policy.notes.iter().for_each(|note| console::say(&format!("note: {note}")));
    console::print_json(&policy);
    Ok(Code::Done)
}
