//! Turns what an engine reports into events of the turn's record.

use std::{collections::HashMap, sync::Arc, time::Duration};

use super::active::Turn;
use crate::{
    domain::{
        audit::AuditKind,
        event::{Call, Event, Place},
        redact,
        sync::lock,
        text::clip,
    },
    store::{Db, Store},
    wire::{LeftOutTool, MAX_REPORTED_TEXT, Report},
};

const MAX_TOOL_NAME: usize = 200;
const MAX_LEFT_OUT: usize = 100;
const MAX_REASON: usize = 400;
const MIN_DRAFT_INTERVAL: Duration = Duration::from_millis(1);

pub struct ReportLog {
    turn: Arc<Turn>,
    store: Store,
    draft: String,
    /// The calls that have no result yet, by the engine's id for them.
    open_calls: HashMap<u32, OpenCall>,
}

struct OpenCall {
    number: u32,
    tool: String,
}

impl ReportLog {
    pub fn new(turn: Arc<Turn>, store: Store) -> Self {
        Self {
            turn,
            draft: String::new(),
            store,
            open_calls: HashMap::new(),
        }
    }

    /// It waits for the write, so a sandbox cannot report faster than the store can take it.
    pub async fn record(&mut self, report: Report) {
        let has_room = matches!(report, Report::Draft { .. }) || self.turn.recorder.admit_report();
        let event = match report {
            Report::Draft { keep, text } => return self.show_draft(keep, &text).await,
            Report::LeftOut(tool) => return self.keep_left_out(&tool),
            Report::Attachment { path, text } => return self.index_attachment(path, &text).await,
            Report::Instructions { text } => Event::Instructions { text },
            Report::Text { text } => Event::Text { text },
            Report::Note { text } => Event::Note { text },
            Report::Call {
                id,
                tool,
                arguments,
            } => {
                let call = Call {
                    number: self.turn.recorder.number_sandbox_call(),
                    tool: clip(&tool, MAX_TOOL_NAME),
                    arguments,
                    place: Place::Sandbox,
                    replayed: false,
                };
                self.audit(AuditKind::Tool, &call.tool, &call.summary());
                if has_room {
                    self.open_calls.insert(
                        id,
                        OpenCall {
                            number: call.number,
                            tool: call.tool.clone(),
                        },
                    );
                }
                Event::Call(call)
            }
            Report::Result { id, output, failed } => {
                // The sandbox can give a result only to a call of its own.
                let Some(call) = self.open_calls.remove(&id) else {
                    return;
                };
                if failed {
                    self.audit(
                        AuditKind::Error,
                        &call.tool,
                        &format!("the call failed: {output}"),
                    );
                }
                Event::Result {
                    call: call.number,
                    output,
                    failed,
                }
            }
            Report::Steered | Report::End(_) => return,
        };
        if has_room {
            self.turn.recorder.record(event).await;
        }
    }

    async fn show_draft(&mut self, keep: usize, text: &str) {
        let draft = &mut self.draft;
        draft.truncate(draft.floor_char_boundary(keep));
        let room = MAX_REPORTED_TEXT - draft.len();
        *draft += &text[..text.floor_char_boundary(room)];
        self.turn.recorder.show_draft(draft);
        // An engine sends drafts far less often than this. A flood of them gains nothing.
        tokio::time::sleep(MIN_DRAFT_INTERVAL).await;
    }

    async fn index_attachment(&self, path: String, text: &str) {
        let group = self.turn.group().clone();
        let text = clip(text, MAX_REPORTED_TEXT);
        let index = move |db: &Db| db.remember_file(&group, &path, &text);
        // After a failure, the next turn reads the file again.
        let _ = self.store.run_unsynced(index).await;
    }

    fn keep_left_out(&self, tool: &LeftOutTool) {
        let mut left_out = lock(&self.turn.left_out);
        if left_out.len() < MAX_LEFT_OUT {
            left_out.push(LeftOutTool {
                tool: clip(&tool.tool, MAX_TOOL_NAME),
                model: clip(&tool.model, MAX_TOOL_NAME),
                reason: clip(&redact::text(&tool.reason), MAX_REASON),
            });
        }
    }

    fn audit(&self, kind: AuditKind, tool: &str, detail: &str) {
        self.store.audit(self.turn.group(), kind, tool, detail);
    }
}
