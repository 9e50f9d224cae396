//! The names of pools, generations, groups and machines, and sets of zones. Each is stored as plain text.

use std::borrow::Borrow;
use std::collections::BTreeSet;
use std::fmt;
use std::ops::Deref;

use serde::{Deserialize, Serialize};

macro_rules! compare_as_text {
    ($($left:ty, $right:ty);*) => {$(
        impl PartialEq<$right> for $left {
            fn eq(&self, other: &$right) -> bool {
                self[..] == other[..]
            }
        }
    )*};
}

macro_rules! text_types {
    ($($(#[$doc:meta])* $name:ident),* $(,)?) => {$(
        $(#[$doc])*
        #[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        pub struct $name(String);

        impl $name {
            pub fn as_str(&self) -> &str {
                &self.0
            }
        }

        impl Deref for $name {
            type Target = str;

            fn deref(&self) -> &str {
                &self.0
            }
        }

        impl Borrow<str> for $name {
            fn borrow(&self) -> &str {
                &self.0
            }
        }

        impl AsRef<str> for $name {
            fn as_ref(&self) -> &str {
                &self.0
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.0.fmt(formatter)
            }
        }

        impl From<String> for $name {
            fn from(text: String) -> $name {
                $name(text)
            }
        }

        impl From<&str> for $name {
            fn from(text: &str) -> $name {
                $name(text.to_owned())
            }
        }

        impl From<&$name> for String {
            fn from(name: &$name) -> String {
                name.0.clone()
            }
        }

        // Each compares with text from outside, but never with one of the others.
        compare_as_text!($name, &$name; $name, str; $name, &str; &str, $name; $name, String);
    )*};
}

text_types! {
    /// A pool of a Fleet.
    PoolName,
    /// The hashes of a generation's spec and of its pins.
    GenerationName,
    /// A group, as its backend lists it.
    GroupId,
    /// A machine: see [`machine_id`](crate::api::machine_id).
    MachineId,
    /// The zones that one group launches in, also called its span. For one zone, the text is that zone's name.
    ZoneSet,
}

/// The one zone of a pool whose machines have none.
pub const NO_ZONE: &str = "default";

/// Every cloud allows this in a tag, and none has it in a zone's name.
const ZONE_SEPARATOR: &str = "+";

impl ZoneSet {
    pub fn of<'a>(zones: impl IntoIterator<Item = &'a String>) -> ZoneSet {
        let zones: BTreeSet<&str> = zones.into_iter().map(String::as_str).collect();
        ZoneSet(Vec::from_iter(zones).join(ZONE_SEPARATOR))
    }

    pub fn zones(&self) -> impl Iterator<Item = &str> + Clone {
        self.0.split(ZONE_SEPARATOR)
    }

    /// The zones that a cloud has: none for a pool whose machines have none.
    pub fn real_zones(&self) -> impl Iterator<Item = &str> {
        self.zones()
            .filter(|zone| !zone.is_empty() && *zone != NO_ZONE)
    }

    pub fn has(&self, zone: &str) -> bool {
        self.0 == zone || self.0.len() > zone.len() && self.zones().any(|own| own == zone)
    }
}

#[cfg(test)]
mod tests {
    use super::{NO_ZONE, ZoneSet};

    #[test]
    fn a_set_of_zones_has_one_text_and_holds_whole_names_only() {
        let set = ZoneSet::of(&["b-10".to_owned(), "a".to_owned(), "a".to_owned()]);
        assert_eq!(serde_json::json!(set), "a+b-10");
        assert!(set.has("a") && set.has("b-10") && !set.has("b-1"));
        assert_eq!(ZoneSet::from(NO_ZONE).real_zones().count(), 0);
    }
}
