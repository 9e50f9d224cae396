use std::net::TcpListener;
use std::process::Command;
use std::time::Duration;

use remuda_aws_backend::AwsBackend;
use remuda_model::cloud::Identity;
use remuda_provider::Backend;
use remuda_testbed::Fault as Injected;

use crate::world::*;

#[test]
fn connecting_names_the_account_and_refuses_another_cluster() {
    let world = World::new();
    assert_eq!(
        (world.backend.account(), world.backend.cluster_version()),
        ("123456789012", Some("1.34"))
    );
    assert_eq!(
        world.backend.poll_interval(),
        Some(Duration::from_millis(500))
    );

    let open = |name, server: Option<&str>| {
        AwsBackend::with_config(
            &mock_config(world.front.url()),
            &cluster(name),
            identity(),
            server.map(Into::into),
        )
    };
    assert!(fatal(open("shoop", None)).contains("no EKS cluster shoop in eu-west-1"));
    // Only compared, never called.
    assert!(
        fatal(open(
            "shop",
            Some("https://0.gr7.eu-west-1.eks.amazonaws.com")
        ))
        .starts_with("wrong context")
    );

    let expired = Injected::Error {
        status: 403,
        code: "ExpiredToken".into(),
        message: "expired".into(),
    };
    world.front.inject("GetCallerIdentity", expired);
    assert!(fatal(open("shop", None)).contains("credentials have expired"));
}

#[test]
fn an_endpoint_that_hangs_up_is_named() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    std::thread::spawn(move || listener.incoming().for_each(drop));
    let fault = AwsBackend::with_config(
        &mock_config(&format!("http://{address}")),
        &cluster("shop"),
        identity(),
        None,
    )
    .err();
    assert_eq!(
        fault.unwrap().to_string(),
        format!("cannot reach AWS at {address}; check AWS_ENDPOINT_URL")
    );
}

#[test]
fn another_clusters_groups_stop_a_listing_and_another_fleets_do_not_show() {
    let mut world = World::new();
    let launch = world.plain_launch();
    world.perform(grow(&launch, 0, 1));
    let mut elsewhere = connect(
        world.front.url(),
        Identity {
            cluster_uid: "uid-2".into(),
            ..identity()
        },
    );
    assert!(fatal(elsewhere.list(&[])).starts_with("wrong context"));

    let mut neighbour = connect(
        world.front.url(),
        Identity {
            fleet: "sho".into(),
            ..identity()
        },
    );
    assert_eq!(*neighbour.list(&[]).unwrap(), Default::default());
    world.front.clear_calls();
    neighbour.perform(&garbage_collect()).unwrap();
    assert_eq!(world.front.writes(), []);
}

/// A test cannot set its own environment, so this one runs again as a child with the environment to try.
#[test]
fn the_standard_chain_is_used() {
    const IS_CHILD: &str = "REMUDA_TEST_CHILD";
    if std::env::var_os(IS_CHILD).is_some() {
        let backend = AwsBackend::connect(&cluster("shop"), identity(), None);
        println!(
            "{:?}",
            backend.map(|backend| (backend.account().to_owned(), backend.poll_interval()))
        );
        return;
    }
    let world = World::new();
    let run = |has_keys: bool, more: &[(&str, &str)]| {
        let mut child = Command::new(std::env::current_exe().unwrap());
        child
            .args([
                "--exact",
                "connect::the_standard_chain_is_used",
                "--nocapture",
            ])
            .env(IS_CHILD, "1");
        world.aws.configure(&mut child).envs(more.iter().copied());
        if !has_keys {
            child
                .env_remove("AWS_ACCESS_KEY_ID")
                .env_remove("AWS_SECRET_ACCESS_KEY");
        }
        String::from_utf8(child.output().unwrap().stdout).unwrap()
    };
    for (output, expected) in [
        (run(true, &[]), r#"Ok(("123456789012", Some(500ms)))"#),
        (
            run(false, &[]),
            r#"Fatal("no AWS credentials found; set AWS_PROFILE"#,
        ),
        (run(false, &[("AWS_PROFILE", "absent")]), "AWS_PROFILE"),
    ] {
        assert!(output.contains(expected), "{output}");
    }
}
