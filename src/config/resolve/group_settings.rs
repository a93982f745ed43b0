//! Turns a group's settings into a group, with a default for each setting that is left out.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use super::{
    model::{DEFAULT_MODEL, Models},
    scope::Scopes,
    transcription,
};
use crate::{
    config::{
        desired::{Group, Limits, Mount, Transcriber},
        group_files::{GroupFiles, TableFiles},
        types::{self, Config, GroupSettings, NetworkLevel, Trigger},
    },
    domain::names::Name,
    policy::address::Network,
};

pub const DEFAULT_LIMITS: Limits = Limits {
    memory_bytes: 2 << 30,
    cpus: None,
    pids: 1024,
};
const DEFAULT_DISK_BYTES: u64 = 5 << 30;
const DEFAULT_DAILY_TOKENS: u64 = 20_000_000;
const DEFAULT_MAX_STEPS: u32 = 50;
const DEFAULT_TURN_TIMEOUT: Duration = Duration::from_secs(15 * 60);

/// The least `memory` or `disk`. With less memory than this, the agent itself does not start.
const MIN_SIZE_BYTES: u64 = 16 << 20;

pub type Groups = BTreeMap<Name, Arc<Group>>;

/// Holds all that a group's settings can refer to.
pub struct GroupBuilder<'a> {
    assistant_name: &'a str,
    models: &'a Models,
    transcriber: Option<Arc<Transcriber>>,
    scopes: &'a Scopes,
    pub files: &'a GroupFiles,
}

impl<'a> GroupBuilder<'a> {
    pub fn new(
        config: &'a Config,
        models: &'a Models,
        transcriber: Option<Arc<Transcriber>>,
        scopes: &'a Scopes,
        files: &'a GroupFiles,
    ) -> Self {
        Self {
            assistant_name: &config.assistant.name,
            models,
            transcriber,
            scopes,
            files,
        }
    }

    /// A registered group with these settings and no chats. A declared group adds its own keys to
    /// this. Invalid settings are skipped, since they are reported where they are written.
    pub fn build(&self, name: &Name, settings: GroupSettings, files: TableFiles) -> Group {
        let model_name = settings.model.as_deref().unwrap_or(DEFAULT_MODEL);
        let model = self.models.get(model_name);
        let transcriber = self
            .transcriber
            .clone()
            .or_else(|| transcription::of_model(model?));
        let memory_bytes = settings.memory.as_deref().and_then(parse_size);
        Group {
            name: name.clone(),
            admin: false,
            is_demoted: false,
            registered: true,
            chats: Vec::new(),
            token: None,
            scopes: self.find_scopes(settings.scopes.as_deref().unwrap_or_default()),
            senders: settings.senders,
            trigger: self.trigger_word(settings.trigger),
            follow_up: settings.follow_up.map(|span| span.0),
            model: model.cloned(),
            transcriber: transcriber.filter(|_| settings.transcribe != Some(false)),
            engine: settings.engine.unwrap_or_default(),
            instructions: files.instructions.filter(|text| !text.is_empty()),
            playbooks: files.playbooks.unwrap_or_default(),
            network: resolve_network(settings.network.as_ref()),
            mounts: settings
                .mounts
                .iter()
                .flatten()
                .map(resolve_mount)
                .collect(),
            hooks: BTreeMap::new(),
            image: settings.image,
            limits: Limits {
                memory_bytes: memory_bytes.unwrap_or(DEFAULT_LIMITS.memory_bytes),
                cpus: settings.cpus,
                pids: settings.pids.unwrap_or(DEFAULT_LIMITS.pids),
            },
            disk_bytes: settings
                .disk
                .as_deref()
                .and_then(parse_size)
                .unwrap_or(DEFAULT_DISK_BYTES),
            daily_tokens: settings.daily_tokens.unwrap_or(DEFAULT_DAILY_TOKENS),
            daily_cost: settings.daily_cost,
            max_steps: settings.max_steps.unwrap_or(DEFAULT_MAX_STEPS),
            turn_timeout: settings
                .turn_timeout
                .map_or(DEFAULT_TURN_TIMEOUT, |span| span.0),
        }
    }

