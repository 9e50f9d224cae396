//! EKS Anywhere files, where its controller owns the machines and where nothing does.

use remuda_testbed::capi::anywhere::{self, IGNORES_IMAGES, KINDS, SYSTEM};
use remuda_testbed::capi::{Controllers, Management};
use remuda_testbed::object::{annotation, items, label, name, revision, text};
use remuda_testbed::tinkerbell::{BMC, HARDWARE, OWNER, register};
use remuda_testbed::{Kind, PATIENCE, wait_until};
use serde_json::{Value, json};

use super::{NEW, OLD, Yard, erased, kubectl, reach_step, template};
use crate::cluster_api::bind_local_volume;
use crate::run::{remuda, run, shorten_lease};
use crate::site::{APPLY, FLEET, deploy};

const RECENT: &str = "v0.22.0";
pub(super) const PLANE_IMAGE: &str = "http://images.example.com/plane-1.34.gz";
pub(super) const WORKERS: &str = "workerNodeGroupConfigurations";
const SSH_KEY: &str =
    "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA";
const LEASES: [&str; 2] = ["remuda-shop", "remuda.cluster.eksa-system.shop"];
const PAUSED: &str = "anywhere.eks.amazonaws.com/paused";

/// The documents of an EKS Anywhere file.
#[derive(Clone)]
pub(super) struct File {
    pub cluster: Value,
    pub plane_image: &'static str,
    pub worker_image: &'static str,
    /// The workers' `osImageURL`, which their template overrides.
    pub stated_image: &'static str,
    pub selector: Value,
    /// The `global_timeout` of the workers' template.
    pub install_timeout: u32,
}

impl File {
    /// One control plane node, and a nameless group of workers whose template has the image.
    pub(super) fn new(workers: u32) -> File {
        let group = |name, count| json!({"count": count, "machineGroupRef": {"kind": KINDS[2].name, "name": name}});
        let network = json!({
            "pods": {"cidrBlocks": ["10.1.0.0/16"]}, "services": {"cidrBlocks": ["10.2.0.0/16"]},
            "cniConfig": {"cilium": {"skipUpgrade": true}},
        });
        let mut cluster = json!({
            "clusterNetwork": network,
            "kubernetesVersion": "1.34", "datacenterRef": {"kind": KINDS[1].name, "name": FLEET},
            "controlPlaneConfiguration": group("plane", 1),
            WORKERS: Value::from_iter((workers > 0).then(|| group("worker", workers))),
        });
        cluster["controlPlaneConfiguration"]["endpoint"] = json!({"host": "127.0.0.2"});
        let selector = json!({"type": "worker"});
        File {
            cluster,
            plane_image: PLANE_IMAGE,
            worker_image: OLD,
            stated_image: PLANE_IMAGE,
            selector,
            install_timeout: 900,
        }
    }

    fn add_second_group(&mut self) {
        let second = json!({"name": "more", "count": 1, "machineGroupRef": self.cluster[WORKERS][0]["machineGroupRef"]});
        self.cluster[WORKERS].as_array_mut().unwrap().push(second);
    }

    pub(super) fn objects(&self) -> Vec<Value> {
        let object = |kind: Kind, name: &str, spec: Value| json!({"apiVersion": kind.api_version, "kind": kind.name, "metadata": {"name": name}, "spec": spec});
        let users = json!([{"name": "ops", "sshAuthorizedKeys": [SSH_KEY]}]);
        let plane = json!({"hardwareSelector": {"type": "plane"}, "osFamily": "ubuntu", "osImageURL": self.plane_image, "users": users});
        let reference = json!({"kind": KINDS[3].name, "name": "own"});
        let worker = json!({
            "hardwareSelector": self.selector, "osFamily": "ubuntu", "templateRef": reference, "osImageURL": self.stated_image,
            "users": users,
        });
        let mut template = template(self.worker_image);
        template["global_timeout"] = self.install_timeout.into();
        vec![
            object(KINDS[1], FLEET, json!({"tinkerbellIP": "127.0.0.3"})),
            object(KINDS[2], "plane", plane),
            object(KINDS[2], "worker", worker),
            object(KINDS[3], "own", json!({"template": template})),
            object(KINDS[0], FLEET, self.cluster.clone()),
        ]
    }

    pub(super) fn write(&self, yard: &Yard) {
        yard.write_file(
            "fleet.json",
            &String::from_iter(
                self.objects()
                    .iter()
                    .map(|object| format!("---\n{object:#}\n")),
            ),
        );
    }
}

