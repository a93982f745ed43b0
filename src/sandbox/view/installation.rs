//! Finds what a skill's programs need of the host in order to run.
//!
//! No file is read, and no symlink is followed, in a place that a group or a skill can write.

use std::{
    collections::{BTreeMap, HashSet},
    env,
    ffi::OsString,
    fs,
    io::Read,
    path::{Path, PathBuf},
};

use serde::Deserialize;
use url::Url;

use super::layout::{entries, installation_of, prefix_parts, project_of};
use crate::{
    config::container::Program,
    platform::{
        files::{is_executable, open_without_blocking},
        process::OWN_NAME,
        symlinks::trace,
    },
    policy::installation::{is_one_of, is_script, is_shell, shell_words},
    sandbox::mounts::{Checker, named::scripts_of},
};

/// Only this much of the start of a file is read.
const MAX_READ_BYTES: u64 = 8192;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Need {
    /// The skill may run it, as it may any program on its `PATH`.
    Possible,
    /// It belongs to one of the skill's own programs.
    Certain,
}

/// What pip and uv record of a package that was installed from a directory.
#[derive(Deserialize)]
struct DirectUrl {
    url: String,
    dir_info: DirectoryInfo,
}

#[derive(Deserialize)]
struct DirectoryInfo {
    editable: bool,
}

pub struct Finder<'a> {
    checker: &'a Checker,
    /// The paths to mount, with their symlinks still in them. Some may not exist.
    pub found: BTreeMap<PathBuf, Need>,
    /// The files whose own needs have been added.
    followed: HashSet<(PathBuf, Need)>,
    /// The real directories on the `PATH` that have been searched for symlinks.
    searched: HashSet<PathBuf>,
    search_path: OsString,
}

impl<'a> Finder<'a> {
    pub fn new(checker: &'a Checker) -> Self {
        Self {
            checker,
            found: BTreeMap::new(),
            followed: HashSet::new(),
            searched: HashSet::new(),
            search_path: OsString::new(),
        }
    }

    /// Adds what a program needs, and returns the paths without which it cannot start. With an
    /// image, its command is not the host's.
    pub fn add_program(&mut self, program: &Program, has_image: bool) -> Vec<PathBuf> {
        let own_search_path = program.search_path.clone().map(OsString::from);
        self.search_path = own_search_path.or(env::var_os("PATH")).unwrap_or_default();
        let mut files = scripts_of(program);
        files.retain(|script| script.is_file());
        if !has_image && program.command != OWN_NAME {
            files.extend(self.look_up(&program.command, &program.cwd));
            self.add_search_path();
            self.add_command_line(program);
        }
        for file in &files {
            self.add_file(file, Need::Certain);
        }
        if program.cwd.is_dir() && program.cwd != Path::new("/") {
            self.add_directory(&program.cwd);
            files.push(program.cwd.clone());
        }
        files
    }

    /// Adds a program, or a part of an installation.
    pub fn add_file(&mut self, path: &Path, need: Need) {
        let is_certain = need == Need::Certain;
        self.add(path, need);
        if !self.followed.insert((path.into(), need)) || self.checker.is_controlled(path) {
            return;
        }
        let mut steps = HashSet::new();
        let Some(real) = trace(path, &mut steps) else {
            return;
        };
        // The `python` of a virtual environment is a symlink that leads out of it.
        for root in steps.iter().filter_map(|step| installation_of(step)) {
            self.add(&root, need);
            self.add_python_environment(&root, need);
        }
        if installation_of(&real).is_none() {
            for part in prefix_parts(&real) {
                self.add(&part, need);
            }
            if is_certain {
                self.add_directory(project_of(&real));
                for directory in real.ancestors().skip(1) {
                    self.add(&directory.join("node_modules"), need);
                }
            }
        }
        if is_certain {
            self.add_interpreter(&real);
        }
    }

    pub fn add(&mut self, path: &Path, need: Need) {
        let known = self.found.entry(path.into()).or_insert(need);
        *known = need.max(*known);
    }

    fn add_directory(&mut self, directory: &Path) {
        self.add(directory, Need::Certain);
        for name in [".venv", "venv"] {
            self.add_python_environment(&directory.join(name), Need::Certain);
        }
    }

