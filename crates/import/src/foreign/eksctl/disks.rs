//! A node group's root volume and additional volumes.

use remuda_aws::spec::Os;

use super::group::EksctlGroup;
use crate::foreign::cursor::Cursor;
use remuda_document::yaml::Node;

const DEFAULT_GIB: u32 = 80;
const DEFAULT_PROVISIONED_IOPS: u32 = 100;

impl EksctlGroup<'_> {
    /// Sets `disk` and `volumes`.
    pub(super) fn disks(&self, os: Os, pool: &mut Node) {
        let usual_device = match os {
            Os::Bottlerocket => "/dev/xvdb",
            Os::Windows => "/dev/sda1",
            Os::Al2023 | Os::Al2 => "/dev/xvda",
        };
        if let Some(name) = self
            .fields
            .peek("volumeName")
            .filter(|name| name.text() == Some(usual_device))
        {
            name.settle();
        }
        pool.set(
            "disk",
            self.disk(&self.fields, Node::map(self.fields.key_span)),
        );
        let volumes = self
            .fields
            .items("additionalVolumes")
            .into_iter()
            .filter_map(|volume| {
                // eksctl skips a volume with no name too.
                let mut start = Node::map(volume.key_span);
                start.set("device", volume.take_text("volumeName")?);
                start.set("snapshot", volume.take_text("snapshotID"));
                Some(self.disk(&volume, start))
            });
        pool.set("volumes", self.list(volumes.collect()));
    }

    fn disk(&self, fields: &Cursor, mut disk: Node) -> Node {
        let implied = |value: u32| Node::plain(fields.key_span, value);
        let size = fields
            .take_plain("volumeSize")
            .unwrap_or_else(|| implied(DEFAULT_GIB));
        // With 0, eksctl leaves the size to the image.
        disk.set(
            "sizeGiB",
            Some(size).filter(|size| size.as_text() != Some("0")),
        );
        let on_outpost = self
            .fields
            .peek("outpostARN")
            .or(self.config.peek("outpost.controlPlaneOutpostARN"))
            .is_some();
        let kind = fields
            .take_text("volumeType")
            .unwrap_or_else(|| self.text(if on_outpost { "gp2" } else { "gp3" }));
        disk.set("type", kind.clone());
        match kind.as_text() {
            Some("gp2" | "st1" | "sc1" | "standard") => {}
            Some("io1" | "io2") => {
                disk.set(
                    "iops",
                    fields
                        .take_plain("volumeIOPS")
                        .unwrap_or_else(|| implied(DEFAULT_PROVISIONED_IOPS)),
                );
            }
            _ => {
                disk.set("iops", fields.take_plain("volumeIOPS"));
                disk.set("throughput", fields.take_plain("volumeThroughput"));
            }
        }
        disk.set(
            "encrypted",
            fields
                .take_plain("volumeEncrypted")
                .unwrap_or_else(|| self.plain(false)),
        );
        disk.set("kmsKey", fields.take_text("volumeKmsKeyID"));
        disk
    }
}
