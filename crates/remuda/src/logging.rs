//! The one `tracing` subscriber: `serve`'s log, and the libraries' diagnostics that `RUST_LOG` asks for.

use std::collections::BTreeMap;
use std::fmt::Debug;

use jiff::Timestamp;
use remuda_operator::LOG_TARGET;
use remuda_report::text;
use serde_json::{Value, json};
use tracing::field::Field;
use tracing::{Event, Level, Metadata, Subscriber};
use tracing_subscriber::filter::{FilterExt, Targets, filter_fn};
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};
use tracing_subscriber::util::SubscriberInitExt;

use crate::args::Format;
use crate::console;

/// `format` is that of `serve`'s log.
pub(crate) fn init(format: Format) {
    let asked = std::env::var("RUST_LOG")
        .ok()
        .filter(|directives| !directives.is_empty());
    let targets = asked
        .map_or(Ok(Targets::new()), |directives| directives.parse())
        .unwrap_or_else(|error| {
            console::warn(format!("RUST_LOG is ignored: {error}"));
            Targets::new()
        });
    let is_diagnostic =
        filter_fn(|metadata| metadata.target() != LOG_TARGET && !may_hold_a_secret(metadata));
    let diagnostics = tracing_subscriber::fmt::layer()
        .with_writer(std::io::stderr)
        .log_internal_errors(false);
    tracing_subscriber::registry()
        .with(ServeLog(format).with_filter(Targets::new().with_target(LOG_TARGET, Level::INFO)))
        .with(diagnostics.with_filter(targets.and(is_diagnostic)))
        .init();
}

/// Whatever `RUST_LOG` says, these are never shown.
fn may_hold_a_secret(metadata: &Metadata<'_>) -> bool {
    let target = metadata.target();
    let is_under = |modules: &[&str]| modules.iter().any(|module| target.starts_with(module));
    let has_an_error = ["err", "error", "context"]
        .iter()
        .any(|name| metadata.fields().field(name).is_some());
    // Whole requests and responses, with their headers and tokens.
    *metadata.level() == Level::TRACE
        // Response bodies. The requests themselves are logged by a module below this one.
        || target == "kube_client::client"
        // Errors, with the body that they came from.
        || is_under(&["kube_runtime::watcher"])
        // Access key IDs, external IDs, and lines of the credentials file.
        || is_under(&["aws_config::profile::credentials", "aws_config::sts", "aws_runtime::env_config"])
        // The identity that an endpoint is resolved for.
        || target == "aws_smithy_runtime::client::orchestrator::endpoints"
        // The SDK prints an error with the response, or the output of the helper, that it came from.
        || is_under(&["aws_"]) && has_an_error
}

/// Lines on standard error, or JSON on standard output.
struct ServeLog(Format);

impl<S: Subscriber> Layer<S> for ServeLog {
    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        let mut fields = BTreeMap::new();
        event.record(&mut |field: &Field, value: &dyn Debug| {
            _ = fields.insert(field.name(), format!("{value:?}"))
        });
        let time = format!("{:.0}", Timestamp::now());
        let message = fields.remove("message").unwrap_or_default();
        let fleet = fields.remove("fleet");
        match self.0 {
            Format::Json => {
                let mut object: Value = fields
                    .get("json")
                    .and_then(|json| json.parse().ok())
                    .unwrap_or_default();
                object["time"] = json!(time);
                object["fleet"] = json!(fleet);
                object["message"] = json!(message);
                console::print(&format!("{object}\n"));
            }
            // A log's collector takes each line for an entry, so these are not wrapped.
            Format::Text => {
                let fleet = fleet.map(|fleet| format!("{fleet}: ")).unwrap_or_default();
                console::aside(&format!(
                    "{}\n",
                    text::harmless(&format!("{time}  {fleet}{message}"))
                ));
            }
        }
    }
}
