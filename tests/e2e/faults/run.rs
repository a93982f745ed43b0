//! A daemon on a fast clock, and each fault that can be done to it.

use std::{
    ops::Range,
    sync::Arc,
    thread::{self, JoinHandle, sleep},
    time::{Duration, Instant},
};

use fastrand::Rng;
use jiff::Timestamp;
use rustix::process::{Pid, Signal, kill_process};

use super::{
    clock::{FastClock, clean_up_after},
    disk::{SmallDisk, fill_disk, on_small_disk},
    layout::{IDLE_SCHEDULE, Layout, MOVING_ROOM, RENAMED_ROOM, ROOMS, SCHEDULED_ROOMS},
    provider::{Outage, Provider, Refusal},
    traffic::{Kind, Traffic},
};
use crate::harness::*;

/// A move or a rename waits no longer than this for a turn to interrupt.
const MAX_WAIT_FOR_TURN: Duration = Duration::from_secs(8);
const MAX_CATCH_UP: Duration = Duration::from_mins(3);

const REMINDER_DELAY: Duration = Duration::from_mins(5);

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, strum::VariantArray)]
pub enum Fault {
    KillDaemon,
    StopDaemon,
    KillServers,
    KillSandbox,
    KillPodman,
    HangServer,
    FailSends,
    RefuseReply,
    FailRequests,
    CutAnswers,
    Outage,
    OutageWithRetryAfter,
    RefuseKey,
    FillDisk,
    Reload,
    MoveChat,
    RenameGroup,
    LateMessages,
    FutureMessage,
}

pub const FAULTS: &[Fault] = <Fault as strum::VariantArray>::VARIANTS;

pub struct Run {
    pub rig: SmallDisk,
    pub rng: Rng,
    pub clock: Arc<FastClock>,
    pub traffic: Arc<Traffic>,
    /// How many moves and renames found a turn to interrupt.
    pub mid_turn: u32,
    provider: Arc<Provider>,
    layout: Layout,
    /// What is dated before this counts as a chat's history.
    ready_at: Timestamp,
    /// Each runs the clock for one outage, while the next faults are done.
    outages: Vec<JoinHandle<()>>,
}

impl Run {
    pub fn start(rng: Rng) -> Self {
        let provider = Arc::new(Provider::default());
        let clock = provider.clock.clone();
        let model = provider.clone();
        let mut rig = on_small_disk(move |request| model.answer(request));
        if let Some(binary) = std::env::var_os("NONNACLAW_TEST_BINARY") {
            rig.binary = std::fs::canonicalize(binary).unwrap();
        }
        provider.chat_dir.set(rig.path("chat")).unwrap();
        clock.install(&mut rig);
        let server = include_str!("../../servers/faulty_chat.py");
        rig.write("servers/faulty_chat.py", server);
        let layout = Layout::default();
        rig.configure(&layout.toml());
        rig.run();
        Self {
            traffic: Arc::new(Traffic::new(&rig, clock.clone())),
            ready_at: clock.now(),
            mid_turn: 0,
            outages: Vec::new(),
            rig,
            rng,
            clock,
            provider,
            layout,
        }
    }

    pub fn inflict(&mut self, fault: Fault) {
        self.pause(0..400);
        let room = self.rng.choice(ROOMS).unwrap();
        let now = self.clock.now();
        self.traffic.say(room, Kind::Reminder(now + REMINDER_DELAY));
        match fault {
            Fault::KillDaemon => {
                let pid = self.rig.pid();
                self.rig.kill();
                clean_up_after(pid);
                self.rig.run();
            }
            Fault::StopDaemon => {
                self.rig.stop();
                self.rig.run();
            }
            Fault::KillServers => self.kill_processes("/servers/"),
            Fault::KillPodman => self.kill_processes("system service"),
            Fault::KillSandbox => {
                if let Some(name) = self.rng.choice(self.rig.containers()) {
                    podman(&["kill", &name]);
                }
            }
            Fault::HangServer => self.keep_file("chat/hang", 500..4000),
            Fault::FailSends => self.keep_file("chat/fail", 500..2000),
            Fault::RefuseReply => self.traffic.say(room, Kind::Banned),
            Fault::FailRequests => self.refuse_some(&[Refusal::Status(500), Refusal::RetryAfter]),
            Fault::CutAnswers => self.refuse_some(&[Refusal::Cut]),
            // The engine is on real time, and this outlasts its own retries.
            Fault::Outage => self.begin_outage(Refusal::Status(529), Duration::from_secs(8)),
            Fault::OutageWithRetryAfter => {
                self.begin_outage(Refusal::RetryAfter, Duration::from_secs(2))
            }
            Fault::RefuseKey => self.begin_outage(Refusal::Status(401), Duration::from_secs(2)),
            Fault::FillDisk => {
                fill_disk(&self.rig);
                self.pause(500..2000);
                self.rig.remove("state/fill");
            }
            Fault::Reload => {
                self.layout.edition += 1;
                self.rig.configure(&self.layout.toml());
            }
            Fault::MoveChat => {
                self.layout.moves += 1;
                self.reload_in_mid_turn(MOVING_ROOM);
            }
            Fault::RenameGroup => {
                self.layout.renames += 1;
                self.reload_in_mid_turn(RENAMED_ROOM);
            }
            Fault::LateMessages => {
                for room in ROOMS {
                    let time = now - Duration::from_secs(self.rng.u64(5..300));
                    self.traffic.say(room, Kind::Dated(time.max(self.ready_at)));
                }
            }
            Fault::FutureMessage => {
                let time = now + Duration::from_secs(self.rng.u64(5..900));
                self.traffic.say(room, Kind::Dated(time));
            }
        }
    }

