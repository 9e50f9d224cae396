//! The `eks` backend, against the front's managed node groups. They move on only when a test settles them.

mod adopt;
mod backend_update;
mod bounds;
mod create;
mod in_place;

use std::sync::Arc;

use remuda_aws::spec::OnAws;
use remuda_aws::spec::Os;
use remuda_model::cloud::{self, CloudStep, Launch};
use remuda_model::fleet::{MachineSpec, Settings};
use remuda_provider::{Backend, Fault};
use serde_json::Value;

use crate::world::*;

const SPAN: &str = "eu-west-1a+eu-west-1b+eu-west-1c";

fn grow_span(launch: &Arc<Launch>, from: u32, to: u32) -> CloudStep {
    CloudStep::Grow {
        launch: launch.clone(),
        zone: SPAN.into(),
        from,
        to,
    }
}

impl World {
    fn managed() -> World {
        let world = World::new();
        world.front.hold_nodegroups(true);
        world
    }

    fn managed_spec(&self) -> MachineSpec {
        MachineSpec {
            backend: "eks".into(),
            kubernetes_version: Some("1.34".into()),
            ..self.spec()
        }
        .with_aws(|aws| {
            aws.image = None;
            aws.ami_type = Some("BOTTLEROCKET_x86_64".into());
            aws.os = Os::Bottlerocket;
        })
    }

    /// Takes a step, and lets EKS finish what that started.
    #[track_caller]
    fn settle(&mut self, step: CloudStep) {
        self.perform(step);
        self.front.settle_nodegroups();
    }

    /// The same for a step that must first wait for EKS to take new bounds.
    #[track_caller]
    fn settle_after_update(&mut self, step: CloudStep) {
        assert!(matches!(
            self.backend.perform(&step),
            Err(Fault::Conflict(_))
        ));
        self.front.settle_nodegroups();
        self.settle(step);
    }

    /// Creates a group, and grows it.
    #[track_caller]
    fn running(&mut self, spec: MachineSpec, settings: Settings, size: u32) -> Arc<Launch> {
        let launch = self.launch(spec, settings);
        self.settle(grow_span(&launch, 0, size));
        self.settle(grow_span(&launch, 0, size));
        launch
    }

    /// The only group in a listing.
    #[track_caller]
    fn listed(&mut self) -> cloud::Group {
        let mut groups = self.list().groups.clone();
        assert_eq!(groups.len(), 1, "{groups:?}");
        groups.remove(0)
    }

    /// Configures the only group for as long as it has no stamp.
    #[track_caller]
    fn configure_fully(&mut self, launch: &Arc<Launch>) {
        for _ in 0..4 {
            let group = self.listed();
            if group.owned.unwrap().stamp == launch.stamp() {
                return;
            }
            self.settle(CloudStep::Configure {
                launch: launch.clone(),
                group: group.id,
            });
        }
        panic!("the group never got its stamp");
    }

    /// The node group that was created last.
    #[track_caller]
    fn nodegroup(&self) -> Value {
        let created = |group: &Value| group["createdAt"].as_f64().unwrap();
        self.front
            .nodegroups()
            .into_iter()
            .max_by(|a, b| created(a).total_cmp(&created(b)))
            .unwrap()
    }

    fn own_template(&self, name: &str, fields: &[(&str, &str)]) {
        let fields: Vec<_> = fields
            .iter()
            .map(|(key, value)| (format!("LaunchTemplateData.{key}"), *value))
            .collect();
        let mut params = Vec::from_iter(fields.iter().map(|(key, value)| (key.as_str(), *value)));
        params.push(("LaunchTemplateName", name));
        if self
            .aws
            .try_query("ec2", "CreateLaunchTemplate", &params)
            .is_err()
        {
            self.aws
                .query("ec2", "CreateLaunchTemplateVersion", &params);
        }
    }
}
