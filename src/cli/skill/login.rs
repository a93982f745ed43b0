//! `nonnaclaw skill login` and `nonnaclaw skill logout`.

use std::{future, net::Ipv4Addr, time::Duration};

use anyhow::{Context, Result, bail};
use axum::{
    Router,
    http::{StatusCode, Uri},
};
use tokio::{
    io::{AsyncBufReadExt, BufReader, stdin},
    net::TcpListener,
    sync::mpsc,
    time::sleep,
};
use url::Url;

use crate::{
    api::{
        client::Client,
        routes::login::LoginApi,
        types::{BeginLogin, FinishLogin, LoginTarget},
    },
    cli::{browser::open_browser, global::Global, output},
    domain::{names::Name, text::one_line},
    http::{
        client::query_value,
        server::{self, Limits, ListenerHandle},
    },
};

/// A client that is registered by hand often needs a redirect address that never changes.
const DEFAULT_PORT: u16 = 19701;

const LOGIN_TIMEOUT: Duration = Duration::from_mins(15);

const LISTENER_LIMITS: Limits = Limits {
    connections: 16,
    idle: Some(Duration::from_secs(10)),
};

const OTHER_REDIRECT: &str = "That is not the address at which this login ended.";

#[derive(clap::Args)]
pub struct Target {
    /// A skill with a `url`
    name: Name,
    /// A scope with a login of its own
    #[arg(long)]
    scope: Option<Name>,
}

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    target: Target,
    /// The port of the redirect, http://127.0.0.1:PORT/callback [default: 19701, or any free one]
    #[arg(long)]
    port: Option<u16>,
}

impl From<Target> for LoginTarget {
    fn from(target: Target) -> Self {
        Self {
            skill: target.name,
            scope: target.scope,
        }
    }
}

pub async fn log_in(args: Args, global: &Global) -> Result<()> {
    let target = LoginTarget::from(args.target);
    let id = target.bridge_id();
    let failed = || format!("cannot log in to `{id}`");
    let client = client(global).await?;
    let listener = listen(args.port).await?;
    let redirect_uri: Url = format!("http://{}/callback", listener.local_addr()?).parse()?;
    let request = BeginLogin {
        target: target.clone(),
        redirect_uri: redirect_uri.clone(),
    };
    let link = client.begin_login(&request).await.with_context(failed)?;
    let expected = ExpectedRedirect {
        state: query_value(&link.url, "state").context("the link has no `state`")?,
        base: redirect_uri,
    };

    if !link.scopes.is_empty() {
        let scopes = one_line(&link.scopes.join(" "));
        output::note(&format!("The login asks for these scopes: {scopes}"));
    }
    output::note(&format!("Open this link to log in to `{id}`:"));
    output::line(link.url.as_str())?;
    output::note(
        "A browser on another machine ends at a page that does not load. Paste its address here.",
    );
    let (sender, mut redirects) = mpsc::channel(1);
    let _listener = serve_redirects(listener, expected.clone(), sender);
    open_browser(&link.url);
    let redirect = tokio::select! {
        Some(redirect) = redirects.recv() => redirect,
        redirect = read_pasted_redirect(&expected) => redirect,
        () = sleep(LOGIN_TIMEOUT) => bail!("no redirect came in time; run the command again"),
    };

    let request = FinishLogin { target, redirect };
    client.finish_login(&request).await.with_context(failed)?;
    output::note(&format!("Logged in to `{id}`."));
    Ok(())
}

pub async fn log_out(target: Target, global: &Global) -> Result<()> {
    let target = LoginTarget::from(target);
    let id = target.bridge_id();
    let logout = client(global).await?.log_out(&target).await?;
    if logout.had_login {
        output::note(&format!("Logged out of `{id}`."));
    } else {
        output::note(&format!("`{id}` has no login."));
    }
    if let Some(reason) = logout.not_revoked {
        output::note(&format!(
            "warning: the tokens are removed, but not revoked ({reason}); end the access in your \
             account's settings"
        ));
    }
    Ok(())
}

async fn client(global: &Global) -> Result<Client> {
    Ok(global.find_daemon().await?.unwrap_or_else(|| {
        let api = LoginApi::new(global.source_with_secrets(), global.state_dir(), None);
        Client::local(api.routes())
    }))
}

async fn listen(port: Option<u16>) -> Result<TcpListener> {
    let bind = |port: u16| TcpListener::bind((Ipv4Addr::LOCALHOST, port));
    let listener = match bind(port.unwrap_or(DEFAULT_PORT)).await {
        Err(_) if port.is_none() => bind(0).await,
        outcome => outcome,
    };
    listener.context("cannot listen for the redirect; choose another --port")
}

/// Any program or web page on this machine can reach the listener, but none knows the `state`.
#[derive(Clone)]
struct ExpectedRedirect {
    base: Url,
    state: String,
}

impl ExpectedRedirect {
    /// `text` is a whole address, or one with its start left out.
    fn parse(&self, text: &str) -> Option<Url> {
        let (_, query) = text.trim().split_once('?')?;
        let url = self.base.join(&format!("?{query}")).ok()?;
        (query_value(&url, "state")? == self.state).then_some(url)
    }
}

fn serve_redirects(
    listener: TcpListener,
    expected: ExpectedRedirect,
    redirects: mpsc::Sender<Url>,
) -> ListenerHandle {
    let answer = move |uri: Uri| {
        future::ready(match expected.parse(&uri.to_string()) {
            Some(redirect) => {
                let _ = redirects.try_send(redirect);
                (StatusCode::OK, "Close this page, and see the terminal.")
            }
            None => (StatusCode::BAD_REQUEST, OTHER_REDIRECT),
        })
    };
    let router: Router = Router::new().fallback(answer);
    server::serve(listener, LISTENER_LIMITS, move |request, _permit| {
        server::route(&router, request)
    })
}

/// When the input ends, this waits for ever, because the redirect may still reach the listener.
async fn read_pasted_redirect(expected: &ExpectedRedirect) -> Url {
    let mut lines = BufReader::new(stdin()).lines();
    while let Ok(Some(line)) = lines.next_line().await {
        match expected.parse(&line) {
            Some(redirect) => return redirect,
            None if line.trim().is_empty() => {}
            None => output::note(&format!("{OTHER_REDIRECT} Paste the whole address.")),
        }
    }
    future::pending().await
}
