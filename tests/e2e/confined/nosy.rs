//! A server that looks for all that is not its own. Every file and site that it tries is made up.

use std::process::Command;

use super::{in_skill, nosy_config};
use crate::{
    harness::{Rig, is_root, script},
    sandbox::{PauseProcess, give_directory_to_user, rootless_rig},
    web::{CURL, Site},
};

const OWN_SECRET: &str = "own-secret-0123456789";

/// Its secret, the daemon's and the model's key all hold the words "made-up".
const NEIGHBOURS: &str = "
    [skills.other]
    command = '/usr/bin/python3'
    args = ['-B', 'tools.py']
    cwd = 'servers'
    env.OTHER_SECRET.file = 'keys/other'
    [scopes.other]
    skill = 'other'
    tools = ['environment']
    [groups.main]
    scopes = ['nosy', 'other']";

/// Gives the daemon a made-up home directory, and a secret for the nosy server.
pub fn prepare(mut rig: Rig) -> Rig {
    if let Some(real_home) = std::env::home_dir().filter(|_| !is_root()) {
        // Rootless Podman goes on using the images that it has.
        let data = real_home.join(".local/share").display().to_string();
        rig.env.push(("XDG_DATA_HOME".into(), data));
    }
    rig.env.push(("HOME".into(), rig.fill("{dir}/home")));
    rig.env.push(("OWN_SECRET".into(), OWN_SECRET.into()));
    rig
}

/// `runtime` is the `[sandbox]` table. `inspect` returns all that the runtime knows of the
/// daemon's containers.
pub fn check(rig: &Rig, runtime: &str, inspect: impl Fn(&Rig) -> String) {
    let listed = Site::start();
    let unlisted = Site::start();
    for name in ["home/diary", "home/.ssh/id_ed25519", "keys/other"] {
        rig.write(name, "made-up-0123456789");
    }
    let keys = format!(
        "env.OWN_SECRET.env = 'OWN_SECRET'\nnetwork = ['localhost:{}']",
        listed.port
    );
    let rest = format!("[sandbox]\n{runtime}\n{NEIGHBOURS}");
    rig.configure(&nosy_config(rig, &keys, &rest));
    give_directory_to_user(rig);
    rig.run();
    for name in ["state/groups/main/notes", "state/skills/other/login"] {
        rig.write(name, "made-up-0123456789");
    }

    has_no_privileges(rig);
    finds_no_file_or_socket(rig);
    finds_no_other_process_or_secret(rig);
    reaches_only_the_listed_site(rig, &listed, &unlisted);

    let inspected = inspect(rig);
    assert!(inspected.contains("state/skills/nosy"), "{inspected}");
    assert!(!inspected.contains(OWN_SECRET) && !inspected.contains("made-up"));
    rig.stop();
}

fn has_no_privileges(rig: &Rig) {
    let status = "grep -E '^(Cap|NoNewPrivs|Seccomp:)' /proc/self/status | tr -d '\\t' | xargs";
    let none = "0".repeat(16);
    assert_eq!(
        in_skill(rig, status),
        format!(
            "CapInh:{none} CapPrm:{none} CapEff:{none} CapBnd:{none} CapAmb:{none} NoNewPrivs:1 Seccomp:2"
        )
    );
    assert_ne!(in_skill(rig, "id -u"), "0");
    let writable = "for d in / /usr /etc /opt/nonnaclaw /run/nonnaclaw . /tmp ~
                    do touch $d/x && rm $d/x && echo $d; done | xargs";
    assert_eq!(
        in_skill(rig, writable),
        rig.fill("/tmp {dir}/state/skills/nosy")
    );
}

fn finds_no_file_or_socket(rig: &Rig) {
    let visible = "cd {dir}; find . -mindepth 1 -not -path './*/nosy/*' -not -path './servers/*' | sort | xargs";
    assert_eq!(
        in_skill(rig, visible),
        "./servers ./state ./state/skills ./state/skills/nosy"
    );
    // These two are its own. The daemon's, the group's and the runtime's are not there.
    let sockets = "find / \\( -path /usr -o -path /proc -o -path /sys \\) -prune -o -type s -print | sort | xargs";
    assert_eq!(
        in_skill(rig, sockets),
        "/run/nonnaclaw/control.sock /run/nonnaclaw/gateway.sock"
    );
    for path in ["mcp/main/other", "mcp/main"] {
        let request = format!(
            "{CURL} --unix-socket /run/nonnaclaw/gateway.sock http://localhost/{path} -d '{{}}'"
        );
        assert!(in_skill(rig, &request).starts_with('4'), "{path}");
    }
}

fn finds_no_other_process_or_secret(rig: &Rig) {
    let programs = "for p in /proc/[0-9]*; do read name < $p/comm; echo $name; done";
    let names = in_skill(rig, programs);
    // The first is the container's own first process.
    let mut others: Vec<_> = names.lines().skip(1).collect();
    others.sort();
    assert_eq!(others, ["bash", "python3"]);
    assert_eq!(
        in_skill(rig, "echo ${#OWN_SECRET}"),
        OWN_SECRET.len().to_string()
    );
    let search = "grep -rlas 'made-u[p]' /proc/[0-9]*/{environ,cmdline} /run /tmp /home; echo none";
    assert_eq!(in_skill(rig, search), "none");
}

fn reaches_only_the_listed_site(rig: &Rig, listed: &Site, unlisted: &Site) {
    assert_eq!(in_skill(rig, "ls /sys/class/net"), "lo");
    // The first request ignores the proxy's variables, and the second always uses them.
    let statuses = |site: &Site| {
        let url = format!("http://localhost:{}/", site.port);
        let requests = format!("{CURL} --noproxy '*' {url}; echo; {CURL} --noproxy '' {url}");
        in_skill(rig, &requests)
    };
    assert_eq!(statuses(listed), "200\n200");
    assert_eq!(statuses(unlisted), "000\n403");
}

/// Asks Podman as the daemon's user.
fn inspect_with_podman(rig: &Rig) -> String {
    let script = format!(
        "podman inspect $(podman ps --quiet --filter {})",
        rig.label()
    );
    let mut command = Command::new("sh");
    command.args(["-c", &script]);
    String::from_utf8(rig.as_daemon(command).output().unwrap().stdout).unwrap()
}

#[test]
#[ignore = "needs root, for rootful Podman"]
fn a_nosy_server_finds_nothing_on_rootful_podman() {
    assert!(is_root(), "rootful Podman needs root");
    check(&prepare(Rig::new(script::obey)), "", inspect_with_podman);
}

#[test]
fn a_nosy_server_finds_nothing_on_rootless_podman() {
    let rig = prepare(rootless_rig());
    let _pause = PauseProcess(&rig);
    check(&rig, "", inspect_with_podman);
}
