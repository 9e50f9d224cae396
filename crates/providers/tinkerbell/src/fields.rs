//! A bare metal pool's fields in a Fleet: their tables, and their way to types and back.

use remuda_document::formats::{LABEL_KEY, LABEL_VALUE, SCRIPT};
use remuda_document::rule::word;
use remuda_document::shape::Shape::{Count, Document, Either, List, Map, Record, Text};
use remuda_document::shape::{Field, Item, TextFormat, Value as Read};
use remuda_document::typed;
use remuda_document::writer::Writer;
use remuda_model::fleet::{
    Confidential, HardwareAffinity, HardwarePreference, HardwareTerm, LabelExpression,
    LabelSelector, ServerSelector,
};
use remuda_provider::Tables;
use remuda_provider::node::{self, Bootstrap, Kubelet};
use serde_json::{Value, json};

use crate::spec::{Install, MetalMachine, MetalOs, User};
use crate::text;
use crate::workflow::{as_json, image_in};

const OPERATORS: [&str; 4] = ["In", "NotIn", "Exists", "DoesNotExist"];
const OPERATOR: TextFormat = TextFormat::one_of("operator", &OPERATORS);
const METADATA_URL: TextFormat = TextFormat::new("http://10.0.0.2:7080", text::image_url);
const ISO_URL: TextFormat = TextFormat::new(
    "http://10.0.0.2:7080/iso/:macAddress/hook.iso",
    text::image_url,
);
const USER_NAME: TextFormat = TextFormat::new("ops", text::user_name);
const SSH_KEY: TextFormat = TextFormat::new("ssh-ed25519 AAAAC3Nz", |_| Ok(()));

const IMAGE: TextFormat = TextFormat::new("https://images.example.com/ubuntu.raw.gz", text::image)
    .pattern("^https?://.+$");
const OS: TextFormat = TextFormat::one_of("os", &["bottlerocket"]);

pub(crate) const TABLES: Tables = Tables {
    section: None,
    machine: MACHINE,
    settings: &[],
};

const MACHINE: &[Field] = &[
    Field::new(
        "image",
        Text(&IMAGE),
        "On `tinkerbell`, a disk image's URL.",
    ),
    Field::new(
        "os",
        Text(&OS),
        "On `tinkerbell` it is cloud-init, unless this says `bottlerocket`.",
    ),
    node::MAX_PODS,
    node::KUBELET,
    node::BOOTSTRAP,
    Field::new(
        "hardwareSelector",
        Map(&LABEL_KEY, &LABEL_VALUE),
        "Labels that a server's Hardware must have. Only for `tinkerbell`.",
    ),
    Field::new(
        "hardwareAffinity",
        Record(&[AFFINITY]),
        "Which Hardware to use, and which first. Only for `tinkerbell`.",
    ),
    Field::new(
        "install",
        Record(&[INSTALL]),
        "How the image gets onto a server. Only for `tinkerbell`.",
    ),
];

const AFFINITY: &[Field] = &[
    Field::new(
        "required",
        List(&Record(&[TERM])),
        "Terms of which a server must meet one, instead of `hardwareSelector`.",
    ),
    Field::new(
        "preferred",
        List(&Record(&[PREFERENCE])),
        "Servers that meet these are taken first. A change reimages nothing.",
    ),
];

const TERM: &[Field] = &[Field::new(
    "labelSelector",
    Record(&[SELECTOR]),
    "Conditions on its labels.",
)
.required()];

const PREFERENCE: &[Field] = &[
    Field::new(
        "weight",
        Count(1, 100),
        "Of those that a server meets, the last one's counts.",
    )
    .required(),
    Field::new(
        "hardwareAffinityTerm",
        Record(&[TERM]),
        "Which servers are meant, written as an item of `required` is.",
    )
    .required(),
];

const SELECTOR: &[Field] = &[
    Field::new(
        "matchLabels",
        Map(&LABEL_KEY, &LABEL_VALUE),
        "Labels that it must have.",
    ),
    Field::new(
        "matchExpressions",
        List(&Record(&[EXPRESSION])),
        "Conditions that must all hold.",
    ),
];

const EXPRESSION: &[Field] = &[
    Field::new("key", Text(&LABEL_KEY), "The label.").required(),
    Field::new("operator", Text(&OPERATOR), "How it is compared.").required(),
    Field::new("values", List(&Text(&LABEL_VALUE)), "For `In` and `NotIn`."),
];

const INSTALL: &[Field] = &[
    Field::new(
        "template",
        Either(&Text(&SCRIPT), &Document),
        "Your own Tinkerbell Template's `spec.data`, as text or as a map.",
    )
    .known_as(&["templateOverride", "workflow"]),
    Field::new(
        "metadataUrl",
        Text(&METADATA_URL),
        "Points the image's cloud-init at Tinkerbell's metadata service, by writing two files.",
    ),
    Field::new(
        "rootPartition",
        Count(1, 128),
        "The ext4 partition that those files are written to. Default: 1.",
    ),
    Field::new(
        "isoUrl",
        Text(&ISO_URL),
        "The installer's ISO, to boot from virtual media instead of the network. `:macAddress` stands for the \
         server's. A change reimages nothing.",
    ),
    Field::new("users", List(&Record(&[USER])), "Accounts with sudo."),
];

