//! The checker can fail: each test breaks one rule by hand, in remuda's name.

use std::sync::Arc;

use remuda_engine::{Backend, Cluster, Outcome};
use remuda_model::api::{Actor, Effect, NodeEdit, OwnerKind, Stage, Taint};
use remuda_model::cloud::{CloudStep, Launch};
use remuda_model::names;
use remuda_model::record::{Canary, Probe};
use remuda_model::step::{ClusterStep, Eviction};
use remuda_sim::{Symptom, Victims};

use crate::checker::{Allowance, Rule, Tally};
use crate::harness::weather::Side;
use crate::harness::{App, FLEET, NAMESPACE, Site, labels, zone};

const THREE: &str = "size: 3, rollout: {maxSurge: 1}";
const REPLACED: &str = "size: 3, rollout: {maxSurge: 1}, disk: {sizeGiB: 50}";
const SHRUNK: &str = "size: 1";

/// A run that does what it is told.
struct Rogue {
    site: Site,
    launch: Arc<Launch>,
    nodes: Vec<String>,
}

impl Rogue {
    fn on(mut site: Site, pools: &str) -> Rogue {
        let launch = Arc::clone(&site.begin(pools).intent.goals[0].launches[0]);
        Rogue {
            nodes: site.node_names(),
            site,
            launch,
        }
    }

    fn step(&mut self, step: ClusterStep) {
        self.site.sim.cluster.perform(&[step]).remove(0).unwrap();
        self.site.sim.cluster.refresh().unwrap();
    }

    fn edit(&mut self, node: usize, edit: NodeEdit) {
        let node = self.site.node(&self.nodes[node]);
        self.step(ClusterStep::EditNode {
            name: node.name.clone(),
            uid: node.uid.clone(),
            edits: vec![edit],
        });
    }

    fn enter(&mut self, node: usize, stage: Stage) {
        self.edit(
            node,
            NodeEdit::Enter {
                actor: Actor::Fleet(FLEET.into()),
                stage,
                at: self.site.sim.cluster.now(),
            },
        );
    }

    fn evict(&mut self, app: &str, bypass_budgets: bool) {
        let active = self
            .site
            .pods(app)
            .into_iter()
            .filter(|pod| pod.is_active());
        let pod = active.min_by_key(|pod| pod.created).unwrap().clone();
        let namespace = NAMESPACE.to_owned();
        let node = pod.node.unwrap();
        self.step(ClusterStep::Evict(Eviction {
            namespace,
            name: pod.name,
            uid: pod.uid,
            node,
            grace_period: None,
            bypass_budgets,
            only_if_refused: false,
        }));
    }

    fn cloud(&mut self, step: CloudStep) {
        self.site
            .checker
            .borrow_mut()
            .writes(&self.site.inventory(), &step);
        _ = self.site.sim.backend.perform(&step);
        self.site.sim.cluster.refresh().unwrap();
    }

    fn grow(&mut self, letter: char, from: u32, to: u32) {
        self.cloud(CloudStep::Grow {
            launch: Arc::clone(&self.launch),
            zone: zone(letter).into(),
            from,
            to,
        });
    }

    fn remove(&mut self, node: usize) {
        let machine = self
            .site
            .node(&self.nodes[node])
            .machine_id()
            .unwrap()
            .to_owned();
        self.cloud(CloudStep::Remove {
            machine: machine.into(),
            group: None,
        });
    }

    fn end(&mut self, outcome: Outcome) {
        self.site
            .hand()
            .tell(|checker, view| checker.end(view, &outcome));
    }

    fn pass(&mut self, seconds: u64) {
        self.site.hand().pass(seconds);
    }

    /// The checker has made each of these complaints.
    #[track_caller]
    fn broke_each(&mut self, rule: Rule, all: &[&str]) {
        let seen = self.site.checker.borrow().violations.clone();
        for words in all {
            self.site.checker.borrow_mut().violations.clone_from(&seen);
            self.broke(rule, words);
        }
    }

