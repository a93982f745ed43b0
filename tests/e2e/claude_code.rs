//! Tests of claude code.
