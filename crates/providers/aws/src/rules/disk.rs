//! What EBS allows for each volume type.

use std::ops::RangeInclusive;

use crate::spec::{AwsMachine, Disk, DiskKind, Os};

use super::text::device_slot;
use crate::pool::AwsPool;
use remuda_document::problem::{Diagnostic, Place, Problems, path_to};
use remuda_document::rule::blame;
use remuda_document::rule::word;
use remuda_document::shape::Item;
use remuda_model::format::serialized_name;

/// What gp3 gives at any size.
const BASELINE_IOPS: u32 = 3000;
const IOPS_FOR_EACH_MIB: u32 = 4;

struct Limits {
    gib: RangeInclusive<u32>,
    /// The range, and the most for each GiB.
    iops: Option<(RangeInclusive<u32>, u32)>,
    throughput: Option<RangeInclusive<u32>>,
}

fn limits(kind: DiskKind) -> Limits {
    let (gib, iops, throughput) = match kind {
        DiskKind::Gp3 => (
            1..=65_536,
            Some((BASELINE_IOPS..=80_000, 500)),
            Some(125..=2000),
        ),
        DiskKind::Gp2 => (1..=16_384, None, None),
        DiskKind::Io1 => (4..=16_384, Some((100..=64_000, 50)), None),
        DiskKind::Io2 => (4..=65_536, Some((100..=256_000, 1000)), None),
        DiskKind::St1 | DiskKind::Sc1 => (125..=16_384, None, None),
        DiskKind::Standard => (1..=1024, None, None),
    };
    Limits {
        gib,
        iops,
        throughput,
    }
}

/// Checks a pool's root disk and its extra volumes.
pub(super) fn check(pool: &AwsPool, problems: &mut Problems) {
    if let Some(fields) = pool.fields.get("disk") {
        let default_gib = pool.os().map(|os| {
            AwsMachine {
                os,
                ..AwsMachine::default()
            }
            .root_gib()
        });
        encryption(fields, problems);
        let boots = pool.os().is_some_and(|os| os != Os::Bottlerocket);
        if let Some(snapshot) = fields
            .get("snapshot")
            .filter(|item| item.is_valid() && boots)
        {
            let fix = "list the disk under `volumes`, or make an `image` of it; only Bottlerocket's `disk` holds no OS";
            problems.error(
                &snapshot.key_place(),
                Diagnostic::new("the root disk starts as the image's own snapshot", fix),
            );
        }
        match StatedDisk::new(fields) {
            Some(disk) if matches!(disk.kind, DiskKind::St1 | DiskKind::Sc1) => {
                let message = format!("a machine cannot boot from {}", disk.name);
                problems.error(
                    disk.type_place(),
                    Diagnostic::new(message, "use gp3 here, and list this disk under `volumes`"),
                );
            }
            Some(disk) => disk.check(default_gib, problems),
            None => {}
        }
    }
    for fields in pool.fields.list("volumes") {
        if fields.get("sizeGiB").is_none() && fields.get("snapshot").is_none() {
            let place = Place::new(&path_to(&fields.place.path, "sizeGiB"), fields.key_span);
            problems.error(
                &place,
                Diagnostic::new("`sizeGiB` is missing", "add it, as in `sizeGiB: 200`"),
            );
        }
        free_device(fields, pool.os(), problems);
        encryption(fields, problems);
        if let Some(disk) = StatedDisk::new(fields) {
            disk.check(None, problems);
        }
    }
}

fn free_device(volume: &Item, os: Option<Os>, problems: &mut Problems) {
    let Some(device) = volume.get("device") else {
        return;
    };
    let taken_by = match device.as_text().and_then(device_slot) {
        Some("a") => "the root disk",
        Some("b") if os == Some(Os::Bottlerocket) => "Bottlerocket's data disk",
        _ => return,
    };
    let fix = "set that disk with `disk`, or use a device such as `/dev/xvdf`";
    problems.error(
        &device.place,
        Diagnostic::new(format!("this device is {taken_by}"), fix),
    );
}

