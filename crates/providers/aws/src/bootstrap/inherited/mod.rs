//! The user data of a group that was there before, as the parts that a new machine should get too.
//!
//! What only joins a node is left out, since remuda or EKS writes that anew. No error quotes the text.

mod script;

use crate::spec::OnAws;
use crate::spec::Os;
use mailparse::ParsedMail;
use remuda_model::fleet::MachineSpec;
use remuda_model::version::minor_of;
use serde_json::Value;
use toml::Table;

use crate::bootstrap::join::Join;
use crate::bootstrap::mime::Section;
use crate::bootstrap::{BootstrapError, Part, text};
use script::{LABELS, Shell, TAINTS};

/// How deep multipart messages may nest.
const DEEPEST: usize = 4;
/// The keys under Bottlerocket's `settings.kubernetes` that say which cluster to join, and as what node.
const MEMBERSHIP: [&str; 5] = [
    "cluster-name",
    "api-server",
    "cluster-certificate",
    "node-labels",
    "node-taints",
];

/// Someone else's user data. It may hold secrets, and so cannot be printed.
#[derive(Clone, Default, PartialEq)]
pub struct Inherited {
    pieces: Vec<Piece>,
    os: Option<Os>,
    /// The labels that it plainly registers, as `KEY=VALUE`.
    pub labels: Vec<String>,
    /// The taints that it plainly registers, as `KEY=VALUE:EFFECT`.
    pub taints: Vec<String>,
}

#[derive(Clone, PartialEq)]
pub(crate) enum Piece {
    Script(String),
    PowerShell(String),
    NodeConfig(Value),
    Toml(Table),
    /// Another part for cloud-init, with its content type.
    Other(String, String),
    Opaque,
}

fn refusal(message: &str) -> BootstrapError {
    BootstrapError::new(
        Part::Before,
        message,
        "write what is still needed under `bootstrap` and `kubelet`",
    )
}

impl Inherited {
    /// Reads any bytes.
    pub fn read(bytes: &[u8]) -> Inherited {
        let mut found = Inherited::default();
        match str::from_utf8(bytes) {
            Ok(text) => found.add_text(text),
            Err(_) => found.pieces.push(Piece::Opaque),
        }
        found
    }

    /// Whether it does no more than join a node.
    pub fn is_empty(&self) -> bool {
        self.pieces.is_empty()
    }

    /// Whether the two differ only in how they join a node.
    pub fn does_the_same_as(&self, other: &Inherited) -> bool {
        self.pieces == other.pieces
    }

    /// The OS that its way of joining gives away.
    pub fn os(&self) -> Option<Os> {
        self.os
    }

    fn add_text(&mut self, text: &str) {
        let start = text.trim_start();
        let has_header = |name: &str| {
            start
                .get(..name.len())
                .is_some_and(|start| start.eq_ignore_ascii_case(name))
        };
        if has_header("MIME-Version:") || has_header("Content-Type:") {
            match mailparse::parse_mail(start.as_bytes()) {
                Ok(message) => self.add_part(&message, 0),
                Err(_) => self.pieces.push(Piece::Opaque),
            }
        } else if start.starts_with("#!") {
            self.add_script(start);
        } else if start.starts_with("#cloud-config") {
            self.add_other("text/cloud-config", start);
        } else if start.starts_with("#cloud-boothook") {
            self.add_other("text/cloud-boothook", start);
        } else if start.starts_with("#include") {
            self.add_other("text/x-include-url", start);
        } else if start.starts_with('<') {
            self.add_powershell(start);
        } else if let Some(settings) = text
            .parse()
            .ok()
            .filter(|fields: &Table| fields.contains_key("settings"))
        {
            self.add_toml(settings);
        } else if text.contains("NodeConfig") {
            self.add_node_config(text);
        } else {
            self.add_other("text/plain", text);
        }
    }

    fn add_part(&mut self, part: &ParsedMail<'_>, depth: usize) {
        let kind = part.ctype.mimetype.as_str();
        if kind.starts_with("multipart/") && !part.subparts.is_empty() && depth < DEEPEST {
            return part
                .subparts
                .iter()
                .for_each(|part| self.add_part(part, depth + 1));
        }
        // Such as `Merge-Type`, which changes what cloud-init makes of the part.
        let has_directives = part
            .headers
            .iter()
            .any(|header| header.get_key().to_lowercase().contains("merge"));
        let body = part
            .get_body_raw()
            .ok()
            .and_then(|bytes| String::from_utf8(bytes).ok());
        match (
            kind,
            body.filter(|_| !has_directives && !kind.starts_with("multipart/")),
        ) {
            (_, None) => self.pieces.push(Piece::Opaque),
            ("application/node.eks.aws", Some(body)) => self.add_node_config(&body),
            ("text/x-shellscript", Some(body)) => self.add_script(&body.replace("\r\n", "\n")),
            (_, Some(body)) => self.add_other(kind, &body),
        }
    }

