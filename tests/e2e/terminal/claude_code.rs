//! A reply that Claude Code is still writing.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering},
};

use super::{ASK, window::Window};
use crate::{
    claude_code::config,
    harness::{Answer, Rig},
};

#[test]
fn its_draft_is_shown_and_then_replaced() {
    let release = Arc::<AtomicBool>::default();
    let answer = Answer::reasoning("Hmm.")
        .and_text("Mix the fine white flour and water.")
        .held(4, release.clone());
    let rig = Rig::scripted(&config(""), move |_| answer.clone());
    let mut window = Window::open(&rig, &ASK, 24, 80);
    window.await_text("Mix the fine");
    release.store(true, Ordering::Relaxed);
    assert!(window.finish());
    assert_eq!(window.text(), "Mix the fine white flour and water.");
}
