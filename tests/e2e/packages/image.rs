//! A skill whose server is in an image.

use std::{path::Path, process::Command};

use crate::{engine::has, harness::*};

/// Describes its one tool with its working directory and its arguments.
const SERVER: &str = r#"#!/bin/sh
while read -r line; do
    case "$line" in
    *'"initialize"'*) result='{"protocolVersion":"2025-06-18","capabilities":{"tools":{}},"serverInfo":{"name":"s","version":"1"}}' ;;
    *'"tools/list"'*) result='{"tools":[{"name":"t","inputSchema":{"type":"object"},"description":"in '"$(pwd -P) with $*"'."}]}' ;;
    *'"id":'*) result='{}' ;;
    *) continue ;;
    esac
    id=${line#*'"id":'}
    echo '{"jsonrpc":"2.0","id":'"${id%%[,\}]*}"',"result":'"$result}"
done
"#;

/// The server is in /usr/share, which the host has too.
const BUILD_ARCHIVE: &str = "chmod +x root/usr/share/serve
    cp -L --parents /bin/sh $(ldd /bin/sh | grep -o '/[^ ]*') root
    tar -C root -cf image.tar .";

const SETTINGS: [&str; 4] = [
    r#"ENTRYPOINT ["/usr/share/serve", "entry"]"#,
    r#"CMD ["cmd"]"#,
    "WORKDIR /usr/share",
    "ENV PATH=/usr/share",
];

/// Removes the image when it is dropped.
struct Image<'a> {
    name: String,
    client: &'a [&'a str],
}

impl<'a> Image<'a> {
    fn import(archive: &Path, client: &'a [&'a str]) -> Self {
        let name = format!("localhost/nonnaclaw-test-{}:1", free_port());
        let image = Self { name, client };
        let mut import = image.command("import");
        import.args(SETTINGS.iter().flat_map(|line| ["--change", line]));
        let output = import.arg(archive).arg(&image.name).output().unwrap();
        assert!(output.status.success(), "{output:?}");
        image
    }

    fn command(&self, verb: &str) -> Command {
        let mut command = Command::new(self.client[0]);
        command.args(&self.client[1..]).arg(verb);
        command
    }
}

impl Drop for Image<'_> {
    fn drop(&mut self) {
        let _ = self.command("rmi").arg(&self.name).output();
    }
}

/// `runtime` is the `[sandbox]` table, and `client` the command for that runtime.
pub fn check_image(runtime: &str, client: &[&str]) {
    let rig = Rig::new(script::obey);
    rig.write("root/usr/share/serve", SERVER);
    let mut build = Command::new("sh");
    build.args(["-ec", BUILD_ARCHIVE]).current_dir(rig.path(""));
    assert!(build.status().unwrap().success());
    let image = Image::import(&rig.path("image.tar"), client);
    let configure = |keys: &str| {
        rig.configure(&format!(
            "[sandbox]\n{runtime}\n[scopes.s]\nskill = 's'\ntools = ['t']
             [groups.main]\nscopes = ['s']\n[skills.s]\nimage = '{}'\n{keys}",
            image.name
        ));
    };
    for (keys, description) in [
        (
            "args = ['/usr/share']",
            "in /usr/share with entry cmd /usr/share.",
        ),
        ("command = 'share/serve'\ncwd = '/usr'", "in /usr with ."),
        ("command = 'serve'\nargs = ['a']", "in /usr/share with a."),
    ] {
        configure(keys);
        has(&rig.ok(&["skill", "try", "s", "--json"]), description);
    }
    has(&rig.ok(&["doctor"]), &image.name);
    drop(image);
    has(&rig.fails(&["doctor"]), "pull or build it");
}

#[test]
fn a_skill_runs_the_programs_of_its_image_on_podman() {
    check_image("", &["podman"]);
}
