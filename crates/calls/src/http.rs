//! The three kinds of request. A failure is told in our own words, as a library's may quote the URL.

use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;
use ureq::tls::{RootCerts, TlsConfig};
use ureq::{Agent, Error};

/// How many of a query's series are named.
const NAMED: usize = 3;

fn agent(timeout: Duration) -> Agent {
    let crypto = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
    let tls = TlsConfig::builder()
        .root_certs(RootCerts::PlatformVerifier)
        .unversioned_rustls_crypto_provider(crypto);
    // A redirect is most often to a login page, whose 200 would open a gate.
    let config = Agent::config_builder()
        .tls_config(tls.build())
        .max_redirects(0)
        .http_status_as_error(false);
    config
        .timeout_global(Some(timeout))
        .user_agent("remuda")
        .build()
        .into()
}

fn unanswered(error: Error) -> String {
    match error {
        Error::Timeout(_) => "got no answer in time".to_owned(),
        Error::Io(error) => format!("got no answer ({})", error.kind()),
        Error::HostNotFound => "got no answer (its host was not found)".to_owned(),
        Error::Rustls(_) | Error::Tls(_) => "got no answer (TLS failed)".to_owned(),
        _ => "got no answer".to_owned(),
    }
}

fn succeeded(status: ureq::http::StatusCode) -> Result<(), String> {
    if status.is_success() {
        Ok(())
    } else {
        Err(format!("got HTTP {}", status.as_u16()))
    }
}

pub(crate) fn get(url: &str, timeout: Duration) -> Result<(), String> {
    succeeded(agent(timeout).get(url).call().map_err(unanswered)?.status())
}

pub(crate) fn post(url: &str, body: &Value, timeout: Duration) -> Result<(), String> {
    let request = agent(timeout).post(url).content_type("application/json");
    succeeded(request.send(body.to_string()).map_err(unanswered)?.status())
}

/// Passes if Prometheus answers, and with nothing.
pub(crate) fn query(prometheus: &str, promql: &str, timeout: Duration) -> Result<(), String> {
    let (base, parameters) = prometheus
        .split_once('?')
        .map_or((prometheus, String::new()), |(base, rest)| {
            (base, format!("?{rest}"))
        });
    let base = base.trim_end_matches('/').trim_end_matches("/api/v1/query");
    let request = agent(timeout)
        .get(format!("{base}/api/v1/query{parameters}"))
        .query("query", promql);
    let mut response = request.call().map_err(unanswered)?;
    let reply: Value =
        serde_json::from_str(&response.body_mut().read_to_string().map_err(unanswered)?)
            .unwrap_or_default();
    if let Some(error) = reply["error"]
        .as_str()
        .filter(|_| reply["errorType"] == "bad_data")
    {
        return Err(format!(
            "was refused: {}",
            remuda_objects::redact::message(error)
        ));
    }
    succeeded(response.status())?;
    judge(&reply)
}

fn judge(reply: &Value) -> Result<(), String> {
    let result = reply["data"]["result"]
        .as_array()
        .filter(|_| reply["status"] == "success");
    let result = result.ok_or("got an answer that is not Prometheus'")?;
    if matches!(
        reply["data"]["resultType"].as_str(),
        Some("scalar" | "string")
    ) {
        return Err(
            "returns a value, and so can never pass; compare a series with it instead".to_owned(),
        );
    }
    let mut alerts = Vec::from_iter(
        result
            .iter()
            .filter_map(|series| series["metric"]["alertname"].as_str()),
    );
    alerts.sort_unstable();
    alerts.dedup();
    alerts.truncate(NAMED);
    match (result.len(), alerts.join(", ")) {
        (0, _) => Ok(()),
        (count, alerts) if alerts.is_empty() => Err(format!("returns {count} series")),
        (count, alerts) => Err(format!(
            "returns {count} series ({})",
            remuda_objects::redact::message(&alerts)
        )),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::judge;

    #[test]
    fn only_an_empty_result_passes() {
        let reply = |kind: &str, result| json!({"status": "success", "data": {"resultType": kind, "result": result}});
        assert_eq!(judge(&reply("vector", json!([]))), Ok(()));
        let firing = json!([{"metric": {"alertname": "Slow"}}, {"metric": {"alertname": "Slow"}}]);
        assert_eq!(
            judge(&reply("vector", firing)),
            Err("returns 2 series (Slow)".to_owned())
        );
        assert!(judge(&reply("scalar", json!([1, "0"]))).is_err());
        for other in [
            json!(null),
            json!({}),
            json!({"status": "error", "data": {"result": []}}),
        ] {
            assert!(judge(&other).is_err(), "{other}");
        }
    }
}