fn encryption(fields: &Item, problems: &mut Problems) {
    if let Some(key) = fields
        .get("kmsKey")
        .filter(|key| key.is_valid() && fields.flag("encrypted") == Some(false))
    {
        let diagnostic = Diagnostic::new(
            "`kmsKey` is set, but the disk is not encrypted",
            "write `encrypted: true`, or remove `kmsKey`",
        );
        problems.error(blame(key, fields.get("encrypted")), diagnostic);
    }
}

/// A disk whose type is known.
struct StatedDisk<'a> {
    fields: &'a Item,
    kind: DiskKind,
    name: String,
}

impl<'a> StatedDisk<'a> {
    fn new(fields: &'a Item) -> Option<StatedDisk<'a>> {
        let kind = fields
            .get("type")
            .map_or(Some(Disk::default().kind), |item| word(item.as_text()?))?;
        Some(StatedDisk {
            fields,
            kind,
            name: serialized_name(&kind),
        })
    }

    fn type_place(&self) -> &Place {
        &self.fields.get("type").unwrap_or(self.fields).place
    }

    fn check(&self, default_gib: Option<u32>, problems: &mut Problems) {
        let limits = limits(self.kind);
        let gib = self.number("sizeGiB", Some(&limits.gib), default_gib, problems);
        let baseline = (self.kind == DiskKind::Gp3).then_some(BASELINE_IOPS);
        let iops = self.number(
            "iops",
            limits.iops.as_ref().map(|(range, _)| range),
            baseline,
            problems,
        );
        let throughput = self.number("throughput", limits.throughput.as_ref(), None, problems);
        let Some((_, for_each_gib)) = limits.iops else {
            return;
        };
        if baseline.is_none() && self.fields.get("iops").is_none() {
            let diagnostic = Diagnostic::new(
                format!("{} needs `iops`", self.name),
                "add it, as in `iops: 1000`, or use gp3",
            );
            problems.error(self.type_place(), diagnostic);
        }
        if let (Some(gib), Some(iops)) = (gib, iops)
            && let most = (gib * for_each_gib).max(baseline.unwrap_or(0))
            && iops > most
        {
            let message = format!(
                "{iops} IOPS is too many for {gib} GiB: {} allows {for_each_gib} for each GiB",
                self.name
            );
            let fix = format!(
                "lower `iops` to {most}, or raise `sizeGiB` to {}",
                iops.div_ceil(for_each_gib)
            );
            self.conflict(
                "iops",
                &["sizeGiB", "type"],
                Diagnostic::new(message, fix),
                problems,
            );
        }
        if let (Some(iops), Some(throughput)) = (iops, throughput)
            && throughput * IOPS_FOR_EACH_MIB > iops
        {
            let message = format!(
                "{throughput} MiB/s is too much for {iops} IOPS: gp3 allows a quarter of the IOPS"
            );
            let most = iops / IOPS_FOR_EACH_MIB;
            let needed = throughput * IOPS_FOR_EACH_MIB;
            let fix = format!("lower `throughput` to {most}, or raise `iops` to {needed}");
            self.conflict(
                "throughput",
                &["iops"],
                Diagnostic::new(message, fix),
                problems,
            );
        }
    }

    /// A field's value if it is within `range`, or `default` if it is not stated. No range means not settable.
    fn number(
        &self,
        field: &str,
        range: Option<&RangeInclusive<u32>>,
        default: Option<u32>,
        problems: &mut Problems,
    ) -> Option<u32> {
        let Some(item) = self.fields.get(field) else {
            return default;
        };
        let number = item.as_count()?;
        let name = &self.name;
        let diagnostic = match range {
            Some(range) if range.contains(&number) => return Some(number),
            Some(range) => Diagnostic::new(
                format!("`{field}: {number}` is out of range for {name}"),
                format!("write a number from {} to {}", range.start(), range.end()),
            ),
            None => Diagnostic::new(
                format!("`{field}` cannot be set on {name}"),
                format!("remove `{field}`, or use gp3"),
            ),
        };
        self.conflict(field, &["type"], diagnostic, problems);
        None
    }

    fn conflict(
        &self,
        field: &str,
        with: &[&str],
        diagnostic: Diagnostic,
        problems: &mut Problems,
    ) {
        let culprit = self.fields.get(field).unwrap_or(self.fields);
        problems.error(
            blame(
                culprit,
                with.iter().filter_map(|other| self.fields.get(other)),
            ),
            diagnostic,
        );
    }
}
