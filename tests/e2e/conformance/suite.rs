//! The official conformance suite, against one server directly and through the gateway.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs, io,
    net::{Shutdown, TcpListener},
    thread,
};

use super::*;

/// What passes directly and not through the gateway. docs/mcp.md gives the reasons.
const EXCEPTIONS: &[(&str, &[&str])] = &[
    (
        "2025-11-25",
        &[
            "elicitation-sep1034-defaults",
            "elicitation-sep1330-enums",
            "tools-call-elicitation",
            "tools-call-sampling",
            "tools-call-with-logging",
        ],
    ),
    (
        "2026-07-28",
        &[
            "input-required-result-basic-elicitation",
            "input-required-result-basic-list-roots",
            "input-required-result-basic-sampling",
            "input-required-result-capability-check",
            "input-required-result-missing-input-response",
            "input-required-result-multi-round",
            "input-required-result-multiple-input-requests",
            "input-required-result-non-tool-request",
            "input-required-result-request-state",
            "input-required-result-result-type",
            "input-required-result-tampered-state",
            "input-required-result-validate-input",
        ],
    ),
];

/// A port that adds the bearer token, which the suite cannot send, to one request a connection.
fn forwarder(gateway: u16) -> u16 {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    let forward = move |client: TcpStream| -> io::Result<u64> {
        let mut from_client = BufReader::new(client.try_clone()?);
        let mut line = String::new();
        let server = TcpStream::connect(("127.0.0.1", gateway))?;
        from_client.read_line(&mut line)?;
        write!(
            &server,
            "{line}authorization: Bearer {TOKEN}\r\nconnection: close\r\n"
        )?;
        thread::scope(|scope| {
            scope.spawn(|| {
                (
                    io::copy(&mut from_client, &mut &server),
                    server.shutdown(Shutdown::Write),
                )
            });
            let copied = io::copy(&mut &server, &mut &client);
            client.shutdown(Shutdown::Both).and(copied)
        })
    };
    thread::spawn(move || {
        listener
            .incoming()
            .flatten()
            .for_each(|client| drop(thread::spawn(move || forward(client))))
    });
    port
}

/// For each scenario, the checks that failed or warned, with their messages.
fn run(url: &str, revision: &str) -> BTreeMap<String, Vec<String>> {
    let suite = ["server", "--suite", "all"];
    run_with(
        &[&suite[..], &["--url", url, "--spec-version", revision]].concat(),
        "",
    )
}

/// Reads only the results in `subdirectory`.
fn run_with(args: &[&str], subdirectory: &str) -> BTreeMap<String, Vec<String>> {
    let out = tempfile::tempdir().unwrap();
    let mut suite = node();
    suite.arg(test_tool(
        "conformance/node_modules/@modelcontextprotocol/conformance/dist/index.js",
    ));
    suite.args(args).arg("-o").arg(out.path());
    let output = suite.output().unwrap();
    let printed = String::from_utf8_lossy(&output.stdout);
    assert!(
        printed.contains("SUMMARY"),
        "{printed}{}",
        String::from_utf8_lossy(&output.stderr)
    );
    let read = |folder: fs::DirEntry| {
        let name = folder.file_name().into_string().unwrap();
        let name = name.trim_start_matches("server-");
        let scenario = &name[..name.len() - "-2000-01-01T00-00-00-000Z".len()];
        let checks: Vec<Value> =
            serde_json::from_slice(&fs::read(folder.path().join("checks.json")).unwrap()).unwrap();
        let bad = checks
            .iter()
            .filter(|check| check["status"] == "FAILURE" || check["status"] == "WARNING");
        (
            scenario.into(),
            bad.map(|check| format!("{}: {}", check["id"], check["errorMessage"]))
                .collect(),
        )
    };
    fs::read_dir(out.path().join(subdirectory))
        .unwrap()
        .flatten()
        .map(read)
        .collect()
}

/// The number of scenarios, of which exactly `exceptions` must fail.
fn check(url: &str, revision: &str, exceptions: &[&str]) -> usize {
    let mut failed = run(url, revision);
    let scenarios = failed.len();
    failed.retain(|_, faults| !faults.is_empty());
    if failed
        .keys()
        .any(|scenario| !exceptions.contains(&&**scenario))
    {
        // Some checks wait only half a second, which a busy machine can miss.
        println!("running again after {failed:#?}");
        let again = run(url, revision);
        failed.retain(|scenario, _| !again[scenario].is_empty());
    }
    let expected = BTreeSet::from_iter(exceptions);
    assert!(
        failed.keys().eq(expected),
        "{url} in {revision}: {failed:#?}"
    );
    scenarios
}

#[test]
fn what_passes_the_conformance_suite_directly_passes_through_the_gateway_but_for_the_listed_exceptions()
 {
    let port = free_port();
    let _server = Remote::start(port, &[]);
    let skill = |path| format!("{LISTEN}{OPEN}skills.sdk.url = 'http://127.0.0.1:{port}/{path}'");
    let rig = Rig::start(&skill("resumable"));
    let through = format!("http://127.0.0.1:{}/mcp/main/all", forwarder(rig.port));
    for (revision, exceptions) in EXCEPTIONS {
        let direct = check(&format!("http://127.0.0.1:{port}/resumable"), revision, &[]);
        // The gateway speaks the suite's revision to the server too.
        rig.reconfigure(&skill(if *revision < "2026" {
            "resumable"
        } else {
            "modern"
        }));
        assert_eq!(check(&through, revision, exceptions), direct);
        assert!(direct > 30);
        println!(
            "{revision}: {} of {direct} scenarios pass through the gateway",
            direct - exceptions.len()
        );
    }
}

#[test]
fn logins_pass_the_client_auth_scenarios_but_for_a_provider_that_does_not_advertise_pkce() {
    let client = format!("/usr/bin/python3 {SERVERS}/login_client.py {BINARY}");
    let mut results = BTreeMap::new();
    for (suite, revision) in [
        ("auth", "2026-07-28"),
        ("draft", "2026-07-28"),
        ("backcompat", "2025-03-26"),
    ] {
        let selection = ["client", "--suite", suite, "--spec-version", revision];
        let options = ["--command", &client, "--timeout", "120000"];
        results.extend(run_with(&[&selection[..], &options].concat(), "auth"));
    }
    assert_eq!(results.len(), 27);
    results.retain(|_, faults| !faults.is_empty());
    let exceptions = ["2025-03-26-oauth-endpoint-fallback"];
    assert!(results.keys().eq(exceptions), "{results:#?}");
}
