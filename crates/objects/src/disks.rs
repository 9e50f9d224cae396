//! The in-tree volume plugins whose disks the scheduler keeps track of.

/// Whether the scheduler lets two pods on one node have the same disk.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Sharing {
    Always,
    IfReadOnly,
    Never,
}

pub(crate) struct Plugin {
    /// Its field in a volume.
    pub field: &'static str,
    /// The field in that which names the disk.
    pub id_field: &'static str,
    /// The provisioner that it was in a StorageClass, and the CSI driver that has taken over.
    pub migration: Option<(&'static str, &'static str)>,
    pub sharing: Sharing,
}

impl Plugin {
    pub(crate) fn driver(&self) -> Option<String> {
        self.migration.map(|(_, driver)| driver.to_owned())
    }
}

pub(crate) const EBS: Plugin = Plugin {
    field: "awsElasticBlockStore",
    id_field: "volumeID",
    migration: Some(("kubernetes.io/aws-ebs", "ebs.csi.aws.com")),
    sharing: Sharing::Never,
};

pub(crate) const PLUGINS: [Plugin; 7] = [
    EBS,
    Plugin {
        field: "gcePersistentDisk",
        id_field: "pdName",
        migration: Some(("kubernetes.io/gce-pd", "pd.csi.storage.gke.io")),
        sharing: Sharing::IfReadOnly,
    },
    Plugin {
        field: "azureDisk",
        id_field: "diskURI",
        migration: Some(("kubernetes.io/azure-disk", "disk.csi.azure.com")),
        sharing: Sharing::Always,
    },
    Plugin {
        field: "cinder",
        id_field: "volumeID",
        migration: Some(("kubernetes.io/cinder", "cinder.csi.openstack.org")),
        sharing: Sharing::Always,
    },
    Plugin {
        field: "vsphereVolume",
        id_field: "volumePath",
        migration: Some(("kubernetes.io/vsphere-volume", "csi.vsphere.vmware.com")),
        sharing: Sharing::Always,
    },
    Plugin {
        field: "iscsi",
        id_field: "iqn",
        migration: None,
        sharing: Sharing::IfReadOnly,
    },
    Plugin {
        field: "rbd",
        id_field: "image",
        migration: None,
        sharing: Sharing::IfReadOnly,
    },
];
