//! The tools of the host whose schemas a model's server has refused.

use serde_json::Value;

use super::{events::HOST_TOOL_PREFIX, session::Session};
use crate::{
    agent::{mcp::Tool, reporter::Reporter},
    wire::{LeftOutTool, Model, cause::Cause, fault::Fault},
};

#[derive(Default)]
pub struct RefusedTools {
    refusals: Vec<Refusal>,
}

struct Refusal {
    left_out: LeftOutTool,
    schema: Value,
}

impl RefusedTools {
    /// Leaves out the host's tool that the fault points to, if there is one, and returns its name.
    pub fn learn(&mut self, fault: &Fault, session: &Session) -> Option<String> {
        if fault.cause != Cause::ToolSchema {
            return None;
        }
        let offered = session.offered_tools.get(fault.tool_index()?)?;
        let name = offered.strip_prefix(HOST_TOOL_PREFIX)?;
        let settings = &session.settings;
        let tool = settings.host_tools.iter().find(|tool| tool.name == name)?;
        if settings.refused_tools.contains(&tool.name) {
            return None;
        }
        self.refusals.push(Refusal {
            left_out: LeftOutTool {
                tool: name.into(),
                model: settings.model.id.clone(),
                reason: fault.to_string(),
            },
            schema: tool.schema.clone(),
        });
        Some(name.into())
    }

    /// A tool whose schema has changed is offered again.
    pub fn forget_changed(&mut self, host_tools: &[Tool]) {
        self.refusals.retain(|Refusal { left_out, schema }| {
            let is_same = |tool: &Tool| tool.name == left_out.tool && tool.schema == *schema;
            host_tools.iter().any(is_same)
        });
    }

    pub fn names(&self, model: &Model) -> Vec<String> {
        let refusals = self.refusals.iter();
        refusals
            .filter(|refusal| refusal.left_out.model == model.id)
            .map(|refusal| refusal.left_out.tool.clone())
            .collect()
    }

    pub async fn report(&self, reporter: &mut Reporter<'_>) {
        for refusal in &self.refusals {
            reporter.left_out(refusal.left_out.clone()).await;
        }
    }
}
