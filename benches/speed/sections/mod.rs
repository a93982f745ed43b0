//! The sections, in the order that they run.

mod assistants;
mod backlog;
mod calls;
mod chats;
mod cli;
mod config;
mod confined;
mod conversation;
mod idle;
mod page;
mod proxies;
mod recall;
mod replies;
mod signs;
mod start;
mod store;
mod tokens;
mod tools;
mod turns;

pub const ALL: [(&str, fn()); 20] = [
    ("assistants", assistants::run),
    ("calls", calls::run),
    ("confined", confined::run),
    ("idle", idle::run),
    ("start", start::run),
    ("signs", signs::run),
    ("config", config::run),
    ("cli", cli::run),
    ("ways", tools::ways),
    ("lists", tools::lists),
    ("tokens", tokens::run),
    ("recall", recall::run),
    ("backlog", backlog::run),
    ("store", store::run),
    ("turns", turns::run),
    ("page", page::run),
    ("chats", chats::run),
    ("proxies", proxies::run),
    ("replies", replies::run),
    ("conversation", conversation::run),
];