    /// The checker has just complained like this.
    #[track_caller]
    fn broke(&mut self, rule: Rule, words: &str) {
        let seen = std::mem::take(&mut self.site.checker.borrow_mut().violations);
        assert!(
            seen.iter()
                .any(|(each, text)| *each == rule && text.contains(words)),
            "{seen:?}"
        );
    }

    #[track_caller]
    fn is_blameless(&self) {
        assert_eq!(self.site.checker.borrow().violations, []);
    }
}

#[test]
fn deleting_a_pod_or_breaking_its_budget() {
    let site = Site::with(THREE)
        .running(App::new("web", 3).min_available("50%"))
        .running(App::new("bare", 1).ownerless());
    let mut rogue = Rogue::on(site, REPLACED);
    rogue.evict("web", false);
    rogue.is_blameless();
    rogue.evict("bare", false);
    rogue.broke(Rule::EvictionOnly, "may not be removed");
    rogue.evict("web", true);
    rogue.broke(Rule::EvictionOnly, "breaks web");
    rogue.edit(
        2,
        NodeEdit::SyncMetadata {
            labels: Default::default(),
            taints: vec![Taint::bare("new", Effect::NoExecute)],
        },
    );
    rogue.broke(Rule::EvictionOnly, "a taint threw");
}

#[test]
fn removing_a_machine_that_is_in_use() {
    let site = Site::with(THREE).running(
        App::new("db", 1)
            .volumes_in("a")
            .behind_load_balancer(false),
    );
    let mut rogue = Rogue::on(site, SHRUNK);
    rogue.remove(0);
    rogue.broke_each(
        Rule::DrainedFirst,
        &["under db-0", "still had volumes", "still took traffic"],
    );
    let group = rogue.site.inventory().groups[1].id.clone();
    rogue.cloud(CloudStep::CancelLaunches {
        group: group.clone(),
        from: 1,
        to: 0,
    });
    rogue.broke(Rule::DrainedFirst, "lowered");
    rogue.cloud(CloudStep::DeleteGroup { group });
    rogue.broke(Rule::DrainedFirst, "with machines in it");
}

#[test]
fn touching_a_strangers_node() {
    let mut rogue = Rogue::on(Site::legacy(&["a1"]), THREE);
    rogue.enter(0, Stage::Waiting);
    rogue.broke(Rule::OwnMachinesOnly, "edited");
    rogue.remove(0);
    rogue.broke(Rule::OwnMachinesOnly, "terminated");
}

#[test]
fn passing_the_surge_or_the_floor() {
    let mut rogue = Rogue::on(Site::with(THREE), REPLACED);
    rogue.grow('a', 0, 1);
    rogue.is_blameless();
    rogue.grow('b', 0, 1);
    rogue.broke(Rule::SurgeAndFloor, "5 of 4 machines");
    rogue.enter(0, Stage::Draining);
    rogue.broke(Rule::SurgeAndFloor, "leaves 2 of 3");
    rogue.remove(0);
    rogue.broke(Rule::SurgeAndFloor, "2 of 3 are ready");
}

#[test]
fn acting_on_a_failed_read() {
    let mut rogue = Rogue::on(Site::with(THREE), REPLACED);
    rogue
        .site
        .checker
        .borrow_mut()
        .read(Side::Cloud, false, rogue.site.sim.cluster.now());
    rogue.grow('a', 0, 1);
    rogue.broke(Rule::UnknownIsNotEmpty, "failed read");
}

#[test]
fn leaving_a_cordon_or_a_machine_behind() {
    let mut rogue = Rogue::on(Site::with(THREE), REPLACED);
    rogue.enter(0, Stage::Waiting);
    rogue.end(Outcome::Interrupted);
    rogue.broke(Rule::NothingLeftBehind, "cordoned: true");
    let mut rogue = Rogue::on(Site::with(THREE), THREE);
    rogue.grow('a', 1, 2);
    rogue.end(Outcome::Done);
    rogue.broke(Rule::NothingLeftBehind, "4 machines, not 3");
}

