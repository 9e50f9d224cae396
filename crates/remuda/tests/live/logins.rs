//! AWS profiles and SSO, with a stand-in for the SSO portal.

use std::fs;
use std::sync::Arc;
use std::thread;

use remuda_testbed::{JoinerOptions, KubeletOptions};
use serde_json::json;
use tiny_http::{Response, Server};

use crate::run::run;
use crate::site::{Site, pool};

const CONFIG: &str = "
[profile keys]
aws_access_key_id = testing
aws_secret_access_key = testing

[profile work]
sso_start_url = https://example.com/start
sso_region = eu-west-1
sso_account_id = 123456789012
sso_role_name = platform
";
/// The AWS CLI names a login's file after the SHA-1 of its start URL.
const LOGIN: &str = ".aws/sso/cache/b343494cf15ba6b81449840ea93161cf3b27e5e3.json";

#[test]
fn a_profile_gives_the_credentials_also_through_sso() {
    let (site, seeded) = Site::start(KubeletOptions::default(), JoinerOptions::default());
    site.write(&[&pool(&seeded, "asg", 1)]);
    let home = site.plane.dir();
    fs::create_dir_all(home.join(".aws/sso/cache")).unwrap();
    fs::write(home.join(".aws/config"), CONFIG).unwrap();

    let portal = Arc::new(Server::http("127.0.0.1:0").unwrap());
    let plan = |profile: &str| {
        let mut command = site.command(&format!("plan -f fleet.json --profile {profile}"));
        command
            .env("HOME", home)
            .env("AWS_CONFIG_FILE", home.join(".aws/config"));
        run(command.env(
            "AWS_ENDPOINT_URL_SSO",
            format!("http://{}", portal.server_addr()),
        ))
    };
    plan("keys").exits(0);
    plan("absent")
        .exits(1)
        .says("there is no AWS profile absent");
    plan("work").exits(1).says("aws sso login --profile work");

    let log_in = |until: &str| {
        fs::write(
            home.join(LOGIN),
            json!({"accessToken": "from-the-login", "expiresAt": until}).to_string(),
        )
        .unwrap();
    };
    log_in("2020-01-01T00:00:00Z");
    plan("work").exits(1).says("aws sso login --profile work");

    log_in("2999-01-01T00:00:00Z");
    let server = Arc::clone(&portal);
    let tokens = thread::spawn(move || {
        let keys = json!({"accessKeyId": "a", "secretAccessKey": "b", "sessionToken": "c", "expiration": 32e12 as u64});
        Vec::from_iter(server.incoming_requests().map(|request| {
            let token = request
                .headers()
                .iter()
                .find(|header| header.field.equiv("x-amz-sso_bearer_token"));
            let token = token.unwrap().value.to_string();
            request
                .respond(Response::from_string(
                    json!({"roleCredentials": keys}).to_string(),
                ))
                .unwrap();
            token
        }))
    });
    plan("work").exits(0);
    portal.unblock();
    assert_eq!(
        tokens.join().unwrap().first().map(String::as_str),
        Some("from-the-login")
    );
}
