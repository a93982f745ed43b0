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
    let config = chat_groups(1, 1) + &chat_skill("200ms");
    let rig = running(&config);
    let mut ready = Vec::new();
    for _ in 0..rounds {
        rig.stop();
        rig.run();
        rig.await_status("a ready sandbox", |status| {
            status["sandbox"]["running"] == 1
        });
        until("the Podman service to leave", || {
            !has_podman_service(rig.pid())
        });
        ready.push(poll_to_model(&rig, "c0"));
    }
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

    // The breaker allows 60 turns a minute.
    let warm: Vec<_> = (0..40).map(|_| poll_to_model(&rig, "c0")).collect();
    let memory = [agent, conmon].map(|pid| (rss(pid), private(pid)));

    rig.reconfigure(&format!("sandbox.idle = '0s'\n{config}"));
    let is_gone = || !rig.containers().iter().any(|name| name.contains("-g0-"));
    let await_removal = || until("no sandbox", is_gone);
    let mut bare = Vec::new();
    let mut stopped = Vec::new();
    let mut up = Vec::new();
    let mut own_service = false;
    for _ in 0..rounds {
        await_removal();
        bare.extend((0..3).map(|_| bare_run(image)));
        until("the Podman service to leave", || {
            !has_podman_service(rig.pid())
        });
        stopped.push(poll_to_model(&rig, "c0"));
        own_service = has_podman_service(rig.pid());
        await_removal();
        up.push(poll_to_model(&rig, "c0"));
    }

    let mut cases = vec![
        ("cold sandbox, Podman service running", 0.5, up),
        ("ready sandbox", 0.05, ready),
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
