//! The cluster as plain data, and every decision about it.
