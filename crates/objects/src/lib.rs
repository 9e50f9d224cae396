//! Kubernetes objects to and from remuda's model.
