//! The live cluster: watches, evictions and the Lease.
