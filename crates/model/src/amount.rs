//! A count, or a percentage of a total.

use std::fmt;

use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// What Kubernetes calls an int-or-string: `3` or `25%`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Amount {
    Count(u32),
    Percent(u32),
}

impl Amount {
    /// Reads `3` or `25%`.
    pub fn parse(text: &str) -> Option<Amount> {
        match text.strip_suffix('%') {
            Some(percent) => percent.parse().ok().map(Amount::Percent),
            None => text.parse().ok().map(Amount::Count),
        }
    }

    /// The amount out of `total`, with a fraction rounded up.
    pub fn rounded_up(self, total: u32) -> u32 {
        self.scaled(total, 99)
    }

    /// The amount out of `total`, with a fraction rounded down.
    pub fn rounded_down(self, total: u32) -> u32 {
        self.scaled(total, 0)
    }

    fn scaled(self, total: u32, bias: u64) -> u32 {
        match self {
            Amount::Count(count) => count,
            Amount::Percent(percent) => {
                u32::try_from((u64::from(percent) * u64::from(total) + bias) / 100)
                    .unwrap_or(u32::MAX)
            }
        }
    }
}

impl fmt::Display for Amount {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Amount::Count(count) => write!(f, "{count}"),
            Amount::Percent(percent) => write!(f, "{percent}%"),
        }
    }
}

impl Serialize for Amount {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        out.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Amount {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Amount, D::Error> {
        Amount::parse(&String::deserialize(from)?)
            .ok_or_else(|| D::Error::custom("not a count or a percentage"))
    }
}
