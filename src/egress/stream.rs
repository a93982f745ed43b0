//! Connections to the outside, with or without TLS.

use std::{
    error::Error,
    io,
    net::SocketAddr,
    sync::{Arc, LazyLock},
    time::Duration,
};

use futures::{
    FutureExt, TryFutureExt,
    future::{BoxFuture, select_ok},
};
use hyper::{
    body::Body,
    client::conn::http1::{SendRequest, handshake},
    upgrade::OnUpgrade,
};
use hyper_util::rt::TokioIo;
use rustls_platform_verifier::ConfigVerifierExt;
use tokio::{
    io::{AsyncRead, AsyncWrite, copy_bidirectional_with_sizes},
    net::TcpStream,
    time::sleep,
};
use tokio_rustls::{
    TlsConnector,
    rustls::{self, ClientConfig, pki_types::ServerName},
};
use tokio_util::io::InspectReader;

use super::relayed::Relayed;

const TUNNEL_BUFFER: usize = 64 << 10;

/// A name's addresses are tried this long after each other, and the first to answer wins. So a dead
/// IPv6 route costs a moment, and not the whole timeout.
const ATTEMPT_INTERVAL: Duration = Duration::from_millis(250);
const MAX_ATTEMPTS: u32 = 16;

pub trait Duplex: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Duplex for T {}

pub type Stream = Box<dyn Duplex>;

pub struct HttpConnection<B> {
    pub sender: SendRequest<B>,
    /// This has to run until the connection ends or is upgraded.
    pub driver: BoxFuture<'static, ()>,
}

pub async fn connect_to_first(addresses: Vec<SocketAddr>) -> io::Result<Stream> {
    if addresses.is_empty() {
        return Err(io::ErrorKind::NotFound.into());
    }
    let attempts = (0..MAX_ATTEMPTS).zip(addresses).map(|(index, address)| {
        Box::pin(async move {
            if index > 0 {
                sleep(ATTEMPT_INTERVAL * index).await;
            }
            TcpStream::connect(address).await
        })
    });
    let (stream, _) = select_ok(attempts).await?;
    stream.set_nodelay(true)?;
    let relayed = Relayed::note(&stream)?;
    // The reader inspects nothing. Its closure owns `relayed`, so that lives as long as the stream.
    Ok(Box::new(InspectReader::new(stream, move |_| {
        let _owned = &relayed;
    })))
}

/// `host` is written as in a URL.
pub async fn start_tls(stream: Stream, host: &str) -> anyhow::Result<Stream> {
    // Certificates take time and memory to load, and few clients need this.
    static CONFIG: LazyLock<Result<Arc<ClientConfig>, rustls::Error>> =
        LazyLock::new(|| ClientConfig::with_platform_verifier().map(Arc::new));
    let name = ServerName::try_from(host.trim_matches(['[', ']']).to_owned())?;
    let connector = TlsConnector::from(CONFIG.clone()?);
    Ok(Box::new(connector.connect(name, stream).await?))
}

/// The futures are boxed, since the compiler cannot otherwise prove that they are `Send`.
pub fn start_http<B>(stream: Stream) -> BoxFuture<'static, hyper::Result<HttpConnection<B>>>
where
    B: Body<Data: Send, Error: Error + Send + Sync> + Send + 'static,
{
    let starting = handshake(TokioIo::new(stream)).map_ok(|(sender, connection)| HttpConnection {
        sender,
        driver: connection.with_upgrades().map(drop).boxed(),
    });
    starting.boxed()
}

/// Copies between a client and a server, until both have closed their side or one breaks.
pub async fn join(client: OnUpgrade, mut server: impl Duplex) {
    if let Ok(client) = client.await {
        let mut client = TokioIo::new(client);
        let size = TUNNEL_BUFFER;
        let _ = copy_bidirectional_with_sizes(&mut client, &mut server, size, size).await;
    }
}
