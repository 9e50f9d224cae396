//! Managed node groups, each with a real Auto Scaling group in moto.
//!
//! A group moves on from a passing status when a call comes in and a little time has gone by. EKS copies an Auto
//! Scaling group's sizes only now and then; here it does only when told, so `scalingConfig` reads stale. At its worst,
//! it writes that stale size along with any bound, and takes no new bounds for a group that has health issues.

mod control;
mod copying;
mod create;
mod rules;
mod scaling;
mod update;

use std::collections::{BTreeMap, HashMap};
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::{Call, faults};
use crate::aws::client::{AwsClient, AwsError, Reply, Request};
use crate::form;
use crate::object::text;
pub use control::ForeignNodegroup;
use rules::{Refusal, require};
use scaling::Scaling;
pub(super) use scaling::flatten;
use update::Update;

/// How long a passing status, or one step of a version update, takes at least.
const STEP: Duration = Duration::from_millis(200);

/// EKS, as far as node groups go.
pub(super) struct Nodegroups {
    moto: AwsClient,
    /// By cluster and name.
    groups: BTreeMap<(String, String), Nodegroup>,
    /// The first answer to each client request token, with the request.
    answers: HashMap<String, (Value, Value)>,
    /// The versions that clusters have been upgraded to.
    versions: HashMap<String, String>,
    is_held: bool,
    /// The code that the next creation, version update or deletion fails with, by action.
    failures: HashMap<String, String>,
    forced_removals: Vec<String>,
}

struct Nodegroup {
    /// As DescribeNodegroup shows it.
    shown: Value,
    scaling: Scaling,
    /// When it last moved on.
    since: Instant,
    /// The code that what it is doing will fail with.
    failure: Option<String>,
    updates: Vec<Update>,
}

impl Nodegroups {
    pub(super) fn new(moto: AwsClient) -> Self {
        let answers = HashMap::new();
        let versions = HashMap::new();
        let failures = HashMap::new();
        Self {
            moto,
            groups: BTreeMap::new(),
            answers,
            versions,
            is_held: false,
            failures,
            forced_removals: Vec::new(),
        }
    }

    /// Answers a call about node groups, and passes any other to moto. `newer` says which images are the newest.
    pub(super) fn serve(
        &mut self,
        call: &Call,
        request: &Request,
        newer: bool,
    ) -> Result<Reply, AwsError> {
        self.advance(STEP)?;
        let body: Value = serde_json::from_str(&request.body).unwrap_or_default();
        let token = body["clientRequestToken"]
            .as_str()
            .map(|token| format!("{} {token}", request.path));
        let answer = match token.as_ref().and_then(|token| self.answers.get(token)) {
            Some((earlier, answer)) if *earlier == body => Some(Ok(answer.clone())),
            Some(_) => Some(Err(Refusal::invalid(
                "The client request token was used with other parameters",
            ))),
            None => self.answer(call, request, &body, newer),
        };
        match answer {
            Some(Ok(answer)) => {
                self.answers
                    .extend(token.map(|token| (token, (body, answer.clone()))));
                Ok(Reply::new(200, "application/json", answer.to_string()))
            }
            Some(Err(Refusal {
                status,
                code,
                message,
            })) => Ok(faults::error("eks", status, code, &message)),
            None => self.pass_on(call, request),
        }
    }

    fn answer(
        &mut self,
        call: &Call,
        request: &Request,
        body: &Value,
        newer: bool,
    ) -> Option<Result<Value, Refusal>> {
        let param = |name| call.param(name).unwrap_or_default().to_owned();
        let key = (param("clusterName"), param("resourceName"));
        Some(match call.action.as_str() {
            "ListNodegroups" => {
                let names = self
                    .groups
                    .keys()
                    .filter(|(cluster, _)| *cluster == key.0)
                    .map(|(_, name)| name);
                Ok(json!({"nodegroups": Vec::from_iter(names)}))
            }
            "DescribeNodegroup" => self
                .group(&key)
                .map(|group| json!({"nodegroup": group.shown})),
            "CreateNodegroup" => self
                .cluster_version(&key.0)
                .and_then(|at| self.create(&key.0, &at, body, newer)),
            "DeleteNodegroup" => self.delete(&key),
            "UpdateNodegroupConfig" => self.update_config(&key, body),
            "UpdateNodegroupVersion" => self.update_version(&key, body, newer),
            "DescribeUpdate" => self
                .group(&(key.0, param("nodegroupName")))
                .and_then(|group| {
                    let update = group
                        .updates
                        .iter()
                        .find(|update| update.shown["id"] == *key.1);
                    update
                        .map(|update| json!({"update": update.shown}))
                        .ok_or_else(|| Refusal::missing(&key.1))
                }),
            "TagResource" | "UntagResource" if request.path.contains("nodegroup") => {
                self.retag(request, body)
            }
            _ => return None,
        })
    }

