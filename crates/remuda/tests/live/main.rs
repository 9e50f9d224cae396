//! The real binary, against a real control plane and moto.

mod acceptance;
mod access;
mod adoption;
mod canary;
mod cluster_api;
mod drain;
mod fields;
mod iam;
mod kills;
mod lifecycle;
mod logging;
mod logins;
mod managed;
mod metal;
mod network;
mod operators;
mod refusals;
mod roll;
mod run;
mod serve;
mod single;
mod site;
mod steering;
mod target_groups;
mod troubles;
mod windows;
