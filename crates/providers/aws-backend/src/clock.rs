//! This computer's time, and how far AWS's replies may lag behind a write.

use std::time::{Duration, SystemTime};

use remuda_model::time::Time;

/// The time by this computer's clock.
pub(crate) fn now() -> Time {
    Time(0) + SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()
}

/// After this long, AWS is believed even if it still does not show a write.
pub(crate) const LONGEST_LAG: Duration = Duration::from_secs(60);
