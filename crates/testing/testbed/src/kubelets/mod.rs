//! A cluster on one machine, with real kubelets, containers and Service traffic.
//!
//! A test runs itself again in namespaces with no route out. Its control plane, its moto and the programs that it
//! starts are then all inside, where the rest of this crate works as usual.
//!
//! ```no_run
//! use remuda_testbed::kubelets::{self, App, Traffic};
//!
//! kubelets::test(|cluster| {
//!     let _nodes = cluster.add_nodes(&["a", "b"]);
//!     App::deployment("web", 3).launch(cluster.api());
//!     let traffic = Traffic::start(cluster.api(), "web");
//!     assert_eq!(traffic.finish().failures, []);
//! });
//! ```

mod app;
mod cluster;
mod instances;
mod isolation;
mod node;
mod traffic;

pub use crate::rerun::is_isolated;
pub use app::{App, container};
pub use cluster::Cluster;
pub use instances::Instances;
pub use isolation::{obstacle, rerun_isolated, test};
pub use node::Node;
pub use traffic::{Failure, Tally, Traffic};
