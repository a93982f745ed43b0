//! The web proxy, against a site on loopback.

use std::{
    io::{BufRead, BufReader, Read, Write},
    net::TcpListener,
    os::unix::net::UnixStream,
    sync::{Arc, Mutex},
    thread,
};

use crate::harness::*;

/// Prints only the status.
pub const CURL: &str = "curl -s -o /dev/null -w '%{http_code}'";

/// Answers each request with its own head.
pub struct Site {
    pub port: u16,
    heads: Arc<Mutex<Vec<String>>>,
}

impl Site {
    pub fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let heads = Arc::<Mutex<Vec<_>>>::default();
        let port = listener.local_addr().unwrap().port();
        let seen = heads.clone();
        let answer = move |mut stream: std::net::TcpStream| {
            let head = BufReader::new(&stream)
                .lines()
                .map_while(Result::ok)
                .take_while(|line| !line.is_empty())
                .collect::<Vec<_>>()
                .join("\n");
            let _ = write!(
                stream,
                "HTTP/1.1 200 OK\r\ncontent-length: {}\r\nconnection: close\r\n\r\n{head}",
                head.len()
            );
            seen.lock().unwrap().push(head);
        };
        thread::spawn(move || listener.incoming().flatten().take(100).for_each(answer));
        Self { port, heads }
    }
}

/// Sends a request head to the group's socket, and returns the status and the connection.
fn request(rig: &Rig, line: &str) -> (u16, UnixStream) {
    let mut stream = UnixStream::connect(rig.path("state/run/groups/a/gateway.sock")).unwrap();
    write!(
        stream,
        "{line} HTTP/1.1\r\nhost: another.example.test\r\n\r\n"
    )
    .unwrap();
    let mut head = Vec::new();
    while !head.ends_with(b"\r\n\r\n") {
        head.push(0);
        stream
            .read_exact(head.last_chunk_mut::<1>().unwrap())
            .unwrap();
    }
    (
        str::from_utf8(&head[9..12]).unwrap().parse().unwrap(),
        stream,
    )
}

#[test]
fn loopback_is_refused_in_any_spelling_unless_its_host_and_port_are_listed() {
    let site = Site::start();
    let other = Site::start();
    let rig = Rig::start("[groups.a]");
    for network in [
        "'none'".into(),
        "'public'".into(),
        "['*', 'localhost', '127.0.0.1']".into(),
        format!("['127.0.0.1:{}']", other.port),
    ] {
        rig.reconfigure(&format!("[groups.a]\nnetwork = {network}"));
        for host in [
            "127.0.0.1",
            "localhost",
            "LOCALHOST.",
            "2130706433",
            "0x7f.1",
            "127.1",
            "[::ffff:127.0.0.1]",
        ] {
            assert_eq!(
                request(&rig, &format!("GET http://{host}:{}/", site.port)).0,
                403,
                "{network} {host}"
            );
            assert_eq!(
                request(&rig, &format!("CONNECT {host}:{}", site.port)).0,
                403,
                "{network} {host}"
            );
        }
    }
    assert!(site.heads.lock().unwrap().is_empty());
    let refused = rig.audit("refusal");
    let hosts = ["127.0.0.1", "localhost", "[::ffff:7f00:1]"];
    assert_eq!(refused.len(), hosts.len());
    for (entry, host) in refused.iter().zip(hosts) {
        assert_eq!(entry["subject"], format!("{host}:{}", site.port));
    }
}

#[test]
fn a_listed_host_is_reached_by_the_usual_tools_and_each_destination_is_audited() {
    let site = Site::start();
    let rig = Rig::start(&format!(
        "[groups.a]\nnetwork = ['localhost:{}']",
        site.port
    ));
    let url = format!("http://localhost:{}/page?q=1", site.port);
    let head = rig
        .shell(
            "a",
            &format!("curl -s --noproxy '' -H 'Host: another.example.test' -U user:password {url}"),
        )
        .to_lowercase();
    assert!(
        head.starts_with("get /page?q=1 http/1.1")
            && head.contains(&format!("host: localhost:{}", site.port)),
        "{head}"
    );
    assert!(
        !head.contains("proxy-") && !head.contains("another"),
        "{head}"
    );
    assert_eq!(
        rig.shell("a", &format!("{CURL} --noproxy '' --proxytunnel {url}")),
        "200"
    );
    assert_eq!(
        rig.shell(
            "a",
            &format!("python3 -c 'import urllib.request as r; print(r.urlopen(\"{url}\").status)'")
        ),
        "200"
    );
    rig.shell(
        "a",
        &format!("git ls-remote http://localhost:{}/repo.git", site.port),
    );
    assert!(
        site.heads
            .lock()
            .unwrap()
            .iter()
            .any(|head| head.starts_with("GET /repo.git/info/refs"))
    );
    let audited = rig.audit("web");
    assert_eq!(audited.len(), 1);
    assert_eq!(audited[0]["subject"], format!("localhost:{}", site.port));

    rig.stop();
    rig.run();
    assert_eq!(rig.audit("web")[1]["detail"], "3 more");
}

#[test]
fn an_open_tunnel_ends_when_its_host_is_revoked() {
    let site = Site::start();
    let rig = Rig::start(&format!(
        "[groups.a]\nnetwork = ['127.0.0.1:{}']",
        site.port
    ));
    let (status, mut tunnel) = request(&rig, &format!("CONNECT 127.0.0.1:{}", site.port));
    rig.reconfigure("[groups.a]\nnetwork = 'public'");
    tunnel
        .set_read_timeout(Some(std::time::Duration::from_secs(60)))
        .unwrap();
    assert_eq!((status, tunnel.read(&mut [0]).unwrap()), (200, 0));
}
