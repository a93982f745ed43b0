//! Clients that run inside a sandbox, and for comparison outside it. Each returns a median time.

use std::{
    fs,
    path::Path,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use http_body_util::BodyExt;
use hyper::Request;
use hyper_util::rt::TokioIo;
use nonnaclaw::wire::paths;
use notify::Watcher;
use serde_json::json;

use crate::{
    client::{
        Echo,
        http::{Sender, dial, handshake},
        runtime,
    },
    harness::Rig,
    report::typical,
    servers::upstream::{EVENT, block},
    setup::{own_path, prose},
};

#[derive(clap::Subcommand)]
pub enum Probe {
    /// Rounds of echo calls by file, so many at once.
    Files { at_once: usize, bytes: usize },
    /// A request of so many bytes, for a stream of so many events.
    Stream {
        route: Route,
        server: String,
        bytes: usize,
        events: usize,
    },
    Download {
        route: Route,
        server: String,
        blocks: usize,
    },
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Route {
    Direct,
    Proxy,
    /// By CONNECT, as HTTPS goes.
    Tunnel,
}

/// Gives the group `main` a copy of this program.
pub fn install(rig: &Rig) {
    assert_eq!(rig.shell("main", "echo up"), "up");
    fs::copy(own_path(), rig.path("state/groups/main/bench")).unwrap();
}

/// Has the agent of `main` run a probe.
pub fn inside(rig: &Rig, args: &str) -> f64 {
    let printed = rig.shell(
        "main",
        &format!("./bench {} probe {args}", crate::sized("", "--quick")),
    );
    printed
        .parse()
        .unwrap_or_else(|_| panic!("probe {args}: {printed}"))
}

impl Probe {
    pub fn run(&self) -> f64 {
        let runtime = runtime();
        let fetch = |route, server: &str, request: Request<String>, piece: &[u8], count| {
            let mut sender = runtime.block_on(connect(route, server)).unwrap();
            typical(101, || {
                runtime
                    .block_on(fetch(&mut sender, request.clone(), piece, count))
                    .unwrap()
            })
        };
        match *self {
            Self::Files { at_once, bytes } => files(at_once, bytes),
            Self::Stream {
                route,
                ref server,
                bytes,
                events,
            } => {
                let messages = vec![json!({"role": "user", "content": prose(1000)}); bytes / 1000];
                let body = json!({"model": "scripted", "stream": true, "max_tokens": events, "messages": messages});
                let path = if route == Route::Direct {
                    "/v1/messages"
                } else {
                    "/model/v1/messages"
                };
                fetch(
                    route,
                    server,
                    Request::post(path)
                        .header("host", server)
                        .body(body.to_string())
                        .unwrap(),
                    EVENT,
                    events,
                )
            }
            Self::Download {
                route,
                ref server,
                blocks,
            } => {
                let uri = if route == Route::Proxy {
                    format!("http://{server}/{blocks}")
                } else {
                    format!("/{blocks}")
                };
                fetch(
                    route,
                    server,
                    Request::get(uri)
                        .header("host", server)
                        .body(String::new())
                        .unwrap(),
                    &block(),
                    blocks,
                )
            }
        }
    }
}

async fn connect(route: Route, server: &str) -> Result<Sender> {
    let mut sender = dial(if route == Route::Direct {
        server
    } else {
        paths::GATEWAY
    })
    .await?;
    if route != Route::Tunnel {
        return Ok(sender);
    }
    let response = sender
        .send_request(
            Request::connect(server)
                .header("host", server)
                .body("".into())?,
        )
        .await?;
    handshake(TokioIo::new(hyper::upgrade::on(response).await?)).await
}

/// The time to the end of a body, which must be `count` times `piece`.
async fn fetch(
    sender: &mut Sender,
    request: Request<String>,
    piece: &[u8],
    count: usize,
) -> Result<f64> {
    sender.ready().await?;
    let began = Instant::now();
    let mut read = 0;
    let mut response = sender.send_request(request.map(Into::into)).await?;
    ensure!(
        response.status() == 200,
        "refused with {}",
        response.status()
    );
    while let Some(frame) = response.frame().await {
        let mut data = frame?.into_data().unwrap_or_default();
        while !data.is_empty() {
            let expected = &piece[read % piece.len()..];
            let part = data.split_to(data.len().min(expected.len()));
            ensure!(
                expected.starts_with(&part),
                "the body differs after byte {read}"
            );
            read += part.len();
        }
    }
    ensure!(
        read == count * piece.len(),
        "the body ends after {read} bytes"
    );
    Ok(began.elapsed().as_secs_f64())
}

fn files(at_once: usize, bytes: usize) -> f64 {
    let echo = Echo::new("site__echo", "acme", bytes);
    let folder = Path::new(paths::IPC);
    let request = format!(
        r#"{{"tool":"site__echo","arguments":{}}}"#,
        echo.arguments()
    );
    let (wake, woken) = std::sync::mpsc::channel();
    let mut watcher = notify::recommended_watcher(wake).unwrap();
    watcher
        .watch(&folder.join("results"), notify::RecursiveMode::NonRecursive)
        .unwrap();
    let path = |kind: &str, number: usize| folder.join(format!("{kind}/{number}.json"));
    typical(201, || {
        let began = Instant::now();
        for number in 0..at_once {
            fs::write(folder.join("draft"), &request).unwrap();
            fs::rename(folder.join("draft"), path("requests", number)).unwrap();
        }
        for result in (0..at_once).map(|number| path("results", number)) {
            while !result.exists() {
                woken
                    .recv_timeout(Duration::from_secs(30))
                    .unwrap()
                    .unwrap();
            }
        }
        let seconds = began.elapsed().as_secs_f64();
        for result in (0..at_once).map(|number| path("results", number)) {
            let text = fs::read_to_string(&result).unwrap();
            echo.check(
                &serde_json::from_str(&text)
                    .unwrap_or_else(|_| panic!("a wrong result: {text:.300}")),
            )
            .unwrap();
            fs::remove_file(result).unwrap();
        }
        woken.try_iter().for_each(drop);
        seconds
    })
}