/// A cluster that EKS Anywhere has made from a file.
pub(super) struct Owned {
    _controllers: Controllers,
    pub management: Management,
    pub yard: Yard,
}

impl Owned {
    fn start(release: &str, file: &File, spares: &[&str]) -> Owned {
        let yard = Yard::start(&[]);
        let management = anywhere::install(yard.api(), release, &file.objects());
        spares
            .iter()
            .for_each(|spare| _ = register(yard.api(), SYSTEM, spare, "worker"));
        Owned::once_made(yard, management, file)
    }

    /// Once its controller has the file's objects.
    pub(super) fn once_made(yard: Yard, management: Management, file: &File) -> Owned {
        let controllers = management.start(yard.api(), None);
        let count = 1 + file.cluster[WORKERS][0]["count"].as_u64().unwrap_or(0) as usize;
        wait_until("the machines exist", PATIENCE, || {
            management.list("Machine").len() == count
        });
        yard.api().wait_for_ready_nodes("", count);
        // The stand-in's Machines take no servers, so these get the Hardware that the real provider would have claimed.
        for machine in management.list("Machine") {
            let is_worker = label(&machine, "cluster.x-k8s.io/control-plane-name").is_none();
            let server = text(&machine["spec"]["providerID"])
                .rsplit('/')
                .next()
                .unwrap();
            register(
                yard.api(),
                SYSTEM,
                server,
                if is_worker { "worker" } else { "plane" },
            );
            management.patch(
                "Hardware",
                server,
                &json!({"metadata": {"labels": {OWNER: name(&machine)}}}),
            );
        }
        file.write(&yard);
        yard.run("plan -f fleet.json --exit-code").exits(0);
        Owned {
            _controllers: controllers,
            management,
            yard,
        }
    }

    /// The image that each machine was made from, sorted.
    pub(super) fn images(&self) -> Vec<String> {
        let image = |machine: &Value| {
            let copy = self
                .management
                .get("TinkerbellMachine", name(machine))
                .unwrap();
            let source = annotation(&copy, "cluster.x-k8s.io/cloned-from-name").unwrap();
            let template = self
                .management
                .get("TinkerbellMachineTemplate", source)
                .unwrap();
            let actions = text(&template["spec"]["template"]["spec"]["templateOverride"]);
            actions
                .split_once("IMG_URL: ")
                .unwrap()
                .1
                .lines()
                .next()
                .unwrap()
                .trim_matches('"')
                .to_owned()
        };
        let mut images = Vec::from_iter(self.management.list("Machine").iter().map(image));
        images.sort();
        images
    }

    /// The specs and annotations of EKS Anywhere's objects.
    fn stored(&self) -> Vec<Value> {
        let all = KINDS
            .into_iter()
            .flat_map(|kind| self.yard.api().list(kind));
        all.map(|object| json!([object["spec"], annotation(&object, PAUSED)]))
            .collect()
    }

    #[track_caller]
    pub(super) fn refuses(&self, file: &File, code: i32, words: &str) {
        let before = self.stored();
        file.write(&self.yard);
        let ended = self.yard.run(APPLY).exits(code);
        assert!(
            ended.stdout.contains(words),
            "no {words:?} in {}",
            ended.stdout
        );
        assert_eq!(self.stored(), before);
    }

    /// Its name is `theirs`.
    pub(super) fn add_unreachable_bmc(&self, labels: Value) {
        let bmc = json!({
            "apiVersion": BMC.api_version, "kind": BMC.name, "metadata": {"name": "theirs", "labels": labels},
            "status": {"conditions": [{"type": "Contactable", "status": "False", "message": "no route"}]},
        });
        self.yard
            .api()
            .send("POST", &BMC.collection(Some(SYSTEM)), &bmc)
            .unwrap();
    }

    /// As a kill between the last write and the end of the pause leaves it.
    fn leave_paused(&self) {
        let marks = json!({PAUSED: "true", "remuda.dev/paused": "true"});
        self.yard.api().patch(
            KINDS[0],
            &format!("default/{FLEET}"),
            &json!({"metadata": {"annotations": marks}}),
        );
    }

