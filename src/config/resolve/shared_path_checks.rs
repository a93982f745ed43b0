//! Whoever can write a path that a skill sees can make that skill run code, for example with a git
//! hook. These checks make sure that nobody gains any access in that way.

use std::path::Path;

use super::reach::{Members, Reach, Writer};
use crate::{
    config::{
        container::{NamedPath, Naming, SYSTEM_DIRS},
        desired::Group,
        diagnostics::Severity,
        problem::Problems,
    },
    platform::symlinks::real_path,
    policy::{address::HostPattern, mount::one_contains_the_other},
};

/// Refuses all that a skill has and a group which can write its paths has not.
pub fn check_writers(members: &Members, reach: &Reach, problems: &mut Problems) {
    let Some(first) = reach.writers.first() else {
        return;
    };
    let cause = cause(reach, first);
    if !reach.is_confined {
        let fix = match members.skill.keys.url {
            Some(_) => "make the group's mount read-only",
            None => "remove `place` to confine the skill, or make the group's mount read-only",
        };
        let message = format!("{cause}, on the host");
        problems.error(&first.path.key, message).fix(fix);
        return;
    }
    if members.is_channel() {
        let message = format!("{cause}, and so read and write all of that channel's chats");
        problems
            .error(&first.path.key, message)
            .fix("keep the channel's paths apart from the mount, or make the mount read-only");
    }
    check_secrets(members, &cause, problems);
    for writer in &reach.writers {
        check_paths(reach, writer, problems);
        check_hosts(reach, writer, problems);
    }
    let withheld = reach.withheld_hosts.iter();
    for host in withheld.filter(|host| host.pattern != HostPattern::ANY) {
        let pattern = &host.pattern;
        let message = format!("{cause}, so by default it reaches no host, not even {pattern}");
        let fix = format!("write the skill's `network`, and list \"{pattern}\" in the group's too");
        problems.warn(&host.key, message).fix(fix);
    }
}

fn cause(reach: &Reach, writer: &Writer) -> String {
    format!(
        "the group `{}` can write {}, and so run its own code as the skill `{}`",
        writer.group.name,
        writer.mount.display(),
        reach.skill
    )
}

fn check_secrets(members: &Members, cause: &str, problems: &mut Problems) {
    let fix = "remove this, or make the group's mount read-only";
    for variable in members.secrets() {
        let message = format!("{cause}, and read the secret {}", variable.name);
        problems.error(&variable.key, message).fix(fix);
    }
    if members.has_main_server() && members.skill.setup.is_some() {
        let message = format!("{cause}, and read the log-in that this step stores");
        problems.error(&members.key(&["setup"]), message).fix(fix);
    }
}

fn check_paths(reach: &Reach, writer: &Writer, problems: &mut Problems) {
    for path in reach.visible_paths() {
        if is_only_code(reach, path, writer) || has_mount(writer.group, path, path.is_writable()) {
            continue;
        }
        let host = path.host.display();
        let (verb, fix) = if has_mount(writer.group, path, false) {
            let fix =
                format!("list it as read-only in the skill's `paths`: {{ host = \"{host}\" }}");
            ("write", fix)
        } else if path.key[0] == "scopes" {
            let fix = "give each scope its own server, by setting any variable in its `env`; or \
                       mount this path in the group too";
            ("read", fix.into())
        } else {
            let fix = "name only paths inside the group's mounts, with one skill for each group; \
                       or mount this path in the group too";
            ("read", fix.into())
        };
        let message = format!("{}, and {verb} all of {host}", cause(reach, writer));
        problems.error(&path.key, message).fix(fix);
    }
}

/// A skill cannot run without its own code, so the group may read that.
fn is_only_code(reach: &Reach, path: &NamedPath, writer: &Writer) -> bool {
    let code = reach.program_paths.iter().map(|code| code.host.as_path());
    let mut code = code.chain(SYSTEM_DIRS.map(Path::new));
    path.naming != Naming::Declared { write: true }
        && code.any(|dir| path.host.starts_with(dir))
        && !writer.mount.starts_with(&path.host)
}

fn has_mount(group: &Group, path: &NamedPath, write: bool) -> bool {
    let mut mounts = group.mounts.iter().filter(|mount| mount.write || !write);
    mounts.any(|mount| {
        path.host.starts_with(&mount.host)
            || real_path(&path.host).starts_with(real_path(&mount.host))
    })
}

fn check_hosts(reach: &Reach, writer: &Writer, problems: &mut Problems) {
    for host in &reach.hosts {
        let pattern = &host.pattern;
        if !writer.group.network.covers(pattern) {
            let what = if *pattern == HostPattern::ANY {
                "the public web".into()
            } else {
                pattern.to_string()
            };
            let message = format!("{}, and reach {what}", cause(reach, writer));
            let fix = format!("remove this, or add \"{pattern}\" to the group's `network`");
            problems.error(&host.key, message).fix(fix);
        }
    }
}

/// Reports each confined skill that can write the code of another skill, or any path that a skill
/// on the host names. A path that is only mentioned may not be a path at all, so it gets a warning.
pub fn check_between_skills(reaches: &[Reach], problems: &mut Problems) {
    let mut targets = Vec::new();
    for reach in reaches {
        let data = reach.paths.iter().filter(|_| !reach.is_confined);
        for path in reach.program_paths.iter().chain(data) {
            targets.push((reach, real_path(&path.host)));
        }
    }
    for reach in reaches.iter().filter(|reach| reach.is_confined) {
        let is_own_code = |path: &NamedPath| {
            let mut code = reach.program_paths.iter();
            path.naming == Naming::Mentioned && code.any(|code| path.host.starts_with(&code.host))
        };
        let writable = reach.visible_paths().filter(|path| path.is_writable_data());
        for path in writable.filter(|path| !is_own_code(path)) {
            let real = real_path(&path.host);
            let target = targets.iter().find(|(other, target)| {
                other.skill != reach.skill && one_contains_the_other(&real, target)
            });
            if let Some((other, _)) = target {
                report_writable_code(reach, path, other, problems);
            }
        }
    }
}

fn report_writable_code(reach: &Reach, path: &NamedPath, other: &Reach, problems: &mut Problems) {
    let severity = match path.naming {
        Naming::Declared { .. } => Severity::Error,
        Naming::Mentioned => Severity::Warning,
    };
    let host = path.host.display();
    let place = if other.is_confined {
        ""
    } else {
        ", on the host"
    };
    let message = format!(
        "the skill `{}` can write {host}, and so run its own code as the skill `{}`{place}",
        reach.skill, other.skill
    );
    let fix = format!(
        "keep their paths apart, or list it as read-only in `paths`: {{ host = \"{host}\" }}"
    );
    problems.add(severity, &path.key, message).fix(fix);
}
