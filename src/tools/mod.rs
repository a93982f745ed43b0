//! The one way in for a tool call, however it arrived: scope, approval, journal and audit.

mod approval;
mod call_log;
mod caller;
mod dispatcher;
mod host;
mod on_demand;
mod operator;
mod registration;
mod relay;
pub mod result;
mod sandbox_servers;
mod scopes;

#[cfg(test)]
pub use self::call_log::CallLog;
pub use self::{
    approval::Approver,
    caller::Caller,
    dispatcher::Dispatcher,
    host::{HostTools, prune_outgoing_files},
    operator::OperatorCall,
    registration::Registration,
    relay::Relay,
    sandbox_servers::SandboxServers,
    scopes::Scopes,
};
