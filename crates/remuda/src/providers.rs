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