    fn find_scopes(&self, names: &[Name]) -> Scopes {
        let mut found = Scopes::new();
        for name in names {
            if let Some(scope) = self.scopes.get(name) {
                found.insert(name.clone(), scope.clone());
            }
        }
        found
    }

    fn trigger_word(&self, trigger: Option<Trigger>) -> Option<String> {
        match trigger {
            Some(Trigger::Word(word)) => Some(word),
            Some(Trigger::Default(true)) | None => Some(format!("@{}", self.assistant_name)),
            Some(Trigger::Default(false)) => None,
        }
    }
}

/// A group's own settings, with those that it leaves out taken from `defaults`.
pub fn inherit(own: &GroupSettings, defaults: &GroupSettings) -> GroupSettings {
    fn own_or<T: Clone>(own: &Option<T>, default: &Option<T>) -> Option<T> {
        own.as_ref().or(default.as_ref()).cloned()
    }
    GroupSettings {
        model: own_or(&own.model, &defaults.model),
        engine: own_or(&own.engine, &defaults.engine),
        scopes: own_or(&own.scopes, &defaults.scopes),
        trigger: own_or(&own.trigger, &defaults.trigger),
        senders: own_or(&own.senders, &defaults.senders),
        follow_up: own_or(&own.follow_up, &defaults.follow_up),
        transcribe: own_or(&own.transcribe, &defaults.transcribe),
        instructions: own_or(&own.instructions, &defaults.instructions),
        playbooks: own_or(&own.playbooks, &defaults.playbooks),
        network: own_or(&own.network, &defaults.network),
        mounts: own_or(&own.mounts, &defaults.mounts),
        image: own_or(&own.image, &defaults.image),
        disk: own_or(&own.disk, &defaults.disk),
        memory: own_or(&own.memory, &defaults.memory),
        cpus: own_or(&own.cpus, &defaults.cpus),
        pids: own_or(&own.pids, &defaults.pids),
        daily_cost: own_or(&own.daily_cost, &defaults.daily_cost),
        daily_tokens: own_or(&own.daily_tokens, &defaults.daily_tokens),
        max_steps: own_or(&own.max_steps, &defaults.max_steps),
        turn_timeout: own_or(&own.turn_timeout, &defaults.turn_timeout),
    }
}

fn resolve_network(network: Option<&types::Network>) -> Network {
    match network {
        Some(types::Network::Level(NetworkLevel::Public)) => Network::Public,
        Some(types::Network::Hosts(hosts)) if !hosts.is_empty() => {
            Network::Hosts(hosts.iter().filter_map(|host| host.parse().ok()).collect())
        }
        _ => Network::None,
    }
}

pub fn resolve_mount(keys: &types::Mount) -> Mount {
    let name = match &keys.name {
        Some(name) => name.to_string(),
        None => {
            let last_part = keys.host.file_name().unwrap_or_default();
            last_part.to_string_lossy().into()
        }
    };
    Mount {
        host: keys.host.clone(),
        name,
        write: keys.write,
    }
}

/// Reads a size such as "512m" or "2GiB" as bytes. Returns `None` if it is too small or too large.
pub fn parse_size(size: &str) -> Option<u64> {
    let size = size.to_lowercase();
    let unit_start = size.find(char::is_alphabetic).unwrap_or(size.len());
    let (number, unit) = size.split_at(unit_start);
    let number: f64 = number.trim().parse().ok()?;
    let bytes = number * bytes_per_unit(unit)? as f64;
    let allowed = MIN_SIZE_BYTES as f64..i64::MAX as f64;
    allowed.contains(&bytes).then_some(bytes as u64)
}

/// All units are powers of 1,024, as they are for container runtimes.
fn bytes_per_unit(unit: &str) -> Option<u64> {
    match unit {
        "" | "b" | "ib" => Some(1),
        "k" | "kb" | "kib" => Some(1 << 10),
        "m" | "mb" | "mib" => Some(1 << 20),
        "g" | "gb" | "gib" => Some(1 << 30),
        "t" | "tb" | "tib" => Some(1 << 40),
        _ => None,
    }
}
