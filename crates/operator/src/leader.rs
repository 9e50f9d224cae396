//! Leader election among the operator's replicas.

use std::thread::sleep;
use std::time::Duration;

use remuda_engine::{Fault, LeaderLease};

use crate::{SharedState, note};

const TICK: Duration = Duration::from_millis(200);
/// How many ticks pass between two attempts to lead.
const TICKS_BETWEEN_ATTEMPTS: u32 = 5;

/// Leads whenever `acquire` gets the Lease, until the server stops. While another replica holds it, `acquire` waits
/// for as long as its argument answers `true`.
pub fn run_for_leader<L: LeaderLease>(
    shared: &SharedState,
    acquire: impl Fn(&mut dyn FnMut() -> bool) -> Result<L, Fault>,
) {
    let mut last_fault = None;
    while !shared.is_stopping() {
        let mut has_a_holder = false;
        let lease = acquire(&mut || {
            has_a_holder = true;
            !shared.is_stopping()
        });
        match lease {
            Ok(lease) => lead(&lease, shared),
            Err(_) if has_a_holder => {}
            Err(fault) if last_fault.as_ref() == Some(&fault) => {}
            Err(fault) => note(format!("Cannot lead: {}", last_fault.insert(fault))),
        }
        for _ in (0..TICKS_BETWEEN_ATTEMPTS).take_while(|_| !shared.is_stopping()) {
            sleep(TICK);
        }
    }
}

fn lead(lease: &impl LeaderLease, shared: &SharedState) {
    note(format!("Leading, as {}", lease.holder()));
    while !shared.is_stopping() {
        match lease.check() {
            Err(fault @ Fault::LeaseLost(_)) => {
                note(format!("No longer leading: {fault}"));
                break;
            }
            held => shared.set_leading(held.is_ok()),
        }
        sleep(TICK);
    }
    shared.set_leading(false);
}
