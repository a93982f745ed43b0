//! Tests of real servers.