    /// Has a run write a file that the controller then leaves for later, and kills the run.
    fn kill_while_a_bmc_is_down(&self, file: &File, flags: &str) {
        let yard = &self.yard;
        self.add_unreachable_bmc(json!({}));
        file.write(yard);
        let mut run = yard.spawn(&format!("{APPLY} --allow-blocked {flags}"));
        run.expect("waiting");
        run.kill();
        LEASES
            .iter()
            .for_each(|lease| shorten_lease(&yard.plane, lease));
    }

    /// Under the stand-in, or under the real controller.
    pub(super) fn resume_an_edit_that_is_no_image(&self) {
        let api = self.yard.api();
        let cluster = format!("default/{FLEET}");
        let file = File {
            install_timeout: 1200,
            ..File::new(1)
        };
        let before = self.management.names("Machine");
        self.kill_while_a_bmc_is_down(&file, "");
        let workers = self.yard.plan(3)["pools"][1].take();
        assert_eq!(
            [&workers["action"], &workers["changes"][0]["field"]],
            ["replace", "install.template"]
        );

        self.leave_paused();
        self.refuses(&file, 3, "BMC theirs does not answer");
        api.delete(BMC, &format!("{SYSTEM}/theirs"));
        self.yard.run(APPLY).exits(0);
        let kept = Vec::from_iter(
            self.management
                .names("Machine")
                .into_iter()
                .map(|name| before.contains(&name)),
        );
        assert_eq!(
            (kept.len(), kept.iter().filter(|flag| **flag).count()),
            (2, 1),
            "only the control plane's stays"
        );
        self.yard.run("plan -f fleet.json --exit-code").exits(0);
        assert_eq!(
            annotation(&api.get(KINDS[0], &cluster).unwrap(), "remuda.dev/awaited"),
            None
        );
    }

    fn change_the_image(&self) -> Vec<Value> {
        let yard = &self.yard;
        let plane = || revision(&self.management.list("KubeadmControlPlane")[0]);
        let spare = || revision(&self.management.get("Hardware", "spare").unwrap());
        let before = (plane(), spare());
        File {
            worker_image: NEW,
            ..File::new(3)
        }
        .write(yard);
        let plan = yard.plan(0);
        let [control, workers] = items(&plan["pools"]) else {
            panic!("{plan}")
        };
        assert_eq!(
            [&control["action"], &workers["name"], &workers["action"]],
            ["none", "md-0", "replace"]
        );
        assert_eq!(
            workers["changes"],
            json!([{"field": "image", "from": OLD, "to": NEW, "replacesNodes": true}])
        );
        assert_eq!(
            (
                items(&workers["erases"]).len(),
                &plan["rehearsal"]["peakExtraNodes"]
            ),
            (4, &json!(1))
        );

        let mut run = yard.spawn(APPLY);
        run.expect("waiting");
        for lease in LEASES {
            assert!(
                yard.api()
                    .get(Kind::LEASE, &format!("kube-system/{lease}"))
                    .unwrap()["spec"]["holderIdentity"]
                    .is_string()
            );
        }
        let steps = run.kill().events("step");
        LEASES
            .iter()
            .for_each(|lease| shorten_lease(&yard.plane, lease));
        yard.run(APPLY).exits(0);
        assert_eq!(self.images(), [NEW, NEW, NEW, PLANE_IMAGE]);
        assert_eq!((plane(), spare()), before);
        yard.run("plan -f fleet.json --exit-code").exits(0);
        steps.iter().map(|step| step["step"].clone()).collect()
    }
}

/// EKS Anywhere's issues 6995 and 6834.
#[test]
fn a_new_image_for_the_same_version_goes_through_its_objects() {
    let owned = Owned::start(RECENT, &File::new(3), &["spare"]);
    deploy(owned.yard.api(), "web", 3);
    let status = owned
        .yard
        .run("status -f fleet.json -o json")
        .exits(0)
        .json();
    let holders = items(&status["servers"])
        .iter()
        .map(|server| text(&server["heldBy"]).starts_with("machine "));
    assert_eq!(
        Vec::from_iter(holders),
        [true, true, true, false],
        "{status}"
    );
    assert_eq!(owned.change_the_image(), ["edited"]);
}

