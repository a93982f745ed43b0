//! OpenAI's Chat Completions, in the form that every compatible server accepts.

mod body;
mod roles;
mod stream;

pub use self::{
    body::{Body, Tool},
    roles::alternate,
    stream::{Stream, id_or_new},
};
