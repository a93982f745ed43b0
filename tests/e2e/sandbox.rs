//! One suite, from inside real sandboxes, on rootful Podman, rootless Podman and Docker.

use std::{
    fs,
    os::unix::{fs::symlink, net::UnixListener},
    process::{Child, Command, Stdio},
};

use rustix::process::Signal;

use crate::{
    confined::nosy,
    disk,
    egress::{PROBE_PASSED, in_skill, probe_command, shell_skill},
    harness::*,
    packages::image::check_image,
    web::{CURL, Site},
};

/// `scripts/test` makes this user when it runs as root.
const ROOTLESS_USER: &str = "nonnaclaw-test";

fn run(program: &str, args: &[&str]) -> String {
    let output = Command::new(program).args(args).output().unwrap();
    assert!(
        output.status.success(),
        "{program} {args:?}: {}",
        String::from_utf8_lossy(&output.stderr)
    );
    String::from_utf8(output.stdout).unwrap().trim().into()
}

/// Lets the user that the daemon runs as, if that is another one, own the rig's files.
pub fn give_directory_to_user(rig: &Rig) {
    if let Some((uid, gid)) = rig.user {
        let owner = format!("{uid}:{gid}");
        run("chown", &["-R", &owner, &rig.fill("{dir}")]);
    }
}

