//! The config file's keys. The doc comments here become the schema's descriptions and the
//! reference in the docs. Every key is optional, so that any one layer is valid alone.

mod assert;
mod channel;
mod group;
mod hook;
mod model;
mod packages;
mod root;
mod scalar;
mod settings;
mod skill;
mod transcription;

pub use self::{
    assert::*, channel::*, group::*, hook::*, model::*, packages::*, root::*, scalar::*,
    settings::*, skill::*, transcription::*,
};
