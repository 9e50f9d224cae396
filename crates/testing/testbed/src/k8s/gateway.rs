//! A proxy before the API server that speaks plain HTTP. It records requests and injects faults.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Condvar, Mutex};
use std::{fs, thread};

use serde_json::{Value, json};

use super::api::Api;
use crate::form;

/// Starts the token of a page that the gateway made up. The server's own token follows.
const MADE_UP: &str = "empty-";

/// What goes wrong with a request.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Trouble {
    /// 429 with `Retry-After`, as Priority and Fairness answers.
    Throttle,
    /// This status, and no effect.
    Status(u16),
    /// 502, with a message that quotes the request's credentials, as some cloud gateways send.
    Echo,
    /// It takes effect, and the connection closes with no answer.
    LoseAnswer,
    /// A list comes one item at a time, with an empty page before each.
    ShortPages,
    /// A watch, or a later page of a list, is told that its version is too old.
    Expire,
    /// A watch stays open, and carries no event until the troubles end.
    Silence,
    /// A watch ends at once, with no event and no error.
    EndWatch,
}

/// One request that the gateway saw.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Visit {
    pub method: String,
    /// With its query.
    pub path: String,
    /// What it met. A trouble that cannot strike such a request is left out.
    pub trouble: Option<Trouble>,
}

type Rule = Box<dyn FnMut(&Visit) -> Option<Trouble> + Send>;

#[derive(Default)]
struct State {
    rule: Option<Rule>,
    visits: Vec<Visit>,
    /// The number in the only token that is accepted.
    token: u32,
    rejections: usize,
    outages: usize,
    /// The `Date` of its answers, in place of the server's.
    date: Option<String>,
    ended: bool,
}

#[derive(Default)]
struct Shared {
    state: Mutex<State>,
    calm: Condvar,
}

/// The running gateway.
#[must_use = "the gateway stops when it is dropped"]
pub struct Gateway {
    address: SocketAddr,
    shared: Arc<Shared>,
    token_file: PathBuf,
}

impl Trouble {
    fn can_strike(&self, visit: &Visit) -> bool {
        match self {
            Trouble::ShortPages => visit.path.contains("limit="),
            Trouble::Expire => visit.is_watch() || visit.is_later_page(),
            Trouble::Silence | Trouble::EndWatch => visit.is_watch(),
            _ => true,
        }
    }
}

impl Visit {
    /// Whether it opens a watch.
    pub fn is_watch(&self) -> bool {
        self.path.contains("watch=true")
    }

    /// Whether it asks for a page of a list other than the first.
    pub fn is_later_page(&self) -> bool {
        self.page_token().is_some_and(|token| !token.is_empty())
    }

    fn page_token(&self) -> Option<String> {
        let (_, query) = self.path.split_once('?')?;
        form::decode(query).find_map(|(key, value)| (key == "continue").then_some(value))
    }

    /// Whether it asks for a change. A review of rights does not.
    pub fn is_write(&self) -> bool {
        self.method != "GET"
            && !self.path.contains("accessreviews")
            && !self.path.contains("dryRun=All")
    }
}

impl Gateway {
    /// Every token holds this, so that a test can look for leaks.
    pub const SECRET: &str = "s3cret-of-the-gateway";

    /// Starts a gateway that acts as this client's user. It keeps its files in `dir`.
    pub fn start(api: &Api, dir: &Path) -> Gateway {
        let listener = TcpListener::bind("127.0.0.1:0").expect("listen on loopback");
        let address = listener.local_addr().expect("a bound address");
        let token_file = dir.join(format!("gateway-{}.token", address.port()));
        let gateway = Gateway {
            address,
            shared: Arc::default(),
            token_file,
        };
        gateway.expire_token();
        let api = api.clone();
        let shared = Arc::clone(&gateway.shared);
        thread::spawn(move || {
            for socket in listener
                .incoming()
                .flatten()
                .take_while(|_| !shared.state.lock().unwrap().ended)
            {
                let api = api.clone();
                let shared = Arc::clone(&shared);
                // It fails when either side goes away, which tests make happen on purpose.
                thread::spawn(move || _ = serve(&api, &shared, &socket));
            }
        });
        gateway
    }

