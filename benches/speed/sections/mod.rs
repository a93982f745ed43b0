//! The sections, in the order that they run. The first four hold the goals.

mod backlog;
mod calls;
mod chats;
mod cli;
mod config;
mod conversation;
mod idle;
mod proxies;
mod start;
mod store;
mod tools;

pub const ALL: [(&str, fn()); 12] = [
    ("calls", calls::run),
    ("idle", idle::run),
    ("start", start::run),
    ("config", config::run),
    ("cli", cli::run),
    ("ways", tools::ways),
    ("lists", tools::lists),
    ("backlog", backlog::run),
    ("store", store::run),
    ("chats", chats::run),
    ("proxies", proxies::run),
    ("conversation", conversation::run),
];