    fn note_registration(&mut self, text: &str) {
        self.labels.extend(script::plain_items(text, LABELS));
        self.taints.extend(script::plain_items(text, TAINTS));
    }

    fn add_script(&mut self, text: &str) {
        self.note_registration(text);
        self.os = self.os.or(Shell::Bash.call_in(text).map(|_| Os::Al2));
        self.pieces
            .extend((!script::only_joins(text)).then(|| Piece::Script(text.to_owned())));
    }

    fn add_other(&mut self, kind: &str, text: &str) {
        self.note_registration(text);
        self.pieces.extend(
            (!script::only_joins(text)).then(|| Piece::Other(kind.to_owned(), text.to_owned())),
        );
    }

    fn add_powershell(&mut self, text: &str) {
        self.note_registration(text);
        self.os = Some(Os::Windows);
        let body = text
            .trim()
            .strip_prefix("<powershell>")
            .and_then(|rest| rest.strip_suffix("</powershell>"));
        match body
            .filter(|body| !body.to_lowercase().contains("powershell>"))
            .map(str::trim)
        {
            Some("") => {}
            Some(body) => self.pieces.push(Piece::PowerShell(body.to_owned())),
            None => self.pieces.push(Piece::Opaque),
        }
    }

    fn add_node_config(&mut self, text: &str) {
        let mut document: Value = serde_saphyr::from_str(text).unwrap_or_default();
        let Some(spec) = document.get_mut("spec").and_then(Value::as_object_mut) else {
            return self.pieces.push(Piece::Opaque);
        };
        self.os = Some(Os::Al2023);
        if let Some(cluster) = spec.get_mut("cluster").and_then(Value::as_object_mut) {
            cluster.retain(|key, _| {
                !["name", "apiServerEndpoint", "certificateAuthority", "cidr"].contains(&&**key)
            });
        }
        if let Some(kubelet) = spec.get_mut("kubelet").and_then(Value::as_object_mut) {
            if let Some(flags) = kubelet.get_mut("flags").and_then(Value::as_array_mut) {
                flags
                    .iter()
                    .filter_map(Value::as_str)
                    .for_each(|flag| self.note_registration(flag));
                flags.retain(|flag| !flag.as_str().is_some_and(script::only_joins));
            }
            let config = kubelet.get_mut("config").and_then(Value::as_object_mut);
            let taints = config
                .and_then(|config| config.remove("registerWithTaints"))
                .unwrap_or_default();
            self.taints
                .extend(taints.as_array().into_iter().flatten().map(|taint| {
                    let [key, value, effect] = ["key", "value", "effect"]
                        .map(|field| taint[field].as_str().unwrap_or_default());
                    format!("{key}={value}:{effect}")
                }));
            kubelet.retain(|_, value| !is_blank(value));
        }
        spec.retain(|_, value| !is_blank(value));
        if !spec.is_empty() {
            self.pieces.push(Piece::NodeConfig(document));
        }
    }

    fn add_toml(&mut self, mut all: Table) {
        self.os = Some(Os::Bottlerocket);
        let Some(settings) = all.get_mut("settings").and_then(toml::Value::as_table_mut) else {
            return self.pieces.push(Piece::Opaque);
        };
        if let Some(kubernetes) = settings
            .get_mut("kubernetes")
            .and_then(toml::Value::as_table_mut)
        {
            for (name, found) in [
                ("node-labels", &mut self.labels),
                ("node-taints", &mut self.taints),
            ] {
                for (key, values) in kubernetes
                    .get(name)
                    .and_then(toml::Value::as_table)
                    .into_iter()
                    .flatten()
                {
                    let values = values
                        .as_array()
                        .map_or(std::slice::from_ref(values), Vec::as_slice);
                    found.extend(
                        values
                            .iter()
                            .filter_map(|value| Some(format!("{key}={}", value.as_str()?))),
                    );
                }
            }
            kubernetes.retain(|key, _| !MEMBERSHIP.contains(&key));
        }
        settings.retain(|_, value| !value.as_table().is_some_and(Table::is_empty));
        if !settings.is_empty() {
            self.pieces.push(Piece::Toml(all));
        }
    }

