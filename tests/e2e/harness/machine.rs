//! A look at the daemon from the machine's side: its processes, containers and database.

use std::{fs, process::Command};

use super::Rig;

pub fn is_root() -> bool {
    rustix::process::geteuid().is_root()
}

/// What a command prints, whether or not it succeeds.
pub fn podman(args: &[&str]) -> String {
    String::from_utf8(Command::new("podman").args(args).output().unwrap().stdout).unwrap()
}

impl Rig {
    pub fn database(&self) -> rusqlite::Connection {
        rusqlite::Connection::open(self.path("state/nonnaclaw.db")).unwrap()
    }

    pub fn sql(&self, statements: &str) {
        self.database().execute_batch(statements).unwrap();
    }

    pub fn count(&self, query: &str) -> i64 {
        self.database()
            .query_row(query, [], |row| row.get(0))
            .unwrap()
    }

    /// The label that this daemon's containers carry.
    pub fn label(&self) -> String {
        format!(
            "label=nonnaclaw.instance={}",
            nonnaclaw::domain::ids::digest(self.path("state").to_str().unwrap())
        )
    }

    pub fn containers(&self) -> Vec<String> {
        podman(&[
            "ps",
            "--all",
            "--filter",
            &self.label(),
            "--format",
            "{{.Names}}",
        ])
        .lines()
        .map(Into::into)
        .collect()
    }

    /// The id and command line of each process that works in this rig's directory.
    pub fn processes(&self) -> Vec<(u64, String)> {
        let ours = |entry: fs::DirEntry| {
            let pid = entry.file_name().to_str()?.parse().ok()?;
            fs::read_link(entry.path().join("cwd"))
                .ok()
                .filter(|cwd| cwd.starts_with(self.path("")))?;
            Some((
                pid,
                fs::read_to_string(entry.path().join("cmdline"))
                    .ok()?
                    .replace('\0', " "),
            ))
        };
        fs::read_dir("/proc")
            .unwrap()
            .flatten()
            .filter_map(ours)
            .collect()
    }

    /// Processes, containers and sockets that a daemon has left. Podman's own clean-up gets a moment.
    pub fn leftovers(&self) -> Vec<String> {
        for _ in (0..100).take_while(|_| !self.processes().is_empty()) {
            std::thread::sleep(std::time::Duration::from_millis(100));
        }
        let sockets = Command::new("find")
            .arg(self.path(""))
            .args(["-type", "s"])
            .output()
            .unwrap()
            .stdout;
        let sockets = String::from_utf8(sockets).unwrap();
        self.processes()
            .into_iter()
            .map(|(_, command)| command)
            .chain(self.containers())
            .chain(sockets.lines().map(Into::into))
            .collect()
    }

    /// A figure of the daemon's from /proc, such as VmRSS or VmHWM, in KiB.
    pub fn memory(&self, field: &str) -> u64 {
        let status = fs::read_to_string(format!("/proc/{}/status", self.pid())).unwrap();
        status
            .lines()
            .find(|line| line.starts_with(field))
            .unwrap()
            .split_whitespace()
            .nth(1)
            .unwrap()
            .parse()
            .unwrap()
    }

    pub fn descriptors(&self) -> usize {
        fs::read_dir(format!("/proc/{}/fd", self.pid()))
            .unwrap()
            .count()
    }
}
