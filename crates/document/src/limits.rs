//! How much a Fleet, another tool's file, a file of manifests or a `hardware.csv` may hold.

/// More than the API server stores in one object.
pub const FILE_BYTES: usize = 4 << 20;
pub const DEPTH: usize = 64;
/// Keys and values that are written out, and again those in a translation of another tool's file.
pub const VALUES: usize = 500_000;
/// Values that anchors and aliases copy, and again those that `defaults` copies into pools.
pub const COPIED: usize = 200_000;
pub const POOLS: usize = 2_000;
/// Visits to a value while translating, which end the work early where the result would be past [`VALUES`].
pub const TRANSLATED: usize = 1_000_000;
/// Documents in a file, and objects in a file of manifests.
pub const OBJECTS: usize = 5_000;
/// Rows of a `hardware.csv`, below its header.
pub const SERVERS: usize = 10_000;
/// Cells in such a row.
pub const COLUMNS: usize = 1_000;
/// Over all pools. No cluster has more.
pub const NODES: u32 = 100_000;
/// Errors that are listed, and again warnings.
pub const PROBLEMS: usize = 1_000;
/// A longer line is not shown with its problem.
pub(crate) const SHOWN_LINE_BYTES: usize = 2_000;
