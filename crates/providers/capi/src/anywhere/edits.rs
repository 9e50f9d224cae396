//! The parts of a file that go into EKS Anywhere's stored objects. The rest is left to its own tool.

use remuda_engine::{Fault, Objects};
use serde_json::{Value, json};

use super::desired::{DATACENTER, MACHINE, TEMPLATE, WORKERS, is_cluster, named_workers, plain};
use crate::json::{kind_of, name, namespace};
use crate::kinds::ANYWHERE_CLUSTER;

const OF_A_GROUP: [&str; 7] = [
    "count",
    "labels",
    "taints",
    "upgradeRolloutStrategy",
    "autoscalingConfiguration",
    "kubernetesVersion",
    "machineGroupRef",
];

/// One object, as it is and as it should be.
#[derive(Debug, Clone)]
pub(super) struct ObjectEdit {
    pub stored: Option<Value>,
    pub wanted: Value,
}

impl ObjectEdit {
    pub(crate) fn changes_something(&self) -> bool {
        self.stored
            .as_ref()
            .is_none_or(|stored| plain(&stored["spec"]) != plain(&self.wanted["spec"]))
    }

    /// The edit that takes this one back, unless it makes a new object.
    pub(crate) fn reversed(&self) -> Option<ObjectEdit> {
        Some(ObjectEdit {
            stored: Some(self.wanted.clone()),
            wanted: self.stored.clone()?,
        })
    }

    /// The merge patch from the one to the other.
    pub(super) fn patch(&self) -> Value {
        fn between(from: &Value, to: &Value) -> Value {
            let (Value::Object(old), Value::Object(new)) = (from, to) else {
                return to.clone();
            };
            let gone = old
                .keys()
                .filter(|key| !new.contains_key(*key))
                .map(|key| (key.clone(), Value::Null));
            let changed = new
                .iter()
                .filter(|(key, object)| from[key] != **object)
                .map(|(key, object)| (key.clone(), between(&from[key], object)));
            gone.chain(changed).collect()
        }
        json!({"spec": between(self.stored.as_ref().map_or(&Value::Null, |stored| &stored["spec"]), &self.wanted["spec"])})
    }
}

/// An edit for each of the file's objects, with the Cluster last. `cluster` is the stored one.
pub(super) fn edits(
    objects: &dyn Objects,
    file: &[Value],
    cluster: &Value,
) -> Result<Vec<ObjectEdit>, Fault> {
    let mut all = Vec::new();
    let file = Vec::from_iter(file.iter().map(as_its_tool_sends));
    for (kind, keys) in [
        (TEMPLATE, &["template"][..]),
        (
            MACHINE,
            &[
                "osImageURL",
                "templateRef",
                "hardwareSelector",
                "hardwareAffinity",
            ],
        ),
        (DATACENTER, &["osImageURL"]),
    ] {
        for written in file.iter().filter(|object| {
            object["kind"] == kind && kind_of(object).group == ANYWHERE_CLUSTER.group
        }) {
            let stored = objects.get(kind_of(written), namespace(cluster), name(written))?;
            let base = stored.as_ref().unwrap_or(written);
            all.push(ObjectEdit {
                wanted: with_spec(base, cluster, carry(&base["spec"], &written["spec"], keys)),
                stored,
            });
        }
    }
    for written in file.iter().filter(|object| is_cluster(object)) {
        let mut spec = carry(&cluster["spec"], &written["spec"], &["kubernetesVersion"]);
        let plane = "controlPlaneConfiguration";
        spec[plane] = carry(
            &cluster["spec"][plane],
            &written["spec"][plane],
            &OF_A_GROUP,
        );
        let had = named_workers(cluster);
        let has = named_workers(written);
        let workers = has.iter().map(|group| {
            let Some(stored) = had.iter().find(|known| known["name"] == group["name"]) else {
                return group.clone();
            };
            // An autoscaler's count is never reset.
            let is_scaled = group["autoscalingConfiguration"].is_object();
            carry(stored, group, &OF_A_GROUP[usize::from(is_scaled)..])
        });
        let workers = Vec::from_iter(workers);
        if workers != had {
            spec[WORKERS] = workers.into();
        }
        all.push(ObjectEdit {
            wanted: with_spec(cluster, cluster, spec),
            stored: Some(cluster.clone()),
        });
    }
    Ok(all)
}

