//! Nobody but the owner gets in.

use std::{
    io::{BufRead, BufReader},
    process::{Child, Command, Stdio},
};

use reqwest::Method;
use rustix::process::Signal;
use serde_json::json;

use super::{DESK, LISTEN, browser::Browser, link};
use crate::{
    harness::{Rig, TOKEN, http::Endpoint, signal},
    web::{CURL, Site},
};

const GROUP: &str = "[groups.main]\ntoken.env = 'TOKEN'\n";

const PRIVATE_PATHS: [&str; 6] = [
    "/web/",
    "/web/chat",
    "/web/changes",
    "/web/file/main?path=CLAUDE.md",
    "/web/do/retry",
    "/web/no-such-page",
];

fn at(rig: &Rig, path: &str) -> Endpoint {
    Endpoint::tcp(rig.port, path)
}

fn own_origin(rig: &Rig) -> String {
    rig.fill("http://127.0.0.1:{port}")
}

/// The browser's cookie, as a header.
fn cookie_of(browser: &mut Browser) -> String {
    let cookie = &browser.run("return context.cookies()")[0];
    format!("nonnaclaw={}", cookie["value"].as_str().unwrap())
}

#[test]
fn a_link_works_once_and_expires_and_its_cookie_ends_with_sign_out() {
    let rig = Rig::start(&format!("{LISTEN}{GROUP}"));
    let first_link = link(&rig);
    let (_, code) = first_link.split_once('#').unwrap();
    let mut browser = Browser::signed_in(DESK, &first_link);
    let seen = browser.run(
        "return [await context.cookies(), await page.evaluate('document.cookie'), page.url()]",
    );
    assert_eq!(
        (&seen[0][0]["httpOnly"], &seen[0][0]["sameSite"]),
        (&json!(true), &json!("Strict"))
    );
    assert_eq!(seen[1], "");
    assert!(!seen.to_string().contains(code));
    let cookie = cookie_of(&mut browser);
    let stored = rig.count(&format!(
        "SELECT count(*) FROM web_secrets WHERE instr('{cookie}', digest)"
    ));
    assert_eq!(stored, 0);

    let mut other = Browser::start(DESK);
    other.visit(&first_link);
    other.run("await see('has been used'); errors.length = 0; await inspect('sign-in')");
    let old_link = link(&rig);
    rig.sql("UPDATE web_secrets SET expires = expires - 600000 WHERE is_link");
    other.run("await page.goto('about:blank')");
    other.visit(&old_link);
    other.run("await see('has expired')");
    other.visit(&link(&rig));
    other.run("await see('Latest turns'); await press('Sign out'); await see('Sign in')");
    assert!(
        at(&rig, "/web/")
            .header("cookie", &cookie)
            .get()
            .body
            .contains("Latest turns")
    );

    let unused_link = link(&rig);
    rig.ok(&["web", "--sign-out"]);
    browser.run("await see('Sign in')");
    browser.visit(&unused_link);
    browser.run("await see('has been used')");
    browser.visit(&link(&rig));
    browser.run("await see('Latest turns')");
    rig.stop();
    rig.ok(&["web", "--sign-out"]);
    rig.run();
    browser.run("await see('Sign in')");
}

#[test]
fn loopback_a_groups_token_and_an_unused_code_open_nothing() {
    let rig = Rig::start(&format!("{LISTEN}{GROUP}"));
    rig.write("state/groups/main/CLAUDE.md", "private");
    let link = link(&rig);
    let (_, code) = link.split_once('#').unwrap();
    for path in PRIVATE_PATHS {
        for cookie in ["", TOKEN, code] {
            let endpoint = at(&rig, path)
                .header("authorization", &format!("Bearer {TOKEN}"))
                .header("cookie", &format!("nonnaclaw={cookie}"))
                .header("origin", &own_origin(&rig));
            for reply in [endpoint.get(), endpoint.post(json!({"all": true}))] {
                assert!(reply.body.contains("<h1>Sign in</h1>"), "{path}: {reply:?}");
            }
        }
    }
    assert_eq!(at(&rig, "/v1/status").get().status, 404);
    assert_eq!(at(&rig, "/v1/web/link").post(json!(null)).status, 404);
}

#[test]
fn another_site_cannot_act_read_or_frame_even_from_the_same_host() {
    let site = Site::start();
    let foreign = format!("http://127.0.0.1:{}", site.port);
    let rig = Rig::start(&format!(
        "{LISTEN}daemon.allowed_origins = ['{foreign}']\n{GROUP}"
    ));
    rig.write("state/groups/main/CLAUDE.md", "private");
    let mut browser = Browser::signed_in(DESK, &link(&rig));
    let cookie = cookie_of(&mut browser);
    let own = own_origin(&rig);
    browser.run(&format!("await page.goto('{foreign}')"));
    let seen = browser.run(&format!(
        "const read = await page.evaluate(async () => {{
             const options = {{ credentials: 'include' }};
             const post = {{ ...options, method: 'POST', mode: 'no-cors', body: '{{\"text\": \"hi\"}}' }};
             await fetch('{own}/web/do/message/main', post).catch(() => null);
             const frame = Object.assign(document.createElement('iframe'), {{ src: '{own}/web/' }});
             await new Promise((resolve) => {{ frame.onload = resolve; document.body.append(frame); }});
             return fetch('{own}/web/memory', options).then((answer) => answer.text(), () => 'refused');
         }});
         return [read, await page.frames()[1].getByText('Overview').count()]"
    ));
    assert_eq!(seen, json!(["refused", 0]));
    browser.run(&format!(
        "await page.goto('http://rebound.test:{}/web/'); await see('allowed_hosts')",
        rig.port
    ));

    let message = at(&rig, "/web/do/message/main").header("cookie", &cookie);
    let text = json!({"text": "hi"});
    assert_eq!(message.post(&text).status, 403);
    for origin in ["null", &foreign] {
        assert_eq!(
            message.clone().header("origin", origin).post(&text).status,
            403
        );
    }
    let message = message.header("origin", &own);
    for method in [Method::GET, Method::PUT] {
        assert_eq!(message.send(method, text.to_string()).unwrap().status, 405);
    }
    assert_eq!(rig.count("SELECT count(*) FROM inbox"), 0);
    assert_eq!(message.post(&text).status, 200);

    let page = at(&rig, "/web/").header("cookie", &cookie).get();
    let policy = page.headers["content-security-policy"].to_str().unwrap();
    assert!(policy.starts_with("default-src 'none'") && !policy.contains("unsafe"));
    std::os::unix::fs::symlink(rig.path("config.toml"), rig.path("state/groups/main/out")).unwrap();
    for path in [
        "out",
        "../../nonnaclaw.db",
        "/workspace/group/../../nonnaclaw.db",
    ] {
        let file = at(&rig, &format!("/web/file/main?path={path}"));
        assert_eq!(file.header("cookie", &cookie).get().status, 404, "{path}");
    }
}

