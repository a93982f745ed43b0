//! Finds in a confined skill's errors the paths that it lacks, and tells the owner what to add.
//!
//! The hints go only to `status` and the skill's log, so no agent learns what the host has.

use std::{
    path::{Path, PathBuf},
    sync::LazyLock,
};

use regex::Regex;

use crate::{
    config::{container::SkillContainer, desired::Settings},
    domain::{
        hints::{Hints, paths_line},
        names::Name,
        text::one_line,
    },
    platform::symlinks::real_path,
    policy::{installation::is_general_directory, mount::refusal},
    sandbox::view::View,
};

/// Only this many of the paths in one text are looked up.
const MAX_PATHS: usize = 8;

/// Such a file holds secrets, so no hint suggests giving it to a skill.
const ENV_FILE: &str = ".env";

/// A path in quotes, which may have spaces, or a path that starts a word.
static PATH: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r#"'(/[^'"\\\n]+)'|"(/[^'"\\\n]+)\\?"|(?:^|[\s(=\[`]|file://)(/[\w.@+~/-]*\w)"#;
    Regex::new(pattern).expect("the pattern is valid")
});

/// How programs say that they may not write. They often name no whole path then.
const REFUSED_WRITE_PHRASES: &[&str] = &[
    "read-only",
    "readonly",
    "erofs",
    "permission denied",
    "eacces",
    "unable to open database",
];

pub struct PathHints {
    skill: Name,
    /// The server's working directory.
    cwd: Option<PathBuf>,
    package_dir: Option<PathBuf>,
    view: View,
    /// No line in the config would give a skill these.
    private_paths: Vec<PathBuf>,
    hints: Hints,
}

impl PathHints {
    pub fn new(container: &SkillContainer, view: View, settings: &Settings, hints: Hints) -> Self {
        let private_paths = settings.private_paths.iter().chain([&settings.state_dir]);
        Self {
            skill: container.skill.clone(),
            cwd: container
                .programs
                .first()
                .map(|program| real_path(&program.cwd)),
            package_dir: container.package_dir.as_deref().map(real_path),
            view,
            private_paths: private_paths.map(|path| real_path(path)).collect(),
            hints,
        }
    }

    /// Adds the hints about what the config names and the container does not get.
    pub fn add_hints_of_view(&self) {
        for hint in &self.view.hints {
            self.hints.add(&self.skill, hint.clone());
        }
    }

    /// Adds a hint for each path in `text` that the container does not see, or may not write.
    pub fn inspect(&self, text: &str) {
        let lower_case = text.to_lowercase();
        if !PATH.is_match(text) {
            let was_refused = REFUSED_WRITE_PHRASES
                .iter()
                .any(|phrase| lower_case.contains(phrase));
            if was_refused && let Some(hint) = self.hint_for_working_directory() {
                self.hints.add(&self.skill, one_line(&hint));
            }
            return;
        }
        let tried_to_write = lower_case.contains("read-only") || lower_case.contains("erofs");
        for found in PATH.captures_iter(text).take(MAX_PATHS) {
            let (_, [path]) = found.extract();
            if let Some(hint) = self.hint_for(path.as_ref(), tried_to_write) {
                self.hints.add(&self.skill, one_line(&hint));
            }
        }
    }

    fn hint_for_working_directory(&self) -> Option<String> {
        let cwd = self
            .cwd
            .as_ref()
            .filter(|cwd| self.view.is_writable(cwd) != Some(true))?;
        // A directory that holds a config or a manifest cannot be made writable as a whole.
        let wanted = match refusal(cwd, &self.private_paths) {
            Some(_) => cwd.join("DIRECTORY"),
            None => cwd.clone(),
        };
        Some(format!(
            "it seems to have tried to write in {}, which is read-only. If it should, {}",
            cwd.display(),
            paths_line(&self.skill, &wanted, true)
        ))
    }

    fn hint_for(&self, path: &Path, tried_to_write: bool) -> Option<String> {
        let is_writable = self.view.is_writable(path);
        if is_writable == Some(true) || (is_writable.is_some() && !tried_to_write) {
            return None;
        }
        let real = real_path(path);
        let mut package_dirs = self.package_dir.iter();
        if tried_to_write && package_dirs.any(|dir| real.starts_with(dir)) {
            return Some(format!(
                "it tried to write in its package, which is read-only. Its README should name a \
                 variable or an argument for its data. In skills.{}, set that to a path that \
                 starts with {{state}}/",
                self.skill
            ));
        }
        let wanted = match real.parent() {
            Some(directory) if tried_to_write && !real.is_dir() => directory,
            _ => &real,
        };
        let mut system_paths = self.view.system_paths.iter();
        if !wanted.exists()
            || wanted.ends_with(ENV_FILE)
            || is_general_directory(wanted)
            || system_paths.any(|system| wanted.starts_with(system))
            || refusal(wanted, &self.private_paths).is_some()
        {
            return None;
        }
        let problem = match self.view.is_writable(wanted) {
            None => "does not see",
            Some(false) if tried_to_write => "may not write",
            Some(_) => return None,
        };
        Some(format!(
            "it {problem} {}. If it should, {}",
            wanted.display(),
            paths_line(&self.skill, wanted, tried_to_write)
        ))
    }
}
