//! Whether a pinned image is still there. AWS withdraws its Windows images after four months.

use std::time::{Duration, Instant};

use remuda_model::cloud::Inventory;
use remuda_model::time::Time;
use remuda_provider::Fault;

use crate::cache::ImageStatus;
use crate::clock::now;
use crate::image::Ami;
use crate::kind::BackendKind;
use crate::session::Session;

const DAY: Duration = Duration::from_secs(24 * 3600);
/// A month before it goes.
const OLD_WINDOWS_DAYS: u64 = 90;
/// How long an answer is good for.
const FRESH: Duration = Duration::from_secs(600);

impl ImageStatus {
    fn of(image: Option<&Ami>, now: Time) -> ImageStatus {
        let Some(image) = image else {
            return ImageStatus::Gone;
        };
        let published = image
            .created
            .filter(|time| image.is_windows && image.public_name.is_some() && *time < now);
        let days = published.map(|created| (now - created).as_secs() / DAY.as_secs());
        days.filter(|days| *days >= OLD_WINDOWS_DAYS)
            .map_or(ImageStatus::Available, ImageStatus::Expiring)
    }

    /// What is wrong, if anything.
    pub(crate) fn sentence(self, image: &str) -> Option<String> {
        match self {
            ImageStatus::Available => None,
            ImageStatus::Expiring(days) => Some(format!(
                "Image {image} is {days} days old. AWS withdraws a Windows image after about 120, and no machine can launch then."
            )),
            ImageStatus::Gone => Some(format!(
                "Image {image} has been withdrawn, so no machine can launch or be replaced."
            )),
        }
    }
}

/// Asks EC2 for the status of an image.
pub(crate) async fn read(session: &Session, id: &str) -> Result<ImageStatus, Fault> {
    let status = ImageStatus::of(Ami::find(&session.aws, id).await?.as_ref(), now());
    session
        .images
        .lock()
        .insert(id.to_owned(), (Instant::now(), status));
    Ok(status)
}

/// Adds each image's trouble to the health of the groups that launch from it. EKS reports on its own groups.
pub(crate) async fn amend(session: &Session, inventory: &mut Inventory) {
    for group in &mut inventory.groups {
        let owned = group.owned.as_ref().filter(|owned| {
            owned.backend != BackendKind::Eks.name() && !owned.pins.image.is_empty()
        });
        let Some(id) = owned.map(|owned| &owned.pins.image) else {
            continue;
        };
        let known = session.images.lock().get(id).copied();
        // It only informs, so a failure to read it is no error.
        let status = match known.filter(|(at, _)| at.elapsed() < FRESH) {
            Some((_, status)) => Some(status),
            None => read(session, id).await.ok(),
        };
        group
            .health
            .extend(status.and_then(|status| status.sentence(id)));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_public_windows_image_expires() {
        let status = |is_windows, is_public: bool, days| {
            let mut image = Ami::default();
            image.is_windows = is_windows;
            image.public_name = is_public.then(String::new);
            image.created = Some(Time(0));
            ImageStatus::of(Some(&image), Time(0) + DAY * days)
        };
        assert_eq!(
            [status(true, true, 89), status(true, true, 90)],
            [ImageStatus::Available, ImageStatus::Expiring(90)]
        );
        assert_eq!(
            [status(true, false, 200), status(false, true, 200)],
            [ImageStatus::Available; 2]
        );
        assert_eq!(ImageStatus::of(None, Time(0)), ImageStatus::Gone);
    }
}
