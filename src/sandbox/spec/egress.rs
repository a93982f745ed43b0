//! What a sandbox needs to reach the hosts that its `network` allows.

use std::{
    collections::BTreeMap,
    fs::{self, Permissions},
    io::{self, Write},
    os::unix::fs::PermissionsExt,
    path::Path,
};

use anyhow::{Context, Result};
use tempfile::NamedTempFile;

use super::container::{Access, Bind, Environment, Spec};
use crate::{
    config::desired::Desired,
    domain::state_dir::StateDir,
    platform::files::private_dir,
    wire::{
        network::{EGRESS_VARIABLE, RESOLVER},
        paths,
    },
};

pub const HOSTNAME: &str = "sandbox";

/// Loopback is the sandbox's own. Its first process listens on the ports that lead to the host.
/// Only some clients understand a range, so the usual address is listed too.
const NOT_PROXIED: &str = "localhost,127.0.0.1,127.0.0.0/8,::1";

const READABLE_BY_ALL: u32 = 0o644;

impl Spec {
    /// The kernel's settings for the container's own network.
    pub fn sysctls(&self) -> BTreeMap<&'static str, &'static str> {
        let mut sysctls = BTreeMap::new();
        if self.env.contains_key(EGRESS_VARIABLE) {
            // The first process has no capability, and listens on ports such as 53 and 443.
            sysctls.insert("net.ipv4.ip_unprivileged_port_start", "0");
        }
        sysctls
    }
}

/// Points programs at the first process's resolver, and at the proxy, which also carries what the
/// resolver cannot: IP addresses and unusual ports. This replaces any mount of the same files.
pub fn add_egress(desired: &Desired, binds: &mut Vec<Bind>, env: &mut Environment) -> Result<()> {
    env.insert(EGRESS_VARIABLE.into(), "1".into());
    for name in ["HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy"] {
        env.insert(name.into(), format!("http://{}", paths::GATEWAY));
    }
    for name in ["NO_PROXY", "no_proxy"] {
        env.insert(name.into(), NOT_PROXIED.into());
    }
    env.insert("NODE_USE_ENV_PROXY".into(), "1".into());

    let directory = StateDir::new(&desired.settings.state_dir).run().join("etc");
    let hosts = format!("127.0.0.1 localhost {HOSTNAME}\n::1 localhost\n");
    for (name, content) in [
        ("resolv.conf", format!("nameserver {RESOLVER}\n")),
        ("hosts", hosts),
        ("nsswitch.conf", "hosts: files dns\n".into()),
    ] {
        let source = directory.join(name);
        write_if_different(&directory, &source, &content)
            .with_context(|| format!("cannot write {}", source.display()))?;
        let target = Path::new("/etc").join(name);
        binds.retain(|bind| bind.target != target);
        binds.push(Bind::new(source, target, Access::ReadOnly));
    }
    Ok(())
}

/// All sandboxes share the file. So it appears whole, and is not replaced while one mounts it.
fn write_if_different(directory: &Path, path: &Path, content: &str) -> io::Result<()> {
    match fs::read(path) {
        Ok(present) if present == content.as_bytes() => return Ok(()),
        Ok(_) => fs::remove_file(path)?,
        Err(_) => private_dir(directory)?,
    }
    let mut file = NamedTempFile::new_in(directory)?;
    file.write_all(content.as_bytes())?;
    fs::set_permissions(&file, Permissions::from_mode(READABLE_BY_ALL))?;
    match file.persist_noclobber(path) {
        Err(failure) if failure.error.kind() != io::ErrorKind::AlreadyExists => Err(failure.error),
        _ => Ok(()),
    }
}
