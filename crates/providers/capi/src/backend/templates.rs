//! Machine templates that leave out a field for which their provider has a harmful default.
//!
//! A template is immutable, and a group that is pointed at another rolls. One of the same name rolls nothing, so such a
//! template is deleted and made again.

use std::sync::Arc;

use remuda_engine::{Admission, Fault};
use remuda_model::cloud::Launch;
use remuda_model::ids::ZoneSet;
use remuda_model::prerequisite::{Prerequisite, Remedy};
use serde_json::Value;

use super::{CapiBackend, is_pool};
use crate::json::{annotation, follow, kind_of, name, remove, title};
use crate::kinds::{METAL_TEMPLATE, RefRole};
use crate::render::Sizes;
use crate::{keys, naming};

const BOOT_OPTIONS: &str = "bootOptions";

/// Each such field, and what its absence does.
const FIELDS: [(&str, &str); 2] = [
    (BOOT_OPTIONS, "No server would be switched on with it."),
    (
        "sshKeyName",
        "Its machines would get a key pair that the Fleet does not name.",
    ),
];

/// Such a field that `wanted` has and `stored` lacks.
pub(super) fn lack(stored: &Value, wanted: &Value) -> Option<(&'static str, &'static str)> {
    let has = |template: &Value, field: &str| {
        let value = &template["spec"]["template"]["spec"][field];
        value.is_string() || value["bootMode"].is_string()
    };
    FIELDS
        .into_iter()
        .find(|(field, _)| has(wanted, field) && !has(stored, field))
}

impl CapiBackend {
    /// An object as this provider takes it. Before v0.6 Tinkerbell's has no boot options, and switches servers on unasked.
    pub(super) fn fit_for_provider(&self, mut object: Value) -> Result<Value, Fault> {
        if kind_of(&object) == METAL_TEMPLATE
            && matches!(self.objects.admission(&object, None)?, Admission::Refused(why) if why.contains(BOOT_OPTIONS))
        {
            object["spec"]["template"]["spec"]
                .as_object_mut()
                .map(|fields| fields.remove(BOOT_OPTIONS));
        }
        Ok(object)
    }

    /// The templates that a launch's groups should have, each with what is wrong with the present one.
    fn templates_due(&self, launch: &Launch) -> Result<Vec<(Value, &'static str)>, Fault> {
        let mut due: Vec<(Value, &str)> = Vec::new();
        for owner in self
            .current_groups(launch)
            .filter(|current_group| !is_pool(current_group))
        {
            let reference = RefRole::Infrastructure.of(owner);
            let span = &ZoneSet::from(annotation(owner, keys::ZONE).unwrap_or_default());
            let mut wanted = self
                .parts(
                    launch,
                    span,
                    Sizes {
                        replicas: None,
                        min: 0,
                        max: 1,
                    },
                )
                .infrastructure;
            wanted["metadata"]["name"] = reference["name"].clone();
            if due.iter().any(|(object, _)| name(object) == name(&wanted)) {
                continue;
            }
            let Some(stored) = follow(self.objects.as_ref(), owner, reference)? else {
                due.push((self.fit_for_provider(wanted)?, "It is missing."));
                continue;
            };
            let Some((field, harm)) = lack(&stored, &wanted) else {
                continue;
            };
            let value = wanted["spec"]["template"]["spec"][field].take();
            wanted["spec"] = stored["spec"].clone();
            let machine = wanted
                .pointer_mut("/spec/template/spec")
                .and_then(Value::as_object_mut);
            machine.map(|machine| machine.insert(field.to_owned(), value));
            let wanted = self.fit_for_provider(wanted)?;
            due.extend(lack(&stored, &wanted).map(|_| (wanted, harm)));
        }
        Ok(due)
    }

    pub(super) fn check_templates(&self, launch: &Launch) -> Result<Vec<Prerequisite>, Fault> {
        let offer = |(template, harm): &(Value, &str)| {
            let message = format!("{harm} It is made again, and no machine is replaced.");
            Prerequisite {
                remedy: Remedy::Fixes,
                pool: None,
                subject: title(template),
                message,
                fix: None,
            }
        };
        Ok(self.templates_due(launch)?.iter().map(offer).collect())
    }

    pub(super) fn fix_templates(&self, launches: &[Arc<Launch>]) -> Result<Vec<String>, Fault> {
        let mut done = Vec::new();
        for launch in launches {
            done.extend(self.fix_templates_of(launch)?);
        }
        Ok(done)
    }

    pub(super) fn fix_templates_of(&self, launch: &Launch) -> Result<Vec<String>, Fault> {
        let make_again = |(wanted, _): &(Value, &str)| {
            // What could not be made again is not deleted.
            let mut probe = wanted.clone();
            probe["metadata"]["name"] = naming::hashed(name(wanted), wanted).into();
            self.objects.try_apply(&probe)?;
            remove(self.objects.as_ref(), wanted)?;
            self.objects.apply(wanted)?;
            Ok(format!("made {} again", title(wanted)))
        };
        self.templates_due(launch)?.iter().map(make_again).collect()
    }
}