#[test]
fn going_on_with_a_bad_generation() {
    let mut site = Site::with(THREE);
    let pools = "size: 3, rollout: {maxSurge: 3}, disk: {sizeGiB: 50}";
    site.spoil(pools, |defects| &mut defects.never_join);
    let mut rogue = Rogue::on(site, pools);
    rogue.grow('a', 0, 1);
    rogue.is_blameless();
    rogue.grow('b', 0, 1);
    rogue.broke(Rule::BadGenerationStops, "a second");
}

#[test]
fn resetting_an_autoscalers_count() {
    let pools = "size: {min: 3, max: 9}";
    let mut site = Site::with(pools);
    site.outside(|outside| assert!(outside.scale_up("main", 'a', true, 1)));
    let mut rogue = Rogue::on(site, pools);
    rogue.grow('a', 2, 1);
    rogue.broke(Rule::AutoscalersCount, "from 2 to 1");
    rogue.remove(0);
    rogue.end(Outcome::Done);
    rogue.broke(Rule::AutoscalersCount, "3 machines, not 4");
}

#[test]
fn waiting_without_a_reason_or_an_end() {
    let mut rogue = Rogue::on(Site::with(THREE), REPLACED);
    for (seconds, words) in [(300, "no reason"), (3600, "nothing has happened")] {
        rogue.site.hand().pass(seconds);
        rogue.site.hand().tell(|checker, view| checker.waited(view));
        rogue.broke(Rule::Deadlines, words);
    }
    rogue.end(Outcome::Blocked(Vec::new()));
    rogue.broke(Rule::Deadlines, "does not say why");
}

#[test]
fn dropping_traffic() {
    let site = Site::with(THREE).running(App::new("web", 3));
    let first = site.node_names().remove(0);
    let mut rogue = Rogue::on(
        site.running(App::new("edge", 1).behind_load_balancer(true).on(&[first])),
        SHRUNK,
    );
    let leave = NodeEdit::LeaveLoadBalancers {
        at: rogue.site.sim.cluster.now(),
    };
    rogue.enter(1, Stage::Waiting);
    rogue.edit(1, leave.clone());
    rogue.broke(Rule::Traffic, "before its turn");
    rogue.enter(0, Stage::Draining);
    rogue.edit(0, leave);
    rogue.broke(Rule::Traffic, "last target");
    rogue.evict("web", false);
    rogue.broke(Rule::Traffic, "still takes traffic");
    rogue.evict("web", false);
    rogue.broke(Rule::Traffic, "2/3 up");
}

/// A pool that is to shrink, with an app's first pod on its first node, and others on its last.
fn shrinking(app: App) -> Site {
    let site = Site::with(THREE);
    let nodes = site.node_names();
    site.running(app.on(&nodes))
        .running(App::new("other", 8).max_unavailable("100%").on(&nodes[2..]))
}

#[test]
fn going_on_while_a_moved_pod_stays_down() {
    let mut site = shrinking(App::new("db", 1));
    site.spoil_for(THREE, Victims::Workload("db".into()), Symptom::StaysPending);
    let mut rogue = Rogue::on(site, SHRUNK);
    rogue.evict("db", false);
    rogue.pass(120);
    rogue.evict("other", false);
    rogue.is_blameless();
    rogue.remove(0);
    rogue.broke(Rule::HarmStops, "before its pods ran elsewhere");
    rogue.pass(1);
    rogue.evict("other", false);
    rogue.broke(
        Rule::HarmStops,
        "was evicted while the replacement of db-0 is overdue",
    );
    rogue.end(Outcome::Done);
    rogue.broke(Rule::HarmStops, "db-0 has no ready replacement");

    // The next run is held to it too.
    rogue.site.begin(SHRUNK);
    rogue.enter(1, Stage::Draining);
    rogue.remove(1);
    rogue.broke_each(
        Rule::HarmStops,
        &["began to drain while", "was terminated while"],
    );
}

#[test]
fn outrunning_a_slow_controller() {
    let mut rogue = Rogue::on(shrinking(App::custom("db", 3, 600)), SHRUNK);
    rogue.evict("db", false);
    rogue.pass(60);
    rogue.is_blameless();
    rogue.evict("db", false);
    rogue.broke(Rule::Traffic, "2/3 up");
    rogue.pass(126);
    rogue.evict("other", false);
    rogue.broke(Rule::HarmStops, "is overdue");
}

