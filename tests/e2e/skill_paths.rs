//! What a confined skill sees of the host's files.

use std::{
    fs::{self, Permissions},
    os::unix::fs::{PermissionsExt, symlink},
};

use serde_json::json;

use crate::harness::*;

const CONFIG: &str = r#"
[skills.files]
command = "files-mcp"
args = ["{dir}/notes", "{dir}/store/notes.db", "{dir}/mixed/log.txt", "/Documents"]
paths = [{ host = "shelf" }]

[skills.beside]
command = "python3"
args = ["{dir}/files.py"]

[skills.npm]
command = "{npm}/node_modules/.bin/mcp-server-filesystem"
args = ["{dir}/notes"]

[scopes.files]
skill = "files"
tools = ["shell"]

[scopes.beside]
skill = "beside"
tools = ["shell"]

[scopes.npm]
skill = "npm"
tools = ["read_text_file"]

[groups.main]
scopes = ["files", "beside", "npm"]
"#;

/// Lays out `files-mcp` as `pipx install --editable` does, with a helper on the PATH.
fn install(rig: &mut Rig) {
    let python = test_tool("python/bin/python");
    for directory in ["", "checkout/"] {
        let server = include_str!("../servers/files.py");
        rig.write(&format!("{directory}files.py"), server);
        rig.write(&format!("{directory}rpc.py"), rig.read("servers/rpc.py"));
    }
    let venv = rig.path(".local/pipx/venvs/files");
    let mut create = std::process::Command::new(python);
    create.args(["-m", "venv", "--without-pip"]).arg(&venv);
    assert!(create.status().unwrap().success());
    let version = fs::read_dir(venv.join("lib")).unwrap().next().unwrap();
    let pth = version.unwrap().path().join("site-packages/files.pth");
    fs::write(pth, rig.fill("{dir}/checkout\n")).unwrap();

    let entry_point = format!("#!{}/bin/python\nimport files\n", venv.display());
    fs::create_dir_all(rig.path(".local/bin")).unwrap();
    for (path, content) in [
        (".local/pipx/venvs/files/bin/files-mcp", &*entry_point),
        ("helper/bin/helper", "#!/bin/sh\necho helped\n"),
    ] {
        rig.write(path, content);
        let file = rig.path(path);
        fs::set_permissions(&file, Permissions::from_mode(0o755)).unwrap();
        let link = rig.path(".local/bin").join(file.file_name().unwrap());
        symlink(file, link).unwrap();
    }
    let path = format!("{{dir}}/.local/bin:{}", std::env::var("PATH").unwrap());
    rig.env.push(("PATH".into(), rig.fill(&path)));
}

#[test]
fn a_skill_sees_its_installation_and_the_paths_that_are_named_and_no_more() {
    let mut rig = Rig::new(script::obey);
    install(&mut rig);
    for file in ["notes/a", "real-shelf/b", "mixed/other", ".local/diary"] {
        rig.write(file, "text");
    }
    fs::create_dir(rig.path("store")).unwrap();
    symlink("real-shelf", rig.path("shelf")).unwrap();
    rig.configure(&CONFIG.replace("{npm}", test_tool("npm").to_str().unwrap()));
    rig.run();
    let call = |scope: &str, tool: &str, arguments| {
        let result = rig.mcp(&format!("main/{scope}")).call(tool, arguments);
        result.unwrap_or_else(|error| error)
    };
    let shell = |scope: &str, line: &str| call(scope, "shell", json!({"line": rig.fill(line)}));

    let read = call(
        "npm",
        "read_text_file",
        json!({"path": rig.path("notes/a")}),
    );
    assert_eq!(read, "text");
    let seen = shell(
        "files",
        "echo $(helper) $(cat {dir}/shelf/b) $(date +%Z -d @0)",
    );
    assert!(seen.contains("helped text CET"), "{seen}");
    for file in ["notes/new", "store/notes.db-wal", "mixed/log.txt"] {
        let result = shell("files", &format!("echo kept > {{dir}}/{file}"));
        assert_eq!(rig.read(file), "kept\n", "{file}: {result}");
    }
    for file in ["shelf/b", "checkout/files.py", "helper/bin/helper"] {
        let result = shell("files", &format!("touch {{dir}}/{file}"));
        assert!(result.contains("Read-only"), "{file}: {result}");
    }
    for scope in ["files", "beside"] {
        for file in [
            "config.toml",
            "state/nonnaclaw.db",
            "mixed/other",
            ".local/diary",
        ] {
            let result = shell(scope, &format!("cat {{dir}}/{file}"));
            assert!(result.contains("No such file"), "{file}: {result}");
        }
    }
    rig.write(".env", "TOKEN=secret");
    assert!(shell("files", "cat {dir}/.env").contains("No such file"));
    let log = rig.read("state/logs/files.log");
    assert!(!log.contains(&rig.fill("does not see {dir}/.env")), "{log}");
    for hint in [
        "does not see {dir}/.local/diary",
        "may not write {dir}/checkout",
    ] {
        assert!(log.contains(&rig.fill(hint)), "{log}");
    }
    assert!(!log.contains("config.toml"), "{log}");
    assert!(log.contains("/Documents, which its container"), "{log}");
    assert!(log.contains("mixed\", write = true }]"), "{log}");
}

#[test]
fn check_refuses_a_file_of_secrets_among_a_skills_paths() {
    let rig = Rig::new(script::obey);
    rig.write("keys/notes", "a secret");
    rig.configure(
        "[skills.notes]\ncommand = 'notes'\nenv.KEY = { file = 'keys/notes' }
         paths = [{ host = 'keys' }]",
    );
    let config = rig.path("config.toml");
    let error = rig.fails(&["check", config.to_str().unwrap()]);
    assert!(error.contains("keys/notes, which has secrets"), "{error}");
}

#[test]
fn a_missing_path_stays_in_the_status_when_only_the_program_restarts() {
    let config = |level| {
        format!(
            "[groups.main]\nscopes = ['files']\n[scopes.files]\nskill = 'files'\ntools = ['*']
             [skills.files]\ncommand = '{}/node_modules/.bin/mcp-server-filesystem'
             args = ['{{dir}}/notes', '/Users/pia/Desktop']\nenv.LEVEL = '{level}'",
            test_tool("npm").display()
        )
    };
    let rig = Rig::new(script::obey);
    rig.write("notes/a", "text");
    rig.configure(&config("info"));
    rig.run();
    for level in ["info", "debug"] {
        rig.reconfigure(&config(level));
        until("the hint", || {
            rig.ok(&["status"]).contains("/Users/pia/Desktop")
        });
    }
}
