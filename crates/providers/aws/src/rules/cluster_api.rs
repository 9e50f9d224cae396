//! What a pool cannot say through Cluster API's objects.

use crate::spec::Os;

use crate::pool::AwsPool;
use remuda_document::problem::{Diagnostic, Problems};
use remuda_document::shape::{Item, Value};

const DIRECT: &str = "remove it, or manage the pool in a Fleet without `clusterApi`";
/// The provider's smallest disk, in GiB.
const SMALLEST_DISK: u32 = 8;
/// What only a launch template can set.
const IN_A_TEMPLATE: [&str; 7] = [
    "volumes",
    "securityGroups",
    "instanceMetadata",
    "maxPods",
    "kubelet",
    "bootstrap",
    "disk.kmsKey",
];

/// Checks a pool of a Fleet that has `spec.clusterApi`.
pub(super) fn check(pool: &AwsPool, problems: &mut Problems) {
    let mut rules = Rules {
        fields: pool.fields,
        problems,
    };
    for name in [
        "targetGroups",
        "launchTemplate",
        "adopts",
        "bootstrap.settings",
    ] {
        rules.refuse(
            name,
            format!("Cluster API has no way to say `{name}`"),
            DIRECT,
        );
    }
    if pool.fields.text("rollout.strategy") == Some("eksUpdate") {
        rules.refuse(
            "rollout.strategy",
            "under Cluster API, remuda replaces the nodes itself".to_owned(),
            "remove it",
        );
    }
    match pool.backend {
        Some("eks") => managed(pool, &mut rules),
        Some(backend @ ("asg" | "ec2")) => self_managed(pool, backend, &mut rules),
        _ => return,
    }
    let disks = pool
        .fields
        .get("disk")
        .into_iter()
        .chain(pool.fields.list("volumes"));
    for size in disks
        .filter_map(|disk| disk.get("sizeGiB"))
        .filter(|size| size.as_count().is_some_and(|gib| gib < SMALLEST_DISK))
    {
        let message = format!("the Cluster API provider takes no disk under {SMALLEST_DISK} GiB");
        rules
            .problems
            .error(&size.place, Diagnostic::new(message, "make it larger"));
    }
    if pool.backend != Some("asg") && pool.fields.list("instanceTypes").len() > 1 {
        rules.warn(
            "instanceTypes",
            "under Cluster API, only the first type is launched".to_owned(),
            "use `backend: asg` for several",
        );
    }
    rules.refuse_tags_beyond_ascii();
    if pool.os() == Some(Os::Al2) {
        rules.refuse(
            "kubelet.config",
            "an EKSConfig has no way to say `kubelet.config`".to_owned(),
            "use `kubelet.flags`",
        );
    }
}

fn managed(pool: &AwsPool, rules: &mut Rules) {
    if pool.fields.get("image").is_some() {
        bootstrap_provider(pool, rules);
    } else {
        // With a template, the provider picks an Amazon Linux image by itself, and rolls the group on every release.
        let why = "the Cluster API provider gives a managed group a launch template only with an image of your own";
        let has_type = pool
            .fields
            .text("disk.type")
            .is_some_and(|kind| kind != "gp3");
        let disk = ["disk.iops", "disk.throughput"]
            .into_iter()
            .chain(has_type.then_some("disk.type"));
        for name in IN_A_TEMPLATE.into_iter().chain(disk) {
            rules.warn(
                name,
                format!("this has no effect: {why}"),
                "name an `image`, or use `backend: asg`",
            );
        }
        if pool.fields.flag("disk.encrypted") == Some(true) {
            let fix = "turn on EBS encryption by default in the account, or name an `image`";
            rules.warn(
                "disk.encrypted",
                format!("the disk is encrypted only if the account's default says so: {why}"),
                fix,
            );
        }
    }
    if let Some(name) = pool
        .ami_type()
        .map(|ami| ami.name)
        .filter(|name| name.contains("2025") || name.ends_with("NVIDIA_FIPS"))
    {
        rules.refuse(
            "amiType",
            format!("an AWSManagedMachinePool cannot have `{name}`"),
            "choose another `amiType`",
        );
    }
    if pool.switched_on("createRole").is_some() {
        let message =
            "a plan is blocked unless this role exists: the provider would delete its own with the first group that goes".to_owned();
        rules.warn(
            "nodeRole",
            message,
            "create the role beforehand, or leave it out and each generation gets its own",
        );
    }
    rules.refuse(
        "instanceProfile",
        "a managed group takes a role, not a profile".to_owned(),
        "write `nodeRole`",
    );
}

