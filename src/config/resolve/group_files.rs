//! Reads the files that `instructions` and `playbooks` name.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap, HashSet},
    path::{Path, PathBuf},
};

use crate::{
    config::{
        desired::Playbook,
        diagnostics::Severity,
        group_files::{GroupFiles, TableFiles},
        key::{self, Key},
        layers::read_text,
        playbook::{self, Pattern, is_playbook},
        problem::Problems,
        types::{Config, GroupSettings, Instructions},
    },
    domain::names::is_glob,
    platform::symlinks::{real_path, trace},
    policy::mount::refusal,
    wire::playbook::{FILE, MAX_PLAYBOOKS, Mistake},
};

const EXAMPLE: &str = "name a playbook's folder, or write \"FOLDER/*\" for all in a folder";

struct Reader<'a> {
    problems: &'a mut Problems,
    files: GroupFiles,
    /// The real paths at which some agent can write, by itself or through a skill.
    writable: Vec<PathBuf>,
    /// Many groups may name the same ones, and each is read and reported once.
    by_pattern: HashMap<PathBuf, Vec<Playbook>>,
    by_folder: HashMap<PathBuf, Option<Playbook>>,
}

pub fn read_all(config: &Config, state_dir: &Path, problems: &mut Problems) -> GroupFiles {
    let mut reader = Reader {
        problems,
        files: GroupFiles::default(),
        writable: writable_paths(config, state_dir),
        by_pattern: HashMap::new(),
        by_folder: HashMap::new(),
    };
    reader.files.defaults = reader.read_table(&["defaults"], &config.defaults);
    reader.files.registration = reader.read_table(&["registration"], &config.registration);
    for (name, keys) in config.groups.iter().filter(|(_, keys)| keys.enable) {
        let table = reader.read_table(&["groups", name], &keys.settings);
        reader.files.groups.insert(name.clone(), table);
    }
    reader.files
}

fn writable_paths(config: &Config, state_dir: &Path) -> Vec<PathBuf> {
    let mut paths = BTreeSet::from([state_dir]);
    let groups = config.groups.values().filter(|keys| keys.enable);
    for table in groups.map(|keys| &keys.settings).chain([&config.defaults]) {
        let writable = table.mounts.iter().flatten().filter(|mount| mount.write);
        paths.extend(writable.map(|mount| &*mount.host));
    }
    for skill in config.skills.values().filter(|keys| keys.enable) {
        let writable = skill.paths.iter().filter(|path| path.write);
        paths.extend(writable.map(|path| &*path.host));
    }
    paths.into_iter().map(real_path).collect()
}