const USER: &[Field] = &[
    Field::new("name", Text(&USER_NAME), "The account's name.").required(),
    Field::new(
        "sshAuthorizedKeys",
        List(&Text(&SSH_KEY)),
        "Its public keys.",
    ),
];

pub(crate) fn read(pool: &Item) -> MetalMachine {
    MetalMachine {
        image: image(pool),
        os: pool.text("os").and_then(word).unwrap_or_default(),
        max_pods: pool.count("maxPods"),
        kubelet: Kubelet::read(pool),
        bootstrap: Bootstrap::read(pool),
        servers: ServerSelector {
            labels: pool.pairs("hardwareSelector"),
            affinity: affinity(pool),
        },
        install: install(pool),
    }
}

pub(crate) fn write(machine: &MetalMachine, out: &mut Writer) {
    // Where a template names the image, that is the one place to change it.
    let in_template = machine
        .install
        .template
        .as_ref()
        .and_then(Confidential::text)
        .and_then(image_in);
    out.put(
        "image",
        machine
            .image
            .as_ref()
            .filter(|_| in_template.is_none_or(|image| image.is_empty())),
    );
    out.put_unless("os", machine.os, MetalOs::default());
    out.put("hardwareSelector", &machine.servers.labels);
    out.put("hardwareAffinity", &machine.servers.affinity);
    out.put("install", written(&machine.install));
    out.put("maxPods", machine.max_pods);
    machine.kubelet.write(out);
    machine.bootstrap.write(out);
}

fn affinity(pool: &Item) -> HardwareAffinity {
    let expression = |item: &Item| LabelExpression {
        key: item.text("key").unwrap_or_default().to_owned(),
        operator: item.text("operator").unwrap_or_default().to_owned(),
        values: sorted(item.texts("values").map(|(text, _)| text.to_owned())),
    };
    let term = |item: &Item| {
        let match_expressions = sorted(
            item.list("labelSelector.matchExpressions")
                .iter()
                .map(expression),
        );
        HardwareTerm {
            label_selector: LabelSelector {
                match_labels: item.pairs("labelSelector.matchLabels"),
                match_expressions,
            },
        }
    };
    let preference = |item: &Item| {
        Some(HardwarePreference {
            weight: item.count("weight")?,
            hardware_affinity_term: term(item.get("hardwareAffinityTerm")?),
        })
    };
    HardwareAffinity {
        required: sorted(pool.list("hardwareAffinity.required").iter().map(term)),
        preferred: pool
            .list("hardwareAffinity.preferred")
            .iter()
            .filter_map(preference)
            .collect(),
    }
}

/// Order means nothing in these lists, so it must not make a new generation.
fn sorted<T: serde::Serialize>(items: impl Iterator<Item = T>) -> Vec<T> {
    let mut items = Vec::from_iter(items);
    items.sort_by_cached_key(|item| json!(item).to_string());
    items
}

/// A pool's `install`, without what a template of its own makes idle.
fn install(pool: &Item) -> Install {
    let user = |item: &Item| {
        let ssh_authorized_keys = sorted(
            item.texts("sshAuthorizedKeys")
                .map(|(key, _)| key.trim().to_owned()),
        );
        Some(User {
            name: item.text("name")?.to_owned(),
            ssh_authorized_keys,
        })
    };
    let template = template(pool);
    let metadata_url = pool
        .text("install.metadataUrl")
        .filter(|_| template.is_none())
        .map(str::to_owned);
    Install {
        root_partition: pool
            .count("install.rootPartition")
            .filter(|partition| *partition != 1 && metadata_url.is_some()),
        metadata_url,
        template: template.as_deref().map(Confidential::new),
        iso_url: pool.text("install.isoUrl").map(str::to_owned),
        users: sorted(pool.list("install.users").iter().filter_map(user)),
    }
}

/// The text of a pool's own Template. A map is kept as JSON, in which neither order nor comments count.
pub(crate) fn template(pool: &Item) -> Option<String> {
    fn to_json(item: &Item, key: &str) -> Value {
        match &item.value {
            Read::Map(entries) => entries
                .iter()
                .map(|(key, item)| (key.clone(), to_json(item, key)))
                .collect(),
            Read::Unread(node) => typed::to_json(node, key),
            _ => Value::Null,
        }
    }
    let item = pool
        .get("install.template")
        .filter(|item| item.is_valid())?;
    let written = item
        .as_text()
        .map_or_else(|| to_json(item, "").to_string(), str::to_owned);
    Some(written).filter(|text| !text.trim().is_empty() && text != "{}")
}

/// The image that a pool's servers get. With a template, `image` counts only where its `IMG_URL` is empty.
fn image(pool: &Item) -> Option<String> {
    match template(pool).map(|template| image_in(&template)) {
        Some(Some(own)) if !own.is_empty() => Some(own).filter(|url| text::image_url(url).is_ok()),
        Some(None) => None,
        _ => pool.text("image").map(str::to_owned),
    }
}

/// An `install`, as it is written.
fn written(install: &Install) -> Value {
    let written = install.template.as_ref().and_then(Confidential::text);
    let mut fields = json!(install);
    fields["template"] = written.map_or(Value::Null, |text| {
        as_json(text).unwrap_or_else(|| format!("{text}\n").into())
    });
    let says_something = |(_, object): &(String, Value)| !object.is_null() && *object != json!([]);
    fields
        .as_object()
        .cloned()
        .into_iter()
        .flatten()
        .filter(says_something)
        .collect()
}
