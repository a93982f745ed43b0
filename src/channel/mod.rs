//! Skills that carry chats: their messages into the inbox, and the outbox out to them.
//!
//! | Part | Job |
//! |---|---|
//! | `registry`, `runner` | Start and stop the loops of each channel, as the config says. |
//! | `inbound` | The loop that reads a feed. Its documentation explains polling. |
//! | `outbound` | The loops that send the outbox, and that show signs of life. |
//! | `feed` | What those loops share about each source of messages. |
//! | `source` | Gives the loops a client for the latest config. |
//! | `mapping` | That client: it turns polls and sends into tool calls, and results into items. |
//! | `worker` | The process that runs the mapping's jq filters. |

mod feed;
mod inbound;
mod mapping;
mod outbound;
pub mod registry;
mod runner;
mod source;
#[cfg(test)]
mod tests;
pub mod worker;

#[cfg(test)]
pub use self::{runner::ChannelRunner, source::ClientSource};

pub use self::inbound::{Recognition, TestMessage};
pub use self::mapping::{
    client::ChannelClient,
    item::Item,
    jq::{Jq, JqFilter, Vars},
    lookup::add_detail,
    page::{Page, PageReader},
    sample::{SampleCall, sample_calls},
    send::{Content, send},
    server::ChatServer,
};
