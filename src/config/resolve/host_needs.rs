//! Warns of signs that a confined skill needs something which its container does not have.

use std::path::Path;

use url::Host;

use super::reach::{Members, Reach};
use crate::{
    config::{container::Naming, desired::Text, key, problem::Problems},
    policy::{
        address::{is_public, parse_host},
        installation::is_script,
        mount::refusal,
    },
};

const CONTAINER_RUNTIMES: &[&str] = &["docker", "docker-compose", "nerdctl", "podman"];
const HOST_COMMANDS: &[&str] = &[
    "doas",
    "flatpak",
    "journalctl",
    "pkexec",
    "runuser",
    "snap",
    "su",
    "sudo",
    "systemctl",
    "systemd-run",
];
/// Parts of the names of browsers, and of the servers that drive one.
const BROWSERS: &[&str] = &[
    "chrome",
    "chromium",
    "firefox",
    "playwright",
    "puppeteer",
    "selenium",
];
/// Commands that download the server when they start.
const DOWNLOADERS: &[&str] = &["bunx", "npx", "pipx", "pnpx", "uvx"];
const SOCKET_VARIABLES: &[&str] = &[
    "DBUS_SESSION_BUS_ADDRESS",
    "DISPLAY",
    "SSH_AUTH_SOCK",
    "WAYLAND_DISPLAY",
];
const INNER_DOMAINS: &[&str] = &[".home.arpa", ".internal", ".lan", ".local", ".ts.net"];

const USE_HOST: &str = "write place = \"host\"";

/// These are guesses, so a config that writes `place = "container"` is not warned.
pub fn warn_of_host_needs(members: &Members, reach: &Reach, problems: &mut Problems) {
    if members.skill.keys.place.is_some() {
        return;
    }
    if members.skill.keys.image.is_none() {
        warn_of_commands(members, reach, problems);
        warn_of_missing_scripts(members, problems);
    }
    warn_of_paths(members, reach, problems);
    for variable in members.variables() {
        if SOCKET_VARIABLES.contains(&variable.name) {
            let message = format!("a container cannot reach the socket of {}", variable.name);
            problems.warn(&variable.key, message).fix(USE_HOST);
        }
        if let Text::Plain(value) = variable.value
            && (variable.name.ends_with("_HOST") || variable.name == "PGHOST")
            && let Ok(host) = parse_host(value)
            && is_unreachable(&host, members, reach)
        {
            let message = format!("a container reaches {host} only if the config names its port");
            let fix = format!("add \"{host}:PORT\" to the skill's `network`");
            problems.warn(&variable.key, message).fix(fix);
        }
    }
}

fn warn_of_commands(members: &Members, reach: &Reach, problems: &mut Problems) {
    for program in &members.programs {
        let process = program.process;
        let command = process.command.rsplit('/').next().unwrap_or_default();
        let is_downloader = DOWNLOADERS.contains(&command);
        let package = process.args.iter().find(|arg| !arg.starts_with('-'));
        let server = package
            .filter(|_| is_downloader)
            .map_or(command, String::as_str);
        let (message, fix) = if CONTAINER_RUNTIMES.contains(&command) {
            (
                format!("`{command}` does not work inside the skill's container"),
                format!("name the server's `image` and the `command` in it, or {USE_HOST}"),
            )
        } else if HOST_COMMANDS.contains(&command) {
            let message = format!("`{command}` does not work inside the skill's container");
            (message, USE_HOST.into())
        } else if BROWSERS.iter().any(|browser| server.contains(browser)) {
            (
                "the host's browser is unlikely to start inside the skill's container".into(),
                format!("name an `image` that has a browser, or {USE_HOST}"),
            )
        } else if is_downloader && reach.hosts.is_empty() {
            (
                format!("`{command}` cannot download the server, because the skill has no network"),
                "name the server in `package`".into(),
            )
        } else {
            continue;
        };
        let key = key::join(&program.table, &["command"]);
        problems.warn(&key, message).fix(fix);
    }
}

/// A script that is named without a directory is looked for in the working directory.
fn warn_of_missing_scripts(members: &Members, problems: &mut Problems) {
    let keys = &members.skill.keys;
    let may_fill_home = keys.setup.is_some() || keys.package.is_some();
    if may_fill_home {
        return;
    }
    for program in &members.programs {
        let Some(first) = program.args().next() else {
            continue;
        };
        let is_bare_script = is_script(Path::new(first.text)) && !first.text.contains('/');
        let runs_in_home = members.homes().any(|home| program.process.cwd == home);
        if is_bare_script && runs_in_home {
            let message = "this script is looked for in the skill's own, empty directory";
            problems
                .warn(&first.key, message)
                .fix("write its whole path, or set `cwd` to its directory");
        }
    }
}

fn warn_of_paths(members: &Members, reach: &Reach, problems: &mut Problems) {
    for path in &reach.paths {
        let host = path.host.display();
        if let Some(reason) = refusal(&path.host, &[]) {
            let message = format!("the skill's container cannot have {host}: {reason}");
            let fix = format!("name another path, or {USE_HOST}");
            problems.warn(&path.key, message).fix(fix);
        } else if is_socket(&path.host)
            && (members.skill.services.is_empty() || path.naming != Naming::Mentioned)
        {
            let message = format!("a container cannot reach the socket {host}");
            problems.warn(&path.key, message).fix(USE_HOST);
        }
    }
}

fn is_socket(path: &Path) -> bool {
    let extension = path.extension().unwrap_or_default();
    extension == "sock" || extension == "socket"
}

/// "public" does not cover an inner host. It must be listed with its port.
fn is_unreachable(host: &Host, members: &Members, reach: &Reach) -> bool {
    let is_inner = match host {
        Host::Domain(name) => {
            !name.contains('.') || INNER_DOMAINS.iter().any(|end| name.ends_with(end))
        }
        Host::Ipv4(address) => !address.is_unspecified() && !is_public((*address).into(), &[]),
        Host::Ipv6(address) => !address.is_unspecified() && !is_public((*address).into(), &[]),
    };
    let mut patterns = reach.hosts.iter().map(|listed| &listed.pattern);
    let is_listed = patterns.any(|it| it.exact_host() == Some(host) && it.port().is_some());
    // With services, the host may well be one of them.
    is_inner && !is_listed && members.skill.services.is_empty()
}
