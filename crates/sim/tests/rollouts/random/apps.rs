//! Random workloads.

use fastrand::Rng;
use remuda_model::api::{Operator, OwnerKind, Requirement, Selector};
use remuda_model::names;

use super::{Pressure, Scale, one_of};
use crate::harness::App;

/// Workloads for a cluster with this many nodes. Unless it is hostile, each can lose a pod and run it elsewhere.
pub(super) fn random_apps(pressure: Pressure, scale: Scale, nodes: u32, rng: &mut Rng) -> Vec<App> {
    let hostile = pressure == Pressure::Hostile;
    let mut apps = Vec::new();
    for index in 0..rng.u32(2..6) {
        let mut app = App::new(&format!("app{index}"), rng.u32(1..6));
        app = match rng.u8(..if hostile { 13 } else { 8 }) {
            0 | 1 => app.volumes_in(if hostile { "abc" } else { "ab" }),
            2 => App::new(&app.name, app.replicas.min(2)).one_per_node(),
            3 => app.behind_load_balancer(rng.bool()),
            4 => app.owned_by(OwnerKind::StatefulSet),
            5 if pressure == Pressure::Loose => {
                app.with(|template| template.grace_seconds = Some(600))
            }
            8 => app.spread_over(one_of(rng, &[names::ZONE, names::ZONE, names::HOSTNAME])),
            9 => app.one_per_node(),
            10 => app.tolerating(one_of(rng, &["", "new"])),
            11 => app.with(|template| template.priority = one_of(rng, &[-10, 1000])),
            12 if rng.u8(..4) == 0 => app.ownerless(),
            _ => app,
        };
        let cpu = match pressure {
            Pressure::Loose => 100,
            Pressure::Tight => 500,
            Pressure::Hostile => one_of(rng, &[100, 100, 500, 1500]),
        };
        apps.push(with_budget(app.cpu(cpu), hostile, rng));
    }
    if scale == Scale::Large {
        let cpu = if pressure == Pressure::Tight {
            500
        } else {
            100
        };
        let wide = App::new("wide", nodes)
            .behind_load_balancer(rng.bool())
            .max_unavailable("10%");
        let stateful = App::new("stateful", rng.u32(20..60))
            .volumes_in("ab")
            .max_unavailable("25%");
        apps.extend([wide.cpu(cpu), stateful.cpu(cpu)]);
    }
    if pressure == Pressure::Tight {
        // A node holds seven such pods beside its DaemonSet.
        let taken: u32 = apps.iter().map(|app| app.replicas).sum();
        let filler = App::new(
            "filler",
            (nodes * 7).saturating_sub(taken + rng.u32(..5)).max(1),
        )
        .cpu(500);
        apps.push(if scale == Scale::Large {
            filler.max_unavailable("10%")
        } else {
            with_budget(filler, false, rng)
        });
    }
    apps.into_iter()
        .map(|app| app.tolerating("known"))
        .collect()
}

fn with_budget(app: App, hostile: bool, rng: &mut Rng) -> App {
    let spare = (app.replicas - 1).to_string();
    let mut app = match rng.u8(..7) {
        0 => app.max_unavailable("1"),
        1 => app.max_unavailable(one_of(rng, &["2", "10%", "50%"])),
        2 => app.min_available(&spare),
        3 if app.replicas > 1 => app.min_available("50%"),
        4 if hostile && rng.u8(..3) == 0 => app.min_available("100%"),
        _ => app,
    };
    if let Some(budget) = &mut app.budget {
        budget.always_allows_unhealthy = rng.bool();
        let by = |operator, values| Requirement {
            key: "app".to_owned(),
            operator,
            values,
        };
        let requirement = match rng.u8(..12) {
            0..4 => by(Operator::In, vec![app.name.clone(), "absent".to_owned()]),
            4 if hostile => by(Operator::NotIn, vec!["agent".to_owned(), "app0".to_owned()]),
            _ => return app,
        };
        budget.selector = Some(Selector {
            expressions: vec![requirement],
            ..Selector::default()
        });
    }
    app
}
