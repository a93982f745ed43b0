//! `init`

use std::{
    env, fs,
    io::{ErrorKind, Write},
    path::Path,
};

use anyhow::{Context, bail};

use crate::{cli::global::Global, config};

const SCHEMA_FILE: &str = "config.schema.json";

#[derive(clap::Args)]
pub struct Args {
    /// The model's protocol [default: the one whose key is in the environment, else ollama]
    #[arg(long, value_parser = ["anthropic", "openai", "ollama"])]
    api: Option<String>,
    /// The model's name
    #[arg(long)]
    model: Option<String>,
    /// The model's server, if it is not the vendor's
    #[arg(long)]
    url: Option<String>,
    /// The variable that holds the API key
    #[arg(long, value_name = "NAME")]
    key_env: Option<String>,
    /// The model cannot call tools
    #[arg(long)]
    no_tools: bool,
    /// The model's context window
    #[arg(long, value_name = "N")]
    context_tokens: Option<u32>,
}

/// Each API, with the variable that usually holds its key, and a model to start with.
const USUAL: [(&str, Option<&str>, &str); 3] = [
    ("anthropic", Some("ANTHROPIC_API_KEY"), "claude-sonnet-5-6"),
    ("openai", Some("OPENAI_API_KEY"), "gpt-6.2-sol"),
    ("ollama", None, "qwen3:4b-instruct"),
];

pub fn run(args: Args, global: &Global) -> anyhow::Result<String> {
    let file = config::locate(Some(
        global.config.as_deref().unwrap_or(Path::new("config.toml")),
    ));
    let text = starter(args);
    let source = config::Source {
        file: file.clone(),
        set: vec![],
        secrets: false,
    };
    let checked = config::load_merged(toml::from_str(&text)?, &source);
    if let Some(error) = checked
        .diagnostics
        .of(config::diagnostics::Severity::Error)
        .next()
    {
        bail!("these flags make no valid config: {}", error.summary());
    }
    if file
        .extension()
        .is_some_and(|extension| extension == "json")
    {
        bail!("the starter config is TOML; name a file that ends in .toml");
    }
    if !create(&file, &text)? {
        bail!(
            "{} is already there; remove it, or name another file with -c",
            file.display()
        );
    }
    create(
        &file.with_file_name(SCHEMA_FILE),
        &format!("{:#}\n", config::schema::generate()),
    )?;
    Ok(format!(
        "Wrote {}. Talk to the assistant with `nonnaclaw chat`.",
        file.display()
    ))
}

/// False if there is such a file already.
fn create(file: &Path, text: &str) -> anyhow::Result<bool> {
    let failed = || format!("cannot write {}", file.display());
    fs::create_dir_all(file.parent().unwrap_or(file)).with_context(failed)?;
    match fs::File::create_new(file) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(false),
        new => new
            .and_then(|mut new| new.write_all(text.as_bytes()))
            .map(|()| true)
            .with_context(failed),
    }
}

fn starter(args: Args) -> String {
    let is_set = |name: &str| env::var_os(name).is_some_and(|value| !value.is_empty());
    let chosen = USUAL
        .into_iter()
        .find(|(api, key, _)| match (&args.api, &args.key_env) {
            (Some(given), _) => given == api,
            (None, Some(given)) => *key == Some(given) || *api == "openai",
            (None, None) => key.is_some_and(is_set),
        });
    let (api, usual_key, usual_model) = chosen.unwrap_or(USUAL[2]);
    // The vendor's key goes to no other server unasked.
    let key = args
        .key_env
        .or(usual_key.filter(|_| args.url.is_none()).map(Into::into));
    let quoted = |text: String| toml::Value::from(text).to_string();
    let lines = [
        Some(format!("api = \"{api}\"")),
        args.url.map(|url| format!("url = {}", quoted(url))),
        Some(format!(
            "model = {}",
            quoted(args.model.unwrap_or(usual_model.into()))
        )),
        key.map(|name| format!("key = {{ env = {} }}", quoted(name))),
        args.context_tokens
            .map(|tokens| format!("context_tokens = {tokens}")),
        args.no_tools.then(|| "tools = false".into()),
    ];
    let model = lines.into_iter().flatten().collect::<Vec<_>>().join("\n");
    format!(
        r#"#:schema ./{SCHEMA_FILE}
# `nonnaclaw check` finds mistakes here, and a running daemon follows every edit.

[assistant]
name = "Nonna"

[models.default]
{model}

# With no `chats`, a group is reached from the terminal. `nonnaclaw skill list` shows the channels.
[groups.main]
admin = true
trigger = false
# network = "public"  # lets the agent use the web
"#
    )
}
