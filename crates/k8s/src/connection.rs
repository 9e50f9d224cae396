//! An open cluster, and the runtime that its requests run on.

use std::io::IsTerminal;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;
use std::{fmt, io};

use remuda_engine::Fault;
use remuda_model::record::RecordCheck;
use remuda_model::time::Time;
use tokio::runtime::{Builder, Handle, Runtime};

use crate::client::Client;
use crate::failure::{RequestError, one_line};
use crate::kubeconfig::{self, Environment};
use crate::{OpenError, pages};

const VERSION_TIMEOUT: Duration = Duration::from_secs(10);
const PLUGIN_ALONE: Duration = Duration::from_secs(30);
/// At a terminal, a credential plugin may be waiting for a person.
const PLUGIN_ATTENDED: Duration = Duration::from_secs(300);

/// A cluster that has answered. Its methods block, so call none from async code.
#[derive(Clone)]
pub struct Connection {
    pub(crate) client: Client,
    pub(crate) record_check: RecordCheck,
    threads: Arc<Threads>,
    context: String,
    server: String,
    version: String,
}

impl Connection {
    /// Finds the cluster as kubectl does, and asks for its version.
    pub fn open(kubeconfig: Option<&Path>, context: Option<&str>) -> Result<Connection, OpenError> {
        let (context, config) = kubeconfig::load(kubeconfig, context, &Environment::of_process())?;
        let server = without_password(&config.cluster_url);
        let threads = Threads::start().map_err(|error| {
            OpenError::Unreachable(format!(
                "cannot start threads ({error}); raise the process's limits"
            ))
        })?;
        let (client, version) = threads.handle.block_on(async {
            let client = log_in(&context, config).await?;
            let version = version(&client)
                .await
                .map_err(|why| OpenError::of_request(&context, &server, &why))?;
            Ok((client, version))
        })?;
        Ok(Connection {
            client,
            record_check: |_| true,
            threads: Arc::new(threads),
            context: one_line(&context),
            server,
            version,
        })
    }

    /// The same, taking each record that fails this check for unreadable.
    pub fn checking_records_with(self, record_check: RecordCheck) -> Connection {
        Connection {
            record_check,
            ..self
        }
    }

    /// The context's name, or `in-cluster`.
    pub fn context(&self) -> &str {
        &self.context
    }

    /// The API server's URL.
    pub fn server(&self) -> &str {
        &self.server
    }

    /// The time by the API server's clock.
    pub fn now(&self) -> Time {
        self.client.clock().now()
    }

    /// The control plane's version, such as `1.34`.
    pub fn version(&self) -> &str {
        &self.version
    }

    /// Asks for the version again, as a control plane may be upgraded under a server.
    pub fn refresh_version(&mut self) -> Result<(), Fault> {
        self.version = self
            .block_on(version(&self.client))
            .map_err(|why| why.fault("get /version"))?;
        Ok(())
    }

    pub(crate) fn block_on<T>(&self, task: impl Future<Output = T>) -> T {
        self.runtime().block_on(task)
    }

    pub(crate) fn runtime(&self) -> &Handle {
        &self.threads.handle
    }
}

impl fmt::Debug for Connection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Connection({} at {})", self.context, self.server)
    }
}

/// A runtime whose end does not wait for a hung plugin or name lookup.
struct Threads {
    handle: Handle,
    runtime: Option<Runtime>,
}

impl Threads {
    fn start() -> io::Result<Threads> {
        let workers =
            std::thread::available_parallelism().map_or(2, |cores| cores.get().clamp(2, 4));
        let runtime = Builder::new_multi_thread()
            .worker_threads(workers)
            .enable_all()
            .build()?;
        Ok(Threads {
            handle: runtime.handle().clone(),
            runtime: Some(runtime),
        })
    }
}

impl Drop for Threads {
    fn drop(&mut self) {
        if let Some(runtime) = self.runtime.take() {
            runtime.shutdown_background();
        }
    }
}

async fn log_in(context: &str, config: kube::Config) -> Result<Client, OpenError> {
    let plugin = config
        .auth_info
        .exec
        .as_ref()
        .and_then(|exec| exec.command.clone());
    let limit = if io::stdin().is_terminal() {
        PLUGIN_ATTENDED
    } else {
        PLUGIN_ALONE
    };
    match tokio::time::timeout(limit, tokio::task::spawn_blocking(|| Client::new(config))).await {
        Ok(Ok(built)) => {
            built.map_err(|error| OpenError::of_client(context, plugin.as_deref(), &error))
        }
        _ => Err(OpenError::Credentials(format!(
            "the credential plugin of context {context:?} gave no usable answer; run it by hand to see why"
        ))),
    }
}

async fn version(client: &Client) -> Result<String, RequestError> {
    let reply = client.within(VERSION_TIMEOUT).get("/version").await?;
    pages::object(&reply)?["gitVersion"]
        .as_str()
        .and_then(minor_version)
        .ok_or(RequestError::Malformed)
}

fn minor_version(git_version: &str) -> Option<String> {
    let mut numbers = git_version
        .trim_start_matches('v')
        .split(['.', '-', '+'])
        .map(str::parse::<u32>);
    Some(format!(
        "{}.{}",
        numbers.next()?.ok()?,
        numbers.next()?.ok()?
    ))
}

fn without_password(url: &http::Uri) -> String {
    let host = url
        .authority()
        .and_then(|authority| authority.as_str().rsplit('@').next())
        .unwrap_or_default();
    format!(
        "{}://{host}{}",
        url.scheme_str().unwrap_or("https"),
        url.path().trim_end_matches('/')
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn versions_lose_their_patch_and_vendor() {
        assert_eq!(
            minor_version("v1.34.1-eks-113cf36").as_deref(),
            Some("1.34")
        );
        assert_eq!(minor_version("v1.30.0+k3s1").as_deref(), Some("1.30"));
        assert_eq!(minor_version("nginx"), None);
    }

    #[test]
    fn a_server_is_shown_without_its_password() {
        let url = "https://me:s3cret@host.invalid:6443/k8s/?token=s3cret"
            .parse()
            .unwrap();
        assert_eq!(without_password(&url), "https://host.invalid:6443/k8s");
    }
}
