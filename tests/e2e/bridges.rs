//! Tests of bridges.
