//! Settings that AWS would refuse only once a run is under way. There is no I/O here.

use remuda_aws::spec::OnAws;
use remuda_model::cloud::Launch;
use remuda_model::fleet::Size;

use crate::facts::LaunchPlace;
use crate::finding::{About, Finding};
use crate::kind::BackendKind;
use crate::session::Session;
use crate::{asg, ec2};

pub(crate) fn check(session: &Session, launch: &Launch) -> Vec<Finding> {
    let kind = BackendKind::named(&launch.generation.spec.backend);
    let tags_fit = launch.spans.iter().try_for_each(|span| match kind {
        Some(BackendKind::Asg) => {
            asg::group_tags(session, launch, &LaunchPlace::of(launch, span)?).map(drop)
        }
        Some(BackendKind::Ec2) => {
            ec2::instance_tags(session, launch, &LaunchPlace::of(launch, span)?).map(drop)
        }
        _ => Ok(()),
    });
    let targets_fit = if kind == Some(BackendKind::Ec2) {
        ec2::check_settings(launch)
    } else {
        Ok(())
    };
    let refusals = [("its groups", tags_fit), ("target groups", targets_fit)].into_iter();
    let refusals =
        refusals.filter_map(|(subject, fit)| Some((subject, format!("The {}.", fit.err()?))));
    let base = on_demand_base(launch)
        .filter(|_| kind == Some(BackendKind::Asg))
        .map(|message| ("spot.onDemandBase", message));
    refusals
        .chain(base)
        .map(|(subject, message)| About::pool(&launch.pool, subject).blocks(message))
        .collect()
}

/// A range's maximum is shared between the groups, and AWS refuses a group's maximum below its base.
fn on_demand_base(launch: &Launch) -> Option<String> {
    let base = launch.generation.spec.aws().spot.as_ref()?.on_demand_base;
    let groups = launch.spans.len().max(1) as u32;
    let Size::Range { max, .. } = launch.settings.size else {
        return None;
    };
    (base > max / groups).then(|| {
        format!(
            "It is {base} in each zone, but a zone's share of size.max is {}, which AWS refuses. \
             Lower it, or raise size.max to {}.",
            max / groups,
            base.saturating_mul(groups)
        )
    })
}
