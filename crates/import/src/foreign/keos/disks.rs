//! A worker's root, runtime and extra volumes.

use std::collections::HashSet;

use super::worker::Worker;
use crate::foreign::cursor::Cursor;
use remuda_document::problem::quoted;
use remuda_document::yaml::Node;

const ROOT_GIB: u32 = 30;
/// A descriptor cannot state any, and io1 and io2 need some. This is the least that EBS takes.
const PROVISIONED_IOPS: u32 = 100;
const RUNTIME_DEVICE: &str = "/dev/xvdc";
const UNMOUNTED: &str = "format and mount it with `bootstrap.before` in the Fleet";

impl Worker<'_> {
    /// Sets `disk` and `volumes`.
    pub(super) fn disks(&self, pool: &mut Node) {
        let mut root = Node::map(self.fields.key_span);
        root.set("sizeGiB", Node::plain(self.fields.key_span, ROOT_GIB));
        pool.set(
            "disk",
            self.fields
                .peek("root_volume")
                .map_or(root.clone(), |at| disk(&at, root)),
        );
        let mut taken = HashSet::new();
        let extra = self
            .fields
            .items("extra_volumes")
            .into_iter()
            .map(|at| extra_volume(&at, &mut taken));
        pool.set(
            "volumes",
            self.list(self.runtime_volume().into_iter().chain(extra).collect()),
        );
    }

    fn runtime_volume(&self) -> Option<Node> {
        let at = self.fields.peek("cri_volume")?;
        if at.take_flag("enabled") != Some(true) {
            for (key, field) in at
                .entries()
                .into_iter()
                .filter(|(key, _)| *key != "enabled")
            {
                field.settle();
                field.refuse(
                    format!("{} needs `enabled: true`", quoted(key)),
                    "enable the volume, or remove this",
                );
            }
            return None;
        }
        at.warn(
            format!("this disk is attached at {RUNTIME_DEVICE}, but not mounted for the runtime"),
            UNMOUNTED,
        );
        let mut volume = Node::map(at.key_span);
        volume.set("device", Node::text(at.key_span, RUNTIME_DEVICE));
        volume.set("sizeGiB", required(&at, "size", "128"));
        Some(disk(&at, volume))
    }
}

fn required(at: &Cursor, name: &str, example: &str) -> Node {
    let lacks = || {
        at.lacks(
            name,
            format!("`{name}` is missing"),
            format!("add it, as in `{name}: {example}`"),
        )
    };
    at.take_plain(name).unwrap_or_else(lacks)
}

/// `taken` holds the labels and paths of the worker's earlier volumes.
fn extra_volume(at: &Cursor, taken: &mut HashSet<(&'static str, String)>) -> Node {
    let mut volume = Node::map(at.key_span);
    volume.set("device", required(at, "device_name", "/dev/xvdf"));
    volume.set("sizeGiB", required(at, "size", "100"));
    at.take("name");
    for (name, example) in [("label", "data"), ("mount_path", "/data")] {
        let value = required(at, name, example)
            .as_text()
            .unwrap_or_default()
            .to_owned();
        if let (Some(field), false) = (at.peek(name), taken.insert((name, value))) {
            field.refuse(
                format!("an earlier volume has the same `{name}`"),
                "give each its own",
            );
        }
    }
    at.peek("mount_path")
        .into_iter()
        .for_each(|cursor| cursor.warn("this disk is attached, but not mounted", UNMOUNTED));
    disk(at, volume)
}

fn disk(at: &Cursor, mut disk: Node) -> Node {
    disk.set("sizeGiB", at.take_plain("size"));
    let kind = at.take_text("type");
    if let Some(kind) = kind
        .as_ref()
        .filter(|node| matches!(node.as_text(), Some("io1" | "io2")))
    {
        disk.set("iops", Node::plain(kind.span, PROVISIONED_IOPS));
    }
    disk.set("type", kind);
    disk.set("encrypted", at.take_plain("encrypted"));
    disk.set("kmsKey", at.take_text("encryption_key"));
    disk
}
