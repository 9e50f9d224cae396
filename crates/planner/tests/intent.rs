//! Which generation a pool aims at, where its file or its account has moved on and its machines need not.

use remuda_aws::spec::OnAws;
use remuda_conformance::PROVIDERS;
use remuda_model::adoption::Candidate;
use remuda_model::cloud::{Group, Inventory, LookUp, Owned};
use remuda_model::fleet::{Fleet, Pool};
use remuda_model::generation::{Generation, Pins};
use remuda_model::state::ClusterState;
use remuda_planner::intent::{Existing, Goal, Options, choose_targets};

const RUNNING: &str = "1.34.1-20251201";

struct Account {
    state: ClusterState,
    inventory: Inventory,
    candidates: Vec<Candidate>,
    /// The zones in which a subnet can be found.
    zones: &'static str,
}

fn pool(change: impl FnOnce(&mut Pool)) -> Pool {
    let mut pool = Pool {
        name: "web".into(),
        is_translated: true,
        ..Pool::default()
    };
    pool.machine.kubernetes_version = Some("1.34".into());
    pool.settings.zones = vec!["a".into(), "b".into()];
    pool.machine.backend = "eks".into();
    change(&mut pool);
    pool
}

impl Account {
    fn new() -> Account {
        Account {
            state: ClusterState::default(),
            inventory: Inventory::default(),
            candidates: Vec::new(),
            zones: "ab",
        }
    }

    /// Stores the record, and gives the target a group.
    fn aim(&mut self, pool: Pool) -> Result<(Generation, Goal), String> {
        let fleet = Fleet {
            name: "shop".into(),
            pools: vec![pool],
            ..Fleet::default()
        };
        let Account {
            state,
            inventory,
            candidates,
            zones,
        } = self;
        let existing = Existing {
            state,
            inventory,
            candidates,
            cluster_version: Some("1.34"),
        };
        let (mut intent, mut record) = choose_targets(
            &PROVIDERS,
            &fleet,
            existing,
            &Options::default(),
            |pool, spec| {
                if let Some(zone) = pool
                    .settings
                    .zones
                    .iter()
                    .find(|zone| !zones.contains(*zone))
                {
                    return Err(format!("no subnet in {zone}"));
                }
                let subnets = zones
                    .chars()
                    .map(|zone| (zone.to_string(), vec![format!("subnet-{zone}")]))
                    .collect();
                let release = spec.aws().release_version.clone().or(Some(RUNNING.into()));
                Ok(LookUp {
                    pins: Pins {
                        subnets,
                        release,
                        ..Pins::default()
                    },
                    ..LookUp::default()
                })
            },
        )?;
        let entry = record.pools.get_mut("web").unwrap();
        let target = entry.current.clone().unwrap();
        entry.proven.push(target.name.clone());
        state.records.insert("shop".into(), record);
        let owned = Owned {
            pool: "web".into(),
            generation: target.name.clone(),
            ..Owned::default()
        };
        inventory.groups.push(Group {
            owned: Some(owned),
            ..Group::default()
        });
        Ok((target, intent.goals.remove(0)))
    }

    fn target(&mut self, change: impl FnOnce(&mut Pool)) -> Generation {
        self.aim(pool(change)).unwrap().0
    }
}

#[test]
fn undoing_an_edit_returns_to_the_old_machines_though_they_lack_a_later_field() {
    let edits: [fn(&mut Pool); 2] = [
        |pool| pool.machine.aws_mut().efa = true,
        |pool| pool.machine.aws_mut().release_version = Some(RUNNING.into()),
    ];
    for state_more in edits {
        let mut account = Account::new();
        let first = account.target(|_| {});
        let second = account.target(|pool| {
            state_more(pool);
            pool.machine.aws_mut().max_pods = Some(30);
        });
        assert_ne!(second.name, first.name);
        assert_eq!(account.target(state_more).name, first.name);
    }
}

#[test]
fn a_zone_with_no_ready_node_keeps_its_pinned_subnets() {
    let mut account = Account::new();
    let first = account.target(|_| {});
    account.zones = "a";
    assert_eq!(account.target(|_| {}), first);
    assert_eq!(
        account
            .target(|pool| pool.machine.aws_mut().max_pods = Some(30))
            .pins
            .subnets,
        first.pins.subnets
    );
    assert_eq!(
        account
            .aim(pool(|pool| pool.settings.zones.push("c".into())))
            .unwrap_err(),
        "no subnet in c"
    );
    assert_eq!(
        account
            .aim(pool(|pool| pool
                .machine
                .aws_mut()
                .subnets
                .push("subnet-a".into())))
            .unwrap_err(),
        "no subnet in b"
    );
}

#[test]
fn an_eksctl_file_takes_no_group_back_to_the_release_that_it_was_created_with() {
    let stating = |release: &'static str| {
        move |pool: &mut Pool| {
            (pool.adopts, pool.machine.aws_mut().release_version) =
                (Some("web".into()), Some(release.into()))
        }
    };
    let mut account = Account::new();
    let created_with = stating("1.34.1-20251101");
    let pins = Pins {
        release: Some(RUNNING.into()),
        ..Pins::default()
    };
    let spec = pool(|_| {}).machine;
    account.candidates.push(Candidate {
        name: "web".into(),
        spec,
        pins,
        adoptable: true,
        ..Candidate::default()
    });
    let (adopted, goal) = account.aim(pool(created_with)).unwrap();
    assert!(
        goal.adoption.is_some() && goal.notes.concat().contains("passed over"),
        "{:?}",
        goal.notes
    );
    assert_eq!(account.target(created_with).name, adopted.name);
    let edited = account.target(|pool| {
        created_with(pool);
        pool.machine.aws_mut().max_pods = Some(30);
    });
    assert_eq!(edited.pins.release.as_deref(), Some(RUNNING));

    account.inventory.groups.drain(..2);
    for chosen in ["1.34.2-20260201", "1.34.2-20260101"] {
        assert_eq!(
            account.target(stating(chosen)).pins.release.as_deref(),
            Some(chosen)
        );
    }
}
