//! Kubernetes objects to and from remuda's model.

pub mod text;
