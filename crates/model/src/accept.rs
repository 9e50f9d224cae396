//! `--accept` and `rollout.accept`: the findings that a user has agreed to, by name.

use std::fmt;
use std::str::FromStr;

use crate::finding::BlockReason;
use crate::phrase::{comment, quote};

/// The reasons that can be accepted, with their names.
const ACCEPTABLE: [(&str, BlockReason); 12] = [
    ("local-data", BlockReason::LocalData),
    ("running-job", BlockReason::RunningJob),
    ("do-not-evict", BlockReason::DoNotEvict),
    ("daemonset-lost", BlockReason::DaemonsetLost),
    ("settings-lost", BlockReason::SettingsLost),
    ("incomplete-input", BlockReason::IncompleteInput),
    ("budget-exhausted", BlockReason::BudgetExhausted),
    ("not-admitted", BlockReason::NotAdmitted),
    ("not-ready", BlockReason::NotReady),
    ("no-controller", BlockReason::NoController),
    ("operator-decides", BlockReason::OperatorDecides),
    ("quorum-lost", BlockReason::QuorumLost),
];

/// One kind of finding, or one object's: `REASON[=OBJECT]`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Acceptance {
    pub reason: BlockReason,
    pub object: Option<String>,
}

/// Why some text is not an [`Acceptance`].
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum AcceptanceError {
    #[error("write REASON or REASON=OBJECT, where the reason is one of {}", ACCEPTABLE.map(|(name, _)| name).join(", "))]
    UnknownReason,
    #[error("name an object after the =, or leave the = out to accept every finding of that kind")]
    NoObject,
}

impl FromStr for Acceptance {
    type Err = AcceptanceError;

    fn from_str(text: &str) -> Result<Acceptance, AcceptanceError> {
        let (name, object) = text
            .split_once('=')
            .map_or((text, None), |(name, object)| (name, Some(object.trim())));
        let known = ACCEPTABLE
            .into_iter()
            .find(|(known, _)| *known == name.trim());
        let (_, reason) = known.ok_or(AcceptanceError::UnknownReason)?;
        // An unset shell variable must not widen one object to all.
        if object == Some("") {
            return Err(AcceptanceError::NoObject);
        }
        Ok(Acceptance {
            reason,
            object: object.map(str::to_owned),
        })
    }
}

impl fmt::Display for Acceptance {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let known = ACCEPTABLE
            .into_iter()
            .find(|(_, reason)| *reason == self.reason);
        f.write_str(known.map_or("", |(name, _)| name))?;
        self.object
            .as_ref()
            .map_or(Ok(()), |object| write!(f, "={object}"))
    }
}

/// All that a user has accepted.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Acceptances(pub Vec<Acceptance>);

impl Acceptances {
    /// Whether a finding is accepted. `objects` gives the names that it goes by, such as its pod's and its workload's.
    pub fn cover<N>(&self, reason: BlockReason, objects: impl FnOnce() -> N) -> bool
    where
        N: IntoIterator<Item: AsRef<str>>,
    {
        let mut given = self
            .0
            .iter()
            .filter(|acceptance| acceptance.reason == reason)
            .map(|acceptance| acceptance.object.as_deref());
        if given.clone().next().is_none() {
            return false;
        }
        let names = Vec::from_iter(objects());
        given.any(|object| {
            object.is_none_or(|object| names.iter().any(|name| name.as_ref() == object))
        })
    }
}

/// The fix of a blocker that only the user can waive: the flag, and what it agrees to.
pub fn fix(reason: BlockReason, object: &str, consequence: &str) -> String {
    flag(reason, object) + &comment(consequence)
}

/// Such as `--accept local-data=pv-1`.
pub fn flag(reason: BlockReason, object: &str) -> String {
    format!(
        "--accept {}",
        quote(
            &Acceptance {
                reason,
                object: Some(object.to_owned())
            }
            .to_string()
        )
    )
}

impl Acceptances {
    /// Whether one of these objects is accepted by its own name, and not only along with all others.
    pub fn name_any(&self, reason: BlockReason, names: &[String]) -> bool {
        let is_named = |given: &Acceptance| {
            given
                .object
                .as_ref()
                .is_some_and(|name| names.contains(name))
        };
        self.0
            .iter()
            .any(|given| given.reason == reason && is_named(given))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn of(all: &[&str]) -> Acceptances {
        Acceptances(all.iter().map(|text| text.parse().unwrap()).collect())
    }

    #[test]
    fn each_name_is_that_of_its_reason_in_json() {
        for (name, reason) in ACCEPTABLE {
            assert_eq!(serde_json::to_value(reason).unwrap(), name);
            assert_eq!(name.parse::<Acceptance>().unwrap().to_string(), name);
        }
    }

    #[test]
    fn an_object_narrows_an_acceptance_to_itself() {
        let covers = |all: &[&str]| of(all).cover(BlockReason::LocalData, || ["pv-1", "shop/data"]);
        assert!(covers(&["local-data"]) && covers(&["local-data=pv-2", "local-data=shop/data"]));
        assert!(
            !covers(&[])
                && !covers(&["local-data=pv-2"])
                && !covers(&["running-job", "running-job=pv-1"])
        );
    }

    #[test]
    fn a_slip_accepts_nothing() {
        assert_eq!(
            "local-data=".parse::<Acceptance>(),
            Err(AcceptanceError::NoObject)
        );
        for text in ["", "all", "localdata", "unschedulable", "=pv-1"] {
            assert_eq!(
                text.parse::<Acceptance>(),
                Err(AcceptanceError::UnknownReason),
                "{text}"
            );
        }
    }
}
