//! Sleeps until a time on the wall clock. tokio's timers stand still during a suspend, and do not
//! follow the clock when it is set.

use std::{io, os::fd::OwnedFd};

use rustix::time::{
    Itimerspec, TimerfdClockId, TimerfdFlags, TimerfdTimerFlags, Timespec, timerfd_create,
    timerfd_settime,
};
use tokio::io::{Interest, unix::AsyncFd};

pub struct Timer(AsyncFd<OwnedFd>);

impl Timer {
    #[expect(
        deprecated,
        reason = "the safe constructor is unsound only for a type that can change its descriptor"
    )]
    pub fn new() -> io::Result<Self> {
        AsyncFd::new(timerfd_create(
            TimerfdClockId::Realtime,
            TimerfdFlags::NONBLOCK | TimerfdFlags::CLOEXEC,
        )?)
        .map(Self)
    }

    /// With no time, it sleeps for ever.
    pub async fn until(&self, time: Option<jiff::Timestamp>) -> io::Result<()> {
        let millis = time.map(|time| time.as_millisecond());
        let at = |millis: i64| Timespec {
            tv_sec: millis / 1000,
            tv_nsec: millis % 1000 * 1_000_000,
        };
        let once = Itimerspec {
            it_interval: at(0),
            it_value: at(millis.map_or(0, |millis| millis.max(1))),
        };
        timerfd_settime(&self.0, TimerfdTimerFlags::ABSTIME, &once)?;
        self.0
            .async_io(Interest::READABLE, |timer| {
                Ok(rustix::io::read(timer, &mut [0; 8]).map(drop)?)
            })
            .await
    }
}
