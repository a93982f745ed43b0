//! `[groups]`, and those that an admin registered.

use std::{
    collections::{BTreeMap, HashMap},
    io::ErrorKind,
    sync::Arc,
    time::Duration,
};

use super::{
    Resolver,
    model::{
        Models, {self},
    },
    scope::Scopes,
    settings::{bytes, inherit, mount, network},
};
use crate::{
    config::{
        desired::{Group, Limits},
        key, registered,
        types::{
            GroupSettings, Inbound, Trigger, {self},
        },
    },
    domain::names::{ChatId, Name},
    policy::pin,
    wire::{Api, Engine},
};

pub type Groups = BTreeMap<Name, Arc<Group>>;

impl<'a> Resolver<'a> {
    pub(super) fn groups(&mut self, models: &Models, scopes: &Scopes) -> Groups {
        let config = self.config;
        self.check_settings(&["defaults"], &config.defaults);
        self.check_settings(&["registration"], &config.registration);
        if config
            .registration
            .mounts
            .as_ref()
            .is_some_and(|mounts| !mounts.is_empty())
        {
            self.problems
                .error(
                    &["registration", "mounts"],
                    "a registered group cannot have mounts",
                )
                .fix("declare the group");
        }
        let (mut groups, mut owners) = (Groups::new(), HashMap::new());
        for (name, keys) in config.groups.iter().filter(|(_, keys)| keys.enable) {
            self.check_settings(&["groups", name], &keys.settings);
            let group = Group {
                admin: keys.admin,
                registered: false,
                chats: self.chats(name, keys, &mut owners),
                token: keys.token.as_ref().map(|source| self.secrets.read(source)),
                ..self.group(
                    name,
                    inherit(&keys.settings, &config.defaults),
                    models,
                    scopes,
                )
            };
            self.check_group(&group, keys);
            groups.insert(name.clone(), group.into());
        }
        // One that is not registered yet is checked too, so that registering it cannot break the config.
        let newcomer = "registration"
            .parse()
            .ok()
            .filter(|_| config.registration != GroupSettings::default());
        let newcomer =
            newcomer.map(|name| self.group(&name, config.registration.clone(), models, scopes));
        if let Some(group) = &newcomer {
            self.check_engine(&["registration"], group);
        }
        groups.extend(self.registered(models, scopes));
        self.check_asserts(&groups, newcomer.as_ref());
        self.warn_of_approvals(&groups, scopes);
        groups
    }

    /// A group with these settings and nothing more, as a registered one starts.
    fn group(&self, name: &Name, keys: GroupSettings, models: &Models, scopes: &Scopes) -> Group {
        let granted = keys
            .scopes
            .iter()
            .flatten()
            .filter_map(|name| Some((name.clone(), scopes.get(name)?.clone())));
        Group {
            name: name.clone(),
            admin: false,
            registered: true,
            chats: vec![],
            token: None,
            scopes: granted.collect(),
            senders: keys.senders,
            trigger: match keys.trigger {
                Some(Trigger::Default(false)) => None,
                Some(Trigger::Word(word)) => Some(word),
                _ => Some(format!("@{}", self.config.assistant.name)),
            },
            follow_up: keys.follow_up.map(|span| span.0),
            model: models
                .get(keys.model.as_deref().unwrap_or(model::DEFAULT))
                .cloned(),
            engine: keys.engine.unwrap_or_default(),
            instructions: keys.instructions,
            network: network(keys.network.as_ref()),
            mounts: keys.mounts.iter().flatten().map(mount).collect(),
            image: keys.image,
            limits: Limits {
                memory_bytes: keys.memory.as_deref().and_then(bytes).unwrap_or(2 << 30),
                cpus: keys.cpus,
                pids: keys.pids.unwrap_or(1024),
            },
            daily_tokens: keys.daily_tokens.unwrap_or(20_000_000),
            max_steps: keys.max_steps.unwrap_or(50),
            turn_timeout: keys
                .turn_timeout
                .map_or(Duration::from_secs(900), |span| span.0),
        }
    }

