//! Serves HTTP on a listener, with a bound on its connections.

use std::{convert::Infallible, io, sync::Arc, time::Duration};

use axum::Router;
use futures::{FutureExt, TryStreamExt};
use hyper::{
    body::Incoming,
    server::conn::http1,
    service::{Service, service_fn},
};
use hyper_util::{
    rt::{TokioIo, TokioTimer},
    service::TowerToHyperService,
};
use tokio::{
    io::{AsyncRead, AsyncWrite},
    sync::{OwnedSemaphorePermit, Semaphore},
    task::JoinSet,
};
use tokio_util::{net::Listener, task::AbortOnDropHandle};

use super::response::{Response, streamed};

const MAX_BUFFER: usize = 256 << 10;

/// An accept fails mostly when the process is out of descriptors, and that passes.
const ACCEPT_RETRY_PAUSE: Duration = Duration::from_millis(100);

pub type Request = hyper::Request<Incoming>;

/// A connection's place under its listener's limit. Whoever upgrades the connection can keep it.
pub type ConnectionPermit = Arc<OwnedSemaphorePermit>;

/// A listener is served, with all its connections, until this is dropped.
pub type ListenerHandle = AbortOnDropHandle<()>;

#[derive(Clone, Copy)]
pub struct Limits {
    /// Further connections wait in the kernel's queue.
    pub connections: usize,
    /// How long a connection may go without sending a whole request head.
    pub idle: Option<Duration>,
}

pub fn serve<L, H, F>(listener: L, limits: Limits, handle: H) -> ListenerHandle
where
    L: Listener<Io: Unpin + Send + 'static, Addr: Send> + Send + 'static,
    H: Fn(Request, ConnectionPermit) -> F + Clone + Send + 'static,
    F: Future<Output = Response> + Send + 'static,
{
    serve_by_client(listener, limits, move |request, permit, _| {
        handle(request, permit)
    })
}

/// As [`serve`], for a handler that needs the client's address.
pub fn serve_by_client<L, H, F>(mut listener: L, limits: Limits, handle: H) -> ListenerHandle
where
    L: Listener<Io: Unpin + Send + 'static, Addr: Send> + Send + 'static,
    H: Fn(Request, ConnectionPermit, &L::Addr) -> F + Clone + Send + 'static,
    F: Future<Output = Response> + Send + 'static,
{
    AbortOnDropHandle::new(tokio::spawn(async move {
        let permits = Arc::new(Semaphore::new(limits.connections));
        let mut connections = JoinSet::new();
        while let Ok(permit) = permits.clone().acquire_owned().await {
            let Ok((stream, client)) = listener.accept().await else {
                tokio::time::sleep(ACCEPT_RETRY_PAUSE).await;
                continue;
            };
            while connections.try_join_next().is_some() {}
            let handle = handle.clone();
            let permit = Arc::new(permit);
            connections.spawn(serve_connection(stream, limits.idle, move |request| {
                handle(request, permit.clone(), &client)
            }));
        }
    }))
}

/// Serves one connection until it closes or is upgraded.
pub async fn serve_connection<F>(
    stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
    idle: Option<Duration>,
    handle: impl Fn(Request) -> F + Send + 'static,
) where
    F: Future<Output = Response> + Send + 'static,
{
    let service = service_fn(move |request| handle(request).map(Ok::<_, Infallible>));
    let mut builder = http1::Builder::new();
    builder
        .timer(TokioTimer::new())
        .header_read_timeout(idle)
        .max_buf_size(MAX_BUFFER)
        .auto_date_header(false);
    // A connection that breaks is the client's concern.
    let _ = builder
        .serve_connection(TokioIo::new(stream), service)
        .with_upgrades()
        .await;
}

/// Has an axum router answer a request.
pub fn route(router: &Router, request: Request) -> impl Future<Output = Response> + Send + use<> {
    let responding = TowerToHyperService::new(router.clone()).call(request);
    responding.map(|Ok(response)| {
        response.map(|body| streamed(body.into_data_stream().map_err(io::Error::other)))
    })
}
