//! The joiner and the observer: a careful rollout is found safe, and each mistake is caught.

use std::time::{Duration, Instant};

use remuda_testbed::object::{condition, key, label, name, node_of, text};
use remuda_testbed::{
    Api, Aws, AwsClient, Breach, ControlPlane, ForeignGroup, Group, JoinerOptions, Kind,
    KubeletOptions, Moves, Observer, PATIENCE, Seeded, annotation, build, wait_until,
};
use serde_json::{Value, json};

struct Bed {
    cluster: ControlPlane,
    aws: Aws,
    seeded: Seeded,
}

#[test]
fn the_joiner_and_the_observer_tell_the_truth() {
    let aws = Aws::start();
    let bed = Bed {
        cluster: ControlPlane::start(),
        seeded: aws.seed("shop", "1.34"),
        aws,
    };
    let _kubelet = bed.cluster.kubelet(KubeletOptions::default());
    let scenarios: [fn(&Bed); 6] = [
        instances_join_once_and_late,
        bare_instances_ignore_their_user_data,
        a_careful_rollout_is_safe,
        a_broken_budget_is_caught,
        a_second_move_is_caught,
        careless_machine_handling_is_caught,
    ];
    for scenario in scenarios {
        scenario(&bed);
        for group in bed.aws.groups() {
            let params = [
                ("AutoScalingGroupName", group.name.as_str()),
                ("ForceDelete", "true"),
            ];
            bed.aws
                .query("autoscaling", "DeleteAutoScalingGroup", &params);
        }
        assert_eq!(bed.aws.live_instances(), []);
        bed.cluster.reset();
    }
}

impl Bed {
    fn group(&self, name: &str, size: u32, labels: &str) -> Group {
        let subnets = &self.seeded.network.private_subnets;
        let group = self.aws.seed_group(
            &self.seeded,
            &ForeignGroup {
                name,
                size,
                subnets,
                labels,
            },
        );
        let params = [
            ("AutoScalingGroupName", name),
            ("MinSize", "0"),
            ("DesiredCapacity", &size.to_string()),
        ];
        self.aws
            .query("autoscaling", "UpdateAutoScalingGroup", &params);
        group
    }
}

fn instance_of(node: &Value) -> &str {
    text(&node["spec"]["providerID"])
        .rsplit('/')
        .next()
        .unwrap()
}

fn remove(aws: &AwsClient, instance: &str) {
    let params = [
        ("InstanceId", instance),
        ("ShouldDecrementDesiredCapacity", "true"),
    ];
    aws.query(
        "autoscaling",
        "TerminateInstanceInAutoScalingGroup",
        &params,
    );
}

fn run_web(api: &Api, replicas: u32) -> Vec<Value> {
    api.create(&build::deployment("web", replicas).build());
    api.create(&build::budget("web").max_unavailable(1).build());
    let pods = api.wait_for_ready_pods("app=web", replicas as usize);
    api.wait_for_budgets();
    pods
}

fn instances_join_once_and_late(bed: &Bed) {
    let api = bed.cluster.api();
    let delay = Duration::from_secs(1);
    let start = Instant::now();
    let options = JoinerOptions::default()
        .delay(delay)
        .never_join(|instance| instance.group() == Some("broken"));
    let _joiner = bed.aws.joiner(api, options);
    bed.group("broken", 1, "");
    let group = bed.group("ml", 2, "tier=ml --register-with-taints=team=ml:NoSchedule");
    let nodes = api.wait_for_ready_nodes("tier=ml", 2);
    assert!(start.elapsed() >= delay);

    let node = &nodes[0];
    assert!(
        group
            .instances
            .iter()
            .any(|id| node["spec"]["providerID"] == format!("aws:///eu-west-1a/{id}"))
    );
    assert_eq!(
        label(node, "topology.kubernetes.io/zone"),
        Some("eu-west-1a")
    );
    assert_eq!(
        label(node, "node.kubernetes.io/instance-type"),
        Some("m6i.xlarge")
    );
    assert_eq!(
        node["spec"]["taints"],
        json!([{"key": "team", "value": "ml", "effect": "NoSchedule"}])
    );
    let room = &node["status"]["allocatable"];
    assert_eq!([&room["cpu"], &room["pods"]], ["3920m", "58"]);

    api.delete(Kind::NODE, name(&nodes[1]));
    remove(&bed.aws, instance_of(node));
    wait_until("the node is unreachable", PATIENCE, || {
        condition(&api.get(Kind::NODE, name(node)).unwrap(), "Ready") == Some("Unknown")
    });
    assert_eq!(
        api.list(Kind::NODE).len(),
        1,
        "neither the deleted nor the broken one joins"
    );
}

fn bare_instances_ignore_their_user_data(bed: &Bed) {
    let api = bed.cluster.api();
    let _joiner = bed.aws.joiner(api, JoinerOptions::default().bare());
    bed.group("bare", 1, "tier=ml");
    assert_eq!(label(&api.wait_for_ready_nodes("", 1)[0], "tier"), None);
}