#[test]
fn evicting_a_pod_for_good() {
    let marked = |key, value| App::new("work", 1).annotated(key, value);
    for (app, reason, words) in [
        (App::job("work", 1, 0), "running-job", "is lost"),
        (
            App::custom("work", 1, 0).never_restarting(),
            "running-job",
            "is lost",
        ),
        (
            marked("karpenter.sh/do-not-disrupt", "true"),
            "do-not-evict",
            "asked not to",
        ),
        (
            marked("cluster-autoscaler.kubernetes.io/safe-to-evict", "false"),
            "do-not-evict",
            "asked not to",
        ),
    ] {
        let evict_accepting = |object: &str| {
            let mut site = shrinking(app.clone());
            site.accept(&[&format!("{reason}={object}")]);
            let mut rogue = Rogue::on(site, SHRUNK);
            rogue.evict("work", false);
            rogue
        };
        evict_accepting("shop/work").is_blameless();
        evict_accepting("shop/other").broke(Rule::NothingLost, words);
    }
}

#[test]
fn removing_a_machine_with_data_on_it() {
    let mut site = shrinking(
        App::new("logs", 1)
            .owned_by(OwnerKind::StatefulSet)
            .writing_to_host("/data"),
    );
    let first = site.node_names().remove(0);
    site.outside(|outside| outside.add_local_volume("unmounted", &first));
    let mut rogue = Rogue::on(site, SHRUNK);
    rogue.enter(0, Stage::Draining);
    rogue.evict("logs", false);
    rogue.pass(60);
    rogue.is_blameless();
    rogue.remove(0);
    rogue.broke_each(
        Rule::NothingLost,
        &["volume data-unmounted", "hostPath of logs-0"],
    );
}

#[test]
fn removing_a_machine_under_a_local_volumes_pod() {
    let site = Site::with(THREE);
    let nodes = site.node_names();
    let mut rogue = Rogue::on(
        site.running(App::new("db", 1).local_volumes_on(&nodes)),
        SHRUNK,
    );
    rogue.remove(1);
    rogue.is_blameless();
    rogue.remove(0);
    rogue.broke(Rule::NothingLost, "volume data-db-0");
}

#[test]
fn leaving_a_daemon_set_with_no_node() {
    let site = Site::with(THREE);
    let old = labels(&[(
        names::GENERATION,
        site.nodes()[0].label(names::GENERATION).unwrap(),
    )]);
    let mut rogue = Rogue::on(
        site.running(App::daemon("agent").with(|template| template.node_selector = old)),
        REPLACED,
    );
    rogue.grow('a', 0, 1);
    rogue.pass(120);
    rogue.remove(0);
    rogue.broke(Rule::NothingLost, "no new node runs");
}

#[test]
fn outrunning_the_proxies() {
    let mut rogue = Rogue::on(
        shrinking(App::new("web", 6).behind_service().max_unavailable("100%")),
        SHRUNK,
    );
    rogue.evict("web", false);
    rogue.evict("web", false);
    rogue.is_blameless();
    rogue.pass(1);
    rogue.evict("web", false);
    rogue.broke(Rule::Requests, "another eviction too soon");
    // The last replacement is ready 15 seconds later.
    rogue.pass(16);
    rogue.evict("web", false);
    rogue.broke(Rule::Requests, "before the proxies knew");
}

#[test]
fn counting_on_a_pod_that_is_warming_up() {
    let app = App::new("web", 3).min_ready(30);
    for (app, words) in [
        (app.clone().max_unavailable("1"), "still warming up"),
        (app, "2/3 up"),
    ] {
        let mut rogue = Rogue::on(shrinking(app), SHRUNK);
        rogue.evict("web", false);
        rogue.pass(44);
        rogue.evict("web", false);
        rogue.broke(Rule::Requests, words);
    }
}

