//! From a poll's result to the model's request, beside a bare `podman run --rm`.

use std::{path::Path, process::Command};

use crate::{
    harness::until,
    process::{has_podman_service, private, rss},
    report::{goal, goal_within, median, note, size, table, time, timed},
    setup::{chat_groups, chat_skill, poll_to_model, running},
    sized,
};

fn podman(args: &[&str]) -> String {
    let mut command = Command::new("podman");
    // crun refuses a machine that mounts both versions of cgroups.
    if Path::new("/sys/fs/cgroup/unified").exists() {
        command.args(["--runtime", "runc"]);
    }
    let output = command.args(args).output().unwrap();
    assert!(
        output.status.success(),
        "podman {args:?}: {}",
        String::from_utf8_lossy(&output.stderr)
    );
    String::from_utf8(output.stdout).unwrap()
}

/// The daemon's own image, with no network to set up and the least that lets `true` run.
fn bare_run(image: &str) -> f64 {
    let flags = "run --rm --pull never --network none --ulimit nofile=1024 --ulimit nproc=4096 -v /usr:/usr:ro";
    timed(|| {
        drop(podman(
            &flags
                .split(' ')
                .chain([image, "/usr/bin/true"])
                .collect::<Vec<_>>(),
        ))
    })
}

pub fn run() {
    let rounds = sized(5, 1);
    // Each cold start is a new group's first turn, and no sandbox has to give way to it.
    let groups = 1 + 2 * rounds;
    let rig = running(&format!(
        "sandbox.max_running = {groups}\n{}{}",
        chat_groups(groups, groups),
        chat_skill("200ms")
    ));
    poll_to_model(&rig, "c0");
    let own_service = has_podman_service(rig.pid());
    let container = rig.status()["groups"]["g0"]["container"]
        .as_str()
        .unwrap()
        .to_owned();
    let facts = podman(&[
        "inspect",
        "--format",
        "{{.Image}} {{.State.Pid}} {{.State.ConmonPid}}",
        &container,
    ]);
    let facts: Vec<_> = facts.split_whitespace().collect();
    let (image, [agent, conmon]) = (facts[0], [1, 2].map(|at| facts[at].parse().unwrap()));

    // While it is the only sandbox, it shares pages with no other. The breaker allows 60 turns a minute.
    let mut warm: Vec<_> = (0..10).map(|_| poll_to_model(&rig, "c0")).collect();
    let memory = [agent, conmon].map(|pid| (rss(pid), private(pid)));

    let mut bare = Vec::new();
    let mut stopped = Vec::new();
    let mut up = Vec::new();
    for round in 0..rounds {
        warm.extend((0..6).map(|_| poll_to_model(&rig, "c0")));
        bare.extend((0..3).map(|_| bare_run(image)));
        until("the Podman service to leave", || {
            !has_podman_service(rig.pid())
        });
        stopped.push(poll_to_model(&rig, &format!("c{}", 1 + 2 * round)));
        assert_eq!(has_podman_service(rig.pid()), own_service);
        up.push(poll_to_model(&rig, &format!("c{}", 2 + 2 * round)));
    }

    let mut cases = vec![
        ("cold sandbox, Podman service running", 0.5, up),
        ("warm sandbox", 0.05, warm),
    ];
    if own_service {
        cases.insert(
            0,
            ("cold sandbox, Podman service not running", 0.5, stopped),
        );
    } else {
        note(
            "This machine has a Podman socket, so the daemon starts no service, and that case is not measured.",
        );
    }
    let row = |name: String, samples: &[f64]| {
        let [least, most] =
            [f64::min, f64::max].map(|pick| samples.iter().copied().reduce(pick).unwrap());
        vec![
            name,
            time(median(samples.to_vec())),
            format!("{} to {}", time(least), time(most)),
            samples.len().to_string(),
        ]
    };
    let mut rows = vec![row("A bare `podman run --rm --network none`".into(), &bare)];
    for (case, share, samples) in cases {
        let what = format!("Poll result to model request, {case}");
        rows.push(row(what.clone(), &samples));
        goal_within(
            &what,
            share,
            "a bare `podman run --rm`",
            (median(samples), median(bare.clone())),
            time,
        );
    }
    table(&["What", "Median", "Range", "Samples"], rows);

    let names = ["The agent, with the built-in engine", "Podman's conmon"];
    let rows = names
        .into_iter()
        .zip(memory)
        .map(|(name, (rss, own))| vec![name.into(), size(rss), size(own)]);
    table(
        &[
            "Process of a warm sandbox",
            "RSS",
            "Not shared with another process",
        ],
        rows,
    );
    let own = memory[0].1 + memory[1].1;
    let measured = format!(
        "{} unshared, with conmon (the agent's RSS is {})",
        size(own),
        size(memory[0].0)
    );
    goal(
        "Warm sandbox with the built-in engine",
        "under 10 MB of its own",
        measured,
        own < 10e6,
    );
}
