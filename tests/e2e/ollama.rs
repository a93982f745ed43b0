//! Tests of ollama.
