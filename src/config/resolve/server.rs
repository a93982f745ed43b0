//! Works out how to start or reach a skill's server, and how to start its other programs.

use std::{collections::BTreeMap, path::Path};

use super::{oauth, secrets::SecretReader, values::parse_url};
use crate::{
    config::{
        desired::{Process, Server, Text, Transport},
        paths::{expand_state, expand_state_in_path},
        problem::Problems,
        types::{self, Config, Helper, Place, TextOrSecret},
    },
    wire::paths::HOME as SANDBOX_HOME,
};

pub struct ServerBuilder<'a> {
    /// The assistant's zone, which each program gets as TZ.
    timezone: Option<&'a str>,
    secrets: &'a mut SecretReader,
}

impl<'a> ServerBuilder<'a> {
    pub fn new(config: &'a Config, secrets: &'a mut SecretReader) -> Self {
        Self {
            timezone: config.assistant.timezone.as_deref(),
            secrets,
        }
    }

    /// The server of the skill `name`, with `home` as its HOME.
    pub fn server(
        &mut self,
        name: &str,
        skill: &types::Skill,
        home: &Path,
        problems: &mut Problems,
    ) -> Server {
        let url = match &skill.url {
            Some(url) => parse_url(&["skills", name, "url"], url, problems),
            None => None,
        };
        let transport = match (url, skill.place()) {
            (Some(url), _) => Transport::Http {
                url,
                headers: self.secrets.read_table(&skill.headers, home),
                oauth: oauth::resolve(skill, self.secrets),
            },
            (None, Place::Container | Place::Host) => {
                Transport::Stdio(self.server_process(name, skill, home))
            }
            (None, Place::Sandbox) => {
                let process = self.server_process(name, skill, Path::new(SANDBOX_HOME));
                Transport::Sandbox {
                    command: process.command,
                    args: process.args,
                    env: without_secrets(process.env),
                }
            }
        };
        let inbound = skill.inbound.as_ref();
        Server {
            transport,
            timeout: skill.timeout.0,
            start_timeout: skill.start_timeout.0,
            push_notification: inbound.and_then(|inbound| inbound.notification.clone()),
        }
    }

    /// One program of a skill. It inherits the skill's variables and working directory.
    pub fn process(
        &mut self,
        name: &str,
        skill: &types::Skill,
        program: &Helper,
        home: &Path,
    ) -> Process {
        let mut env = self.secrets.references_if_set(&skill.pass_env);
        env.extend(skill.env.clone());
        env.extend(program.env.clone());
        if let Some(zone) = self.timezone {
            env.entry("TZ".into())
                .or_insert(TextOrSecret::Text(zone.into()));
        }
        let cwd = match program.cwd.as_ref().or(skill.cwd.as_ref()) {
            Some(cwd) => expand_state_in_path(cwd, home),
            None if skill.runs_in_image() => ".".into(),
            None => home.into(),
        };
        Process {
            command: expand_state(program.command.as_deref().unwrap_or_default(), home),
            args: program
                .args
                .iter()
                .map(|arg| expand_state(arg, home))
                .collect(),
            env: self.secrets.read_table(&env, home),
            cwd,
            home: home.into(),
            log_stdout: program.log_stdout,
            fatal_lines: skill.fatal_lines.values().cloned().collect(),
            package_of: skill.package.as_ref().and_then(|_| name.parse().ok()),
            container: None,
        }
    }

    fn server_process(&mut self, name: &str, skill: &types::Skill, home: &Path) -> Process {
        let program = Helper {
            command: skill.command.clone(),
            args: skill.args.clone(),
            ..Helper::default()
        };
        self.process(name, skill, &program, home)
    }
}

fn without_secrets(env: BTreeMap<String, Text>) -> BTreeMap<String, String> {
    env.into_iter()
        .filter_map(|(name, value)| match value {
            Text::Plain(text) => Some((name, text)),
            Text::Secret(_) => None,
        })
        .collect()
}
