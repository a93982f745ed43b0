//! Gives each call of the model's last answer a result. It reports every call that does not reach
//! the host, since the host records the others.

use super::{
    conversation::Conversation,
    made_calls::MadeCalls,
    message::{Call, Message},
    tools::{Route, ToolOutput, Toolbox, call_host_tool},
};
use crate::{
    agent::{engine::TurnContext, mcp::NotDelivered, reporter::Reporter},
    wire::READ_FIRST,
};

/// The bounds of the size of one result, as the model sees it.
const MIN_RESULT_BYTES: usize = 400;
const MAX_RESULT_BYTES: usize = 30_000;

/// Room for what a tool adds after its output, such as an exit status.
const FOOTER_BYTES: usize = 200;

pub struct CallRunner<'a> {
    toolbox: &'a Toolbox,
    /// The first open call has been reported, or has been sent to the host.
    first_call_has_started: bool,
    made: MadeCalls,
}

impl<'a> CallRunner<'a> {
    pub fn new(toolbox: &'a Toolbox) -> Self {
        Self {
            toolbox,
            first_call_has_started: false,
            made: MadeCalls::default(),
        }
    }

    /// Runs the open calls in order, until the turn is cancelled or has a message to read. Their
    /// results share `max_bytes`.
    pub async fn run_all(
        &mut self,
        conversation: &mut Conversation,
        max_bytes: usize,
        context: &mut TurnContext<'_>,
    ) {
        let calls = conversation.open_calls().to_vec();
        let max_each = (max_bytes / calls.len().max(1)).clamp(MIN_RESULT_BYTES, MAX_RESULT_BYTES);
        for call in &calls {
            if context.cancellation.is_cancelled() {
                return;
            }
            // Let the host's orders be read. They share this thread, and some calls never yield it.
            tokio::task::yield_now().await;
            if !context.steering.is_empty() {
                return self
                    .fail_all(conversation, READ_FIRST, &mut context.reporter)
                    .await;
            }
            self.first_call_has_started = true;
            let max_output = max_each - FOOTER_BYTES;
            let output = match self
                .run(call, &conversation.messages, max_output, context)
                .await
            {
                Ok(output) => output,
                Err(error) => ToolOutput::failure(format!("{error:#}")),
            };
            self.first_call_has_started = false;
            let output = output.limited_to(max_each);
            add_result(conversation, call, output, &mut context.reporter).await;
        }
    }

    /// Gives every open call the failed result `reason`.
    pub async fn fail_all(
        &mut self,
        conversation: &mut Conversation,
        reason: &str,
        reporter: &mut Reporter<'_>,
    ) {
        for call in &conversation.open_calls().to_vec() {
            if !self.first_call_has_started {
                self.first_call_has_started = true;
                self.report_call(call, reporter).await;
            }
            self.first_call_has_started = false;
            add_result(conversation, call, ToolOutput::failure(reason), reporter).await;
        }
    }

    /// Reports a call that is left out of the conversation.
    pub async fn report_not_run(&self, call: &Call, reason: &str, reporter: &mut Reporter<'_>) {
        self.report_call(call, reporter).await;
        reporter.result(&call.id, reason, true).await;
    }

    async fn run(
        &mut self,
        written: &Call,
        messages: &[Message],
        max_bytes: usize,
        context: &mut TurnContext<'_>,
    ) -> anyhow::Result<ToolOutput> {
        let call = &self.toolbox.resolve(written);
        if !call.arguments.is_object() {
            self.report_call(call, &mut context.reporter).await;
            return Ok(ToolOutput::failure("the arguments must be a JSON object"));
        }
        match self.toolbox.route(&call.name) {
            Route::Local(tool) => {
                self.report_call(call, &mut context.reporter).await;
                tool.run(&call.arguments, max_bytes, context.cancellation)
                    .await
            }
            Route::Host(name) => {
                if let Some(output) = self.made.reminder(written, messages) {
                    self.report_call(call, &mut context.reporter).await;
                    return Ok(output);
                }
                let group = &context.turn.group;
                let result = call_host_tool(context.gateway, group, name, &call.arguments).await;
                match &result {
                    Ok(answer) if answer.was_made => self.made.add(written, &answer.output),
                    // The host could not make this call, so it is safe to repeat.
                    Ok(_) => {}
                    Err(error) if error.is::<NotDelivered>() => {
                        self.report_call(call, &mut context.reporter).await;
                    }
                    Err(error) => self
                        .made
                        .add(written, &ToolOutput::failure(format!("{error:#}"))),
                }
                Ok(result?.output)
            }
        }
    }

    async fn report_call(&self, call: &Call, reporter: &mut Reporter<'_>) {
        let tool = match self.toolbox.route(&call.name) {
            Route::Local(_) => &call.name,
            Route::Host(name) => name,
        };
        reporter
            .call(&call.id, tool, &call.arguments_as_written())
            .await;
    }
}

async fn add_result(
    conversation: &mut Conversation,
    call: &Call,
    output: ToolOutput,
    reporter: &mut Reporter<'_>,
) {
    // The conversation comes first, because the turn may be interrupted while the report is sent.
    if let Some(result) = conversation.add_result(call, output.content, output.failed) {
        reporter
            .result(&call.id, &result.content.text, result.failed)
            .await;
    }
}
