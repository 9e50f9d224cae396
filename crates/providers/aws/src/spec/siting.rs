//! The fields of a pool that say which of the cloud's hardware a machine runs on.
//!
//! These types are stored in clusters, and their defaults stay out of a generation's hash. Never change either.

use serde::{Deserialize, Serialize};

/// Where a machine is put.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Placement {
    /// A placement group's name, or its id.
    pub group: Option<String>,
    pub partition: Option<u32>,
    #[serde(skip_serializing_if = "is_default")]
    pub tenancy: Tenancy,
    /// By ARN.
    pub host_resource_group: Option<String>,
}

/// Whose machines share a host.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Tenancy {
    #[default]
    Default,
    Dedicated,
    Host,
}

/// The reserved capacity that a machine uses. The default is any open reservation that matches.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct CapacityReservation {
    pub id: Option<String>,
    /// The ARN of a group of reservations.
    pub resource_group: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub preference: ReservationPreference,
    /// The reservation is a Capacity Block, which is bought in a market of its own.
    #[serde(skip_serializing_if = "is_default")]
    pub block: bool,
}

/// Whether a machine may, or must, run in a reservation.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum ReservationPreference {
    #[default]
    Open,
    None,
    CapacityReservationsOnly,
}

impl Placement {
    /// Whether `group` is an id, as a group that another account shares must be named.
    pub fn names_group_by_id(&self) -> bool {
        let digits = self
            .group
            .as_deref()
            .and_then(|group| group.strip_prefix("pg-"));
        digits.is_some_and(|digit| {
            digit.len() == 17 && digit.bytes().all(|byte| byte.is_ascii_hexdigit())
        })
    }
}

impl Tenancy {
    /// As a file and EC2 spell it.
    pub fn name(self) -> &'static str {
        match self {
            Tenancy::Default => "default",
            Tenancy::Dedicated => "dedicated",
            Tenancy::Host => "host",
        }
    }
}

impl ReservationPreference {
    /// As a file and EC2 spell it.
    pub fn name(self) -> &'static str {
        match self {
            ReservationPreference::Open => "open",
            ReservationPreference::None => "none",
            ReservationPreference::CapacityReservationsOnly => "capacity-reservations-only",
        }
    }
}

/// Whether a field says nothing.
pub fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
