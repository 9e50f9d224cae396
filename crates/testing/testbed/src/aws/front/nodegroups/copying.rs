//! EKS's copying of each Auto Scaling group's size.

use crate::aws::front::Front;
use crate::poller::Poller;

impl Front {
    /// Keeps each active node group's `desiredSize` a moment behind its Auto Scaling group's, until the result is dropped.
    #[must_use]
    pub fn copy_desired_sizes(&self) -> impl Send + use<> {
        let shared = self.nodegroups.clone();
        Poller::start(move || {
            let eks = &mut *shared.lock().unwrap();
            for group in eks
                .groups
                .values_mut()
                .filter(|nodegroup| nodegroup.status() == "ACTIVE")
            {
                if let Ok(Some(real)) = eks.moto.try_group(&group.scaling.name) {
                    group.shown["scalingConfig"]["desiredSize"] = real.desired.into();
                }
            }
        })
    }
}
