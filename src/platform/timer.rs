//! Sleeps until a time on the wall clock. tokio's timers stand still during a suspend, and do not
//! follow the clock when it is set.

use std::{io, os::fd::OwnedFd};

use jiff::Timestamp;
use rustix::io::Errno;
use rustix::time::{
    Itimerspec, TimerfdClockId, TimerfdFlags, TimerfdTimerFlags, Timespec, timerfd_create,
    timerfd_settime,
};
use tokio::io::{Interest, unix::AsyncFd};

/// As a timer's time, this turns it off. As its interval, this makes it fire only once.
const ZERO: Timespec = Timespec {
    tv_sec: 0,
    tv_nsec: 0,
};

pub struct Timer(AsyncFd<OwnedFd>);

impl Timer {
    #[expect(
        deprecated,
        reason = "the safe constructor is unsound only for a type that can change its descriptor"
    )]
    pub fn new() -> io::Result<Self> {
        let flags = TimerfdFlags::NONBLOCK | TimerfdFlags::CLOEXEC;
        let descriptor = timerfd_create(TimerfdClockId::Realtime, flags)?;
        AsyncFd::new(descriptor).map(Self)
    }

    /// Sleeps until `time`, or for ever without one. It also wakes when the clock is set.
    pub async fn until(&self, time: Option<Timestamp>) -> io::Result<()> {
        let setting = Itimerspec {
            it_interval: ZERO,
            it_value: time.map_or(ZERO, to_timespec),
        };
        let flags = TimerfdTimerFlags::ABSTIME | TimerfdTimerFlags::CANCEL_ON_SET;
        match timerfd_settime(&self.0, flags, &setting) {
            Ok(_) => self.0.async_io(Interest::READABLE, read_expirations).await,
            Err(Errno::CANCELED) => Ok(()),
            Err(error) => Err(error.into()),
        }
    }
}

/// The result is always later than [`ZERO`], so that a time long past still fires.
fn to_timespec(time: Timestamp) -> Timespec {
    let milliseconds = time.as_millisecond().max(1);
    Timespec {
        tv_sec: milliseconds / 1000,
        tv_nsec: milliseconds % 1000 * 1_000_000,
    }
}

/// Fails with `WouldBlock` until the timer has fired, or the clock has been set.
fn read_expirations(timer: &OwnedFd) -> io::Result<()> {
    let mut count = [0; size_of::<u64>()];
    match rustix::io::read(timer, &mut count) {
        Ok(_) | Err(Errno::CANCELED) => Ok(()),
        Err(error) => Err(error.into()),
    }
}
