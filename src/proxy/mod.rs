//! A sandbox's two ways to the outside: its group's model, and the hosts that its `network` allows.

mod answer;
mod bill;
mod egress;
mod model;
pub mod provider;

pub use self::{egress::EgressProxy, model::ModelProxy};
