//! The way from a group's sandbox to its model.

mod answer;
mod bill;
mod model;
pub mod provider;

pub use self::model::ModelProxy;
