//! Gates, hooks and notices: what a run asks of the world outside the cluster, and tells it.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use crate::fleet::Confidential;
use crate::ids::PoolName;

/// What must pass, and what is run, around each node.
#[derive(Debug, Clone, PartialEq)]
pub struct Checks {
    pub gates: Vec<Action>,
    /// How long a gate may stay closed.
    pub gate_timeout: Duration,
    pub hooks: Vec<(HookStage, Action)>,
    /// How long one stage's hooks may take.
    pub hook_timeout: Duration,
    pub pause_after_canary: bool,
}

impl Default for Checks {
    fn default() -> Checks {
        Checks {
            gates: Vec::new(),
            gate_timeout: Duration::from_secs(15 * 60),
            hooks: Vec::new(),
            hook_timeout: Duration::from_secs(10 * 60),
            pause_after_canary: false,
        }
    }
}

impl Checks {
    pub fn hooks_at(&self, stage: HookStage) -> Vec<Action> {
        let due = self.hooks.iter().filter(|(own, _)| *own == stage);
        due.map(|(_, action)| action.clone()).collect()
    }

    pub fn actions(&self) -> impl Iterator<Item = &Action> {
        self.gates
            .iter()
            .chain(self.hooks.iter().map(|(_, action)| action))
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum HookStage {
    BeforeDrain,
    AfterDrain,
    AfterReady,
    AfterCanary,
    End,
}

impl HookStage {
    const ALL: [HookStage; 5] = [
        HookStage::BeforeDrain,
        HookStage::AfterDrain,
        HookStage::AfterReady,
        HookStage::AfterCanary,
        HookStage::End,
    ];
    pub const NAMES: [&str; 5] = [
        "beforeDrain",
        "afterDrain",
        "afterReady",
        "afterCanary",
        "end",
    ];

    pub fn name(self) -> &'static str {
        HookStage::NAMES[self as usize]
    }

    pub fn named(name: &str) -> Option<HookStage> {
        HookStage::ALL
            .into_iter()
            .find(|stage| stage.name() == name)
    }
}

/// Something that passes or fails.
#[derive(Debug, Clone, PartialEq)]
pub enum Action {
    /// For the shell. No file can state one.
    Command(Confidential),
    /// It passes with a status of 2xx. A gate sends a GET, and a hook a POST.
    Http(UrlSource),
    /// It passes when it returns nothing.
    Query {
        promql: String,
        prometheus: UrlSource,
    },
}

impl Action {
    pub fn url(&self) -> Option<&UrlSource> {
        match self {
            Action::Command(_) => None,
            Action::Http(url)
            | Action::Query {
                prometheus: url, ..
            } => Some(url),
        }
    }
}

/// It is safe to print and to store.
impl fmt::Display for Action {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Action::Command(_) => f.write_str("a command"),
            Action::Http(url) => write!(f, "a request to {url}"),
            Action::Query { promql, .. } => write!(f, "the query {promql}"),
        }
    }
}

/// Where a URL comes from. Any part of one may be a secret.
#[derive(Debug, Clone, PartialEq)]
pub enum UrlSource {
    Stated(Confidential),
    Variable(String),
    Secret {
        namespace: String,
        name: String,
        key: String,
    },
}

pub fn is_url(text: &str) -> bool {
    let rest = ["http://", "https://"]
        .iter()
        .find_map(|scheme| text.strip_prefix(scheme));
    rest.is_some_and(|rest| {
        !rest.is_empty() && !rest.starts_with('/') && !rest.contains(char::is_whitespace)
    })
}

/// It quotes nothing.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("write an http:// or https:// URL, env:VARIABLE, or secret:NAMESPACE/NAME/KEY")]
pub struct UrlSourceError;

impl FromStr for UrlSource {
    type Err = UrlSourceError;

    fn from_str(text: &str) -> Result<UrlSource, UrlSourceError> {
        let is_name = |name: &str| {
            !name.is_empty()
                && name
                    .chars()
                    .all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
        };
        match text.trim().split_once(':') {
            Some(("env", name)) if is_name(name) => Ok(UrlSource::Variable(name.to_owned())),
            Some(("secret", path)) => match Vec::from_iter(path.split('/'))[..] {
                [namespace, name, key] if path.split('/').all(is_name) => Ok(UrlSource::Secret {
                    namespace: namespace.to_owned(),
                    name: name.to_owned(),
                    key: key.to_owned(),
                }),
                _ => Err(UrlSourceError),
            },
            _ if is_url(text.trim()) => Ok(UrlSource::Stated(Confidential::new(text.trim()))),
            _ => Err(UrlSourceError),
        }
    }
}

impl UrlSource {
    /// As a user writes it, and so not to be shown in a report.
    pub fn as_written(&self) -> String {
        match self {
            UrlSource::Stated(url) => url.text().unwrap_or_default().to_owned(),
            UrlSource::Variable(name) => format!("env:{name}"),
            UrlSource::Secret {
                namespace,
                name,
                key,
            } => format!("secret:{namespace}/{name}/{key}"),
        }
    }
}

impl fmt::Display for UrlSource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            UrlSource::Stated(_) => f.write_str("the given URL"),
            UrlSource::Variable(name) => write!(f, "the URL in ${name}"),
            UrlSource::Secret {
                namespace,
                name,
                key,
            } => {
                write!(f, "the URL in {key} of Secret {namespace}/{name}")
            }
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Purpose {
    Gate,
    Hook(HookStage),
    /// The command of `roll --exec`.
    Exec,
}

/// Why a call is made, and about what.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Occasion {
    pub purpose: Purpose,
    pub pool: Option<PoolName>,
    pub node: Option<String>,
}

impl fmt::Display for Occasion {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.purpose {
            Purpose::Gate => f.write_str("the gate")?,
            Purpose::Hook(stage) => write!(f, "the {} hook", stage.name())?,
            Purpose::Exec => f.write_str("the command")?,
        }
        self.node
            .as_ref()
            .map_or(Ok(()), |node| write!(f, " for {node}"))
    }
}

/// Actions to take one after the other, until one fails.
#[derive(Debug, Clone, PartialEq)]
pub struct Call {
    pub occasion: Occasion,
    pub actions: Vec<Action>,
    pub timeout: Duration,
    /// What they are told, by names such as `node`.
    pub facts: Vec<(&'static str, String)>,
}
