//! Model streams and downloads: from inside a sandbox, and straight from the same server.

use std::process::Command;

use crate::{
    harness::{http::Endpoint, script},
    probe,
    report::{median, note, table, time},
    servers::upstream::Upstream,
    setup::{own_path, rig_with},
    sized,
};

fn outside(args: &str) -> f64 {
    let mut command = Command::new(own_path());
    let output = command
        .args(sized(None, Some("--quick")))
        .arg("probe")
        .args(args.split(' '))
        .output()
        .unwrap();
    serde_json::from_slice(&output.stdout).unwrap_or_else(|_| panic!("probe {args}: {output:?}"))
}

pub fn run() {
    let rig = rig_with(script::obey);
    let port = url::Url::parse(&rig.model.url()).unwrap().port().unwrap();
    let upstream = Upstream::start(Endpoint::tcp(port, "/v1/messages"));
    let server = upstream.address;
    rig.configure(&format!(
        "models.default.url = 'http://{server}'\ngroups.main.network = ['{server}']"
    ));
    rig.run();
    probe::install(&rig);

    let (events, blocks) = sized((20_000, 2000), (2000, 200));
    let download = format!("A download of {} MB", blocks / 10);
    let cases = [
        (
            "A stream of 10 events, for a 1 kB request".into(),
            "stream proxy",
            "1000 10".into(),
        ),
        (
            "A stream of 10 events, for a 500 kB request".into(),
            "stream proxy",
            "500000 10".into(),
        ),
        (
            format!("A stream of {events} events"),
            "stream proxy",
            format!("1000 {events}"),
        ),
        (
            "A download of 100 kB, plain HTTP".into(),
            "download proxy",
            "1".into(),
        ),
        (
            "A download of 100 kB, by CONNECT".into(),
            "download tunnel",
            "1".into(),
        ),
        (
            format!("{download}, plain HTTP"),
            "download proxy",
            blocks.to_string(),
        ),
        (
            format!("{download}, by CONNECT"),
            "download tunnel",
            blocks.to_string(),
        ),
    ];
    let rows = cases.map(|(what, how, input): (String, &str, String)| {
        let kind = how.split(' ').next().unwrap();
        let direct = || outside(&format!("{kind} direct {server} {input}"));
        let before = direct();
        let proxied = probe::inside(&rig, &format!("{how} {server} {input}"));
        let after = direct();
        let direct = median([before, after]);
        vec![
            what,
            time(direct),
            time(proxied),
            format!("{:.1}x", proxied / direct),
        ]
    });
    table(&["What", "Direct", "From a sandbox", "Ratio"], rows);
    note(
        "Each is the time to the last byte, on a connection that stays open. The server sends as fast as it can.",
    );
}
