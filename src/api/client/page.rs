//! What only the web page asks of the API.

use anyhow::Result;
use bytes::Bytes;
use futures::Stream;

use super::{Client, EventStream, LONG_ANSWER_TIMEOUT, NO_QUERY};
use crate::{
    api::{
        page_types::{
            ChangesQuery, Chat, ChatMessage, Credential, FileQuery, Latest, SignOut, Visit, WebLink,
        },
        paths,
    },
    config::{explanation::Explanation, graph::Edge},
    domain::names::Name,
    memory::playbooks::PlaybookSummary,
};

impl Client {
    pub async fn web_link(&self) -> Result<WebLink> {
        self.post(paths::WEB_LINK, &()).await
    }

    /// Returns the browser's token.
    pub async fn sign_in(&self, code: &Credential) -> Result<String> {
        self.post(paths::WEB_SIGN_IN, code).await
    }

    pub async fn is_signed_in(&self, token: &Credential) -> Result<bool> {
        self.post(paths::WEB_CHECK, token).await
    }

    pub async fn sign_out(&self, request: &SignOut) -> Result<()> {
        self.post(paths::WEB_SIGN_OUT, request).await
    }

    pub async fn is_from_sandbox(&self, visit: &Visit) -> Result<bool> {
        self.post(paths::WEB_FROM_SANDBOX, visit).await
    }

    pub async fn changes(&self, query: &ChangesQuery) -> Result<EventStream<()>> {
        Ok(self.get(paths::CHANGES, query).await?.events())
    }

    pub async fn graph(&self) -> Result<Vec<Edge>> {
        self.get(paths::GRAPH, NO_QUERY).await?.json().await
    }

    pub async fn access(&self, group: &Name) -> Result<Explanation> {
        let path = paths::ACCESS.replace("{name}", group);
        self.get(&path, NO_QUERY).await?.json().await
    }

    pub async fn playbooks(&self, group: &Name) -> Result<Vec<PlaybookSummary>> {
        let path = paths::PLAYBOOKS.replace("{name}", group);
        self.get(&path, NO_QUERY).await?.json().await
    }

    pub async fn skill_log(&self, skill: &Name, latest: &Latest) -> Result<Vec<String>> {
        let path = paths::SKILL_LOG.replace("{name}", skill);
        self.get(&path, latest).await?.json().await
    }

    pub async fn chat(&self, group: &Name, latest: &Latest) -> Result<Chat> {
        let path = paths::CHAT.replace("{name}", group);
        self.get(&path, latest).await?.json().await
    }

    pub async fn write_in_chat(&self, group: &Name, message: &ChatMessage) -> Result<()> {
        let path = paths::CHAT.replace("{name}", group);
        // A voice note is transcribed before the daemon answers.
        let answer = self.post_within(LONG_ANSWER_TIMEOUT, &path, message);
        answer.await?.json().await
    }

    pub async fn file(
        &self,
        group: &Name,
        query: &FileQuery,
    ) -> Result<impl Stream<Item = hyper::Result<Bytes>> + use<>> {
        let path = paths::FILE.replace("{name}", group);
        Ok(self.get(&path, query).await?.chunks())
    }
}
