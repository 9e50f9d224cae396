//! What `rotate` and the `apply` of an EKS Anywhere file share: the gate, the Leases and the run.

use remuda_capi::delegated::{Delegation, is_loss};
use remuda_engine::{Clock, Fence, Objects, ServerClock, drive};
use remuda_model::finding::Blocker;
use remuda_report::text;

use crate::args::RunArgs;
use crate::console;
use crate::exit::{Code, CommandError, Result};
use crate::progress::Reporter;

/// Refuses a blocked rollout. Nothing stops it once it has begun, so only `--accept` waives a loss.
pub(super) fn pass(run: &RunArgs, blockers: &[Blocker], what: &str) -> Result<()> {
    if blockers.iter().any(is_loss) {
        run.refuse_if_blocked(blockers, what)
    } else {
        run.refuse_unless_allowed(blockers, what)
    }
}

/// The same for blockers that have not been shown yet.
pub(crate) fn pass_again(run: &RunArgs, blockers: &[Blocker], what: &str) -> Result<()> {
    pass(run, blockers, what).inspect_err(|_| run.show(|style| text::blockers(blockers, style)))
}

/// Takes each Lease in the cluster of its objects, in order.
pub(super) fn leases<'a>(
    leases: impl IntoIterator<Item = (&'a dyn Objects, String)>,
) -> Result<Fence> {
    let fences = leases
        .into_iter()
        .map(|(objects, name)| Ok(objects.lease(&name, &mut console::lease_notice())?));
    Ok(Fence::all(fences.collect::<Result<_>>()?))
}

/// The refusal of work that is no longer what the user agreed to.
pub(super) fn outdated() -> CommandError {
    CommandError::failed(
        "the cluster changed after the plan was made, so nothing was done; run this again",
    )
}

pub(super) fn run(
    mut delegation: Delegation<'_>,
    objects: &dyn Objects,
    fence: Fence,
    args: &RunArgs,
) -> Code {
    let mut clock = ServerClock::new(objects, fence);
    Code::from(&drive::<dyn Clock>(
        &mut delegation,
        &mut clock,
        &mut Reporter::start(args.output),
    ))
}
