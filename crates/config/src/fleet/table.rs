//! The common fields and every provider's, as the one shape that a Fleet is read against.

use remuda_document::shape::Shape::{AnyOf, List, Record, Text};
use remuda_document::shape::{Field, Shape, TextFormat};
use remuda_provider::{Registry, Tables};

use super::fields::{MACHINE, NEVER_DEFAULTS, POOL_ONLY, SETTINGS, SPEC, TOP};

/// A whole Fleet document.
pub fn fleet_shape(providers: &'static Registry) -> &'static Shape {
    // A registry lives as long as the program, and builds this once.
    providers.fleet_shape(|| {
        let [identity, machine, settings] = pool_fields(providers).map(|fields| &*fields.leak());
        let pool = Record(vec![identity, machine, settings].leak());
        let defaults = Record(vec![machine, settings, NEVER_DEFAULTS].leak());
        let about_pools =
            "The node pools, in the order in which they roll. Write `[]` to prune the last one.";
        let mut spec = vec![
            Field::new("pools", List(Box::leak(Box::new(pool))), about_pools)
                .required()
                .known_as(&[
                    "nodePools",
                    "nodeGroups",
                    "managedNodeGroups",
                    "workerNodes",
                ]),
            Field::new(
                "defaults",
                defaults,
                "Fields for every pool: any but `name`, `replaces` and `adopts`.",
            ),
        ];
        spec.extend(
            providers
                .all()
                .filter_map(|provider| provider.tables().section),
        );
        let spec = Field::new(
            "spec",
            Record(vec![&*spec.leak(), SPEC].leak()),
            "The cluster and its pools.",
        );
        Record(vec![TOP, vec![spec.required()].leak()].leak())
    })
}

/// A pool's fields: those that say which it is, those that make up its generation, and those that change in place.
pub fn pool_fields(providers: &Registry) -> [Vec<Field>; 3] {
    let backends = Box::leak(Box::new(TextFormat::one_of(
        "backend",
        providers.backends().leak(),
    )));
    let about =
        "What launches the machines. Default: on AWS, `ec2` with `image` and otherwise `eks`.";
    let backend = Field::new("backend", Text(backends), about);
    let machine = [
        &[backend],
        MACHINE,
        &union(providers, |tables| tables.machine),
    ]
    .concat();
    [
        POOL_ONLY.to_vec(),
        machine,
        [SETTINGS, &union(providers, |tables| tables.settings)].concat(),
    ]
}

/// Each name once. Where providers mean different things by one, its value is read once the pool's is known.
fn union(providers: &Registry, table: fn(Tables) -> &'static [Field]) -> Vec<Field> {
    let mut namesakes: Vec<Vec<&Field>> = Vec::new();
    for field in providers
        .all()
        .flat_map(|provider| table(provider.tables()))
    {
        match namesakes.iter_mut().find(|same| same[0].name == field.name) {
            Some(same) if same.iter().any(|known| known.about == field.about) => {}
            Some(same) => same.push(field),
            None => namesakes.push(vec![field]),
        }
    }
    let joined = |same: Vec<&Field>| match same[..] {
        [only] => *only,
        _ => Field {
            shape: AnyOf(Vec::from_iter(same.iter().map(|field| field.shape)).leak()),
            about: Vec::from_iter(same.iter().map(|field| field.about))
                .join(" ")
                .leak(),
            ..*same[0]
        },
    };
    namesakes.into_iter().map(joined).collect()
}
