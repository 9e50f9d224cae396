//! A program that an environment variable names.

use std::net::{Ipv4Addr, TcpStream};
use std::path::{Path, PathBuf};
use std::{env, fs};

use base64::prelude::{BASE64_STANDARD, Engine};

use super::isolation::assert_confined;
use super::manifest::Manifest;
use crate::process::{Server, free_port};
use crate::{Api, ControlPlane};

/// Where controller-runtime looks by default, below the temporary folder.
const CERTIFICATES: &str = "k8s-webhook-server/serving-certs";

/// An upstream program, with a folder of its own in the control plane's.
pub struct Program<'a> {
    plane: &'a ControlPlane,
    variable: String,
    path: PathBuf,
    dir: PathBuf,
    kubeconfig: PathBuf,
    webhook_port: u16,
}

fn named_by(variable: &str) -> PathBuf {
    let path =
        env::var_os(variable).unwrap_or_else(|| panic!("this test needs a path in ${variable}"));
    fs::canonicalize(&path)
        .unwrap_or_else(|error| panic!("${variable} is {}: {error}", path.display()))
}

impl<'a> Program<'a> {
    /// The binary in `$VARIABLE`. It acts as the admin, unless [`Program::install`] gives it an account.
    #[track_caller]
    pub fn new(variable: &str, plane: &'a ControlPlane) -> Self {
        assert_confined();
        let dir = plane.dir().join(variable.to_lowercase());
        fs::create_dir_all(dir.join(CERTIFICATES)).expect("create a folder");
        let path = named_by(variable);
        let kubeconfig = plane.kubeconfig();
        Self {
            plane,
            variable: variable.to_owned(),
            path,
            dir,
            kubeconfig,
            webhook_port: free_port(),
        }
    }

    /// For a program whose webhook port no flag sets. Call it before [`Program::install`].
    pub(crate) fn with_webhook_port(self, webhook_port: u16) -> Self {
        Self {
            webhook_port,
            ..self
        }
    }

    /// Installs the CRDs, RBAC and webhook configurations of `$VARIABLE_MANIFEST`.
    /// Its kinds may be neither read nor written until the program runs, as it converts and admits them.
    pub fn install(mut self) -> Self {
        let issued = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()])
            .expect("make a certificate");
        for (file, pem) in [
            ("tls.crt", issued.cert.pem()),
            ("tls.key", issued.signing_key.serialize_pem()),
        ] {
            fs::write(self.certificate_dir().join(file), pem).expect("write the certificate");
        }
        let mut manifest = Manifest::read(&named_by(&format!("{}_MANIFEST", self.variable)));
        manifest.redirect(
            self.webhook_port,
            &BASE64_STANDARD.encode(issued.cert.pem()),
        );
        manifest.install(self.api());
        if let Some((namespace, account)) = manifest.account() {
            self.kubeconfig = self.plane.account_kubeconfig_in(namespace, account);
        }
        self
    }

    fn api(&self) -> &Api {
        self.plane.api()
    }

    /// Its kubeconfig: that of its Deployment's service account, if the manifest has one.
    pub fn kubeconfig(&self) -> &Path {
        &self.kubeconfig
    }

    /// The port at which the API server calls its webhooks.
    pub fn webhook_port(&self) -> u16 {
        self.webhook_port
    }

    /// Holds `tls.crt` and `tls.key`.
    pub fn certificate_dir(&self) -> PathBuf {
        self.dir.join(CERTIFICATES)
    }

    /// Starts it with these flags alone. Its environment is `env`, `KUBECONFIG`, and its folder as `HOME` and `TMPDIR`.
    #[track_caller]
    pub fn start(&self, flags: &[&str], env: &[(&str, &str)]) -> Running {
        assert_confined();
        let kubeconfig = self.kubeconfig.to_string_lossy();
        let dir = self.dir.to_string_lossy();
        let own = [
            ("KUBECONFIG", &*kubeconfig),
            ("TMPDIR", &*dir),
            ("AWS_EC2_METADATA_DISABLED", "true"),
        ];
        Running(Server::spawn_at(
            &self.path,
            &self.dir,
            flags,
            &[&own, env].concat(),
        ))
    }

    /// Starts a controller that takes Cluster API's usual flags, and returns once it serves its webhooks.
    #[track_caller]
    pub fn start_manager(&self, flags: &[&str], env: &[(&str, &str)]) -> Running {
        let port = format!("--webhook-port={}", self.webhook_port);
        let certificates = format!("--webhook-cert-dir={}", self.certificate_dir().display());
        let usual = [
            &port,
            &certificates,
            "--health-addr=127.0.0.1:0",
            "--diagnostics-address=0",
        ];
        let mut running = self.start(&[&usual, flags].concat(), env);
        running.wait_for_port(self.webhook_port);
        running
    }
}

/// A running program. Dropping it kills the process.
#[must_use = "the program ends when this is dropped"]
pub struct Running(Server);

impl Running {
    /// All that it has printed.
    pub fn log(&self) -> String {
        self.0.log()
    }

    /// Polls until `probe` gives a value. Panics with the log's end if the program exits first, or takes too long.
    #[track_caller]
    pub fn wait_for<T>(&mut self, goal: &str, probe: impl FnMut() -> Option<T>) -> T {
        self.0
            .wait_for(goal, probe)
            .unwrap_or_else(|error| panic!("{}", error.message))
    }

    /// Waits until it listens at this port of loopback.
    #[track_caller]
    pub fn wait_for_port(&mut self, port: u16) {
        self.wait_for(&format!("listen at {port}"), || {
            TcpStream::connect((Ipv4Addr::LOCALHOST, port)).ok()
        });
    }
}
