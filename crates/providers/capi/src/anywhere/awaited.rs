//! What remuda has asked of EKS Anywhere's controller, kept on its Cluster until that has acted.
//!
//! Once an edit is written, the stored objects equal the file. Without this a later run would see nothing left to do.

use std::collections::BTreeMap;

use remuda_model::generation::digest;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::plan::Roll;
use crate::json::{annotation, name};
use crate::keys::AWAITED;

#[derive(Debug, Default, Serialize, Deserialize)]
pub(super) struct Awaited {
    /// The generations that the controller had reconciled. Once they differ, it has done all that it will.
    reconciled: [Option<i64>; 2],
    /// By the name of a KubeadmControlPlane or a MachineDeployment.
    owners: BTreeMap<String, AwaitedGroup>,
}

#[derive(Debug, Serialize, Deserialize)]
struct AwaitedGroup {
    /// The worker group's name.
    group: Option<String>,
    /// A digest of the owner's spec as it was. The controller has acted on this owner once that differs.
    spec: String,
    /// What the machines have, by field.
    from: BTreeMap<String, Value>,
}

impl Awaited {
    /// What a Cluster's controller has yet to reconcile.
    pub(super) fn on(cluster: &Value) -> Awaited {
        let reconciled = ["reconciledGeneration", "childrenReconciledGeneration"]
            .map(|field| cluster["status"][field].as_i64());
        let noted: Option<Awaited> =
            annotation(cluster, AWAITED).and_then(|text| serde_json::from_str(text).ok());
        noted
            .filter(|noted| noted.reconciled == reconciled)
            .unwrap_or(Awaited {
                reconciled,
                owners: BTreeMap::new(),
            })
    }

    /// The annotation's value with these rolls too. What it holds already stays, as the writes may yet fail.
    pub(super) fn with(mut self, rolls: &[Roll]) -> Option<String> {
        for (roll, owner) in rolls
            .iter()
            .filter_map(|roll| Some((roll, roll.owner.as_ref()?)))
        {
            let spec = spec_digest(owner);
            let mut from = values_in_use(roll);
            let earlier = self
                .owners
                .remove(&roll.owner_name)
                .filter(|request| request.spec == spec);
            from.extend(earlier.into_iter().flat_map(|request| request.from));
            if roll.is_dropped || !from.is_empty() {
                self.owners.insert(
                    roll.owner_name.clone(),
                    AwaitedGroup {
                        group: roll.desired.group.clone(),
                        spec,
                        from,
                    },
                );
            }
        }
        serde_json::to_string(&self)
            .ok()
            .filter(|_| !self.owners.is_empty())
    }

    /// The worker groups that it names.
    pub(super) fn groups(&self) -> impl Iterator<Item = &String> {
        self.owners
            .values()
            .filter_map(|request| request.group.as_ref())
    }

    /// The value that an owner's machines still have, if the controller has yet to act on a change to this field.
    pub(crate) fn value_in_use(&self, owner: &Value, field: &str) -> Option<&Value> {
        self.owners
            .get(name(owner))
            .filter(|request| request.spec == spec_digest(owner))?
            .from
            .get(field)
    }
}

/// What a roll's writes take out of the stored objects. A dropped group loses every field, and may be put back.
fn values_in_use(roll: &Roll) -> BTreeMap<String, Value> {
    let in_use = |(field, value, is_of_machines): &(&str, Value, bool)| {
        let changed = roll
            .changes
            .iter()
            .find(|change| *is_of_machines && change.field == *field)
            .map(|change| &change.from);
        Some((
            (*field).to_owned(),
            changed.or(roll.is_dropped.then_some(value))?.clone(),
        ))
    };
    roll.desired.fields.iter().filter_map(in_use).collect()
}

/// An autoscaler may change the count at any time, so that is left out.
fn spec_digest(owner: &Value) -> String {
    let fields = owner["spec"]
        .as_object()
        .into_iter()
        .flatten()
        .filter(|(key, _)| *key != "replicas");
    digest(
        Value::from_iter(fields.map(|(key, value)| (key.clone(), value.clone())))
            .to_string()
            .as_bytes(),
        16,
    )
}

#[cfg(test)]
mod tests {
    use remuda_model::report::Change;
    use serde_json::json;

    use super::super::DesiredGroup;
    use super::*;

    const VERSION: &str = "kubernetesVersion";

    fn owner(version: &str, replicas: u32) -> Value {
        json!({"metadata": {"name": "shop-md-0"}, "spec": {"replicas": replicas, "version": version}})
    }

    /// It replaces no node, as under `InPlace`.
    fn roll(from: &str, to: &str) -> Roll {
        let change = Change {
            field: VERSION.into(),
            from: from.into(),
            to: to.into(),
            replaces_nodes: false,
        };
        Roll {
            desired: DesiredGroup {
                group: Some("md-0".into()),
                fields: vec![(VERSION, to.into(), true)],
                ..DesiredGroup::default()
            },
            owner_name: "shop-md-0".into(),
            owner: Some(owner("1.33", 2)),
            machines: Vec::new(),
            changes: Vec::from_iter((from != to).then_some(change)),
            is_dropped: false,
        }
    }

    fn after(cluster: &Value, roll: Roll) -> Value {
        json!({"metadata": {"annotations": {AWAITED: Awaited::on(cluster).with(&[roll])}}})
    }

    fn version_in_use(cluster: &Value, owner: &Value) -> Option<Value> {
        Awaited::on(cluster).value_in_use(owner, VERSION).cloned()
    }

    #[test]
    fn a_change_is_awaited_until_the_controller_edits_the_owner_or_ends_a_reconcile() {
        let mut cluster = after(&Value::Null, roll("1.33", "1.34"));
        assert_eq!(
            version_in_use(&cluster, &owner("1.33", 5)),
            Some("1.33".into())
        );
        assert_eq!(version_in_use(&cluster, &owner("1.34", 2)), None);
        cluster["status"]["childrenReconciledGeneration"] = 7.into();
        assert_eq!(version_in_use(&cluster, &owner("1.33", 2)), None);
    }

    #[test]
    fn a_revert_or_a_drop_keeps_what_the_machines_have() {
        let reverted = after(
            &after(&Value::Null, roll("1.33", "1.34")),
            roll("1.33", "1.33"),
        );
        let dropped = after(
            &Value::Null,
            Roll {
                is_dropped: true,
                ..roll("1.33", "1.33")
            },
        );
        for cluster in [reverted, dropped] {
            assert_eq!(
                version_in_use(&cluster, &owner("1.33", 2)),
                Some("1.33".into())
            );
        }
        assert_eq!(Awaited::default().with(&[roll("1.33", "1.33")]), None);
    }
}