    /// A server may run any program on its `PATH`, and many of those are symlinks.
    fn add_search_path(&mut self) {
        let directories = Vec::from_iter(env::split_paths(&self.search_path));
        for directory in directories.iter().filter(|path| path.is_absolute()) {
            self.add_file(directory, Need::Possible);
            let Ok(real) = directory.canonicalize() else {
                continue;
            };
            let is_new = self.searched.insert(real.clone());
            if !is_new || installation_of(&real).is_some() || self.checker.is_controlled(directory)
            {
                continue;
            }
            for link in entries(&real).filter(|entry| entry.is_symlink()) {
                let target = link.canonicalize();
                if target.is_ok_and(|target| !self.checker.is_system(&target) && target.is_file()) {
                    self.add_file(&link, Need::Possible);
                }
            }
        }
    }

    /// Adds what the arguments of a shell, `env` or uv make it run.
    fn add_command_line(&mut self, program: &Program) {
        let command = Path::new(&program.command);
        if is_one_of(command.file_name(), &["uv", "uvx"])
            && let Some(home) = env::home_dir()
        {
            self.add(&home.join(".local/share/uv/python"), Need::Possible);
        }
        if !is_shell(command) && !command.ends_with("env") {
            return;
        }
        let mut cwd = program.cwd.clone();
        let mut previous = "";
        for word in program.args.iter().flat_map(|arg| shell_words(arg)) {
            if previous == "cd" {
                cwd.push(word);
                self.add_directory(&cwd);
            } else if let Some(file) = self.look_up(word, &cwd) {
                self.add_file(&file, Need::Certain);
            } else {
                self.add_if_program(&cwd.join(word));
            }
            previous = word;
        }
    }

    fn add_if_program(&mut self, path: &Path) {
        let is_program = is_executable(path) || is_script(path) || path.ends_with("bin/activate");
        if path.is_absolute() && is_program && path.is_file() {
            self.add_file(path, Need::Certain);
        }
    }

    /// Follows the `#!` line. A shell script is often a wrapper that names the real program.
    fn add_interpreter(&mut self, script: &Path) {
        let text = self.read(script);
        let first_line = text.lines().next().and_then(|line| line.strip_prefix("#!"));
        let words = first_line.unwrap_or_default().split_whitespace();
        let mut runs_in_shell = is_one_of(script.extension(), &["sh", "bash"]);
        for word in words {
            if let Some(interpreter) = self.look_up(word, "/".as_ref()) {
                runs_in_shell |= is_shell(&interpreter);
                self.add_file(&interpreter, Need::Certain);
            }
        }
        if runs_in_shell {
            let code = text.lines().filter(|line| !line.trim().starts_with('#'));
            for word in code.flat_map(shell_words) {
                self.add_if_program(word.as_ref());
            }
        }
    }

    /// If `root` is a virtual environment, adds its base interpreter and its editable packages.
    fn add_python_environment(&mut self, root: &Path, need: Need) {
        let config = root.join("pyvenv.cfg");
        if !self.followed.insert((config.clone(), need)) {
            return;
        }
        let settings = self.read(&config);
        let mut settings = settings.lines().filter_map(|line| line.split_once('='));
        let Some((_, base)) = settings.find(|(name, _)| name.trim() == "home") else {
            return;
        };
        self.add(root, need);
        self.add_file(&root.join("bin/python"), need);
        self.add_file(base.trim().as_ref(), Need::Possible);
        if need == Need::Certain {
            let versions = entries(&root.join("lib"));
            for entry in versions.flat_map(|version| entries(&version.join("site-packages"))) {
                for directory in self.directories_named_by(&entry) {
                    self.add(&directory, need);
                }
            }
        }
    }

    /// The directories that an entry of `site-packages` has Python import from.
    fn directories_named_by(&self, entry: &Path) -> Vec<PathBuf> {
        if is_one_of(entry.extension(), &["pth"]) {
            return self.read(entry).lines().map(PathBuf::from).collect();
        }
        let origin = serde_json::from_str(&self.read(&entry.join("direct_url.json"))).ok();
        let editable = origin.filter(|origin: &DirectUrl| origin.dir_info.editable);
        let directory = editable.and_then(|it| Url::parse(&it.url).ok()?.to_file_path().ok());
        Vec::from_iter(directory)
    }

    fn look_up(&self, command: &str, cwd: &Path) -> Option<PathBuf> {
        which::which_in(command, Some(&self.search_path), cwd).ok()
    }

    /// The start of a file. It is empty if the file is missing, or cannot be trusted.
    fn read(&self, path: &Path) -> String {
        let mut bytes = Vec::new();
        if fs::metadata(path).is_ok_and(|metadata| metadata.is_file())
            && !self.checker.is_controlled(path)
            && let Ok(file) = open_without_blocking(path)
        {
            let _ = file.take(MAX_READ_BYTES).read_to_end(&mut bytes);
        }
        String::from_utf8_lossy(&bytes).into()
    }
}
