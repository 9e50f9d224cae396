//! The simulated controllers and defects that other tests rest on, with no run of remuda's.

use remuda_model::api::Phase;
use remuda_sim::{Symptom, Victims};

use crate::harness::{App, Site};

/// Deletes an app's first pod that is not leaving yet, and lets time pass.
fn delete_one(site: &mut Site, app: &str, seconds: u64) {
    let uid = site
        .pods(app)
        .iter()
        .find(|pod| pod.is_active())
        .unwrap()
        .uid
        .clone();
    site.outside(|outside| {
        outside.cluster.delete_pod(&uid);
        outside.pass(seconds);
    });
}

#[test]
fn a_job_replaces_pods_until_its_retries_are_used_up_and_then_ends_them_all() {
    let mut site = Site::legacy(&["a1"]).running(App::job("batch", 2, 1));
    delete_one(&mut site, "batch", 60);
    assert_eq!(site.ready("batch"), 2);
    delete_one(&mut site, "batch", 60);
    assert_eq!(site.pods("batch").len(), 0);
}

#[test]
fn a_pod_that_has_finished_is_not_replaced() {
    let mut site = Site::legacy(&["a1"]).running(App::job("batch", 2, 6).finishing_after(400));
    let phases = |site: &Site| Vec::from_iter(site.pods("batch").iter().map(|pod| pod.phase));
    site.outside(|outside| outside.cluster.finish_pod("batch-0"));
    assert_eq!(phases(&site), [Phase::Succeeded, Phase::Running]);
    site.outside(|outside| outside.pass(115));
    assert_eq!(phases(&site), [Phase::Succeeded; 2]);
}

#[test]
fn a_custom_controller_takes_its_time_and_runs_no_step_twice() {
    let site = Site::legacy(&["a1"]).running(App::custom("db", 3, 40));
    let mut site = site.running(App::custom("step", 1, 0).never_restarting());
    delete_one(&mut site, "db", 44);
    assert_eq!(site.pods("db").len(), 2);
    delete_one(&mut site, "step", 16);
    assert_eq!((site.ready("db"), site.pods("step").len()), (3, 0));
}

#[test]
fn a_partial_defect_fails_only_its_victims() {
    const POOL: &str = "size: 1, capacity: {cpu: 4, example.com/gpu: 1}";
    for (victims, symptom, stuck, phase) in [
        (
            Victims::WithVolumes,
            Symptom::StaysPending,
            "db",
            Phase::Pending,
        ),
        (
            Victims::WithResource("example.com/gpu".into()),
            Symptom::RunsUnready,
            "trainer",
            Phase::Running,
        ),
        (
            Victims::Workload("web".into()),
            Symptom::RunsUnready,
            "web",
            Phase::Running,
        ),
    ] {
        let mut site = Site::with(POOL);
        site.spoil_for(POOL, victims, symptom);
        let site = site
            .running(App::new("db", 1).volumes_in("a"))
            .running(App::new("web", 1));
        let site = site.running(App::new("trainer", 1).needing("example.com/gpu"));
        for app in ["db", "trainer", "web"] {
            assert_eq!(
                site.ready(app),
                usize::from(app != stuck),
                "{app} beside {stuck}"
            );
        }
        assert_eq!(site.pods(stuck)[0].phase, phase);
    }
}

#[test]
fn a_quota_refuses_a_replacement_until_it_has_room() {
    let app = App::new("web", 3).in_own_namespace();
    let key = app.key().unwrap();
    let mut site = Site::legacy(&["a1"]).running(app);
    let has_failure = |site: &Site| {
        let workload = site
            .state()
            .workload(site.state().workload_id(&key).unwrap());
        workload.object.as_ref().unwrap().replica_failure.is_some()
    };
    // A full quota has room once the old pod has stopped.
    site.outside(|outside| outside.set_quota("web", 3));
    delete_one(&mut site, "web", 20);
    assert_eq!((site.ready("web"), has_failure(&site)), (3, false));
    site.outside(|outside| outside.set_quota("web", 2));
    delete_one(&mut site, "web", 600);
    assert_eq!((site.pods("web").len(), has_failure(&site)), (2, true));
    site.outside(|outside| outside.set_quota("web", 9));
    assert_eq!((site.pods("web").len(), has_failure(&site)), (3, false));
}
