//! The real binary, against a real control plane and moto.

mod access;
mod canary;
mod drain;
mod kills;
mod lifecycle;
mod refusals;
mod run;
mod site;
mod steering;