    fn pass_on(&mut self, call: &Call, request: &Request) -> Result<Reply, AwsError> {
        let number = |name| call.param(name).and_then(|value| value.parse().ok());
        let named = call.param("AutoScalingGroupName");
        if matches!(
            call.action.as_str(),
            "SetDesiredCapacity" | "UpdateAutoScalingGroup"
        ) && let Some(group) = self
            .groups
            .values()
            .find(|group| Some(group.scaling.name.as_str()) == named)
        {
            let desired = number("DesiredCapacity");
            let max = number("MaxSize");
            self.forced_removals.extend(group.scaling.shrinkage(
                &self.moto,
                &call.action,
                desired.or(max),
            )?);
            group.scaling.spread(&self.moto, desired.unwrap_or(0))?;
        }
        let mut reply = self.moto.send(request)?;
        if let Some(version) = call
            .param("clusterName")
            .and_then(|cluster| self.versions.get(cluster))
            && let (Ok(mut body), "DescribeCluster") =
                (serde_json::from_str::<Value>(&reply.body), &*call.action)
        {
            body["cluster"]["version"] = version.as_str().into();
            reply.body = body.to_string();
        }
        Ok(reply)
    }

    fn group(&mut self, key: &(String, String)) -> Result<&mut Nodegroup, Refusal> {
        self.groups
            .get_mut(key)
            .ok_or_else(|| Refusal::missing(&key.1))
    }

    fn cluster(&self, name: &str) -> Result<Value, Refusal> {
        let reply = self
            .moto
            .eks("GET", &format!("/clusters/{name}"), &Value::Null);
        Ok(reply.map_err(|_| Refusal::missing(name))?["cluster"].take())
    }

    fn cluster_version(&self, name: &str) -> Result<String, Refusal> {
        Ok(self
            .versions
            .get(name)
            .cloned()
            .unwrap_or(text(&self.cluster(name)?["version"]).to_owned()))
    }

    /// Like EKS, it does not ask whether the group is empty.
    fn delete(&mut self, key: &(String, String)) -> Result<Value, Refusal> {
        let moto = self.moto.clone();
        let failure = self.failures.remove("DeleteNodegroup");
        let group = self.group(key)?;
        if matches!(group.status(), "CREATING" | "UPDATING") {
            return Err(Refusal::in_use(format!(
                "Nodegroup {} is {}",
                key.1,
                group.status()
            )));
        }
        let forced = group.scaling.shrinkage(&moto, "DeleteNodegroup", Some(0))?;
        group.failure = failure;
        group.enter("DELETING");
        let answer = json!({"nodegroup": group.shown});
        self.forced_removals.extend(forced);
        Ok(answer)
    }

    fn retag(&mut self, request: &Request, body: &Value) -> Result<Value, Refusal> {
        let (path, query) = request.path.split_once('?').unwrap_or((&request.path, ""));
        let arn = form::decode(path.trim_start_matches("/tags/"))
            .next()
            .unwrap_or_default()
            .0;
        let group = self
            .groups
            .values_mut()
            .find(|group| group.shown["nodegroupArn"] == *arn);
        let group = group.ok_or_else(|| Refusal {
            code: "NotFoundException",
            ..Refusal::missing(&arn)
        })?;
        require(body.is_null() != query.is_empty(), "No tags were given")?;
        let mut tags = group.shown["tags"].as_object().cloned().unwrap_or_default();
        tags.extend(body["tags"].as_object().cloned().unwrap_or_default());
        form::decode(query).for_each(|(_, key)| drop(tags.remove(&key)));
        rules::tags(&tags.clone().into())?;
        group.shown["tags"] = tags.into();
        Ok(json!({}))
    }

    /// Moves each group one step on, if it has waited this long.
    fn advance(&mut self, wait: Duration) -> Result<(), AwsError> {
        for group in self
            .groups
            .values_mut()
            .filter(|group| !self.is_held && group.since.elapsed() >= wait)
        {
            match (group.status(), group.failure.clone()) {
                ("CREATING", Some(code)) => group.fail("CREATE_FAILED", &code),
                ("CREATING", None) => group.finish_creating(&self.moto)?,
                ("UPDATING", _) => group.continue_update(&self.moto)?,
                ("DELETING", Some(code)) => group.fail("DELETE_FAILED", &code),
                ("DELETING", None) => {
                    group.scaling.delete(&self.moto)?;
                    group.enter("GONE");
                }
                _ => {}
            }
        }
        self.groups.retain(|_, group| group.status() != "GONE");
        Ok(())
    }
}

impl Nodegroup {
    fn status(&self) -> &str {
        text(&self.shown["status"])
    }

    fn enter(&mut self, status: &str) {
        self.shown["status"] = status.into();
        self.shown["modifiedAt"] = now();
        self.since = Instant::now();
    }

    fn fail(&mut self, status: &str, code: &str) {
        let issue = json!({"code": code, "message": "The test asked for this", "resourceIds": [self.scaling.name]});
        self.shown["health"]["issues"] = json!([issue]);
        self.failure = None;
        self.enter(status);
    }
}

/// The time as EKS writes it.
fn now() -> Value {
    (jiff::Timestamp::now().as_millisecond() as f64 / 1000.0).into()
}

fn uuid() -> String {
    [8, 4, 4, 4, 12]
        .map(|digits| (0..digits).map(|_| fastrand::digit(16)).collect::<String>())
        .join("-")
}
