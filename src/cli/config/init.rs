//! `nonnaclaw init`.

use std::{
    env,
    fs::{self, File},
    io::{ErrorKind, Write},
    path::Path,
    time::Duration,
};

use anyhow::{Context, Result, bail};

use crate::{
    cli::{global::Global, output},
    config::{self, Source, catalogue, desired::Desired, diagnostics::Severity},
    doctor::models,
    wire::Api,
};

const SCHEMA_FILE: &str = "config.schema.json";

/// The file is of use without an answer, so the provider gets less time than in `doctor`.
const PROVIDER_DEADLINE: Duration = Duration::from_secs(10);

#[derive(clap::Args)]
pub struct Args {
    /// The model's protocol [default: the one whose key is in the environment, else ollama]
    #[arg(long, value_parser = ["anthropic", "openai", "openai-responses", "ollama"])]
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
    /// Do not ask the provider whether the key and the model are good
    #[arg(long)]
    offline: bool,
}

/// The defaults for one API.
struct Provider {
    api: Api,
    /// The variable that usually holds its key.
    key_variable: Option<&'static str>,
}

const ANTHROPIC: Provider = Provider {
    api: Api::Anthropic,
    key_variable: Some("ANTHROPIC_API_KEY"),
};
const OPENAI: Provider = Provider {
    api: Api::Openai,
    key_variable: Some("OPENAI_API_KEY"),
};
const OPENAI_RESPONSES: Provider = Provider {
    api: Api::OpenaiResponses,
    ..OPENAI
};
const OLLAMA: Provider = Provider {
    api: Api::Ollama,
    key_variable: None,
};

#[derive(PartialEq)]
enum Creation {
    Created,
    AlreadyExists,
}

pub async fn run(args: Args, global: &Global) -> Result<String> {
    let given_file = global.config.as_deref().unwrap_or(Path::new("config.toml"));
    let file = config::locate(Some(given_file));
    let text = starter_config(&args);
    let desired = resolve(&file, &text)?;
    if file
        .extension()
        .is_some_and(|extension| extension == "json")
    {
        bail!("the starter config is TOML; name a file that ends in .toml");
    }
    if create_file(&file, &text)? == Creation::AlreadyExists {
        bail!(
            "{} is already there; remove it, or name another file with -c",
            file.display()
        );
    }
    let schema = format!("{:#}\n", config::schema::generate());
    create_file(&file.with_file_name(SCHEMA_FILE), &schema)?;
    if !args.offline {
        for check in models::check(&desired, PROVIDER_DEADLINE).await.values() {
            output::note(&check.to_string());
        }
    }
    Ok(format!(
        "Wrote {}. Talk to the assistant with `nonnaclaw chat`.",
        file.display()
    ))
}

/// What `text` would mean as the config in `file`, if it is valid.
fn resolve(file: &Path, text: &str) -> Result<Desired> {
    let source = Source {
        file: file.to_owned(),
        set: vec![],
        read_secrets: true,
    };
    let loaded = config::load_merged(toml::from_str(text)?, &source);
    if let Some(error) = loaded.diagnostics.with_severity(Severity::Error).next() {
        bail!("these flags make no valid config: {}", error.summary());
    }
    loaded.into_desired()
}

/// Never overwrites a file.
fn create_file(path: &Path, text: &str) -> Result<Creation> {
    let context = || format!("cannot write {}", path.display());
    fs::create_dir_all(path.parent().unwrap_or(path)).with_context(context)?;
    let mut file = match File::create_new(path) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => {
            return Ok(Creation::AlreadyExists);
        }
        created => created.with_context(context)?,
    };
    file.write_all(text.as_bytes()).with_context(context)?;
    Ok(Creation::Created)
}

fn starter_config(args: &Args) -> String {
    let model = model_lines(args).join("\n");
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

/// The lines of the `[models.default]` table.
fn model_lines(args: &Args) -> Vec<String> {
    let provider = choose_provider(args);
    let mut lines = vec![format!("api = {}", quote(&provider.api.to_string()))];
    if let Some(url) = &args.url {
        lines.push(format!("url = {}", quote(url)));
    }
    let default_model = catalogue::default_model(provider.api);
    let model = args.model.as_deref().unwrap_or(&default_model);
    lines.push(format!("model = {}", quote(model)));

    // The vendor's key is sent to another server only if the user asks for that.
    let default_key_variable = provider.key_variable.filter(|_| args.url.is_none());
    if let Some(variable) = args.key_env.as_deref().or(default_key_variable) {
        lines.push(format!("key = {{ env = {} }}", quote(variable)));
    }
    if let Some(tokens) = args.context_tokens {
        lines.push(format!("context_tokens = {tokens}"));
    }
    if args.no_tools {
        lines.push("tools = false".into());
    }
    lines
}

/// Chooses by `--api`, or else by `--key-env`, or else by which key is in the environment.
fn choose_provider(args: &Args) -> Provider {
    let mut providers = [ANTHROPIC, OPENAI, OPENAI_RESPONSES, OLLAMA].into_iter();
    if let Some(api) = &args.api {
        return providers
            .find(|provider| provider.api.to_string() == *api)
            .unwrap_or(OLLAMA);
    }
    if let Some(variable) = args.key_env.as_deref() {
        return providers
            .find(|provider| provider.key_variable == Some(variable))
            .unwrap_or(OPENAI);
    }
    providers
        .find(|provider| provider.key_variable.is_some_and(is_set))
        .unwrap_or(OLLAMA)
}

fn is_set(variable: &str) -> bool {
    env::var_os(variable).is_some_and(|value| !value.is_empty())
}

fn quote(text: &str) -> String {
    toml::Value::from(text).to_string()
}