/// `runtime` is the `[sandbox]` table.
fn suite(rig: &Rig, runtime: &str) {
    let site = Site::start();
    let unlisted = Site::start();
    let probe = probe_command(site.port, unlisted.port);
    let skill = shell_skill(rig, &format!("['localhost:{}']", site.port));
    for name in ["shown/recipe", "open/note"] {
        rig.write(name, "bread");
    }
    if rig.user.is_some() {
        give_directory_to_user(rig);
    } else if is_root() {
        run("chown", &["-R", "12345:12345", &rig.fill("{dir}/open")]);
    }
    let config = |mounts: &str| {
        format!(
            "[sandbox]\n{runtime}\n{skill}\n[groups.boss]\nadmin = true\n[groups.small]\ndisk = '16m'
             [groups.a]\npids = 64\nmemory = '300m'\ncpus = 1.5\nnetwork = ['localhost:{}']\nmounts = [{mounts}]",
            site.port
        )
    };
    rig.configure(&config(
        "{ host = 'shown' }, { host = 'open', write = true }",
    ));
    rig.run();
    let shell = |command: &str| rig.shell("a", command);
    rig.shell(
        "boss",
        "echo private > the-bosses-file; echo shared > /workspace/global/CLAUDE.md",
    );

    let status =
        shell("grep -E '^(Cap|NoNewPrivs|Seccomp:)' /proc/self/status | tr -d '\\t' | xargs");
    let none = "0".repeat(16);
    assert_eq!(
        status,
        format!(
            "CapInh:{none} CapPrm:{none} CapEff:{none} CapBnd:{none} CapAmb:{none} NoNewPrivs:1 Seccomp:2"
        )
    );
    assert_ne!(shell("id -u"), "0");
    assert_eq!(shell("ls /sys/class/net"), "lo");
    let url = format!("http://127.0.0.1:{}/", site.port);
    assert_eq!(shell(&format!("{CURL} {url}")), "200");
    assert_eq!(shell(&probe), PROBE_PASSED);
    assert_eq!(in_skill(rig, &probe), PROBE_PASSED);

    let writable = "for d in / /usr /etc /opt/nonnaclaw /run/nonnaclaw /workspace/global /workspace/extra/* /workspace/group /tmp ~
                    do touch $d/x 2>/dev/null && echo $d; done | xargs";
    assert_eq!(
        shell(writable),
        "/workspace/extra/open /workspace/group /tmp /home/agent"
    );
    assert_eq!(
        shell("cat /workspace/global/CLAUDE.md /workspace/extra/shown/recipe"),
        "shared\nbread"
    );
    assert!(rig.path("open/x").exists());

    let search = "(env; cat /proc/[0-9]*/environ /proc/[0-9]*/cmdline; grep -rs '' /workspace /run /home /tmp /etc/passwd) 2>&1 | tr '\\0' '\\n'";
    let seen = shell(&format!(
        "{search} | grep -e made-u[p] -e privat[e]; echo searched"
    ));
    assert_eq!(seen, "searched");
    assert_eq!(
        shell(&format!(
            "find / -xdev -name the-bosses-file 2>/dev/null; test -e {} || echo hidden",
            rig.fill("{dir}")
        )),
        "hidden"
    );
    assert_eq!(
        shell(&format!("{CURL} 127.0.0.1:19701/mcp/boss -d '{{}}'")),
        "403"
    );

    let forks = "import os, time\nfor n in range(200):\n try: os.fork() or (time.sleep(1), os._exit(0))\n except OSError: break\nprint(n < 64)\nwhile n: os.wait(); n -= 1";
    assert_eq!(shell(&format!("python3 -c '{forks}'")), "True");
    let unenforced = rig.status()["sandbox"]["unenforced"].to_string();
    assert_eq!(
        rig.ok(&["doctor"]).contains("not enforced: memory"),
        unenforced.contains("memory")
    );

    disk::check_limit(rig, "small");

    // None of this keeps the next sandbox from starting, or a backup from being made.
    shell(
        "echo kept > closed; chmod 000 closed; cd /workspace/extra/open; mkdir -p .docker shut/.aws
         echo login | tee .docker/config.json shut/.aws/key .netrc; chmod 000 shut ~ /workspace/group
         python3 -c 'import socket; socket.socket(socket.AF_UNIX).bind(\"socket\")'",
    );
    rig.ok(&["backup", "copy"]);
    assert_eq!(
        fs::metadata(rig.path("copy/groups/a/closed"))
            .unwrap()
            .len(),
        5
    );
    rig.reconfigure(&config("{ host = 'open', write = true }"));
    assert_eq!(
        shell(
            "cd /workspace/extra/open; chmod 700 shut 2>/dev/null; grep -rs login .; test -S socket || cat note"
        ),
        "bread"
    );
    assert_eq!(rig.read("open/.docker/config.json"), "login\n");
    assert!(rig.ok(&["doctor"]).contains(".docker\" is hidden"));
    run("chmod", &["700", &rig.fill("{dir}/open/shut")]);
    for name in [".docker", "shut", ".netrc", "socket"] {
        run("rm", &["-r", &rig.fill(&format!("{{dir}}/open/{name}"))]);
    }
    shell("touch /tmp/x");

    rig.reconfigure(&config("{ host = 'open' }"));
    assert_eq!(
        shell(
            "ls /workspace/extra; test -e /tmp/x || echo replaced; touch /workspace/extra/open/y 2>/dev/null || echo read-only"
        ),
        "open\nreplaced\nread-only"
    );

    rig.kill();
    rig.run();
    until("the orphans to be reaped", || {
        rig.read("daemon.log")
            .contains("removing an orphaned sandbox")
    });
    assert_eq!(shell("ls x"), "x");
    rig.stop();
}

/// This is not part of the suite, because rootless Podman cannot limit memory on every machine.
fn check_memory_limit(rig: &Rig, runtime: &str) {
    give_directory_to_user(rig);
    rig.configure(&format!(
        "[sandbox]\n{runtime}\n[groups.a]\nmemory = '300m'"
    ));
    rig.run();
    let allocate = "python3 -c 'b = bytes([1]) * (600 << 20)' 2>&1; echo status $?";
    let printed = rig.shell("a", allocate);
    let unenforced = rig.status()["sandbox"]["unenforced"].to_string();
    assert!(
        !unenforced.contains("memory"),
        "this runtime cannot limit memory here"
    );
    assert!(printed.ends_with("status 137"), "{printed}");
    rig.stop();
}

#[test]
#[ignore = "needs root, for rootful Podman"]
fn the_suite_holds_on_rootful_podman() {
    assert!(is_root(), "rootful Podman needs root");
    let rig = Rig::new(script::obey);
    suite(&rig, "");
    assert_eq!(rig.leftovers(), [""; 0]);
    check_memory_limit(&Rig::new(script::obey), "");
}

