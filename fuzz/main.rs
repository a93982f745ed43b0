#![no_main]

mod targets;

use std::{env, sync::LazyLock};

static TARGET: LazyLock<String> =
    LazyLock::new(|| env::var("FUZZ_TARGET").expect("FUZZ_TARGET names the target"));

libfuzzer_sys::fuzz_target!(|input: &[u8]| targets::run(&TARGET, input));