#[test]
fn no_sandbox_reaches_the_page_even_if_it_may_reach_the_port() {
    let rig = Rig::start(&format!(
        "{LISTEN}[groups.open]\nnetwork = 'public'\n[groups.listed]\nnetwork = ['localhost:{{port}}']"
    ));
    let status_of = |group, path: &str| {
        rig.shell(
            group,
            &rig.fill(&format!("{CURL} http://localhost:{{port}}{path}; true")),
        )
    };
    assert!(["403", "000"].contains(&&*status_of("open", "/healthz")));
    assert_eq!(status_of("listed", "/healthz"), "200");
    assert_eq!(status_of("listed", "/web/sign-in"), "403");
}

#[test]
fn no_sandbox_reaches_the_page_that_the_command_serves() {
    let rig = Rig::start("[groups.listed]\nnetwork = ['localhost:{port}']");
    let (command, _) = start_command(&rig, &["--port", &rig.port.to_string()]);
    assert_eq!(Endpoint::tcp(rig.port, "/web/sign-in").get().status, 200);
    for way in ["", "--noproxy ''", "--noproxy '' --proxytunnel"] {
        let ask = format!("{CURL} {way} http://localhost:{{port}}/web/sign-in");
        assert_eq!(rig.shell("listed", &rig.fill(&ask)), "403", "{way}");
    }
    end(command);
}

#[test]
fn it_works_behind_a_tls_proxy() {
    let rig = Rig::start(&format!(
        "{LISTEN}daemon.allowed_hosts = ['nonna.test']\n{GROUP}"
    ));
    let made = Command::new("openssl")
        .args(
            "req -x509 -newkey rsa:2048 -nodes -subj /CN=nonna.test -keyout key.pem -out cert.pem"
                .split(' '),
        )
        .current_dir(rig.path(""))
        .output();
    assert!(made.unwrap().status.success());
    let refusal = rig.fails(&["web", "--url", "https://other.test"]);
    assert!(refusal.contains("allowed_hosts"), "{refusal}");
    let link = rig.ok(&["web", "--port", &rig.port.to_string()]);
    assert!(link.starts_with(&rig.fill("http://127.0.0.1:{port}/web/")));
    let mut browser = Browser::start(DESK);
    let port = browser.run(&format!(
        "return startProxy({}, {}, {})",
        rig.port,
        json!(rig.read("key.pem")),
        json!(rig.read("cert.pem"))
    ));
    browser.visit(
        rig.ok(&["web", "--url", &format!("https://nonna.test:{port}")])
            .trim(),
    );
    browser.run("await open('Chat')");
    browser.write("hello");
    let cookies =
        browser.run("await see('re: hello'); await inspect('proxied'); return context.cookies()");
    assert_eq!(cookies[0]["secure"], true);
}

fn start_command(rig: &Rig, options: &[&str]) -> (Child, String) {
    let mut command = rig
        .command(&["web"])
        .args(options)
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let mut link = String::new();
    BufReader::new(command.stdout.as_mut().unwrap())
        .read_line(&mut link)
        .unwrap();
    (command, link.trim().into())
}

fn end(mut command: Child) {
    signal(command.id().into(), Signal::INT);
    assert!(command.wait().unwrap().success());
}

#[test]
fn with_no_port_in_the_config_the_command_serves_the_page_with_or_without_a_daemon() {
    let rig = Rig::start("[groups.main]");
    let (command, link) = start_command(&rig, &[]);
    let mut browser = Browser::signed_in(DESK, &link);
    let port = url::Url::parse(&link).unwrap().port().unwrap();
    assert_eq!(
        Endpoint::tcp(port, "/web/")
            .header("host", "rebound.test")
            .get()
            .status,
        403
    );
    rig.stop();
    browser.run("await page.reload(); await see('The assistant is away'); errors.length = 0");
    rig.run();
    browser.run("await see('Latest turns')");
    end(command);
    assert!(std::net::TcpStream::connect(("127.0.0.1", port)).is_err());

    rig.stop();
    let (command, link) = start_command(&rig, &[]);
    browser.visit(&link);
    browser.run("await open('Chat')");
    browser.write("hello");
    browser.run("await see('re: hello')");
    end(command);
    assert!(rig.fails(&["status"]).contains("no daemon"));
}
