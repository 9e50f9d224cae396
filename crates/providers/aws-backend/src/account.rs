//! The SDK's clients for one account and region.

use std::net::IpAddr;
use std::time::Duration;

use aws_config::retry::RetryConfig;
use aws_config::timeout::TimeoutConfig;
use aws_config::{BehaviorVersion, Region, SdkConfig};

use crate::fault::CallError;

const CONNECT_TIMEOUT: Duration = Duration::from_millis(3100);
const ATTEMPT_TIMEOUT: Duration = Duration::from_secs(30);

/// Clients that retry a few times, and `_once` clients for writes that must be decided again before a repeat.
pub(crate) struct Account {
    pub region: String,
    pub balancing: aws_sdk_elasticloadbalancingv2::Client,
    pub ec2: aws_sdk_ec2::Client,
    pub ec2_once: aws_sdk_ec2::Client,
    pub eks: aws_sdk_eks::Client,
    pub iam: aws_sdk_iam::Client,
    pub quotas: aws_sdk_servicequotas::Client,
    pub scaling: aws_sdk_autoscaling::Client,
    pub scaling_once: aws_sdk_autoscaling::Client,
    pub ssm: aws_sdk_ssm::Client,
    pub sts: aws_sdk_sts::Client,
    /// Where calls go, if not to AWS's own endpoints.
    pub endpoint: Option<String>,
}

impl Account {
    /// With the settings that the AWS CLI would use, but for the region.
    pub(crate) async fn from_environment(region: &str) -> Account {
        let loader =
            aws_config::defaults(BehaviorVersion::latest()).region(Region::new(region.to_owned()));
        Account::new(&loader.timeout_config(timeouts()).load().await, region)
    }

    pub(crate) fn new(config: &SdkConfig, region: &str) -> Account {
        let attempts = |count| {
            let retries = config
                .retry_config()
                .cloned()
                .unwrap_or_else(RetryConfig::standard);
            config
                .to_builder()
                .retry_config(retries.with_max_attempts(count))
                .build()
        };
        Account {
            region: region.to_owned(),
            balancing: aws_sdk_elasticloadbalancingv2::Client::new(config),
            ec2: aws_sdk_ec2::Client::new(config),
            ec2_once: aws_sdk_ec2::Client::new(&attempts(1)),
            eks: aws_sdk_eks::Client::new(config),
            iam: aws_sdk_iam::Client::new(config),
            quotas: aws_sdk_servicequotas::Client::new(config),
            scaling: aws_sdk_autoscaling::Client::new(config),
            scaling_once: aws_sdk_autoscaling::Client::new(&attempts(1)),
            ssm: aws_sdk_ssm::Client::new(config),
            // It makes the first call, which should fail soon if it is going to.
            sts: aws_sdk_sts::Client::new(&attempts(2)),
            endpoint: config.endpoint_url().map(str::to_owned),
        }
    }

    /// How long a listing stays good. A mock on loopback has no rate limit to spare.
    pub(crate) fn poll_interval(&self) -> Duration {
        Duration::from_millis(if self.is_on_loopback() { 500 } else { 5000 })
    }

    pub(crate) fn is_on_loopback(&self) -> bool {
        self.endpoint.as_deref().is_some_and(is_loopback)
    }

    /// The client for a call that an emulator may lack, and would fail at every retry.
    pub(crate) fn scaling_for_rare_calls(&self) -> &aws_sdk_autoscaling::Client {
        if self.is_on_loopback() {
            &self.scaling_once
        } else {
            &self.scaling
        }
    }

    /// An emulator that lacks a call answers with a page that is none of AWS's errors.
    pub(crate) fn lacks_call(&self, failure: &CallError) -> bool {
        self.is_on_loopback() && failure.detail() == "HTTP status 500"
    }
}

fn timeouts() -> TimeoutConfig {
    TimeoutConfig::builder()
        .connect_timeout(CONNECT_TIMEOUT)
        .operation_attempt_timeout(ATTEMPT_TIMEOUT)
        .build()
}

/// A URL's host and port, without any password.
pub(crate) fn authority(url: &str) -> &str {
    let rest = url.split_once("://").map_or(url, |(_, rest)| rest);
    let authority = rest.split(['/', '?', '#']).next().unwrap_or_default();
    authority.rsplit('@').next().unwrap_or_default()
}

/// A URL's host, in lower case.
pub(crate) fn host(url: &str) -> String {
    let authority = authority(url);
    let host = match authority.strip_prefix('[') {
        Some(bracketed) => bracketed.split(']').next(),
        None => authority.split(':').next(),
    };
    host.unwrap_or_default()
        .trim_end_matches('.')
        .to_ascii_lowercase()
}

fn is_loopback(url: &str) -> bool {
    let host = host(url);
    host == "localhost"
        || host
            .parse::<IpAddr>()
            .is_ok_and(|address| address.is_loopback())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn loopback_is_judged_by_the_host_alone() {
        for url in [
            "http://127.0.0.1:5000",
            "http://LOCALHOST/",
            "http://[::1]:80",
            "http://me:pw@127.0.0.2",
        ] {
            assert!(is_loopback(url), "{url}");
        }
        for url in [
            "https://localhost.example",
            "http://127.0.0.1@example.test",
            "http://example.test/127.0.0.1",
        ] {
            assert!(!is_loopback(url), "{url}");
        }
    }
}