    pub fn end_round(&self) {
        self.rig.model.forget_requests();
        // The scheduler's timer is the kernel's, which libfaketime does not reach. Any change to a
        // task makes the scheduler read the clock.
        self.rig.ok(&["tasks", "pause", IDLE_SCHEDULE]);
    }

    /// Lets the daemon catch up, and stops it.
    pub fn finish(&mut self) {
        for outage in self.outages.drain(..) {
            outage.join().unwrap();
        }
        self.clock.advance(REMINDER_DELAY);
        self.provider.state().next_refusals.clear();
        // The schedules go on meanwhile. Their runs wake the loops that sleep on real time. If each
        // has a run waiting already, the pause after a model's fault takes its real minute.
        let count = |query| self.rig.count(query) as usize;
        let said = self.traffic.said().len();
        let last_run = self.clock.now().as_millisecond();
        let older_work = format!(
            "SELECT (SELECT count(*) FROM inbox WHERE handled IS NULL AND body NOT LIKE '%tick-%')
                  + (SELECT count(*) FROM outbox WHERE outcome IS NULL AND text NOT LIKE '%tick-%')
                  + (SELECT count(*) FROM tasks WHERE NOT declared AND next <= {last_run})"
        );
        wait_up_to(
            MAX_CATCH_UP,
            "every message to be read and dealt with",
            || {
                self.clock.advance(Duration::from_secs(5));
                self.end_round();
                let is_all_read = count("SELECT count(*) FROM inbox WHERE task IS NULL") >= said;
                (is_all_read && count(&older_work) == 0).then_some(())
            },
        );
        for room in SCHEDULED_ROOMS {
            self.rig.ok(&["tasks", "pause", room]);
        }
        self.rig.await_status("empty queues", |status| {
            status["queues"]["inbox"] == 0 && status["queues"]["outbox"] == 0
        });
        self.rig.stop();
    }

    fn pause(&mut self, millis: Range<u64>) {
        sleep(Duration::from_millis(self.rng.u64(millis)));
    }

    fn keep_file(&mut self, file: &str, millis: Range<u64>) {
        self.rig.write(file, "");
        self.pause(millis);
        self.rig.remove(file);
    }

    /// Kills those of this daemon's processes whose command has `part` in it.
    fn kill_processes(&self, part: &str) {
        for (pid, command) in self.rig.processes() {
            if command.contains(part) {
                // It may have ended by itself meanwhile.
                let _ = kill_process(Pid::from_raw(pid as i32).unwrap(), Signal::KILL);
            }
        }
    }

    fn refuse_some(&mut self, kinds: &[Refusal]) {
        let refusals = kinds.iter().copied().cycle().take(self.rng.usize(1..=8));
        self.provider.state().next_refusals.extend(refusals);
    }

    /// The outage lasts some minutes on the daemon's clock.
    fn begin_outage(&mut self, refusal: Refusal, real_time: Duration) {
        let length = Duration::from_secs(self.rng.u64(120..360));
        let until = self.clock.now() + length;
        self.provider.state().outage = Some(Outage { refusal, until });
        let clock = self.clock.clone();
        self.outages
            .push(thread::spawn(move || clock.run_fast(length, real_time)));
    }

    /// Loads the layout while a turn in `room` has had its effects, and has not replied yet.
    fn reload_in_mid_turn(&mut self, room: &'static str) {
        self.provider.state().held_room = Some(room);
        let began = Instant::now();
        while !self.provider.state().is_holding && began.elapsed() < MAX_WAIT_FOR_TURN {
            self.traffic.say(room, Kind::Plain);
            self.pause(200..400);
        }
        self.rig.configure(&self.layout.toml());
        self.rig.ok(&["reload"]);
        let mut state = self.provider.state();
        state.held_room = None;
        self.mid_turn += u32::from(std::mem::take(&mut state.is_holding));
    }
}
