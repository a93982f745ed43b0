//! HTTP: each group's own socket, and the optional TCP port.

pub mod mcp;
mod model;
mod outside;
mod web;

use std::{
    collections::HashMap,
    convert::Infallible,
    io,
    sync::{Arc, Mutex},
    time::Duration,
};

use hyper::{
    Method, StatusCode,
    body::Incoming,
    header::{CONNECTION, UPGRADE},
    server::conn::http1,
    service::service_fn,
};
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::{
    net::TcpListener,
    sync::{OwnedSemaphorePermit, Semaphore},
    task::JoinSet,
};
use tokio_util::{net::Listener, task::AbortOnDropHandle};

use crate::{
    domain::{audit::AuditKind, names::Name, owner::Owner, sync::lock},
    http::{
        body,
        body::{Response, plain},
    },
    mcp::Supervision,
    platform::socket,
    tools::{Caller, Dispatcher},
    wire::paths,
};

type Request = hyper::Request<Incoming>;

/// Held for as long as a connection is open, even after an upgrade.
type Seat = Arc<OwnedSemaphorePermit>;

/// Further connections wait in the kernel's queue.
const CONNECTIONS_PER_GROUP: usize = 256;
const CONNECTIONS_OUTSIDE: usize = 1024;

pub struct Gateway {
    pub dispatcher: Arc<Dispatcher>,
    with: Supervision,
    quotas: Mutex<HashMap<Name, Arc<Quota>>>,
    sessions: mcp::Sessions,
    /// By the model's address.
    clients: Mutex<HashMap<url::Url, reqwest::Client>>,
}

/// What one group may hold of the daemon at a time.
struct Quota {
    body_bytes: Arc<Semaphore>,
    /// Answers that the client has not read yet.
    answer_bytes: Arc<Semaphore>,
    model_calls: Arc<Semaphore>,
}

/// A listener, with all its connections, until this is dropped.
pub type Door = AbortOnDropHandle<()>;

impl Gateway {
    pub fn new(dispatcher: Arc<Dispatcher>, with: Supervision) -> Arc<Self> {
        Arc::new(Self {
            dispatcher,
            with,
            quotas: Mutex::default(),
            sessions: Default::default(),
            clients: Mutex::default(),
        })
    }

    fn quota(&self, group: &Name) -> Arc<Quota> {
        let new = || {
            Arc::new(Quota {
                body_bytes: Semaphore::new(2 * body::MAX_BODY).into(),
                answer_bytes: Semaphore::new(3 * body::MAX_BODY).into(),
                model_calls: Semaphore::new(8).into(),
            })
        };
        lock(&self.quotas)
            .entry(group.clone())
            .or_insert_with(new)
            .clone()
    }

    /// Opens a group's socket. Whoever connects to it is that group.
    pub fn open_socket(self: &Arc<Self>, group: &Name) -> io::Result<Door> {
        let folder = self.with.state_dir.socket_dir(&Owner::Group(group.clone()));
        crate::platform::files::private_dir(&folder)?;
        let listener = socket::listen(&folder.join(paths::SOCKET), 0o600)?;
        let (gateway, group) = (self.clone(), group.clone());
        Ok(serve(
            listener,
            CONNECTIONS_PER_GROUP,
            None,
            move |request, seat| gateway.clone().inside(group.clone(), request, seat),
        ))
    }

    pub fn open_port(self: &Arc<Self>, listener: TcpListener) -> Door {
        // Its connections inherit this.
        let _ = rustix::net::sockopt::set_tcp_nodelay(&listener, true);
        let gateway = self.clone();
        serve(
            listener,
            CONNECTIONS_OUTSIDE,
            Some(Duration::from_secs(120)),
            move |request, _| gateway.clone().outside(request),
        )
    }

    async fn inside(self: Arc<Self>, group: Name, mut request: Request, seat: Seat) -> Response {
        // A client that ignores NO_PROXY asks the proxy for the gateway itself.
        if request.method() == Method::CONNECT
            || request
                .uri()
                .authority()
                .is_some_and(|to| to != paths::GATEWAY)
        {
            return Box::pin(self.proxy_web(group, request, seat)).await;
        }
        let path = request.uri().path().to_owned();
        if let Some(path) = path.strip_prefix("/model/") {
            return Box::pin(self.proxy_model(&group, path, request)).await;
        }
        if let Some(give) = path
            .strip_prefix("/link/")
            .and_then(|link| self.dispatcher.groups.claim_link(&group, link))
        {
            let upgrade = hyper::upgrade::on(&mut request);
            tokio::spawn(async move {
                upgrade
                    .await
                    .map(|stream| give.send(Box::new(TokioIo::new(stream))).is_ok())
            });
            return body::with_headers(
                plain(StatusCode::SWITCHING_PROTOCOLS, ""),
                [(CONNECTION, "upgrade"), (UPGRADE, "nonnaclaw")],
            );
        }
        match mcp::route(&path) {
            Some((named, scope)) if named == &*group => {
                self.serve_mcp(
                    Caller {
                        group,
                        inside: true,
                        scope,
                    },
                    request,
                )
                .await
            }
            Some(_) => {
                self.dispatcher.store.audit(
                    &group,
                    AuditKind::Refusal,
                    &path,
                    "not this group's path",
                );
                plain(
                    StatusCode::FORBIDDEN,
                    "this socket serves only its own group",
                )
            }
            None => plain(StatusCode::NOT_FOUND, "not found"),
        }
    }
}

/// `idle` is how long a connection may go without a whole request head.
fn serve<L, F>(
    mut listener: L,
    seats: usize,
    idle: Option<Duration>,
    handle: impl Fn(Request, Seat) -> F + Clone + Send + 'static,
) -> Door
where
    L: Listener<Io: Unpin + Send + 'static, Addr: Send> + Send + 'static,
    F: Future<Output = Response> + Send + 'static,
{
    AbortOnDropHandle::new(tokio::spawn(async move {
        let (seats, mut connections) = (Arc::new(Semaphore::new(seats)), JoinSet::new());
        while let Ok(seat) = seats.clone().acquire_owned().await {
            let Ok((stream, _)) = listener.accept().await else {
                // Out of descriptors, most likely; that passes.
                tokio::time::sleep(Duration::from_millis(100)).await;
                continue;
            };
            while connections.try_join_next().is_some() {}
            let (handle, seat) = (handle.clone(), Arc::new(seat));
            let service = service_fn(move |request| {
                futures::FutureExt::map(handle(request, seat.clone()), Ok::<_, Infallible>)
            });
            let mut builder = http1::Builder::new();
            builder
                .timer(TokioTimer::new())
                .header_read_timeout(idle)
                .max_buf_size(256 << 10)
                .auto_date_header(false);
            connections.spawn(
                builder
                    .serve_connection(TokioIo::new(stream), service)
                    .with_upgrades(),
            );
        }
    }))
}
