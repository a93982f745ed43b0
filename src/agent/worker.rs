//! Runs turns and gates, one at a time, and reports how each one ended.

use std::time::Duration;

use tokio::{sync::mpsc, time::Instant};
use tokio_util::sync::CancellationToken;

use super::{
    archive, attachment_text,
    builtin::Builtin,
    claude::ClaudeCode,
    engine::{Engine, TurnContext},
    gateway::Gateway,
    job::{Job, SteeringQueue},
    link::ReportWriter,
    reporter::Reporter,
    shell::{self, Termination},
};
use crate::wire::{self, End, Report, Turn};

const GATE_TIMEOUT: Duration = Duration::from_secs(60);
const MAX_GATE_OUTPUT: usize = 16 << 10;

pub struct Worker {
    gateway: Gateway,
    reports: ReportWriter,
    builtin: Builtin,
    claude_code: ClaudeCode,
}

impl Worker {
    pub fn new(gateway: Gateway, reports: ReportWriter) -> Self {
        Self {
            gateway,
            reports,
            builtin: Builtin::default(),
            claude_code: ClaudeCode::default(),
        }
    }

    /// Returns when there will be no more jobs, or when the link has broken.
    pub async fn run(mut self, mut jobs: mpsc::Receiver<Job>) -> anyhow::Result<()> {
        while let Some(job) = jobs.recv().await {
            let end = match job {
                Job::Turn {
                    turn,
                    steering,
                    cancellation,
                } => self.run_turn(&turn, steering, &cancellation).await,
                Job::Gate {
                    command,
                    cancellation,
                } => run_gate(&command, &cancellation).await,
            };
            self.reports.send(&Report::End(end)).await?;
        }
        Ok(())
    }

    async fn run_turn(
        &mut self,
        turn: &Turn,
        steering: SteeringQueue,
        cancellation: &CancellationToken,
    ) -> End {
        let mut context = TurnContext {
            turn,
            gateway: &self.gateway,
            reporter: Reporter::new(&mut self.reports),
            steering,
            cancellation,
            deadline: Instant::now() + Duration::from_millis(turn.timeout_ms),
        };
        if let Some(Err(error)) = turn.left_out.as_ref().map(archive::write) {
            let note = format!("Could not save the messages that were left out: {error}");
            context.reporter.note(&note).await;
        }
        let reading = attachment_text::report(&turn.unindexed_files, &mut context.reporter);
        cancellation.run_until_cancelled(reading).await;
        let result = match turn.engine {
            wire::Engine::Builtin => self.builtin.run_turn(&mut context).await,
            wire::Engine::ClaudeCode => self.claude_code.run_turn(&mut context).await,
        };
        context.reporter.fail_open_calls().await;
        result.unwrap_or_else(End::from)
    }
}

async fn run_gate(command: &str, cancellation: &CancellationToken) -> End {
    let finished = match shell::run(command, GATE_TIMEOUT, MAX_GATE_OUTPUT, cancellation).await {
        Ok(finished) => finished,
        Err(error) => {
            return End::Gate {
                status: None,
                output: format!("{error:#}"),
            };
        }
    };
    if finished.termination == Termination::Cancelled {
        return End::Cancelled { conversation: None };
    }
    let status = finished.exit_code();
    let output = match status {
        Some(_) => finished.output,
        None => format!("[{}] {}", finished.termination, finished.output),
    };
    End::Gate { status, output }
}
