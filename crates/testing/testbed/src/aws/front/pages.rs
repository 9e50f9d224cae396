//! Cuts moto's lists into short pages.

use roxmltree::{Document, Node};

use super::Call;
use crate::aws::client::{AwsError, Reply, Request};
use crate::form;

const TOKEN_PREFIX: &str = "from-";

/// The element that holds an action's list.
fn list_element(action: &str) -> Option<&'static str> {
    Some(match action {
        "DescribeInstances" => "reservationSet",
        "DescribeInstanceTypes" => "instanceTypeSet",
        "DescribeLaunchTemplates" => "launchTemplates",
        "DescribeLaunchTemplateVersions" => "launchTemplateVersionSet",
        "DescribeSubnets" => "subnetSet",
        "DescribeRouteTables" => "routeTableSet",
        "DescribeSecurityGroups" => "securityGroupInfo",
        "DescribeAutoScalingGroups" => "AutoScalingGroups",
        "DescribeAutoScalingInstances" => "AutoScalingInstances",
        "DescribeScalingActivities" => "Activities",
        _ => return None,
    })
}

pub(super) fn is_paged(action: &str) -> bool {
    list_element(action).is_some()
}

/// Fetches the whole list, and answers with the page that the call's token names.
pub(super) fn serve(
    call: &Call,
    request: &Request,
    (size, starts_empty): (usize, bool),
    fetch: impl FnOnce(&Request) -> Result<Reply, AwsError>,
) -> Result<Reply, AwsError> {
    let mut params = call.params.clone();
    params.insert("Action".into(), call.action.clone());
    let token = params.remove("NextToken").unwrap_or_default();
    let start = token.trim_start_matches(TOKEN_PREFIX).parse().unwrap_or(0);
    let size = if starts_empty && token.is_empty() {
        0
    } else {
        size
    };
    // EC2 refuses a page size beside instance ids.
    if !params.contains_key("InstanceId.1") {
        let (limit, most) = if call.service == "ec2" {
            ("MaxResults", "1000")
        } else {
            ("MaxRecords", "100")
        };
        params.insert(limit.into(), most.into());
    }
    let body = form::encode(
        params
            .iter()
            .map(|(key, value)| (key.as_str(), value.as_str())),
    );
    let mut reply = fetch(&Request {
        body,
        ..request.clone()
    })?;
    if let Some(page) = cut(&reply.body, call, start, size) {
        reply.body = page;
    }
    Ok(reply)
}

fn cut(xml: &str, call: &Call, start: usize, size: usize) -> Option<String> {
    let name = list_element(&call.action)?;
    let document = Document::parse(xml).ok()?;
    let list = document
        .descendants()
        .find(|node| node.tag_name().name() == name)?;
    let items: Vec<_> = list
        .children()
        .filter(Node::is_element)
        .map(|item| &xml[item.range()])
        .collect();
    let page: String = items.iter().skip(start).take(size).copied().collect();
    let end = start.saturating_add(size);
    let tag = if call.service == "ec2" {
        "nextToken"
    } else {
        "NextToken"
    };
    let token = if end < items.len() {
        format!("<{tag}>{TOKEN_PREFIX}{end}</{tag}>")
    } else {
        String::new()
    };
    let before = &xml[..list.range().start];
    let after = &xml[list.range().end..];
    Some(format!("{before}<{name}>{page}</{name}>{token}{after}"))
}
