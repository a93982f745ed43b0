//! Moves a user over from the TypeScript NonnaClaw, which is called "the original" here.
//! No group gets more access than it had there.

mod chats;
pub mod command;
mod cron;
mod env_file;
mod files;
mod groups;
mod importer;
mod install;
mod mounts;
mod names;
mod outdated;
mod print;
pub mod record;
mod report;
mod scopes;
mod settings;
mod skills;
mod tasks;
mod text_file;
mod transcripts;