    /// Writes a kubeconfig that leads here. Its credential plugin gives the present token, with no expiry.
    pub fn kubeconfig(&self) -> PathBuf {
        let script =
            r#"printf '{"kind": "ExecCredential", "status": {"token": "%s"}}' "$(/bin/cat "$0")""#;
        self.kubeconfig_of(json!({"exec": {
            "apiVersion": "client.authentication.k8s.io/v1", "interactiveMode": "Never",
            "command": "/bin/sh", "args": ["-c", script, self.token_file, Gateway::SECRET],
            "env": [{"name": "PASSWORD", "value": Gateway::SECRET}],
        }}))
    }

    /// The file that holds the present token, and a line break.
    pub fn token_file(&self) -> &Path {
        &self.token_file
    }

    /// Writes a kubeconfig that leads here, with this `user`.
    pub fn kubeconfig_of(&self, user: Value) -> PathBuf {
        let config = json!({
            "current-context": "gateway",
            "contexts": [{"name": "gateway", "context": {"cluster": "gateway", "user": "gateway"}}],
            "clusters": [{"name": "gateway", "cluster": {"server": format!("http://{}", self.address)}}],
            "users": [{"name": "gateway", "user": user}],
        });
        let path = self.token_file.with_extension("kubeconfig");
        fs::write(&path, config.to_string()).expect("write a kubeconfig");
        path
    }

    /// From now on, this chooses each request's trouble.
    pub fn inject(&self, rule: impl FnMut(&Visit) -> Option<Trouble> + Send + 'static) {
        self.shared.state.lock().unwrap().rule = Some(Box::new(rule));
    }

    /// Ends all troubles.
    pub fn calm(&self) {
        self.shared.state.lock().unwrap().rule = None;
        self.shared.calm.notify_all();
    }

    /// Rejects the token that the plugin has given so far, and has it give a new one.
    pub fn expire_token(&self) {
        let mut state = self.shared.state.lock().unwrap();
        state.token += 1;
        // Renamed, so that nobody reads half of it.
        let draft = self.token_file.with_extension("draft");
        fs::write(&draft, format!("{}-{}\n", Gateway::SECRET, state.token))
            .expect("write the token");
        fs::rename(draft, &self.token_file).expect("replace the token");
    }

    /// How many requests had another token than the present one.
    pub fn rejections(&self) -> usize {
        self.shared.state.lock().unwrap().rejections
    }

    /// How many requests found no API server behind the gateway.
    pub fn outages(&self) -> usize {
        self.shared.state.lock().unwrap().outages
    }

    /// Dates all answers like this.
    pub fn set_date(&self, date: &str) {
        self.shared.state.lock().unwrap().date = Some(date.to_owned());
    }

    /// All requests so far that had the right token, in order.
    pub fn visits(&self) -> Vec<Visit> {
        self.shared.state.lock().unwrap().visits.clone()
    }
}

impl Drop for Gateway {
    fn drop(&mut self) {
        self.shared.state.lock().unwrap().ended = true;
        self.calm();
        _ = TcpStream::connect(self.address);
    }
}

/// A request's method and path, its headers in lower case, and its body.
fn read_request(socket: &TcpStream) -> io::Result<(Visit, Vec<String>, Value)> {
    let mut reader = BufReader::new(socket);
    let mut lines = reader
        .by_ref()
        .lines()
        .map_while(Result::ok)
        .take_while(|line| !line.is_empty());
    let first = lines.next().ok_or(io::ErrorKind::UnexpectedEof)?;
    let headers: Vec<String> = lines.map(|line| line.to_lowercase()).collect();
    let mut body = vec![0; header(&headers, "content-length").parse().unwrap_or(0)];
    reader.read_exact(&mut body)?;
    let mut words = first.split(' ').map(str::to_owned);
    let method = words.next().unwrap_or_default();
    let path = words.next().unwrap_or_default();
    Ok((
        Visit {
            method,
            path,
            trouble: None,
        },
        headers,
        serde_json::from_slice(&body).unwrap_or_default(),
    ))
}

