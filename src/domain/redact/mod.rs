//! Removes the config's secrets from whatever a server or a person says.

mod lines;
mod secrets;

pub use self::{
    lines::LineRedactor,
    secrets::{bytes, forget, learn, text},
};
