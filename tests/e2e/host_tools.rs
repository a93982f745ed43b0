//! Tests of host tools.