/// A rig whose daemon does not run as root, even if the tests do.
pub fn rootless_rig() -> Rig {
    let mut rig = Rig::new(script::obey);
    if is_root() {
        let id = |flag| run("id", &[flag, ROOTLESS_USER]).parse().unwrap();
        rig.user = Some((id("-u"), id("-g")));
        rig.binary = rig.path("nonnaclaw");
        fs::hard_link(BINARY, &rig.binary)
            .or_else(|_| fs::copy(BINARY, &rig.binary).map(drop))
            .unwrap();
        for (name, folder) in [("HOME", "home"), ("XDG_RUNTIME_DIR", "run")] {
            fs::create_dir(rig.path(folder)).unwrap();
            rig.env
                .push((name.into(), rig.path(folder).to_str().unwrap().into()));
        }
        rig.env.push((
            "PATH".into(),
            "/usr/local/bin:/usr/bin:/bin:/usr/sbin".into(),
        ));
    }
    rig
}

/// Rootless Podman keeps a process to hold its user namespace. Dropping this ends that process.
pub struct PauseProcess<'a>(pub &'a Rig);

impl Drop for PauseProcess<'_> {
    fn drop(&mut self) {
        if let Ok(pid) = self.0.read("run/libpod/tmp/pause.pid").trim().parse() {
            signal(pid, Signal::KILL);
        }
    }
}

#[test]
fn the_suite_holds_on_rootless_podman() {
    let rig = rootless_rig();
    let _pause = PauseProcess(&rig);
    suite(&rig, "");
}

#[test]
#[ignore = "needs cgroup v2 with the memory controller"]
fn the_memory_limit_holds_on_rootless_podman() {
    let rig = rootless_rig();
    let _pause = PauseProcess(&rig);
    check_memory_limit(&rig, "");
}

/// A Docker engine of our own, which touches no network setting.
struct Docker(Child, tempfile::TempDir);

impl Drop for Docker {
    fn drop(&mut self) {
        signal(self.0.id().into(), Signal::TERM);
        self.0.wait().unwrap();
        let _ = Command::new("umount")
            .arg(self.1.path().join("exec/netns/default"))
            .output();
    }
}

#[test]
#[ignore = "needs root, to start a Docker engine"]
fn the_suite_holds_on_docker() {
    assert!(is_root(), "starting a Docker engine needs root");
    let dir = tempfile::tempdir().unwrap();
    let at = dir.path().display().to_string();
    fs::write(dir.path().join("daemon.json"), "{}").unwrap();
    let flags = format!(
        "--iptables=false --ip-forward=false --ip-masq=false --bridge=none --config-file {at}/daemon.json \
         --data-root {at}/data --exec-root {at}/exec --pidfile {at}/pid --host unix://{at}/docker.sock"
    );
    let docker = Docker(
        Command::new("dockerd")
            .args(flags.split(' '))
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .unwrap(),
        dir,
    );
    let api = |path: &str| http::Endpoint::unix(docker.1.path().join("docker.sock"), path);
    until("Docker", || {
        api("/_ping").send(reqwest::Method::GET, "").is_ok()
    });
    let runtime = format!("runtime = 'docker'\nsocket = '{at}/docker.sock'");
    suite(&Rig::new(script::obey), &runtime);
    check_memory_limit(&Rig::new(script::obey), &runtime);
    check_image(
        &runtime,
        &["docker", "-H", &format!("unix://{at}/docker.sock")],
    );
    nosy::check(&nosy::prepare(Rig::new(script::obey)), &runtime, |_| {
        let listed = api("/containers/json").get().json();
        let containers = listed.as_array().unwrap().iter();
        let ids = containers.map(|container| container["Id"].as_str().unwrap());
        ids.map(|id| api(&format!("/containers/{id}/json")).get().body)
            .collect()
    });
    assert_eq!(api("/containers/json?all=true").get().body.trim(), "[]");
}

