//! Rollouts and drains on the simulator, each under an independent checker of the invariants.

mod broken_invariants;
mod checker;
mod harness;
mod random;
