//! `nonnaclaw approve`

use anyhow::Result;
use serde_json::Value;

use super::output;
use crate::{cli::global::Global, daemon::control::Request, tools::approval};

#[derive(clap::Args)]
pub struct Args {
    /// The request's code
    code: Option<String>,
    /// Refuse the call
    #[arg(long, requires = "code")]
    deny: bool,
}

pub async fn run(args: Args, global: &Global) -> Result<()> {
    let mut daemon = global.daemon().await?;
    if let Some(code) = args.code {
        return output::line(
            &daemon
                .ask::<String>(&Request::Approve {
                    code,
                    approve: !args.deny,
                })
                .await?,
        );
    }
    let waiting: Vec<approval::Request> =
        serde_json::from_value(daemon.ask::<Value>(&Request::Status).await?["approvals"].take())?;
    match &waiting[..] {
        _ if global.json => output::json(&waiting),
        [] => output::line("No call is waiting for approval."),
        _ => waiting
            .iter()
            .try_for_each(|request| output::line(&request.text())),
    }
}
