//! The real OpenTofu with the real AWS provider, on moto.

use std::fs;
use std::process::{Command, Output};

use serde_json::{Value, json};

use crate::process::{Scratch, installed};
use crate::{AwsClient, servers_dir};

/// A root module and its state.
pub struct Tofu {
    aws: AwsClient,
    dir: Scratch,
}

impl Tofu {
    pub fn new(aws: &AwsClient) -> Tofu {
        let tofu = Tofu {
            aws: aws.clone(),
            dir: Scratch::new(),
        };
        tofu.write(&json!({}));
        let plugins = format!(
            "-plugin-dir={}",
            servers_dir().join("tofu/plugins").display()
        );
        tofu.succeed(&["init", &plugins]);
        tofu
    }

    /// Writes the module: its resources by type and name.
    pub fn write(&self, resources: &Value) {
        let source = json!({"aws": {"source": "registry.terraform.io/hashicorp/aws"}});
        let provider =
            json!({"skip_metadata_api_check": true, "skip_credentials_validation": true});
        let mut module =
            json!({"terraform": {"required_providers": source}, "provider": {"aws": provider}});
        if *resources != json!({}) {
            module["resource"] = resources.clone();
        }
        fs::write(self.dir.path().join("main.tf.json"), module.to_string())
            .expect("write the module");
    }

    fn run(&self, arguments: &[&str]) -> Output {
        let mut command = Command::new(installed("tofu/bin/tofu"));
        command
            .env_clear()
            .env("HOME", self.dir.path())
            .env("TF_INPUT", "0")
            .current_dir(self.dir.path());
        self.aws
            .configure(&mut command)
            .args(arguments)
            .arg("-no-color")
            .output()
            .expect("run tofu")
    }

    #[track_caller]
    fn succeed(&self, arguments: &[&str]) -> String {
        let Output {
            status,
            stdout,
            stderr,
        } = self.run(arguments);
        let [stdout, stderr] =
            [stdout, stderr].map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
        assert!(
            status.success(),
            "tofu {arguments:?} ended with {status}:\n{stdout}\n{stderr}"
        );
        stdout
    }

    #[track_caller]
    pub fn apply(&self) {
        self.succeed(&["apply", "-auto-approve"]);
    }

    /// What `tofu show -json` says of a new plan.
    #[track_caller]
    pub fn plan(&self) -> String {
        self.succeed(&["plan", "-out=plan.bin"]);
        self.succeed(&["show", "-json", "-plan=plan.bin"])
    }

    /// Panics if a plan would change anything.
    #[track_caller]
    pub fn assert_no_change(&self) {
        self.succeed(&["plan", "-detailed-exitcode"]);
    }
}
