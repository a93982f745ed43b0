//! When a skill's container starts, is replaced and ends.

use super::{in_skill, nosy_config, try_in_skill};
use crate::{
    harness::{Rig, is_running, podman, script, until},
    web::{CURL, Site},
};

const GROUP: &str = "[sandbox]\nmax_running = 1\n[groups.main]\nscopes = ['nosy']";

/// A service that listens on the rig's port.
const SERVICE: &str = "services.web = { command = '/usr/bin/python3', args = ['-m', 'http.server', '--bind', '127.0.0.1', '{port}'] }";

fn start(keys: &str) -> Rig {
    let rig = Rig::new(script::obey);
    rig.configure(&nosy_config(&rig, keys, GROUP));
    rig.run();
    rig
}

fn await_service(rig: &Rig) {
    let request = format!("{CURL} http://localhost:{{port}}/");
    until("the server to reach its service", || {
        try_in_skill(rig, &request).is_ok_and(|status| status == "200")
    });
}

/// The ids that the server and its service have on the host.
fn process_ids(rig: &Rig) -> [u64; 2] {
    let skill = &rig.status()["skills"]["nosy"];
    [skill, &skill["services"]["web"]].map(|process| process["pid"].as_u64().unwrap())
}

fn containers_of_skill(rig: &Rig) -> Vec<String> {
    let mut containers = rig.containers();
    containers.retain(|name| name.contains("skill.nosy"));
    containers
}

#[test]
fn a_skill_and_its_service_share_a_container_that_comes_back_and_ends_with_the_daemon() {
    let rig = start(SERVICE);
    await_service(&rig);
    let on_host = std::net::TcpStream::connect(("127.0.0.1", rig.port));
    assert!(on_host.is_err(), "the service's port is open on the host");

    let [first] = containers_of_skill(&rig).try_into().unwrap();
    podman(&["kill", &first]);
    await_service(&rig);
    until("the killed container to be removed", || {
        !rig.containers().contains(&first)
    });

    let processes = process_ids(&rig);
    assert!(processes.into_iter().all(is_running));
    let orphans = rig.containers();
    rig.kill();
    until("the skill to end with no daemon", || {
        !processes.into_iter().any(is_running)
    });
    rig.run();
    until("the orphan to be removed", || {
        !rig.containers().iter().any(|name| orphans.contains(name))
    });

    // The only place for a group is free, and taking it does not end the skill.
    in_skill(&rig, "touch /tmp/mark");
    assert_eq!(rig.shell("main", "echo here"), "here");
    assert_eq!(in_skill(&rig, "ls /tmp/mark"), "/tmp/mark");
    rig.stop();
    assert_eq!(rig.leftovers(), [""; 0]);
}

#[test]
fn a_reload_replaces_the_container_only_if_what_it_reaches_has_changed() {
    let site = Site::start();
    let network = format!("network = ['localhost:{}']", site.port);
    let paths = "paths = [{ host = 'shelf' }, { host = 'shelf/new', write = true }]";
    let rig = start(&network);
    rig.write("shelf/menu", "risotto");
    let look = format!(
        "(ls /tmp/mark; cat {{dir}}/shelf/menu; echo; {CURL} --noproxy '*' http://localhost:{}/) | xargs; touch /tmp/mark",
        site.port
    );
    assert_eq!(in_skill(&rig, &look), "200");

    for (keys, seen) in [
        (format!("{network}\ndescription = 'New'"), "/tmp/mark 200"),
        (format!("{network}\n{paths}"), "risotto 200"),
        (format!("network = 'none'\n{paths}"), "risotto 000"),
    ] {
        rig.reconfigure(&nosy_config(&rig, &keys, GROUP));
        assert_eq!(in_skill(&rig, &look), seen, "{keys}");
    }
    let writable = "cd {dir}; for d in shelf shelf/new; do touch $d/x && echo $d; done";
    assert_eq!(in_skill(&rig, writable), "shelf/new");
    until("the old containers to be removed", || {
        containers_of_skill(&rig).len() == 1
    });
}
