//! How much of the disk a group may take, and when its commands are stopped.

use std::fmt;

use indicatif::HumanBytes;

use crate::{
    platform::disk::{MIN_FREE_BYTES, Space},
    wire::disk::DiskLimits,
};

/// A group that has no room may still write files of this size, such as its memory.
const SMALL_FILE_BYTES: u64 = 256 << 10;

/// A group that has no room is stopped each time that it has grown by this much.
const TOLERATED_GROWTH_BYTES: u64 = 4 << 20;

/// A sandbox that has to be stopped more often than this, with no room in between, is removed.
const MAX_STOPS: u32 = 2;

/// Room is counted in steps, so that a sandbox is not told of each small change.
const ROOM_STEP_BYTES: u64 = 16 << 20;

/// Groups leave one part in this many of the disk free, within the bounds below.
const RESERVE_DIVISOR: u64 = 50;
const MIN_RESERVE_BYTES: u64 = MIN_FREE_BYTES + ROOM_STEP_BYTES;
const MAX_RESERVE_BYTES: u64 = 1 << 30;

/// What a group's files take.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Usage {
    pub bytes: u64,
    /// Some directories were not counted.
    pub is_partial: bool,
}

/// Why a group has no room.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum DiskProblem {
    OverLimit { used: u64, limit: u64 },
    Unmeasurable,
    DiskNearlyFull,
}

impl DiskProblem {
    /// What is wrong with the group's own files, however much room the disk has.
    pub fn of_files(usage: Usage, limit: u64) -> Option<Self> {
        let used = usage.bytes;
        if used >= limit {
            return Some(Self::OverLimit { used, limit });
        }
        usage.is_partial.then_some(Self::Unmeasurable)
    }

    pub fn of_disk(space: Space) -> Option<Self> {
        (room(space) == 0).then_some(Self::DiskNearlyFull)
    }
}

impl fmt::Display for DiskProblem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::OverLimit { used, limit } => write!(
                f,
                "its files take {}, and its limit is {}",
                HumanBytes(used),
                HumanBytes(limit)
            ),
            Self::Unmeasurable => {
                f.write_str("some of its directories are nested too deeply or cannot be read")
            }
            Self::DiskNearlyFull => f.write_str("the disk that holds its files is nearly full"),
        }
    }
}

/// What groups may still take of a disk.
fn room(space: Space) -> u64 {
    let reserve = (space.total / RESERVE_DIVISOR).clamp(MIN_RESERVE_BYTES, MAX_RESERVE_BYTES);
    let room = space.free.saturating_sub(reserve);
    room - room % ROOM_STEP_BYTES
}

pub fn limits(problem: Option<DiskProblem>, space: Space) -> DiskLimits {
    let Some(problem) = problem else {
        return DiskLimits {
            max_file_bytes: room(space),
            notice: None,
        };
    };
    // The amount in use is left out, so that the prompt does not change with each measurement.
    let cause = match problem {
        DiskProblem::OverLimit { limit, .. } => {
            format!("its files have reached its limit of {}", HumanBytes(limit))
        }
        other => other.to_string(),
    };
    let notice = format!(
        "This group has no room to write: {cause}. No file can grow past {}, and commands that \
         keep writing are killed. You can still read and delete files. Tell the user, and ask \
         before you delete anything of theirs.",
        HumanBytes(SMALL_FILE_BYTES)
    );
    DiskLimits {
        max_file_bytes: SMALL_FILE_BYTES,
        notice: Some(notice),
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Sanction {
    StopWriters,
    RemoveSandbox,
}

/// Follows an amount that may grow freely while there is room, and hardly at all when there is none.
#[derive(Default)]
pub struct Growth {
    /// The least amount since there was room, or since the writers were stopped.
    baseline: Option<u64>,
    stops: u32,
}

impl Growth {
    /// The first amount, and the first after a stop, only set the baseline.
    pub fn judge(&mut self, bytes: u64, has_room: bool) -> Option<Sanction> {
        if has_room {
            self.baseline = Some(bytes);
            self.stops = 0;
            return None;
        }
        let baseline = self.baseline.unwrap_or(bytes).min(bytes);
        if bytes - baseline <= TOLERATED_GROWTH_BYTES {
            self.baseline = Some(baseline);
            return None;
        }
        self.baseline = None;
        self.stops += 1;
        Some(if self.stops > MAX_STOPS {
            Sanction::RemoveSandbox
        } else {
            Sanction::StopWriters
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MIB: u64 = 1 << 20;

    #[test]
    fn a_group_that_was_already_over_its_limit_is_left_alone_until_it_grows() {
        let mut growth = Growth::default();
        for mebibytes in [900, 903, 500, 504] {
            assert_eq!(growth.judge(mebibytes * MIB, false), None);
        }
        assert_eq!(growth.judge(505 * MIB, false), Some(Sanction::StopWriters));
    }

    #[test]
    fn a_sandbox_that_writes_on_after_two_stops_is_removed() {
        let mut growth = Growth::default();
        let sanctions: Vec<_> = (0..6)
            .filter_map(|step| growth.judge(step * 10 * MIB, step == 0))
            .collect();
        let stop = Sanction::StopWriters;
        assert_eq!(sanctions, [stop, stop, Sanction::RemoveSandbox]);

        assert_eq!(growth.judge(0, true), None);
        assert_eq!(growth.judge(10 * MIB, false), Some(stop));
    }

    #[test]
    fn groups_leave_a_part_of_any_disk_free() {
        for (total, free, wanted) in [(200, 165, 80), (200, 90, 0), (1 << 20, 2048, 1024)] {
            let space = Space {
                total: total * MIB,
                free: free * MIB,
            };
            assert_eq!(room(space), wanted * MIB);
        }
    }
}
