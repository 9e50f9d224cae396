//! `render iam`.

use remuda_aws::iam::cluster_api::{self, Party};
use remuda_aws::iam::{Access, policy};
use remuda_aws::spec::AwsCluster;

use crate::args::{Caller, IamArgs};
use crate::exit::{Code, CommandError, Result};
use crate::{console, files};

pub(super) fn render(args: &IamArgs) -> Result<Code> {
    let access = if args.read_only {
        Access::Read
    } else {
        Access::Write
    };
    match (args.file.is_empty(), args.caller) {
        (true, None | Some(Caller::Roll)) => {
            if args.group.is_empty() && !args.read_only {
                console::note(
                    "this is the policy of roll, for every group; --group narrows it, and -f names a Fleet",
                );
            }
            console::print_json(&remuda_aws::iam::roll::policy(
                &args.group,
                &args.target_group,
                access,
            ));
            return Ok(Code::Done);
        }
        (true, Some(_)) => return Err(CommandError::invalid("name the Fleet with -f")),
        (false, Some(Caller::Roll)) => {
            return Err(CommandError::invalid("roll needs no Fleet; leave -f out"));
        }
        (false, _) => {}
    }
    let fleets = args
        .file
        .iter()
        .map(|path| files::fleet(path))
        .collect::<Result<Vec<_>>>()?;
    let Some((name, aws)) = fleets
        .first()
        .and_then(|fleet| Some((&fleet.name, AwsCluster::of(fleet)?)))
    else {
        return Err(CommandError::invalid(
            "the Fleet has no `spec.aws`, so it needs no IAM policy",
        ));
    };
    if fleets
        .iter()
        .any(|fleet| fleet.name != *name || AwsCluster::of(fleet) != Some(aws))
    {
        return Err(CommandError::invalid(
            "the files must be versions of one Fleet, with the same name and `spec.aws`",
        ));
    }
    let pools: Vec<_> = fleets
        .iter()
        .flat_map(|fleet| fleet.pools.clone())
        .collect();

    let party = match (
        args.caller,
        fleets.iter().any(|fleet| fleet.cluster_api.is_some()),
    ) {
        (Some(Caller::Provider | Caller::Autoscaler), _) if args.read_only => {
            return Err(CommandError::invalid(
                "--read-only is for remuda's own policy",
            ));
        }
        (None | Some(Caller::Remuda), false) => {
            let policy = policy(name, aws, &pools, access);
            policy.notes.iter().for_each(console::note);
            console::print_json(&policy);
            return Ok(Code::Done);
        }
        (_, false) => {
            return Err(CommandError::invalid(
                "only a Fleet with `spec.clusterApi` has a policy for that",
            ));
        }
        (Some(Caller::Autoscaler), true) => Party::Autoscaler,
        (None | Some(Caller::Provider), true) if !args.read_only => Party::Provider,
        (_, true) => Party::Remuda(access),
    };
    if party == Party::Provider {
        console::note(
            "this adds to the Cluster API provider's policy; for the others, pass --for remuda or --for autoscaler",
        );
    }
    console::print_json(&cluster_api::policy(party, aws, &pools));
    Ok(Code::Done)
}
