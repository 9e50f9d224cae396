//! A folder with the example Fleet and its cluster, and a way to run remuda there.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use serde_json::Value;
use tempfile::TempDir;

pub(crate) struct Desk(TempDir);

pub(crate) struct Output {
    pub code: i32,
    pub out: String,
    pub err: String,
}

pub(crate) fn repository() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..")
}

/// Text without its line breaks and indentation.
pub(crate) fn unwrapped(text: &str) -> String {
    Vec::from_iter(text.replace("\\\n", "").split_whitespace()).join(" ")
}

impl Desk {
    /// Holds `fleet.yaml`, `cluster.json` and `blocked.json`.
    pub(crate) fn new() -> Desk {
        let desk = Desk::empty();
        let copies = [
            ("storefront.yaml", "fleet.yaml"),
            ("storefront-cluster.json", "cluster.json"),
            ("blocked-cluster.json", "blocked.json"),
        ];
        for (example, name) in copies {
            desk.copy(&repository().join("examples").join(example), name);
        }
        desk
    }

    /// Holds nothing.
    pub(crate) fn empty() -> Desk {
        Desk(TempDir::new().unwrap())
    }

    /// As [`Desk::new`], once the Fleet has been applied to `cluster.json`.
    pub(crate) fn applied() -> Desk {
        let desk = Desk::new();
        desk.apply("").exits(0);
        desk
    }

    pub(crate) fn copy(&self, from: &Path, name: &str) {
        fs::copy(from, self.0.path().join(name)).unwrap();
    }

    pub(crate) fn read(&self, name: &str) -> String {
        fs::read_to_string(self.0.path().join(name)).unwrap()
    }

    pub(crate) fn write(&self, name: &str, text: &str) {
        fs::write(self.path(name), text).unwrap();
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    #[track_caller]
    pub(crate) fn edit(&self, from: &str, to: &str) {
        let text = self.read("fleet.yaml");
        assert!(text.contains(from), "the Fleet has no {from}");
        self.write("fleet.yaml", &text.replace(from, to));
    }

    /// Runs remuda with no terminal, kubeconfig or credentials.
    pub(crate) fn run(&self, arguments: &str) -> Output {
        self.finish(
            Command::new(env!("CARGO_BIN_EXE_remuda"))
                .args(arguments.split_whitespace())
                .env_clear(),
        )
    }

    /// Runs a line of shell in the same way, with remuda on `PATH`.
    pub(crate) fn shell(&self, line: &str) -> Output {
        let programs = Path::new(env!("CARGO_BIN_EXE_remuda")).parent().unwrap();
        let path = format!("{}:{}", programs.display(), std::env::var("PATH").unwrap());
        self.finish(
            Command::new("bash")
                .args(["-o", "pipefail", "-c", line])
                .env_clear()
                .env("PATH", path),
        )
    }

    fn finish(&self, command: &mut Command) -> Output {
        command.current_dir(&self.0).env("HOME", self.0.path());
        let output = command.stdin(Stdio::null()).output().unwrap();
        let [out, err] =
            [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        Output {
            code: output.status.code().unwrap(),
            out,
            err,
        }
    }

    /// Applies the Fleet to `cluster.json`, in place.
    pub(crate) fn apply(&self, flags: &str) -> Output {
        self.run(&format!(
            "apply -f fleet.yaml --snapshot cluster.json --save cluster.json --yes {flags}"
        ))
    }

    #[track_caller]
    pub(crate) fn plan(&self) -> Value {
        self.run("plan -f fleet.yaml --snapshot cluster.json -o json")
            .exits(0)
            .json()
    }

    /// The objects of one kind in `cluster.json`.
    pub(crate) fn all(&self, kind: &str) -> Vec<Value> {
        let list: Value = serde_json::from_str(&self.read("cluster.json")).unwrap();
        list["items"]
            .as_array()
            .unwrap()
            .iter()
            .filter(|item| item["kind"] == kind)
            .cloned()
            .collect()
    }

    pub(crate) fn node_names(&self) -> Vec<String> {
        let mut names: Vec<_> = self
            .all("Node")
            .iter()
            .map(|node| node["metadata"]["name"].as_str().unwrap().to_owned())
            .collect();
        names.sort();
        names
    }

    pub(crate) fn ready_pods(&self) -> usize {
        let is_ready = |pod: &&Value| {
            let mut conditions = pod["status"]["conditions"].as_array().into_iter().flatten();
            conditions
                .any(|condition| condition["type"] == "Ready" && condition["status"] == "True")
        };
        self.all("Pod").iter().filter(is_ready).count()
    }

    /// Each node's value of a label, sorted.
    pub(crate) fn labels(&self, key: &str) -> Vec<String> {
        let value = |node: &Value| {
            node["metadata"]["labels"][key]
                .as_str()
                .unwrap_or_default()
                .to_owned()
        };
        let mut values: Vec<_> = self.all("Node").iter().map(value).collect();
        values.sort();
        values
    }
}

impl Output {
    #[track_caller]
    pub(crate) fn exits(self, code: i32) -> Output {
        assert_eq!(self.code, code, "\n{}\n{}", self.out, self.err);
        self
    }

    #[track_caller]
    pub(crate) fn complains(self, words: &str) -> Output {
        assert!(
            unwrapped(&self.err).contains(&unwrapped(words)),
            "no {words:?} in\n{}",
            self.err
        );
        self
    }

    pub(crate) fn json(&self) -> Value {
        serde_json::from_str(&self.out).unwrap()
    }

    /// The names of the events on standard output, each line of which must be one.
    pub(crate) fn events(&self) -> Vec<String> {
        let name = |line| {
            serde_json::from_str::<Value>(line).unwrap()["event"]
                .as_str()
                .unwrap()
                .to_owned()
        };
        self.out.lines().map(name).collect()
    }
}
