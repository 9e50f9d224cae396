//! A small AWS client for moto and its front, which check no signatures.

use std::fmt;
use std::io::Read;
use std::sync::{Arc, Mutex};

use serde_json::Value;
use ureq::{Agent, http};

use super::cache::Cache;
use super::xml;
use crate::object::text;
use crate::{PATIENCE, form};

pub(super) const ACCESS_KEY: &str = "testing";

/// A refused or failed call.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct AwsError {
    /// The HTTP status, or `None` when no answer came.
    pub status: Option<u16>,
    /// AWS's error code, such as `Throttling`.
    pub code: String,
    /// The whole reply, or why there was none.
    pub detail: String,
}

impl AwsError {
    fn unanswered(error: impl fmt::Display) -> Self {
        Self {
            status: None,
            code: String::new(),
            detail: error.to_string(),
        }
    }
}

impl fmt::Display for AwsError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.code, self.detail)
    }
}

impl std::error::Error for AwsError {}

/// An HTTP request to AWS.
#[derive(Clone)]
pub(super) struct Request {
    pub method: String,
    pub path: String,
    pub headers: Vec<(String, String)>,
    pub body: String,
}

/// An HTTP reply from AWS.
#[derive(Clone)]
pub(super) struct Reply {
    pub status: u16,
    pub headers: Vec<(String, String)>,
    pub body: String,
}

/// Finds a header by its lower-case name.
pub(super) fn header<'a>(headers: &'a [(String, String)], name: &str) -> Option<&'a str> {
    headers
        .iter()
        .find(|(key, _)| key == name)
        .map(|(_, value)| value.as_str())
}

impl Reply {
    pub(super) fn new(status: u16, media: &str, body: String) -> Self {
        Self {
            status,
            headers: vec![("content-type".into(), media.into())],
            body,
        }
    }

    /// A reply in the protocol of IAM, Auto Scaling and Elastic Load Balancing.
    pub(super) fn query(action: &str, result: &str) -> Self {
        let body = format!(
            "<{action}Response><{action}Result>{result}</{action}Result></{action}Response>"
        );
        Self::new(200, "text/xml", body)
    }

    /// A reply in EC2's protocol.
    pub(super) fn ec2(action: &str, fields: &str) -> Self {
        Self::new(
            200,
            "text/xml",
            format!("<{action}Response>{fields}</{action}Response>"),
        )
    }

    fn parse(self) -> Result<Value, AwsError> {
        let value = serde_json::from_str(&self.body)
            .ok()
            .or_else(|| xml::to_json(&self.body));
        let value = value.unwrap_or_default();
        if self.status < 300 {
            return Ok(value);
        }
        let code = ["/Errors/Error/Code", "/Error/Code", "/__type"]
            .iter()
            .find_map(|at| value.pointer(at).map(text))
            .or(header(&self.headers, "x-amzn-errortype"));
        Err(AwsError {
            status: Some(self.status),
            code: code.unwrap_or_default().to_owned(),
            detail: self.body,
        })
    }
}

/// Calls AWS at one loopback address. Methods that return no `Result` panic on a refusal.
#[derive(Clone)]
pub struct AwsClient {
    agent: Agent,
    pub(super) url: String,
    pub(super) region: String,
    /// Only for moto itself. A front must see every call.
    pub(super) cache: Option<Arc<Mutex<Cache>>>,
}

impl AwsClient {
    pub(super) fn new(url: String, region: &str) -> Self {
        let config = Agent::config_builder()
            .proxy(None)
            .max_redirects(0)
            .max_idle_connections(0)
            .http_status_as_error(false)
            .timeout_global(Some(PATIENCE));
        Self {
            agent: config.build().new_agent(),
            url,
            region: region.to_owned(),
            cache: None,
        }
    }

    /// Calls `ec2`, `autoscaling`, `iam`, `sts` or `elasticloadbalancing`. The reply's XML comes
    /// back as JSON with the same names, in which every leaf is a string.
    #[track_caller]
    pub fn query(&self, service: &str, action: &str, params: &[(&str, &str)]) -> Value {
        must(self.try_query(service, action, params), action)
    }

