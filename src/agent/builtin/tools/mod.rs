//! The tools of one turn: the engine's own, and the group's tools that the host serves.

mod fetch;
mod files;
mod host;
mod local;
mod output;

use std::collections::HashMap;

use self::local::LocalTool;
pub use self::{host::call_host_tool, output::ToolOutput};
use super::conversation::estimate_tokens;
use crate::{agent::mcp::Tool, wire::Web};

/// What a tool's definition costs in a request, beside its description and its schema.
const TOKENS_PER_TOOL: usize = 16;

/// The name of the provider's own search tool, which no other tool may have.
const PROVIDER_SEARCH: &str = "web_search";

pub struct Toolbox {
    offered: Vec<Tool>,
    local_tools: Vec<LocalTool>,
    /// The host's name for each of its tools, by the name that the model sees.
    host_names: HashMap<String, String>,
}

/// Where a call is run.
pub enum Route<'a> {
    Local(LocalTool),
    /// On the host, under this name.
    Host(&'a str),
}

impl Toolbox {
    pub fn new(web: Web, host_tools: Vec<Tool>) -> Self {
        let local_tools = LocalTool::available(web);
        let mut offered: Vec<_> = local_tools.iter().map(|tool| tool.definition()).collect();
        let mut host_names = HashMap::new();
        for tool in host_tools {
            let is_taken = |name: &str| {
                name == PROVIDER_SEARCH || offered.iter().any(|other| other.name == name)
            };
            let name = host::name_for_model(&tool.name, is_taken);
            host_names.insert(name.clone(), tool.name);
            offered.push(Tool {
                name,
                description: Some(tool.description.unwrap_or_default()),
                schema: host::schema_for_model(tool.schema),
            });
        }
        Self {
            offered,
            local_tools,
            host_names,
        }
    }

    /// The tools as the model sees them.
    pub fn offered(&self) -> &[Tool] {
        &self.offered
    }

    /// The size of the offered tools in a request.
    pub fn estimated_tokens(&self) -> usize {
        let mut total = 0;
        for tool in &self.offered {
            total += estimate_tokens(tool.description.as_deref().unwrap_or_default());
            total += estimate_tokens(&tool.schema.to_string());
            total += TOKENS_PER_TOOL;
        }
        total
    }

    pub fn route<'a>(&'a self, name: &'a str) -> Route<'a> {
        if let Some(tool) = self.local_tools.iter().find(|tool| tool.name() == name) {
            return Route::Local(*tool);
        }
        // A name that was never offered goes to the host too. The host refuses it, and the attempt
        // is then in its audit trail.
        Route::Host(self.host_names.get(name).map_or(name, String::as_str))
    }
}
