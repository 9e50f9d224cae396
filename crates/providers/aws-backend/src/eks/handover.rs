//! Hands a group over to EKS's own update, and works out from reads alone how that stands.

use remuda_aws::Aws;
use remuda_aws::spec::OnAws;
use remuda_model::api::Labels;
use remuda_model::cloud::{self, Launch, Owned};
use remuda_model::fleet::MachineSpec;
use remuda_model::generation::hash_in;
use remuda_model::time::Time;
use remuda_provider::Fault;
use remuda_provider::Generations;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Eks;
use super::create::{at_boot, specification};
use super::group::{Nodegroup, Pace, Status};
use super::look_up::users_template;
use super::update::{Change, IN_USE, Outcome, in_use, objects_to, only_replays, tokens};
use crate::fault::Called;
use crate::session::Session;
use crate::template::{self, Form, Template};
use crate::{asg, tags};

/// An update that remuda asked for. It is stored in [`tags::HANDOVER`] before it starts, as `NAME=VALUE` words.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Handover {
    generation: String,
    image: String,
    release: String,
    /// The Kubernetes version, unless the template names the image.
    version: String,
    /// The version of the launch template, if it changes.
    template: String,
    /// In milliseconds.
    started: String,
    /// EKS's id for it, once that is known.
    update: String,
    #[serde(skip)]
    pub outcome: Outcome,
    #[serde(skip)]
    pub renews_user_data: bool,
}

impl Handover {
    fn read(all: &Labels) -> Option<Handover> {
        let words = tags::list(all, tags::HANDOVER);
        let fields: Value = words.iter().filter_map(|word| word.split_once('=')).collect();
        serde_json::from_value(fields).ok().filter(|handover: &Handover| !handover.generation.is_empty())
    }

    fn write(&self, all: &mut Labels) {
        let Ok(Value::Object(fields)) = serde_json::to_value(self) else { return };
        let words = fields.iter().filter_map(|(name, value)| Some((name, value.as_str().filter(|it| !it.is_empty())?)));
        tags::set_list(all, tags::HANDOVER, words.map(|(name, value)| format!("{name}={value}")));
    }

    /// Whether a group now launches what this asked for.
    fn has_reached(&self, group: &Nodegroup) -> bool {
        let template = group.template.as_ref().map(|template| &template.version);
        let release = group.release.as_ref().filter(|_| group.ami_type.is_some()).unwrap_or(&self.release);
        [(&self.version, group.version.as_ref()), (&self.release, Some(release)), (&self.template, template)]
            .iter()
            .all(|(wanted, actual)| wanted.is_empty() || Some(*wanted) == *actual)
    }

    /// Gives a group the generation and pins that a finished update has brought it to.
    pub fn amend(&self, owned: &mut Owned) {
        if self.outcome == Outcome::Succeeded {
            owned.generation = self.generation.clone();
            owned.pins.image = self.image.clone();
            owned.pins.release = Some(self.release.clone()).filter(|release| !release.is_empty());
            owned.pins.template_version = owned.pins.template_version.map(|old| self.template.parse().unwrap_or(old));
        }
    }

    /// As a listing shows it, unless it has succeeded.
    pub fn listed(&self) -> Option<cloud::Handover> {
        let failure = match &self.outcome {
            Outcome::Succeeded => return None,
            Outcome::Running => None,
            Outcome::Failed(why) => Some(why.clone()),
        };
        let started = Time(self.started.parse().unwrap_or_default());
        Some(cloud::Handover { generation: self.generation.clone(), started, failure })
    }
}

/// Sets a group's `handover`, if its tags tell of one that has started.
pub async fn follow(session: &Session, group: &mut Nodegroup) -> Result<(), Fault> {
    let Some(mut handover) = Handover::read(&group.tags) else { return Ok(()) };
    let known = match handover.update.as_str() {
        "" => None,
        id => Outcome::read(session, &group.name, id).await?,
    };
    handover.outcome = match known {
        Some(outcome) => outcome,
        // A run was killed before it could store the update's id.
        None if group.status == Status::Updating => Outcome::Running,
        None if handover.has_reached(group) => Outcome::Succeeded,
        None => return Ok(()),
    };
    if handover.outcome == Outcome::Running && group.status == Status::Ready {
        group.status = Status::Updating;
    }
    handover.renews_user_data = !handover.template.is_empty() && !group.tags.contains_key(tags::TEMPLATE_VERSION);
    group.handover = Some(handover);
    Ok(())
}

