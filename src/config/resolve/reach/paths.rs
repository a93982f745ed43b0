//! The host paths that a skill's config names.

use std::path::{Component, Path, PathBuf};

use percent_encoding::percent_decode_str;

use super::members::{Member, Members};
use crate::{
    config::{
        container::{NamedPath, Naming},
        desired::Text,
        key::{self, Key},
        paths::STATE_PLACEHOLDER,
    },
    policy::{installation::is_script, pin::CHAT_PLACEHOLDER},
};

/// The options with which npm and uv are told where a project is.
const PROJECT_OPTIONS: [&str; 4] = ["--directory", "--from", "--prefix", "--project"];

/// The entries of `paths`, and then each other path once. A path inside an entry of `paths` is left
/// out, so that the entry decides whether it is writable.
pub fn named_paths(members: &Members) -> Vec<NamedPath> {
    let declared = members.skill.keys.paths.iter().enumerate();
    let declared = declared.filter(|(_, path)| !path.host.starts_with(STATE_PLACEHOLDER));
    let declared = declared.map(|(index, path)| NamedPath {
        host: path.host.clone(),
        naming: Naming::Declared { write: path.write },
        key: members.key(&["paths", &index.to_string()]),
    });
    let mut named: Vec<_> = declared.collect();
    // With an image, any other path is one inside it.
    if members.skill.keys.runs_in_image() {
        return named;
    }
    for path in mentioned_paths(members) {
        let is_covered = named.iter().any(|earlier| match earlier.naming {
            Naming::Declared { .. } => path.host.starts_with(&earlier.host),
            Naming::Mentioned => path.host == earlier.host,
        });
        if !is_covered && !is_in_home(members, &path) && !path.host.starts_with("/dev") {
            named.push(path);
        }
    }
    named
}

/// Where the programs' code is, as far as the config tells: commands, scripts, projects, working
/// directories, and a `PATH` of their own.
pub fn program_paths(members: &Members) -> Vec<NamedPath> {
    let mut found = Vec::new();
    if members.skill.keys.runs_in_image() {
        return found;
    }
    for program in &members.programs {
        let process = program.process;
        let mut add = |text: &str, key: &Key| {
            let paths = paths_in(text, &process.cwd);
            found.extend(paths.iter().map(|path| mention(path, key)));
        };
        add(&process.command, &key::join(&program.table, &["command"]));
        let mut previous = "";
        for arg in program.args() {
            if is_script(Path::new(arg.text)) || PROJECT_OPTIONS.contains(&previous) {
                add(arg.text, &arg.key);
            }
            previous = arg.text;
        }
        for variable in program.variables.iter().filter(|it| it.name == "PATH") {
            if let Text::Plain(text) = variable.value {
                add(text, &variable.key);
            }
        }
        found.push(mention(&process.cwd, &program.cwd_key));
    }
    found.retain(|path| !is_in_home(members, path));
    found
}

fn is_in_home(members: &Members, path: &NamedPath) -> bool {
    members
        .homes()
        .any(|home| path.host.starts_with(normalize(home)))
}

fn mentioned_paths(members: &Members) -> Vec<NamedPath> {
    let mut found = Vec::new();
    for program in &members.programs {
        found.extend(paths_of_program(program));
    }
    if let Some(server) = members.programs.first() {
        for pin in members.pins() {
            let paths = paths_in(before_chat(pin.text), &server.process.cwd);
            found.extend(paths.iter().map(|path| mention(path, &pin.key)));
        }
    }
    let inbound = members.skill.channel.iter().flat_map(|it| &it.inbound);
    if members.is_channel() {
        for (index, root) in inbound.flat_map(|it| &it.file_roots).enumerate() {
            let key = members.key(&["inbound", "file_roots", &index.to_string()]);
            found.push(mention(root, &key));
        }
    }
    for program in &members.programs {
        found.push(mention(&program.process.cwd, &program.cwd_key));
    }
    found
}

fn paths_of_program(program: &Member) -> Vec<NamedPath> {
    let mut found = Vec::new();
    let mut add = |text: &str, key: &Key| {
        let paths = paths_in(text, &program.process.cwd);
        found.extend(paths.iter().map(|path| mention(path, key)));
    };
    let mut is_shell_script = false;
    for arg in program.args() {
        if is_shell_script {
            let words = arg.text.split([' ', '\n', '"', '\'', ';', '<', '>']);
            words.for_each(|word| add(word, &arg.key));
        } else {
            add(arg.text, &arg.key);
        }
        is_shell_script = arg.text == "-c" && program.process.command.ends_with("sh");
    }
    for variable in &program.variables {
        if let Text::Plain(text) = variable.value
            && variable.name != "PATH"
        {
            add(text, &variable.key);
        }
    }
    found
}

fn mention(path: &Path, key: &Key) -> NamedPath {
    NamedPath {
        host: normalize(path),
        naming: Naming::Mentioned,
        key: key.clone(),
    }
}

/// A pin such as `/notes/{chat}.md` names the directory that holds the files of all chats.
fn before_chat(pin: &str) -> &str {
    match pin.split_once(CHAT_PLACEHOLDER) {
        Some((start, _)) => start.trim_end_matches(|letter| letter != '/'),
        None => pin,
    }
}

/// The paths in one argument or value. A relative path starts from `cwd`.
fn paths_in(text: &str, cwd: &Path) -> Vec<PathBuf> {
    let value = match text.split_once('=') {
        Some((name, value)) if !name.contains(['/', ':', ' ']) => value,
        _ => text,
    };
    if let Some((scheme, rest)) = value.split_once("://") {
        return paths_in_url(scheme, rest, cwd);
    }
    let mut items: Vec<_> = value.split(',').collect();
    if items.len() == 1 || !items.iter().all(|item| is_path(item)) {
        items = value.split(':').collect();
    }
    let paths = items.into_iter().filter(|item| is_path(item));
    paths.map(|path| cwd.join(path)).collect()
}

/// `rest` is what follows the `://`.
fn paths_in_url(scheme: &str, rest: &str, cwd: &Path) -> Vec<PathBuf> {
    let rest = rest.split(['?', '#']).next().unwrap_or(rest);
    let rest = percent_decode_str(rest).decode_utf8_lossy();
    let path = rest.strip_prefix("localhost").unwrap_or(&rest);
    if !is_path(path) || path == "/:memory:" {
        return Vec::new();
    }
    let without_driver = scheme.split('+').next().unwrap_or(scheme);
    match (without_driver, path.strip_prefix('/')) {
        ("sqlite", Some(inner)) if is_path(inner) => vec![cwd.join(inner)],
        // Some libraries read `sqlite:///a.db` as an absolute path, and others as a relative one.
        ("sqlite", Some(inner)) => vec![path.into(), cwd.join(inner)],
        ("sqlite" | "file" | "unix", _) => vec![cwd.join(path)],
        _ => Vec::new(),
    }
}

fn is_path(text: &str) -> bool {
    let first = Path::new(text).components().next();
    let starts_like_path = first.is_some_and(|first| !matches!(first, Component::Normal(_)));
    starts_like_path && !text.contains(['\n', '\0'])
}

/// Removes each `.` and `..`, without looking at the file system.
fn normalize(path: &Path) -> PathBuf {
    let mut normal = PathBuf::new();
    for component in path.components() {
        if component == Component::ParentDir {
            normal.pop();
        } else {
            normal.push(component);
        }
    }
    normal
}
