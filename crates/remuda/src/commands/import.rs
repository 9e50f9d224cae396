//! `import`.

use std::path::Path;

use crate::providers::PROVIDERS;
use remuda_aws::spec::AwsCluster;
use remuda_document::problem::Severity;
use remuda_engine::Backend;
use remuda_import::{Document, Imported};
use remuda_model::fleet::Fleet;
use remuda_model::names;
use remuda_model::state::ClusterState;

use crate::args::{ClusterArgs, DocumentFormat, ImportArgs};
use crate::exit::{Code, CommandError, Result};
use crate::{console, files, source};

const EKSCTL_CLUSTER_LABEL: &str = "alpha.eksctl.io/cluster-name";
/// The Fleet that asks for the groups. Any would get the same answer.
const ASKER: &str = "import";

pub(super) fn import(args: &ImportArgs, cluster: &ClusterArgs) -> Result<Code> {
    let document = match &args.file {
        Some(path) => of_file(path)?,
        None => of_cluster(args, cluster)?,
    };
    match args.output {
        DocumentFormat::Yaml => console::print(&document.to_yaml()),
        DocumentFormat::Json => console::print_json(&document),
    }
    if document.needs_edits {
        console::warn("this Fleet needs edits; `remuda validate` shows where");
    }
    Ok(Code::Done)
}

fn of_file(path: &Path) -> Result<Document> {
    let (name, bytes) = files::read_yaml(path)?;
    let Imported { document, loaded } = remuda_import::import(&PROVIDERS, &name, &bytes);
    console::aside(&loaded.render(console::side_style().colour));
    let cause = loaded
        .problems
        .iter()
        .find(|problem| problem.severity == Severity::Error);
    let cause = cause
        .map(|problem| format!(": {}", problem.message))
        .unwrap_or_default();
    document.ok_or_else(|| CommandError::invalid(format!("cannot import {name}{cause}")))
}

fn of_cluster(args: &ImportArgs, cluster: &ClusterArgs) -> Result<Document> {
    let live = source::connect(cluster)?;
    let reading = source::read(cluster, live.as_deref())?;
    let context = live
        .as_deref()
        .map(|live| live.context())
        .or(cluster.context.as_deref());
    let (region, name) = context.and_then(eks_cluster_in).unzip();
    let settle = |flag: &str, stated: &Option<String>, in_context: Option<&str>, label: &str| {
        let found = stated
            .as_deref()
            .or(in_context)
            .or_else(|| on_nodes(&reading.state, label));
        match found {
            Some(value) => Ok(value.to_owned()),
            None if live.is_none() => Ok(format!("<{flag}>")),
            None => Err(CommandError::invalid(format!(
                "neither the context nor the nodes name the {flag}; pass --{flag}"
            ))),
        }
    };
    let aws = AwsCluster {
        region: settle("region", &args.region, region, names::REGION)?,
        eks_cluster: settle("cluster", &args.cluster, name, EKSCTL_CLUSTER_LABEL)?,
    };
    let asker = Fleet {
        name: ASKER.to_owned(),
        sections: aws.clone().into_sections(),
        max_parallel_pools: 1,
        ..Fleet::default()
    };
    let candidates = console::busy("Reading the groups", || match &live {
        Some(live) => Ok::<_, CommandError>(
            live.provider(&asker, &reading.state)?
                .backend
                .candidates(None)?,
        ),
        None => Ok(reading
            .simulate(Some(&asker), None)?
            .backend
            .candidates(None)?),
    })?;
    let (document, warnings) = remuda_import::import_groups(&PROVIDERS, &aws, &candidates);
    warnings.iter().for_each(console::warn);
    Ok(document)
}

/// The region and the cluster in a context that the AWS CLI or eksctl named.
fn eks_cluster_in(context: &str) -> Option<(&str, &str)> {
    if let ["arn", _, "eks", region, _, resource] = Vec::from_iter(context.split(':'))[..] {
        return Some((region, resource.strip_prefix("cluster/")?));
    }
    let (name, region) = context
        .rsplit('@')
        .next()?
        .strip_suffix(".eksctl.io")?
        .rsplit_once('.')?;
    Some((region, name))
}

/// A label's value, if the nodes that have it agree.
fn on_nodes<'a>(state: &'a ClusterState, label: &str) -> Option<&'a str> {
    let mut values = state.nodes().filter_map(|(_, node)| node.labels.get(label));
    values
        .next()
        .filter(|first| values.all(|other| other == *first))
        .map(String::as_str)
}

#[cfg(test)]
mod tests {
    use super::eks_cluster_in;

    #[test]
    fn a_context_names_its_cluster_as_aws_or_eksctl_wrote_it() {
        for context in [
            "arn:aws-cn:eks:cn-north-1:111122223333:cluster/Shop_1",
            "a.b@c.d@Shop_1.cn-north-1.eksctl.io",
        ] {
            assert_eq!(eks_cluster_in(context), Some(("cn-north-1", "Shop_1")));
        }
        assert_eq!(
            ["prod", "arn:aws:iam::1:role/a", "eksctl.io"].map(eks_cluster_in),
            [None; 3]
        );
    }
}
