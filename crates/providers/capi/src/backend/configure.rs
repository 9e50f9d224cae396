//! Creates, updates and garbage-collects a group's objects, by server-side apply.

use remuda_engine::Fault;
use remuda_model::cloud::Launch;
use remuda_model::fleet::Size;
use remuda_model::ids::ZoneSet;
use remuda_model::names;
use serde_json::{Value, json};

use super::{CapiBackend, is_pool, pools, templates};
use crate::cluster::{self, members};
use crate::json::{annotation, is_deleting, kind_of, label, name, remove, replicas, title};
use crate::keys;
use crate::kinds::*;
use crate::render::{GroupToRender, Parts, Sizes};

impl CapiBackend {
    pub(super) fn parts(&self, launch: &Launch, span: &ZoneSet, sizes: Sizes) -> Parts {
        let full_version = self.full_version.as_deref();
        let mut parts = GroupToRender {
            api: &self.api,
            version: self.version,
            full_version,
            launch,
            span,
            sizes,
        }
        .parts();
        parts.owner["metadata"]["annotations"][keys::CLUSTER_UID] = json!(self.cluster_uid);
        parts
    }

    /// The owner comes last, so that nothing launches from half a description.
    pub(super) fn create(&self, launch: &Launch, span: &ZoneSet, size: u32) -> Result<(), Fault> {
        let (Size::Fixed(most) | Size::Range { max: most, .. }) = launch.settings.size;
        let max = if launch.is_autoscaled() {
            most.max(size)
        } else {
            size
        };
        let parts = self.parts(
            launch,
            span,
            Sizes {
                replicas: Some(size),
                min: 0,
                max,
            },
        );
        if let Some(earlier) = self.objects.stored(&parts.owner)? {
            let state = if is_deleting(&earlier) {
                "is still being deleted"
            } else {
                "exists already"
            };
            return Err(Fault::Conflict(format!("{} {state}", title(&earlier))));
        }
        let objects = self.objects.as_ref();
        let kind = kind_of(&parts.infrastructure);
        let infrastructure = self.fit_for_provider(parts.infrastructure.clone())?;
        // Groups share a machine template, which is named by its content and cannot be changed.
        let mut shared = if is_pool(&parts.owner) {
            None
        } else {
            objects.stored(&infrastructure)?
        };
        if let Some(useless) =
            shared.take_if(|object| templates::lack(object, &infrastructure).is_some())
        {
            remove(objects, &useless)?;
        }
        let infrastructure = shared.is_none().then_some(&infrastructure);
        for object in parts
            .secret
            .iter()
            .chain(&parts.bootstrap)
            .chain(infrastructure)
            .chain([&parts.owner])
        {
            objects.apply(object)?;
        }
        if [AWS_TEMPLATE, SCALING_POOL].contains(&kind) {
            cluster::read(objects, &self.api)
                .iter()
                .for_each(|object| cluster::hasten_role_mapping(objects, object));
        }
        Ok(())
    }

    /// Keeps every size, and all that would roll the group: its references, its version and its machine template.
    pub(super) fn configure(&mut self, launch: &Launch, mut stored: Value) -> Result<(), Fault> {
        if !launch.is_autoscaled() {
            stored = self.forget_autoscaler(stored)?;
        }
        let span = &ZoneSet::from(annotation(&stored, keys::ZONE).unwrap_or_default());
        let noted = |key| annotation(&stored, key).and_then(|text| text.parse().ok());
        let size = replicas(&stored);
        let sizes = Sizes {
            replicas: Some(size),
            min: noted(keys::MIN_SIZE).unwrap_or(0),
            max: noted(keys::MAX_SIZE).unwrap_or(size),
        };
        let Parts {
            bootstrap,
            mut owner,
            ..
        } = self.parts(launch, span, sizes);
        if let Some(mut config) = bootstrap {
            // Editing a bootstrap object rolls nothing, and pointing at another would.
            config["metadata"]["name"] = RefRole::Bootstrap.of(&stored)["name"].clone();
            self.objects.apply(&config)?;
        }
        if is_pool(&stored) {
            self.configure_pool(launch, span, &stored)?;
        }
        let wanted = &mut owner["spec"]["template"]["spec"];
        let kept = &stored["spec"]["template"]["spec"];
        wanted["infrastructureRef"]["name"] = kept["infrastructureRef"]["name"].clone();
        wanted["version"] = kept["version"].clone();
        if let Some(name) = wanted.pointer_mut("/bootstrap/configRef/name") {
            *name = RefRole::Bootstrap.of(&stored)["name"].clone();
        }
        if let Some(skipped) = annotation(&stored, keys::SKIP_CHECKS) {
            owner["metadata"]["annotations"][keys::SKIP_CHECKS] = skipped.into();
        }
        owner["metadata"]["name"] = name(&stored).into();
        owner["metadata"]["resourceVersion"] = stored["metadata"]["resourceVersion"].clone();
        self.objects.apply(&crate::json::compact(owner)).map(drop)
    }