    fn inbound_of(&self, chat: &ChatId) -> Option<&'a Inbound> {
        self.config
            .skills
            .get(chat.skill())
            .filter(|skill| skill.enable)?
            .inbound
            .as_ref()
    }

    fn chats(
        &mut self,
        name: &'a Name,
        keys: &'a types::Group,
        owners: &mut HashMap<&'a ChatId, &'a Name>,
    ) -> Vec<ChatId> {
        for (at, chat) in keys.chats.iter().enumerate() {
            let (key, skill) = (["groups", name, "chats", &at.to_string()], chat.skill());
            if let Some(owner) = owners.insert(chat, name) {
                self.problems
                    .error(&key, format!("this chat is already in the group `{owner}`"))
                    .fix("keep it in one");
            }
            match self.config.skills.get(skill).filter(|skill| skill.enable) {
                None => self.report_absent_skill(&key, skill),
                Some(types::Skill { inbound: None, .. }) => {
                    self.problems
                        .error(&key, format!("`{skill}` is not a channel"))
                        .fix(format!("add [skills.{skill}.inbound]"));
                }
                Some(types::Skill {
                    inbound: Some(inbound),
                    ..
                }) if keys.admin && !inbound.senders_are_verified() => {
                    self.problems
                        .error(&key, format!("senders on `{skill}` can be forged, so it cannot carry an admin group"))
                        .fix("move this chat to a group that is not admin");
                }
                Some(types::Skill { outbound: None, .. }) => {
                    self.problems
                        .warn(&key, "no reply can be sent here")
                        .fix(format!("add [skills.{skill}.outbound]"));
                }
                Some(_) => {}
            }
        }
        keys.chats
            .iter()
            .filter(|chat| self.inbound_of(chat).is_some())
            .cloned()
            .collect()
    }

    fn check_group(&mut self, group: &Group, keys: &types::Group) {
        let name = &*group.name;
        if group.admin && !keys.chats.is_empty() && group.senders.is_none() {
            self.problems
                .error(
                    &["groups", name, "senders"],
                    "an admin group with chats must say who may write",
                )
                .fix("add `senders = [\"skill:id\"]`");
        }
        if !keys.chats.is_empty() {
            self.need_model(group);
        }
        self.check_engine(&["groups", name], group);
        if group.token.is_some() && self.config.daemon.listen.is_none() {
            self.problems
                .warn(
                    &["groups", name, "token"],
                    "this has no effect with no port open",
                )
                .fix("set `daemon.listen`");
        }
        if keys.settings.follow_up.is_some() && group.trigger.is_none() {
            self.problems
                .warn(
                    &["groups", name, "follow_up"],
                    "this has no effect with no trigger",
                )
                .fix("remove it");
        }
        for (scope_name, scope) in &group.scopes {
            let pins = scope
                .policy
                .rules
                .values()
                .map(|rule| &rule.pin)
                .chain([&scope.policy.pin]);
            let needs_chat = pins.flat_map(|table| table.values()).any(pin::uses_chat);
            if needs_chat && !group.chats.iter().any(|chat| *chat.skill() == *scope.skill) {
                let message = format!(
                    "`{scope_name}` is pinned to {{chat}}, but the group has no chat on `{}`",
                    scope.skill
                );
                self.problems
                    .warn(&["groups", name, "scopes"], message)
                    .fix("add a chat, or remove the scope");
            }
        }
    }

    /// A model that is named but not declared was reported where it is named.
    pub(super) fn need_model(&mut self, group: &Group) {
        let own = self
            .config
            .groups
            .get(&group.name)
            .and_then(|keys| keys.settings.model.as_ref());
        if own.or(self.config.defaults.model.as_ref()).is_none()
            && !self.config.models.contains_key(model::DEFAULT)
        {
            self.problems
                .error(
                    &["groups", &group.name, "model"],
                    "the group needs a model, and there is no `default`",
                )
                .fix("declare [models.default], or name another with `model`");
        }
    }

    fn check_engine(&mut self, table: &[&str], group: &Group) {
        let Some(model) = &group.model else { return };
        let (at, message, fix) = match group.engine {
            Engine::ClaudeCode if model.shown.api == Api::Openai => (
                "engine",
                "\"claude-code\" cannot use an \"openai\" model",
                "name an \"anthropic\" or \"ollama\" `model`",
            ),
            Engine::Builtin if model.shown.oauth => (
                "model",
                "the model's `oauth_token` works only in Claude Code",
                "add `engine = \"claude-code\"`, or use a `key`",
            ),
            _ => return,
        };
        self.problems
            .error(&key::join(table, &[at]), message)
            .fix(fix);
    }

    /// Nothing about a registered group is an error: the operator must stay free to change the config.
    fn registered(&mut self, models: &Models, scopes: &Scopes) -> Groups {
        let registered = registered::read(&self.state_dir).unwrap_or_else(|error| {
            if !matches!(
                error.kind(),
                ErrorKind::PermissionDenied | ErrorKind::NotADirectory
            ) {
                let file = registered::file(&self.state_dir);
                self.problems.warn(
                    &["registration"],
                    format!("cannot read {}: {error}", file.display()),
                );
            }
            Default::default()
        });
        let declared = self.config.groups.iter().filter(|_| !registered.is_empty());
        let mut owners: HashMap<_, _> = declared
            .flat_map(|(name, keys)| keys.chats.iter().map(move |chat| (chat, name)))
            .collect();
        let mut groups = Groups::new();
        for (name, chats) in &registered {
            let group = self.group(name, self.config.registration.clone(), models, scopes);
            let namesake = self.config.groups.get_key_value(name).map(|(name, _)| name);
            let (key, why) = if let Some(owner) =
                namesake.or_else(|| chats.iter().find_map(|chat| owners.get(chat).copied()))
            {
                (vec!["groups", owner], format!("gives way to `{owner}`"))
            } else if let Some(chat) = chats.iter().find(|chat| self.inbound_of(chat).is_none()) {
                (
                    vec!["registration"],
                    format!("is off, because `{}` is not a channel", chat.skill()),
                )
            } else if group.model.is_none() {
                (
                    vec!["registration"],
                    "is off, because it has no model".into(),
                )
            } else {
                self.check_engine(&["registration"], &group);
                owners.extend(chats.iter().map(|chat| (chat, name)));
                groups.insert(
                    name.clone(),
                    Group {
                        chats: chats.clone(),
                        ..group
                    }
                    .into(),
                );
                continue;
            };
            self.problems
                .warn(&key, format!("the registered group `{name}` {why}"));
        }
        groups
    }

    fn warn_of_approvals(&mut self, groups: &Groups, scopes: &Scopes) {
        if groups
            .values()
            .any(|group| group.admin && !group.chats.is_empty())
        {
            return;
        }
        for (name, scope) in scopes {
            for (tool, _) in scope.policy.rules.iter().filter(|(_, rule)| rule.approve) {
                self.problems
                    .warn(
                        &["scopes", name, "rules", tool, "approve"],
                        "no admin group has a chat, so only the terminal can approve",
                    )
                    .fix("give an admin group a chat");
            }
        }
    }
}
