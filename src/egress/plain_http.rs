//! Passes on a request for a whole URL, which is how clients ask a proxy without a tunnel.

use std::io;

use futures::{TryStreamExt, future::BoxFuture};
use http_body_util::BodyExt;
use hyper::{
    HeaderMap, StatusCode,
    header::{CONNECTION, HOST, HeaderValue, UPGRADE},
    upgrade,
};
use hyper_util::rt::TokioIo;

use super::{
    connect::Connection,
    destination::{Destination, bad_request},
    stream::{HttpConnection, join, start_http},
    upstream::UpstreamProxy,
};
use crate::http::{
    response::{HttpError, Response, streamed},
    server::Request,
};

/// Headers that are about one connection, and are not passed on.
const HOP_HEADERS: [&str; 7] = [
    "connection",
    "keep-alive",
    "proxy-connection",
    "proxy-authorization",
    "proxy-authenticate",
    "te",
    "upgrade",
];

/// `carry` is given each future that has to run for as long as the connection is allowed.
pub async fn forward(
    mut request: Request,
    destination: &Destination,
    connection: Connection,
    carry: impl Fn(BoxFuture<'static, ()>),
) -> Result<Response, HttpError> {
    let started = start_http(connection.stream).await;
    let HttpConnection { mut sender, driver } = started.map_err(server_broke_off)?;
    carry(driver);
    let client_upgrade = upgrade::on(&mut request);
    readdress(&mut request, destination, connection.proxy)?;
    let response = sender.send_request(request).await;
    let mut response = response.map_err(server_broke_off)?;
    if response.status() == StatusCode::SWITCHING_PROTOCOLS {
        let server = upgrade::on(&mut response).await.map_err(server_broke_off)?;
        carry(Box::pin(join(client_upgrade, TokioIo::new(server))));
    } else {
        remove_hop_headers(response.headers_mut());
    }
    Ok(response.map(|body| streamed(body.into_data_stream().map_err(io::Error::other))))
}

/// Turns a request to this proxy into one to the server, or to the next proxy.
fn readdress(
    request: &mut Request,
    destination: &Destination,
    proxy: Option<UpstreamProxy>,
) -> Result<(), HttpError> {
    // One server may hold many sites, and only this one was judged.
    let host = match request.uri().port() {
        Some(_) => destination.to_string(),
        None => destination.host.to_string(),
    };
    let path = request.uri().path_and_query().cloned();
    let mut target = path.map_or_else(|| "/".into(), |path| path.to_string());

    let headers = request.headers_mut();
    let protocol = headers.remove(UPGRADE).filter(|name| name == "websocket");
    remove_hop_headers(headers);
    if let Some(protocol) = protocol {
        headers.insert(UPGRADE, protocol);
        headers.insert(CONNECTION, HeaderValue::from_static("upgrade"));
    }
    headers.insert(HOST, host.parse().map_err(bad_request)?);
    if let Some(proxy) = proxy {
        proxy.authorize(headers);
        target = format!("http://{host}{target}");
    }
    *request.uri_mut() = target.parse().map_err(bad_request)?;
    Ok(())
}

fn remove_hop_headers(headers: &mut HeaderMap) {
    let listed = headers
        .get(CONNECTION)
        .and_then(|value| value.to_str().ok())
        .unwrap_or_default()
        .to_owned();
    for name in listed.split(',').chain(HOP_HEADERS) {
        headers.remove(name.trim());
    }
}

fn server_broke_off(error: hyper::Error) -> HttpError {
    HttpError::new(
        StatusCode::BAD_GATEWAY,
        format!("the server broke off: {error}"),
    )
}