/// `eksctl anywhere` writes a zero for each required field that a file leaves out, and none for an optional one.
fn as_its_tool_sends(written: &Value) -> Value {
    fn fill(holder: &mut Value, zeros: Value) {
        let Some((fields, Value::Object(zeros))) = holder.as_object_mut().zip(Some(zeros)) else {
            return;
        };
        fields.retain(|_, object| !object.is_null());
        zeros
            .into_iter()
            .for_each(|(key, zero)| _ = fields.entry(key).or_insert(zero));
    }
    fn each<'a>(
        holder: &'a mut Value,
        pointer: &str,
    ) -> impl Iterator<Item = &'a mut Value> + use<'a> {
        holder
            .pointer_mut(pointer)
            .and_then(Value::as_array_mut)
            .into_iter()
            .flatten()
    }
    const LIMITS: &str = "/upgradeRolloutStrategy/rollingUpdate";
    let mut object = written.clone();
    if let Some(template) = object.pointer_mut("/spec/template") {
        fill(
            template,
            json!({"version": "", "name": "", "id": "", "global_timeout": 0}),
        );
        for task in each(template, "/tasks") {
            fill(task, json!({"name": "", "worker": ""}));
            each(task, "/actions")
                .for_each(|action| fill(action, json!({"name": "", "image": "", "timeout": 0})));
        }
    }
    if let Some(limits) = object.pointer_mut(&format!("/spec/controlPlaneConfiguration{LIMITS}")) {
        fill(limits, json!({"maxSurge": 0}));
    }
    for group in each(&mut object, &format!("/spec/{WORKERS}")) {
        group
            .pointer_mut(LIMITS)
            .into_iter()
            .for_each(|limits| fill(limits, json!({"maxSurge": 0, "maxUnavailable": 0})));
        if let Some(Value::Object(range)) = group.get_mut("autoscalingConfiguration") {
            range.retain(|_, object| *object != 0);
        }
    }
    object
}

/// The stored objects that a Cluster leads to, which the file need not all have.
pub(crate) fn stored_with(objects: &dyn Objects, cluster: &Value) -> Result<Vec<Value>, Fault> {
    let mut all = vec![cluster.clone()];
    for name in [DATACENTER, MACHINE, TEMPLATE] {
        all.extend(objects.list(
            remuda_engine::ObjectKind {
                name,
                ..ANYWHERE_CLUSTER
            },
            namespace(cluster),
        )?);
    }
    Ok(all)
}

fn with_spec(like: &Value, cluster: &Value, spec: Value) -> Value {
    let metadata = json!({"name": name(like), "namespace": namespace(cluster)});
    json!({"apiVersion": like["apiVersion"], "kind": like["kind"], "metadata": metadata, "spec": spec})
}

/// `stored`, with these fields as `written` has them. An empty list of taints means something, so it stays.
fn carry(stored: &Value, written: &Value, keys: &[&str]) -> Value {
    let mut fields = stored.as_object().cloned().unwrap_or_default();
    for key in keys
        .iter()
        .filter(|key| plain(&stored[key]) != plain(&written[key]))
    {
        match &written[key] {
            // EKS Anywhere fills these in where a file leaves them out.
            Value::Null if ["count", "machineGroupRef"].contains(key) => {}
            Value::Null => _ = fields.remove(*key),
            value => _ = fields.insert((*key).to_owned(), value.clone()),
        }
    }
    fields.into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_its_own_tool_fills_in_or_drops_is_no_edit() {
        let object = |kind: &str, spec: Value| {
            let metadata = json!({"name": "shop", "namespace": "default"});
            json!({"apiVersion": "anywhere.eks.amazonaws.com/v1alpha1", "kind": kind, "metadata": metadata, "spec": spec})
        };
        let cluster = |limits: Value, range: Value| {
            let group = json!({"name": "a", "upgradeRolloutStrategy": {"rollingUpdate": limits}, "autoscalingConfiguration": range});
            object(
                "Cluster",
                json!({"controlPlaneConfiguration": {"count": 1}, WORKERS: [group]}),
            )
        };
        let template = |template: Value| object(TEMPLATE, json!({"template": template}));
        let stored = crate::Listed(vec![
            cluster(
                json!({"maxSurge": 0, "maxUnavailable": 1}),
                json!({"maxCount": 3}),
            ),
            template(
                json!({"id": "", "global_timeout": 0, "tasks": [{"actions": [{"name": "a", "timeout": 0}]}]}),
            ),
        ]);
        let file = [
            cluster(
                json!({"maxUnavailable": 1}),
                json!({"minCount": 0, "maxCount": 3}),
            ),
            template(json!({"tasks": [{"actions": [{"name": "a"}]}]})),
        ];
        let edits = edits(&stored, &file, &stored.0[0]).unwrap();
        assert_eq!(
            Vec::from_iter(edits.iter().map(ObjectEdit::changes_something)),
            [false, false]
        );
    }
}
