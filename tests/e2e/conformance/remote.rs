//! Skills with a `url`.

use super::*;

/// A skill and a scope for each path of the server, which takes the same token as the gateway.
fn config(port: u16, paths: &[&str]) -> String {
    let skill = |path: &&str| {
        format!(
            "skills.{path} = {{ url = 'http://127.0.0.1:{port}/{path}', headers.Authorization = {{ env = 'TOKEN' }} }}
            scopes.{path} = {{ skill = '{path}', tools = ['*'] }}\n"
        )
    };
    let group = format!("groups.main = {{ scopes = {paths:?}, token = {{ env = 'TOKEN' }} }}\n");
    [LISTEN.into(), group, paths.iter().map(skill).collect()].concat()
}

#[test]
fn every_form_of_http_carries_calls_progress_cancellation_and_news() {
    let port = free_port();
    let _server = Remote::start(port, &["--token", TOKEN, "--paged"]);
    let forms = [
        "sessions",
        "json",
        "stateless",
        "resumable",
        "modern",
        "sse",
        "moved",
    ];
    let rig = Rig::start(&config(port, &forms));
    for form in forms {
        println!("{form}");
        let path = format!("/mcp/main/{form}");
        let client = rig.outside(&path);
        let revision = if form == "modern" {
            "2026-07-28"
        } else {
            "2025-11-25"
        };
        assert_eq!(client.call_json("state", json!({}))["revision"], revision);
        assert_eq!(
            client.call("routed", json!({"region": " città "})).unwrap(),
            " città "
        );
        assert_eq!(
            client.call("test_reconnection", json!({})).unwrap() == "Resumed.",
            form == "resumable"
        );

        let mut call = Events::open(&rig, &path, &[], Some(hold(form)));
        await_journal(&client, &format!("started {form}"));
        // A plain JSON response has no room for progress, and a server with no sessions none for news.
        if form != "json" {
            assert_eq!(call.next().unwrap()["params"]["message"], form);
        }
        drop(call);
        if form != "stateless" {
            await_journal(&client, &format!("cancelled {form}"));
            let (mut news, _) = Events::listen(&rig, &path, json!({"toolsListChanged": true}));
            client.call("test_trigger_tool_change", json!({})).unwrap();
            assert_eq!(
                news.next().unwrap()["method"],
                "notifications/tools/list_changed"
            );
        }
    }
}

#[test]
fn a_server_that_forgets_its_session_gets_a_new_one_and_no_call_fails() {
    let port = free_port();
    let _server = Remote::start(port, &["--token", TOKEN]);
    let rig = Rig::start(&config(port, &["sessions"]));
    let client = rig.outside("/mcp/main/sessions");
    let session = || client.call_json("state", json!({}))["session"].take();
    for status in [404, 400] {
        let before = session();
        Endpoint::tcp(port, &format!("/forget/{status}"))
            .header("authorization", &format!("Bearer {TOKEN}"))
            .get();
        let after = std::thread::scope(|scope| {
            [(); 4]
                .map(|()| scope.spawn(session))
                .map(|call| call.join().unwrap())
        });
        assert!(
            after
                .iter()
                .all(|session| *session != before && *session == after[0]),
            "{before} {after:?}"
        );
    }
    // Each new session lists the tools once by itself, so the third change can only come as news.
    for _ in 0..3 {
        let before = client.tools().len();
        until("news in the new session", || {
            client.call("test_trigger_tool_change", json!({})).unwrap();
            client.tools().len() > before
        });
    }
}

#[test]
fn a_server_that_restarts_fails_the_call_in_flight_and_is_found_again() {
    let port = free_port();
    let forms = ["sessions", "modern", "sse"];
    let server = Remote::start(port, &["--token", TOKEN]);
    let rig = Rig::start(&config(port, &forms));
    let mut calls =
        forms.map(|form| Events::open(&rig, &format!("/mcp/main/{form}"), &[], Some(hold(form))));
    calls
        .iter_mut()
        .for_each(|call| assert_eq!(call.next().unwrap()["method"], "notifications/progress"));
    drop(server);
    calls
        .iter_mut()
        .for_each(|call| assert_eq!(call.next().unwrap()["result"]["isError"], true));
    rig.await_status("them to be down", |status| {
        forms
            .iter()
            .all(|form| status["skills"][form]["state"] == "failed")
    });
    let _server = Remote::start(port, &["--token", TOKEN]);
    for form in forms {
        until(form, || {
            rig.outside("/mcp/main")
                .call(&format!("{form}__state"), json!({}))
                .is_ok()
        });
    }
}

#[test]
fn a_wrong_token_and_a_redirect_to_another_origin_are_named_in_status() {
    let port = free_port();
    let _server = Remote::start(port, &["--token", TOKEN]);
    let rig = Rig::start(&config(port, &["json", "away"]).replacen(
        "Authorization = { env = 'TOKEN'",
        "Authorization = { env = 'MODEL_KEY'",
        1,
    ));
    let status = rig.status();
    for (skill, cause) in [
        ("json", "401 Unauthorized; check the skill's `headers`"),
        ("away", "307 Temporary Redirect"),
    ] {
        assert!(
            status["skills"][skill].to_string().contains(cause),
            "{status}"
        );
        assert!(
            rig.outside("/mcp/main")
                .call(&format!("{skill}__state"), json!({}))
                .unwrap_err()
                .contains(cause)
        );
    }
    assert!(
        ![status.to_string(), rig.read("daemon.log")]
            .concat()
            .contains(KEY)
    );
}
