//! Lays a pool over the Fleet's defaults, and settles its backend.

use remuda_document::problem::{Diagnostic, Place, Problems, path_to};
use remuda_document::shape::{Item, Value, read_again};
use remuda_provider::{ImpliedBackend, Provider, Registry, StatedPool};

/// A pool with what `spec` says for all pools, read as its provider has it.
pub(super) fn merged(
    providers: &Registry,
    pool: &Item,
    spec: &Item,
    problems: &mut Problems,
) -> StatedPool {
    let is_overridden = |name: &str| match name {
        "name" | "replaces" | "adopts" => true,
        "size" => pool.get(name).is_some(),
        _ => providers
            .all()
            .any(|provider| provider.overrides_default(pool, name)),
    };
    let version = spec
        .get("kubernetesVersion")
        .map(|version| ("kubernetesVersion", version));
    let defaults = Vec::from_iter(
        spec.entries("defaults")
            .filter(|(name, _)| !is_overridden(name))
            .chain(version),
    );
    let merge = |mut fields: Item, provider: Option<&dyn Provider>, problems: &mut Problems| {
        if let (Some(provider), Value::Map(own)) = (provider, &mut fields.value) {
            own.iter_mut()
                .for_each(|(name, item)| settle(provider, name, item, problems));
        }
        for (name, default) in &defaults {
            let mut default = (*default).clone();
            // A default that the pool overrides whole may be meant for another provider.
            let is_used = fields
                .get(name)
                .is_none_or(|own| matches!(own.value, Value::Map(_)));
            provider
                .filter(|_| is_used)
                .into_iter()
                .for_each(|provider| settle(provider, name, &mut default, problems));
            inherit(&mut fields, name, &default);
        }
        fields
    };
    let unsettled = merge(pool.clone(), None, problems);
    let backend = backend_of(providers, &unsettled, problems);
    match backend
        .as_deref()
        .and_then(|backend| providers.named(backend))
    {
        Some(provider) => StatedPool {
            fields: merge(pool.clone(), Some(provider), problems),
            backend,
        },
        None => StatedPool {
            fields: unsettled,
            backend,
        },
    }
}

/// Reports the values that no provider takes, also where no pool's provider has read them.
pub(crate) fn check_unsettled(providers: &Registry, written: &Item, problems: &mut Problems) {
    let Value::Map(entries) = &written.value else {
        return;
    };
    for (name, item) in entries
        .iter()
        .filter(|(_, item)| matches!(item.value, Value::Unread(_)))
    {
        let mut owners = providers
            .all()
            .filter(|provider| provider.tables().field(name).is_some())
            .peekable();
        let first = owners.peek().copied();
        let is_taken = owners.any(|provider| {
            let mut found = Problems::default();
            settle(provider, name, &mut item.clone(), &mut found);
            !found.has_errors()
        });
        if let Some(first) = first.filter(|_| !is_taken && !problems.has_error_at(item.place.span))
        {
            settle(first, name, &mut item.clone(), problems);
        }
    }
}

/// Reads a field whose shape differs between providers.
fn settle(provider: &dyn Provider, name: &str, item: &mut Item, problems: &mut Problems) {
    if let Some(field) = provider.tables().field(name) {
        read_again(item, &field.shape, problems);
    }
}

fn backend_of(providers: &Registry, pool: &Item, problems: &mut Problems) -> Option<String> {
    if let Some(stated) = pool.get("backend") {
        return stated.as_text().map(str::to_owned);
    }
    match providers
        .all()
        .find_map(|provider| provider.implied_backend(pool))
    {
        Some(ImpliedBackend::Named(backend)) => Some(backend.to_owned()),
        Some(ImpliedBackend::Contradictory) => None,
        None => {
            let place = Place::new(&path_to(&pool.place.path, "backend"), pool.key_span);
            let fix = format!("add it, with one of: {}", providers.backends().join(", "));
            problems.error(&place, Diagnostic::new("`backend` is missing", fix));
            None
        }
    }
}

/// Adds a default that `own` does not state. Maps merge key by key.
fn inherit(own: &mut Item, name: &str, default: &Item) {
    let Value::Map(entries) = &mut own.value else {
        return;
    };
    match (entries.get_mut(name), &default.value) {
        (Some(own), Value::Map(inner)) => inner
            .iter()
            .for_each(|(key, default)| inherit(own, key, default)),
        // An unreadable default might have held any of the keys that `own` lacks.
        (Some(own), Value::Invalid) if matches!(own.value, Value::Map(_)) => *own = default.clone(),
        (Some(_), _) => {}
        (None, _) => _ = entries.insert(name.to_owned(), default.clone()),
    }
}
