use crate::config::{container::SkillContainer, key, testing::desired};

/// The container of the bridge `id`, in a config whose one group has the scopes `a` and `b`.
fn container(toml: &str, id: &str) -> SkillContainer {
    let desired = desired(&format!(
        "groups.main.scopes = ['a', 'b']
        scopes.a.skill = 's'
        scopes.a.tools = ['*']
        scopes.b.skill = 's'
        scopes.b.tools = ['*']
        {toml}"
    ));
    let (_, process) = desired.processes().find(|(it, _)| *it == id).unwrap();
    SkillContainer::clone(process.container.as_ref().unwrap())
}

fn paths(container: &SkillContainer) -> Vec<String> {
    let paths = container.paths.iter();
    paths
        .map(|path| format!("{} {}", path.host.display(), key::dotted(&path.key)))
        .collect()
}

fn hosts(toml: &str) -> String {
    let container = container(&format!("skills.s.command = 'x'\n{toml}"), "s");
    let hosts: Vec<_> = container
        .hosts
        .iter()
        .map(|it| it.pattern.to_string())
        .collect();
    hosts.join(" ")
}

#[test]
fn every_form_of_a_path_is_found_with_its_key() {
    let toml = "
        scopes.a.pin.deep.list = ['/pin/{chat}.md']
        scopes.unused = { skill = 's', tools = ['*'], pin.path = '/unused' }
        [skills.s]
        command = 'x'
        cwd = '/srv/app'
        paths = [{ host = '/ro' }]
        args = ['/My Notes', '--db=../db', 'file:///a%20b', 'sqlite:////c.db?x=1', '/ro/inner',
            '{state}/x', '/dev/null', 'a/b', 'https://example.org/path', 'sqlite:///:memory:']
        env = { PATH = '/bin', LIST = '/l1:rel:./l2', PROSE = 'never read /etc' }
        services.d = { command = 'sh', args = ['-c', 'd --in /in'], env.D = '/d' }";
    let expected = [
        "/ro skills.s.paths.0",
        "/My Notes skills.s.args.0",
        "/srv/db skills.s.args.1",
        "/a b skills.s.args.2",
        "/c.db skills.s.args.3",
        "/l1 skills.s.env.LIST",
        "/srv/app/l2 skills.s.env.LIST",
        "/in skills.s.services.d.args.1",
        "/d skills.s.services.d.env.D",
        "/pin scopes.a.pin.deep.list.0",
        "/srv/app skills.s.cwd",
    ];
    assert_eq!(paths(&container(toml, "s")), expected);
}

#[test]
fn a_scopes_own_server_gets_only_its_own_pins() {
    let toml = "
        skills.s.command = 'x'
        scopes.a.pin.path = '/a'
        scopes.b.pin.path = '/b'
        scopes.b.env.DATA = '/data'";
    assert_eq!(paths(&container(toml, "s")), ["/a scopes.a.pin.path"]);
    let own = ["/data scopes.b.env.DATA", "/b scopes.b.pin.path"];
    assert_eq!(paths(&container(toml, "s/b")), own);
}

#[test]
fn the_default_network_gains_each_host_that_is_named_with_a_port() {
    let toml = "
        skills.s.args = ['--url=http://localhost:8008/x', 'git+ssh://git@forge/x', 's3://bucket']
        skills.s.vars.feed = 'mongodb://a,b:1/db https://*.example.org'
        skills.s.env = { DB_HOST = 'nas', DB_PORT = '5432', HOST = '::1', PORT = '80' }
        scopes.a.pin.url = 'ws://[::1]'";
    let expected = "* localhost:8008 forge:22 a:27017 b:1 [::1]:80 nas:5432";
    assert_eq!(hosts(toml), expected);
}

#[test]
fn a_written_network_is_exact() {
    let url = "skills.s.args = ['http://nas']";
    for (network, expected) in [("['a.org']", "a.org"), ("'public'", "*"), ("[]", "")] {
        assert_eq!(
            hosts(&format!("{url}\nskills.s.network = {network}")),
            expected
        );
    }
}

#[test]
fn a_manifests_network_gains_named_hosts_and_reads_variables() {
    let manifest = tempfile::tempdir().unwrap();
    let network = "network = ['localhost:1', '{env.A}:{env.P:-993}', '{env.UNSET}:1']";
    std::fs::write(manifest.path().join("skill.toml"), network).unwrap();
    let toml = format!(
        "skills.s.from = {:?}
        skills.s.env = {{ A = 'imap.org', B = 'http://nas', C = 'http://127.0.0.1:2' }}",
        manifest.path()
    );
    assert_eq!(hosts(&toml), "localhost:1 imap.org:993 nas:80 127.0.0.1:2");
    let with_service = format!("{toml}\nskills.s.services.d.command = 'd'");
    assert_eq!(hosts(&with_service), "imap.org:993 nas:80");
}

#[test]
fn the_ollama_preset_reaches_its_host_however_that_is_written() {
    let preset = "skills.s.from = 'builtin:ollama'";
    assert_eq!(hosts(preset), "127.0.0.1:11434");
    let everywhere = format!("{preset}\nskills.s.env.OLLAMA_HOST = '0.0.0.0'");
    assert!(hosts(&everywhere).contains("127.0.0.1:11434"));
    for (host, expected) in [
        ("gpu", "gpu:11434"),
        ("gpu:1", "gpu:1"),
        ("https://gpu", "gpu:443"),
    ] {
        let found = hosts(&format!("{preset}\nskills.s.env.OLLAMA_HOST = '{host}'"));
        assert!(found.split(' ').any(|it| it == expected), "{found}");
        assert!(!found.contains("127.0.0.1"), "{found}");
    }
}

#[test]
fn the_github_preset_reaches_an_enterprise_host_with_its_subdomains() {
    let toml = "
        skills.s.from = 'builtin:github'
        skills.s.env.GITHUB_PERSONAL_ACCESS_TOKEN.env = 'TOKEN'
        scopes.a.pin = { owner = 'acme', repo = 'a' }
        scopes.b.pin = { owner = 'acme', repo = 'b' }";
    let usual = "api.github.com raw.githubusercontent.com";
    assert_eq!(hosts(toml), usual);
    let enterprise = format!("{toml}\nskills.s.env.GITHUB_HOST = 'https://acme.ghe.com/'");
    let expected = format!("{usual} *.acme.ghe.com:443 acme.ghe.com:443");
    assert_eq!(hosts(&enterprise), expected);
}
