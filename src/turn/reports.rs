//! Turns what an engine reports into events of the turn's record.

use std::{collections::HashMap, sync::Arc};

use super::record::Recorder;
use crate::{
    domain::{
        audit::AuditKind,
        event::{Call, Event, Place},
        text::clip,
    },
    store::Store,
    wire::Report,
};

const MAX_TOOL_NAME: usize = 200;

pub struct ReportLog {
    recorder: Arc<Recorder>,
    store: Store,
    /// The calls that have no result yet, by the engine's id for them.
    open_calls: HashMap<u32, OpenCall>,
}

struct OpenCall {
    number: u32,
    tool: String,
}

impl ReportLog {
    pub fn new(recorder: Arc<Recorder>, store: Store) -> Self {
        Self {
            recorder,
            store,
            open_calls: HashMap::new(),
        }
    }

    /// It waits for the write, so a sandbox cannot report faster than the store can take it.
    pub async fn record(&mut self, report: Report) {
        let has_room = self.recorder.admit_report();
        let event = match report {
            Report::Instructions { text } => Event::Instructions { text },
            Report::Text { text } => Event::Text { text },
            Report::Note { text } => Event::Note { text },
            Report::Call {
                id,
                tool,
                arguments,
            } => {
                let call = Call {
                    number: self.recorder.number_sandbox_call(),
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
            self.recorder.record(event).await;
        }
    }

    fn audit(&self, kind: AuditKind, tool: &str, detail: &str) {
        self.store
            .audit(&self.recorder.turn().group, kind, tool, detail);
    }
}