#[test]
fn the_reaper_leaves_another_installs_containers_alone() {
    let ours = Rig::start("[groups.a]");
    let theirs = Rig::start("[groups.a]");
    ours.ask("a", "hello");
    theirs.shell("a", "touch /tmp/warm");
    ours.kill();
    assert_eq!(ours.containers().len(), 1);
    ours.run();
    until("our orphan to go", || ours.containers().is_empty());
    assert_eq!(theirs.shell("a", "ls /tmp/warm"), "/tmp/warm");
}

#[test]
fn a_state_directory_too_long_for_a_socket_works() {
    let rig = Rig::start(&format!(
        "[daemon]\nstate_dir = '{}'\n[groups.a]",
        "long-".repeat(30)
    ));
    assert_eq!(rig.ask("a", "hello"), "re: hello");
}

#[test]
fn a_mount_that_would_expose_anything_private_is_refused() {
    let rig = Rig::new(script::obey);
    for name in [
        "keys/token",
        "deep/er/.aws/credentials",
        "dot/.ssh/id",
        "state/groups/b/x",
        "sockets/x",
        "open/inner/x",
        "fine/x",
    ] {
        rig.write(name, "made-up-token");
    }
    let _socket = UnixListener::bind(rig.path("sockets/docker.sock")).unwrap();
    symlink("keys", rig.path("innocent")).unwrap();
    let config = |host| {
        format!(
            "[groups.w]\nmounts = [{{ host = 'open', write = true }}]\n[groups.a]\ntoken.file = 'keys/token'\nmounts = [{{ host = '{host}', name = 'm' }}]"
        )
    };
    for host in [
        "{dir}",
        "config.toml",
        "state",
        "state/groups/b",
        "keys",
        "innocent",
        "deep",
        "dot/.ssh",
        "sockets",
        "open/inner",
        "/",
        "missing",
    ] {
        rig.configure(&config(host));
        assert!(
            rig.fails(&["check", "--live"]).contains("refused"),
            "{host}"
        );
    }
    rig.configure("[groups.a]\n[sandbox]\nsystem_paths = ['/usr', '{dir}']");
    assert!(rig.fails(&["check", "--live"]).contains("system path"));
    symlink("../fine", rig.path("open/planted")).unwrap();
    symlink("open/planted", rig.path("indirect")).unwrap();
    rig.configure(&config("indirect"));
    assert!(
        rig.fails(&["check", "--live"])
            .contains("could plant a symlink")
    );
    for (mount, why) in [
        ("{ host = 'servers', write = true }", "run its own code"),
        ("{ host = 'chat' }", "all its chats' files"),
    ] {
        rig.configure(&format!("{HOME}mounts = [{mount}]"));
        assert!(rig.fails(&["check", "--live"]).contains(why), "{mount}");
    }
    rig.configure(&config("fine"));
    rig.ok(&["check", "--live"]);
}

#[test]
fn a_mounts_symlink_is_resolved_again_at_each_start() {
    let rig = Rig::new(script::obey);
    rig.write("fine/CLAUDE.md", "The mount's own memory.");
    symlink("fine", rig.path("link")).unwrap();
    rig.configure("[sandbox]\nidle = '0s'\n[groups.a]\nmounts = [{ host = 'link' }]");
    rig.run();
    rig.ask("a", "hello");
    assert!(
        rig.model.requests()[0]
            .system()
            .contains("The mount's own memory.")
    );
    rig.remove("link");
    symlink("state", rig.path("link")).unwrap();
    assert!(rig.fails(&["chat", "-m", "hello"]).contains("is refused"));
}

#[test]
fn no_key_can_be_read_from_proc_or_anywhere_else_in_a_sandbox() {
    let rig = Rig::start("[groups.a]\ntoken.env = 'TOKEN'");
    assert_eq!(
        rig.shell("a", "grep -rlas 'made-u[p]' /proc/[0-9]*/{environ,cmdline} /run /tmp /home /workspace /etc; echo none"),
        "none"
    );
    assert_eq!(rig.model.requests()[0].header("x-api-key"), Some(KEY));
}
