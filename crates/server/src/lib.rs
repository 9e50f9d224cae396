//! The Cluster Autoscaler provider and the operator.