    /// Like [`AwsClient::query`], but returns a refusal.
    pub fn try_query(
        &self,
        service: &str,
        action: &str,
        params: &[(&str, &str)],
    ) -> Result<Value, AwsError> {
        let version = match service {
            "ec2" => "2016-11-15",
            "autoscaling" => "2011-01-01",
            "iam" => "2010-05-08",
            "sts" => "2011-06-15",
            _ => "2015-12-01",
        };
        let body = form::encode(
            [("Action", action), ("Version", version)]
                .into_iter()
                .chain(params.iter().copied()),
        );
        let media = "application/x-www-form-urlencoded";
        let mut reply = self
            .send(&self.request(service, "POST", "/", media, body))?
            .parse()?;
        Ok(reply
            .get_mut(format!("{action}Result"))
            .map(Value::take)
            .unwrap_or(reply))
    }

    /// Calls EKS, such as `GET /clusters/shop`. `Value::Null` sends no body.
    pub fn eks(&self, method: &str, path: &str, body: &Value) -> Result<Value, AwsError> {
        let body = if body.is_null() {
            String::new()
        } else {
            body.to_string()
        };
        self.send(&self.request("eks", method, path, "application/json", body))?
            .parse()
    }

    /// Calls Systems Manager, such as `GetParameter`.
    pub fn ssm(&self, action: &str, body: &Value) -> Result<Value, AwsError> {
        let mut request = self.request(
            "ssm",
            "POST",
            "/",
            "application/x-amz-json-1.1",
            body.to_string(),
        );
        request
            .headers
            .push(("x-amz-target".into(), format!("AmazonSSM.{action}")));
        self.send(&request)?.parse()
    }

    fn request(
        &self,
        service: &str,
        method: &str,
        path: &str,
        media: &str,
        body: String,
    ) -> Request {
        // moto learns the service and the region from the credential's scope.
        let authorization = format!(
            "AWS4-HMAC-SHA256 Credential={ACCESS_KEY}/20250101/{}/{service}/aws4_request, \
             SignedHeaders=host, Signature=0",
            self.region
        );
        Request {
            method: method.into(),
            path: path.into(),
            headers: vec![
                ("authorization".into(), authorization),
                ("content-type".into(), media.into()),
            ],
            body,
        }
    }

    pub(super) fn send(&self, request: &Request) -> Result<Reply, AwsError> {
        let Some(cache) = &self.cache else {
            return self.exchange(request);
        };
        let known = cache.lock().unwrap().begin(request);
        known.or_else(|epoch| {
            let reply = self.exchange(request);
            cache
                .lock()
                .unwrap()
                .end(request, epoch, reply.as_ref().ok());
            reply
        })
    }

    fn exchange(&self, request: &Request) -> Result<Reply, AwsError> {
        let mut builder = http::Request::builder()
            .method(request.method.as_str())
            .uri(format!("{}{}", self.url, request.path));
        for (name, value) in &request.headers {
            builder = builder.header(name, value);
        }
        let response = match request.body.as_str() {
            "" => builder.body(()).map(|request| self.agent.run(request)),
            body => builder.body(body).map(|request| self.agent.run(request)),
        };
        let (head, body) = response
            .map_err(AwsError::unanswered)?
            .map_err(AwsError::unanswered)?
            .into_parts();
        let headers = head.headers.iter().map(|(name, value)| {
            (
                name.to_string(),
                value.to_str().unwrap_or_default().to_owned(),
            )
        });
        let mut reply = Reply {
            status: head.status.as_u16(),
            headers: headers.collect(),
            body: String::new(),
        };
        body.into_reader()
            .read_to_string(&mut reply.body)
            .map_err(AwsError::unanswered)?;
        Ok(reply)
    }
}

#[track_caller]
pub(super) fn must<T>(reply: Result<T, AwsError>, action: &str) -> T {
    match reply {
        Ok(value) => value,
        Err(error) => panic!("{action} failed: {error}"),
    }
}
