//! `[skills]`.

use std::{
    collections::{BTreeMap, HashMap},
    path::{Path, PathBuf},
};

use super::{Mappings, Resolver, secrets::with_state};
use crate::{
    config::{
        desired::{Channel, Process, Server, Skill, Text, Transport},
        key,
        types::{
            Helper, Place, TextOrSecret, {self},
        },
    },
    domain::names::{Name, ServiceId, TERMINAL},
    policy::{jq, pin},
};

impl Resolver<'_> {
    pub(super) fn skills(&mut self) -> BTreeMap<Name, Skill> {
        let mut mappings = Mappings::default();
        let enabled = self.config.skills.iter().filter(|(_, keys)| keys.enable);
        let skills = enabled.map(|(name, keys)| {
            mappings.check(name, keys, self.problems);
            self.check_skill(name, keys);
            self.check_needs(name, keys);
            (name.clone(), self.skill(name, keys))
        });
        skills.collect()
    }

    fn skill(&mut self, name: &str, keys: &types::Skill) -> Skill {
        let home = self.state_dir.join("skills").join(name);
        let mut helper = |at: &[&str], helper: &Helper| {
            let at = key::join(&["skills", name], at);
            if helper.command.as_ref().is_none_or(String::is_empty) {
                self.problems.missing(&at, "command", "\"PROGRAM\"");
            }
            self.check_names(&at, &helper.env, &BTreeMap::new());
            self.process(keys, helper, &home)
        };
        // A manifest may keep a service out of the log, and leave it to the config to declare one.
        let only_quiet = Helper {
            log_stdout: false,
            ..Helper::default()
        };
        let services = keys
            .services
            .iter()
            .filter(|(_, service)| **service != only_quiet);
        let services = services
            .map(|(id, keys)| {
                (
                    ServiceId::new(name, id),
                    helper(&["services", id], keys).into(),
                )
            })
            .collect();
        let setup = keys.setup.as_ref().map(|setup| helper(&["setup"], setup));
        let server = self.server(name, keys, &home).into();
        let channel =
            (keys.inbound.is_some() || keys.outbound.is_some()).then(|| self.channel(keys, home));
        Skill {
            keys: keys.clone(),
            server,
            channel,
            services,
            setup,
        }
    }

    /// The skill's server, with `home` as its HOME.
    pub(super) fn server(&mut self, name: &str, keys: &types::Skill, home: &Path) -> Server {
        let own = Helper {
            command: keys.command.clone(),
            args: keys.args.clone(),
            ..Helper::default()
        };
        let url = keys
            .url
            .as_ref()
            .and_then(|url| self.url(&["skills", name, "url"], url));
        let transport = match (url, keys.place) {
            (Some(url), _) => Transport::Http {
                url,
                headers: self.secrets.table(&keys.headers, home),
            },
            (None, Place::Host) => Transport::Stdio(self.process(keys, &own, home)),
            (None, Place::Sandbox) => {
                let Process {
                    command, args, env, ..
                } = self.process(keys, &own, Path::new(crate::wire::paths::HOME));
                let plain = |(name, text)| {
                    if let Text::Plain(text) = text {
                        Some((name, text))
                    } else {
                        None
                    }
                };
                Transport::Sandbox {
                    command,
                    args,
                    env: env.into_iter().filter_map(plain).collect(),
                }
            }
        };
        let push = keys
            .inbound
            .as_ref()
            .and_then(|inbound| inbound.notification.clone());
        Server {
            transport,
            timeout: keys.timeout.0,
            start_timeout: keys.start_timeout.0,
            push,
        }
    }

    fn process(&mut self, skill: &types::Skill, program: &Helper, home: &Path) -> Process {
        let mut env = self.secrets.present(&skill.pass_env);
        env.extend(skill.env.clone().into_iter().chain(program.env.clone()));
        if let Some(zone) = &self.config.assistant.timezone {
            env.entry("TZ".into())
                .or_insert(TextOrSecret::Text(zone.clone()));
        }
        Process {
            command: with_state(program.command.as_deref().unwrap_or_default(), home),
            args: program
                .args
                .iter()
                .map(|arg| with_state(arg, home))
                .collect(),
            env: self.secrets.table(&env, home),
            cwd: program
                .cwd
                .as_ref()
                .or(skill.cwd.as_ref())
                .map_or(home.into(), |cwd| under(cwd, home)),
            home: home.into(),
            log_stdout: program.log_stdout,
        }
    }

    fn channel(&self, keys: &types::Skill, home: PathBuf) -> Channel {
        let assistant = &self.config.assistant.name;
        let mut vars = keys.vars.clone();
        vars.entry("assistant").or_insert(assistant.as_str().into());
        let mut inbound = keys.inbound.clone();
        inbound
            .iter_mut()
            .flat_map(|inbound| &mut inbound.file_roots)
            .for_each(|root| *root = under(root, &home));
        let named = inbound
            .as_ref()
            .map(|inbound| &inbound.file_roots)
            .filter(|roots| !roots.is_empty());
        let roots: Vec<_> = match named {
            Some(roots) => roots.iter().collect(),
            None => [&home].into_iter().chain(&keys.cwd).collect(),
        };
        let prefix = || {
            keys.outbound
                .as_ref()
                .and_then(|outbound| outbound.prefix.clone())
        };
        Channel {
            polls_each_chat: inbound.as_ref().is_some_and(|inbound| {
                inbound.tool.is_some() && jq::polls_each_chat(&inbound.args)
            }),
            file_roots: roots.into_iter().map(|root| under(root, &home)).collect(),
            prefix: keys
                .shared_account
                .then(|| prefix().unwrap_or_else(|| format!("{assistant}: "))),
            outbound: keys.outbound.clone(),
            chats: HashMap::new(),
            inbound,
            vars,
            home,
        }
    }

    fn check_skill(&mut self, name: &str, keys: &types::Skill) {
        let mut report = |error: bool, when: bool, at: &[&str], message: &str, fix: &str| {
            if when {
                self.problems
                    .add(error, &key::join(&["skills", name], at), message.into())
                    .fix(fix);
            }
        };
        let (remote, runs) = (
            keys.url.is_some(),
            keys.command
                .as_ref()
                .is_some_and(|command| !command.is_empty()),
        );
        let prefix = keys
            .outbound
            .as_ref()
            .and_then(|outbound| outbound.prefix.as_deref());
        let mut error = |when, at: &[&str], message, fix| report(true, when, at, message, fix);
        error(
            name == TERMINAL,
            &[],
            "this name stands for the terminal's chats",
            "choose another",
        );
        error(
            !remote && !runs,
            &["command"],
            "the skill has no server",
            "give `command`, `url` or `from`",
        );
        error(
            remote && runs,
            &["url"],
            "the skill has both `command` and `url`",
            "remove one, or unset it with null",
        );
        error(
            keys.timeout.0.is_zero(),
            &["timeout"],
            "no call can finish in this time",
            "write a longer one",
        );
        error(
            keys.start_timeout.0.is_zero(),
            &["start_timeout"],
            "no server starts in this time",
            "write a longer one",
        );
        let blank = keys.shared_account && prefix.is_some_and(|prefix| prefix.trim().is_empty());
        error(
            blank,
            &["outbound", "prefix"],
            "only the prefix tells the assistant from the owner",
            "remove this key",
        );
        let on_host = [
            ("url", remote),
            ("inbound", keys.inbound.is_some()),
            ("outbound", keys.outbound.is_some()),
            ("services", !keys.services.is_empty()),
            ("secrets", !keys.secrets.is_empty()),
            ("pass_env", !keys.pass_env.is_empty()),
        ];
        for (at, given) in on_host.into_iter().filter(|_| keys.place == Place::Sandbox) {
            error(
                given,
                &[at],
                "a skill in the sandbox cannot have this",
                "remove it, or write place = \"host\"",
            );
        }
        let mut warn = |when, at: &[&str], message| report(false, when, at, message, "remove it");
        let helpers = !keys.services.is_empty() || keys.setup.is_some();
        warn(
            !remote && !keys.headers.is_empty(),
            &["headers"],
            "this has no effect without `url`",
        );
        warn(
            remote && !keys.args.is_empty(),
            &["args"],
            "this has no effect without `command`",
        );
        warn(
            remote && !helpers && !keys.env.is_empty(),
            &["env"],
            "this has no effect without `command`",
        );
        warn(
            !keys.shared_account && prefix.is_some(),
            &["outbound", "prefix"],
            "this is only for a `shared_account`",
        );
        self.check_names(&key::of(&["skills", name]), &keys.env, &keys.headers);
        self.check_place(&["skills", name], keys.place, &keys.env);
    }

    /// What a manifest leaves for the config to fill in.
    fn check_needs(&mut self, name: &Name, keys: &types::Skill) {
        for (var, _) in keys.vars.iter().filter(|(_, value)| pin::is_empty(value)) {
            let fix = format!("set `vars.{var}` under [skills.{name}]");
            self.problems
                .error(
                    &["skills", name, "vars"],
                    format!("`{var}` is empty, and the skill needs it"),
                )
                .fix(fix);
        }
        let scopes = self
            .config
            .scopes
            .values()
            .filter(|scope| scope.enable && scope.skill.as_ref() == Some(name));
        for secret in keys.secrets.iter().filter(|_| keys.place == Place::Host) {
            let of_each = |scope: &types::Scope| {
                scope.env.contains_key(secret) || scope.headers.contains_key(secret)
            };
            let of_scopes = keys.inbound.is_none()
                && scopes.clone().next().is_some()
                && scopes.clone().all(of_each);
            if !keys.env.contains_key(secret) && !keys.headers.contains_key(secret) && !of_scopes {
                let table = if keys.url.is_some() { "headers" } else { "env" };
                self.problems
                    .error(
                        &["skills", name, table, secret],
                        "the skill needs this secret",
                    )
                    .fix(format!(
                        "add `{table}.{secret} = {{ env = \"{secret}\" }}` under [skills.{name}]"
                    ));
            }
        }
    }

    pub(super) fn check_place(
        &mut self,
        at: &[&str],
        place: Place,
        env: &BTreeMap<String, TextOrSecret>,
    ) {
        for (name, _) in env.iter().filter(|(_, value)| {
            place == Place::Sandbox && matches!(value, TextOrSecret::Secret(_))
        }) {
            self.problems
                .error(
                    &key::join(at, &["env", name]),
                    "no secret may enter a sandbox",
                )
                .fix("remove it, or run the skill with place = \"host\"");
        }
    }

    pub(super) fn check_names(
        &mut self,
        at: &[String],
        env: &BTreeMap<String, TextOrSecret>,
        headers: &BTreeMap<String, TextOrSecret>,
    ) {
        let variables = env
            .keys()
            .filter(|name| name.is_empty() || name.contains(['=', '\0']))
            .map(|name| ["env", name]);
        let headers = headers
            .keys()
            .filter(|name| hyper::header::HeaderName::try_from(*name).is_err());
        for key in variables.chain(headers.map(|name| ["headers", name])) {
            let problem = self.problems.error(
                &key::join(at, &key),
                "this cannot be the name of a variable or header",
            );
            problem.fix("use letters, digits, `_` and `-`").in_name = true;
        }
    }
}

fn under(path: &Path, home: &Path) -> PathBuf {
    with_state(&path.to_string_lossy(), home).into()
}
