//! Whether a pool's OS takes its kubelet settings and bootstrap text, and whether they fit.

use crate::bootstrap::{BootstrapError, Part};
use crate::spec::OnAws;
use remuda_model::fleet::Pool;

use remuda_document::problem::{Diagnostic, Problems};
use remuda_document::shape::Item;

/// Checks the user data that `pool`, which was built from `fields`, would get.
pub(crate) fn check(fields: &Item, pool: &Pool, problems: &mut Problems) {
    if pool.machine.aws().launch_template.is_some() {
        return;
    }
    for BootstrapError { part, message, fix } in
        crate::bootstrap::check(&pool.machine, &pool.settings)
    {
        let culprit = match &part {
            Part::Before => fields.get("bootstrap.before"),
            Part::After => fields.get("bootstrap.after"),
            Part::Settings => fields.get("bootstrap.settings"),
            Part::Config(key) => fields
                .entries("kubelet.config")
                .find(|(name, _)| name == key)
                .map(|(_, item)| item),
            Part::Flags => fields.get("kubelet.flags"),
            Part::MaxPods => fields.get("maxPods"),
            Part::Size | Part::Registration => ["bootstrap", "kubelet", "taints"]
                .iter()
                .find_map(|field| fields.get(field)),
        };
        let place = culprit.unwrap_or(fields).key_place();
        if !problems.has_error_at(place.span) {
            problems.error(&place, Diagnostic::new(message, fix));
        }
    }
}
