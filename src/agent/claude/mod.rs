//! The Claude Code engine: the user's own `claude`, headless, kept running between turns.
//!
//! Claude Code keeps and compacts the conversation itself, under `HOME`. The host stores only
//! where it stands.

mod launch;
mod session;

use std::{collections::HashSet, time::Duration};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::time::{Instant, timeout_at};

use self::{
    launch::{Launch, TOOL_PREFIX},
    session::Session,
};
use super::{Done, Failed, archive, builtin, gateway::Gateway, image, link::Reporter, mcp};
use crate::wire::{Turn, text::keep_ends};

const VERSION: &str = "claude-code/1";

#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Conversation {
    version: String,
    session: String,
    /// The id of the last message of the last turn that was finished.
    last: Option<String>,
}

#[derive(Default)]
pub struct Claude {
    warm: Option<Session>,
}

/// What has been seen of a turn.
#[derive(Default)]
struct Progress {
    /// The ids of the model's answers, its subagents' too.
    steps: HashSet<String>,
}

enum End {
    Reply(String),
    /// With the notice of the cap that was reached.
    Capped(String),
    /// `stale` if the conversation may be the cause.
    Error {
        failed: Failed,
        stale: bool,
    },
}

impl Claude {
    pub async fn run(
        &mut self,
        turn: &Turn,
        gateway: &Gateway,
        reporter: &Reporter,
    ) -> Result<Done, Failed> {
        let deadline = Instant::now() + Duration::from_millis(turn.timeout_ms);
        let stored = turn.conversation.as_deref();
        let ours =
            stored.and_then(|stored| serde_json::from_str::<Conversation>(stored.get()).ok());
        let ours = ours.filter(|stored| stored.version == VERSION);
        let mut log = stored
            .filter(|_| ours.is_none())
            .map(builtin::as_text)
            .unwrap_or_default();
        let mut resume = ours.filter(|stored| !turn.fresh && !stored.session.is_empty());

        let (mut prompt, mut notices) = (turn.prompt.clone(), Vec::new());
        let images = image::attached(
            if turn.model.images { &turn.images } else { &[] },
            &mut prompt,
        );
        let mut content: Vec<_> = images.iter().map(image::Image::block).collect();
        // Claude Code acts on "/command" and "@path" in the last block, so that is not the users' text.
        content.extend(
            [&*prompt, "(End of the new messages.)"]
                .map(|text| json!({"type": "text", "text": text})),
        );

        let (session, reply) = loop {
            let launch = Launch::new(turn, mcp::list(gateway, &turn.group).await?);
            let mut session = self.session(turn, launch, resume.as_ref()).await?;
            let mut progress = Progress::default();
            let exchange = async {
                session.say(&content).await;
                progress.follow(&mut session, turn, reporter).await
            };
            let end = timeout_at(deadline, exchange)
                .await
                .unwrap_or_else(|_| Ok(End::Capped(super::OUT_OF_TIME.into())));
            match end? {
                End::Reply(reply) => break (session, reply),
                End::Capped(notice) => {
                    session.stop().await;
                    notices.push(notice);
                    break (session, String::new());
                }
                // Nothing has been done yet, so nothing can be done twice.
                End::Error { stale: true, .. } if resume.is_some() && progress.steps.is_empty() => {
                    // Its last message may be all that is missing.
                    if resume
                        .as_mut()
                        .and_then(|resume| resume.last.take())
                        .is_none()
                    {
                        resume = None;
                        notices.push("Claude Code could not go on with our conversation, so I started afresh.".into());
                    }
                }
                End::Error { failed, .. } => return Err(failed),
            }
        };

        let conversation =
            serde_json::value::to_raw_value(&session.at).map_err(anyhow::Error::from)?;
        if !turn.isolated {
            // We do not see what its compaction cuts, so every turn is archived as it ends.
            log += &format!("## User\n{}\n\n## Assistant\n{reply}\n", turn.prompt);
            notices.extend(archive::append(&log));
            self.warm = Some(session);
        }
        Ok(Done {
            reply,
            notices,
            conversation,
        })
    }

    /// The warm process if it fits, else a new one. An isolated turn leaves the warm one alone.
    async fn session(
        &mut self,
        turn: &Turn,
        launch: Launch,
        resume: Option<&Conversation>,
    ) -> Result<Session, Failed> {
        match self.warm.take_if(|_| !turn.isolated) {
            Some(warm) if warm.ready() && warm.launch == launch && Some(&warm.at) == resume => {
                return Ok(warm);
            }
            Some(warm) => warm.close().await,
            None => {}
        }
        Session::start(launch, resume)
    }
}

impl Progress {
    async fn follow(
        &mut self,
        session: &mut Session,
        turn: &Turn,
        reporter: &Reporter,
    ) -> anyhow::Result<End> {
        while let Some(event) = session.next().await {
            let message = &event["message"];
            match event["type"].as_str() {
                Some("result") => return Ok(end(&event, turn)),
                // It words an API error as an answer too.
                Some("assistant") if message["model"] != "<synthetic>" => {
                    self.steps.insert(message["id"].to_string());
                    if self.steps.len() > turn.max_steps as usize {
                        return Ok(End::Capped(super::out_of_steps(turn)));
                    }
                    report_tools(message, reporter).await?;
                }
                _ => {}
            }
        }
        Ok(End::Error {
            failed: Failed {
                reason: session.last_words().await,
                retry: true,
            },
            stale: true,
        })
    }
}

async fn report_tools(message: &Value, reporter: &Reporter) -> anyhow::Result<()> {
    for call in message["content"]
        .as_array()
        .into_iter()
        .flatten()
        .filter(|block| block["type"] == "tool_use")
    {
        let name = call["name"].as_str().unwrap_or_default();
        let hosted = name.strip_prefix(TOOL_PREFIX);
        reporter
            .tool(hosted.unwrap_or(name), &call["input"], hosted.is_none())
            .await?;
    }
    Ok(())
}

fn end(result: &Value, turn: &Turn) -> End {
    let text = result["result"].as_str();
    if result["subtype"] == "error_max_turns" {
        End::Capped(super::out_of_steps(turn))
    } else if result["is_error"] == true {
        let message = text
            .or(result["errors"][0].as_str())
            .unwrap_or("it gave no reason");
        let status = result["api_error_status"].as_u64();
        let stale =
            result["subtype"] == "error_during_execution" || matches!(status, Some(400 | 413));
        let retry = status.is_none_or(|status| matches!(status, 408 | 409 | 429 | 500..));
        let failed = Failed {
            reason: format!("Claude Code failed: {}", keep_ends(message, 600)),
            retry,
        };
        End::Error {
            failed,
            stale: stale || message.contains("too long"),
        }
    } else {
        End::Reply(text.unwrap_or_default().into())
    }
}
