//! The HTTP transport of 2024-11-05. A client opens an event stream, posts its messages to the
//! address that the first event names, and gets the responses on the stream.

use std::{collections::HashMap, sync::Mutex};

use futures::stream;
use hyper::{StatusCode, Uri};
use tokio::sync::mpsc;

use super::{
    client::Client, event_stream::event_stream, quota::CountedBytes, stream::StreamTransport,
};
use crate::{
    domain::{names::Name, sync::lock},
    http::response::{Response, plain},
    tools::Caller,
};

/// How the query of the address for posts begins.
const SESSION_QUERY: &str = "session=";

type PostedBody = CountedBytes<Vec<u8>>;

/// The key includes the group, so that no client can post to a session of another group.
#[derive(PartialEq, Eq, Hash)]
struct SessionKey {
    group: Name,
    session: String,
}

pub struct LegacySseTransport {
    stream: StreamTransport,
    /// Where the posts of each open session go.
    inboxes: Mutex<HashMap<SessionKey, mpsc::Sender<PostedBody>>>,
}

/// The session that a post is for, if the post belongs to this transport.
pub fn session_in(uri: &Uri) -> Option<&str> {
    uri.query()?.strip_prefix(SESSION_QUERY)
}

impl LegacySseTransport {
    pub fn new(stream: StreamTransport) -> Self {
        Self {
            stream,
            inboxes: Mutex::default(),
        }
    }

    /// Starts a session on the endpoint at `path`, and returns its event stream.
    pub fn open(&self, caller: Caller, path: &str) -> Response {
        let client = Client::with_new_session(caller);
        let mut inbox = self.add_inbox(&client);
        let session = &client.session;
        let opening = format!("event: endpoint\ndata: {path}?{SESSION_QUERY}{session}\n\n");
        let transport = self.stream.clone();
        event_stream(opening, async move |outgoing| {
            let incoming = stream::poll_fn(|context| inbox.poll_recv(context));
            transport.serve(&client, incoming, &outgoing).await;
        })
    }

    /// Hands a posted body to its session.
    pub async fn post(&self, group: &Name, session: &str, body: PostedBody) -> Response {
        let key = SessionKey {
            group: group.clone(),
            session: session.into(),
        };
        let inbox = lock(&self.inboxes).get(&key).cloned();
        if let Some(inbox) = inbox
            && inbox.send(body).await.is_ok()
        {
            plain(StatusCode::ACCEPTED, "")
        } else {
            plain(StatusCode::NOT_FOUND, "")
        }
    }

    /// Also forgets the sessions that have ended.
    fn add_inbox(&self, client: &Client) -> mpsc::Receiver<PostedBody> {
        let key = SessionKey {
            group: client.caller.group.clone(),
            session: client.session.clone(),
        };
        let (sender, receiver) = mpsc::channel(1);
        let mut inboxes = lock(&self.inboxes);
        inboxes.retain(|_, inbox| !inbox.is_closed());
        inboxes.insert(key, sender);
        receiver
    }
}
