//! Reads a `docker run` command line.

use anyhow::{Context, Result};

use super::launcher::{program_name, split_option};

/// The long options that take no value.
const SWITCHES: [&str; 12] = [
    "--rm",
    "--interactive",
    "--tty",
    "--init",
    "--quiet",
    "--read-only",
    "--privileged",
    "--detach",
    "--no-healthcheck",
    "--publish-all",
    "--sig-proxy",
    "--oom-kill-disable",
];

/// The letters of the short options that take no value.
const SHORT_SWITCHES: &str = "itdqP";

/// The options that say nothing which a skill's container needs to know.
const IGNORED_OPTIONS: [&str; 8] = [
    "--rm",
    "--interactive",
    "--tty",
    "--init",
    "--quiet",
    "--read-only",
    "--name",
    "--pull",
];

#[derive(Default)]
pub struct DockerRun {
    pub image: String,
    pub entrypoint: Option<String>,
    pub args: Vec<String>,
    /// A variable with no value takes it from the server's `env`.
    pub env: Vec<(String, Option<String>)>,
    pub volumes: Vec<Volume>,
    /// The names of the options that have no counterpart.
    pub left_out: Vec<String>,
}

pub struct Volume {
    /// A path on the host, or the name of a volume.
    pub source: String,
    pub target: String,
    pub write: bool,
}

impl Volume {
    pub fn is_host_path(&self) -> bool {
        self.source.contains(['/', '\\', '$', '<']) || self.source.starts_with(['.', '~'])
    }

    /// Reads `SOURCE:TARGET[:OPTIONS]`. A source may have a colon, as in `${input:folder}`.
    fn from_short_form(text: &str) -> Self {
        let (source, rest) = match text.rfind(":/") {
            Some(colon) => (&text[..colon], &text[colon + 1..]),
            None => ("", text),
        };
        let (target, options) = rest.split_once(':').unwrap_or((rest, ""));
        Self {
            source: source.into(),
            target: target.into(),
            write: !options.split(',').any(|option| option == "ro"),
        }
    }

    /// Reads `type=bind,src=SOURCE,dst=TARGET[,ro]`.
    fn from_long_form(text: &str) -> Self {
        let field = |names: &[&str]| {
            let mut fields = text.split(',').map(split_option);
            let found = fields.find(|(name, _)| names.contains(name));
            found.map(|(_, value)| value.unwrap_or_default().to_owned())
        };
        Self {
            source: field(&["src", "source"]).unwrap_or_default(),
            target: field(&["dst", "target", "destination"]).unwrap_or_default(),
            write: field(&["ro", "readonly"]).is_none_or(|value| value == "false"),
        }
    }
}

/// The words after `docker run`, if `words` start with that.
pub fn split(words: &[String]) -> Option<&[String]> {
    let [command, subcommand, rest @ ..] = words else {
        return None;
    };
    let is_runtime = matches!(program_name(command), "docker" | "podman");
    (is_runtime && subcommand == "run").then_some(rest)
}

pub fn read(words: &[String]) -> Result<DockerRun> {
    let mut run = DockerRun::default();
    let mut words = words.iter().map(String::as_str);
    loop {
        let word = words.next().context("its `docker run` names no image")?;
        if !word.starts_with('-') {
            run.image = word.into();
            run.args = words.map(Into::into).collect();
            return Ok(run);
        }
        let Some((option, attached)) = option_of(word) else {
            continue;
        };
        let value = match attached {
            None if !SWITCHES.contains(&option.as_str()) => words.next(),
            attached => attached,
        };
        run.add_option(option, value.unwrap_or_default());
    }
}

/// An option's name, and its value if that is in the same word. `None` for short switches.
fn option_of(word: &str) -> Option<(String, Option<&str>)> {
    if word.starts_with("--") {
        let (option, value) = split_option(word);
        return (option != "--").then(|| (option.into(), value));
    }
    let mut letters = word[1..]
        .trim_start_matches(|c| SHORT_SWITCHES.contains(c))
        .chars();
    let option = format!("-{}", letters.next()?);
    let value = letters.as_str().trim_start_matches(['=', ' ']);
    Some((option, Some(value).filter(|value| !value.is_empty())))
}

impl DockerRun {
    fn add_option(&mut self, option: String, value: &str) {
        match option.as_str() {
            "-e" | "--env" => {
                let (name, value) = split_option(value);
                self.env.push((name.into(), value.map(Into::into)));
            }
            "-v" | "--volume" => self.volumes.push(Volume::from_short_form(value)),
            "--mount" => self.volumes.push(Volume::from_long_form(value)),
            "--entrypoint" => self.entrypoint = Some(value.into()),
            known if IGNORED_OPTIONS.contains(&known) => {}
            _ => self.left_out.push(option),
        }
    }
}
