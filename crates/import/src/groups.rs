//! A cluster's existing groups as the Fleet that adopts them.

use remuda_aws::spec::OnAws;
use remuda_aws::spec::{AwsCluster, Os};
use remuda_model::adoption::Candidate;
use remuda_model::api::Labels;
use remuda_model::fleet::{Fleet, Pool};

use super::Document;
use crate::foreign::names::{fleet_name, pool_names};
use remuda_aws::rules::text as aws;
use remuda_config::{fleet, load};
use remuda_document::kubernetes::minor_version;
use remuda_document::problem::{Diagnostic, Severity};
use remuda_document::reserved;
use remuda_provider::Registry;

/// The Fleet that describes these groups, and warnings as sentences.
pub fn import_groups(
    providers: &'static Registry,
    cluster: &AwsCluster,
    candidates: &[Candidate],
) -> (Document, Vec<String>) {
    let mut candidates = Vec::from_iter(candidates);
    candidates.sort_by_key(|candidate| (&candidate.name, &candidate.spec.backend));
    let mut warnings = Vec::new();
    let names = pool_names(&Vec::from_iter(
        candidates.iter().map(|candidate| candidate.name.as_str()),
    ));
    let pools = candidates.iter().zip(names).map(|(candidate, name)| {
        let (pool, gaps) = pool(providers, candidate, name);
        warnings.extend(
            gaps.into_iter()
                .map(|gap| format!("group {}: {gap}", candidate.name)),
        );
        pool
    });
    let pools: Vec<Pool> = pools.collect();
    if pools.is_empty() {
        warnings.push(
            "no unmanaged EKS node groups or Auto Scaling groups were found; in a snapshot, only nodes' labels show one".to_owned(),
        );
    }
    let fleet = Fleet {
        name: fleet_name(&cluster.eks_cluster),
        sections: cluster.clone().into_sections(),
        cluster_api: None,
        max_parallel_pools: 1,
        pools,
        ..Fleet::default()
    };
    let root = fleet::document(providers, &fleet, newest_version(&fleet));
    let checked = load(providers, "", root.to_yaml().as_bytes());
    let needs_edits = checked.count(Severity::Error) > 0;
    warnings.extend(
        checked
            .problems
            .iter()
            .map(|problem| format!("{}: {}; {}", problem.path, problem.message, problem.fix)),
    );
    (Document { root, needs_edits }, warnings)
}

/// `None` if a pool would inherit it: its image would change, or it would claim a version that its own image may lack.
fn newest_version(fleet: &Fleet) -> Option<&str> {
    let specs = || fleet.pools.iter().map(|pool| &pool.machine);
    let newest = specs()
        .filter_map(|spec| spec.kubernetes_version.as_deref())
        .max_by_key(|version| minor_version(version));
    newest.filter(|_| specs().all(|spec| spec.kubernetes_version.is_some()))
}

fn pool(providers: &Registry, candidate: &Candidate, name: String) -> (Pool, Vec<String>) {
    let mut settings = candidate.settings.clone();
    let mut gaps = candidate.gaps.clone();
    gaps.extend(remove_refused(
        &mut settings.labels,
        "label",
        reserved::node_label_key,
    ));
    gaps.extend(remove_refused(&mut settings.tags, "tag", aws::tag_key));
    settings
        .taints
        .retain(|taint| reserved::taint_key(&taint.key).is_ok());
    if !candidate.unknown.is_empty() {
        let fields = candidate.unknown.join("`, `");
        gaps.push(format!(
            "remuda could not read `{fields}`; the pool has remuda's defaults there, so check them"
        ));
    }
    let replaces = Some(candidate.node_labels.clone()).filter(|labels| !labels.is_empty());
    if !candidate.adoptable {
        gaps.push(match replaces {
            Some(_) => "the pool is paused, since applying it would replace the group's nodes".to_owned(),
            None => "the pool is paused, since it would launch beside the group; label its nodes and add `replaces`"
                .to_owned(),
        });
    }
    let mut machine = candidate.spec.clone();
    let has_image = machine.aws().ami_type.is_some()
        || machine.aws().image.is_some()
        || machine.aws().launch_template.is_some();
    if machine.aws().os == Os::Windows && !has_image {
        // The default is Linux.
        machine.aws_mut().ami_type = Some("<Windows AMI type>".to_owned());
    }
    let traits = providers.traits(&machine);
    let pool = Pool {
        name: name.into(),
        machine,
        settings,
        adopts: candidate.adoptable.then(|| candidate.name.clone()),
        paused: !candidate.adoptable,
        replaces,
        rollout: fleet::default_rollout(&traits),
        traits,
        ..Pool::default()
    };
    (pool, gaps)
}

fn remove_refused(
    pairs: &mut Labels,
    what: &str,
    check: fn(&str) -> Result<(), Diagnostic>,
) -> Vec<String> {
    let mut gaps = Vec::new();
    pairs.retain(|key, _| {
        check(key)
            .map_err(|diagnostic| {
                gaps.push(format!("a {what} is left out: {}", diagnostic.message))
            })
            .is_ok()
    });
    gaps
}