impl Reader<'_> {
    fn read_table(&mut self, table: &[&str], settings: &GroupSettings) -> TableFiles {
        let instructions = settings.instructions.as_ref().map(|given| match given {
            Instructions::Text(text) => text.clone(),
            Instructions::File(given) => {
                self.read_instructions(&key::join(table, &["instructions", "file"]), &given.file)
            }
        });
        let list_key = key::join(table, &["playbooks"]);
        let patterns = settings.playbooks.as_ref();
        TableFiles {
            instructions,
            playbooks: patterns.map(|patterns| self.read_list(&list_key, patterns)),
        }
    }

    fn read_instructions(&mut self, key: &Key, file: &Path) -> String {
        if !self.may_read(key, file) {
            return String::new();
        }
        self.files.instruction_files.push(file.into());
        match read_text(file) {
            Ok(text) => text.trim().into(),
            Err(error) => {
                self.problems
                    .error(key, format!("cannot read {}: {error}", file.display()))
                    .fix("name a text file; a relative path starts at this file's directory");
                String::new()
            }
        }
    }

    /// The playbooks of all patterns, by name.
    fn read_list(&mut self, list_key: &Key, patterns: &[PathBuf]) -> Vec<Playbook> {
        let mut by_name = BTreeMap::new();
        for (index, pattern) in patterns.iter().enumerate() {
            let key = key::join(list_key, &[&index.to_string()]);
            if !self.by_pattern.contains_key(pattern) {
                let found = self.read_pattern(&key, pattern);
                self.by_pattern.insert(pattern.clone(), found);
            }
            for playbook in &self.by_pattern[pattern] {
                let name = &playbook.mount.name;
                let first = by_name.entry(name.clone()).or_insert(playbook.clone());
                if first.inode != playbook.inode {
                    let message = format!(
                        "{} and {} both have the name `{name}`",
                        first.mount.host.display(),
                        playbook.mount.host.display()
                    );
                    self.problems.error(&key, message).fix("rename one");
                }
            }
        }
        if by_name.len() > MAX_PLAYBOOKS {
            let message = format!("these are more playbooks than the limit of {MAX_PLAYBOOKS}");
            self.problems.error(list_key, message).fix("name fewer");
        }
        by_name.into_values().collect()
    }

    fn read_pattern(&mut self, key: &Key, written: &Path) -> Vec<Playbook> {
        let pattern = Pattern::new(written);
        if !self.may_read(key, pattern.base) {
            return Vec::new();
        }
        let has_wildcard = is_glob(&pattern.rest().to_string_lossy());
        if has_wildcard {
            self.files.playbook_globs.push(pattern.glob().join(FILE));
        } else {
            self.files.playbook_files.push(written.join(FILE));
        }
        let mut folders = match pattern.folders() {
            Ok(folders) => folders,
            Err(message) => {
                self.problems.error(key, message).fix(EXAMPLE);
                return Vec::new();
            }
        };
        for file in folders.iter().filter_map(|it| playbook::misnamed_file(it)) {
            let message = format!("{} is not read", file.display());
            self.problems
                .warn(key, message)
                .fix(format!("name it {FILE}"));
        }
        folders.retain(|folder| is_playbook(folder));
        if folders.is_empty() && has_wildcard {
            let message = format!("no folder with a {FILE} matches");
            self.problems.warn(key, message).fix(EXAMPLE);
        } else if folders.is_empty() {
            let message = format!("{} is not a folder with a {FILE}", written.display());
            self.problems.error(key, message).fix(EXAMPLE);
        }
        let mut found = Vec::new();
        for folder in folders {
            if !self.by_folder.contains_key(&folder) {
                let playbook = self.read_folder(key, &folder);
                self.by_folder.insert(folder.clone(), playbook);
            }
            found.extend(self.by_folder[&folder].clone());
        }
        found
    }

    fn read_folder(&mut self, key: &Key, folder: &Path) -> Option<Playbook> {
        let file = folder.join(FILE);
        if !self.may_read(key, &file) {
            return None;
        }
        self.files.playbook_files.push(file.clone());
        let reading = playbook::read(folder);
        let mut report = |severity, mistake: &Mistake| {
            self.problems
                .add(severity, key, mistake.message.clone())
                .point_into_file(&file, &reading.text, mistake.line);
        };
        for warning in &reading.warnings {
            report(Severity::Warning, warning);
        }
        if let Err(mistake) = &reading.playbook {
            report(Severity::Error, mistake);
        }
        reading.playbook.ok()
    }

    /// The host follows no path that an agent controls, and shows a model no credentials.
    fn may_read(&mut self, key: &Key, path: &Path) -> bool {
        let mut entries = HashSet::new();
        trace(path, &mut entries);
        let is_on_the_way = |dir: &&PathBuf| entries.iter().any(|entry| entry.starts_with(dir));
        let reason = match self.writable.iter().find(is_on_the_way) {
            Some(dir) => Some(format!("an agent can write in {}", dir.display())),
            // A pattern may start in a directory that holds more than it matches.
            None if path.is_dir() => None,
            None => refusal(&real_path(path), &[]),
        };
        let Some(reason) = reason else {
            return true;
        };
        self.problems
            .error(key, format!("{} is refused: {reason}", path.display()))
            .fix("keep it beside the config");
        false
    }
}
