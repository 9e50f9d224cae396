//! The fields that only a bare metal pool has.

use remuda_bootstrap::workflow::{as_json, image_in};
use remuda_model::fleet::{
    Confidential, HardwareAffinity, HardwarePreference, HardwareTerm, Install, LabelExpression, LabelSelector, User,
};
use serde_json::{Value, json};

use super::formats::{LABEL_KEY, LABEL_VALUE, SCRIPT};
use crate::rules::{metal, one_of};
use crate::shape::Shape::{Count, Document, Either, List, Map, Record, Text};
use crate::shape::{Field, Format, Item, Value as Read};
use crate::typed;

const OPERATORS: [&str; 4] = ["In", "NotIn", "Exists", "DoesNotExist"];
const OPERATOR: Format = Format::new("In", |text| one_of(text, "operator", &OPERATORS)).choices(|| OPERATORS.to_vec());
const METADATA_URL: Format = Format::new("http://10.0.0.2:7080", metal::image_url);
const ISO_URL: Format = Format::new("http://10.0.0.2:7080/iso/:macAddress/hook.iso", metal::image_url);
const USER_NAME: Format = Format::new("ops", metal::user_name);
const SSH_KEY: Format = Format::new("ssh-ed25519 AAAAC3Nz", |_| Ok(()));

pub const AFFINITY: &[Field] = &[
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

const TERM: &[Field] = &[Field::new("labelSelector", Record(&[SELECTOR]), "Conditions on its labels.").required()];

const PREFERENCE: &[Field] = &[
    Field::new("weight", Count(1, 100), "Of those that a server meets, the last one's counts.").required(),
    Field::new(
        "hardwareAffinityTerm",
        Record(&[TERM]),
        "Which servers are meant, written as an item of `required` is.",
    )
    .required(),
];

const SELECTOR: &[Field] = &[
    Field::new("matchLabels", Map(&LABEL_KEY, &LABEL_VALUE), "Labels that it must have."),
    Field::new("matchExpressions", List(&Record(&[EXPRESSION])), "Conditions that must all hold."),
];

const EXPRESSION: &[Field] = &[
    Field::new("key", Text(&LABEL_KEY), "The label.").required(),
    Field::new("operator", Text(&OPERATOR), "How it is compared.").required(),
    Field::new("values", List(&Text(&LABEL_VALUE)), "For `In` and `NotIn`."),
];

pub const INSTALL: &[Field] = &[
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
    Field::new("rootPartition", Count(1, 128), "The ext4 partition that those files are written to. Default: 1."),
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
    Field::new("sshAuthorizedKeys", List(&Text(&SSH_KEY)), "Its public keys."),
];

/// A pool's `hardwareAffinity`.
pub fn affinity(pool: &Item) -> HardwareAffinity {
    let expression = |it: &Item| LabelExpression {
        key: it.text("key").unwrap_or_default().to_owned(),
        operator: it.text("operator").unwrap_or_default().to_owned(),
        values: sorted(it.texts("values").map(|(text, _)| text.to_owned())),
    };
    let term = |it: &Item| {
        let match_expressions = sorted(it.list("labelSelector.matchExpressions").iter().map(expression));
        HardwareTerm {
            label_selector: LabelSelector { match_labels: it.pairs("labelSelector.matchLabels"), match_expressions },
        }
    };
    let preference = |it: &Item| {
        Some(HardwarePreference {
            weight: it.count("weight")?,
            hardware_affinity_term: term(it.get("hardwareAffinityTerm")?),
        })
    };
    HardwareAffinity {
        required: sorted(pool.list("hardwareAffinity.required").iter().map(term)),
        preferred: pool.list("hardwareAffinity.preferred").iter().filter_map(preference).collect(),
    }
}

/// Order means nothing in these lists, so it must not make a new generation.
fn sorted<T: serde::Serialize>(items: impl Iterator<Item = T>) -> Vec<T> {
    let mut items = Vec::from_iter(items);
    items.sort_by_cached_key(|it| json!(it).to_string());
    items
}

/// A pool's `install`, without what a template of its own makes idle.
pub fn install(pool: &Item) -> Install {
    let user = |it: &Item| {
        let ssh_authorized_keys = sorted(it.texts("sshAuthorizedKeys").map(|(key, _)| key.trim().to_owned()));
        Some(User { name: it.text("name")?.to_owned(), ssh_authorized_keys })
    };
    let template = template(pool);
    let metadata_url = pool.text("install.metadataUrl").filter(|_| template.is_none()).map(str::to_owned);
    Install {
        root_partition: pool.count("install.rootPartition").filter(|it| *it != 1 && metadata_url.is_some()),
        metadata_url,
        template: template.as_deref().map(Confidential::new),
        iso_url: pool.text("install.isoUrl").map(str::to_owned),
        users: sorted(pool.list("install.users").iter().filter_map(user)),
    }
}

/// The text of a pool's own Template. A map is kept as JSON, in which neither order nor comments count.
pub fn template(pool: &Item) -> Option<String> {
    fn to_json(item: &Item, key: &str) -> Value {
        match &item.value {
            Read::Map(entries) => entries.iter().map(|(key, it)| (key.clone(), to_json(it, key))).collect(),
            Read::Unread(node) => typed::to_json(node, key),
            _ => Value::Null,
        }
    }
    let item = pool.get("install.template").filter(|it| it.is_valid())?;
    let text = item.as_text().map_or_else(|| to_json(item, "").to_string(), str::to_owned);
    Some(text).filter(|it| !it.trim().is_empty() && it != "{}")
}

/// The image that a pool's servers get. With a template, `image` counts only where its `IMG_URL` is empty.
pub fn image(pool: &Item) -> Option<String> {
    match template(pool).map(|it| image_in(&it)) {
        Some(Some(own)) if !own.is_empty() => Some(own).filter(|it| metal::image_url(it).is_ok()),
        Some(None) => None,
        _ => pool.text("image").map(str::to_owned),
    }
}

/// An `install`, as it is written.
pub fn written(install: &Install) -> Value {
    let text = install.template.as_ref().and_then(Confidential::text);
    let mut fields = json!(install);
    fields["template"] = text.map_or(Value::Null, |it| as_json(it).unwrap_or_else(|| format!("{it}\n").into()));
    let says_something = |(_, it): &(String, Value)| !it.is_null() && *it != json!([]);
    fields.as_object().cloned().into_iter().flatten().filter(says_something).collect()
}
