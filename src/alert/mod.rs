//! Tells the owner, in a chat, when something needs attention and when it is over. It needs no
//! model, and quotes nothing that a chat, a server or a provider has said.

mod concern;
mod find;
mod ledger;
mod watcher;

pub use self::watcher::Alerts;
