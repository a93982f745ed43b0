//! Tells the host what happens in one turn.

use indexmap::IndexMap;

use super::link::ReportWriter;
use crate::wire::{LeftOutTool, MAX_REPORTED_TEXT, Report, text::keep_ends};

/// The result of a call that was still open when its turn ended.
pub const NOT_FINISHED: &str = "Not finished: the turn ended.";

const MAX_TOOL_NAME: usize = 200;

/// Room for the mark that [`keep_ends`] adds where it cuts.
const CUT_MARK_ROOM: usize = 64;

/// Each method returns once its report is on the link, so the host has it before whatever the
/// engine does next.
pub struct Reporter<'a> {
    writer: &'a mut ReportWriter,
    last_instructions: Option<String>,
    last_draft: String,
    calls_reported: u32,
    /// The reported id of each call that has no result yet, by the id that the model gave it.
    open_calls: IndexMap<String, u32>,
}

impl<'a> Reporter<'a> {
    pub fn new(writer: &'a mut ReportWriter) -> Self {
        Self {
            writer,
            last_instructions: None,
            last_draft: String::new(),
            calls_reported: 0,
            open_calls: IndexMap::new(),
        }
    }

    /// Reports the system prompt, unless it is the same as the last time.
    pub async fn instructions(&mut self, text: &str) {
        if self.last_instructions.as_deref() == Some(text) {
            return;
        }
        self.last_instructions = Some(text.into());
        self.send(Report::Instructions { text: limit(text) }).await;
    }

    /// Reports what the model wrote, unless that is blank.
    pub async fn text(&mut self, text: &str) {
        if !text.trim().is_empty() {
            self.send(Report::Text { text: limit(text) }).await;
        }
    }

    /// Reports the reply as far as it is written. Only what has changed is sent.
    pub async fn draft(&mut self, mut draft: String) {
        draft.truncate(draft.floor_char_boundary(MAX_REPORTED_TEXT));
        if draft == self.last_draft {
            return;
        }
        let keep = common_start_length(&draft, &self.last_draft);
        let text = draft[keep..].into();
        self.last_draft = draft;
        self.send(Report::Draft { keep, text }).await;
    }

    pub async fn left_out(&mut self, tool: LeftOutTool) {
        self.send(Report::LeftOut(tool)).await;
    }

    pub async fn call(&mut self, model_call_id: &str, tool: &str, arguments: &str) {
        self.calls_reported += 1;
        let id = self.calls_reported;
        self.open_calls.insert(model_call_id.into(), id);
        self.send(Report::Call {
            id,
            tool: keep_ends(tool, MAX_TOOL_NAME),
            arguments: limit(arguments),
        })
        .await;
    }

    /// Reports the result of a call, if the call itself was reported.
    pub async fn result(&mut self, model_call_id: &str, output: &str, failed: bool) {
        if let Some(id) = self.open_calls.shift_remove(model_call_id) {
            let output = limit(output);
            self.send(Report::Result { id, output, failed }).await;
        }
    }

    /// Gives every reported call that has no result a failed one.
    pub async fn fail_open_calls(&mut self) {
        while let Some(model_call_id) = self.open_calls.keys().next().cloned() {
            self.result(&model_call_id, NOT_FINISHED, true).await;
        }
    }

    pub async fn steered(&mut self) {
        self.send(Report::Steered).await;
    }

    pub async fn note(&mut self, text: &str) {
        self.send(Report::Note { text: limit(text) }).await;
    }

    pub async fn attachment(&mut self, path: &str, text: &str) {
        let path = path.into();
        let text = limit(text);
        self.send(Report::Attachment { path, text }).await;
    }

    async fn send(&mut self, report: Report) {
        // If the link has broken, the reader of orders sees that too, and ends the agent.
        let _ = self.writer.send(&report).await;
    }
}

/// The length in bytes of the whole characters with which both texts start.
fn common_start_length(one: &str, other: &str) -> usize {
    let pairs = one.bytes().zip(other.bytes());
    let equal_bytes = pairs.take_while(|(left, right)| left == right).count();
    one.floor_char_boundary(equal_bytes)
}

fn limit(text: &str) -> String {
    if text.len() <= MAX_REPORTED_TEXT {
        return text.into();
    }
    keep_ends(text, MAX_REPORTED_TEXT - CUT_MARK_ROOM)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_draft_that_shrinks_or_changes_keeps_its_start() {
        for (last, next, kept) in [
            ("", "It", ""),
            ("It is", "It is well", "It is"),
            ("It is well", "It is", "It is"),
            ("It is well", "It is well-known", "It is well"),
            ("caffè", "caffé", "caff"),
        ] {
            assert_eq!(&next[..common_start_length(next, last)], kept);
        }
    }

    #[test]
    fn a_text_that_is_cut_fits_the_limit_with_its_mark() {
        let longest = "x".repeat(MAX_REPORTED_TEXT);
        assert_eq!(limit(&longest), longest);

        let cut = limit(&format!("start{longest}end"));
        assert!(cut.len() <= MAX_REPORTED_TEXT);
        assert!(cut.starts_with("start") && cut.ends_with("end"));
    }
}
