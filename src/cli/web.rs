//! `nonnaclaw web`

use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};

use anyhow::{Context, Result, ensure};
use serde_json::json;
use tokio::{
    net::TcpListener,
    signal::unix::{SignalKind, signal},
};
use url::Url;

use super::{browser::open_browser, global::Global, output, own_daemon::with_daemon};
use crate::{
    api::{client::Client, page_types::SignOut},
    http::credentials::is_allowed_host,
    web,
};

#[derive(clap::Args)]
pub struct Args {
    /// The address at which the browser reaches `daemon.listen`, such as that of a TLS proxy
    #[arg(long, value_name = "URL")]
    url: Option<Url>,
    /// Serve on this port of loopback, in place of `daemon.listen` or of any free port
    #[arg(long, conflicts_with = "url")]
    port: Option<u16>,
    /// Sign every browser out, and withdraw every link
    #[arg(long, conflicts_with_all = ["url", "port"])]
    sign_out: bool,
}

pub async fn run(args: Args, global: &Global) -> Result<()> {
    if args.sign_out {
        let client = global.web_access().await?;
        client.sign_out(&SignOut { secret: None }).await?;
        output::note("Every browser is signed out.");
        return Ok(());
    }
    with_daemon(global, async |client| offer(client, args, global).await).await
}

async fn offer(client: Client, args: Args, global: &Global) -> Result<()> {
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    let link = client.web_link().await?;
    ensure!(
        link.listen.is_some() || args.url.is_none(),
        "--url needs `daemon.listen`; set that, and have the proxy forward to it"
    );
    if let Some(url) = &args.url {
        let host = url.authority();
        let is_allowed = host
            .parse()
            .is_ok_and(|host| is_allowed_host(&host, &link.allowed_hosts));
        ensure!(
            is_allowed,
            "the daemon would refuse {url}; add its host to `daemon.allowed_hosts`"
        );
    }
    let is_own_daemon = client.status().await?.pid == std::process::id();
    let is_wanted = |address: &SocketAddr| args.port.is_none_or(|port| port == address.port());
    let mut server = None;
    let address = match link.listen.filter(is_wanted) {
        Some(address) => address,
        None => {
            let port = args.port.unwrap_or(0);
            let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await;
            let listener = listener.with_context(|| format!("cannot listen on the port {port}"))?;
            let address = listener.local_addr()?;
            server = Some(web::serve(listener, client)?);
            address
        }
    };
    let site = args.url.map_or_else(|| url_of(address), Ok)?;
    let url = web::sign_in_link(&site, &link.code)?;
    if global.json {
        output::json(&json!({"url": url}))?;
    } else {
        output::line(url.as_str())?;
        output::note("This link signs one browser in. It works once, within 10 minutes.");
        open_browser(&url);
    }
    if server.is_some() || is_own_daemon {
        output::note("The page is served until you press Ctrl-C.");
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    }
    Ok(())
}

fn url_of(mut address: SocketAddr) -> Result<Url> {
    if address.ip().is_unspecified() {
        address.set_ip(match address {
            SocketAddr::V4(_) => Ipv4Addr::LOCALHOST.into(),
            SocketAddr::V6(_) => Ipv6Addr::LOCALHOST.into(),
        });
    }
    Ok(format!("http://{address}").parse()?)
}
