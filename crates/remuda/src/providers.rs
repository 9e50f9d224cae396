//! The providers that this build has.

use remuda_aws::Aws;
use remuda_model::record::Record;
use remuda_provider::Registry;
use remuda_tinkerbell::Tinkerbell;

#[cfg(feature = "aws")]
const AWS: Aws = Aws {
    connect: Some(remuda_aws_backend::connect),
};
#[cfg(not(feature = "aws"))]
const AWS: Aws = Aws::OFFLINE;

pub(crate) static PROVIDERS: Registry = Registry::new(&[&AWS, &Tinkerbell]);

/// A record that fails this is a newer release's, and is neither followed nor written.
pub(crate) fn understand(record: &Record) -> bool {
    PROVIDERS.understand(record)
}

#[test]
fn cluster_api_has_objects_for_each_backend_that_claims_it() {
    let claiming = PROVIDERS
        .all()
        .filter(|provider| provider.runs_under_cluster_api());
    let mut backends = Vec::from_iter(claiming.flat_map(|provider| provider.backends()).copied());
    backends.sort_unstable();
    assert_eq!(backends, remuda_capi::BACKENDS);
}

/// The owner of Auto Scaling groups, if this build can reach them.
pub(crate) fn scaling_groups() -> Option<Box<dyn remuda_provider::Owner>> {
    #[cfg(feature = "aws")]
    return Some(Box::new(remuda_aws_backend::AutoScalingGroups::default()));
    #[cfg(not(feature = "aws"))]
    None
}