#[test]
fn data_on_a_server_that_would_go_blocks_until_it_is_accepted() {
    let owned = Owned::start(RECENT, &File::new(2), &["spare"]);
    let machines = owned.management.list("Machine");
    let worker = machines
        .iter()
        .find(|machine| label(machine, "cluster.x-k8s.io/control-plane-name").is_none())
        .unwrap();
    bind_local_volume(owned.yard.api(), text(&worker["status"]["nodeRef"]["name"]));
    owned.refuses(
        &File {
            worker_image: NEW,
            ..File::new(2)
        },
        3,
        "local-data",
    );
    owned.yard.run(&format!("{APPLY} --allow-blocked")).exits(3);
    owned.refuses(&File::new(1), 3, "local-data");
    owned
        .yard
        .run(&format!("{APPLY} --accept local-data=disk"))
        .exits(0);
}

#[test]
fn a_release_that_ignores_images_has_its_template_rotated() {
    let owned = Owned::start(IGNORES_IMAGES, &File::new(3), &["spare"]);
    assert_eq!(owned.change_the_image(), ["edited", "switched"]);
    assert_eq!(owned.management.names("TinkerbellMachineTemplate").len(), 2);
}

#[test]
fn under_cluster_api_alone_the_template_is_rotated() {
    let owned = Owned::start(RECENT, &File::new(3), &["spare"]);
    owned
        .yard
        .api()
        .delete(KINDS[0], &format!("default/{FLEET}"));
    assert_eq!(owned.change_the_image(), ["switched"]);
}

/// EKS Anywhere's issue 9899.
#[test]
fn the_control_plane_rolls_only_with_a_spare_and_its_quorum() {
    let owned = Owned::start(RECENT, &File::new(1), &["spare"]);
    let file = File {
        plane_image: "http://images.example.com/rebuilt-1.34.gz",
        worker_image: NEW,
        ..File::new(1)
    };
    owned.refuses(
        &file,
        3,
        "shop needs 1 matching server that nothing owns, and has 0",
    );
    let mut in_place = file.clone();
    in_place.cluster["controlPlaneConfiguration"]["upgradeRolloutStrategy"] =
        json!({"type": "RollingUpdate", "rollingUpdate": {"maxSurge": 0}});
    owned.refuses(&in_place, 3, "would stop etcd");

    register(owned.yard.api(), SYSTEM, "second", "plane");
    let members = owned.yard.api().select(
        remuda_testbed::capi::kind("Machine", "v1beta1"),
        "cluster.x-k8s.io/control-plane-name",
    );
    let health = |status| {
        let conditions = json!([{"type": "EtcdMemberHealthy", "status": status}]);
        owned.management.patch(
            "Machine",
            name(&members[0]),
            &json!({"status": {"conditions": conditions}}),
        );
    };
    health("False");
    owned.refuses(&file, 3, "has no healthy etcd member");
    health("True");
    assert_eq!(owned.yard.run(APPLY).exits(0).events("step").len(), 2);
    assert_eq!(owned.images(), [NEW, file.plane_image]);
}

/// EKS Anywhere's issues 7993 and 7986.
#[test]
fn the_first_workers_are_known_to_roll_the_control_plane_and_to_need_servers() {
    let owned = Owned::start(RECENT, &File::new(0), &["a"]);
    owned.refuses(
        &File::new(2),
        3,
        "shop-md-0 needs 2 matching servers that nothing owns, and has 1",
    );
    let pools = &owned.yard.plan(3)["pools"];
    assert_eq!(
        [
            &pools[0]["action"],
            &pools[0]["changes"][0]["field"],
            &pools[1]["action"]
        ],
        ["replace", "taints", "create"]
    );
}

#[test]
fn groups_grow_and_go() {
    let owned = Owned::start(RECENT, &File::new(1), &["a", "b"]);
    let mut file = File::new(2);
    file.add_second_group();
    owned.refuses(
        &File {
            worker_image: NEW,
            ..file.clone()
        },
        3,
        "once the groups that share them have theirs",
    );
    file.write(&owned.yard);
    owned.yard.run(APPLY).exits(0);
    assert_eq!(owned.images(), [OLD, OLD, OLD, PLANE_IMAGE]);

    owned.refuses(&File::new(2), 3, "--prune");
    owned.yard.run(&format!("{APPLY} --prune")).exits(0);
    assert_eq!(owned.management.names("MachineDeployment"), ["shop-md-0"]);
}

