//! A platform's own upgrade, in the words that every format uses.

use remuda_model::report::{PoolUpgrade, UpgradeOutcome};

use crate::summary::{Headline, Tone};
use crate::words::{count, duration, number};

pub(crate) fn tone(pool: &PoolUpgrade) -> Tone {
    match pool.outcome {
        UpgradeOutcome::Completes => Tone::Good,
        UpgradeOutcome::Unknown => Tone::Unsure,
        _ => Tone::Bad,
    }
}

pub(crate) fn verdict(pools: &[PoolUpgrade]) -> Headline {
    let worst = pools.iter().map(tone).min().unwrap_or(Tone::Good);
    let which = match (
        pools.iter().filter(|pool| tone(pool) == worst).count(),
        pools.len(),
    ) {
        (_, 1) => "the pool".to_owned(),
        (some, all) if some == all => format!("all {}", count(all, "pool")),
        (some, all) => format!("{} of {}", number(some), count(all, "pool")),
    };
    let (word, sentence) = match worst {
        Tone::Good => ("Completes", format!("the upgrade of {which} goes through.")),
        Tone::Unsure => (
            "Unknown",
            format!("remuda cannot tell whether the upgrade of {which} goes through."),
        ),
        Tone::Bad => (
            "Blocked",
            format!("the upgrade of {which} stops or does harm."),
        ),
    };
    Headline {
        tone: worst,
        word,
        sentence,
    }
}

/// What follows a pool's name, such as `(EKS, 3 nodes, surge 3): completes in about 9m`.
pub(crate) fn outcome(pool: &PoolUpgrade) -> String {
    let time = duration(pool.seconds);
    let end = match pool.outcome {
        UpgradeOutcome::Completes => format!("completes in about {time}"),
        UpgradeOutcome::Harms => format!("ends in about {time}, and does harm"),
        UpgradeOutcome::Unknown => format!("may complete in about {time}"),
        UpgradeOutcome::Fails => format!("fails after about {time}"),
        UpgradeOutcome::Forces => format!("forces pods out, and ends in about {time}"),
        UpgradeOutcome::Skips => "skips nodes for ever".to_owned(),
        UpgradeOutcome::Hangs => "never ends".to_owned(),
    };
    format!(
        "({}, {}, surge {}): {end}",
        pool.platform,
        count(pool.nodes, "node"),
        number(pool.surge)
    )
}
