//! A container that is about to be created, in the terms that Podman and Docker share.

use super::{info::RuntimeInfo, names::Label};
use crate::{
    platform::limits::{max_file_bytes, max_open_files, max_processes},
    sandbox::spec::Spec,
};

const MAX_OPEN_FILES: u64 = 8192;

/// The rlimit on processes where it counts all of the user's, and not only one container's.
const MAX_PROCESSES_OF_USER: u64 = 32_768;

pub struct NewContainer<'a> {
    pub name: &'a str,
    pub labels: [Label<'a>; 2],
    pub spec: &'a Spec,
    pub info: &'a RuntimeInfo,
}

pub struct Rlimit {
    pub name: &'static str,
    /// Both the soft and the hard limit.
    pub value: u64,
}

impl NewContainer<'_> {
    /// The limit on memory, if the runtime can enforce it.
    pub fn memory_limit(&self) -> Option<u64> {
        let limit = self.spec.limits.memory_bytes;
        self.info.can_limit_memory.then_some(limit)
    }

    /// The limit on processes, if the runtime can enforce it.
    pub fn pids_limit(&self) -> Option<u32> {
        self.info.can_limit_pids.then_some(self.spec.limits.pids)
    }

    /// The limit on CPUs, if there is one and the runtime can enforce it.
    pub fn cpus_limit(&self) -> Option<f64> {
        self.spec.limits.cpus.filter(|_| self.info.can_limit_cpus)
    }

    /// A runtime's default rlimits fail where our hard limit is lower, so these stay within it.
    pub fn rlimits(&self) -> impl Iterator<Item = Rlimit> {
        // The processes of a rootless container are counted apart from the user's others, so there
        // the rlimit can take the place of a cgroup.
        let processes = if self.info.rootless {
            self.spec.limits.pids.into()
        } else {
            MAX_PROCESSES_OF_USER
        };
        let file_size = self.spec.max_file_bytes.map(|bytes| Rlimit {
            name: "fsize",
            value: bytes.min(max_file_bytes()),
        });
        let always = [
            Rlimit {
                name: "nofile",
                value: MAX_OPEN_FILES.min(max_open_files()),
            },
            Rlimit {
                name: "nproc",
                value: processes.min(max_processes()),
            },
            Rlimit {
                name: "core",
                value: 0,
            },
        ];
        always.into_iter().chain(file_size)
    }
}
