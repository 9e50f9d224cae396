//! Workloads that a rollout can harm, and generations that harm only some.
//!
//! They are drawn from a generator of their own, so that they change no other draw of a seed.

use std::time::Duration;

use fastrand::Rng;
use remuda_engine::{Cluster, Outcome};
use remuda_model::api::OwnerKind;
use remuda_model::time::Time;
use remuda_sim::{Defects, PartialDefect, Symptom, Victims};

use super::case::Case;
use super::one_of;
use crate::harness::weather::count;
use crate::harness::{App, Outside};

/// The app under a quota, which has a namespace of the same name.
const LIMITED: &str = "limited";
const LIMITED_REPLICAS: u32 = 3;

pub(super) struct Hazards {
    rng: Rng,
    apps: Vec<App>,
}

impl Hazards {
    pub(super) fn new(seed: u64) -> Hazards {
        Hazards {
            rng: Rng::with_seed(!seed),
            apps: Vec::new(),
        }
    }

    /// Whether something happens that does so once in this many times.
    pub(super) fn one_in(&mut self, times: u8) -> bool {
        self.rng.u8(..times) == 0
    }

    /// Keeps the later draws where they are, so that the seeds which tests name stay the same cases.
    pub(super) fn skip_draw(&mut self) {
        self.one_in(3);
    }

    /// Deploys some workloads that can be moved, if that is done with care. They are too small to lack room.
    pub(super) fn deploy(&mut self, case: &mut Case) {
        let rng = &mut self.rng;
        let served = App::new("served", rng.u32(1..7))
            .behind_service()
            .min_ready(one_of(rng, &[0, 10, 45]));
        let served = if rng.bool() {
            served.with_pre_stop()
        } else {
            served
        };
        let candidates = [
            App::custom("custom", rng.u32(1..5), one_of(rng, &[0, 20, 90, 300])),
            App::job("batch", rng.u32(1..4), one_of(rng, &[0, 1, 6]))
                .finishing_after(one_of(rng, &[200, 500])),
            App::new(LIMITED, LIMITED_REPLICAS).in_own_namespace(),
            if rng.bool() {
                served.max_unavailable(one_of(rng, &["1", "2"]))
            } else {
                served
            },
        ];
        self.apps = candidates.into_iter().filter(|_| rng.bool()).collect();
        for app in self.apps.clone() {
            deploy(case, app);
        }
        case.site
            .outside(|outside| outside.set_quota(LIMITED, LIMITED_REPLICAS.into()));
        self.apps.extend(case.apps.clone());
    }

    /// Has a quota shrink and a generation fail some pods, each perhaps, at some time before the storm ends.
    pub(super) fn join_storm(&mut self, case: &mut Case, until: Time) {
        let now = case.site.sim.cluster.now();
        let moment = |rng: &mut Rng| now + Duration::from_secs(rng.u64(..(until - now).as_secs()));
        if self.rng.bool() {
            case.site.at(moment(&mut self.rng), |outside| {
                count("a quota that refuses a replacement");
                outside.set_quota(LIMITED, i64::from(LIMITED_REPLICAS) - 1);
            });
            case.site.at(until, |outside| {
                outside.set_quota(LIMITED, LIMITED_REPLICAS.into())
            });
        }
        if self.rng.bool() {
            let (victims, symptom) = self.partial_defect();
            case.site.at(moment(&mut self.rng), move |outside| {
                count("nodes that fail only some pods");
                let pools = outside
                    .cluster
                    .state()
                    .records
                    .values()
                    .flat_map(|record| record.pools.values());
                let targets = pools.filter_map(|pool| Some(pool.current.as_ref()?.name.clone()));
                let defects = targets.map(|generation| PartialDefect {
                    generation,
                    victims: victims.clone(),
                    symptom,
                });
                outside.cluster.set_defects(Defects {
                    partly_broken: defects.collect(),
                    ..Defects::default()
                });
            });
        }
    }

    /// One more rollout, with hazards that may stop it. Once they are fixed or accepted, it must finish.
    pub(super) fn play(&mut self, case: &mut Case) {
        self.deploy(case);
        let nodes = case.site.node_names();
        case.replace_first_pool();
        match self.rng.u8(..11) {
            // A pool that is paused or rolled back has no new generation.
            0..5 if case.site.prepare(&case.file()).1.pools[0]
                .generation
                .is_some() =>
            {
                let ((victims, symptom), file) = (self.partial_defect(), case.file());
                case.site.spoil_for(&file, victims, symptom);
            }
            5 => case
                .site
                .outside(|outside| outside.set_quota(LIMITED, i64::from(LIMITED_REPLICAS) - 1)),
            6 => deploy(
                case,
                App::new("marked", 1).annotated("karpenter.sh/do-not-disrupt", "true"),
            ),
            7 if self.rng.bool() => {
                let node = self.rng.choice(&nodes).cloned();
                node.into_iter().for_each(|node| {
                    case.site
                        .outside(|outside| outside.add_local_volume("old", &node))
                });
            }
            7 => deploy(case, App::custom("step", 1, 0).never_restarting()),
            8 => deploy(
                case,
                App::new("logs", 1)
                    .owned_by(OwnerKind::StatefulSet)
                    .writing_to_host("/var/lib/logs"),
            ),
            _ => {}
        }
        for _ in 0..self.rng.u8(..4) {
            case.site.script.kill_at = Some(self.rng.u32(..80));
            case.apply();
            case.site
                .hand()
                .pass(one_of(&mut self.rng, &[0, 15, 200, 2000]));
        }
        for _ in 0..self.rng.u8(1..3) {
            let run = case.apply();
            assert!(
                matches!(run.outcome, Outcome::Done | Outcome::Blocked(_)),
                "{:?}",
                run.outcome
            );
        }
        case.site.fix();
        case.site
            .accept(&["local-data", "running-job", "do-not-evict"]);
        case.site.outside(|outside| {
            outside.set_quota(LIMITED, LIMITED_REPLICAS.into());
            outside.pass(1000);
            outside.heal_pods();
        });
        case.retry();
    }

    fn partial_defect(&mut self) -> (Victims, Symptom) {
        let workload = self
            .rng
            .choice(&self.apps)
            .map(|app| Victims::Workload(app.name.clone()));
        let victims = workload
            .filter(|_| self.rng.bool())
            .unwrap_or(Victims::WithVolumes);
        (
            victims,
            one_of(
                &mut self.rng,
                &[Symptom::StaysPending, Symptom::RunsUnready],
            ),
        )
    }
}

fn deploy(case: &mut Case, app: App) {
    if case.is_replay {
        println!("{app:?}");
    }
    case.site.outside(|outside| {
        outside.deploy(&app.cpu(1).tolerating("known"));
        outside.pass(20);
    });
}

/// Every Job's pods succeed.
pub(super) fn finish_jobs(it: &mut Outside<'_>) {
    let pods = it.cluster.state().pods().map(|entry| &entry.pod);
    let of_jobs = pods
        .filter(|pod| pod.template.is_owned_by(&OwnerKind::Job))
        .map(|pod| pod.uid.clone());
    Vec::from_iter(of_jobs)
        .iter()
        .for_each(|uid| it.cluster.finish_pod(uid));
}
