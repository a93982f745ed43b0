//! The built-in engine against servers that are as strict as the real providers.

mod claude_code;
mod conversation;
mod recovery;
mod refusals;
mod sdks;
mod strict;
mod talk;
