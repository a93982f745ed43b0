//! A state directory on a small disk of its own, which a test can fill.

use std::{
    fs,
    ops::{Deref, DerefMut},
    process::Command,
    thread::sleep,
    time::Duration,
};

use rustix::process::Signal;

use crate::harness::*;

/// A rig whose state directory is a small file system of its own.
pub struct SmallDisk(Rig);

impl Deref for SmallDisk {
    type Target = Rig;

    fn deref(&self) -> &Rig {
        &self.0
    }
}

impl DerefMut for SmallDisk {
    fn deref_mut(&mut self) -> &mut Rig {
        &mut self.0
    }
}

impl Drop for SmallDisk {
    fn drop(&mut self) {
        self.0.wind_down();
        Command::new("umount")
            .arg("--lazy")
            .arg(self.path("state"))
            .status()
            .unwrap();
    }
}

pub fn on_small_disk(script: impl Fn(&Request) -> Answer + Send + Sync + 'static) -> SmallDisk {
    assert!(is_root(), "mounting a small disk needs root");
    let rig = Rig::new(script);
    fs::create_dir(rig.path("state")).unwrap();
    assert!(
        Command::new("mount")
            .args(["-t", "tmpfs", "-o", "size=400m", "tmpfs"])
            .arg(rig.path("state"))
            .status()
            .unwrap()
            .success()
    );
    SmallDisk(rig)
}

/// Takes even the space that the store has set aside.
pub fn fill_disk(rig: &Rig) {
    signal(rig.pid(), Signal::STOP);
    sleep(Duration::from_millis(100));
    for file in ["state/nonnaclaw.db", "state/nonnaclaw.db-wal"].map(|name| {
        fs::File::options()
            .write(true)
            .open(rig.path(name))
            .unwrap()
    }) {
        file.set_len(file.metadata().unwrap().len()).unwrap();
    }
    let _ = std::io::copy(
        &mut std::io::repeat(1),
        &mut fs::File::create(rig.path("state/fill")).unwrap(),
    );
    signal(rig.pid(), Signal::CONT);
}

#[test]
#[ignore = "needs root, to mount a small disk"]
fn a_full_disk_shows_in_status_and_loses_nothing() {
    let rig = on_small_disk(script::obey);
    rig.configure(HOME);
    rig.run();
    fill_disk(&rig);
    rig.say("home", "pia", "hello");
    rig.await_status("the fault", |status| {
        status["store"]["error"].to_string().contains("full")
    });
    rig.remove("state/fill");
    assert_eq!(rig.await_sent("home", 1), ["re: hello"]);
    rig.await_status("its end", |status| status["store"]["error"].is_null());
}
