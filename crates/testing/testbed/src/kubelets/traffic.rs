//! Requests to a Service, and a count of those that fail.

use std::io::{self, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use crate::object::text;
use crate::{Api, Kind, PATIENCE, wait_until};

const INTERVAL: Duration = Duration::from_millis(50);
/// Long, so that a slow answer on a busy machine is no failure. A connection stays with the pod that it first went to,
/// so waiting saves none that went to a dead one.
const TIMEOUT: Duration = Duration::from_secs(10);

/// Sends 20 requests a second to a ClusterIP, each on a connection of its own, and tries none again.
#[must_use = "call finish() for the tally"]
pub struct Traffic {
    stop: Sender<()>,
    pacer: JoinHandle<Tally>,
}

#[derive(Clone, Debug)]
pub struct Tally {
    pub sent: usize,
    pub failures: Vec<Failure>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Failure {
    /// To compare with the servers' logs.
    pub sent_at: jiff::Timestamp,
    pub error: String,
}

impl Traffic {
    /// Waits until the Service answers, and begins.
    pub fn start(api: &Api, service: &str) -> Self {
        let found = api.get(Kind::SERVICE, service).expect("the Service exists");
        let address = SocketAddr::new(
            text(&found["spec"]["clusterIP"])
                .parse()
                .expect("it has a ClusterIP"),
            80,
        );
        wait_until("the Service answers", PATIENCE, || request(address).is_ok());

        let (stop, stopped) = mpsc::channel();
        let pacer = thread::spawn(move || {
            let (failed, failures) = mpsc::channel();
            let mut next = Instant::now();
            let mut sent = 0;
            loop {
                let failed = failed.clone();
                thread::spawn(move || {
                    let sent_at = jiff::Timestamp::now();
                    if let Err(error) = request(address) {
                        _ = failed.send(Failure {
                            sent_at,
                            error: error.to_string(),
                        });
                    }
                });
                sent += 1;
                next += INTERVAL;
                if stopped.recv_timeout(next.saturating_duration_since(Instant::now()))
                    != Err(RecvTimeoutError::Timeout)
                {
                    break;
                }
            }
            drop(failed);
            Tally {
                sent,
                failures: failures.into_iter().collect(),
            }
        });
        Self { stop, pacer }
    }

    /// Stops, and waits for the requests that are under way.
    pub fn finish(self) -> Tally {
        drop(self.stop);
        self.pacer.join().expect("the traffic's thread ends well")
    }
}

fn request(address: SocketAddr) -> io::Result<()> {
    let mut stream = TcpStream::connect_timeout(&address, TIMEOUT)?;
    stream.set_read_timeout(Some(TIMEOUT))?;
    stream.write_all(b"GET / HTTP/1.0\r\n\r\n")?;
    let mut answer = String::new();
    stream.read_to_string(&mut answer)?;
    match answer.ends_with("\r\n\r\nok\n") {
        true => Ok(()),
        false => Err(io::Error::other(format!("the answer was {answer:?}"))),
    }
}