impl Eks<'_> {
    /// If EKS has to be told the pace first, a later call starts the update.
    pub(super) async fn delegate(&mut self, launch: &Launch, id: &str, pace: Pace) -> Result<(), Fault> {
        let (session, generation) = (self.session, &launch.generation);
        let mut group = self.read_idle(id).await?.group;
        let owned = group.owned();
        if owned.pool != launch.pool {
            return Err(Fault::Fatal(format!("group {id} is not pool {}'s, so it is left alone", launch.pool)));
        }
        if owned.generation == generation.name {
            return Ok(());
        }
        // Without a version, EKS would take the group to the cluster's.
        let version = generation.spec.kubernetes_version.as_ref().or(group.version.as_ref());
        let version = version.filter(|_| group.ami_type.is_some()).cloned();
        if version.as_ref().is_some_and(|it| ![&group.version, &session.cluster.version].contains(&&Some(it.clone()))) {
            return Err(cannot(id, "it takes a group only to the cluster's Kubernetes version"));
        }
        let template = Box::pin(next_template(session, &group, launch)).await?;
        let earlier = group.handover.take().map(|earlier| earlier.update);
        let mut all = group.tags.clone();
        // The earlier update's tag may be all that says which generation the group holds.
        if all.remove(tags::HANDOVER).is_some() {
            all.extend([(tags::GENERATION.to_owned(), owned.generation), (tags::IMAGE.to_owned(), owned.pins.image)]);
        }
        if group.pace != Some(pace) {
            self.write_tags(&mut group, all).await?;
            return self.update(&group, Change::Pace(pace)).await;
        }

        let release = generation.pins.release.clone();
        let mut handover = Handover {
            generation: generation.name.clone(),
            image: generation.pins.image.clone(),
            release: release.clone().unwrap_or_default(),
            version: version.clone().unwrap_or_default(),
            template: template.as_ref().map(|template| template.version.clone()).unwrap_or_default(),
            started: asg::now().0.to_string(),
            ..Handover::default()
        };
        let request = format!("{} {} {} {template:?} {earlier:?}", group.arn, group.modified, generation.name);
        handover.write(&mut all);
        self.write_tags(&mut group, all.clone()).await?;

        let call = (session.aws.eks.update_nodegroup_version().cluster_name(&session.cluster.name))
            .nodegroup_name(&group.name)
            .set_launch_template(template.as_ref().or(group.template.as_ref()).map(specification));
        let mut release = release.filter(|_| version.is_some());
        for token in tokens(request) {
            let call = call.clone().set_version(version.clone()).set_release_version(release.clone());
            let reply =
                match call.client_request_token(token).send().await.called_unless("eks:UpdateNodegroupVersion", IN_USE)
                {
                    // EKS may not take the release that AWS published as the newest. Unless the pool chose that, EKS picks.
                    Err(failure)
                        if objects_to(&failure, "release version")
                            && generation.spec.aws().release_version.is_none() =>
                    {
                        release.take().ok_or(failure)?;
                        handover.release.clear();
                        continue;
                    }
                    reply => reply?.ok_or_else(|| in_use(&group))?,
                };
            if let Some(update) = reply.update.filter(|update| !matches!(Outcome::of(update), Outcome::Failed(_))) {
                handover.update = update.id.unwrap_or_default();
                handover.write(&mut all);
                return self.write_tags(&mut group, all).await;
            }
        }
        Err(only_replays(id))
    }
}

/// The version of a group's template that holds a launch. `None` if the group keeps the one that it has.
async fn next_template(session: &Session, group: &Nodegroup, launch: &Launch) -> Result<Option<Template>, Fault> {
    let (spec, pins) = (&launch.generation.spec, &launch.generation.pins);
    if let Some(theirs) = users_template(session, spec, pins.template_version).await? {
        return Ok(Some(theirs.template));
    }
    let form = if group.ami_type.is_some() { Form::Additions } else { Form::Whole };
    if let Some(template) = &group.template
        && let Some(next) = template::ensure_version(session, &at_boot(launch), &template.id, form).await?
    {
        return Ok(Some(next));
    }
    let as_before = |release_version| {
        let before = MachineSpec { kubernetes_version: group.version.clone(), ..spec.clone() }
            .with_aws(|aws| aws.release_version = release_version);
        Aws::OFFLINE.hash(&before)
    };
    let generation = group.owned().generation;
    if form == Form::Additions
        && [None, group.release.clone()].map(as_before).iter().any(|it| it == hash_in(&generation))
    {
        return Ok(None);
    }
    Err(cannot(&group.id(), "this change needs a launch template that remuda made, and the group has none"))
}

fn cannot(group: &str, why: &str) -> Fault {
    Fault::Fatal(format!("EKS cannot update group {group}: {why}; set `rollout.strategy: replace`"))
}
