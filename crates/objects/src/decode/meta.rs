//! What all objects have: metadata, owners and conditions.

use remuda_model::api::{Kind, Owner, OwnerKind};

use crate::kinds::kind_named;
use crate::wire::{Envelope, List, Pairs, Scalar, shapes};

shapes! {
    pub(super) struct Meta<'a> {
        pub name: Scalar<'a>,
        pub namespace: Scalar<'a>,
        pub uid: Scalar<'a>,
        pub generation: Scalar<'a>,
        pub creation_timestamp: Scalar<'a>,
        pub deletion_timestamp: Scalar<'a>,
        pub labels: Pairs<'a>,
        pub annotations: Pairs<'a>,
        pub owner_references: List<Reference<'a>>,
        pub finalizers: List<Scalar<'a>>,
    }

    pub(super) struct Reference<'a> {
        pub api_version: Scalar<'a>,
        pub kind: Scalar<'a>,
        pub name: Scalar<'a>,
        uid: Scalar<'a>,
        controller: Scalar<'a>,
    }

    pub(super) struct Named<'a> {
        pub name: Scalar<'a>,
        pub namespace: Scalar<'a>,
    }

    pub(super) struct Condition<'a> {
        pub r#type: Scalar<'a>,
        pub status: Scalar<'a>,
        pub reason: Scalar<'a>,
        pub message: Scalar<'a>,
        pub last_transition_time: Scalar<'a>,
        pub last_heartbeat_time: Scalar<'a>,
        pub last_update_time: Scalar<'a>,
    }
}

impl Meta<'_> {
    pub(super) fn namespace(&self) -> String {
        namespace_or_default(self.namespace)
    }

    /// Its controller, or else its first owner: some operators do not set `controller`.
    pub(super) fn owner(&self) -> Option<Owner> {
        let reference = controlling(&self.owner_references).or(self.owner_references.first())?;
        Some(reference.owner(&self.namespace()))
    }

    /// The UID of an object in a namespace.
    pub(super) fn uid(&self, kind: &str) -> String {
        self.uid
            .optional()
            .unwrap_or_else(|| derived_uid(kind, &self.namespace(), self.name))
    }
}

impl Reference<'_> {
    fn owner(&self, namespace: &str) -> Owner {
        let uid = self
            .uid
            .optional()
            .unwrap_or_else(|| derived_uid(&self.kind.text(), namespace, self.name));
        Owner {
            kind: self.owner_kind(),
            name: self.name.string(),
            uid,
        }
    }

    pub(super) fn owner_kind(&self) -> OwnerKind {
        owner_kind(&self.api_version.text(), &self.kind.text())
    }
}

pub(super) fn namespace_or_default(namespace: Scalar) -> String {
    namespace.optional().unwrap_or_else(|| "default".to_owned())
}

/// Stands in for a missing UID. An object and a reference to it get the same one.
pub(super) fn derived_uid(kind: &str, namespace: &str, name: Scalar) -> String {
    format!("{kind}:{namespace}:{}", name.text())
}

/// The reference with `controller: true`.
pub(super) fn controlling<'r, 'a>(references: &'r [Reference<'a>]) -> Option<&'r Reference<'a>> {
    references.iter().find(|each| each.controller.is_true())
}

pub(super) fn controller(references: &[Reference], namespace: &str) -> Option<Owner> {
    controlling(references).map(|reference| reference.owner(namespace))
}

pub(super) fn owner_kind(api_version: &str, kind: &str) -> OwnerKind {
    match kind_named(api_version, kind) {
        Some(Kind::Deployment) => OwnerKind::Deployment,
        Some(Kind::ReplicaSet) => OwnerKind::ReplicaSet,
        Some(Kind::StatefulSet) => OwnerKind::StatefulSet,
        Some(Kind::DaemonSet) => OwnerKind::DaemonSet,
        Some(Kind::ReplicationController) => OwnerKind::ReplicationController,
        Some(Kind::Job) => OwnerKind::Job,
        _ => OwnerKind::Other {
            api_version: api_version.to_owned(),
            kind: kind.to_owned(),
        },
    }
}

pub(super) fn condition<'c, 'a>(
    conditions: &'c [Condition<'a>],
    name: &str,
) -> Option<&'c Condition<'a>> {
    conditions.iter().find(|each| each.r#type.is(name))
}

/// `namespace/name` or `name`, if that much can be read.
pub(super) fn full_name(envelope: &Envelope) -> Option<String> {
    let named: Named = envelope.metadata.parse().ok()?;
    let name = named.name.optional()?;
    Some(
        named
            .namespace
            .optional()
            .map_or(name.clone(), |namespace| format!("{namespace}/{name}")),
    )
}
