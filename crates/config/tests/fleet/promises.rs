//! What holds for any input. The seeded tests and the fuzzer in `fuzz/` both assert it.

use std::time::Duration;

use remuda_config::parse_selector;
use remuda_conformance::Hashed;
use remuda_conformance::PROVIDERS;
use remuda_document::manifests::{Manifests, to_yaml_stream};
use remuda_document::problem::Severity;
use remuda_import::import;
use remuda_import::load;
use remuda_model::amount::Amount;
use remuda_model::api::{Resources, format_quantity};
use remuda_model::time::{parse_duration, spell};
use remuda_model::version::skew;
use remuda_tinkerbell::HardwareFile;

fn is_inert(text: &str) -> bool {
    !text.contains(|c| remuda_model::visible::is_hidden(c) && c != '\n')
}

/// A file is valid or has located problems, and what is printed from it reads the same again.
pub(crate) fn of_a_file(bytes: &[u8]) {
    let loaded = load(&PROVIDERS, "fleet.yaml", bytes);
    assert_eq!(loaded.fleet.is_some(), loaded.count(Severity::Error) == 0);
    assert!(
        loaded
            .problems
            .is_sorted_by_key(|problem| (problem.line, problem.column))
    );
    assert!(
        loaded
            .problems
            .iter()
            .all(|problem| problem.line > 0 && problem.column > 0 && !problem.fix.is_empty())
    );
    assert!(is_inert(&loaded.render(false)));
    if let Some(printed) = import(&PROVIDERS, "", bytes)
        .document
        .map(|document| document.to_yaml())
    {
        assert!(is_inert(&printed), "{printed:?}");
        if let Some(fleet) = loaded.fleet {
            let again = load(&PROVIDERS, "", printed.as_bytes());
            let hashes = |fleet: &remuda_model::fleet::Fleet| {
                Vec::from_iter(fleet.pools.iter().map(|pool| pool.machine.hash()))
            };
            assert_eq!(
                again.fleet.as_ref().map(hashes),
                Some(hashes(&fleet)),
                "{printed}{}",
                again.render(false)
            );
        }
    }
    if let Ok(manifests) = Manifests::read("", bytes) {
        for text in [
            manifests.rewrite(&manifests.objects),
            to_yaml_stream(&manifests.objects),
        ] {
            assert!(is_inert(&text.replace('\t', "")), "{text:?}");
            assert_eq!(
                Manifests::read("", text.as_bytes()).unwrap().objects,
                manifests.objects,
                "{text}"
            );
        }
    }
}

/// A `hardware.csv` has errors, or a Hardware for each server.
pub(crate) fn of_a_hardware_file(bytes: &[u8]) {
    let file = HardwareFile::read(bytes);
    assert!(is_inert(&file.render("hardware.csv")));
    assert!(
        file.problems
            .iter()
            .all(|problem| problem.line > 0 && problem.column > 0)
    );
    if let Some(count) = file.count() {
        let objects = file.objects("tink");
        assert!(
            count > 0
                && objects
                    .iter()
                    .filter(|object| object["kind"] == "Hardware")
                    .count()
                    == count
        );
        assert_eq!(
            Manifests::read("", to_yaml_stream(&objects).as_bytes())
                .unwrap()
                .objects,
            objects
        );
    }
}

/// A quantity, a duration or an amount that is read is written as the same value.
pub(crate) fn of_a_word(word: &str) {
    for name in ["cpu", "memory", "example.com/gpu"] {
        let mut first = Resources::default();
        let mut again = Resources::default();
        if first.set(name, word).is_some() {
            again
                .set(name, &format_quantity(name, first.get(name)))
                .unwrap();
            assert!(first == again && first.get(name) >= 0);
        }
    }
    if let Some(seconds) = parse_duration(word).map(|duration| duration.as_secs()) {
        let whole = Duration::from_secs(seconds);
        assert_eq!(parse_duration(&spell(whole)), Some(whole));
    }
    if let Some(amount) = Amount::parse(word) {
        assert_eq!(Amount::parse(&amount.to_string()), Some(amount));
        assert!(amount.rounded_up(u32::MAX) - amount.rounded_down(u32::MAX) <= 1);
    }
    assert_eq!(skew(word, word), remuda_model::version::Skew::Allowed);
    match parse_selector(word) {
        Ok(selector) => assert!(word.trim().is_empty() || selector != Default::default()),
        Err(message) => assert!(is_inert(&message)),
    }
}
