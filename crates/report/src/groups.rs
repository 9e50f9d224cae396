//! A plan's groups, in the words that every format uses.

use remuda_model::report::{GroupAction, GroupPlan};

/// Such as `Deletes group legacy in eu-west-1a`. `name` marks up what the cloud or the user wrote.
pub(crate) fn heading(group: &GroupPlan, name: impl Fn(&str) -> String) -> String {
    let verb = match group.action {
        GroupAction::Adopt => "Adopts",
        GroupAction::Create => "Creates",
        GroupAction::Shrink => "Shrinks",
        GroupAction::Delete => "Deletes",
    };
    let which = match (&group.name, &group.generation) {
        (Some(own), _) => format!("group {}", name(own)),
        (None, Some(generation)) => format!("a group of generation {}", name(generation)),
        (None, None) => "a group".to_owned(),
    };
    let zones = Vec::from_iter(group.zones.iter().map(|zone| name(zone))).join(", ");
    let place = if zones.is_empty() {
        zones
    } else {
        format!(" in {zones}")
    };
    format!(
        "{verb} {which}{place}{}",
        if group.changes.is_empty() { "." } else { ":" }
    )
}

/// What follows a generation's name: its image and version, in brackets.
pub(crate) fn described(description: &str) -> String {
    if description.is_empty() {
        String::new()
    } else {
        format!(" ({description})")
    }
}
