//! What must hold of a provider's fields and hashes.

use remuda_model::fleet::{Fleet, MachineSpec, ProviderConfig};
use remuda_provider::Registry;

fn load(providers: &'static Registry, text: &str) -> Fleet {
    let loaded = remuda_config::load(providers, "fleet.yaml", text.as_bytes());
    loaded
        .fleet
        .clone()
        .unwrap_or_else(|| panic!("{}", loaded.render(false)))
}

/// Takes two Fleet files whose first pools need different machines. Panics unless each keeps its generation when it is
/// stored or printed, and a field from a newer release is noticed.
pub fn check_format(providers: &'static Registry, files: [&str; 2]) {
    let hashes = files.map(|text| {
        let fleet = load(providers, text);
        let spec = &fleet.pools[0].machine;
        let provider = providers
            .named(&spec.backend)
            .expect("the backend is registered");
        let hash = provider.hash(spec);

        let stored: MachineSpec =
            serde_json::from_value(serde_json::json!(spec)).expect("a stored spec is read");
        assert!(
            provider.understands(&stored),
            "a stored spec is not understood"
        );
        assert_eq!(
            provider.hash(&stored),
            hash,
            "storing a spec changes its hash"
        );
        assert_eq!(
            provider.traits(&stored),
            fleet.pools[0].traits,
            "storing a spec changes its traits"
        );

        let mut newer = spec.config.json().clone();
        newer.insert("fromANewerRelease".to_owned(), true.into());
        let newer = MachineSpec {
            config: ProviderConfig::from(newer),
            ..stored
        };
        assert!(
            !provider.understands(&newer),
            "an unknown field goes unnoticed"
        );

        let printed = load(
            providers,
            &remuda_config::fleet::document(providers, &fleet, None).to_yaml(),
        );
        assert_eq!(
            provider.hash(&printed.pools[0].machine),
            hash,
            "printing a pool changes its hash"
        );
        assert_eq!(
            printed.sections, fleet.sections,
            "printing a Fleet changes its sections"
        );

        let schema = remuda_config::resource_schema(providers);
        for field in provider.tables().fields() {
            let described = &schema["properties"]["pools"]["items"]["properties"][field.name];
            assert!(described.is_object(), "the CRD lacks {}", field.name);
        }
        hash
    });
    assert_ne!(hashes[0], hashes[1], "different machines have one hash");
}