    fn configure_pool(&self, launch: &Launch, span: &ZoneSet, owner: &Value) -> Result<(), Fault> {
        let stored = self.infrastructure(owner)?;
        let (min, max) = pools::range(&stored);
        let mut wanted = self
            .parts(
                launch,
                span,
                Sizes {
                    replicas: None,
                    min,
                    max,
                },
            )
            .infrastructure;
        wanted["metadata"]["resourceVersion"] = stored["metadata"]["resourceVersion"].clone();
        if kind_of(&stored) == MANAGED_POOL {
            wanted["spec"]["subnetIDs"] = stored["spec"]["subnetIDs"].clone();
            // New tags would be a new version of its launch template, to which EKS rolls.
            if stored["spec"]["awsLaunchTemplate"].is_object() {
                wanted["spec"]["additionalTags"] = stored["spec"]["additionalTags"].clone();
            }
        }
        self.objects.apply(&crate::json::compact(wanted)).map(drop)
    }

    /// An apply removes only what an apply has written, and ranges are patched.
    fn forget_autoscaler(&self, owner: Value) -> Result<Value, Fault> {
        if annotation(&owner, keys::MAX_SIZE).is_none() {
            return Ok(owner);
        }
        let holder = is_pool(&owner).then(|| self.holder());
        let annotations =
            json!({keys::MIN_SIZE: null, keys::MAX_SIZE: null, keys::MANAGED_BY: holder});
        self.objects
            .patch(&owner, json!({"metadata": {"annotations": annotations}}))
    }

    /// Deletes a pool's objects that no group refers to. A MachinePool that is being deleted takes its own along.
    pub(super) fn delete_unused(&self, pool: &str) -> Result<(), Fault> {
        let objects = self.objects.as_ref();
        let mut owners = members(objects, &self.api, MACHINE_POOL)?;
        owners.extend(
            members(objects, &self.api, MACHINE_DEPLOYMENT)?
                .into_iter()
                .filter(|deployment| !is_deleting(deployment)),
        );
        owners.extend(
            members(objects, &self.api, MACHINE_SET)?
                .into_iter()
                .filter(|set| replicas(set) > 0),
        );
        let is_used = |object: &Value| {
            let mut references = owners
                .iter()
                .flat_map(|owner| RefRole::ALL.map(|role| role.of(owner)));
            references.any(|reference| {
                reference["kind"] == object["kind"] && reference["name"] == name(object)
            })
        };
        let is_ours = |object: &Value| {
            label(object, names::FLEET) == Some(&self.fleet)
                && label(object, names::POOL) == Some(pool)
        };
        // The provider's copies for each Machine belong to that.
        let kinds = [
            AWS_TEMPLATE,
            METAL_TEMPLATE,
            EKS_CONFIG_TEMPLATE,
            NODEADM_CONFIG_TEMPLATE,
            KUBEADM_CONFIG_TEMPLATE,
            EKS_CONFIG,
            NODEADM_CONFIG,
            MANAGED_POOL,
            SCALING_POOL,
        ];
        for kind in kinds {
            let all = members(objects, &self.api, kind)?;
            let unused = all.iter().filter(|object| {
                is_ours(object)
                    && !is_used(object)
                    && annotation(object, keys::CLONED_FROM).is_none()
            });
            unused
                .into_iter()
                .try_for_each(|object| remove(objects, object))?;
        }
        Ok(())
    }
}
