//! Server processes that never outlive the test that started them.

use std::fs::{self, File};
use std::net::{Ipv4Addr, TcpListener};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::thread::sleep;
use std::time::{Duration, Instant};

use crate::PATIENCE;

/// Runs the server beside a watchdog that holds our end of a pipe. When the pipe closes, also
/// because the test was killed, the watchdog ends the process group, which holds only these two.
const WATCHDOG: &str = r#"exec 3<&0; (read -r _ <&3; kill -9 0) & exec "$@" </dev/null 3<&-"#;

/// Where the servers are installed: `$REMUDA_TESTBED`, or else `.testbed` in the repository.
/// A relative path starts at the repository, as it does for `scripts/install-testbed`.
pub fn servers_dir() -> PathBuf {
    let chosen = std::env::var_os("REMUDA_TESTBED").filter(|dir| !dir.is_empty());
    let repository = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../..");
    repository.join(chosen.unwrap_or_else(|| ".testbed".into()))
}

/// The path of an installed program, such as `k8s/bin/etcd`.
pub(crate) fn installed(program: &str) -> PathBuf {
    let path = servers_dir().join(program);
    assert!(
        path.is_file(),
        "{} is missing. Run scripts/install-testbed, or set REMUDA_TESTBED to where it installed.",
        path.display()
    );
    path
}

/// A loopback port that is free now. It lies below the range that clients draw from.
pub(crate) fn free_port() -> u16 {
    std::iter::repeat_with(|| fastrand::u16(12_000..32_000))
        .take(1000)
        .find(|port| TcpListener::bind((Ipv4Addr::LOCALHOST, *port)).is_ok())
        .expect("no free port on loopback")
}

/// Why a server did not come up.
pub(crate) struct StartError {
    pub message: String,
    pub port_taken: bool,
}

/// A running server. Dropping it ends the process.
pub(crate) struct Server {
    name: String,
    child: Child,
    log: PathBuf,
}

impl Server {
    /// Starts an installed program with a clean environment, logging to `NAME.log` in `dir`.
    pub(crate) fn spawn(program: &str, dir: &Path, args: &[&str], env: &[(&str, &str)]) -> Self {
        Self::spawn_at(&installed(program), dir, args, env)
    }

    /// The same for a program anywhere.
    pub(crate) fn spawn_at(
        program: &Path,
        dir: &Path,
        args: &[&str],
        env: &[(&str, &str)],
    ) -> Self {
        let name = program
            .file_name()
            .unwrap_or_default()
            .to_string_lossy()
            .into_owned();
        let log = dir.join(format!("{name}.log"));
        let file = File::create(&log).expect("create a log file");
        let child = Command::new("/bin/sh")
            .args(["-c", WATCHDOG, "sh"])
            .arg(program)
            .args(args)
            .env_clear()
            .env("HOME", dir)
            .envs(env.iter().copied())
            .current_dir(dir)
            .process_group(0)
            .stdin(Stdio::piped())
            .stdout(file.try_clone().expect("share the log file"))
            .stderr(file)
            .spawn()
            .unwrap_or_else(|error| panic!("cannot start {name}: {error}"));
        Self { name, child, log }
    }

    pub(crate) fn id(&self) -> u32 {
        self.child.id()
    }

    pub(crate) fn log(&self) -> String {
        read_log(&self.log)
    }

    /// Waits for a log line and returns what follows the marker. Only its own log proves that
    /// a port is this server's, and not that of another test which took it first.
    pub(crate) fn wait_for_log(&mut self, marker: &str) -> Result<String, StartError> {
        let log = self.log.clone();
        self.wait_for(&format!("log {marker:?}"), || {
            let text = read_log(&log);
            let (rest_of_line, _) = text.split_once(marker)?.1.split_once('\n')?;
            Some(rest_of_line.to_owned())
        })
    }

    /// Polls until `probe` gives a value, the server exits, or patience ends.
    pub(crate) fn wait_for<T>(
        &mut self,
        goal: &str,
        mut probe: impl FnMut() -> Option<T>,
    ) -> Result<T, StartError> {
        let start = Instant::now();
        loop {
            if let Ok(Some(status)) = self.child.try_wait() {
                return Err(self.failure(&format!("ended ({status}) before it could {goal}")));
            }
            if let Some(value) = probe() {
                return Ok(value);
            }
            if start.elapsed() > PATIENCE {
                return Err(self.failure(&format!("did not {goal} within {PATIENCE:?}")));
            }
            sleep(Duration::from_millis(100));
        }
    }

    fn failure(&self, what: &str) -> StartError {
        let text = read_log(&self.log);
        let lines: Vec<_> = text.lines().collect();
        let tail = lines[lines.len().saturating_sub(25)..].join("\n");
        StartError {
            message: format!("{} {what}. {} ends:\n{tail}", self.name, self.log.display()),
            port_taken: text.contains("address already in use"),
        }
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

fn read_log(path: &Path) -> String {
    String::from_utf8_lossy(&fs::read(path).unwrap_or_default()).into_owned()
}

/// A folder for a server's files. It stays, with the logs, when the test panics.
pub(crate) struct Scratch(tempfile::TempDir);

impl Scratch {
    pub(crate) fn new() -> Self {
        let dir = tempfile::Builder::new().prefix("remuda-testbed-").tempdir();
        Self(dir.expect("create a temporary folder"))
    }

    pub(crate) fn path(&self) -> &Path {
        self.0.path()
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        if std::thread::panicking() {
            self.0.disable_cleanup(true);
            // etcd reserves over 100 MB, and only the logs are of use.
            let _ = fs::remove_dir_all(self.path().join("etcd"));
            eprintln!("server logs are kept in {}", self.path().display());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    #[should_panic(expected = "scripts/install-testbed")]
    fn a_missing_server_names_the_installer() {
        installed("k8s/bin/absent");
    }

    #[test]
    fn a_taken_port_is_recognised_and_the_log_is_shown() {
        let dir = Scratch::new();
        let holder = TcpListener::bind("127.0.0.1:0").unwrap();
        let taken = format!("--listen-peer-urls=http://{}", holder.local_addr().unwrap());
        let client = format!("http://127.0.0.1:{}", free_port());
        let args = [
            &taken,
            "--listen-client-urls",
            &client,
            "--advertise-client-urls",
            &client,
        ];
        let mut etcd = Server::spawn("k8s/bin/etcd", dir.path(), &args, &[]);
        let error = etcd.wait_for_log("ready to serve").unwrap_err();
        assert!(error.port_taken, "{}", error.message);
        assert!(error.message.contains("address already in use"));
    }

    #[test]
    fn a_server_ends_when_its_test_vanishes() {
        let dir = Scratch::new();
        let args = ["-c", "import time; time.sleep(3600)"];
        let mut server = Server::spawn("moto/bin/python", dir.path(), &args, &[]);
        drop(server.child.stdin.take());
        let status = crate::wait_for("it ends", PATIENCE, || server.child.try_wait().unwrap());
        assert_eq!(status.code(), None, "a signal ends it");
    }
}
