//! Leaves out a manifest's `package` if the skill has its server from somewhere else.

use std::{env, ffi::OsString};

use serde_json::Value;

use super::stack::Layers;
use crate::config::key;

pub fn remove_needless_packages(layers: &Layers, merged: &mut Value) {
    for package_key in key::matching(merged, "skills.*.package") {
        let skill_key = &package_key[..2];
        let is_from_manifest = |name: &str| layers.is_from_manifest(&key::join(skill_key, &[name]));
        let Some(skill) = key::get_mut(merged, skill_key) else {
            continue;
        };
        let names_own_server = ["command", "url", "image"]
            .into_iter()
            .any(|name| skill[name].is_string() && !is_from_manifest(name));
        if is_from_manifest("package")
            && (names_own_server || skill["place"] == "sandbox" || is_command_installed(skill))
            && let Some(skill) = skill.as_object_mut()
        {
            skill.shift_remove("package");
        }
    }
}

fn is_command_installed(skill: &Value) -> bool {
    let own_search_path = skill["env"]["PATH"].as_str().map(OsString::from);
    let search_path = own_search_path.or_else(|| env::var_os("PATH"));
    let command = skill["command"].as_str();
    command.is_some_and(|command| which::which_in(command, search_path, "/").is_ok())
}
