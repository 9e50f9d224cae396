//! EC2 instance types and AMI types, known offline.
