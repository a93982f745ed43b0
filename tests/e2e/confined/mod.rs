//! Skills in containers of their own: what one can reach, and how long it lives.

mod lifetime;
pub mod nosy;

use serde_json::json;

use crate::harness::Rig;

/// Adds the skill `nosy` (tests/servers/nosy.py) with `keys`, and a scope of that name, to `rest`.
fn nosy_config(rig: &Rig, keys: &str, rest: &str) -> String {
    rig.write("servers/nosy.py", include_str!("../../servers/nosy.py"));
    format!(
        "{rest}
        [scopes.nosy]
        skill = 'nosy'
        tools = ['shell']
        [skills.nosy]
        command = '/usr/bin/python3'
        args = ['-B', 'nosy.py']
        cwd = 'servers'
        {keys}"
    )
}

/// What a shell command prints when the nosy server runs it. The group `main` must have its scope.
fn try_in_skill(rig: &Rig, command: &str) -> Result<String, String> {
    let arguments = json!({"command": rig.fill(command)});
    rig.mcp("main/nosy").call("shell", arguments)
}

#[track_caller]
fn in_skill(rig: &Rig, command: &str) -> String {
    try_in_skill(rig, command).unwrap()
}
