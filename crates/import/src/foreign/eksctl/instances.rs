//! A node group's instance types, and how they are bought.

use remuda_aws::catalog::{Arch, InstanceType, instance_types};

use super::group::EksctlGroup;
use crate::foreign::cursor::Cursor;
use remuda_document::yaml::Node;

const DEFAULT_TYPE: &str = "m5.large";
/// What a selector chooses from: families that most regions have. The choice is part of a generation's hash,
/// so a family that is added here replaces users' nodes.
const SELECTABLE: &[&str] = &[
    "c5", "c5a", "c5d", "c6g", "c6i", "g4dn", "g5", "inf1", "inf2", "m5", "m5a", "m5d", "m6g",
    "m6i", "r5", "r5a", "r5d", "r6g", "r6i", "t3", "t3a", "t4g",
];
/// As many as a managed node group takes.
const MOST_SELECTED: usize = 20;

impl EksctlGroup<'_> {
    /// Sets `instanceTypes` and `spot`.
    pub(super) fn instances(&self, pool: &mut Node) {
        let fields = &self.fields;
        let lists = ["instanceTypes", "instancesDistribution.instanceTypes"].into_iter();
        let mut types = lists
            .map(|path| fields.take_texts(path))
            .find(|types| !types.is_empty())
            .unwrap_or_default();
        match fields.peek("instanceType") {
            Some(single) if single.text() == Some("mixed") => single.settle(),
            Some(single) if !types.is_empty() => {
                single.lose("instanceType", "the list of types is used instead")
            }
            _ => types.extend(fields.take_texts("instanceType")),
        }
        let mut seen = std::collections::HashSet::new();
        types.retain(|each| seen.insert(each.as_text().map(str::to_owned)));
        if types.is_empty() {
            types = match fields
                .peek("instanceSelector")
                .filter(|selector| !selector.entries().is_empty())
            {
                Some(selector) => select(&selector),
                None if self.has_template() => Vec::new(),
                None => vec![self.text(DEFAULT_TYPE)],
            };
        }
        pool.set("instanceTypes", self.list(types));
        if self.managed {
            pool.set("spot", fields.take_plain("spot"))
        } else {
            self.distribution(pool)
        }
    }

    fn distribution(&self, pool: &mut Node) {
        let Some(mix) = self.fields.peek("instancesDistribution") else {
            return;
        };
        // AWS's default is 100, which leaves nothing to the other fields.
        let share = mix.take_plain("onDemandPercentageAboveBaseCapacity");
        let Some(share) = share.filter(|share| share.as_text() != Some("100")) else {
            return;
        };
        if let Some(base) = mix
            .peek("onDemandBaseCapacity")
            .filter(|base| base.text() != Some("0"))
        {
            let message = "`onDemandBaseCapacity` counts for the whole group, and a pool's `onDemandBase` for each zone";
            base.warn(message, "lower it if the pool has several zones");
        }
        pool.set("spot.onDemandBase", mix.take_plain("onDemandBaseCapacity"));
        pool.set("spot.onDemandPercent", share);
        let strategy = mix
            .take_text("spotAllocationStrategy")
            .unwrap_or_else(|| self.text("lowest-price"));
        pool.set("spot.allocationStrategy", strategy);
        pool.set("spot.maxPrice", mix.take_text("maxPrice"));
    }
}

/// The types that an `instanceSelector` matches, offline.
fn select(selector: &Cursor) -> Vec<Node> {
    let matches = criteria(selector).map(|is_wanted| {
        let is_selectable = |instance_type: &&InstanceType| {
            instance_type
                .name
                .split('.')
                .next()
                .is_some_and(|part| SELECTABLE.contains(&part))
        };
        let found = instance_types()
            .iter()
            .filter(is_selectable)
            .filter(|instance_type| !instance_type.name.contains("metal"));
        Vec::from_iter(
            found
                .filter(|instance_type| is_wanted(instance_type))
                .map(|instance_type| instance_type.name.as_str())
                .take(MOST_SELECTED),
        )
    });
    let Some(names) = matches.filter(|names| !names.is_empty()) else {
        let message = "remuda finds no common instance type for this `instanceSelector`";
        return vec![selector.lacks(
            "instance type",
            message,
            "list the types that `eksctl --dry-run` prints instead",
        )];
    };
    let message = format!(
        "`instanceSelector` is read as {}, and eksctl may have chosen others",
        names.join(", ")
    );
    selector.warn(
        message,
        "to keep the group's nodes, list the types that it has instead",
    );
    names
        .into_iter()
        .map(|name| Node::text(selector.key_span, name))
        .collect()
}

/// `None` if a criterion cannot be read.
fn criteria(selector: &Cursor) -> Option<impl Fn(&InstanceType) -> bool> {
    let [vcpus, gpus, neurons, memory, arch] = [
        "vCPUs",
        "gpus",
        "neuron_devices",
        "memory",
        "cpuArchitecture",
    ]
    .map(|name| selector.take(name));
    let read = |field: Option<Cursor>, parse: fn(&str) -> Option<u32>| match field {
        Some(field) => parse(field.text()?).map(Some),
        None => Some(None),
    };
    let count = |text: &str| text.parse().ok();
    let vcpus = read(vcpus, count)?.filter(|vcpus| *vcpus > 0);
    let memory = read(memory, mebibytes)?;
    let gpus = read(gpus, count)?.unwrap_or(0);
    let neurons = read(neurons, count)?.unwrap_or(0);
    let arch = arch.map_or(Some(Arch::Amd64), |arch| Arch::named(arch.text()?))?;
    Some(move |instance_type: &InstanceType| {
        (
            instance_type.arch,
            instance_type.nvidia_gpus,
            instance_type.neuron_devices,
        ) == (arch, gpus, neurons)
            && vcpus.is_none_or(|vcpus| vcpus == instance_type.vcpus)
            && memory.is_none_or(|memory| memory == instance_type.memory_mib)
    })
}

/// With no unit, it is GiB.
fn mebibytes(text: &str) -> Option<u32> {
    let (number, unit) =
        text.split_at(text.find(|c: char| c.is_alphabetic()).unwrap_or(text.len()));
    let scale = match unit.to_ascii_lowercase().as_str() {
        "m" | "mi" | "mb" | "mib" => 1.0,
        "" | "g" | "gi" | "gb" | "gib" => 1024.0,
        _ => return None,
    };
    Some((number.trim().parse::<f64>().ok()? * scale) as u32)
}