#[test]
fn what_its_webhooks_would_refuse_blocks_the_plan() {
    let owned = Owned::start(RECENT, &File::new(1), &["a", "b"]);
    register(owned.yard.api(), SYSTEM, "second", "plane");
    let upgrade = |version: &str, image: &'static str, workers| {
        let mut file = File {
            plane_image: image,
            stated_image: image,
            ..File::new(workers)
        };
        file.cluster["kubernetesVersion"] = version.into();
        file
    };
    let next = |workers| upgrade("1.35", "http://images.example.com/1.35.gz", workers);
    owned.refuses(&next(2), 3, "does not resize");
    owned.refuses(&next(0), 3, "does not delete");
    let mut file = next(1);
    file.add_second_group();
    owned.refuses(&file, 3, "does not create");

    // The pause would let this one through.
    let mut file = File {
        worker_image: NEW,
        ..File::new(1)
    };
    file.cluster[WORKERS][0]["labels"] = json!({"tier": "web"});
    owned.refuses(&file, 3, "does not change the labels of group md-0");

    // Only a dry run tells of these.
    owned.refuses(
        &File {
            selector: json!({"type": "other"}),
            ..File::new(1)
        },
        3,
        "hardwareSelector is immutable",
    );
    owned.refuses(
        &upgrade("1.36", "http://images.example.com/1.36.gz", 1),
        3,
        "but for one minor",
    );
    owned.yard.plane.grant(&["get", "list"], &["*"]);
    let mut as_reader = remuda(&owned.yard.plane, "plan -f fleet.json -o json");
    let plan = run(as_reader.env("KUBECONFIG", owned.yard.plane.user_kubeconfig()))
        .exits(0)
        .json();
    assert!(
        plan["warnings"]
            .to_string()
            .contains("takes the right to patch"),
        "{plan}"
    );
}

#[test]
fn what_its_controller_would_stop_at_blocks_the_plan() {
    let owned = Owned::start("v0.23.6", &File::new(1), &[]);
    let api = owned.yard.api();
    let file = File {
        worker_image: NEW,
        ..File::new(1)
    };
    owned.yard.rack.add(&["far"], "worker");
    owned.refuses(
        &file,
        3,
        "counts only Hardware in eksa-system, which far is not",
    );
    api.delete(HARDWARE, "tink/far");
    register(api, SYSTEM, "spare", "worker");
    owned.refuses(
        &File {
            stated_image: OLD,
            ..file.clone()
        },
        3,
        "does not hold its Kubernetes version",
    );

    let mut in_place = File::new(1);
    in_place.cluster[WORKERS][0]["upgradeRolloutStrategy"] = json!({"type": "InPlace"});
    owned.refuses(&in_place, 3, "another type of upgradeRolloutStrategy");

    register(api, SYSTEM, "both", "plane");
    owned.management.patch(
        "Hardware",
        "both",
        &json!({"metadata": {"labels": {"rack": "1"}}}),
    );
    let twice = File {
        selector: json!({"rack": "1"}),
        ..file.clone()
    };
    owned.refuses(
        &twice,
        3,
        "both is free and matches both rack=1 and type=plane",
    );

    owned.add_unreachable_bmc(json!({}));
    owned.refuses(&file, 3, "BMC theirs does not answer");
    let fix = owned.yard.plan(3)["rehearsal"]["blockers"][0]["fix"].take();
    kubectl(
        &owned.yard.plane,
        owned.yard.plane.dir(),
        text(&fix)
            .trim_start_matches("kubectl ")
            .split("  #")
            .next()
            .unwrap(),
    );
    owned.yard.run(APPLY).exits(0);
    assert_eq!(owned.images(), [NEW, PLANE_IMAGE]);
}

#[test]
fn a_release_that_cannot_skip_a_bmc_is_not_told_to() {
    let owned = Owned::start("v0.24.0", &File::new(1), &["spare"]);
    owned.add_unreachable_bmc(json!({"bmc.tinkerbell.org/skip-contact-check": "true"}));
    owned.refuses(
        &File {
            worker_image: NEW,
            ..File::new(1)
        },
        3,
        "BMC theirs does not answer",
    );
    assert!(text(&owned.yard.plan(3)["rehearsal"]["blockers"][0]["fix"]).contains("describe"));
}

