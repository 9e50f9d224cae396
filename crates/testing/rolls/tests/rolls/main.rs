//! The real engine and the real owners, on a simulated cluster, with a fault at each write and in seeded storms.
//!
//! A roll is judged by what became of the machines and the pods, whatever remuda says.

mod asg;
mod cluster;
mod command;
mod objects;
mod suite;