    /// The parts as a machine of this spec is to get them. With no `join`, EKS adds its own bootstrap.
    pub(crate) fn fit(
        &self,
        spec: &MachineSpec,
        join: Option<&Join>,
    ) -> Result<Vec<Piece>, BootstrapError> {
        let is_linux = matches!(spec.aws().os, Os::Al2023 | Os::Al2);
        let pieces = self.pieces.iter().filter(|piece| !piece.is_stated_in(spec));
        let fitted = pieces.map(|piece| {
            if piece.text().is_some_and(|text| pins_another_version(text, spec)) {
                return Err(refusal("it names another Kubernetes version than the pool's"));
            }
            match piece {
                Piece::Opaque => Err(refusal("it is compressed, or in a form that remuda cannot take apart")),
                Piece::Script(text) | Piece::Other(_, text)
                    if spec.aws().os != Os::Al2 && text.contains(script::BOOTSTRAP) =>
                {
                    Err(refusal(
                        "it uses /etc/eks/bootstrap.sh, which only a pool with `os: al2` or an AL2 amiType has",
                    ))
                }
                Piece::Script(text) if is_linux => Shell::Bash.fit(text, spec, join).map(Piece::Script),
                Piece::PowerShell(text) if spec.aws().os == Os::Windows => {
                    Shell::PowerShell.fit(text, spec, join).map(Piece::PowerShell)
                }
                Piece::Other(_, text) if is_linux && script::may_join(text) => {
                    Err(refusal("it starts the kubelet in a way that remuda cannot give the pool's labels and taints"))
                }
                Piece::NodeConfig(document) if script::may_join(&document.to_string()) => {
                    Err(refusal("it registers labels or taints in a way that remuda cannot edit"))
                }
                Piece::Other(..) if is_linux => Ok(piece.clone()),
                Piece::NodeConfig(_) if spec.aws().os == Os::Al2023 => Ok(piece.clone()),
                Piece::Toml(_) if spec.aws().os == Os::Bottlerocket => Ok(piece.clone()),
                _ => Err(refusal("it is written for another OS than the pool's")),
            }
        });
        fitted.collect()
    }
}

impl Piece {
    pub(crate) fn text(&self) -> Option<&str> {
        match self {
            Piece::Script(text) | Piece::PowerShell(text) | Piece::Other(_, text) => Some(text),
            Piece::NodeConfig(_) | Piece::Toml(_) | Piece::Opaque => None,
        }
    }

    /// Whether the pool's own `bootstrap` has these commands, which must not run twice.
    fn is_stated_in(&self, spec: &MachineSpec) -> bool {
        let commands = |text: &str| {
            let lines = text
                .lines()
                .map(str::trim)
                .filter(|line| !line.is_empty() && !line.starts_with("#!"));
            String::from_iter(lines.map(|line| format!("\n{line}"))) + "\n"
        };
        let mut stated = [&spec.aws().bootstrap.before, &spec.aws().bootstrap.after]
            .into_iter()
            .filter_map(text);
        self.text()
            .is_some_and(|own| stated.any(|stated| commands(stated).contains(&commands(own))))
    }

    /// Whether it calls the image's bootstrap script, so that remuda must not.
    pub(crate) fn joins(&self) -> bool {
        match self {
            Piece::Script(text) => Shell::Bash.call_in(text).is_some(),
            Piece::PowerShell(text) => Shell::PowerShell.call_in(text).is_some(),
            _ => false,
        }
    }

    /// As a part of a multipart message, if it can be one.
    pub(crate) fn section(&self) -> Option<Section> {
        match self {
            Piece::Script(text) => Some(Section::script(text)),
            Piece::Other(kind, text) => Some(Section::text(kind, &format!("{}\n", text.trim()))),
            // JSON is YAML too.
            Piece::NodeConfig(document) => Some(Section::node_config(&format!("{document:#}"))),
            Piece::PowerShell(_) | Piece::Toml(_) | Piece::Opaque => None,
        }
    }
}

fn is_blank(value: &Value) -> bool {
    value.is_null()
        || value.as_array().is_some_and(Vec::is_empty)
        || value.as_object().is_some_and(|value| value.is_empty())
}

/// Whether a line about Kubernetes has a version, as one that downloads a kubelet does, and that is not the spec's.
fn pins_another_version(text: &str, spec: &MachineSpec) -> bool {
    let Some(wanted) = spec.kubernetes_version.as_deref().and_then(minor_of) else {
        return false;
    };
    let is_about_it = |line: &&str| {
        let line = line.to_lowercase();
        let is_named = ["kube", "k8s", "amazon-eks"]
            .iter()
            .any(|word| line.contains(word));
        is_named && !line.trim_start().starts_with('#') && !line.contains("kubectl")
    };
    let lines = text
        .lines()
        .filter(is_about_it)
        .filter(|line| !script::may_join(line));
    let numbers = lines.flat_map(|line| line.split(|c: char| !c.is_ascii_digit() && c != '.'));
    let versions =
        numbers.filter(|number| number.starts_with("1.") && number.matches('.').count() <= 2);
    // EKS began with 1.10.
    versions
        .filter_map(minor_of)
        .any(|minor| (10..100).contains(&minor) && minor != wanted)
}
