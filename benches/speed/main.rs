//! The benchmark. `scripts/bench` installs the peers and runs it.
//!
//! This program is also each server that the daemon talks to, and the client inside a sandbox.

mod assistants;
mod client;
#[path = "../../tests/e2e/harness/mod.rs"]
mod harness;
mod probe;
mod process;
mod relays;
mod report;
mod sections;
mod servers;
mod setup;

use std::{panic, path::PathBuf, process::ExitCode, sync::LazyLock, time::Instant};

use clap::{Parser, Subcommand, builder::PossibleValuesParser};

#[derive(Parser)]
#[command(
    name = "scripts/bench",
    bin_name = "scripts/bench",
    about = "Measures nonnaclaw and prints Markdown tables"
)]
struct Options {
    /// The sections to run [default: all]
    #[arg(value_parser = PossibleValuesParser::new(sections::ALL.map(|(name, _)| name)))]
    sections: Vec<String>,
    /// Fewer rounds and smaller inputs: it tries the benchmark, and judges no goal
    #[arg(long)]
    quick: bool,
    /// The build of nonnaclaw to measure
    #[arg(long, value_name = "FILE", default_value = harness::BINARY, hide_default_value = true)]
    binary: PathBuf,
    /// Where skills run
    #[arg(long, default_value = "container", value_parser = ["container", "host"])]
    place: String,
    /// A folder with real servers' lists of tools, for the section `tokens`
    #[arg(long, value_name = "DIR")]
    tool_lists: Option<PathBuf>,
    /// A folder with LoCoMo's ten conversations, for the section `recall`
    #[arg(long, value_name = "DIR")]
    locomo: Option<PathBuf>,
    /// `cargo bench` passes this.
    #[arg(long, hide = true)]
    bench: bool,
    #[command(subcommand)]
    role: Option<Role>,
}

#[derive(Subcommand)]
enum Role {
    #[command(hide = true)]
    EchoServer { tools: usize },
    #[command(hide = true)]
    ChatServer,
    #[command(hide = true)]
    Assistant { contender: assistants::Contender },
    #[command(hide = true, subcommand)]
    Probe(probe::Probe),
}

static OPTIONS: LazyLock<Options> = LazyLock::new(Options::parse);

/// `full`, or `quick` under `--quick`.
fn sized<T>(full: T, quick: T) -> T {
    if OPTIONS.quick { quick } else { full }
}

fn main() -> ExitCode {
    match &OPTIONS.role {
        Some(Role::EchoServer { tools }) => servers::echo::run(*tools),
        Some(Role::ChatServer) => servers::chat::run(),
        Some(Role::Probe(probe)) => println!("{}", serde_json::json!(probe.run())),
        Some(Role::Assistant { contender }) => {
            println!("{}", serde_json::json!(assistants::measure(*contender)))
        }
        None if OPTIONS.bench => return measure(),
        None => println!("The benchmark is not a test; run scripts/bench."),
    }
    ExitCode::SUCCESS
}

/// A missed goal is a result. Only a section that breaks, as on a wrong answer, is a failure.
fn measure() -> ExitCode {
    report::hardware();
    let wanted = |name: &str| {
        OPTIONS.sections.is_empty() || OPTIONS.sections.iter().any(|wanted| wanted == name)
    };
    let mut broken = Vec::new();
    for (name, section) in sections::ALL.into_iter().filter(|(name, _)| wanted(name)) {
        let began = Instant::now();
        println!("\n## {name}");
        if panic::catch_unwind(section).is_err() {
            broken.push(name);
        }
        eprintln!("({name} took {:.0} s)", began.elapsed().as_secs_f64());
    }
    report::goals();
    if broken.is_empty() {
        return ExitCode::SUCCESS;
    }
    println!(
        "\nThese sections broke, and their figures are missing: {}.",
        broken.join(", ")
    );
    ExitCode::FAILURE
}
