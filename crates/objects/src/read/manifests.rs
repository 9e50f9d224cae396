//! What Helm or kustomize prints, to the objects that applying it would store.

use remuda_model::api::{Kind, Object, Workload};
use remuda_model::finding::Location;
use remuda_model::manifest::{Controller, Manifest, ManifestContent};
use serde_json::{Value, json};

use super::DumpFile;
use super::documents::Json;
use super::items::Items;
use crate::decode::Decoder;
use crate::error::{DecodeError, DumpProblem, SnapshotError};
use crate::kinds::{api, kind_named};
use crate::wire::{Envelope, Parsed};

/// Reads the objects that bear on a drain. Those that name no namespace are in `namespace`.
pub fn read_manifests(source: &DumpFile, namespace: &str) -> Result<Vec<Manifest>, SnapshotError> {
    source.parse(|json, _| {
        let documents = json.documents()?.values;
        let mut decoder = Decoder::default();
        // Reading them as a dump first puts each mistake at its own line.
        let found = Items::find(&documents, json.is_from_yaml(), None)?;
        super::parallel::decode(&decoder, &found.items)?;
        let objects = documents.iter().flat_map(|document| {
            document
                .items
                .as_deref()
                .unwrap_or(std::slice::from_ref(document))
        });
        let objects = Vec::from_iter(objects.filter(|object| object.has_keys()));
        if objects.is_empty() && !source.is_in_tree {
            return Err(Envelope::default().fault(DumpProblem::NoManifests));
        }
        let mut manifests = Vec::new();
        for (object, line) in objects.iter().zip(json.lines_of(&objects)) {
            let location = Location {
                file: source.name.clone(),
                line,
            };
            manifests.extend(manifest(json, object, namespace, location, &mut decoder)?);
        }
        Ok(manifests)
    })
}

fn manifest(
    json: &Json,
    envelope: &Envelope,
    namespace: &str,
    location: Location,
    decoder: &mut Decoder,
) -> Parsed<Option<Manifest>> {
    let kind_name = envelope.kind.text();
    let kind = kind_named(&envelope.api_version.text(), &kind_name);
    let mut object: Value = json.text_of(envelope)?.parse()?;
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    let name = text(&object["metadata"]["name"]);
    // Jobs and Helm's hooks end by themselves, long before any drain.
    if name.is_empty()
        || kind == Some(Kind::Job)
        || !object["metadata"]["annotations"]["helm.sh/hook"].is_null()
    {
        return Ok(None);
    }
    let mut title = format!("{kind_name} {name}");
    if kind.is_none_or(|kind| api(kind).namespaced) {
        let stated = &mut object["metadata"]["namespace"];
        if text(stated).is_empty() {
            *stated = namespace.into();
        }
        title = format!("{kind_name} {}/{name}", text(stated));
    }
    let failed = |error: DecodeError| envelope.fault(error.problem);
    let content = match kind {
        Some(kind) => match decoder.decode(kind, &object.to_string()).map_err(failed)? {
            Some(Object::Workload(workload)) => {
                controller(*workload, &object, decoder).map_err(failed)?
            }
            other => other.map(ManifestContent::Other),
        },
        None if kind_name == "PriorityClass" => {
            object["value"]
                .as_f64()
                .map(|value| ManifestContent::PriorityClass {
                    name,
                    value: value as i32,
                })
        }
        None => object["spec"]["template"]["spec"]["containers"]
            .is_array()
            .then_some(ManifestContent::CustomWorkload),
    };
    Ok(content.map(|content| Manifest {
        title,
        location,
        content,
    }))
}

fn controller(
    workload: Workload,
    object: &Value,
    decoder: &mut Decoder,
) -> Result<Option<ManifestContent>, DecodeError> {
    let (spec, key) = (&object["spec"], &workload.key);
    let template = &spec["template"];
    let owner = json!({"apiVersion": object["apiVersion"], "kind": object["kind"], "name": key.name, "controller": true});
    let metadata = json!({"name": key.name, "namespace": key.namespace, "ownerReferences": [owner], "labels": template["metadata"]["labels"], "annotations": template["metadata"]["annotations"]});
    let pod = json!({"metadata": metadata, "spec": template["spec"]});
    let Some(Object::Pod(pod)) = decoder.decode(Kind::Pod, &pod.to_string())? else {
        return Ok(None);
    };
    let claim_template = |claim: &Value| {
        let class = claim["spec"]["storageClassName"]
            .as_str()
            .map(str::to_owned);
        Some((claim["metadata"]["name"].as_str()?.to_owned(), class))
    };
    let claim_templates = spec["volumeClaimTemplates"]
        .as_array()
        .into_iter()
        .flatten();
    Ok(Some(ManifestContent::Controller(Box::new(Controller {
        workload,
        states_replicas: !spec["replicas"].is_null(),
        pod,
        claim_templates: claim_templates.filter_map(claim_template).collect(),
    }))))
}