fn a_careful_rollout_is_safe(bed: &Bed) {
    let api = bed.cluster.api();
    let _joiner = bed.aws.joiner(api, JoinerOptions::default());
    bed.group("old", 1, "age=old");
    let old = &api.wait_for_ready_nodes("age=old", 1)[0];
    api.create(&build::daemon_set("logs").build());
    let pods = run_web(api, 3);

    let observer = Observer::start(api, Some(&bed.aws));
    bed.group("new", 1, "age=new");
    api.wait_for_ready_pods("app=logs", 2);
    api.cordon(name(old), true);
    for pod in &pods {
        wait_until("the budget has room", PATIENCE, || {
            api.evict(&key(pod)).is_ok()
        });
    }
    api.wait_for_ready_pods("app=web", 3);
    remove(&bed.aws, instance_of(old));
    api.delete(Kind::NODE, name(old));

    let report = observer.finish();
    report.assert_safe();
    assert_eq!(
        (
            report.launched.len(),
            report.peak_live_instances,
            report.lowest_ready_nodes
        ),
        (1, 2, 1)
    );
    let moves = Moves {
        total: 3,
        most_for_one_pod: 1,
    };
    assert_eq!(report.moves, [("default/web".to_owned(), moves)].into());
}

fn a_broken_budget_is_caught(bed: &Bed) {
    let api = bed.cluster.api();
    api.create(&build::node("a").build());
    let pods = run_web(api, 3);
    api.cordon("a", true);

    let observer = Observer::start(api, None);
    api.delete(Kind::POD, &key(&pods[0]));
    api.delete(Kind::POD, &key(&pods[1]));
    let report = observer.finish();
    let breach = Breach {
        budget: "default/web".into(),
        pod: key(&pods[1]),
        ready: 1,
        required: 2,
    };
    assert_eq!(report.breaches, [breach]);
    assert_eq!(report.left_cordoned, ["a"]);
    assert_eq!(report.violations().len(), 2);
}

fn a_second_move_is_caught(bed: &Bed) {
    let api = bed.cluster.api();
    api.create(&build::node("a").build());
    api.create(&build::stateful_set("db", 2).build());
    let originals = run_web(api, 3);
    api.wait_for_ready_pods("app=db", 2);

    // Two moves among three replicas: a plain count would pass this.
    let observer = Observer::start(api, None);
    let replace = |pod: &Value, selector, count| {
        api.delete(Kind::POD, &key(pod));
        api.wait_for_ready_pods(selector, count)
    };
    let pods = replace(&originals[0], "app=web", 3);
    let replacement = pods
        .iter()
        .find(|pod| originals.iter().all(|old| name(old) != name(pod)));
    replace(replacement.unwrap(), "app=web", 3);
    for pod in api.select(Kind::POD, "app=db") {
        replace(&pod, "app=db", 2);
    }
    let report = observer.finish();
    assert_eq!(report.moved_twice(), ["default/web"]);
    assert_eq!(
        report.moves["default/db"],
        Moves {
            total: 2,
            most_for_one_pod: 1
        }
    );
    assert_eq!(
        report.violations(),
        ["a pod of default/web moved more than once"]
    );
}

fn careless_machine_handling_is_caught(bed: &Bed) {
    let api = bed.cluster.api();
    let front = bed.aws.front();
    let _joiner = bed.aws.joiner(
        api,
        JoinerOptions::default().never_join(|instance| instance.group() == Some("spare")),
    );
    bed.group("busy", 2, "");
    bed.group("spare", 0, "");
    let nodes = api.wait_for_ready_nodes("", 2);
    api.create(
        &build::pod("stuck")
            .annotation(annotation::NEVER_TERMINATE, "")
            .build(),
    );
    let pod = &api.wait_for_ready_pods("app=stuck", 1)[0];
    let node = nodes
        .iter()
        .find(|node| node_of(pod) == Some(name(node)))
        .unwrap();

    let observer = Observer::start(api, Some(&bed.aws));
    for size in ["3", "0"] {
        let params = [
            ("AutoScalingGroupName", "spare"),
            ("MaxSize", "3"),
            ("DesiredCapacity", size),
        ];
        front.query("autoscaling", "UpdateAutoScalingGroup", &params);
    }
    api.evict("stuck").unwrap();
    remove(&bed.aws, instance_of(node));
    api.delete(Kind::NODE, name(node));

    let report = observer.finish();
    assert_eq!(
        (
            report.launched.len(),
            report.peak_live_instances,
            report.lowest_ready_nodes
        ),
        (3, 5, 1)
    );
    let expected = format!(
        "{} was terminated while {} held default/stuck",
        instance_of(node),
        name(node)
    );
    assert_eq!(report.violations(), [expected]);
}
