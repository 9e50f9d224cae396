//! The real binary, against a real control plane and moto.

mod access;
mod adoption;
mod canary;
mod cluster_api;
mod drain;
mod iam;
mod kills;
mod lifecycle;
mod logins;
mod managed;
mod metal;
mod refusals;
mod run;
mod serve;
mod single;
mod site;
mod steering;
mod troubles;
mod windows;
