//! An installed package, and how a skill's programs use it. Nothing here looks at its files.

use std::{env, fs::File, path::PathBuf, sync::Arc};

use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize};

use crate::config::{
    container::{Program, SkillContainer},
    desired::{Process, Settings, Text},
    install::{Dependencies, InstallRequest},
    package::{Package, Registry},
};

/// What the host keeps of an installation, where no installer can change it.
#[derive(Serialize, Deserialize)]
pub struct Record {
    pub package: Package,
    pub constraints: Vec<String>,
    pub dependencies: Dependencies,
    /// The directory that the installer filled.
    pub files: PathBuf,
    /// The host's Node or Python.
    pub interpreter: PathBuf,
    /// The package's own programs, without those of its dependencies.
    pub programs: Vec<String>,
}

impl Record {
    pub(super) fn satisfies(&self, request: &InstallRequest) -> bool {
        let locked = request.locked.as_ref();
        self.package == request.package
            && self.constraints == request.constraints
            && locked.is_none_or(|locked| *locked == self.dependencies)
    }

    /// The program that runs if the config names none.
    fn default_program(&self) -> Result<&str> {
        let package = &self.package;
        let comparable = |name: &str| name.to_lowercase().replace(['_', '.'], "-");
        let has_own_name = |name: &&String| comparable(name) == comparable(package.short_name());
        match self.programs.as_slice() {
            [] => bail!("{package} has no program; name another package, or set `command`"),
            [only] => Ok(only),
            several => several
                .iter()
                .find(has_own_name)
                .map(String::as_str)
                .with_context(|| {
                    let names = several.join(", ");
                    format!("{package} has several programs; set `command` to one of: {names}")
                }),
        }
    }

    /// Whether `command` runs from the installation, or is its interpreter.
    fn provides(&self, command: &str) -> bool {
        let interpreters: &[&str] = match self.package.registry {
            Registry::Npm => &["node"],
            Registry::Pypi => &["python", "python3"],
        };
        command.is_empty()
            || interpreters.contains(&command)
            || self.programs.iter().any(|program| program == command)
    }

    /// The directories that come first on `PATH`.
    fn program_dirs(&self) -> Vec<PathBuf> {
        match self.package.registry {
            Registry::Npm => vec![
                self.files.join("node_modules/.bin"),
                self.interpreter.with_file_name(""),
            ],
            Registry::Pypi => vec![self.files.join("venv/bin")],
        }
    }
}

/// It is not removed while this lives.
pub struct Installation {
    pub record: Record,
    _in_use: File,
}

impl Installation {
    pub(super) fn new(record: Record, in_use: File) -> Self {
        Self {
            record,
            _in_use: in_use,
        }
    }

    /// `process` with the package's programs first on its `PATH`, and in its container.
    pub(super) fn apply_to(&self, process: &Process, settings: &Settings) -> Result<Process> {
        let record = &self.record;
        let mut process = process.clone();
        let mut other_dirs = Vec::new();
        match process.env.get("PATH").map(Text::expose) {
            Some(Ok(own)) => other_dirs.extend(env::split_paths(own)),
            _ => other_dirs.extend(env::var_os("PATH").iter().flat_map(env::split_paths)),
        }
        if let Some(container) = &mut process.container {
            other_dirs.extend_from_slice(&settings.sandbox.path);
            self.add_to_container(Arc::make_mut(container));
        }

        if process.command.is_empty() {
            process.command = record.default_program()?.into();
        }
        let is_on_host =
            || which::which_in(&process.command, env::join_paths(&other_dirs).ok(), "/").is_ok();
        ensure!(
            record.provides(&process.command) || process.command.contains('/') || is_on_host(),
            "{} has no program `{}`; set `command` to one of: {}",
            record.package,
            process.command,
            record.programs.join(", ")
        );

        let search_path = env::join_paths(record.program_dirs().iter().chain(&other_dirs))?;
        let search_path = Text::Plain(search_path.to_string_lossy().into());
        process.env.insert("PATH".into(), search_path);
        Ok(process)
    }

    /// The host is told only of the interpreter. If it looked for the installation of one of the
    /// package's programs, it would follow symlinks that the installer made.
    fn add_to_container(&self, container: &mut SkillContainer) {
        let record = &self.record;
        container.package_dir = Some(record.files.clone());
        let interpreter = record.interpreter.to_string_lossy();
        for program in &mut container.programs {
            if record.provides(&program.command) {
                program.command = interpreter.to_string();
            }
        }
        let first = container.programs.first().cloned();
        container.programs.extend(first.map(|first| Program {
            command: interpreter.into(),
            args: Vec::new(),
            ..first
        }));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn default_program(package: &str, programs: &[&str]) -> Result<String> {
        let record = Record {
            constraints: Vec::new(),
            package: package.parse().unwrap(),
            dependencies: [].into(),
            files: PathBuf::new(),
            interpreter: PathBuf::new(),
            programs: programs.iter().copied().map(String::from).collect(),
        };
        record.default_program().map(String::from)
    }

    #[test]
    fn the_default_program_is_the_only_one_or_the_one_with_the_name_of_the_package() {
        let only = default_program("npm:notes@1.0.0", &["serve"]);
        assert_eq!(only.unwrap(), "serve");
        let scoped = default_program("npm:@acme/notes@1.0.0", &["admin", "notes"]);
        assert_eq!(scoped.unwrap(), "notes");
        let respelled = default_program("pypi:Notes_MCP==1", &["admin", "notes-mcp"]);
        assert_eq!(respelled.unwrap(), "notes-mcp");
        let unclear = default_program("npm:notes@1.0.0", &["admin", "serve"]);
        assert!(unclear.unwrap_err().to_string().ends_with("admin, serve"));
        assert!(default_program("npm:notes@1.0.0", &[]).is_err());
    }
}
