//! Each group's own socket. Whoever connects to it is that group.

use std::{io, sync::Arc};

use hyper::{Method, StatusCode};
use hyper_util::rt::TokioIo;

use super::mcp::{self, McpServer};
use crate::{
    config::live::LiveConfig,
    domain::{audit::AuditKind, names::Name, owner::Owner, state_dir::StateDir, tasks::Tasks},
    egress::{Client, EgressProxy},
    http::{
        response::{Response, plain, switching_protocols},
        server::{self, ConnectionPermit, Limits, ListenerHandle, Request},
    },
    platform::{files::private_dir, socket},
    proxy::ModelProxy,
    sandbox::links::Links,
    store::Store,
    tools::Caller,
    wire::{network, paths},
};

const LIMITS: Limits = Limits {
    connections: 256,
    idle: None,
};

pub struct Sockets {
    pub state_dir: StateDir,
    pub mcp: Arc<McpServer>,
    pub models: ModelProxy,
    pub egress: Arc<EgressProxy>,
    pub config: LiveConfig,
    pub links: Arc<Links>,
    pub store: Store,
    pub tasks: Tasks,
}

impl Sockets {
    pub fn open(self: &Arc<Self>, group: Name) -> io::Result<ListenerHandle> {
        let directory = self.state_dir.socket_dir(&Owner::Group(group.clone()));
        private_dir(&directory)?;
        let listener = socket::listen(&directory.join(paths::SOCKET), 0o600)?;
        let sockets = self.clone();
        Ok(server::serve(listener, LIMITS, move |request, permit| {
            sockets.clone().serve(group.clone(), request, permit)
        }))
    }

    async fn serve(
        self: Arc<Self>,
        group: Name,
        mut request: Request,
        permit: ConnectionPermit,
    ) -> Response {
        // A client that ignores NO_PROXY asks the proxy for the gateway itself.
        let is_for_elsewhere = request
            .uri()
            .authority()
            .is_some_and(|authority| authority != paths::GATEWAY);
        let is_about_network = request.uri().path().starts_with(network::PATH_PREFIX);
        if request.method() == Method::CONNECT || is_for_elsewhere || is_about_network {
            let client = Client::Group {
                name: group,
                config: self.config.clone(),
            };
            return Box::pin(self.egress.serve(&client, request, permit)).await;
        }
        let path = request.uri().path().to_owned();
        if let Some(name) = path.strip_prefix("/link/")
            && let Some(receiver) = self.links.claim(&Owner::Group(group.clone()), name)
        {
            let upgrade = hyper::upgrade::on(&mut request);
            self.tasks.spawn_until_shutdown(async move {
                if let Ok(stream) = upgrade.await {
                    let _ = receiver.send(TokioIo::new(stream));
                }
            });
            return switching_protocols();
        }
        self.serve_group(group, &path, request).await
    }

    async fn serve_group(&self, group: Name, path: &str, request: Request) -> Response {
        if let Some(model_path) = path.strip_prefix("/model/") {
            return Box::pin(self.models.serve(&group, None, model_path, request)).await;
        }
        if let Some((id, model_path)) = path
            .strip_prefix("/models/")
            .and_then(|rest| rest.split_once('/'))
        {
            return Box::pin(self.models.serve(&group, Some(id), model_path, request)).await;
        }
        let Some((named_group, scope)) = mcp::route(path) else {
            return not_found();
        };
        if named_group != &*group {
            self.store
                .audit(&group, AuditKind::Refusal, path, "not this group's path");
            return plain(
                StatusCode::FORBIDDEN,
                "this socket serves only its own group",
            );
        }
        mcp::serve_http(
            self.mcp.clone(),
            Caller {
                group,
                is_from_sandbox: true,
                scope,
            },
            request,
        )
        .await
    }
}

fn not_found() -> Response {
    plain(StatusCode::NOT_FOUND, "not found")
}
