//! Recognises the changes to memory that the model has made itself, and so need not be told of.

use std::path::Path;

use super::{files::resolve, local::LocalTool};
use crate::agent::{
    briefing::{ChangedLine, MEMORY_END_TAG},
    builtin::{
        conversation::Conversation,
        message::{Call, finished_calls},
        prefix::Prefix,
    },
    json::string,
};

/// Call this at the end of a turn, so that a later edit by someone else is always told. `current`
/// is the prefix that a new conversation would have.
pub fn count_own_edits_as_told(conversation: &mut Conversation, current: &Prefix) {
    let successful_calls: Vec<_> = finished_calls(&conversation.messages)
        .into_iter()
        .filter_map(|(call, result)| (!result.failed).then_some(call))
        .collect();
    let is_own = |section: &str, line: &ChangedLine| {
        let is_frame = line.text.starts_with("<memory file=") || line.text == MEMORY_END_TAG;
        let mut edits = successful_calls
            .iter()
            .filter(|call| may_edit(call, section));
        edits.any(|call| is_frame || explains(call, line))
    };
    let briefing = &mut conversation.prefix.briefing;
    briefing.count_as_told(&current.briefing.sections, is_own);
}

/// The section of a memory file is named by its path.
fn may_edit(call: &Call, section: &str) -> bool {
    let file = Path::new(section);
    if call.name == LocalTool::Bash.name() {
        let file_name = file.file_name().and_then(|name| name.to_str());
        let is_named = |name| string(&call.arguments["command"]).contains(name);
        return file.is_absolute() && file_name.is_some_and(is_named);
    }
    resolve(Path::new(string(&call.arguments["path"]))) == file
}

/// Whether the call's own arguments show the model this change.
fn explains(call: &Call, line: &ChangedLine) -> bool {
    let argument = |name| string(&call.arguments[name]);
    if call.name == LocalTool::WriteFile.name() {
        !line.is_added || argument("content").contains(line.text)
    } else if call.name == LocalTool::EditFile.name() {
        // `old` and `new` may each be a part of a line, or several lines.
        let mut pieces = argument("old").lines().chain(argument("new").lines());
        pieces.any(|piece| !piece.trim().is_empty() && line.text.contains(piece.trim()))
    } else {
        // What a command removes or computes cannot be read from it.
        line.is_added && argument("command").contains(line.text)
    }
}
