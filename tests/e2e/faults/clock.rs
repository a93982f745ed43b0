//! A wall clock that the test can run fast, and that the daemon reads through libfaketime.
//!
//! Timeouts stay on real time, since containers and servers get no faster.

use std::{
    fs,
    path::PathBuf,
    sync::{Mutex, OnceLock},
    thread::sleep,
    time::Duration,
};

use jiff::Timestamp;

use crate::harness::*;

const STEP: Duration = Duration::from_millis(50);

const LIBRARY: &str = "/usr/lib/*/faketime/libfaketimeMT.so.1";

#[derive(Default)]
pub struct FastClock {
    /// Holds the lead in seconds.
    file: OnceLock<PathBuf>,
    lead: Mutex<Duration>,
}

impl FastClock {
    /// Puts the rig's daemon and commands on this clock.
    pub fn install(&self, rig: &mut Rig) {
        let library = glob::glob(LIBRARY).unwrap().flatten().next();
        let library = library.expect("libfaketime is missing; run scripts/test");
        let file = self.file.get_or_init(|| rig.path("clock"));
        self.advance(Duration::ZERO);
        let variables = [
            ("LD_PRELOAD", library.to_str().unwrap()),
            ("FAKETIME_TIMESTAMP_FILE", file.to_str().unwrap()),
            ("FAKETIME_NO_CACHE", "1"),
            ("FAKETIME_DONT_FAKE_MONOTONIC", "1"),
            ("NO_FAKE_STAT", "1"),
        ];
        rig.env
            .extend(variables.map(|(name, value)| (name.into(), value.into())));
    }

    /// How far it is ahead of the machine's clock.
    pub fn lead(&self) -> Duration {
        *self.lead.lock().unwrap()
    }

    pub fn now(&self) -> Timestamp {
        Timestamp::now() + self.lead()
    }

    pub fn advance(&self, by: Duration) {
        let mut lead = self.lead.lock().unwrap();
        *lead += by;
        let file = self.file.get().unwrap();
        let draft = file.with_extension("draft");
        fs::write(&draft, format!("+{:.3}\n", lead.as_secs_f64())).unwrap();
        fs::rename(draft, file).unwrap();
    }

    /// Gains `length` in small steps, while `real_time` passes.
    pub fn run_fast(&self, length: Duration, real_time: Duration) {
        let steps = real_time.div_duration_f64(STEP) as u32;
        for _ in 0..steps {
            sleep(STEP);
            self.advance(length / steps);
        }
    }
}

/// Removes what libfaketime leaves when its process is killed.
pub fn clean_up_after(pid: u64) {
    for name in ["faketime_shm", "sem.faketime_sem"] {
        let _ = fs::remove_file(format!("/dev/shm/{name}_{pid}"));
    }
}