#[test]
fn moving_a_pod_twice() {
    let mut rogue = Rogue::on(Site::with(THREE).running(App::new("web", 1)), SHRUNK);
    rogue.evict("web", false);
    rogue.site.hand().pass(60);
    rogue.is_blameless();
    rogue.evict("web", false);
    rogue.broke(Rule::MovesOnce, "moves again");
}

#[test]
fn launching_for_nothing_or_in_the_wrong_zone() {
    for (letter, rule, words) in [
        ('a', Rule::ExactLaunches, "launched 1 for Some(0)"),
        ('b', Rule::ZoneBalance, "[0, 2, 1]"),
    ] {
        let mut rogue = Rogue::on(Site::with(THREE), THREE);
        rogue.grow(letter, 1, 2);
        rogue.site.hand().pass(120);
        rogue.remove(0);
        rogue.end(Outcome::Done);
        rogue.broke(rule, words);
    }
}

#[test]
fn an_allowance_for_one_pool_excuses_no_other() {
    let pools = |gib| {
        format!(
            "{{name: main, size: 3, disk: {{sizeGiB: {gib}}}}}, {{name: other, size: {{min: 3, max: 9}}}}"
        )
    };
    let mut rogue = Rogue::on(Site::with(&pools(20)), &pools(50));
    rogue.nodes.sort();
    let now = rogue.site.sim.cluster.now();
    let others = rogue.nodes[3].clone();
    assert!(others.starts_with("other"));
    rogue.site.checker.borrow_mut().edit_failed(&others, now);
    rogue.enter(3, Stage::Draining);
    rogue.is_blameless();
    assert_eq!(Tally::take().times(Allowance::UnconfirmedEdit), 1);
    rogue.enter(3, Stage::Waiting);
    rogue.enter(0, Stage::Draining);
    rogue.broke(Rule::SurgeAndFloor, "leaves 2 of 3");
}

#[test]
fn doubt_about_an_autoscalers_count_ends_at_its_range() {
    let pools = "size: {min: 3, max: 4}, rollout: {maxSurge: 1}";
    let mut rogue = Rogue::on(Site::with(pools), pools);
    rogue.site.checker.borrow_mut().doubts_count("main", 10);
    rogue.grow('a', 1, 3);
    rogue.is_blameless();
    rogue.grow('b', 1, 2);
    rogue.broke(Rule::SurgeAndFloor, "6 of 4 machines");
    rogue.enter(0, Stage::Draining);
    rogue.broke(Rule::SurgeAndFloor, "leaves 2 of 3");
}

#[test]
fn the_canary_excuses_only_one_node_and_one_that_holds_its_pods() {
    let site = Site::with(THREE);
    let nodes = site.node_names();
    let mut rogue = Rogue::on(site.running(App::new("web", 2).on(&nodes)), REPLACED);
    let probe = |uid: &str| Probe {
        uid: uid.into(),
        namespace: NAMESPACE.into(),
        workload: "web".into(),
        healthy: 2,
    };
    let canary = Canary::Probing {
        since: rogue.site.sim.cluster.now(),
        probes: vec![probe("web-0"), probe("web-1")],
    };
    rogue.site.sim.cluster.mutate(|state, _| {
        let entry = state
            .records
            .get_mut(FLEET)
            .unwrap()
            .pools
            .get_mut("main")
            .unwrap();
        entry.rollout.get_or_insert_default().canary = canary;
    });
    rogue.enter(0, Stage::Draining);
    rogue.is_blameless();
    rogue.enter(1, Stage::Draining);
    rogue.broke(Rule::SurgeAndFloor, "leaves 1 of 3");
    rogue.enter(2, Stage::Draining);
    rogue.broke(Rule::SurgeAndFloor, "leaves 0 of 3");
}

#[test]
fn a_failure_excuses_a_cordon_only_while_calls_fail() {
    let mut rogue = Rogue::on(Site::with(THREE), REPLACED);
    rogue.enter(0, Stage::Waiting);
    rogue.end(Outcome::Failed(remuda_engine::Fault::NotCleanedUp(
        Box::new(remuda_engine::Fault::NoEffect),
    )));
    rogue.broke(Rule::NothingLeftBehind, "cordoned: true");
}
