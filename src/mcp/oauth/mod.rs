//! OAuth logins to remote servers.
//!
//! An [`Account`] is one connection's settings and its file. A [`PendingLogin`] makes a login, with
//! rmcp's help. An [`Authorizer`] gives a connection its token, and keeps that fresh. Each request
//! that any of them makes goes through `guard`.

mod account;
mod authorizer;
mod flow;
mod guard;
mod keeper;
mod login;
mod need;
mod token_requests;

pub use self::{
    account::{Account, Logout},
    authorizer::Authorizer,
    flow::{LoginLink, PendingLogin},
    need::{LoginNeeded, NotAuthorized},
};
