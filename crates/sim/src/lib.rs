//! A cluster and its cloud, simulated in virtual time.
