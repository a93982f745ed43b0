//! What a skill's container costs, beside the same skill on the host.

use std::{io::Write, net::TcpListener, thread, time::Duration};

use crate::{
    harness::Rig,
    process::{command_line, parent, private, proportional},
    relays::{Relay, Speed, race},
    report::{goal, median, note, size, table, time},
    setup::{SCOPED, echo_skill, rig_in, spin, start_up},
    sized,
};

const MIN_SHARE_OF_CALLS: f64 = 0.9;
const MAX_EXTRA_SECONDS: f64 = 0.5;
const MAX_EXTRA_BYTES: f64 = 5e6;

const DOWNLOADS: usize = 10;
const REST: Duration = Duration::from_secs(12);

pub fn run() {
    // A ready sandbox would share the program's pages, and so lower the skill's part of them.
    let config = format!("sandbox.idle = '0s'{SCOPED}{}", echo_skill(1));
    let rigs = ["container", "host"].map(|place| rig_in(place, &config));
    let mut starts = [Vec::new(), Vec::new()];
    for _ in 0..sized(7, 1) {
        for (rig, starts) in rigs.iter().zip(&mut starts) {
            starts.push(start_up(rig));
            rig.stop();
        }
    }
    let starts = starts.map(median);

    rigs.iter().for_each(Rig::run);
    let mut relays = [
        Relay::listen("in its container", &rigs[0]),
        Relay::listen("on the host", &rigs[1]),
    ];
    let speeds = race(&mut relays, 15);
    let rows = (0..relays.len())
        .map(|at| [speeds[at].row(relays[at].name), vec![time(starts[at])]].concat());
    table(&[&Speed::HEAD[..], &["Start to ready"]].concat(), rows);

    let share = speeds[0].per_second / speeds[1].per_second;
    goal(
        "A confined skill's calls per second",
        &format!("at least {MIN_SHARE_OF_CALLS}x those on the host"),
        format!("{share:.2}x"),
        share >= MIN_SHARE_OF_CALLS,
    );
    let extra_seconds = starts[0] - starts[1];
    goal(
        "A confined skill's start",
        &format!("under {} more than on the host", time(MAX_EXTRA_SECONDS)),
        format!("{} more", time(extra_seconds)),
        extra_seconds < MAX_EXTRA_SECONDS,
    );
    let after_calls = ContainerMemory::of(&rigs[0]);
    rigs[0].stop();
    use_network(&rigs[0], &config);
    let after_network = ContainerMemory::of(&rigs[0]);
    thread::sleep(sized(REST, Duration::ZERO));
    let after_rest = ContainerMemory::of(&rigs[0]);
    table(
        &["Its container", "PSS", "Not shared with another process"],
        [
            after_calls.row("After the calls"),
            after_network.row("Just after network use"),
            after_rest.row(&format!("{} s after network use", REST.as_secs())),
        ],
    );

    let extra_bytes = after_calls.proportional.max(after_rest.proportional);
    goal(
        "A confined skill's extra memory",
        &format!("under {}", size(MAX_EXTRA_BYTES)),
        size(extra_bytes),
        extra_bytes < MAX_EXTRA_BYTES,
    );
    note(
        "The start includes that of Podman's service. The memory is that of the container's first process and of its conmon, while two daemons run the same program. The goal takes the higher PSS of the first and the last row.",
    );
}

/// Starts the daemon with a service in the skill's container that looks up a name and downloads a
/// megabyte, several times. Returns when it has finished.
fn use_network(rig: &Rig, config: &str) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    listener.set_nonblocking(true).unwrap();
    let port = listener.local_addr().unwrap().port();
    let download = format!("getent hosts example.test && cat </dev/tcp/localhost/{port}");
    let script =
        format!("for _ in $(seq {DOWNLOADS}); do {download}; done >/dev/null; exec sleep infinity");
    rig.configure(&format!(
        "{config}network = ['localhost:{port}', 'example.test:443']
        services.download = {{ command = 'bash', args = ['-c', '{script}'] }}"
    ));
    rig.run();
    for _ in 0..DOWNLOADS {
        spin("a download", || {
            let accepted = listener.accept();
            accepted.is_ok_and(|(mut client, _)| client.write_all(&vec![0; 1_000_000]).is_ok())
        });
    }
}

/// That of the container's first process and of its conmon, in bytes.
struct ContainerMemory {
    proportional: f64,
    private: f64,
}

impl ContainerMemory {
    fn of(rig: &Rig) -> Self {
        let server = rig.status()["skills"]["tools"]["pid"].as_u64().unwrap();
        let first_process = parent(server);
        let monitor = parent(first_process);
        assert!(
            command_line(monitor).contains("conmon"),
            "it is not confined"
        );
        Self {
            proportional: proportional(first_process) + proportional(monitor),
            private: private(first_process) + private(monitor),
        }
    }

    fn row(&self, name: &str) -> Vec<String> {
        vec![name.into(), size(self.proportional), size(self.private)]
    }
}