#[test]
fn an_edit_that_its_controller_never_heard_of_is_checked_afresh_and_then_announced() {
    let owned = Owned::start(RECENT, &File::new(1), &[]);
    let file = File {
        worker_image: NEW,
        ..File::new(1)
    };
    owned.yard.api().patch(
        KINDS[3],
        "default/own",
        &json!({"spec": {"template": template(NEW)}}),
    );
    owned.refuses(&file, 3, "shop-md-0 needs 1 matching server");
    // A Machine that is slow to go is no rollout.
    let machines = owned.management.list("Machine");
    let worker = machines
        .iter()
        .find(|machine| label(machine, "cluster.x-k8s.io/control-plane-name").is_none())
        .unwrap();
    let metadata = json!({"name": "slow", "labels": worker["metadata"]["labels"], "finalizers": ["example.com/slow"]});
    let kind = remuda_testbed::capi::kind("Machine", "v1beta1");
    let api = owned.yard.api();
    let slow = json!({"apiVersion": kind.api_version, "kind": kind.name, "metadata": metadata, "spec": {}});
    api.send("POST", &kind.collection(Some(SYSTEM)), &slow)
        .unwrap();
    api.delete(kind, &format!("{SYSTEM}/slow"));
    owned.refuses(&file, 3, "matching server");
    owned.management.patch(
        "Machine",
        "slow",
        &json!({"metadata": {"finalizers": null}}),
    );
    assert_eq!(owned.images(), [OLD, PLANE_IMAGE]);
    register(owned.yard.api(), SYSTEM, "spare", "worker");
    owned.yard.run(APPLY).exits(0);
    assert_eq!(owned.images(), [NEW, PLANE_IMAGE]);
}

#[test]
fn a_killed_edit_that_is_no_image_is_checked_afresh_and_waited_for() {
    Owned::start(RECENT, &File::new(1), &["spare"]).resume_an_edit_that_is_no_image();
}

#[test]
fn an_edit_that_its_controller_has_reconciled_and_ignored_is_not_awaited_again() {
    let owned = Owned::start(IGNORES_IMAGES, &File::new(1), &["spare"]);
    let yard = &owned.yard;
    let cluster = format!("default/{FLEET}");
    let reconciled = || {
        yard.api().get(KINDS[0], &cluster).unwrap()["status"]["childrenReconciledGeneration"].take()
    };
    let before = reconciled();
    File {
        install_timeout: 1200,
        ..File::new(1)
    }
    .write(yard);
    let mut run = yard.spawn(APPLY);
    run.expect("waiting");
    run.kill();
    wait_until("it has reconciled", PATIENCE, || reconciled() != before);
    yard.run("plan -f fleet.json --exit-code").exits(0);
}

#[test]
fn a_killed_prune_is_checked_afresh_and_waited_for() {
    let owned = Owned::start(RECENT, &File::new(1), &["a", "b"]);
    let mut file = File::new(1);
    file.add_second_group();
    file.write(&owned.yard);
    owned.yard.run(APPLY).exits(0);

    owned.kill_while_a_bmc_is_down(&File::new(1), "--prune");
    let dropped = owned.yard.plan(3)["pools"][2].take();
    assert_eq!([&dropped["name"], &dropped["action"]], ["more", "delete"]);
    file.write(&owned.yard);
    assert_eq!(
        owned.yard.plan(3)["pools"][2]["action"],
        "none",
        "the group is put back"
    );
    File::new(1).write(&owned.yard);
    owned.leave_paused();
    owned.yard.api().delete(BMC, &format!("{SYSTEM}/theirs"));
    owned.yard.run(&format!("{APPLY} --prune")).exits(0);
    assert_eq!(owned.management.names("MachineDeployment"), ["shop-md-0"]);
}

#[test]
fn with_no_owner_the_worker_groups_are_ordinary_pools() {
    let yard = Yard::start(&["a", "b"]);
    for (worker_image, server) in [(OLD, "a"), (NEW, "b")] {
        File {
            worker_image,
            ..File::new(1)
        }
        .write(&yard);
        let report = yard.observe(|| {
            let mut run = yard.spawn(APPLY);
            reach_step(&mut run, "booting the installer");
            run.finish()
                .exits(0)
                .says("remuda runs the worker groups itself");
        });
        assert_eq!(
            (erased(&report), &*yard.rack.running()[server]),
            (vec![server], worker_image)
        );
    }

    // Hardware shows an owner whose own objects are out of sight.
    yard.rack.add(&["theirs"], "worker");
    let labels =
        json!({OWNER: "shop-md-0-x", "v1alpha1.tinkerbell.org/ownerNamespace": "eksa-system"});
    yard.rack
        .patch("theirs", &json!({"metadata": {"labels": labels}}));
    File {
        worker_image: NEW,
        ..File::new(2)
    }
    .write(&yard);
    yard.run(APPLY)
        .exits(3)
        .says("EKS Anywhere runs a group md-0 already");
}