fn self_managed(pool: &AwsPool, backend: &str, rules: &mut Rules) {
    bootstrap_provider(pool, rules);
    if pool.switched_on("createRole").is_some() {
        let message = "the Cluster API provider creates roles only for managed groups".to_owned();
        rules.refuse(
            "createRole",
            message,
            "name a `nodeRole` that is in an instance profile of its own name",
        );
    }
    let [role, profile] =
        ["nodeRole", "instanceProfile"].map(|field| pool.fields.text(field)?.rsplit('/').next());
    if role.is_some() && role != profile {
        let message =
            "the Cluster API provider takes a profile's name for the name of its role".to_owned();
        rules.warn(
            "instanceProfile",
            message,
            "use a profile that is named like `nodeRole`",
        );
    }
    if let Some(ami) = pool.ami_type().filter(|ami_type| {
        ami_type.name.ends_with("NEURON") || ami_type.name.ends_with("ARM_64_NVIDIA")
    }) {
        rules.refuse(
            "amiType",
            format!("the Cluster API provider cannot look up `{}`", ami.name),
            "name an `image`",
        );
    }
    let has_on_demand = ["spot.onDemandBase", "spot.onDemandPercent"]
        .iter()
        .any(|field| pool.fields.count(field) > Some(0));
    if backend == "asg" && (has_on_demand || pool.fields.list("instanceTypes").len() > 1) {
        let message = "an AWSMachinePool takes no price for a mix of machines".to_owned();
        rules.refuse(
            "spot.maxPrice",
            message,
            "remove it; the on-demand price is then the limit",
        );
    }
    if backend == "ec2" {
        for name in ["spot.onDemandBase", "spot.onDemandPercent"]
            .into_iter()
            .filter(|field| pool.fields.count(field) > Some(0))
        {
            rules.refuse(
                name,
                "a MachineDeployment is all spot or all on demand".to_owned(),
                "use `backend: asg` for a mix",
            );
        }
    }
}

fn bootstrap_provider(pool: &AwsPool, rules: &mut Rules) {
    if matches!(pool.os(), Some(Os::Bottlerocket | Os::Windows)) {
        let message = "Cluster API can write user data only for Amazon Linux";
        let fix = "use `backend: eks` with an `amiType`";
        ["os", "amiType"]
            .into_iter()
            .for_each(|name| rules.refuse(name, message.to_owned(), fix));
    }
}

struct Rules<'a> {
    fields: &'a Item,
    problems: &'a mut Problems,
}

impl<'a> Rules<'a> {
    fn stated(&self, path: &str) -> Option<&'a Item> {
        self.fields.get(path).filter(|item| match &item.value {
            Value::Invalid => false,
            Value::List(items) => !items.is_empty(),
            Value::Map(entries) => !entries.is_empty(),
            _ => true,
        })
    }

    fn refuse(&mut self, path: &str, message: String, fix: &str) {
        if let Some(item) = self.stated(path) {
            self.problems
                .error(&item.key_place(), Diagnostic::new(message, fix));
        }
    }

    fn refuse_tags_beyond_ascii(&mut self) {
        let Some(Value::Map(tags)) = self.stated("tags").map(|item| &item.value) else {
            return;
        };
        let is_plain = |text: &str| {
            text.chars()
                .all(|c| c.is_ascii_alphanumeric() || " _.:/=+-@".contains(c))
        };
        for (_, tag) in tags
            .iter()
            .filter(|(key, tag)| !is_plain(key) || !tag.as_text().is_none_or(is_plain))
        {
            let message = "the Cluster API provider takes only ASCII letters, digits, spaces and `_.:/=+-@` in a tag";
            self.problems.error(
                &tag.key_place(),
                Diagnostic::new(message, "write it without the other characters"),
            );
        }
    }

    fn warn(&mut self, path: &str, message: String, fix: &str) {
        if let Some(item) = self.stated(path) {
            self.problems
                .warning(&item.key_place(), Diagnostic::new(message, fix));
        }
    }
}
