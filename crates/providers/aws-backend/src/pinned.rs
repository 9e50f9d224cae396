//! Whether a pinned image is still there. AWS withdraws its Windows images after four months.

use std::collections::BTreeMap;
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use remuda_model::cloud::Inventory;
use remuda_model::time::Time;
use remuda_provider::Fault;

use crate::asg::now;
use crate::look_up::image::Image;
use crate::session::Session;

const DAY: Duration = Duration::from_secs(24 * 3600);
/// A month before it goes.
const OLD_WINDOWS_DAYS: u64 = 90;
/// How long an answer is good for.
const FRESH: Duration = Duration::from_secs(600);

/// How an image stands.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Standing {
    Available,
    /// A public Windows image of this many days.
    Expiring(u64),
    Gone,
}

impl Standing {
    fn of(image: Option<&Image>, now: Time) -> Standing {
        let Some(image) = image else { return Standing::Gone };
        let published = image.created.filter(|it| image.is_windows && image.public_name.is_some() && *it < now);
        let days = published.map(|created| (now - created).as_secs() / DAY.as_secs());
        days.filter(|days| *days >= OLD_WINDOWS_DAYS).map_or(Standing::Available, Standing::Expiring)
    }

    /// What is wrong, if anything.
    pub fn sentence(self, image: &str) -> Option<String> {
        match self {
            Standing::Available => None,
            Standing::Expiring(days) => Some(format!(
                "Image {image} is {days} days old. AWS withdraws a Windows image after about 120, and no machine can launch then."
            )),
            Standing::Gone => {
                Some(format!("Image {image} has been withdrawn, so no machine can launch or be replaced."))
            }
        }
    }
}

/// The latest answers, by image.
#[derive(Default)]
pub struct Standings(Mutex<BTreeMap<String, (Instant, Standing)>>);

/// Asks EC2 how an image stands.
pub async fn read(session: &Session, id: &str) -> Result<Standing, Fault> {
    let standing = Standing::of(Image::find(&session.aws, id).await?.as_ref(), now());
    session.images.0.lock().unwrap_or_else(PoisonError::into_inner).insert(id.to_owned(), (Instant::now(), standing));
    Ok(standing)
}

/// Adds each image's trouble to the health of the groups that launch from it. EKS reports on its own groups.
pub async fn amend(session: &Session, inventory: &mut Inventory) {
    for group in &mut inventory.groups {
        let owned = group.owned.as_ref().filter(|it| it.backend != crate::eks::NAME && !it.pins.image.is_empty());
        let Some(id) = owned.map(|it| &it.pins.image) else { continue };
        let known = session.images.0.lock().unwrap_or_else(PoisonError::into_inner).get(id).copied();
        // It only informs, so a failure to read it is no error.
        let standing = match known.filter(|(at, _)| at.elapsed() < FRESH) {
            Some((_, standing)) => Some(standing),
            None => read(session, id).await.ok(),
        };
        group.health.extend(standing.and_then(|it| it.sentence(id)));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_public_windows_image_expires() {
        let standing = |is_windows, is_public: bool, days| {
            let mut image = Image::default();
            (image.is_windows, image.public_name, image.created) =
                (is_windows, is_public.then(String::new), Some(Time(0)));
            Standing::of(Some(&image), Time(0) + DAY * days)
        };
        assert_eq!([standing(true, true, 89), standing(true, true, 90)], [Standing::Available, Standing::Expiring(90)]);
        assert_eq!([standing(true, false, 200), standing(false, true, 200)], [Standing::Available; 2]);
        assert_eq!(Standing::of(None, Time(0)), Standing::Gone);
    }
}
