//! Tests of ipc.
