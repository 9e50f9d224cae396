//! DescribeScalingActivities, which moto always answers with an empty list.

use super::Call;
use crate::aws::client::Reply;
use crate::aws::inventory::Instance;
use crate::aws::xml::escape;

/// A failed launch that a test reported.
pub(super) struct Failure {
    group: String,
    message: String,
    at: String,
}

impl Failure {
    pub(super) fn new(group: &str, message: &str) -> Self {
        Self {
            group: group.to_owned(),
            message: message.to_owned(),
            at: format!("{:.3}", jiff::Timestamp::now()),
        }
    }
}

struct Activity<'a> {
    id: String,
    group: &'a str,
    at: &'a str,
    description: String,
    failure: Option<&'a str>,
}

/// A successful launch for each instance of a group, and the reported failures, newest first.
pub(super) fn describe(call: &Call, instances: &[Instance], failures: &[Failure]) -> Reply {
    let launches = instances.iter().filter_map(|instance| {
        Some(Activity {
            id: format!("launch-{}", instance.id),
            group: instance.group()?,
            at: &instance.launch_time,
            description: format!("Launching a new EC2 instance: {}", instance.id),
            failure: None,
        })
    });
    let failures = failures.iter().enumerate().map(|(n, failure)| Activity {
        id: format!("failure-{n}"),
        group: &failure.group,
        at: &failure.at,
        description: format!(
            "Launching a new EC2 instance.  Status Reason: {}",
            failure.message
        ),
        failure: Some(&failure.message),
    });
    let wanted = call.param("AutoScalingGroupName");
    let mut activities: Vec<_> = launches.chain(failures).collect();
    activities.retain(|activity| wanted.is_none_or(|group| group == activity.group));
    activities.sort_by_cached_key(|activity| activity.at.parse::<jiff::Timestamp>().ok());
    let members: String = activities.iter().rev().map(Activity::to_xml).collect();
    let body = format!(
        "<DescribeScalingActivitiesResponse xmlns=\"http://autoscaling.amazonaws.com/doc/2011-01-01/\">\
         <DescribeScalingActivitiesResult><Activities>{members}</Activities>\
         </DescribeScalingActivitiesResult></DescribeScalingActivitiesResponse>"
    );
    Reply::new(200, "text/xml", body)
}

impl Activity<'_> {
    fn to_xml(&self) -> String {
        let fields = [
            ("ActivityId", self.id.as_str()),
            ("AutoScalingGroupName", self.group),
            ("Description", &self.description),
            ("Cause", "The desired capacity exceeds the actual capacity."),
            ("StartTime", self.at),
            ("EndTime", self.at),
            ("Progress", "100"),
            (
                "StatusCode",
                if self.failure.is_some() {
                    "Failed"
                } else {
                    "Successful"
                },
            ),
        ];
        let fields = fields
            .into_iter()
            .chain(self.failure.map(|message| ("StatusMessage", message)));
        let fields: String = fields
            .map(|(tag, text)| format!("<{tag}>{}</{tag}>", escape(text)))
            .collect();
        format!("<member>{fields}</member>")
    }
}
