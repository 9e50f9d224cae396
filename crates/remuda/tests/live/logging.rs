//! The libraries' diagnostics, which `RUST_LOG` turns on.

use remuda_testbed::{JoinerOptions, KubeletOptions};

use crate::run::run;
use crate::site::{Site, pool};

const SECRET: &str = "hunter2";

#[test]
fn rust_log_shows_kube_and_the_sdk_and_no_secret() {
    let (site, seeded) = Site::start(KubeletOptions::default(), JoinerOptions::default());
    site.write(&[&pool(&seeded, "asg", 1)]);
    let plan = |directives: &str| {
        let mut command = site.command("plan -f fleet.json -o json");
        command
            .env("AWS_SECRET_ACCESS_KEY", SECRET)
            .env("AWS_SESSION_TOKEN", SECRET);
        let ended = run(command.env("RUST_LOG", directives)).exits(0);
        assert_eq!(ended.json()["pools"][0]["action"], "create");
        ended.stderr
    };
    let sources =
        |log: &str| ["kube_client::", "aws_smithy_runtime::"].map(|target| log.contains(target));
    assert_eq!(sources(&plan("")), [false, false]);
    assert_eq!(sources(&plan("kube=debug")), [true, false]);
    let everything = plan("trace");
    assert_eq!(sources(&everything), [true, true]);
    assert!(
        !everything.contains(SECRET) && !everything.contains("TRACE"),
        "{everything}"
    );
    assert!(plan("kube=loud").contains("RUST_LOG"));

    let static_keys = format!("aws_access_key_id = AKIA{SECRET}\naws_secret_access_key = {SECRET}");
    let failing_helper = "credential_process = echo $PRINTED >&2; false".to_owned();
    for profile in [static_keys, failing_helper] {
        let config = site.plane.dir().join("aws-config");
        std::fs::write(&config, format!("[default]\n{profile}\n")).unwrap();
        let mut command = site.command("plan -f fleet.json");
        command
            .env_remove("AWS_ACCESS_KEY_ID")
            .env_remove("AWS_SECRET_ACCESS_KEY")
            .env("AWS_CONFIG_FILE", config);
        let stderr = run(command.env("RUST_LOG", "debug").env("PRINTED", SECRET)).stderr;
        let logged = Vec::from_iter(stderr.lines().filter(|line| line.contains(" aws_")));
        assert!(
            !logged.is_empty() && logged.iter().all(|line| !line.contains(SECRET)),
            "{stderr}"
        );
    }
}
