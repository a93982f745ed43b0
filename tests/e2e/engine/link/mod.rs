//! What goes over the link while a turn runs: its events, a stop, and steering. Most tests run once
//! with each engine.

/// Declares a test for each engine, from functions that take an [`support::Engine`].
macro_rules! with_each_engine {
    ($($test:ident),* $(,)?) => {
        mod builtin {
            $(#[test] fn $test() { super::$test(super::Engine::Builtin) })*
        }
        mod claude_code {
            $(#[test] fn $test() { super::$test(super::Engine::ClaudeCode) })*
        }
    };
}

mod events;
mod steer;
mod stop;
mod support;
