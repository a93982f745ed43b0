//! Decides what a skill gets for each path that its config names.
//!
//! A skill can change what is in its writable paths. So nothing in there decides that a path is a
//! program, or the skill could choose which installations it sees at its next start.

use std::{
    fs,
    path::{Path, PathBuf},
};

use super::compare::{first_containing, first_inside};
use crate::{
    config::container::{NamedPath, Naming, Program, SkillContainer},
    platform::files::is_executable,
    policy::{
        environment::CERTIFICATE_VARIABLES,
        installation::{is_companion, is_general_directory, is_interpreter, is_one_of, is_script},
    },
};

/// These say where code is.
const CODE_VARIABLES: &[&str] = &[
    "CLASSPATH",
    "JAVA_HOME",
    "LD_LIBRARY_PATH",
    "NODE_PATH",
    "PATH",
    "PYTHONHOME",
    "PYTHONPATH",
    "VIRTUAL_ENV",
];

/// A directory with one of these is an installation.
pub const INSTALLATION_MARKS: &[&str] = &["pyvenv.cfg", "conda-meta", "Cellar", "lib/jvm.cfg"];

#[derive(Debug, PartialEq)]
pub enum PathGrant {
    Mount {
        host: PathBuf,
        write: bool,
    },
    /// A writable file without its directory. It may not exist yet.
    FileAlone,
    /// A program or a part of an installation, which is read-only.
    Code,
    /// It is a system path or a working directory, which the container gets anyway.
    Present,
    LeftOut(&'static str),
}

/// All that the decision depends on, besides the file system.
pub struct PathGrants<'a> {
    pub system_paths: &'a [PathBuf],
    pub containers: &'a [&'a SkillContainer],
}

impl PathGrants<'_> {
    pub fn of(&self, container: &SkillContainer, named: &NamedPath) -> PathGrant {
        let path = &named.host;
        let mount = |host: &Path, write| PathGrant::Mount {
            host: host.into(),
            write,
        };
        if let Naming::Declared { write } = named.naming {
            return mount(path, write);
        }
        if self.is_in_system_path(path) || !named.is_writable() {
            return PathGrant::Present;
        }
        if is_code(container, named) {
            return PathGrant::Code;
        }
        // The skill may have been given this directory at an earlier start.
        let own_directory = path
            .parent()
            .filter(|parent| path.extension().is_some() && !is_general_directory(parent));
        if own_directory.is_some() && path.is_symlink() {
            return PathGrant::LeftOut("it is a symlink");
        }
        let real = path.canonicalize().unwrap_or(path.clone());
        if self.is_in_system_path(&real) || (own_directory.is_none() && is_executable(path)) {
            return PathGrant::Code;
        }
        if real == Path::new("/tmp") || first_inside(self.system_paths, &real).is_some() {
            return PathGrant::LeftOut("a container has its own");
        }
        if path.is_dir() {
            return mount(path, true);
        }
        match own_directory.filter(|directory| self.holds_only_files_of(container, directory)) {
            Some(directory) => mount(directory, true),
            None if path.exists() || can_be_new_file(path) => PathGrant::FileAlone,
            None => PathGrant::LeftOut("it does not exist"),
        }
    }

    /// Each path that the container gets, and whether it is writable. Some may yet be refused.
    pub fn mounts_of(&self, container: &SkillContainer) -> Vec<(PathBuf, bool)> {
        let to_mount = |named: &NamedPath| match self.of(container, named) {
            PathGrant::Mount { host, write } => Some((host, write)),
            PathGrant::FileAlone => Some((named.host.clone(), true)),
            PathGrant::Code | PathGrant::Present | PathGrant::LeftOut(_) => None,
        };
        container.paths.iter().filter_map(to_mount).collect()
    }

    fn is_in_system_path(&self, path: &Path) -> bool {
        first_containing(self.system_paths, path).is_some()
    }

    /// Whether a directory has only the files that this container names, with their companions, and
    /// no other container names a path in it.
    fn holds_only_files_of(&self, container: &SkillContainer, directory: &Path) -> bool {
        let is_inside = |named: &&NamedPath| named.host.starts_with(directory);
        let own: Vec<_> = container.paths.iter().filter(is_inside).collect();
        let all = self.containers.iter().flat_map(|other| &other.paths);
        let is_own = |named: &NamedPath| own.iter().any(|own| own.host == named.host);
        let is_expected = |entry: fs::DirEntry| {
            let mut stores = own.iter();
            stores.any(|store| is_companion(&entry.path(), &store.host))
        };
        all.filter(is_inside).all(is_own)
            && !own.iter().any(|named| is_code(container, named))
            && fs::read_dir(directory).is_ok_and(|entries| entries.flatten().all(is_expected))
    }
}

/// The paths in a program's arguments that would be its scripts, if they exist.
pub fn scripts_of(program: &Program) -> Vec<PathBuf> {
    let operands = program.args.iter().filter(|arg| !arg.starts_with('-'));
    let takes_script = is_interpreter(program.command.as_ref());
    let is_wanted =
        |(index, arg): &(usize, &String)| is_script(arg.as_ref()) || (*index == 0 && takes_script);
    let scripts = operands.enumerate().filter(is_wanted);
    scripts.map(|(_, arg)| program.cwd.join(arg)).collect()
}

fn is_code(container: &SkillContainer, named: &NamedPath) -> bool {
    let path = &named.host;
    let variable = named.key.last().map(AsRef::as_ref);
    let runs_it = |program: &Program| {
        let command = Path::new(&program.command);
        command == path
            || command.parent() == Some(&path.join("bin"))
            || scripts_of(program).contains(path)
    };
    let is_installation = |directory: &Path| {
        let mut marks = INSTALLATION_MARKS.iter();
        directory.ends_with("node_modules") || marks.any(|mark| directory.join(mark).exists())
    };
    // The skill may have been given the directory of a path that has an extension.
    let levels_it_may_write = if path.extension().is_some() { 2 } else { 1 };
    is_script(path)
        || is_one_of(variable, CODE_VARIABLES)
        || is_one_of(variable, CERTIFICATE_VARIABLES)
        || container.programs.iter().any(runs_it)
        || (path.ancestors().skip(levels_it_may_write)).any(is_installation)
}

/// Without an extension it could as well be a directory, and in `/` it is hardly a path of the
/// host.
fn can_be_new_file(path: &Path) -> bool {
    let is_fit = |parent: &Path| parent.is_dir() && parent.parent().is_some();
    path.extension().is_some() && path.parent().is_some_and(is_fit) && !path.is_symlink()
}
