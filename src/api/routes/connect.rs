//! A group's scopes as an MCP server on a plain stream, for `nonnaclaw connect`.

use std::{future::ready, sync::Arc};

use axum::{
    Router,
    extract::{Request, State},
    routing::get,
};
use bytes::Bytes;
use futures::StreamExt;
use hyper::upgrade::Upgraded;
use hyper_util::rt::TokioIo;
use tokio::{io::AsyncWriteExt, sync::mpsc};
use tokio_util::codec::{AnyDelimiterCodec, FramedRead};

use super::{extract::QueryParams, groups::find_group};
use crate::{
    api::{
        error::{ApiError, ApiResult},
        paths,
        types::Connect,
    },
    config::live::LiveConfig,
    domain::{json::on_one_line, tasks::Tasks},
    gateway::mcp::{self, McpServer},
    http::response::{Response, switching_protocols},
    tools::Caller,
};

const MAX_LINE_BYTES: usize = 256 << 20;
const MAX_QUEUED_MESSAGES: usize = 16;

pub struct ConnectApi {
    pub config: LiveConfig,
    pub mcp: Arc<McpServer>,
    pub tasks: Tasks,
}

impl ConnectApi {
    pub fn routes(self) -> Router {
        Router::new()
            .route(paths::CONNECT, get(connect))
            .with_state(Arc::new(self))
    }
}

async fn connect(
    State(api): State<Arc<ConnectApi>>,
    QueryParams(endpoint): QueryParams<Connect>,
    request: Request,
) -> ApiResult<Response> {
    let Connect { group: name, scope } = endpoint;
    let group = find_group(&api.config.get(), &name)?;
    if scope
        .as_ref()
        .is_some_and(|scope| !group.scopes.contains_key(scope))
    {
        return Err(ApiError::not_found(format!(
            "the group `{name}` has no such scope"
        )));
    }
    let caller = Caller {
        group: name,
        is_from_sandbox: false,
        scope: scope.map(|scope| scope.to_string()),
    };
    let server = api.mcp.clone();
    let upgrade = hyper::upgrade::on(request);
    api.tasks
        .spawn_until_shutdown(async move { serve_lines(server, caller, upgrade.await?).await });
    Ok(switching_protocols())
}

/// Serves one client until its messages have ended and are all answered.
async fn serve_lines(
    server: Arc<McpServer>,
    caller: Caller,
    stream: Upgraded,
) -> anyhow::Result<()> {
    let (input, mut output) = tokio::io::split(TokioIo::new(stream));
    let codec = AnyDelimiterCodec::new_with_max_length(b"\n".into(), vec![], MAX_LINE_BYTES);
    let incoming = FramedRead::new(input, codec)
        .scan((), |(), line| ready(line.ok()))
        .filter(|line| ready(!line.trim_ascii().is_empty()));
    let (sender, mut outgoing) = mpsc::channel::<Bytes>(MAX_QUEUED_MESSAGES);
    let answer = async {
        mcp::serve_stream(server, caller, incoming, sender).await;
        Ok(())
    };
    let write = async {
        while let Some(message) = outgoing.recv().await {
            output
                .write_all(&[&on_one_line(&message), &b"\n"[..]].concat())
                .await?;
        }
        anyhow::Ok(())
    };
    tokio::try_join!(answer, write)?;
    Ok(())
}
