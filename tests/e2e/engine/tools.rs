//! The engine's own tools, and the sandbox's first process.

use serde_json::{Value, json};

use super::{MAIN, has, history, lacks, last};
use crate::{
    harness::{Answer, Model, Rig, script::obey, until},
    image::Site,
};

#[test]
fn bash_is_bounded_in_time_and_output_and_leaves_no_zombies() {
    let rig = Rig::start(MAIN);
    assert_eq!(
        rig.shell("main", "pwd; echo oops >&2; exit 3"),
        "/workspace/group\noops\n\n[exit status: 3]"
    );

    let flood = rig.shell("main", "yes");
    has(&flood, "bytes cut");
    has(&flood, "was killed");
    assert!(last(&rig).results()[0].len() < 31_000);

    let slow = rig.ask(
        "main",
        r#"call: bash {"command": "echo begun; sleep 601 | sleep 601", "timeout": 1}"#,
    );
    has(&slow, "begun");
    has(&slow, "timed out after 1 s");

    // A background job neither holds up its command nor dies with it.
    assert_eq!(
        rig.shell(
            "main",
            "(sleep 0.3; echo noise; echo alive > job) & sleep 602 & echo back"
        ),
        "back"
    );
    until("the job to finish", || {
        rig.read("state/groups/main/job") == "alive\n"
    });
    rig.shell("main", "for i in $(seq 50); do (true &); done");
    let processes = rig.shell(
        "main",
        "sleep 0.2; grep -h State /proc/[0-9]*/status; cat /proc/[0-9]*/cmdline | tr -d '\\0'",
    );
    lacks(&processes, "zombie");
    lacks(&processes, "sleep601");
    has(&processes, "sleep602");
}

#[test]
fn files_are_written_edited_and_read_in_pages() {
    let rig = Rig::start(MAIN);
    let call = |tool: &str, arguments: Value| rig.ask("main", &format!("call: {tool} {arguments}"));
    has(
        &call(
            "write_file",
            json!({"path": "a/b.txt", "content": "one two two"}),
        ),
        "Wrote 11 bytes",
    );
    has(
        &call(
            "edit_file",
            json!({"path": "a/b.txt", "old": "two", "new": "2"}),
        ),
        "occurs 2 times",
    );
    has(
        &call(
            "edit_file",
            json!({"path": "a/b.txt", "old": "six", "new": "6"}),
        ),
        "does not occur",
    );
    call(
        "edit_file",
        json!({"path": "a/b.txt", "old": "two", "new": "2", "all": true}),
    );
    assert_eq!(
        call("read_file", json!({"path": "/workspace/group/a/b.txt"})),
        "one 2 2"
    );

    rig.shell(
        "main",
        "mkfifo pipe; (printf x; yes é | head -n 20000 | tr -d '\\n'; echo END) > long",
    );
    has(
        &call("read_file", json!({"path": "pipe"})),
        "not a regular file",
    );
    has(
        &call("write_file", json!({"path": "/usr/x", "content": ""})),
        "Read-only",
    );
    has(&call("read_file", json!({})), "missing field `path`");
    has(
        &call("read_file", json!({"path": [1]})),
        "path: invalid type",
    );
    let first = call("read_file", json!({"path": "long"}));
    let offset: u64 = first
        .rsplit(' ')
        .next()
        .unwrap()
        .trim_end_matches(".]")
        .parse()
        .unwrap();
    let second = call("read_file", json!({"path": "long", "offset": offset}));
    assert_eq!(format!("{first}{second}").matches('é').count(), 20_000);
    assert!(second.ends_with("END"));
    has(&call("no_such_tool", json!({})), "no_such_tool");
}

#[test]
fn web_fetch_reads_a_page_as_text_and_only_with_a_network() {
    let page = "<title>t</title><script>hidden()</script><h1>Bread</h1><p>Use <a href='/rye'>rye</a> &amp; salt.";
    let site = Site::start(page);
    let deep = Site::start(format!("{}deep", "<div>".repeat(3000)));
    let other = Model::start(|_| Answer::text("not for this group"));
    let rig = Rig::start(&format!(
        "{MAIN}network = ['{}', '{}']\n[groups.shut]",
        site.address, deep.address
    ));
    let fetch = |url: &str| rig.ask("main", &format!("call: web_fetch {}", json!({"url": url})));

    let text = fetch(&format!("http://{}/", site.address));
    for part in ["# Bread", "& salt", "/rye"] {
        has(&text, part);
    }
    lacks(&text, "hidden");
    has(&fetch(&format!("http://{}/", deep.address)), "deep");
    has(&fetch(&other.url()), "403");
    has(&fetch("file:///etc/passwd"), "only http and https");

    rig.ask("shut", "hello");
    assert!(!last(&rig).tools().contains(&"web_fetch".into()));
}

#[test]
fn memory_comes_from_the_group_the_global_folder_and_mounts_and_cannot_hang_a_turn() {
    let rig = Rig::new(obey);
    rig.write("recipes/CLAUDE.md", "Rye is best.");
    rig.configure(&format!(
        "{MAIN}admin = true\nmounts = [{{ host = 'recipes' }}]"
    ));
    rig.run();
    rig.shell(
        "main",
        "echo Pia likes tea. > CLAUDE.md; echo We live in Rome. > ../global/CLAUDE.md",
    );
    rig.ask("main", "/new");
    rig.ask("main", "one");
    let system = last(&rig).system();
    for memory in ["Pia likes tea.", "We live in Rome.", "Rye is best."] {
        has(&system, memory);
    }
    rig.shell(
        "main",
        "rm CLAUDE.md; mkfifo CLAUDE.md; yes | head -c 9M > ../global/CLAUDE.md",
    );
    assert_eq!(last(&rig).system(), system, "a provider could not cache it");

    assert_eq!(rig.ask("main", "two"), "re: two");
    assert_eq!(last(&rig).system(), system);
    assert!(last(&rig).prompt().len() < 50_000);
    has(&last(&rig).prompt(), "Too long to show in full");
}

#[test]
fn one_tool_call_repeated_for_hours_is_ended_by_the_step_cap() {
    let rig = Rig::scripted(&format!("{MAIN}max_steps = 3"), |_| {
        Answer::tool("bash", json!({"command": "echo x >> n"}))
    });
    has(&rig.ask("main", "go"), "stopped after 3 steps");
    assert_eq!(rig.model.requests().len(), 3);
    assert_eq!(rig.read("state/groups/main/n"), "x\nx\nx\n");
}

#[test]
fn the_time_cap_kills_the_command_and_leaves_a_conversation_that_goes_on() {
    let rig = Rig::start(MAIN);
    rig.ask("main", "warm up");
    rig.reconfigure(&format!("{MAIN}turn_timeout = '4s'"));
    has(&rig.shell("main", "sleep 603"), "ran out of time");
    lacks(
        &rig.shell("main", "cat /proc/[0-9]*/cmdline | tr -d '\\0'"),
        "sleep603",
    );
    has(&history(&last(&rig)), "Not finished");
}

#[test]
fn a_warm_sandbox_holds_little_memory() {
    let rig = Rig::start(MAIN);
    rig.shell("main", "yes");
    let kilobytes: u32 = rig
        .shell("main", "awk '/RssAnon/ {print $2}' /proc/1/status")
        .parse()
        .unwrap();
    assert!(kilobytes < 10_000, "{kilobytes} kB");
}
