//! Starts moto, and points programs at it.

use std::ops::Deref;
use std::process::Command;
use std::sync::{Arc, Mutex, Weak};

use super::client::{ACCESS_KEY, AwsClient, Request};
use super::front::Front;
use super::images::Image;
use super::joiner::{Joiner, JoinerOptions};
use crate::Api;
use crate::pool::{Loan, Pool};
use crate::process::{Scratch, Server};

/// What a front calls after each change to instances, before it answers.
pub(crate) type Listener = dyn Fn() + Send + Sync;
pub(super) type Listeners = Arc<Mutex<Vec<Weak<Listener>>>>;

const REGION: &str = "eu-west-1";

/// The running server.
struct Moto {
    // Declared before `_dir`, so that the server ends before its files go.
    _server: Server,
    _dir: Scratch,
    url: String,
}

impl Moto {
    fn start(settings: &[(&str, &str)]) -> Moto {
        let dir = Scratch::new();
        std::fs::write(
            dir.path().join("images.json"),
            Image::catalogue().to_string(),
        )
        .expect("write the images");
        let env = [
            settings,
            &[
                ("AWS_EC2_METADATA_DISABLED", "true"),
                ("PYTHONUNBUFFERED", "1"),
            ],
        ]
        .concat();
        let args = ["--host=127.0.0.1", "--port=0"];
        let mut server = Server::spawn("moto/bin/moto_server", dir.path(), &args, &env);
        let rest = server
            .wait_for_log("Running on http://127.0.0.1:")
            .unwrap_or_else(|error| panic!("{}", error.message));
        let port: String = rest.chars().take_while(char::is_ascii_digit).collect();
        Moto {
            _server: server,
            _dir: dir,
            url: format!("http://127.0.0.1:{port}"),
        }
    }

    /// Whether the account is as new.
    fn wipe(&self) -> bool {
        let reset = Request {
            method: "POST".into(),
            path: "/moto-api/reset".into(),
            headers: Vec::new(),
            body: "{}".into(),
        };
        AwsClient::new(self.url.clone(), REGION)
            .send(&reset)
            .is_ok_and(|reply| reply.status == 200)
    }
}

/// moto on loopback, with an empty account. It is an [`AwsClient`] too. Once it is dropped, moto ends or is wiped for
/// another test.
pub struct Aws {
    _loan: Loan<Moto>,
    client: AwsClient,
    listeners: Listeners,
}

impl Aws {
    /// An account in `eu-west-1`.
    pub fn start() -> Self {
        static POOL: Pool<Moto> = Pool::new();
        Self::on(POOL.lend(Moto::wipe, || {
            Moto::start(&[("MOTO_AMIS_PATH", "images.json")])
        }))
    }

    /// Starts moto for `eu-west-1` as it comes, with its own images instead of those of [`Image`].
    pub fn start_plain() -> Self {
        Self::on(Loan::unshared(Moto::start(&[])))
    }

    fn on(loan: Loan<Moto>) -> Self {
        let mut client = AwsClient::new(loan.server.url.clone(), REGION);
        client.cache = Some(Arc::default());
        // moto loads a service on its first call, which could outlast a real client's timeout.
        client.instances();
        client.groups();
        Self {
            _loan: loan,
            client,
            listeners: Listeners::default(),
        }
    }

    /// Starts a front for this moto. It runs until the result is dropped.
    pub fn front(&self) -> Front {
        Front::start(self.client.clone(), self.listeners.clone())
    }

    /// Starts to register a Node for each instance. It runs until the result is dropped.
    pub fn joiner(&self, api: &Api, options: JoinerOptions) -> Joiner {
        Joiner::start(self.client.clone(), api.clone(), options)
    }

    pub(crate) fn listen(&self, listener: &Arc<Listener>) {
        self.listeners
            .lock()
            .unwrap()
            .push(Arc::downgrade(listener));
    }
}

impl Deref for Aws {
    type Target = AwsClient;

    fn deref(&self) -> &AwsClient {
        &self.client
    }
}

impl AwsClient {
    /// The loopback address that this client calls.
    pub fn url(&self) -> &str {
        if let Some(cache) = &self.cache {
            cache.lock().unwrap().bypass();
        }
        &self.url
    }

    /// The region.
    pub fn region(&self) -> &str {
        &self.region
    }

    /// The variables that send an AWS SDK to this address and nowhere else.
    pub fn env(&self) -> Vec<(&'static str, String)> {
        let variables = [
            ("AWS_ENDPOINT_URL", self.url()),
            ("AWS_ACCESS_KEY_ID", ACCESS_KEY),
            ("AWS_SECRET_ACCESS_KEY", "testing"),
            ("AWS_REGION", self.region()),
            ("AWS_DEFAULT_REGION", self.region()),
            ("AWS_EC2_METADATA_DISABLED", "true"),
            ("AWS_CONFIG_FILE", "/dev/null"),
            ("AWS_SHARED_CREDENTIALS_FILE", "/dev/null"),
            ("NO_PROXY", "127.0.0.1"),
            ("no_proxy", "127.0.0.1"),
        ];
        variables
            .map(|(name, value)| (name, value.to_owned()))
            .into()
    }

    /// Gives a command [`AwsClient::env`], and takes away the `AWS_` variables that it would
    /// inherit: a developer's `AWS_ENDPOINT_URL_EC2` or `AWS_PROFILE` would win over ours.
    pub fn configure<'a>(&self, command: &'a mut Command) -> &'a mut Command {
        for (name, _) in std::env::vars_os() {
            if name.as_encoded_bytes().starts_with(b"AWS_") {
                command.env_remove(name);
            }
        }
        command.envs(self.env())
    }
}
