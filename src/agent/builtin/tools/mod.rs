//! The tools of one turn: the engine's own, and the group's tools that the host serves.

mod fetch;
mod files;
mod host;
mod local;
mod output;
mod own_edits;
mod paging;

use std::collections::{HashMap, HashSet};

use serde_json::json;

use self::local::LocalTool;
pub use self::{host::call_host_tool, output::ToolOutput, own_edits::count_own_edits_as_told};
use super::{message::Call, prefix::OfferedTool};
use crate::{
    agent::{exact, json::string, mcp::Tool, schema::PortableSchema},
    wire::{
        Web,
        on_demand::{CALL_TOOL, IndirectCall, call_tool_definition},
    },
};

/// The name of the provider's own search tool, which no other tool may have.
const PROVIDER_SEARCH: &str = "web_search";

pub struct Toolbox {
    web: Web,
    /// As the host lists them.
    listed: Vec<Tool>,
    offered: Vec<OfferedTool>,
    local_tools: Vec<LocalTool>,
    /// The position of each tool in `listed`, by the name that the model sees.
    positions: HashMap<String, usize>,
}

/// Where a call is run.
pub enum Route<'a> {
    Local(LocalTool),
    /// On the host, under this name.
    Host(&'a str),
}

impl Toolbox {
    pub fn new(web: Web, listed: Vec<Tool>) -> Self {
        let local_tools = LocalTool::available(web);
        let mut offered = Vec::from_iter(local_tools.iter().map(|tool| tool.definition()));
        // It is always offered, since a tool may be granted after the conversation has begun.
        let call_tool = call_tool_definition();
        offered.push(OfferedTool::new(
            CALL_TOOL,
            string(&call_tool["description"]),
            &PortableSchema::new(&call_tool["inputSchema"]).schema,
        ));
        let own_count = offered.len();

        let host_names: HashSet<_> = listed.iter().map(|tool| tool.name.as_str()).collect();
        let mut in_order = Vec::from_iter(listed.iter().enumerate());
        in_order.retain(|(_, tool)| tool.name != CALL_TOOL);
        // The host's own tools come first, so that groups with other scopes share more of a cache.
        in_order.sort_by_key(|(_, tool)| tool.name.contains("__"));
        let mut positions = HashMap::new();
        for (position, tool) in in_order {
            // No tool gets the host's name for another, so that a call may give either name.
            let is_taken = |name: &str| {
                let is_own = offered[..own_count].iter().any(|own| own.name == name);
                let is_of_another = name != tool.name && host_names.contains(name);
                name == PROVIDER_SEARCH || is_own || is_of_another || positions.contains_key(name)
            };
            let name = host::name_for_model(&tool.name, is_taken);
            if !tool.is_on_demand {
                offered.push(offer_host_tool(&name, tool));
            }
            positions.insert(name, position);
        }
        Self {
            web,
            listed,
            offered,
            local_tools,
            positions,
        }
    }

    pub fn is_made_from(&self, web: Web, listed: &[Tool]) -> bool {
        self.web == web && self.listed == listed
    }

    /// The tools as the model sees them.
    pub fn offered(&self) -> &[OfferedTool] {
        &self.offered
    }

    /// A tool that is given on demand, as it would be offered.
    pub fn on_demand(&self, name: &str) -> Option<OfferedTool> {
        let tool = self.host_tool(name).filter(|tool| tool.is_on_demand)?;
        Some(offer_host_tool(name, tool))
    }

    /// The host's name for the tool that the model knows as `name`.
    pub fn host_name(&self, name: &str) -> Option<&str> {
        self.host_tool(name).map(|tool| &*tool.name)
    }

    /// `name` may be the model's or the host's.
    fn host_tool(&self, name: &str) -> Option<&Tool> {
        match self.positions.get(name) {
            Some(position) => self.listed.get(*position),
            None => self.listed.iter().find(|tool| tool.name == name),
        }
    }

    fn local_tool(&self, name: &str) -> Option<LocalTool> {
        let mut tools = self.local_tools.iter().copied();
        tools.find(|tool| tool.name() == name)
    }

    /// The call that the model means, with its arguments as the tool takes them.
    pub fn resolve(&self, written: &Call) -> Call {
        let mut call = written.clone();
        let is_indirect = call.name == CALL_TOOL;
        if is_indirect {
            // The host tells the model what is wrong with any other arguments.
            let Some(inner) = IndirectCall::parse(&call.arguments_as_written()) else {
                return call;
            };
            call.name = inner.name;
            call.arguments = Call::parse_arguments(&inner.arguments);
        }
        if self.local_tool(&call.name).is_some() {
            return call;
        }
        let tool = self.host_tool(&call.name);
        // `find_tools` shows a tool's own schema, and a request or an update the portable one.
        if let Some(tool) = tool.filter(|tool| !(is_indirect && tool.is_on_demand)) {
            call.arguments = PortableSchema::new(&tool.schema).restore_arguments(call.arguments);
        }
        let is_offered = tool.is_some_and(|tool| !tool.is_on_demand);
        if is_indirect || (!is_offered && exact::is_object(&call.arguments)) {
            // If this fails, the host adds the tool's definition, or the names that are like it.
            let name = tool.map_or(&call.name, |tool| &tool.name);
            call.arguments = json!({"name": name, "arguments": call.arguments});
            call.name = CALL_TOOL.into();
        }
        call
    }

    pub fn route<'a>(&'a self, name: &'a str) -> Route<'a> {
        if let Some(tool) = self.local_tool(name) {
            return Route::Local(tool);
        }
        // A name that the group does not have, or no longer has, goes to the host too. The host
        // refuses it, and the attempt is then in its audit trail.
        Route::Host(self.host_name(name).unwrap_or(name))
    }
}

fn offer_host_tool(name: &str, tool: &Tool) -> OfferedTool {
    let description = tool.description.as_deref().unwrap_or_default();
    OfferedTool::new(name, description, &PortableSchema::new(&tool.schema).schema)
}
