//! A real Prometheus, with one alert that a test can raise.

use std::fs;

use crate::Receiver;
use crate::process::{Scratch, Server, free_port};

const RULES: &str =
    "groups: [{name: shop, rules: [{alert: CheckoutFails, expr: checkout_errors > 0}]}]";

pub struct Prometheus {
    server: Server,
    target: Receiver,
    /// Where it listens.
    pub url: String,
    _dir: Scratch,
}

impl Prometheus {
    /// The query for its alerts.
    pub const FIRING: &str = r#"ALERTS{alertstate="firing"}"#;

    pub fn start() -> Prometheus {
        let (dir, target, port) = (Scratch::new(), Receiver::start(), free_port());
        let config = format!(
            "global: {{scrape_interval: 200ms, evaluation_interval: 200ms}}
rule_files: [rules.yaml]
scrape_configs: [{{job_name: shop, static_configs: [{{targets: ['{}']}}]}}]",
            target.address()
        );
        for (name, text) in [("prometheus.yml", config.as_str()), ("rules.yaml", RULES)] {
            fs::write(dir.path().join(name), text).expect("write a file");
        }
        let address = format!("--web.listen-address=127.0.0.1:{port}");
        let flags = [
            "--config.file=prometheus.yml",
            "--storage.tsdb.path=data",
            &address,
        ];
        let server = Server::spawn("prometheus/bin/prometheus", dir.path(), &flags, &[]);
        Prometheus {
            server,
            target,
            url: format!("http://127.0.0.1:{port}"),
            _dir: dir,
        }
    }

    /// Returns once the alert `CheckoutFails` fires, or no longer does.
    pub fn set_alert(&mut self, fires: bool) {
        self.target.answer(
            "/metrics",
            200,
            &format!("checkout_errors {}\n", u8::from(fires)),
        );
        let url = format!("{}/api/v1/query", self.url);
        let has_followed = || {
            let agent = ureq::Agent::from(ureq::Agent::config_builder().proxy(None).build());
            let mut reply = agent.get(&url).query("query", Self::FIRING).call().ok()?;
            (reply
                .body_mut()
                .read_to_string()
                .ok()?
                .contains("CheckoutFails")
                == fires)
                .then_some(())
        };
        self.server
            .wait_for("follow its target", has_followed)
            .unwrap_or_else(|error| panic!("{}", error.message));
    }
}
