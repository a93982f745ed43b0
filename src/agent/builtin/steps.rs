//! The steps of one turn. In each step the model answers once, and its calls are run.

use super::{
    ask::ask_model,
    calls::CallRunner,
    conversation::{Answer, Message},
    model::{Activity, Reply, StopReason},
    state::TurnState,
    tools::Toolbox,
};
use crate::agent::{
    engine::{Failure, Interruption, TurnContext},
    reporter::{NOT_FINISHED, Reporter},
};

const STOPPED_BY_USER: &str = "Not finished: the user stopped the turn. If this call had started, \
    check whether it took effect before you repeat it.";
const CUT_OFF: &str = "Not run: your answer was cut off at its length limit. Write less.";
const NO_TOOLS: &str = "Not run: the model was offered no tools.";

/// What follows a step.
enum Next {
    /// The model has more to do.
    Continue,
    /// The model has given its answer.
    Finish,
}

pub struct StepLoop<'a, 'turn> {
    state: &'a mut TurnState<'turn>,
    toolbox: &'a Toolbox,
    calls: CallRunner<'a>,
    /// The provider is in the middle of its own tool use, and refuses a message from the user
    /// until it has finished.
    provider_is_busy: bool,
}

impl<'a, 'turn> StepLoop<'a, 'turn> {
    pub fn new(state: &'a mut TurnState<'turn>, toolbox: &'a Toolbox) -> Self {
        Self {
            state,
            toolbox,
            calls: CallRunner::new(toolbox),
            provider_is_busy: false,
        }
    }

    /// Takes steps until the model has answered. If this returns an interruption, or if its future
    /// is dropped, call [`Self::close`].
    pub async fn run(
        &mut self,
        context: &mut TurnContext<'_>,
    ) -> Result<Option<Interruption>, Failure> {
        let max_steps = context.turn.max_steps;
        for step in 1..=max_steps {
            let next = self.step(context).await?;
            // A text that arrived while the model wrote its answer needs one more step. If there
            // is none left, the text stays unconfirmed, and so the host knows that it was not read.
            let must_read_more = !context.steering.is_empty() && step < max_steps;
            if matches!(next, Next::Finish) && !must_read_more {
                return Ok(None);
            }
            if context.cancellation.is_cancelled() {
                return Ok(Some(Interruption::Cancelled));
            }
        }
        Ok(Some(Interruption::OutOfSteps))
    }

    async fn step(&mut self, context: &mut TurnContext<'_>) -> Result<Next, Failure> {
        while !self.provider_is_busy
            && let Ok(text) = context.steering.try_recv()
        {
            self.state.add_steer(text);
            context.reporter.steered().await;
        }

        let mut reply = ask_model(self.state, self.toolbox, context).await?;
        self.state.archive_removed(&mut context.reporter).await;
        self.state.add_notices_of_limits();
        report_activity(&reply.activity, &mut context.reporter).await;
        if !self.state.has_tools() {
            for call in reply.answer.calls.drain(..) {
                self.calls
                    .report_not_run(&call, NO_TOOLS, &mut context.reporter)
                    .await;
            }
        }
        self.provider_is_busy = leaves_provider_busy(&reply);

        if reply.answer.calls.is_empty() {
            return Ok(self.add_answer_without_calls(reply.answer, reply.stop_reason));
        }
        // The results of a step take a quarter of the room, so that compaction can keep them.
        let max_bytes = self.state.max_message_bytes() / 4;
        let conversation = &mut self.state.conversation;
        conversation.add_answer_with_calls(reply.answer);
        if reply.stop_reason == StopReason::Length {
            self.calls
                .fail_all(conversation, CUT_OFF, &mut context.reporter)
                .await;
        } else {
            self.calls.run_all(conversation, max_bytes, context).await;
        }
        Ok(Next::Continue)
    }

    fn add_answer_without_calls(&mut self, answer: Answer, stop_reason: StopReason) -> Next {
        let output = &mut self.state.output;
        let notice = match stop_reason {
            StopReason::Length => Some("The answer was cut off at max_output_tokens."),
            StopReason::Declined => Some("The model declined to answer."),
            StopReason::Finished | StopReason::Paused => None,
        };
        output.notices.extend(notice.map(String::from));

        let next = if stop_reason == StopReason::Paused {
            Next::Continue
        } else {
            output.add_answer(&answer.text);
            Next::Finish
        };
        let messages = &mut self.state.conversation.messages;
        messages.push(Message::Assistant(answer));
        next
    }

    /// Makes an interrupted conversation valid for every provider: each call has a result, and
    /// the assistant spoke last.
    pub async fn close(&mut self, interruption: Interruption, reporter: &mut Reporter<'_>) {
        let result = match interruption {
            Interruption::Cancelled => STOPPED_BY_USER,
            Interruption::OutOfTime | Interruption::OutOfSteps => NOT_FINISHED,
        };
        let conversation = &mut self.state.conversation;
        self.calls.fail_all(conversation, result, reporter).await;
        if self.provider_is_busy {
            // The provider would refuse a search of its own that has no result.
            conversation.forget_native_before(conversation.messages.len());
        }
        conversation.messages.push(Message::Assistant(Answer {
            text: interruption.explanation(self.state.turn),
            ..Answer::default()
        }));
    }
}

fn leaves_provider_busy(reply: &Reply) -> bool {
    // A search that was asked for beside a call is run only after the call's result has come.
    let ends_with_search = matches!(reply.activity.last(), Some(Activity::Search { .. }));
    reply.stop_reason == StopReason::Paused || (ends_with_search && !reply.answer.calls.is_empty())
}

async fn report_activity(activity: &[Activity], reporter: &mut Reporter<'_>) {
    for item in activity {
        match item {
            Activity::Text(text) => reporter.text(text).await,
            Activity::Search { id, arguments } => reporter.call(id, "web_search", arguments).await,
            Activity::SearchResult { id, output, failed } => {
                reporter.result(id, output, *failed).await;
            }
        }
    }
}
