//! The providers that this build has.

use remuda_aws::Aws;
use remuda_provider::Registry;
use remuda_tinkerbell::Tinkerbell;

#[cfg(feature = "aws")]
const AWS: Aws = Aws { connect: Some(remuda_aws_backend::connect) };
#[cfg(not(feature = "aws"))]
const AWS: Aws = Aws::OFFLINE;

pub static PROVIDERS: Registry = Registry::new(&[&AWS, &Tinkerbell]);
