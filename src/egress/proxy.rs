//! The proxy on a sandbox's socket. It carries connections for as long as `network` allows them.

use std::time::Duration;

use futures::future::BoxFuture;
use hyper::{StatusCode, upgrade};
use hyper_util::client::proxy::matcher::Matcher;
use tokio::time::timeout;

use super::{
    client::Client,
    connect::{ConnectError, Connection, connect},
    destination::{Destination, Protocol, read_host},
    hint, plain_http, ports,
    stream::join,
    trail::Trail,
    upstream::UpstreamProxy,
};
use crate::{
    domain::{audit::AuditKind, hints::Hints, redact, tasks::Tasks},
    http::{
        response::{HttpError, Response, plain, switching_protocols},
        server::{ConnectionPermit, Request},
    },
    policy::address::{HostAccess, Network},
    store::Store,
    wire::network::{CLOSED_PORT_PATH, PORTS_PATH},
};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(20);

pub struct EgressProxy {
    pub hints: Hints,
    trail: Trail,
    /// The daemon's own proxy variables. Only skills follow them.
    proxy_variables: Matcher,
    tasks: Tasks,
}

impl EgressProxy {
    /// There is no store in a command that runs a skill by itself.
    pub fn new(store: Option<Store>, hints: Hints, tasks: Tasks) -> Self {
        let writer = move |group: &str, kind, subject: &str, detail: &str| {
            if let Some(store) = &store {
                store.audit(group, kind, subject, detail);
            }
        };
        Self {
            hints,
            trail: Trail::new(writer, tasks.clone()),
            proxy_variables: Matcher::from_env(),
            tasks,
        }
    }

    pub async fn serve(
        &self,
        client: &Client,
        mut request: Request,
        permit: ConnectionPermit,
    ) -> Response {
        let uri = request.uri().clone();
        let own_path = if uri.host().is_none() { uri.path() } else { "" };
        if own_path == PORTS_PATH {
            let updates = ports::send_updates(client.clone(), upgrade::on(&mut request));
            self.tasks.spawn_until_shutdown(async move {
                let _ = updates.await;
                drop(permit);
            });
            return switching_protocols();
        }
        let outcome = match own_path.strip_prefix(CLOSED_PORT_PATH) {
            Some(name) => self.note_closed_port(client, name),
            None => self.forward(client, request, permit).await,
        };
        outcome.unwrap_or_else(|error| error.to_response())
    }

    fn note_closed_port(&self, client: &Client, name: &str) -> Result<Response, HttpError> {
        let host = read_host(name)?;
        let detail = "it seems to have tried a port that `network` does not name";
        self.trail.record(
            client.owner(),
            AuditKind::Refusal,
            &host.to_string(),
            detail,
        );
        if let Client::Skill(container) = client {
            let hint = hint::closed_port(container, &host);
            self.hints.add(&container.skill, redact::text(&hint).into());
        }
        Ok(plain(StatusCode::OK, ""))
    }

    async fn forward(
        &self,
        client: &Client,
        mut request: Request,
        permit: ConnectionPermit,
    ) -> Result<Response, HttpError> {
        let destination = Destination::of(&request)?;
        let record = |kind, detail: &str| {
            let subject = destination.to_string();
            self.trail.record(client.owner(), kind, &subject, detail);
        };
        let record_failure = |error: &HttpError| match error.status {
            StatusCode::FORBIDDEN => record(AuditKind::Refusal, &error.message),
            _ => record(AuditKind::Error, &error.message),
        };
        let network = client.network();
        let access = network.access(&destination.host, destination.port);
        // This comes first, since a caller that hangs up ends this function wherever it is.
        if access != HostAccess::Refused {
            record(AuditKind::Web, request.method().as_str());
        }
        let connection = self.open(client, &destination, &network).await;
        let connection = connection.inspect_err(record_failure)?;

        let carry = |connection: BoxFuture<'static, ()>| {
            self.carry_while_allowed(client, &destination, access, permit.clone(), connection);
        };
        if destination.protocol == Protocol::Tunnel {
            carry(Box::pin(join(upgrade::on(&mut request), connection.stream)));
            return Ok(plain(StatusCode::OK, ""));
        }
        let response = plain_http::forward(request, &destination, connection, carry).await;
        response.inspect_err(record_failure)
    }

    async fn open(
        &self,
        client: &Client,
        destination: &Destination,
        network: &Network,
    ) -> Result<Connection, HttpError> {
        let proxy = match client {
            Client::Skill(_) => UpstreamProxy::find(&self.proxy_variables, destination),
            Client::Group { .. } => None,
        };
        match timeout(CONNECT_TIMEOUT, connect(destination, network, proxy)).await {
            Ok(Ok(connection)) => Ok(connection),
            Ok(Err(ConnectError::Refused(reason))) => {
                if let Client::Skill(container) = client {
                    let hint = hint::refused(container, destination);
                    self.hints.add(&container.skill, redact::text(&hint).into());
                }
                let message = format!("{destination} is refused: {reason}");
                Err(HttpError::new(StatusCode::FORBIDDEN, message))
            }
            Ok(Err(ConnectError::Failed(error))) => {
                let message = format!("cannot reach {destination}: {error:#}");
                Err(HttpError::new(StatusCode::BAD_GATEWAY, message))
            }
            Err(_) => {
                let message = format!("{} did not answer", destination.host);
                Err(HttpError::new(StatusCode::GATEWAY_TIMEOUT, message))
            }
        }
    }

    /// Runs a connection until it ends, or until a reload takes away the access that it was opened
    /// with.
    fn carry_while_allowed(
        &self,
        client: &Client,
        destination: &Destination,
        access: HostAccess,
        permit: ConnectionPermit,
        connection: BoxFuture<'static, ()>,
    ) {
        let client = client.clone();
        let Destination { host, port, .. } = destination.clone();
        self.tasks.spawn_until_shutdown(async move {
            tokio::select! {
                () = connection => {}
                () = client.wait_until(|network| network.access(&host, port) < access) => {}
            }
            drop(permit);
        });
    }
}