fn header<'a>(headers: &'a [String], name: &str) -> &'a str {
    headers
        .iter()
        .find_map(|line| line.strip_prefix(name)?.strip_prefix(": "))
        .unwrap_or_default()
}

fn status(code: u16) -> Value {
    json!({"kind": "Status", "apiVersion": "v1", "status": "Failure", "code": code, "message": format!("injected {code}")})
}

/// Answers one request. Closing the connection ends the answer.
fn serve(api: &Api, shared: &Shared, mut socket: &TcpStream) -> io::Result<()> {
    let (mut visit, headers, body) = read_request(socket)?;
    let mut state = shared.state.lock().unwrap();
    let date = state
        .date
        .as_ref()
        .map(|date| format!("date: {date}\r\n"))
        .unwrap_or_default();
    let head = |code: u16| format!("HTTP/1.1 {code} \r\nconnection: close\r\n{date}");
    let credentials = header(&headers, "authorization");
    if credentials != format!("bearer {}-{}", Gateway::SECRET, state.token) {
        state.rejections += 1;
        return write!(socket, "{}\r\n{}", head(401), status(401));
    }
    visit.trouble = state
        .rule
        .as_mut()
        .and_then(|rule| rule(&visit))
        .filter(|trouble| trouble.can_strike(&visit));
    state.visits.push(visit.clone());
    drop(state);

    let mut path = visit
        .path
        .replace(&format!("continue={MADE_UP}"), "continue=");
    match &visit.trouble {
        Some(Trouble::Throttle) => {
            return write!(
                socket,
                "{}retry-after: 1\r\n\r\nToo many requests",
                head(429)
            );
        }
        Some(Trouble::Status(code)) => {
            return write!(socket, "{}\r\n{}", head(*code), status(*code));
        }
        Some(Trouble::Echo) => {
            return write!(
                socket,
                "{}\r\n{}",
                head(502),
                json!({"message": credentials})
            );
        }
        Some(Trouble::Expire) if visit.is_watch() => {
            return writeln!(
                socket,
                "{}\r\n{}",
                head(200),
                json!({"type": "ERROR", "object": status(410)})
            );
        }
        Some(Trouble::EndWatch) => return write!(socket, "{}\r\n", head(200)),
        Some(Trouble::Expire) => return write!(socket, "{}\r\n{}", head(410), status(410)),
        Some(Trouble::ShortPages) => match visit
            .page_token()
            .filter(|token| !token.starts_with(MADE_UP))
        {
            Some(token) => {
                let page =
                    json!({"metadata": {"continue": format!("{MADE_UP}{token}")}, "items": []});
                return write!(socket, "{}\r\n{page}", head(200));
            }
            None => path = path.replace("limit=500", "limit=1"),
        },
        _ => {}
    }
    let Ok(answer) = api.relay(
        &visit.method,
        &path,
        header(&headers, "content-type"),
        &body,
    ) else {
        shared.state.lock().unwrap().outages += 1;
        return Ok(());
    };
    if visit.trouble == Some(Trouble::LoseAnswer) {
        return Ok(());
    }
    socket.write_all(format!("{}\r\n", head(answer.status().as_u16())).as_bytes())?;
    if visit.trouble == Some(Trouble::Silence) {
        drop(
            shared
                .calm
                .wait_while(shared.state.lock().unwrap(), |state| state.rule.is_some()),
        );
    }
    let mut body = answer.into_body().into_reader();
    let mut buffer = [0; 16384];
    while let count @ 1.. = body.read(&mut buffer)? {
        socket.write_all(&buffer[..count])?;
    }
    Ok(())
}
