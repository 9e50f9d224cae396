//! The smallest provider: scale sets in memory, with providerIDs shaped like Azure's. No other crate knows of it.

mod scale_sets;

use remuda_document::problem::Problems;
use remuda_document::rule::expect;
use remuda_document::shape::Shape::{List, Record, Text};
use remuda_document::shape::{Field, TextFormat};
use remuda_document::writer::Writer;
use remuda_model::api::Resources;
use remuda_model::cloud::LookUp;
use remuda_model::fleet::{Fleet, ImageSource, MachineSpec, MachineTraits, Pool, ProviderConfig};
use remuda_model::state::ClusterState;
use remuda_provider::{
    ConnectError, Connected, Evidence, Fault, Generations, PoolFormat, Provider, StatedPool,
    Tables, WorkloadCluster,
};
use serde::{Deserialize, Serialize};

pub use scale_sets::{ScaleSet, ScaleSets, Subscription};

const BACKEND: &str = "vmss";
const VM_SIZE: TextFormat = TextFormat::one_of("VM size", &["Standard_D2", "Standard_D4"]);
const ZONE: TextFormat = TextFormat::one_of("zone", &["1", "2", "3"]);
const GROUP: TextFormat = TextFormat::new("shop", |_| Ok(()));
const IMAGE: TextFormat = TextFormat::new("ubuntu:24.04", |text| {
    expect(
        text.contains(':'),
        text,
        "an image",
        "write it like `ubuntu:24.04`",
    )
});

const SECTION: &[Field] =
    &[Field::new("resourceGroup", Text(&GROUP), "Where the scale sets are.").required()];
const MACHINE: &[Field] = &[
    Field::new(
        "vmSize",
        Text(&VM_SIZE),
        "The size of a VM. Default: Standard_D2.",
    ),
    Field::new(
        "image",
        Text(&IMAGE),
        "On `vmss`, an offer and its version.",
    ),
];
const SETTINGS: &[Field] = &[Field::new(
    "zones",
    List(&Text(&ZONE)),
    "On `vmss`, zones by number.",
)];

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Vm {
    vm_size: String,
    image: Option<String>,
}

fn vm_of(spec: &MachineSpec) -> Vm {
    spec.config.get().cloned().unwrap_or_default()
}

fn look_up(spec: &MachineSpec, zones: &[String]) -> LookUp {
    let vm = vm_of(spec);
    let cores = if vm.vm_size == "Standard_D4" { 4 } else { 2 };
    let mut found = LookUp::default();
    found.pins.image = vm.image.unwrap_or_default();
    found.pins.subnets = zones
        .iter()
        .map(|zone| (zone.clone(), Vec::new()))
        .collect();
    found.shape.allocatable = Resources {
        cpu: cores * 1000,
        memory: cores << 32,
        pods: 30,
        ..Resources::default()
    };
    found
}

pub struct Toy;

impl PoolFormat for Toy {
    fn tables(&self) -> Tables {
        let section = Field::new("toy", Record(&[SECTION]), "The toy cloud.");
        Tables {
            section: Some(section),
            machine: MACHINE,
            settings: SETTINGS,
        }
    }

    fn complete(&self, stated: &StatedPool, pool: &mut Pool, _: &mut Problems) -> Option<()> {
        let vm_size = stated
            .fields
            .text("vmSize")
            .unwrap_or(VM_SIZE.example)
            .to_owned();
        pool.machine.config = ProviderConfig::new(Vm {
            vm_size,
            image: stated.fields.string("image"),
        });
        Some(())
    }

    fn write(&self, pool: &Pool, out: &mut Writer) {
        let vm = vm_of(&pool.machine);
        out.put("vmSize", vm.vm_size);
        out.put("image", vm.image);
    }
}

impl Generations for Toy {
    fn traits(&self, spec: &MachineSpec) -> MachineTraits {
        let vm = vm_of(spec);
        let image = vm.image.map_or(ImageSource::ByVersion, ImageSource::Named);
        MachineTraits {
            image,
            instance_types: vec![vm.vm_size],
            ..MachineTraits::default()
        }
    }

    fn understands(&self, spec: &MachineSpec) -> bool {
        spec.config.fits::<Vm>(&[])
    }
}

impl Provider for Toy {
    fn title(&self) -> &'static str {
        "the toy cloud"
    }

    fn backends(&self) -> &'static [&'static str] {
        &[BACKEND]
    }

    fn estimate(&self, spec: &MachineSpec, zones: &[String], _: &Evidence) -> LookUp {
        look_up(spec, zones)
    }

    fn connect(
        &self,
        _: &dyn WorkloadCluster,
        fleet: &Fleet,
        _: &ClusterState,
    ) -> Result<Connected, ConnectError> {
        let group = fleet
            .sections
            .get("toy")
            .and_then(|section| section.json().get("resourceGroup")?.as_str());
        let group = group.ok_or_else(|| Fault::Fatal("the Fleet needs `spec.toy`".to_owned()))?;
        let backend = Box::new(ScaleSets(Subscription::current()));
        Ok(Connected {
            backend,
            description: format!("resource group {group}"),
            version: None,
        })
    }
}
